"""The columns of a table, ranked by the information that they share with a target or with each other."""

import math
import re
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...tables import limits
from ...tables.errors import PosterityError, counted
from ...tables.readings import AS_LABELS
from ...tables.rows import joined
from ...tables.source import open_source
from ...tables.table import Table
from ..predictive import check_probability
from .estimators import is_counted, shared
from .observations import Column
from .units import per_nat, unit_name

SAMPLE_ROWS = 200_000
MOST_PAIRS = 5_000
_ROWS_OVER_ALL_PAIRS = 20_000_000
_NAMED_AS_ID = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key|index|serial)$|[a-z]I[dD]$|^(?i:id)[\W_]")


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Made by `po.info.rank`.

    `table` is indexed by column, or without a `target` by pair of columns, most informative first and flagged ones
    last. It has `information`, its standard error `se`, `lower` and `upper`, the `rows` complete in both, and `flag`.
    `columns` has each column's `kind`, `distinct` values, `missing` rows, `entropy` if it is discrete, and `flag`.
    """

    table: pd.DataFrame
    columns: pd.DataFrame
    target: str | None
    unit: str
    prob: float
    rows_read: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        from ...reports.information import ranking_text

        return ranking_text(self)

    def _repr_html_(self) -> str:
        from ...reports.information import ranking_html

        return ranking_html(self)


def rank(data: Any, target: str | None = None, base: float = math.e, *, prob: float = 0.9) -> Ranking:
    """Rank the columns by their mutual information with `target`; without one, rank every pair of columns.

    Each estimate uses the rows that are complete in its two columns. Identifiers and constants are flagged.
    """
    unit, reach = per_nat(base), float(ndtri((1 + check_probability("prob", prob)) / 2))
    source = open_source(data)
    target = None if target is None else source.resolve(str(target))
    names = list(dict.fromkeys([*source.columns, *([target] if target else [])]))
    if len(names) < 2:
        raise PosterityError(
            f"Information is shared between columns, and {source.name} has {counted(len(names), 'column')}."
        )
    pair_count = len(names) - 1 if target else math.comb(len(names), 2)
    if not target:
        limits.require(pair_count, MOST_PAIRS, "pairs of columns", "Name a target, to rank the others against it.")
    table, read = _sample(source, min(max(_ROWS_OVER_ALL_PAIRS // pair_count, 5_000), SAMPLE_ROWS))
    series, notes = _selected(table, names, target)
    if len(table) < read:
        notes.insert(0, f"The estimates use a fixed random sample of {len(table):,} of the {read:,} rows.")
    whole = {name: Column.of(values.dropna()) for name, values in series.items()}
    columns = pd.DataFrame([_described(name, whole[name], series[name], unit) for name in series], list(series))
    flags = columns["flag"].to_dict()
    if target and flags[target] in ("constant", "empty"):
        raise PosterityError(f"The target {target!r} is {flags[target]}, so there is nothing to learn about it.")
    if target and flags[target]:
        notes.append(f"The target {target!r} looks like an identifier.")
    usable = [name for name in series if not flags[name]]
    pairs = [(name, target) for name in series if name != target] if target else list(combinations(usable, 2))
    records = [(*_measured(series, whole, *pair, reach), flags[pair[0]]) for pair in pairs]
    found = pd.DataFrame(records, columns=["information", "se", "lower", "upper", "rows", "flag"])
    found[found.columns[:4]] *= unit
    firsts, seconds = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    found.index = pd.Index(firsts, name="column") if target else pd.MultiIndex.from_arrays([firsts, seconds])
    order = np.lexsort([-found["information"].to_numpy(float), found["flag"].ne("").to_numpy()])
    return Ranking(found.iloc[order], columns, target, unit_name(base), prob, read, tuple(notes))


def _sample(source: Any, most: int) -> tuple[Table, int]:
    """About `most` rows at most, and how many there were."""
    parts = list(source.map(partial(_thinned, most / max(source.estimated_rows, 1))))
    if not (read := sum(count for _, count in parts)):
        raise PosterityError(f"There are no rows in {source.name}. Check that it holds data.")
    return reduce(joined, (part for part, _ in parts)), read


def _thinned(share: float, table: Table) -> tuple[Table, int]:
    return table if share >= 1 else table.take(pd.util.hash_array(table.numbers) < share * 2.0**64), len(table)


def _selected(table: Table, names: list[str], target: str | None) -> tuple[dict[str, pd.Series], list[str]]:
    """One column that cannot be read is no reason to rank none of the others."""
    series, notes = {}, dict.fromkeys(table.notes)
    for name in names:
        part: Any
        try:
            part = table.select([name])
        except PosterityError as error:
            problem = str(error).partition(AS_LABELS)[0]
            try:
                part = table.select([name], labels=[name])
            except PosterityError:
                part = None
            # Words among a few numbers make labels. Among many, they are slips in a column of measurements.
            if part is None or part.frame[name].nunique() > max(min(10, len(table) / 2), math.sqrt(len(table)) / 3):
                if name == target:
                    raise PosterityError(problem) from None
                notes[f"{name!r} was left out. {problem}"] = None
                continue
            notes[f"{name!r} was taken as labels. {problem}"] = None
        series[name] = part.frame[name]
        notes.update(dict.fromkeys(part.notes))
    if not series:
        raise PosterityError(f"No column of {table.name} can be read. {' '.join(notes)}")
    return series, list(notes)


def _described(name: str, column: Column, series: pd.Series, unit: float) -> dict[str, Any]:
    is_date = series.dtype.kind == "M"
    is_discrete = bool(len(column)) and is_counted(column)
    return {
        "kind": "dates"
        if is_date
        else "labels"
        if not column.is_ordered
        else "discrete"
        if is_discrete
        else "continuous",
        "distinct": column.levels,
        "missing": len(series) - len(column),
        "entropy": unit * column.entropy if is_discrete else math.nan,
        "flag": ("empty", "constant")[column.levels]
        if column.levels < 2
        else "identifier" * (not is_date and _is_identifier(name, column)),
    }


def _is_identifier(name: str, column: Column) -> bool:
    """Labels that seldom repeat; or whole numbers that seldom do, and that count the rows or are named as a key."""
    count = len(column)
    if count < 5 or column.levels <= (0.9 if column.is_ordered else 0.5) * count:
        return False
    if not column.is_ordered:
        return count >= 20 or column.levels == count
    if np.any(column.values != np.round(column.values)):
        return False
    low, span = float(column.values[0]), float(column.values[-1]) - float(column.values[0])
    # By the birthday bound, measurements with so narrow a range would have collided.
    never_collides = column.levels == count and (span < 1.5 * count or count**2 > 40 * span)
    # A file may be sorted by a measurement too, but that has a range of its own size.
    is_serial = count >= 20 and bool(np.all(np.diff(column.codes) > 0)) and span < max(20 * count, low / 10)
    return bool(_NAMED_AS_ID.search(name)) or never_collides or is_serial


def _measured(
    series: dict[str, pd.Series], whole: dict[str, Column], first: str, second: str, reach: float
) -> tuple[float, float, float, float, int]:
    complete = (series[first].notna() & series[second].notna()).to_numpy()
    if (count := int(complete.sum())) < 2:
        return math.nan, math.nan, math.nan, math.nan, count
    x, y = (whole[name] if len(whole[name]) == count else Column.of(series[name][complete]) for name in (first, second))
    found = shared([x], [y], with_error=True)
    lower, upper = max(found.value - reach * found.error, 0.0), min(found.value + reach * found.error, found.most)
    return found.value, found.error, lower, upper, count
