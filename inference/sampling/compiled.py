"""A PyMC model on its own data, in the coordinates that NUTS moves in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_fn

from ...tables.errors import NotAvailable, listed
from .laplace import Ellipsoid
from .native import Bound
from .programs import program_of


@dataclass(frozen=True, eq=False)
class Whitening(Ellipsoid):
    """A rough posterior of some free variables, flattened and joined in the order of `names`.

    It is on PyMC's unconstrained scale, such as ln sigma. It changes only the coordinates that NUTS moves in, so a poor
    one costs time and not accuracy.
    """

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...] = ()  # Where these are known, PyMC need not work out a starting point.


class Compiled:
    """One model on its own data. A *point* joins the unconstrained values of its free variables, whitened ones first.

    `keep` names the Deterministics that `values` computes besides the free variables. The variables in `uncentred`,
    which must be among the model's `funnels`, are held as (value - location) / scale, and are not whitened.
    """

    def __init__(
        self,
        model: pm.Model,
        whitening: Whitening | None = None,
        keep: Sequence[str] = (),
        uncentred: Sequence[str] = (),
    ) -> None:
        if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
            raise NotAvailable(f"NUTS needs continuous parameters, and {listed(discrete)} is discrete. Sum it out.")
        whitening = whitening or Whitening(np.zeros(0), np.zeros((0, 0)), ())
        initial = {name: each * (name not in uncentred) for name, each in _start(model, whitening).items()}
        self.whitening = _without(whitening, uncentred, initial)
        self.shapes = {name: np.shape(initial[name]) for name in (*self.whitening.names, *initial)}
        self.initial = np.concatenate([np.ravel(initial[name]) for name in self.shapes]).astype(float)
        self.names = [*initial, *keep]
        (density, data), (self._values, self._data) = program_of(model, self.shapes, self.names, uncentred)
        self._bound = Bound(density, list(self.shapes.values()), self.whitening, data)

    def sampler(self, starts: np.ndarray | None = None) -> Any:
        """nutpie's model. Chains start near one of some points, or else spread about the whitening or PyMC's start."""
        white = len(self.whitening.centre)
        centres = np.append(np.zeros(white), self.initial[white:])[None] if starts is None else self.standard(starts)
        reach = np.where(np.arange(len(self.initial)) < white, 2.0, 1.0) if starts is None else 0.01

        def start(seed: int) -> np.ndarray:
            rng = np.random.default_rng(seed)
            return centres[rng.integers(len(centres))] + reach * rng.uniform(-1, 1, len(self.initial))

        return self._bound.for_nutpie(start)

    def points(self, standard: np.ndarray) -> np.ndarray:
        """From the coordinates that NUTS moves in."""
        white = len(self.whitening.centre)
        return np.hstack([self.whitening.centre + standard[:, :white] @ self.whitening.root.T, standard[:, white:]])

    def standard(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        white = len(self.whitening.centre)
        moved = np.linalg.solve(self.whitening.root, (points[:, :white] - self.whitening.centre).T).T
        return np.ascontiguousarray(np.hstack([moved, points[:, white:]]))

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables on their own scales, and the kept Deterministics, at each point."""
        with np.errstate(all="ignore"):
            found = self._values(points, *self._data)
        return {name: np.array(each) for name, each in zip(self.names, found, strict=True)}

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The model's log joint density at each point, with the Jacobians of its transforms."""
        return self._bound(self.standard(points))


def _start(model: pm.Model, whitening: Whitening) -> dict[str, np.ndarray]:
    """Each free variable's unconstrained value at a first point."""
    if len(whitening.shapes) == len(model.free_RVs):
        parts = np.split(whitening.centre, np.cumsum([math.prod(shape) for shape in whitening.shapes])[:-1])
        found = dict(zip(whitening.names, map(np.reshape, parts, whitening.shapes), strict=True))
        return {each.name: found[each.name] for each in model.free_RVs}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        found = make_initial_point_fn(model=model, return_transformed=True)(0)
    return {each.name: found[model.rvs_to_values[each].name] for each in model.free_RVs}


def _without(whitening: Whitening, names: Sequence[str], initial: dict[str, np.ndarray]) -> Whitening:
    """The marginal of the other variables."""
    if not set(names) & set(whitening.names):
        return whitening
    kept = np.concatenate([np.full(np.size(initial[name]), name not in names) for name in whitening.names])
    root = np.linalg.qr(whitening.root[kept].T, mode="r").T
    return Whitening(whitening.centre[kept], root, tuple(name for name in whitening.names if name not in names))
