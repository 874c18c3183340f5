"""Where weights outnumber rows, the rows see few directions. The others keep their prior, and need no chain."""

from dataclasses import dataclass, replace

import numpy as np

from ...tables.indexed import Matrix
from ...tables.spiked import spanning
from .hamiltonian import Walk, run_walkers
from .laplace import Ellipsoid
from .problem import Problem
from .walls import Walls


def walk_seen(
    problem: Problem, rows: np.ndarray, rough: Ellipsoid, margins: Matrix | None, count: int, rng: np.random.Generator
) -> Walk:
    """As `run_walkers`, for a problem whose only parameters are z, and whose likelihood sees only `rows` @ theta."""
    space, sds = problem.space, problem.space.fixed_sds
    seen = _Directions(spanning((rows * sds).T), sds, space.outputs)
    root = np.linalg.qr(seen.positions(np.asarray(rough.root).T), mode="r").T
    margins = None if margins is None else seen.pulled(np.asarray(margins))
    walk = run_walkers(
        lambda at: problem.log_density(seen.points(at)),
        lambda at: seen.pulled(problem.force(seen.points(at))),
        Walls.of(Ellipsoid(seen.positions(rough.centre[None])[0], root), margins),
        count,
        rng,
    )
    scales = np.tile(sds, space.outputs)
    rest = rng.standard_normal((len(walk.points), space.size)) * scales
    rest -= seen.points(seen.positions(rest))
    depth, stats = 0.5 * ((rest / scales) ** 2).sum(axis=1), walk.sample_stats
    return replace(walk, points=seen.points(walk.points) + rest, sample_stats=stats | {"lp": stats["lp"] - depth})


@dataclass(frozen=True, eq=False)
class _Directions:
    """Orthonormal columns in units of the prior's sds, the same for each output."""

    span: np.ndarray
    sds: np.ndarray
    outputs: int

    def points(self, positions: np.ndarray) -> np.ndarray:
        return self._joined(self._parts(positions) @ self.span.T * self.sds)

    def positions(self, points: np.ndarray) -> np.ndarray:
        return self._joined(self._parts(points) / self.sds @ self.span)

    def pulled(self, slopes: np.ndarray) -> np.ndarray:
        return self._joined(self._parts(slopes) * self.sds @ self.span)

    def _parts(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, values.shape[1] // self.outputs)

    def _joined(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, values.shape[1] * self.outputs)
