import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

# The test processes, which start after this, each take a core; BLAS threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT.parent / "shared" / "reference"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Open a folder of outside data with published answers: `folder, expected = reference("nist_linear")`."""

    def open_folder(name):
        folder = REFERENCE / name
        if not folder.is_dir():
            reason = f"the reference data are not at ../shared/reference/{name}"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
        return folder, json.loads((folder / "expected.json").read_text())

    return open_folder


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture
def line():
    """y = 1 + 2x + noise of sd 0.5, beside an inert number z and an inert category g."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 60)
    columns = {"x": x, "z": rng.normal(size=60), "g": np.resize(["a", "b", "c"], 60)}
    return pd.DataFrame({**columns, "y": 1 + 2 * x + rng.normal(0, 0.5, 60)})
