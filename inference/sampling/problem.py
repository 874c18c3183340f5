"""The posterior density of a model with weights and a few scales, in NumPy, and its Gaussian approximation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...models.scales import Scale
from ...tables.indexed import Matrix
from ...tables.spiked import Square, axes, moved, plus_diagonal, plus_product
from .laplace import Mode, find_mode, inverse_root
from .metropolis import Tailored
from .space import Slot, Space, Values

ROWS_PER_PARAMETER = 10  # With fewer, a posterior is not taken to be near a Gaussian.
_NEGLIGIBLE = 12.0  # A peak whose mass is this many nats below another's is ignored.


@dataclass(frozen=True, eq=False)
class Guess:
    """A place to start climbing: outputs x weights of theta, and the likelihood's learnt scales as they are stated."""

    theta: np.ndarray
    scales: dict[str, float]


class Likelihood(ABC):
    """Of some rows, given theta and the `scales`. `spread` is the size of what the weights predict."""

    count: int
    spread: float = 1.0
    scales: Sequence[Scale] = ()
    gamma_like: Sequence[str] = ()  # Learnt scales whose posterior is often skewed like a Gamma density.

    @abstractmethod
    def total(self, theta: np.ndarray, scales: Sequence[np.ndarray]) -> np.ndarray:
        """The log likelihood of each of many draws."""

    @abstractmethod
    def derivatives(self, theta: np.ndarray, scales: Sequence[float]) -> tuple[np.ndarray, Square]:
        """The gradient and minus the Hessian, by the flattened theta and then every scale as it is stated."""

    @abstractmethod
    def guesses(self) -> list[Guess]:
        """A start near each peak that it may have."""

    def hardship(self) -> str:
        """Why its posterior is known to be far from Gaussian, as a clause."""
        return ""

    def no_maximum(self) -> str:
        """Why it is known to have no maximum, as a clause."""
        return ""


class Steerable(Likelihood, ABC):
    """A likelihood whose gradients at many points cost little more than one."""

    @abstractmethod
    def slopes(self, theta: np.ndarray, scales: Sequence[np.ndarray]) -> np.ndarray:
        """Draws x the gradient that `derivatives` gives, to single precision."""

    def margins(self) -> Matrix | None:
        """Rows x weights of linear functions of theta that it wants positive, where nothing may hold them down."""
        return None

    def few_rows(self) -> np.ndarray | None:
        """The matrix that it multiplies theta by, if that has fewer rows than columns."""
        return None


@dataclass(frozen=True, eq=False)
class Problem:
    """Densities are along the unconstrained axes, except that `plain` variables are taken without their Jacobians.

    A prior that has priors of its own is replaced by a weak one: NUTS then takes only its coordinates from here.
    """

    space: Space
    likelihood: Likelihood
    plain: Collection[str] = ()
    has_prior: bool = True
    tailored: Tailored | None = None  # Proposals that suit it better than any around a mode.

    def log_likelihood(self, values: Values) -> np.ndarray:
        scales = [self.space.stated(scale, values) for scale in self.likelihood.scales]
        return self.likelihood.total(self.space.theta(values), scales)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        space = self.space
        theta, values = space.split(points)
        total = self.likelihood.total(theta, [space.stated(scale, values) for scale in self.likelihood.scales])
        if self.has_prior:
            total = total + space.common_log_prior(values)
            total += sum(self._log_prior(run, points[:, run.at]).sum(axis=1) for run in space.runs)
        return total

    def force(self, points: np.ndarray) -> np.ndarray:
        """The gradient of `log_density` at each point, closely enough to steer by."""
        assert isinstance(self.likelihood, Steerable)
        space, width = self.space, self.space.weight_count
        theta, values = space.split(points)
        slopes = self.likelihood.slopes(theta, [space.stated(scale, values) for scale in self.likelihood.scales])
        slopes[:, :width] = space.pulled(slopes[:, :width].T).T
        found = np.zeros(points.shape)
        found[:, : len(self._learnt)] = slopes[:, self._learnt]
        for run in space.runs:
            axis = points[:, run.at]
            step = 1e-6 * (self._widest(run) + abs(axis))
            behind, ahead = self._log_prior(run, np.array([axis - step, axis + step]))
            found[:, run.at] = found[:, run.at] * run.slopes(axis)[0] + (ahead - behind) / (2 * step)
        sds = space.weights.sds(space.stated(space.weights.alpha, values))[:, None]
        standard = values["z"] / sds
        found[:, : standard[0].size] -= (standard / sds).reshape(len(points), -1)
        if slot := space.slots.get("alpha"):
            by_alpha = (1 - standard[:, :, space.weights.shared] ** 2).sum(axis=(1, 2)) / (2 * values["alpha"])
            found[:, slot.at] += by_alpha[:, None] * slot.slopes(points[:, slot.at])[0]
        return found

    def derivatives(self, point: np.ndarray) -> tuple[np.ndarray, Square]:
        """The gradient and minus the Hessian. They leave out how z depends on alpha, which is held while climbing."""
        space, scales = self.space, self.likelihood.scales
        (theta, values), learnt = space.split(point[None]), self._learnt
        stated = [float(space.stated(scale, values)[0]) for scale in scales]
        slope, bend = self.likelihood.derivatives(theta[0], stated)
        if space.outputs > 1:  # Such a likelihood has no scales.
            slope, bend = space.pulled(slope), space.pulled(space.pulled(np.asarray(bend)).T)
        gradient = np.pad(slope[learnt], (0, space.size - len(learnt)))
        first, second = np.ones(space.size), np.zeros(space.size)
        for slot in space.runs:
            first[slot.at], second[slot.at] = slot.slopes(point[slot.at])
        curvature = moved(bend, learnt, slice(len(learnt)), space.size) * first * first[:, None]
        gradient, known, diagonal = gradient * first, curvature.diagonal(), -gradient * second
        if self.has_prior:
            sds = np.tile(space.weights.sds(space.stated(space.weights.alpha, values)[0]), space.outputs)
            gradient[: len(sds)] -= point[: len(sds)] / sds**2
            diagonal[: len(sds)] += sds**-2
            for slot in space.runs:
                rise, fall = self._prior_derivatives(slot, point[slot.at], known[slot.at] + diagonal[slot.at])
                gradient[slot.at] += rise
                diagonal[slot.at] += fall
        return gradient, plus_diagonal(curvature, diagonal)

    def towards_mean(self, mode: Mode) -> Mode:
        """The same Gaussian, moved by the first correction that a skew makes to the mean.

        That is the step which cancels the mean force, and the forces one sd either way along each axis add up to it.
        """
        if not mode.converged or not isinstance(self.likelihood, Steerable):
            return mode
        with np.errstate(all="ignore"):
            points = mode.centre + mode.probes()
            parts = np.array_split(points, -(-len(points) // 64))
            step = np.vstack([self.force(each) for each in parts]).sum(axis=0) / 2 @ mode.root
        return replace(mode, centre=mode.centre + mode.root @ step) if step @ step < len(step) else mode

    def peaks(self, marginal: bool = False) -> list[Mode]:
        """The peaks that hold any mass, the heaviest first.

        The joint density of the weights and a scale that governs them can peak far from its mass, or nowhere. So alpha,
        and the noise where rows are few or `marginal` is set, go to their modes with the rest integrated out.
        """
        is_small = self.likelihood.count < ROWS_PER_PARAMETER * self.space.size
        names = ["alpha", *(["sigma", "beta"] if marginal or is_small else [])]
        outer = [self.space.slots[name].at.start for name in names if name in self.space.slots and self.has_prior]
        found: list[Mode] = []
        for start in self.starts():
            found.append(self._marginal(start, outer, found) if outer else self.climb(start))
        found.sort(key=lambda mode: (not mode.converged, -np.nan_to_num(mode.log_integral, nan=-np.inf)))
        peaks = found[:1]
        for mode in found[1:]:
            is_heavy = mode.converged and mode.log_integral > peaks[0].log_integral - _NEGLIGIBLE
            if is_heavy and not _holding(peaks, mode.centre):
                peaks.append(mode)
        return peaks

    def climb(self, start: np.ndarray, held: Sequence[int] = ()) -> Mode:
        """The nearest mode, with some coordinates held. Those have a root of 1 and no slope."""
        is_held = np.isin(np.arange(len(start)), held)

        def derivatives(point: np.ndarray) -> tuple[np.ndarray, Square]:
            (gradient, curvature), free = self.derivatives(point), np.flatnonzero(~is_held)
            return np.where(is_held, 0.0, gradient), plus_diagonal(moved(curvature, free, free, len(point)), is_held)

        return find_mode(self.log_density, start, derivatives if is_held.any() else self.derivatives)

    def starts(self) -> list[np.ndarray]:
        """Where the data point, and also where any heavy-tailed priors do, as that can be a second peak."""
        space, starts = self.space, []
        for guess in self.likelihood.guesses():
            scales = {name: np.array([guess.scales.get(name, 1.0)]) for name in space.slots}
            margins = {name: value / 10 for name, value in scales.items()}
            margins |= {slot.name: self._reaches[slot.at] / 50 for slot in space.given}
            starts.append(space.point(scales | space.weight_values(guess.theta[None]), margins))
        sharp = [slot for slot in space.given if slot.prior.name not in ("Normal", "Flat") and slot.prior.is_proper]
        if self.has_prior and sharp and not space.is_hierarchical:
            point = starts[0].copy()
            for slot in sharp:
                middle = np.median(slot.prior.draw(51, np.random.default_rng(0)))
                point[slot.at] = slot.axis(np.array([middle]), 1e-9)
            starts.append(self.climb(point, self._held_with(sharp)).centre)
        return starts

    def _held_with(self, slots: list[Slot]) -> list[int]:
        slots = [*slots, *([self.space.slots["alpha"]] if "alpha" in self.space.slots else [])]
        return [at for slot in slots for at in range(slot.at.start, slot.at.stop)]

    @cached_property
    def _learnt(self) -> np.ndarray:
        """Which of the likelihood's derivatives are by a parameter, and not by a fixed scale."""
        scales = [scale.is_learnt for scale in self.likelihood.scales]
        return np.flatnonzero([*[True] * self.space.weight_count, *scales])

    @cached_property
    def _reaches(self) -> np.ndarray:
        return self.space.reaches * self.likelihood.spread

    def _widest(self, slot: Slot) -> np.ndarray | float:
        """A loose scale for its axes, which have units only where they are coefficients without bounds."""
        has_units = slot.at.start < self.space.weight_count and slot.prior.support == (-math.inf, math.inf)
        return self._reaches[slot.at] if has_units else 1.0

    def _log_prior(self, slot: Slot, axis: np.ndarray) -> np.ndarray:
        if not slot.prior.is_hierarchical:
            density = slot.prior.log_density(slot.value(axis))
        elif slot.at.start < self.space.weight_count:
            density = -0.5 * (slot.value(axis) / self._reaches[slot.at]) ** 2
        else:
            return -0.5 * (axis / 10) ** 2
        return density if slot.name in self.plain else density + np.log(abs(slot.slopes(axis)[0]))

    def _prior_derivatives(self, slot: Slot, axis: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By differences, over a hundredth of the sd that the `known` curvature and the prior's own leave."""
        known, fall = abs(known) + self._widest(slot) ** -2, np.zeros_like(axis)
        for _ in range(2):
            step = np.maximum(0.01 / np.sqrt(known + abs(fall)), 1e-12 * abs(axis))
            behind, here, ahead = self._log_prior(slot, axis + np.array([[-1], [0], [1]]) * step)
            fall = (2 * here - ahead - behind) / step**2
        return (ahead - behind) / (2 * step), fall

    def _marginal(self, start: np.ndarray, outer: list[int], known: list[Mode]) -> Mode:
        """Climb the Laplace marginal of the `outer` coordinates by parabolas. The others follow them linearly.

        It stops early on reaching a peak that is `known`.
        """
        mode, slopes = self.climb(start, outer), dict(zip(outer, axes(len(start), outer).T, strict=True))
        steps = dict.fromkeys(outer, 0.3 / math.sqrt(max(self.likelihood.count - self.space.size, 1)))
        if slot := self.space.slots.get("alpha"):
            steps[slot.at.start] = 0.3  # More rows do not narrow it.
        columns, is_settled = {}, False
        for _ in range(25):
            is_settled = True
            for at, step in steps.items():
                below, above = (self.climb(mode.centre + sign * step * slopes[at], outer) for sign in (-1, 1))
                rise = (above.log_integral - below.log_integral) / 2
                bend = 2 * mode.log_integral - above.log_integral - below.log_integral
                if not math.isfinite(rise + bend):
                    return replace(mode, converged=False)
                sd = min(step / math.sqrt(bend), 3.0) if bend > 0 else 1.0
                move = float(np.clip(step * rise / bend, -2, 2)) if bend > 0 else math.copysign(1.0, rise)
                slopes[at] = slope = (above.centre - below.centre) / (2 * step)
                columns[at], steps[at] = slope * sd, min(sd / 5, 0.3)
                is_settled &= abs(move) < 0.03 * sd and step < sd / 3
                mode = self.climb(mode.centre + move * slope, outer)
            if is_settled:
                break
            if reached := _holding([each for each in known if each.converged], mode.centre):
                return reached
        held = axes(len(start), outer)
        root = plus_product(mode.root, np.column_stack([columns[at] for at in outer]) - held, held.T)
        return Mode(mode.centre, root, mode.height, mode.converged and is_settled)


def _holding(peaks: list[Mode], point: np.ndarray) -> Mode | None:
    """The first peak that has the point within one sd."""
    return next((each for each in peaks if np.linalg.norm(each.standardised(point)) <= 1), None)


def ridge(gram: Square, cross: np.ndarray) -> np.ndarray:
    """Least squares from sums of products, good enough for a start even where the columns are collinear.

    It may overwrite `gram`.
    """
    root = inverse_root(plus_diagonal(gram, 1e-9 * gram.diagonal() + (gram.diagonal() == 0)))[0]
    return root @ (cross @ root)
