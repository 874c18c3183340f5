"""Gaussian mixtures, against the model as an analyst would write it for PyMC and nutpie."""

import logging
import warnings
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
    """Ordered means keep the labels fixed, and the chains start at the true centres."""
    import pymc as pm
    import pytensor.tensor as pt

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    x = clusters(rows, columns, components).to_numpy()
    ordered = {"transform": pm.distributions.transforms.ordered, "initval": 4.0 * np.arange(components)}

    def job() -> Any:
        with pm.Model():
            weight = pm.Dirichlet("weight", np.full(components, 2.0))
            first = pm.Normal("first", x[:, 0].mean(), 2.5 * x[:, 0].std(), shape=components, **ordered)
            if columns == 1:
                pm.NormalMixture("y", weight, first, pm.HalfNormal("sd", x.std(), shape=components), observed=x[:, 0])
            else:
                rest = pm.Normal(
                    "rest", x[:, 1:].mean(axis=0), 2.5 * x[:, 1:].std(axis=0), shape=(components, columns - 1)
                )
                mean, sd = pt.concatenate([first[:, None], rest], axis=1), pm.HalfNormal.dist(x.std(), shape=columns)
                roots = [
                    pm.LKJCholeskyCov(f"root_{k}", 2, columns, sd, store_in_trace=False)[0] for k in range(components)
                ]
                parts = [pm.MvNormal.dist(mean[k], chol=root) for k, root in enumerate(roots)]
                pm.Mixture("y", weight, parts, observed=x)
            return pm.sample(2000, chains=2, cores=2, nuts_sampler="nutpie", progressbar=False, random_seed=1)

    return job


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
