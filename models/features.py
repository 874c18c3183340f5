"""The columns that a density describes, and the mergeable summary of their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ..tables import functions, limits
from ..tables.errors import PosterityError
from ..tables.expressions import Expression, column
from ..tables.formula import Formula
from ..tables.response import Response
from ..tables.rows import Rows
from ..tables.scatter import Scatter
from ..tables.survey import Input, learn_states, survey
from ..tables.table import Table

_BLOCK_VALUES = 50_000  # A block and its working copy stay in the processor's cache.
_WIDEST_RANGE = 1e120  # Squares, and their sums, must stay within floating point.


def plain_factors(formula: Formula, model: str) -> list[Expression]:
    """The terms of a formula that only lists columns, or functions of them."""
    for term in formula.terms:
        if len(term) > 1 or (term and term[0].function in functions.BASES):
            raise PosterityError(
                f"{model} takes a list of columns joined by +, and {':'.join(factor.text for factor in term)} is an "
                "interaction or a basis. Remove it, or write a product as I(a * b)."
            )
    return [term[0] for term in formula.terms if term]


def log_slopes(responses: Sequence[Response], columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Each row's log Jacobian of some transforms, over the columns that it has."""
    total = np.zeros(rows)
    for each, values in zip(responses, columns, strict=True):
        slopes = each.log_jacobian(values)
        total += np.where(np.isnan(slopes + values), 0.0, slopes)
    return total


@dataclass(frozen=True, eq=False)
class Features:
    """Numbers, which are measured from `origin`, and labels. `outcome` is the class, if there is one.

    `unused` are numbers that the model leaves out. `responses` undo each number's transform, for a model whose scores
    are about these columns themselves.
    """

    numbers: tuple[Input, ...]
    labels: tuple[Input, ...]
    predictors: tuple[Input, ...]
    states: dict[str, functions.State]
    origin: tuple[float, ...]
    outcome: Input | None = None
    unused: tuple[Input, ...] = ()
    responses: tuple[Response, ...] = ()

    @classmethod
    def learn(cls, formula: Formula, rows: Rows, model: str, as_labels: bool = False) -> "Features":
        factors = plain_factors(formula, model)
        outcomes = [formula.response] if formula.response else []
        raw = [column(name) for name in formula.predictors]
        states = learn_states([*factors, *outcomes], rows)
        labels = [*outcomes, *(name for name in raw if name.label in formula.labels and name not in factors)]
        found = survey(list(dict.fromkeys([*outcomes, *factors, *raw])), rows, states, labels + factors * as_labels)
        if outcomes:
            found |= _booleans([name for name in raw if name in factors], found, rows)
        inputs = [found[factor] for factor in factors]
        numbers = tuple(each for each in inputs if each.levels is None)
        for each in inputs:
            _require_usable(each)
        return cls(
            numbers,
            tuple(each for each in inputs if each.levels is not None),
            tuple(found[name] for name in raw),
            states,
            tuple(each.means[0] for each in numbers),
            found[outcomes[0]] if outcomes else None,
        )

    @property
    def names(self) -> list[str]:
        return [each.label for each in self.numbers]

    @cached_property
    def observed_names(self) -> tuple[str, ...]:
        """Of the numbers before any transform."""
        return tuple(each.expression.label for each in self.responses)

    @property
    def class_count(self) -> int:
        return len(self.outcome.means) if self.outcome else 1

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest of each number in the training rows, less its origin."""
        return np.array([[each.low, each.high] for each in self.numbers]).reshape(-1, 2).T - self.origin

    @property
    def is_transformed(self) -> bool:
        """Whether scores need a Jacobian."""
        return any(each.steps for each in self.responses)

    @property
    def ranges(self) -> np.ndarray:
        return np.array([each.high - each.low for each in self.numbers])

    @property
    def constant(self) -> np.ndarray:
        """Which numbers never vary by more than their rounding."""
        return self.ranges <= 1e-15 * np.abs(self.origin)

    def only(self, keep: np.ndarray) -> "Features":
        """With the numbers under a mask."""
        kept, dropped = (tuple(self.numbers[at] for at in np.flatnonzero(mask)) for mask in (keep, ~keep))
        origin = tuple(np.array(self.origin)[keep].tolist())
        return replace(self, numbers=kept, origin=origin, unused=(*self.unused, *dropped))

    def select(self, table: Table) -> Table:
        """The columns of new data that prediction needs, checked."""
        labels = [each.label for each in self.predictors if each.levels is not None]
        return table.select([each.label for each in self.predictors], labels)

    def classes(self, table: Table) -> np.ndarray:
        """Each row's class, as a position."""
        return self.outcome.values(table, self.states) if self.outcome else np.zeros(len(table), dtype=int)

    def blocks(self, table: Table, least: int = 256) -> Iterator[tuple[slice, np.ndarray]]:
        """Features x rows: the numbers less their origin, then each label's position. A gap is NaN."""
        numbers = [each.values(table, self.states) for each in self.numbers]
        labels = [each.values(table, self.states) for each in self.labels]
        # Each column costs a call for each block, so a wide table's blocks stay long.
        width = max(min(len(numbers) + len(labels), 24), self.class_count)
        step = max(least, _BLOCK_VALUES // width)
        for start in range(0, len(table), step):
            rows = slice(start, min(start + step, len(table)))
            x = np.empty((len(numbers) + len(labels), rows.stop - start))
            for target, values, origin in zip(x, numbers, self.origin, strict=False):
                np.subtract(values[rows], origin, out=target)
            for target, codes in zip(x[len(numbers) :], labels, strict=True):
                target[:] = np.where(codes[rows] < 0, np.nan, codes[rows])
            yield rows, x

    def whole(self, table: Table) -> np.ndarray:
        """All of `blocks` as one matrix."""
        empty = np.empty((len(self.numbers) + len(self.labels), 0))
        return np.hstack([empty, *(x for _, x in self.blocks(table))])

    def observed(self, table: Table) -> np.ndarray:
        """Rows x numbers, before any transform."""
        return np.column_stack([each.observed(table, self.states) for each in self.responses])

    def log_jacobian(self, table: Table) -> np.ndarray:
        """What turns each row's log density of the numbers into one of `observed`."""
        curved = [each for each in self.responses if each.steps]
        return log_slopes(curved, [each.observed(table, self.states) for each in curved], len(table))

    def widened(self, more: Rows) -> "Features":
        """With ranges that cover further rows too."""
        inputs = [each for each in (*self.numbers, *self.unused, *self.predictors) if each.levels is None]
        found = survey(list(dict.fromkeys(each.expression for each in inputs)), more, self.states) if inputs else {}

        def widen(some: Sequence[Input]) -> tuple[Input, ...]:
            return tuple(each.merged(found[each.expression]) if each.levels is None else each for each in some)

        return replace(self, numbers=widen(self.numbers), unused=widen(self.unused), predictors=widen(self.predictors))

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Features":
        inputs = {key: tuple(map(Input.restore, state[key])) for key in ("numbers", "labels", "predictors", "unused")}
        return cls(
            **inputs,
            states=state["states"],
            origin=tuple(state["origin"]),
            outcome=Input.restore(state["outcome"]) if state["outcome"] else None,
            responses=tuple(Response(each["text"], tuple(map(tuple, each["steps"]))) for each in state["responses"]),
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """All that a fit needs of its rows. `levels` has a classes x levels table of counts for each label."""

    scatter: Scatter
    levels: tuple[np.ndarray, ...]
    log_jacobian: float

    @classmethod
    def of(cls, features: Features, layout: Scatter, table: Table) -> "Tally":
        classes, count = features.classes(table), features.class_count
        blocks = replace(features, labels=()).blocks(table, least=max(8192, 16 * count))
        scatter = reduce(Scatter.merged, (layout.of(x, classes[rows]) for rows, x in blocks))
        levels = []
        for each in features.labels:
            cells = classes * len(each.means) + each.values(table, features.states)
            levels.append(np.bincount(cells, minlength=count * len(each.means)).reshape(count, -1).astype(float))
        return cls(scatter, tuple(levels), float(features.log_jacobian(table).sum()) if features.responses else 0.0)

    @classmethod
    def over(cls, features: Features, layout: Scatter, rows: Rows) -> "Tally":
        return reduce(cls.merged, rows.map(partial(cls.of, features, layout)))

    def merged(self, other: "Tally") -> "Tally":
        levels = tuple(a + b for a, b in zip(self.levels, other.levels, strict=True))
        return Tally(self.scatter.merged(other.scatter), levels, self.log_jacobian + other.log_jacobian)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Tally":
        return cls(Scatter(**state["scatter"]), tuple(state["levels"]), state["log_jacobian"])


def _require_usable(each: Input) -> None:
    span = each.high - each.low
    if each.levels is not None:
        remedy = "If it is an identifier, leave it out."
        limits.require(len(each.levels), limits.LEVELS, f"levels in {each.label!r}", remedy)
    elif span and not 1 / _WIDEST_RANGE < span < _WIDEST_RANGE:
        raise PosterityError(f"{each.label!r} spans {span:.1e}, too extreme to square. Measure it in another unit.")


def _booleans(columns: Sequence[Expression], found: Mapping[Expression, Input], rows: Rows) -> dict[Expression, Input]:
    """True and false are two levels, which a Gaussian would describe badly. Numbers that are 0 or 1 stay numbers."""
    likely = [name for name in columns if found[name].levels is None and (found[name].low, found[name].high) == (0, 1)]
    kinds = np.all(list(rows.map(partial(_are_boolean, [name.label for name in likely]))), axis=0) if likely else ()
    inputs = {name: found[name] for name, is_boolean in zip(likely, kinds, strict=True) if is_boolean}
    return {
        name: replace(each, levels=(False, True), means=(1 - each.means[0], each.means[0]))
        for name, each in inputs.items()
    }


def _are_boolean(names: Sequence[str], table: Table) -> list[bool]:
    return [table.frame[name].dtype.kind == "b" for name in names]
