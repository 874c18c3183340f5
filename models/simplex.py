"""The prior of a vector of probabilities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from ..tables.errors import PosterityError
from .priors import Prior


def check_positive(name: str, value: object) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf
    ):
        raise PosterityError(f"{name} must be a positive number, not {value!r}.")


def log_beta(concentration: np.ndarray) -> float:
    """The log normaliser of a Dirichlet, or the sum of those of a table's rows."""
    return float(gammaln(concentration).sum() - gammaln(concentration.sum(axis=-1)).sum())


def dirichlet_log_density(draws: np.ndarray, concentration: np.ndarray) -> np.ndarray:
    return xlogy(concentration - 1, draws).reshape(len(draws), -1).sum(axis=1) - log_beta(concentration)


def draw_dirichlet(concentration: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws x the shape of `concentration`. What underflows is kept just above zero, where the density is finite."""
    rows = [rng.dirichlet(row, count) for row in np.atleast_2d(concentration)]
    return np.maximum(np.stack(rows, axis=1), np.finfo(float).tiny).reshape(count, *concentration.shape)


@dataclass(frozen=True, eq=False)
class Simplex:
    """A Dirichlet, unless `given` replaces it: a Dirichlet that learns its `a`, or a prior of weights to normalise."""

    concentration: np.ndarray
    given: Prior | None = None

    @classmethod
    def of(cls, size: int, each: float, prior: Prior | None) -> "Simplex":
        """`each` is the concentration of every entry when no prior is given."""
        if prior is None:
            return cls(np.full(size, float(each)))
        arguments = dict(prior.arguments)
        if prior.name == "Dirichlet" and arguments.keys() != {"a"}:
            raise PosterityError(
                f"A Dirichlet prior takes one parameter, a, as in Prior('Dirichlet', a=2), not {prior}."
            )
        if prior.name != "Dirichlet" and prior.support[0] < 0:
            raise PosterityError(f"{prior} can be negative, so it cannot give probabilities. Use a Dirichlet.")
        if prior.name != "Dirichlet" or prior.is_hierarchical:
            return cls(np.full(size, float(each)), prior)
        values = np.asarray(arguments["a"])
        if values.size not in (1, size) or not np.all((values > 0) & np.isfinite(values)):
            raise PosterityError(f"a in {prior} must be one positive number, or {size} of them in the levels' order.")
        return cls(np.broadcast_to(values, size).copy())

    def declare(self, name: str, dim: str) -> Any:
        """Add it to the current PyMC model."""
        import pymc as pm

        if self.given is None:
            return pm.Dirichlet(name, a=self.concentration, dims=dim)
        if self.given.name == "Dirichlet":
            learnt = dict(self.given.arguments)["a"].declare(f"{name}_a")
            return pm.Dirichlet(name, a=learnt * np.ones(len(self.concentration)), dims=dim)
        weights = self.given.declare(f"{name}_weight", dims=dim)
        return pm.Deterministic(name, weights / weights.sum(), dims=dim)

    def __str__(self) -> str:
        if self.given:
            return str(self.given) + ", normalised" * (self.given.name != "Dirichlet")
        values = self.concentration[:1] if np.ptp(self.concentration) == 0 else self.concentration
        return f"Dirichlet(a={', '.join(f'{value:.4g}' for value in values[:12])}{', ...' * (len(values) > 12)})"

    def state(self) -> dict[str, Any]:
        return {"concentration": self.concentration, "given": self.given.state() if self.given else None}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Simplex":
        return cls(state["concentration"], Prior.restore(state["given"]) if state["given"] else None)
