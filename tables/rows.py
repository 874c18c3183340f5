"""The rows that a fit uses, and the account of those that it does not."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .errors import NotAvailable, PosterityError, counted
from .imprint import Imprint, digest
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
    `learnt` keeps what a pass has found, for the other models that share these rows.
    """

    def __init__(self, source: "Source", names: Sequence[str], labels: Collection[str] = ()) -> None:
        self.source, self.names, self.labels = source, tuple(names), frozenset(labels)
        self.learnt: dict[Hashable, Any] = {}
        self._required = self.names
        self._table: Table | None = None
        for name in names:
            source.resolve(name)
        if isinstance(source, Table):
            self._table, account = _complete(source, self.names, self.labels)
            self.source = self._table
            self._settle(account)

    @classmethod
    def of(cls, table: Table, account: Account | None = None, labels: Collection[str] = ()) -> "Rows":
        """Rows from a table that is already selected and complete."""
        rows = cls.__new__(cls)
        rows.source, rows.names, rows.labels = table, tuple(table.headers), frozenset(labels)
        rows._required, rows._table = rows.names, table
        rows.learnt = {"account": account or Account(len(table), len(table))}
        return rows

    @property
    def in_memory(self) -> bool:
        return self._table is not None

    @property
    def table(self) -> Table:
        """All the rows at once."""
        if self._table is None:
            raise NotAvailable(
                f"This model or method cannot stream: it needs every row in memory, and {self.source.name} (about "
                f"{self.source.estimated_rows:,} rows) is read in chunks. Fit a sample of the rows; or choose a model "
                "that streams (regression, polynomial, gaussian, categorical, lda, qda, naive-bayes); or, if memory "
                "allows, load it whole with po.read() or by piping it to standard input."
            )
        return self._table

    @property
    def account(self) -> Account:
        if "account" not in self.learnt:
            sum(self.map(len))
        return self.learnt["account"]

    @property
    def imprint(self) -> Imprint:
        """Chunked rows leave theirs on the first pass, so it is there even when the file no longer is."""
        if ("digest", self.names) not in self.learnt:
            self.learnt["digest", self.names] = sum(self.map(partial(digest, names=self.names))) % 2**64
        return Imprint(self.names, self.labels, self.learnt["digest", self.names])

    def __len__(self) -> int:
        return self.account.used

    def map[T](self, function: Callable[[Table], T]) -> Iterator[T]:
        """Apply a function to each chunk of complete rows, in order. It must pickle, to reach a cluster."""
        if self._table is not None:
            yield function(self._table)
            return
        total, hashes, hashed = Account(), 0, () if ("digest", self.names) in self.learnt else self.names
        apply = partial(_apply, function, self._required, self.labels, hashed)
        for results, account, part in self.source.map(apply, self._required):
            total, hashes = total.merged(account), hashes + part
            yield from results
        self._settle(total)
        self.learnt.setdefault(("digest", self.names), hashes % 2**64)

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
        """At most `most` rows, in order: the same ones every time, however a file is chunked."""
        if self._table is not None:
            return thinned(most, self._table)
        if ("sample", most) not in self.learnt:
            chunks = self.map(partial(thinned, most))
            self.learnt["sample", most] = reduce(lambda kept, more: thinned(most, joined(kept, more)), chunks)
        return self.learnt["sample", most]

    def _settle(self, account: Account) -> None:
        if not account.used:
            raise PosterityError(
                f"No row of {self.source.name} can be used: {account} "
                + ("Leave out the columns that are mostly empty." if account.read else "Check that it holds data.")
            )
        self.learnt["account"] = account


def joined(first: Table, second: Table) -> Table:
    """One table's rows followed by another's."""
    frame = pd.concat([first.frame, second.frame])
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O":
            frame[name] = frame[name].astype("category")
    files = tuple(dict.fromkeys(first.files + second.files))
    return replace(first, frame=frame, numbers=np.concatenate([first.numbers, second.numbers]), files=files)


def _complete(chunk: Table, names: Sequence[str], labels: Collection[str]) -> tuple[Table, Account]:
    table = chunk.select(names, labels)
    gaps = {name: np.isnan(each) if each.dtype == np.float64 else pd.isna(each) for name, each in table.arrays.items()}
    counts = {name: count for name, missing in gaps.items() if (count := int(np.count_nonzero(missing)))}
    complete = table.take(~np.any([gaps[name] for name in counts], axis=0)) if counts else table
    return complete, Account(len(table), len(complete), counts, table.notes)


def _apply[T](
    function: Callable[[Table], T], names: Sequence[str], labels: Collection[str], hashed: tuple[str, ...], chunk: Table
) -> tuple[list[T], Account, int]:
    table, account = _complete(chunk, names, labels)
    return [function(table)] if len(table) else [], account, digest(table, hashed) if hashed else 0


def thinned(most: int, table: Table) -> Table:
    """At most `most` rows, in order, chosen by their place in the whole source."""
    if len(table) <= most:
        return table
    # A file's index counts all its rows, where its row numbers may start again in each file of a folder.
    keys = pd.util.hash_array(table.frame.index.to_numpy() if table.files else table.numbers)
    return table.take(np.sort(np.argpartition(keys, most)[:most]))
