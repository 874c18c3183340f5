"""A joint probability table, addressed by label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from ...tables.errors import NotAvailable, PosterityError, choices, listed
from ...tables.survey import label_text
from ..predictive import check_probability

type Names = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class JointTable:
    """p(a, b, ...), with one axis of `p` for each of `names`. Made by `po.probability.joint`.

    A fitted table is uncertain: its cells are Dirichlet with mean `p` and total concentration `strength`. Every
    marginal and every conditional of a Dirichlet is again one, so their uncertainty is exact too.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]
    p: np.ndarray
    strength: float | None = None

    def __post_init__(self) -> None:
        self.p.flags.writeable = False

    @property
    def index(self) -> pd.Index:
        """The labels of the cells, in the order of `p.ravel()`."""
        if len(self.names) == 1:
            return pd.Index(self.levels[0], name=self.names[0])
        return pd.MultiIndex.from_product(self.levels, names=self.names)

    @property
    def probabilities(self) -> pd.Series:
        """Every cell. For a fitted table these are posterior means, which are also the chances for a new row."""
        return pd.Series(self.p.ravel(), self.index, name="probability")

    def marginal(self, *names: str) -> "JointTable":
        """The sum rule: the table of these variables alone, in this order."""
        kept = self.axes(names)
        others = [axis for axis in range(self.p.ndim) if axis not in kept]
        p = self.p.transpose(*kept, *others).sum(axis=tuple(range(len(kept), self.p.ndim)))
        return JointTable(tuple(self.names[k] for k in kept), tuple(self.levels[k] for k in kept), p, self.strength)

    def given(self, labels: Mapping[str, Any] | None = None, /, **more: Any) -> "JointTable":
        """Bayes' rule: the table of the other variables, once some are known. A list of labels means any of them."""
        known = {**(labels or {}), **more}
        part = self._part(known)
        if not (mass := float(part.sum())):
            raise PosterityError(f"Nothing can be conditioned on {_event(known)}, whose probability is 0.")
        fixed = tuple(self.axes([name])[0] for name, label in known.items() if not _is_several(label))
        kept = [axis for axis in range(self.p.ndim) if axis not in fixed]
        if not kept:
            raise PosterityError(f"Given {_event(known)}, no variable is left. For its probability, use .prob().")
        levels = [self._chosen(axis, known) for axis in kept]
        return JointTable(
            tuple(self.names[axis] for axis in kept),
            tuple(tuple(self.levels[axis][at] for at in each) for axis, each in zip(kept, levels, strict=True)),
            part.squeeze(fixed) / mass,
            self.strength and self.strength * mass,
        )

    def prob(self, labels: Mapping[str, Any] | None = None, /, **more: Any) -> float:
        """The probability that variables have these labels, whatever the others are."""
        return min(float(self._part({**(labels or {}), **more}).sum()), 1.0)

    def conditional(self, of: Names, given: Names, prob: float = 0.9) -> pd.DataFrame:
        """p(of | given) for every combination of labels, as `summary` shows it. It is missing where p(given) is 0."""
        table = self.marginal(*as_names(given), *as_names(of))
        totals = table.p.sum(axis=tuple(range(len(as_names(given)), table.p.ndim)), keepdims=True)
        return table._summary(np.broadcast_to(totals, table.p.shape).ravel(), prob)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each cell's `mean`, `sd` and equal-tailed interval. A table that was given has no spread."""
        return self._summary(np.ones(self.p.size), prob)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Tables from the posterior, along a new first axis."""
        if self.strength is None:
            raise NotAvailable("This table was given, not fitted, so it has no posterior. Fit po.Categorical to rows.")
        return rng.dirichlet(self.strength * self.p.ravel(), count).reshape(count, *self.p.shape)

    def axes(self, names: Sequence[str]) -> list[int]:
        for name in names:
            if name not in self.names:
                raise PosterityError(f"The table has no variable {name!r}. {choices(str(name), self.names)}")
        if not names or len(set(names)) < len(names):
            raise PosterityError(f"Name one or more of the variables {listed(self.names)}, each only once.")
        return [self.names.index(name) for name in names]

    def positions(self, axis: int, labels: Sequence[Any]) -> list[int]:
        """Where some labels are along an axis."""
        known = {label_text(level): position for position, level in enumerate(self.levels[axis])}
        for text in map(label_text, labels):
            if text not in known:
                raise PosterityError(f"{self.names[axis]!r} has no label {text!r}. {choices(text, known)}")
        return [known[label_text(label)] for label in labels]

    def __getitem__(self, labels: Any) -> float:
        labels = labels if isinstance(labels, tuple) else (labels,)
        if len(labels) != len(self.names):
            raise PosterityError(f"Give one label for each of {listed(self.names)}, or name them in .prob().")
        return self.prob(dict(zip(self.names, labels, strict=True)))

    __iter__ = None  # Python would otherwise loop by asking for the labels 0, 1, 2, ...

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str | None:
        return self._shown()._repr_html_()

    def _shown(self) -> pd.DataFrame:
        return self.probabilities.to_frame() if self.strength is None else self.summary()

    def _chosen(self, axis: int, known: Mapping[str, Any]) -> list[int]:
        labels = known.get(self.names[axis], list(self.levels[axis]))
        return sorted(set(self.positions(axis, list(labels) if _is_several(labels) else [labels])))

    def _part(self, known: Mapping[str, Any]) -> np.ndarray:
        self.axes(list(known))
        return self.p[np.ix_(*(self._chosen(axis, known) for axis in range(self.p.ndim)))]

    def _summary(self, totals: np.ndarray, prob: float) -> pd.DataFrame:
        tail = (1 - check_probability("prob", prob)) / 2
        with np.errstate(invalid="ignore"):
            mean = self.p.ravel() / totals
        sd, ends = 0 * mean, [mean, mean]
        if self.strength is not None:
            strength = self.strength * totals
            sd = np.sqrt(mean * (1 - mean) / (strength + 1))
            ends = [
                np.where(sd > 0, betaincinv(strength * mean, strength * (1 - mean), q), mean) for q in (tail, 1 - tail)
            ]
        return pd.DataFrame({"mean": mean, "sd": sd, "lower": ends[0], "upper": ends[1]}, self.index)


def as_names(names: Any) -> list[Any]:
    return list(names) if _is_several(names) else [names]


def _is_several(labels: Any) -> bool:
    return bool(pd.api.types.is_list_like(labels))


def _event(known: Mapping[str, Any]) -> str:
    return " and ".join(f"{name} = {label!r}" for name, label in known.items())
