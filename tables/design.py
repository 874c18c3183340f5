"""The basis phi(x): learnt once from the training rows, then the same function of any row."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from . import functions, limits
from .columns import Column, Monomial, columns_of
from .errors import PosterityError
from .expressions import column
from .formula import Formula
from .indexed import Indexed, Matrix
from .moments import Factor, merged
from .response import Response
from .rows import Rows
from .spiked import Spiked, Square, axes
from .survey import Input, learn_states, survey
from .table import Table

_BLOCK_VALUES = 2**16  # A block of rows this size stays in the processor's cache.
_MANY_LEVELS, _LEVELS_PER_COLUMN = 64, 4  # From which indexing beats a dense product.


class Category(NamedTuple):
    """A category of many levels that is in no product: its input, its columns, their shifts, and all other columns."""

    source: int
    columns: slice
    shifts: np.ndarray
    others: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """A formula bound to its training rows.

    Matrices come in a *working* basis with the same span as the raw one that the names describe: inputs are scaled,
    and centred before products are formed wherever the lower-order terms are there to absorb the shift. That is what
    keeps a polynomial in calendar years accurate. `to_raw` converts weights.
    """

    inputs: tuple[Input, ...]  # The factors that columns are products of.
    columns: tuple[Column, ...]
    predictors: tuple[Input, ...]  # The data's own columns, for ranges and effect plots.
    states: dict[str, functions.State]
    outcome: Input | None = None  # The response as written: t's mean and range, or the classes.
    response: Response = Response()  # noqa: RUF009

    @classmethod
    def learn(
        cls, formula: Formula, rows: Rows, response: Literal["numeric", "class", None], degree: int | None = None
    ) -> "Design":
        """Learn the basis of a formula's ordinary terms. Group terms are left to the caller."""
        written = formula.response if response else None
        factors = list(dict.fromkeys(factor for term in formula.terms for factor in term))
        atoms = list(dict.fromkeys(atom for factor in factors for atom in factor.powers))
        raw = [column(name) for name in dict.fromkeys(name for factor in factors for name in factor.columns)]
        outcomes = [written] if written else []
        states = learn_states([*factors, *outcomes], rows)
        as_labels = [name for name in raw if name.label in formula.labels and name not in atoms]
        as_labels += outcomes if response == "class" else []
        found = survey(list(dict.fromkeys([*outcomes, *atoms, *raw])), rows, states, as_labels)
        inputs = {atom: found[atom] for atom in atoms}
        outcome = found[written] if written else None
        if outcome and response == "class":
            remedy = "If the response is a quantity, use a regression."
            limits.require(len(outcome.means), limits.CLASSES, f"classes in {outcome.label!r}", remedy)
        elif outcome and (outcome.levels is not None or len(outcome.means) > 1):
            raise PosterityError(
                f"The response {outcome.label!r} must be one column of numbers for this model. "
                "For labels use a classifier, such as Logistic or GaussianClassifier."
            )
        transform = Response.of(written, states) if written and response == "numeric" else Response()
        columns = columns_of(formula.terms, inputs, degree)
        return cls(tuple(inputs.values()), columns, tuple(found[name] for name in raw), states, outcome, transform)

    def names(self, reserved: Sequence[str] = ()) -> list[str]:
        """Column names, all different: one that collides with another or with a `reserved` name gains backticks."""
        taken, names = {*reserved, "Intercept"}, []
        for each in self.columns:
            name = each.name
            while each.monomial and name in taken:
                name = f"`{name}`"
            taken.add(name)
            names.append(name)
        return names

    @property
    def has_intercept(self) -> bool:
        """If so, it is the first column."""
        return bool(self.columns) and not self.columns[0].monomial

    @property
    def row_values(self) -> int:
        """What a row counts for in sizing a block. Wide blocks outgrow the cache, as each column costs a call."""
        return min(len(self.columns) // 2 + 1, 32)

    def select(self, table: Table) -> Table:
        """The columns of new data that prediction needs, checked."""
        labels = [each.label for each in self.predictors if each.levels is not None]
        table = table.select([each.label for each in self.predictors], labels)
        for each, values in zip(self.predictors, table.arrays.values(), strict=True):
            if (
                each.levels is None
                and values.dtype.kind in ("fi" if each.is_date else "M")
                and not pd.isna(values).all()
            ):
                kinds = ("dates", "numbers") if each.is_date else ("numbers", "dates")
                raise PosterityError(
                    f"{each.label!r} held {kinds[0]} in training, but here it holds {kinds[1]}. Give {kinds[0]}."
                )
        return table

    def values(self, table: Table) -> list[np.ndarray]:
        """Each input on a selected table, as `Input.values` gives it."""
        return [each.values(table, self.states) for each in self.inputs]

    @cached_property
    def category(self) -> Category | None:
        """The one whose levels are indexed, if they are enough to repay it."""
        counts = [len(each.levels or ()) for each in self.inputs]
        if max(counts, default=0) < _MANY_LEVELS:
            return None
        source = int(np.argmax(counts))
        own = [at for at, each in enumerate(self.columns) if any(item[0] == source for item in each.monomial)]
        others = np.setdiff1d(np.arange(len(self.columns)), own)
        if len(own) < _LEVELS_PER_COLUMN * len(others) or any(len(self.columns[at].monomial) > 1 for at in own):
            return None
        return Category(source, slice(own[0], own[-1] + 1), np.array(self._shifts[source][-len(own) :]), others)

    def matrix(self, values: Sequence[np.ndarray], rows: slice, beside: np.ndarray | None = None) -> Matrix:
        """The working basis on a slice of `values`, followed by any columns `beside` it. Gaps give NaN."""
        if not (category := self.category):
            return self._written(self.columns, values, rows, beside)
        plain = self._written([self.columns[at] for at in category.others], values, rows, None)
        codes = values[category.source][rows]
        columns = codes + (category.columns.stop - len(self.inputs[category.source].means))
        ones = np.where(codes < 0, np.nan, columns >= category.columns.start)
        matrix = Indexed(plain, self._mixing, columns.clip(0), ones)
        return matrix if beside is None else matrix.beside(beside)

    @cached_property
    def _mixing(self) -> np.ndarray:
        """From the columns outside the category to all of them. Levels are shifted only beside an intercept."""
        assert self.category
        mixing = axes(len(self.columns), self.category.others).T.copy()
        mixing[:1, self.category.columns] = -self.category.shifts
        return mixing

    def _written(
        self, columns: Sequence[Column], values: Sequence[np.ndarray], rows: slice, beside: np.ndarray | None
    ) -> np.ndarray:
        spare = 0 if beside is None else beside.shape[1]
        matrix = np.empty((rows.stop - rows.start, len(columns) + spare), order="F")
        for target, each in zip(matrix.T, columns, strict=False):
            if not each.monomial:
                target[:] = 1.0
            for order, (source, part, power) in enumerate(each.monomial):
                atom = self._atom(values[source][rows], source, part, None if order else target)
                if power > 1:
                    base = atom.copy()
                    for _ in range(power - 1):
                        atom *= base
                if order:
                    target *= atom
        for found, codes in zip(self.inputs, values, strict=True):
            if found.levels is not None:
                matrix[codes[rows] < 0] = np.nan
        if spare:
            matrix[:, -spare:] = beside
        return matrix

    def blocks(self, table: Table, least_width: int = 0) -> Iterator[tuple[slice, Matrix]]:
        """The working basis in blocks of rows. `least_width` is the row size of what the caller makes of a block."""
        values = self.values(table)
        return ((rows, self.matrix(values, rows)) for rows in self._slices(len(table), least_width))

    def _slices(self, count: int, least_width: int = 0) -> Iterator[slice]:
        step = max(_BLOCK_VALUES // (len(self.columns) + 2), 2048, 4 * len(self.columns))
        step = min(step, max(16, 16 * _BLOCK_VALUES // max(least_width, 1)))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def factor(self, table: Table, beside: Callable[[slice], np.ndarray] | None = None) -> Factor:
        """Of the working basis, followed by any columns that `beside` gives for a slice of the rows."""
        values, count = self.values(table), len(table)
        spare = beside(slice(0, 0)).shape[1] if beside else 0

        def block(rows: slice) -> Any:
            return self.matrix(values, rows, beside(rows) if beside else None)

        if self.category and count:
            # Each block ends in a dense factor, so it takes rows enough to outweigh that.
            step = max(16 * len(self.columns) ** 2 // (len(self.category.others) + spare + 1), _BLOCK_VALUES)
            return merged(block(slice(at, min(at + step, count))).factor() for at in range(0, count, step))
        return Factor.of_blocks(lambda: map(block, self._slices(count)), count, len(self.columns) + spare)

    def basis(self, table: Table) -> Matrix:
        """The working basis on every row of a selected table."""
        return self.matrix(self.values(table), slice(0, len(table)))

    def whole(self, table: Table) -> np.ndarray:
        """The same, written out."""
        return np.asarray(self.basis(table))

    def extrapolated(self, table: Table) -> np.ndarray:
        """Which rows of a selected table have a number outside the range of the training rows."""
        outside = np.zeros(len(table), dtype=bool)
        for each in self.predictors:
            if each.levels is None:
                values = each.values(table, self.states)
                outside |= (values < each.low) | (values > each.high)
        return outside

    def widened(self, more: Rows) -> "Design":
        """The same basis, with the training ranges stretched over further rows."""
        numeric = [each for each in self.predictors if each.levels is None]
        found = survey([each.expression for each in numeric], more, self.states)
        predictors = (each.merged(found[each.expression]) if each in numeric else each for each in self.predictors)
        return replace(self, predictors=tuple(predictors))

    @cached_property
    def to_raw(self) -> Square:
        """The matrix M of raw weights = M @ working weights."""
        if not self.category:
            return self._expansion(self.columns)
        others, entries = self.category.others, np.ones(len(self.columns))
        rows, plain = self._mixing.copy(), self._expansion([self.columns[at] for at in others])
        entries[others], rows[:, others] = plain.diagonal(), plain - np.diag(plain.diagonal())
        return Spiked(entries, axes(len(entries), others), rows)

    def _expansion(self, columns: Sequence[Column]) -> np.ndarray:
        """By the binomial theorem."""
        positions = {each.monomial: position for position, each in enumerate(columns)}
        matrix = np.zeros((len(columns), len(columns)))
        for position, each in enumerate(columns):
            kept = [range(p + 1) if self._shifts[source][part] else (p,) for source, part, p in each.monomial]
            for powers in product(*kept):
                weight = 1.0
                for (source, part, power), k in zip(each.monomial, powers, strict=True):
                    shift, scale = self._shifts[source][part], self.scales[source]
                    weight *= math.comb(power, k) * (-shift * scale) ** (power - k) * scale**k
                lower = tuple((*item[:2], k) for item, k in zip(each.monomial, powers, strict=True) if k)
                matrix[position if lower == each.monomial else positions[lower], position] += weight
        return matrix

    def state(self) -> dict[str, Any]:
        """Everything learnt, as JSON can hold it."""
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Design":
        return cls(
            tuple(map(Input.restore, state["inputs"])),
            tuple(Column(c["name"], c["term"], tuple(map(tuple, c["monomial"]))) for c in state["columns"]),
            tuple(map(Input.restore, state["predictors"])),
            state["states"],
            Input.restore(state["outcome"]) if state["outcome"] else None,
            Response(state["response"]["text"], tuple(map(tuple, state["response"]["steps"]))),
        )

    @cached_property
    def _shifts(self) -> list[tuple[float, ...]]:
        """An input is centred when every column that holds it has, in the design, the column one power lower."""
        present = {each.monomial for each in self.columns}
        fixed = {
            item[0] for each in self.columns for item in each.monomial if _lowered(each.monomial, item) not in present
        }
        return [(0.0,) * len(each.means) if i in fixed else each.means for i, each in enumerate(self.inputs)]

    @cached_property
    def scales(self) -> list[float]:
        """Powers of two, which round nothing, near the inverse of each input's size."""
        sizes = [
            max(abs(i.high - shift[0]), abs(i.low - shift[0]))
            for i, shift in zip(self.inputs, self._shifts, strict=True)
        ]
        return [
            2.0 ** -math.frexp(size)[1] if each.levels is None else 1.0
            for each, size in zip(self.inputs, sizes, strict=True)
        ]

    def _atom(self, values: np.ndarray, source: int, part: int, out: np.ndarray | None) -> np.ndarray:
        if self.inputs[source].levels is not None:
            return np.subtract(values == part, self._shifts[source][part], out=out)
        atom = np.subtract(values if values.ndim == 1 else values[:, part], self._shifts[source][part], out=out)
        atom *= self.scales[source]
        return atom


def _lowered(monomial: Monomial, item: tuple[int, int, int]) -> Monomial:
    lowered = ((source, part, power - ((source, part, power) == item)) for source, part, power in monomial)
    return tuple(entry for entry in lowered if entry[2])
