"""Between `Components` and draws under the names of the PyMC model's variables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...models.mixture import MixtureSetup
from ..own.naming import flattened
from ..posterior import Draws
from .components import Components, root_of

_VECTOR, _MATRIX = ["component", "feature"], ["component", "feature", "other_feature"]
_DIMS = {
    "weight": _VECTOR[:1],
    "mean": _VECTOR,
    "sd": _VECTOR,
    "z": _VECTOR,
    "covariance": _MATRIX,
    "precision": _MATRIX,
}


def as_draws(setup: MixtureSetup, at: Components, chains: int, stats: Mapping[str, np.ndarray] | None = None) -> Draws:
    """`z` and `precision` are of the standardised columns, and the rest in the data's units."""
    covariance = at.covariance * np.outer(setup.spread, setup.spread)
    values = {
        "weight": np.exp(at.log_weight),
        "mean": setup.centre + setup.spread * at.mean,
        "sd": np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1)),
        "covariance": covariance,
        "z": at.mean,
        "precision": at.precision,
    }
    return Draws(values, _DIMS, setup.coords, chains, dict(stats or {}))


def components_of(setup: MixtureSetup, values: Mapping[str, np.ndarray]) -> Components:
    """From our own draws, or from PyMC's under any priors."""
    mean = values["z"] if "z" in values else (values["mean"] - setup.centre) / setup.spread
    if (precision := values.get("precision")) is None:
        precision = np.linalg.inv(values["covariance"] / np.outer(setup.spread, setup.spread))
    weight = values.get("weight", np.ones((len(mean), 1)))
    return Components(np.log(np.maximum(weight, 1e-300)), mean, root_of(precision))


def reported(setup: MixtureSetup, draws: Draws) -> pd.DataFrame:
    """Weights, means, sds and correlations."""
    first, second = np.triu_indices(len(setup.names), 1)
    sd, pairs = draws.values["sd"], [f"{setup.names[a]}, {setup.names[b]}" for a, b in zip(first, second, strict=True)]
    values = draws.values | {"corr": draws.values["covariance"][..., first, second] / sd[..., first] / sd[..., second]}
    named = Draws(values, _DIMS | {"corr": ["component", "pair"]}, setup.coords | {"pair": pairs})
    return flattened(named, ["weight", "mean", "sd", "corr"][setup.components == 1 :])
