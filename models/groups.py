"""Groupings: which group each row is in, and the basis whose weights vary from group to group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..tables import limits
from ..tables.design import Design
from ..tables.errors import PosterityError, listed
from ..tables.evaluation import States, labels_of
from ..tables.expressions import Expression, parse_expression
from ..tables.formula import Formula, GroupTerm
from ..tables.rows import Rows
from ..tables.survey import label_text, learn_states, survey
from ..tables.table import Table

Key = tuple[str, ...]  # A group's label in each of the columns that define it.

NO_GROUP = -1

# One fit asks for its rows' groups several times.
_PRESENT: WeakKeyDictionary[Table, dict[str, tuple[list[Key], np.ndarray]]] = WeakKeyDictionary()


def is_known(codes: np.ndarray, count: int) -> np.ndarray:
    """Which rows are of one of the `count` groups that a fit has seen."""
    return (codes != NO_GROUP) & (codes < count)


def is_new(codes: np.ndarray, count: int, any_group: bool) -> np.ndarray:
    """Which rows are of a group that it has not seen. With `any_group`, those that name none are too."""
    return (codes >= count) | (any_group & (codes == NO_GROUP))


@dataclass(frozen=True, eq=False)
class Grouping:
    """All the group terms that share what follows the bar, with one design for each."""

    by: tuple[str, ...]
    states: States
    levels: tuple[Key, ...]
    sizes: np.ndarray
    designs: tuple[Design, ...]
    correlated: tuple[bool, ...]

    @classmethod
    def all_of(cls, formula: Formula, rows: Rows) -> tuple["Grouping", ...]:
        alike: dict[frozenset[Expression], list[GroupTerm]] = {}
        for term in formula.groups:
            alike.setdefault(frozenset(term.by), []).append(term)
        return tuple(cls._learn(formula, terms, rows) for terms in alike.values())

    @classmethod
    def _learn(cls, formula: Formula, terms: Sequence[GroupTerm], rows: Rows) -> "Grouping":
        by = terms[0].by
        states = learn_states(by, rows)
        ranks = [
            {label_text(level): rank for rank, level in enumerate(found.levels or ())}
            for found in survey(by, rows, states, by).values()
        ]
        counts = _counted(by, states, rows)
        levels = sorted(counts, key=lambda key: [rank[part] for rank, part in zip(ranks, key, strict=True)])
        grouping = cls(
            tuple(factor.text for factor in by),
            states,
            tuple(levels),
            np.array([counts[key] for key in levels]),
            tuple(Design.learn(Formula(formula.text, None, term.terms), rows, None) for term in terms),
            tuple(term.correlated for term in terms),
        )
        grouping._check()
        return grouping

    def _check(self) -> None:
        limits.require(len(self.levels), limits.GROUPS, f"groups in {self.label!r}", "Merge some.")
        if not all(design.columns for design in self.designs):
            raise PosterityError(
                f"A group term for {self.label!r} is empty. Write (1 | {self.label}) for an intercept."
            )
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise PosterityError(
                f"{listed(repeated)} varies by {self.label!r} in two group terms. Each has an intercept unless it "
                f"starts with 0, so write (1 + x | {self.label}), or (1 | {self.label}) + (0 + x | {self.label})."
            )
        if len(self.levels) == 1:
            raise PosterityError(
                f"{self.label!r} has a single group, {self.labels[0]!r}, so the variation between groups cannot be "
                "learnt. Add rows from other groups, or remove the group term."
            )

    def require_repeats(self) -> None:
        """Refuse a grouping whose effects would only be a second noise term."""
        if self.sizes.max() == 1:
            raise PosterityError(
                f"Every group of {self.label!r} has one row, so the variation between groups cannot be told from the "
                "noise. Group by a column whose values repeat, or remove the group term."
            )

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        return tuple(map(parse_expression, self.by))

    @property
    def columns(self) -> list[str]:
        """The data's columns that say which group a row is in."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)

    @cached_property
    def labels(self) -> list[str]:
        """Each group's name. A colon within one of several labels is escaped, so that no two names are alike."""
        if len(self.by) == 1:
            return [key[0] for key in self.levels]
        return [":".join(part.replace("\\", "\\\\").replace(":", "\\:") for part in key) for key in self.levels]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients that vary."""
        return [name for design in self.designs for name in design.names()]

    def basis(self, table: Table) -> np.ndarray:
        """The working basis of the coefficients that vary."""
        return np.hstack([design.whole(table) for design in self.designs])

    def codes(self, table: Table) -> np.ndarray:
        """Each row's position in `levels`. New groups are numbered on from there, and a gap is `NO_GROUP`."""
        if not set(self.columns) <= set(table.frame.columns):
            return np.full(len(table), NO_GROUP)
        keys, codes = _present(self.factors, self.states, table)
        new: dict[Key, int] = {}
        known = self._positions
        lookup = [known[key] if key in known else new.setdefault(key, len(known) + len(new)) for key in keys]
        return np.array([*lookup, NO_GROUP])[codes]

    def extended(self, more: Rows) -> "Grouping":
        """With further rows counted, and their new groups after the old ones."""
        counts = Counter(dict(zip(self.levels, self.sizes.tolist(), strict=True)))
        counts.update(_counted(self.factors, self.states, more))
        designs = tuple(design.widened(more) for design in self.designs)
        grouping = replace(self, levels=tuple(counts), sizes=np.array(list(counts.values())), designs=designs)
        grouping._check()
        return grouping

    @cached_property
    def _positions(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.levels)}

    def state(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "states": dict(self.states),
            "levels": list(zip(*self.levels, strict=True)),
            "sizes": self.sizes,
            "designs": [design.state() for design in self.designs],
            "correlated": self.correlated,
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Grouping":
        levels, designs = tuple(zip(*state["levels"], strict=True)), tuple(map(Design.restore, state["designs"]))
        return cls(tuple(state["by"]), state["states"], levels, state["sizes"], designs, tuple(state["correlated"]))


def _present(by: Sequence[Expression], states: States, table: Table) -> tuple[list[Key], np.ndarray]:
    """The groups that a table has, and each row's position among them, with -1 for a gap."""
    found, key = _PRESENT.setdefault(table, {}), repr(([factor.text for factor in by], states))
    if key not in found:
        found[key] = _factorised(by, states, table)
    return found[key]


def _factorised(by: Sequence[Expression], states: States, table: Table) -> tuple[list[Key], np.ndarray]:
    factors = [labels_of(factor, table, states) for factor in by]
    complete = np.flatnonzero(np.logical_and.reduce([each.codes >= 0 for each in factors]))
    joint = np.zeros(len(complete), dtype=np.int64)
    for each in factors:
        joint = pd.factorize(joint * len(each.categories) + each.codes[complete])[0]
    codes, examples = np.full(len(table), -1), np.empty(joint.max(initial=-1) + 1, dtype=int)
    codes[complete], examples[joint] = joint, complete
    texts = [map(label_text, each.categories[each.codes[examples]].tolist()) for each in factors]
    return list(zip(*texts, strict=True)), codes


def _count_chunk(by: Sequence[Expression], states: States, table: Table) -> list[tuple[Key, int]]:
    keys, codes = _present(by, states, table)
    return list(zip(keys, np.bincount(codes).tolist(), strict=True))


def _counted(by: Sequence[Expression], states: States, rows: Rows) -> Counter[Key]:
    counts: Counter[Key] = Counter()
    for chunk in rows.map(partial(_count_chunk, tuple(by), states)):
        for key, count in chunk:
            counts[key] += count
    return counts
