"""The data that the examples of decisions share."""

import numpy as np
import pandas as pd


def patients(rows: int, seed: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3
    x, z = rng.normal(size=(2, rows)) + np.outer([2.0, 1.0], ill)
    return pd.DataFrame({"x": x, "z": z, "state": np.where(ill, "ill", "well")})
