"""The prior over a design's weights, as independent priors on parameters theta that map linearly to the weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tables.design import Design
from ..tables.errors import PosterityError, choices
from ..tables.spiked import Square
from .families import normal_log_density
from .priors import Prior
from .scales import Scale

WEAK_SD = 2.5


@dataclass(frozen=True, eq=False)
class Weights:
    """y(x) = level + working basis(x) @ to_working @ theta, and the named coefficients are `coefficients(theta)`.

    theta starts with the weights that have no prior of their own: Normal(0, 2.5), or Normal(0, 1 / sqrt(alpha)) where
    `shared` is set. The coefficients in `given` follow, in the data's units.
    """

    names: tuple[str, ...]
    to_working: Square
    to_raw: Square
    level: float
    shared: np.ndarray
    alpha: Scale | None
    given: tuple[tuple[int, Prior], ...]  # A coefficient's position in `names`, and its prior.
    tied: tuple[tuple[int, int], ...] = ()  # A position, and the first of its term, whose hyperparameters it shares.

    @classmethod
    def of(
        cls,
        design: Design,
        scaling: Square,
        names: list[str],
        *,
        location: float,
        spread: float,
        alpha: float | Prior | None,
        priors: Mapping[str, Prior],
        standardize: bool,
    ) -> "Weights":
        """`scaling` takes standardised weights to working ones; `location` and `spread` are of what they predict."""
        given, tied = _matched(priors, design, names)
        own = [position for position, _ in given]
        width, first = len(names), int(design.has_intercept)
        rest = sorted(set(range(width)) - set(own))
        to_working = spread * scaling
        to_raw = design.to_raw @ to_working
        if own or not standardize:
            to_working, to_raw = np.asarray(to_working), np.asarray(to_raw)
        level = location if first and 0 not in own and standardize else 0.0
        shared = np.full(len(rest), alpha is not None or not standardize)
        is_default = alpha is None
        if not standardize:
            if alpha is None and rest:
                alpha = float(WEAK_SD * (np.linalg.norm(to_raw[rest], axis=1).max() + abs(location))) ** -2
            to_raw = np.eye(width)[:, rest + own]
            to_working = np.linalg.solve(design.to_raw, to_raw)
        else:
            shared[: int(first and 0 not in own)] = False
            if own:
                change = _conditioned(to_raw, own, first)
                to_working, to_raw = to_working @ change, to_raw @ change
                to_raw[own] = np.eye(width)[len(rest) :]
        scale = Scale("alpha", alpha, True, is_default) if alpha is not None and shared.any() else None
        return cls(tuple(names), to_working, to_raw, level, shared, scale, given, tied)

    @property
    def is_proper(self) -> bool:
        alpha = [self.alpha.prior] if self.alpha and isinstance(self.alpha.prior, Prior) else []
        return all(prior.is_proper for prior in (*alpha, *(prior for _, prior in self.given)))

    def gaussian(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """The prior means and sds of theta, where all are Gaussian or flat. A flat prior has an infinite sd."""
        numbers = [prior.numbers or {} for _, prior in self.given]
        means = np.concatenate([np.zeros(len(self.shared)), [each.get("mu", 0.0) for each in numbers]])
        sds = np.concatenate([self.sds(alpha), [each.get("sigma", np.inf) for each in numbers]])
        return means, sds

    def coefficients(self, theta: np.ndarray) -> np.ndarray:
        """The named coefficients, for theta along the last axis."""
        coefficients = theta @ self.to_raw.T
        coefficients[..., :1] += self.level
        return coefficients

    def log_prior(self, theta: np.ndarray, alpha: np.ndarray | float) -> np.ndarray:
        """ln p(theta | alpha), for theta along the last axis."""
        count = len(self.shared)
        total = normal_log_density(theta[..., :count], 0.0, self.sds(alpha)).sum(axis=-1)
        return total + sum(prior.log_density(theta[..., count + k]) for k, (_, prior) in enumerate(self.given))

    def draw_prior(self, alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One theta for each alpha."""
        common = self.sds(alpha) * rng.standard_normal((len(alpha), len(self.shared)))
        return np.column_stack([common, *(prior.draw(len(alpha), rng) for _, prior in self.given)])

    def declare(self) -> Any:
        """Add the weights to the current PyMC model, with the coefficients as `w`, and give theta."""
        import pymc as pm
        import pytensor.tensor as pt

        model = pm.modelcontext(None)
        model.add_coords({name: labels for name, labels in self.coords.items() if len(labels)})
        parts = [pt.atleast_1d(each) for each in self._declare_given()]
        if len(self.shared):
            parts.insert(0, pm.Normal("z", mu=0.0, sigma=self._declare_sd(), dims="direction"))
        theta = pt.concatenate(parts)
        pm.Deterministic(
            "w", self.coefficients(np.zeros(len(self.names))) + np.asarray(self.to_raw) @ theta, dims="coef"
        )
        return theta

    def declare_for_classes(self, classes: list[str]) -> Any:
        """As `declare`, with a row of theta for each of the classes that are set against a baseline."""
        import pymc as pm
        import pytensor.tensor as pt

        coords = {**self.coords, "class": classes, "contrast": np.arange(len(classes))}
        pm.modelcontext(None).add_coords({name: labels for name, labels in coords.items() if len(labels)})
        parts = [each[:, None] for each in self._declare_given(dims="class")]
        if len(self.shared):
            z = pm.Normal("z", mu=0.0, sigma=self._declare_sd(), dims=("contrast", "direction"))
            parts.insert(0, pm.Data("contrasts", contrasts(len(classes))) @ z)
        theta = pt.concatenate(parts, axis=1)
        pm.Deterministic("w", theta @ np.asarray(self.to_raw).T, dims=("class", "coef"))
        return theta

    def _declare_given(self, **keywords: Any) -> list[Any]:
        like = {position: f"w_{first}" for position, first in self.tied}
        return [prior.declare(f"w_{position}", like.get(position), **keywords) for position, prior in self.given]

    def _declare_sd(self) -> Any:
        import pytensor.tensor as pt

        return pt.where(self.shared, self.alpha.declare(), WEAK_SD) if self.alpha else WEAK_SD

    @property
    def coords(self) -> dict[str, Any]:
        return {"coef": list(self.names), "direction": np.arange(len(self.shared))}

    def variables(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Draws of theta as the variables that `declare` makes."""
        count = len(self.shared)
        own = {f"w_{position}": theta[:, count + k] for k, (position, _) in enumerate(self.given)}
        return {"w": self.coefficients(theta), **({"z": theta[:, :count]} if count else {}), **own}

    def theta(self, variables: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of `variables`."""
        common = [variables["z"]] if len(self.shared) else []
        return np.column_stack([*common, *(variables[f"w_{position}"] for position, _ in self.given)])

    def describe(self) -> dict[str, str]:
        """Each coefficient's prior in the data's units: its own, or the marginal of the shared one."""
        count, described = len(self.shared), {}
        learnt = self.alpha is not None and self.alpha.is_learnt
        alpha = 1.0 if self.alpha is None or isinstance(self.alpha.prior, Prior) else self.alpha.prior
        to_raw = np.asarray(self.to_raw)
        spreads = to_raw[:, :count] * self.sds(alpha)
        for position, name in enumerate(self.names):
            fixed, scaled = (np.linalg.norm(spreads[position, self.shared == part]) for part in (False, True))
            sd = f"{np.hypot(fixed, scaled):.3g}"
            if learnt and scaled:
                sd = f"sqrt({fixed**2:.3g} + {scaled**2:.3g} / alpha)" if fixed else f"{scaled:.3g} / sqrt(alpha)"
            tied = [self.names[p] for (p, _), by in zip(self.given, to_raw[position, count:], strict=True) if by]
            mean = f"{self.level * (position == 0):z.4g}" + (f" adjusted for {', '.join(tied[:3])}" if tied else "")
            described[name] = f"Normal(mu={mean}, sigma={sd})"
        described |= {self.names[position]: str(prior) for position, prior in self.given}
        return described | ({"alpha": str(self.alpha.prior)} if self.alpha and learnt else {})

    def state(self) -> dict[str, Any]:
        given = [[position, prior.state()] for position, prior in self.given]
        return {
            **vars(self),
            "alpha": self.alpha.state() if self.alpha else None,
            "given": given,
            "tied": [list(pair) for pair in self.tied],
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Weights":
        return cls(
            tuple(state["names"]),
            state["to_working"],
            state["to_raw"],
            state["level"],
            state["shared"],
            Scale.restore(state["alpha"]) if state["alpha"] else None,
            tuple((position, Prior.restore(prior)) for position, prior in state["given"]),
            tuple((position, first) for position, first in state["tied"]),
        )

    def sds(self, alpha: np.ndarray | float) -> np.ndarray:
        """The prior sds of the weights that have no prior of their own."""
        return np.where(self.shared, np.asarray(alpha)[..., None] ** -0.5, WEAK_SD)


def contrasts(count: int) -> np.ndarray:
    """Turns `count` independent weights into the differences between as many classes and a baseline.

    They come out as if every class had a weight of its own, so the difference between *any* two classes has the prior
    of one weight, and the baseline is in no way special.
    """
    return (np.eye(count) + (np.sqrt(count + 1) - 1) / count) / np.sqrt(2) if count > 1 else np.ones((1, 1))


def _matched(
    priors: Mapping[str, Prior], design: Design, names: list[str]
) -> tuple[tuple[tuple[int, Prior], ...], tuple[tuple[int, int], ...]]:
    """Match priors to coefficients. A term's name covers all its columns, and a column's own name overrides that."""

    def plain(name: str) -> str:
        return name.replace(" ", "").replace("`", "").replace("np.", "")

    found: dict[int, str] = {}
    for key in sorted(priors, key=lambda key: key in names):
        positions = [names.index(key)] if key in names else []
        positions = positions or [
            i for i, c in enumerate(design.columns) if plain(key) in (plain(c.name), plain(c.term))
        ]
        if not positions:
            raise PosterityError(f"There is a prior for {key!r}, but no such coefficient. {choices(key, names)}")
        priors[key].check_single()
        found |= dict.fromkeys(positions, key)
    keys = sorted(found.items())
    first = {key: position for position, key in reversed(keys)}
    tied = tuple((at, first[key]) for at, key in keys if priors[key].is_hierarchical and at != first[key])
    return tuple((position, priors[key]) for position, key in keys), tied


def _conditioned(to_raw: np.ndarray, own: list[int], first: int) -> np.ndarray:
    """The matrix from theta to standardised weights, when the coefficients at `own` have priors of their own.

    The other slopes keep the default prior *conditional* on those: the shortest standardised vector that has the given
    coefficients, plus any step in the directions that leave them alone.
    """
    width, slopes = len(to_raw), [position for position in own if position >= first]
    kept = int(first and 0 not in own)
    free = width - first - len(slopes)
    directions, triangle = np.linalg.qr(to_raw[slopes, first:].T, mode="complete")
    change = np.zeros((width, width))
    change[first:, kept : kept + free] = directions[:, len(slopes) :]
    change[first:, width - len(slopes) :] = np.linalg.solve(triangle[: len(slopes)], directions[:, : len(slopes)].T).T
    if kept:
        change[0, 0] = 1.0
    elif first:
        change[0] = (np.eye(width)[free] - to_raw[0, 1:] @ change[1:]) / to_raw[0, 0]
    return change
