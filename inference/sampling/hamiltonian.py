"""Hamiltonian Monte Carlo with many walkers in step, for posteriors that are too large to sample one point at a time.

nutpie asks for one gradient at a time, compiled or from NumPy, so it reads all the rows for each and waits on memory.
That measured several times slower than walkers which take equally many leapfrog steps, and so share one matrix product.
Each of the `CHAINS` chains is several walkers' draws, end to end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...tables.progress import progress
from ...tables.spiked import Spiked, row_norms, solve, spanning
from .convergence import CHAINS, Convergence, chain_length
from .laplace import Ellipsoid, LogDensity
from .threads import one_thread
from .walls import Walls

WALKERS = 8 * CHAINS
Force = Callable[[np.ndarray], np.ndarray]  # Points x dimensions to about the gradient of the log density at each.

_ROUND = 12  # Moves between changes of the metric.
_MOST_ROUNDS = 10
_MOST_LEAPS = 256
_MOST_GRADIENTS = 1_500_000  # Once this many are spent, a run is not lengthened.
_MOST_STRIDE = 8
_PRIOR_MOVES = 5  # What the metric so far counts for, beside the points that reshape it.
_DIVERGENT = 1000.0  # An error in the energy, as in NUTS.


@dataclass(frozen=True, eq=False)
class Walk:
    """Points of `CHAINS` equal chains, one after another, which may have failed their diagnostics."""

    points: np.ndarray
    sample_stats: dict[str, np.ndarray]
    convergence: Convergence
    gradients: int


@one_thread()
def run_walkers(log_density: LogDensity, force: Force, walls: Walls, count: int, rng: np.random.Generator) -> Walk:
    """At least `count` draws. A run that fails is continued and thinned."""
    length = chain_length(count, WALKERS)
    with np.errstate(all="ignore"):
        walkers = _Walkers(
            lambda at: log_density(walls.points(at)) + walls.log_jacobian(at),
            lambda at: walls.pulled(at, force),
            walls.rough,
            rng,
        )
        walkers.warm_up(0.8)
        kept, stride = walkers.run(length, 1), 1
        while True:
            stats = {name: each.swapaxes(0, 1).reshape(-1, *each.shape[2:]) for name, each in kept.items()}
            positions = stats.pop("point")
            points, stats["lp"] = walls.points(positions), stats["lp"] - walls.log_jacobian(positions)
            judged = {"a parameter": points, "the log density": stats["lp"]}
            found = Convergence.of(judged, CHAINS, int(stats["diverging"].sum()))
            has_remedy = walkers.target_accept < 0.9 if found.divergences else stride < _MOST_STRIDE
            if not found.faults or not has_remedy or walkers.gradients > _MOST_GRADIENTS:
                return Walk(points, stats, found, walkers.gradients)
            if found.divergences:
                walkers.warm_up(0.97)
                kept = walkers.run(length, stride)
            else:
                more = walkers.run(length, stride)
                kept = _thinned({name: np.concatenate([kept[name], more[name]]) for name in kept}, 2)
                stride *= 2


class _Walkers:
    """They move in the coordinates that `root` whitens, by leapfrog steps of about `step`, for about `duration`."""

    def __init__(self, log_density: LogDensity, force: Force, rough: Ellipsoid, rng: np.random.Generator) -> None:
        self.log_density, self.force, self.rng = log_density, force, rng
        self.root, self.step, self.duration = rough.root, len(rough.centre) ** -0.25, math.pi / 2
        self.target_accept, self.gradients = 0.8, 0
        # A Gaussian's draws can lie far beyond a wall that it does not see, so they are drawn in until none does.
        offsets, least = rough.draw(WALKERS, rng)[0] - rough.centre, log_density(rough.centre[None])[0]
        for _ in range(30):
            self.heights = log_density(points := rough.centre + offsets)
            if not (is_far := ~(self.heights > least - len(rough.centre) - 10)).any():
                break
            offsets[is_far] *= 0.7
        self.points, self.forces = points, force(points)

    def warm_up(self, target_accept: float) -> None:
        """Tune the step after every move, and the metric and the duration after every round, until they settle."""
        self.target_accept = target_accept
        with progress("Warming up", None) as report:
            for done in range(1, _MOST_ROUNDS + 1):
                points, forces = self._tuning_round(1.5 if done == 1 else 0.8)
                report(done)
                change = self._reshape(points, forces)
                if done > 1 and change < 0.1:
                    break
            self._tuning_round(0.5)

    def run(self, length: int, stride: int) -> dict[str, np.ndarray]:
        """Draws x walkers of the points and their statistics."""
        moves = []
        with progress("Sampling", length * stride) as report:
            for done in range(length * stride):
                moves.append(self._move())
                report(done)
        return _thinned({name: np.array([each[name] for each in moves]) for name in moves[0]}, stride)

    def _tuning_round(self, gain: float) -> tuple[np.ndarray, np.ndarray]:
        points, forces = [], []
        for _ in range(_ROUND):
            accepted = float(self._move()["acceptance_rate"].mean())
            self.step *= math.exp(max(gain * (accepted - self.target_accept) * 0.2 / (1 - self.target_accept), -1))
            points.append(self.points)
            forces.append(self.forces)
        return np.vstack(points[2:]), np.vstack(forces[2:])

    def _reshape(self, points: np.ndarray, forces: np.ndarray) -> float:
        """Take the metric under which the points and their forces spread alike, and say how far it moved.

        That minimises the Fisher divergence from a standard Gaussian. Where the posterior is Gaussian already, each
        force mirrors its point, so their sampling noise cancels and few are needed.
        """
        standard = solve(self.root, (points - points.mean(axis=0)).T).T
        pulls = (forces - forces.mean(axis=0)) @ self.root
        if not np.isfinite(pulls).all():
            return math.inf
        before = row_norms(self.root)
        if isinstance(self.root, Spiked):  # It keeps that form: each axis is stretched, and its few directions turned.
            stretch = (
                (np.vecdot(standard.T, standard.T) + _PRIOR_MOVES) / (np.vecdot(pulls.T, pulls.T) + _PRIOR_MOVES)
            ) ** 0.25
            root, standard, pulls = self.root * stretch, standard / stretch, pulls * stretch
            span = spanning(root.right.T)
            few = standard @ span
            # What a force does not cancel of its point shows how the other axes lean on those directions.
            lean = np.linalg.solve(len(few) * _shrunk_scatter(few), few.T @ (standard + pulls)).T
            lean -= span @ (span.T @ lean)
            change = _turn(few, pulls @ (span + lean))
            moves = (span + lean) @ change + lean
            self.root = Spiked(root.entries, root.left @ (root.right @ span) + root @ moves, span.T)
        else:
            span = np.linalg.qr(np.vstack([standard, pulls]).T)[0]  # Other directions keep the metric that they have.
            self.root = self.root + (self.root @ span) @ _turn(standard @ span, pulls @ span) @ span.T
        speeds = row_norms(self.root)
        # A quarter of the period of the slowest parameters, passing over those that only noise makes look slow.
        self.duration = math.pi / 2 * float(np.quantile(points.std(axis=0) / speeds, 0.9))
        return float(np.sqrt(np.mean(np.log(speeds / before) ** 2)))

    def _move(self) -> dict[str, np.ndarray]:
        duration = self.duration * self.rng.uniform(0.7, 1.3)
        leaps = min(math.ceil(duration / self.step), _MOST_LEAPS)
        # Steps differ between walkers, so that none stays stuck where the density is too steep for the usual one.
        steps = min(self.step, duration / leaps * 1.1) * self.rng.uniform(0.7, 1.1, (WALKERS, 1))
        momenta = self.rng.standard_normal(self.points.shape)
        before = 0.5 * np.vecdot(momenta, momenta) - self.heights
        points, forces = self.points, self.forces
        for leap in range(leaps):
            momenta += (steps if leap else steps / 2) * (forces @ self.root)
            points = points + (steps * momenta) @ self.root.T
            forces = self.force(points)
        momenta += steps / 2 * (forces @ self.root)
        heights = self.log_density(points)
        after = 0.5 * np.vecdot(momenta, momenta) - heights
        error = np.where(np.isfinite(after), after - before, np.inf)
        moved = error < self.rng.standard_exponential(WALKERS)
        self.points = np.where(moved[:, None], points, self.points)
        self.forces = np.where(moved[:, None], forces, self.forces)
        self.heights = np.where(moved, heights, self.heights)
        self.gradients += leaps * WALKERS
        return {
            "point": self.points,
            "lp": self.heights,
            "energy": np.where(moved, after, before),
            "diverging": error > _DIVERGENT,
            "acceptance_rate": np.exp(-np.maximum(error, 0)),
            "n_steps": np.full(WALKERS, leaps),
            "step_size": steps[:, 0],
        }


def _turn(standard: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """What to add to the identity for a root under which centred points and their forces spread alike."""
    lower = np.linalg.cholesky(_shrunk_scatter(pulls))
    values, vectors = np.linalg.eigh(lower.T @ _shrunk_scatter(standard) @ lower)
    half = np.linalg.solve(lower.T, vectors * values**0.25)
    return np.linalg.cholesky(half @ half.T) - np.eye(len(half))


def _shrunk_scatter(values: np.ndarray) -> np.ndarray:
    """The covariance of centred rows, pulled towards the identity as far as they are few for their width."""
    count, width = values.shape
    weight = _PRIOR_MOVES + width / 2
    return (values.T @ values + weight * np.eye(width)) / (count + weight)


def _thinned(moves: dict[str, np.ndarray], stride: int) -> dict[str, np.ndarray]:
    kept = {name: each[stride - 1 :: stride] for name, each in moves.items()}
    return kept | {"diverging": moves["diverging"].reshape(-1, stride, WALKERS).any(axis=1)}  # It must hide none.
