"""The rows that a fit uses, and the account of those that it does not."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .errors import NotAvailable, PosterityError, counted
from .table import Table

if TYPE_CHECKING:
    from .source import Source


@dataclass(frozen=True)
class Account:
    """Rows read and used. `gaps` counts the dropped rows by the column that is missing; one row may count twice."""

    read: int = 0
    used: int = 0
    gaps: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def dropped(self) -> int:
        return self.read - self.used

    def merged(self, other: "Account") -> "Account":
        gaps = dict(Counter(self.gaps) + Counter(other.gaps))
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        return Account(self.read + other.read, self.used + other.used, gaps, notes)

    def __str__(self) -> str:
        counts = f"{counted(self.read, 'row')} read, {self.used:,} used"
        if not self.dropped:
            return f"{counts}, none dropped."
        worst = Counter(self.gaps).most_common(8)
        reasons = ", ".join(f"{name} in {count:,}" for name, count in worst) + ", ..." * (len(self.gaps) > 8)
        return f"{counts}, {self.dropped:,} dropped for missing values ({reasons})."


class Rows:
    """The rows of a source that are complete in some columns.

    Whatever is learnt from them is learnt through `map`, so the same code serves a frame, a large file and a cluster.
    """

    def __init__(self, source: "Source", names: Sequence[str], labels: Collection[str] = ()) -> None:
        self.source, self.names, self.labels = source, tuple(names), frozenset(labels)
        self._required = self.names
        self._table: Table | None = None
        self._account: Account | None = None
        for name in names:
            source.resolve(name)
        if isinstance(source, Table):
            self._table, account = _complete(source, self.names, self.labels)
            self._settle(account)

    @classmethod
    def of(cls, table: Table, account: Account | None = None, labels: Collection[str] = ()) -> "Rows":
        """Rows from a table that is already selected and complete."""
        rows = cls.__new__(cls)
        rows.source, rows.names, rows.labels = table, tuple(table.frame.columns), frozenset(labels)
        rows._required, rows._table, rows._account = rows.names, table, account or Account(len(table), len(table))
        return rows

    @property
    def in_memory(self) -> bool:
        return self._table is not None

    @property
    def table(self) -> Table:
        """All the rows at once."""
        if self._table is None:
            raise NotAvailable(
                f"This needs every row in memory, and {self.source.name} is read in chunks. "
                "Load it with po.read(), or use a sample of its rows."
            )
        return self._table

    @property
    def account(self) -> Account:
        if self._account is None:
            sum(self.map(len))
        assert self._account is not None
        return self._account

    def __len__(self) -> int:
        return self.account.used

    def map[T](self, function: Callable[[Table], T]) -> Iterator[T]:
        """Apply a function to each chunk of complete rows, in order. It must pickle, to reach a cluster."""
        if self._table is not None:
            yield function(self._table)
            return
        total = Account()
        apply = partial(_apply, function, self._required, self.labels)
        for results, account in self.source.map(apply, self._required):
            total = total.merged(account)
            yield from results
        self._settle(total)

    def only(self, names: Sequence[str]) -> "Rows":
        """The same rows, for one of several models that share them."""
        rows = copy(self)
        rows.names = tuple(names)
        if self._table is not None and rows.names != self.names:
            rows._table = replace(self._table, frame=self._table.frame[list(names)])
        return rows

    def take(self, positions: np.ndarray | slice) -> "Rows":
        """Some of the rows, as for a fold."""
        return Rows.of(self.table.take(positions), labels=self.labels)

    def sample(self, most: int) -> Table:
        """At most `most` rows, in order: the same ones every time, however the source is chunked."""
        kept: Table | None = None
        for chunk in self.map(partial(_thin, most)):
            kept = chunk if kept is None else _thin(most, joined(kept, chunk))
        assert kept is not None
        return kept

    def _settle(self, account: Account) -> None:
        if not account.used:
            raise PosterityError(
                f"No row of {self.source.name} can be used: {account} "
                + ("Leave out the columns that are mostly empty." if account.read else "Check that it holds data.")
            )
        self._account = account


def joined(first: Table, second: Table) -> Table:
    """One table's rows followed by another's."""
    frame = pd.concat([first.frame, second.frame])
    for name, dtype in first.frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not isinstance(frame[name].dtype, pd.CategoricalDtype):
            frame[name] = frame[name].astype("category")
    return replace(first, frame=frame, numbers=np.concatenate([first.numbers, second.numbers]))


def _complete(chunk: Table, names: Sequence[str], labels: Collection[str]) -> tuple[Table, Account]:
    table = chunk.select(names, labels)
    gaps = table.frame.isna().to_numpy()
    if not gaps.any():
        return table, Account(len(table), len(table), {}, table.notes)
    counts = {name: int(count) for name, count in zip(names, gaps.sum(axis=0), strict=True) if count}
    complete = table.take(~gaps.any(axis=1))
    return complete, Account(len(table), len(complete), counts, table.notes)


def _apply[T](
    function: Callable[[Table], T], names: Sequence[str], labels: Collection[str], chunk: Table
) -> tuple[list[T], Account]:
    table, account = _complete(chunk, names, labels)
    return [function(table)] if len(table) else [], account


def _thin(most: int, table: Table) -> Table:
    if len(table) <= most:
        return table
    return table.take(np.sort(np.argpartition(pd.util.hash_array(table.numbers), most)[:most]))
