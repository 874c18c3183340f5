"""What a design must learn from all the rows before it can be built: levels, means, ranges, knots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from . import functions, limits
from .errors import PosterityError, listed
from .evaluation import Label, States, evaluate, label_text, labels_of, numbers_of, plain_label
from .expressions import Expression, parse_expression
from .moments import Factor, mean_and_sd, merged
from .rows import Rows
from .table import Table

_LARGEST = 1e100


@dataclass(frozen=True)
class Input:
    """An expression, and what the training rows showed of it.

    It has one part for a number, one per column of a basis, and one per level for labels. `means` has an entry per
    part: for a level, its share of the rows.
    """

    text: str
    count: int
    means: tuple[float, ...]
    levels: tuple[Label, ...] | None = None
    low: float = 0.0
    high: float = 1.0
    is_date: bool = False

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Input":
        """From what `asdict` and JSON made of one."""
        levels = None if state["levels"] is None else tuple(state["levels"])
        return replace(cls(**state), means=tuple(state["means"]), levels=levels)

    @cached_property
    def expression(self) -> Expression:
        return parse_expression(self.text)

    @cached_property
    def label(self) -> str:
        return self.expression.label

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label_text(level): position for position, level in enumerate(self.levels or ())}

    def values(self, table: Table, states: States, unseen_ok: bool = False) -> np.ndarray:
        """Numbers with NaN for a gap; or level positions with -1 for a gap and, if allowed, -2 for a new label."""
        if self.levels is None:
            return numbers_of(self.expression, table, states)
        labels = labels_of(self.expression, table, states)
        lookup = [self._positions.get(label_text(label), -2) for label in labels.categories.tolist()]
        codes = np.array([*lookup, -1])[labels.codes]
        if not unseen_ok and -2 in lookup and (unseen := np.flatnonzero(codes == -2)).size:
            raise PosterityError(
                f"{self.label!r} is {label_text(labels[unseen[0]])!r} in {table.where(unseen[0])}, a level that the "
                f"fit has not seen. It knows {listed(self._positions)}. Correct the label, or refit with such rows."
            )
        return codes

    def merged(self, other: "Input") -> "Input":
        count = self.count + other.count
        if (self.levels is None) != (other.levels is None):
            raise PosterityError(
                f"{self.label!r} holds numbers in some rows and text in others. Correct it, or use C()."
            )
        if self.levels is None or other.levels is None:
            means = tuple(a + (b - a) * other.count / count for a, b in zip(self.means, other.means, strict=True))
            return replace(
                self, count=count, means=means, low=min(self.low, other.low), high=max(self.high, other.high)
            )
        shares = dict.fromkeys((*self.levels, *other.levels), 0.0)
        for part in (self, other):
            for level, share in zip(part.levels or (), part.means, strict=True):
                shares[level] += share * part.count / count
        # Levels come sorted unless the user gave them an order.
        by_value = all(list(levels) == sorted(levels, key=_order) for levels in (self.levels, other.levels))
        levels = tuple(sorted(shares, key=_order) if by_value else shares)
        return replace(self, count=count, levels=levels, means=tuple(shares[level] for level in levels))


def _order(label: Label) -> tuple[bool, Any]:
    return isinstance(label, str), label


def learn_states(expressions: Iterable[Expression], rows: Rows) -> dict[str, functions.State]:
    """The means, sds and knots of every call that learns from the training rows."""
    states: dict[str, functions.State] = {}
    for call in dict.fromkeys(call for expression in expressions for call in expression.learnt_calls()):
        if call not in rows.learnt:
            rows.learnt[call] = (_scaling if call.function in functions.SCALINGS else _basis)(call, rows, states)
        states[call.text] = rows.learnt[call]
    return states


def _scaling(call: Expression, rows: Rows, states: States) -> functions.State:
    mean, sd = mean_and_sd(merged(rows.map(partial(_factor_with_ones, call.argument, states))))
    if call.function != "center" and sd <= 1e-14 * abs(mean):
        raise PosterityError(f"{call.text} is undefined, because the column is constant. Remove the term.")
    return {"mean": mean, "sd": 1.0 if call.function == "center" else sd}


def _basis(call: Expression, rows: Rows, states: States) -> functions.State:
    """Knots are exact quantiles, so this one column is gathered in memory."""
    name, values = str(call.function), np.concatenate(list(rows.map(partial(numbers_of, call.argument, states=states))))
    needed = call.options.get("degree", 1) + 1 if name == "poly" else 2
    if len(pd.unique(values[:1000])) < needed and len(pd.unique(values)) < needed:
        raise PosterityError(f"{call.text} needs at least {needed} distinct values. Use a simpler term.")
    state: functions.State = {}
    functions.expand(name, functions.stand_in(name, values, call.options), call.options, state)
    return state


def survey(
    expressions: Sequence[Expression], rows: Rows, states: States, as_labels: Iterable[Expression] = ()
) -> dict[Expression, Input]:
    """Look at each expression over all the rows, in one pass. Those in `as_labels` are labels even if numeric."""
    labels = frozenset(as_labels)
    if new := tuple(each for each in expressions if (each, each in labels) not in rows.learnt):
        chunks = rows.map(partial(_survey_chunk, new, states, labels))
        inputs = reduce(lambda first, second: [a.merged(b) for a, b in zip(first, second, strict=True)], chunks)
        rows.learnt |= {(each, each in labels): _reordered(found) for each, found in zip(new, inputs, strict=True)}
    return {each: rows.learnt[each, each in labels] for each in expressions}


def _factor_with_ones(expression: Expression, states: States, table: Table) -> Factor:
    return Factor.of(np.column_stack([np.ones(len(table)), numbers_of(expression, table, states)]))


def _survey_chunk(
    expressions: Sequence[Expression], states: States, as_labels: frozenset[Expression], table: Table
) -> list[Input]:
    dates = {name for name, values in table.arrays.items() if values.dtype.kind == "M"}
    inputs = []
    for expression in expressions:
        values = (labels_of if expression in as_labels else evaluate)(expression, table, states)
        if isinstance(values, pd.Categorical):
            limits.require(len(values.categories), limits.GROUPS, f"labels in {expression.label!r}", "Merge some.")
            counts = np.bincount(values.codes, minlength=len(values.categories))
            levels = tuple(map(plain_label, values.categories[counts > 0].tolist()))
            inputs.append(Input(expression.text, len(table), tuple((counts[counts > 0] / len(table)).tolist()), levels))
            continue
        low, high = float(values.min()), float(values.max())
        if max(-low, high) > _LARGEST:
            where = table.where(int(np.abs(values).reshape(len(table), -1).max(axis=1).argmax()))
            raise PosterityError(
                f"{expression.label!r} is beyond {_LARGEST:g} in {where}, which is too large to square. "
                "If that stands for a missing value, say so with --missing; otherwise rescale the column."
            )
        means = tuple(np.atleast_1d(values.mean(axis=0)).clip(low, high).tolist())
        inputs.append(Input(expression.text, len(table), means, None, low, high, expression.label in dates))
    return inputs


def _reordered(found: Input) -> Input:
    """Apply `C(x, base=, levels=)`."""
    options = found.expression.options if found.expression.function == "C" else {}
    if not options or found.levels is None:
        return found
    given = options.get("levels") or []
    wanted = [*([options["base"]] if "base" in options else []), *(given if isinstance(given, list) else [given])]
    known = found._positions
    if unknown := [label for label in map(label_text, wanted) if label not in known]:
        raise PosterityError(f"{found.text} names {listed(unknown)}, which no row has. The levels are {listed(known)}.")
    order = list(dict.fromkeys([*(known[label_text(label)] for label in wanted), *known.values()]))
    return replace(found, levels=tuple(found.levels[i] for i in order), means=tuple(found.means[i] for i in order))
