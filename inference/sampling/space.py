"""The parameters of a model with weights and a few scales, laid along one unconstrained vector, and their prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import expit

from ...models.families import normal_log_density
from ...models.priors import Prior
from ...models.scales import Scale
from ...models.weights import WEAK_SD, Weights, contrasts
from ...tables.errors import NotAvailable
from ...tables.spiked import row_norms
from ..posterior import Draws

Values = Mapping[str, np.ndarray]  # Draws of PyMC's variables, by name.


@dataclass(frozen=True)
class Slot:
    """A variable with a stated prior, and its coordinates. They map onto the prior's support as they do in PyMC."""

    name: str
    prior: Prior
    at: slice

    def value(self, axis: np.ndarray) -> np.ndarray:
        low, high = self.prior.support
        if low == -math.inf:
            return axis if high == math.inf else high - np.exp(axis)
        return low + (np.exp(axis) if high == math.inf else (high - low) * expit(axis))

    def slopes(self, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives of `value`."""
        low, high = self.prior.support
        if math.isfinite(high - low):
            first = (high - low) * expit(axis) * expit(-axis)
            return first, -first * np.tanh(axis / 2)
        if low == -math.inf and high == math.inf:
            return np.ones_like(axis), np.zeros_like(axis)
        first = np.exp(axis) if high == math.inf else -np.exp(axis)
        return first, first

    def axis(self, value: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
        """The inverse of `value`. A value outside the support is put `margin` inside it."""
        low, high = self.prior.support
        margin = np.minimum(margin, (high - low) / 4)
        value = np.where(value <= low, low + margin, np.where(value >= high, high - margin, value))
        if low == -math.inf:
            return value if high == math.inf else np.log(high - value)
        return np.log(value - low) - (0 if high == math.inf else np.log(high - value))


class Space:
    """A point holds z, then each coefficient with a prior of its own, then the learnt `scales`, then a learnt alpha.

    theta has a row for each of the `outputs`: one, or one for each class but the first.
    """

    def __init__(self, weights: Weights, scales: Sequence[Scale] = (), outputs: int = 1) -> None:
        self.weights, self.outputs, self.common = weights, outputs, len(weights.shared)
        self.scales = [each for each in (*scales, weights.alpha) if each is not None]
        self.contrasts = contrasts(outputs)
        stated = [(f"w_{position}", prior, outputs) for position, prior in weights.given]
        stated += [(scale.name, scale.prior, 1) for scale in self.scales if isinstance(scale.prior, Prior)]
        self.size, self.slots = outputs * self.common, {}
        for name, prior, length in stated:
            self.slots[name] = Slot(name, prior, slice(self.size, self.size + length))
            self.size += length
        self.given = list(self.slots.values())[: len(weights.given)]
        self.scale_slots = list(self.slots.values())[len(weights.given) :]
        self.weight_count = outputs * len(weights.names)

    @property
    def names(self) -> tuple[str, ...]:
        """PyMC's free variables in the order of a point, without any hyperparameters of stated priors."""
        return (*(["z"] if self.common else []), *self.slots)

    @cached_property
    def runs(self) -> list[Slot]:
        """The slots, with neighbouring coefficients of one prior joined, as the levels of a category are."""
        runs = [list(each) for _, each in groupby(self.given, lambda slot: slot.prior)]
        joined = [replace(each[0], at=slice(each[0].at.start, each[-1].at.stop)) for each in runs]
        return [*joined, *self.scale_slots]

    @cached_property
    def is_hierarchical(self) -> bool:
        return any(slot.prior.is_hierarchical for slot in self.runs)

    @property
    def fixed_sds(self) -> np.ndarray:
        """Those of z's prior, where alpha is not learnt."""
        return self.weights.sds(self.stated(self.weights.alpha, {"": np.empty(1)})[0])

    def draws(self, points: np.ndarray, chains: int = 1) -> Draws:
        return Draws(self.values(points), chains=chains)

    def split(self, points: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The `theta` of some points, and their `values` other than the given coefficients, which can be many."""
        count, first = len(points), self.outputs * self.common
        stated = np.hstack([points[:, :first], *(run.value(points[:, run.at]) for run in self.runs)])
        z = stated[:, :first].reshape(count, self.outputs, self.common)
        given = stated[:, first : self.weight_count].reshape(count, len(self.given), self.outputs)
        theta = np.concatenate([self.contrasts @ z if self.outputs > 1 else z, given.mT], axis=2)
        return theta, {"z": z} | {slot.name: stated[:, slot.at.start] for slot in self.scale_slots}

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        each = (len(points),) if self.outputs == 1 else (len(points), self.outputs)
        values = {"z": points[:, : self.outputs * self.common].reshape(*each, -1)} if self.common else {}
        for slot in self.slots.values():
            found = slot.value(points[:, slot.at])
            values[slot.name] = found if found.shape[1] > 1 else found[:, 0]
        return values

    def point(self, values: Values, margins: Mapping[str, Any] | None = None) -> np.ndarray:
        """The inverse of `values`, for one draw. A value outside its prior's support is put its margin inside."""
        axes = [slot.axis(values[name].ravel(), (margins or {}).get(name, 1e-12)) for name, slot in self.slots.items()]
        return np.concatenate([*([values["z"].ravel()] if self.common else []), *axes])

    def flat(self) -> "Space":
        """The same variables without alpha or any bounds that priors set, as maximum likelihood has them."""
        weights = replace(self.weights, alpha=None, given=tuple((at, Prior("Flat")) for at, _ in self.weights.given))
        scales = [
            replace(s, prior=Prior("HalfFlat")) for s in self.scales if s.is_learnt and s is not self.weights.alpha
        ]
        return Space(weights, scales, self.outputs)

    def theta(self, values: Values) -> np.ndarray:
        """Draws x outputs x weights."""
        parts = [values[slot.name].reshape(-1, self.outputs, 1) for slot in self.given]
        if self.common:
            parts.insert(0, self.contrasts @ values["z"] if self.outputs > 1 else values["z"][:, None])
        return np.concatenate(parts, axis=2) if len(parts) > 1 else parts[0]

    def weight_values(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `theta`."""
        values = {"z": np.linalg.solve(self.contrasts, theta[:, :, : self.common])} if self.common else {}
        values |= {slot.name: theta[:, :, self.common + k] for k, slot in enumerate(self.given)}
        return values if self.outputs > 1 else {name: each[:, 0] for name, each in values.items()}

    def pulled(self, by_theta: np.ndarray) -> np.ndarray:
        """Derivatives by the flattened theta, along the first axis, as derivatives by z and the given coefficients."""
        if self.outputs == 1:
            return by_theta
        each = by_theta.reshape(self.outputs, len(self.weights.names), -1)
        common = (self.contrasts @ each[:, : self.common].reshape(self.outputs, -1)).reshape(-1, each.shape[2])
        given = each[:, self.common :].swapaxes(0, 1).reshape(-1, each.shape[2])
        return np.vstack([common, given]).reshape(by_theta.shape)

    @staticmethod
    def stated(scale: Scale | None, values: Values) -> np.ndarray:
        """A scale in each draw, learnt or not."""
        if scale is not None and isinstance(scale.prior, Prior):
            return values[scale.name]
        return np.full(len(next(iter(values.values()))), 1.0 if scale is None else scale.prior)

    def common_log_prior(self, values: Values, only: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Of z, or of some of its directions."""
        alpha = self.stated(self.weights.alpha, values)
        if not self.common:
            return np.zeros(len(alpha))
        z = values["z"].reshape(len(alpha), self.outputs, -1)
        return normal_log_density(z[:, :, only], 0.0, self.weights.sds(alpha)[:, None, only]).sum(axis=(1, 2))

    def log_prior(self, values: Values, top: bool = False) -> np.ndarray:
        """Of PyMC's free variables, untransformed. `top` leaves out the weights that a learnt alpha governs."""
        if self.is_hierarchical:
            raise NotAvailable("A prior has priors of its own, so only the PyMC model holds its density.")
        total = self.common_log_prior(values, ~self.weights.shared if top and "alpha" in self.slots else slice(None))
        for name, slot in self.slots.items():
            total = total + slot.prior.log_density(values[name]).reshape(len(total), -1).sum(axis=1)
        return total

    def draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        each = (count,) if self.outputs == 1 else (count, self.outputs)
        values = {
            name: slot.prior.draw(math.prod(each), rng).reshape(each)
            if slot in self.given
            else slot.prior.draw(count, rng)
            for name, slot in self.slots.items()
        }
        if self.common:
            sds = self.weights.sds(self.stated(self.weights.alpha, values or {"": np.empty(count)}))
            values["z"] = (sds[:, None] * rng.standard_normal((count, self.outputs, self.common))).reshape(*each, -1)
        return values

    @cached_property
    def reaches(self) -> np.ndarray:
        """For each coordinate of the weights, a weak scale. A given coefficient's is in its own units."""
        given = WEAK_SD / row_norms(self.weights.to_working.T)[self.common :]
        return np.append(np.full(self.outputs * self.common, WEAK_SD), np.repeat(given, self.outputs))
