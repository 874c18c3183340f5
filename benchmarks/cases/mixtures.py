"""Gaussian mixtures, against the model as an analyst would write it for PyMC and nutpie."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Case


def clusters(rows: int, columns: int, components: int) -> pd.DataFrame:
    """Unit Gaussians of unequal size, four sds apart in the first column."""
    rng = np.random.default_rng(0)
    shares = np.arange(2, components + 2) / np.arange(2, components + 2).sum()
    centres = np.column_stack([4.0 * np.arange(components), rng.normal(0, 2, (components, columns - 1))])
    values = centres[rng.choice(components, rows, p=shares)] + rng.normal(size=(rows, columns))
    return pd.DataFrame(values, columns=[f"x{k}" for k in range(columns)])


def ours(rows: int, columns: int, components: int) -> Callable[[], Any]:
    import posterity as po

    frame = clusters(rows, columns, components)
    model = po.Mixture(" + ".join(frame), components)
    return lambda: po.fit(model, frame, seed=1).idata_with()


def by_pymc(rows: int, columns: int, components: int) -> Callable[[], Any]:
    from pymc_peers import mixture, sample

    x = clusters(rows, columns, components).to_numpy()
    return lambda: sample(mixture(x, components))


CASES = [
    Case(
        f"Mixture of {components}, {rows:,} x {columns}",
        partial(ours, rows, columns, components),
        partial(by_pymc, rows, columns, components),
        "PyMC + nutpie",
        target=2,
        ess=True,
    )
    for rows, columns, components in [(300, 1, 2), (300, 2, 2), (10_000, 1, 3)]
]
