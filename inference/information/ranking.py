"""The columns of a table, ranked by the information that they share with a target or with each other."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...tables import limits
from ...tables.errors import PosterityError, counted
from ...tables.rows import joined, thinned
from ...tables.source import open_source
from ...tables.table import Table
from ..predictive import check_probability
from .estimators import shared
from .units import per_nat, unit_name
from .variables import Variable, variables_of

SAMPLE_ROWS = 200_000
MOST_PAIRS = 5_000
_ROWS_OVER_ALL_PAIRS = 20_000_000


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
    variables, notes = variables_of(table, names, target)
    if len(table) < read:
        notes.insert(0, f"The estimates use a fixed random sample of {len(table):,} of the {read:,} rows.")
    columns = pd.DataFrame([each.described(unit) for each in variables.values()], list(variables))
    flags = columns["flag"].to_dict()
    if target and flags[target] in ("constant", "empty"):
        raise PosterityError(f"The target {target!r} is {flags[target]}, so there is nothing to learn about it.")
    if target and flags[target]:
        notes.append(f"The target {target!r} looks like an identifier.")
    usable = [name for name in variables if not flags[name]]
    pairs = [(name, target) for name in variables if name != target] if target else list(combinations(usable, 2))
    records = [(*_measured(variables[a], variables[b], reach), flags[a]) for a, b in pairs]
    found = pd.DataFrame(records, columns=["information", "se", "lower", "upper", "rows", "flag"])
    found[found.columns[:4]] *= unit
    firsts, seconds = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    found.index = pd.Index(firsts, name="column") if target else pd.MultiIndex.from_arrays([firsts, seconds])
    order = np.lexsort([-found["information"].to_numpy(float), found["flag"].ne("").to_numpy()])
    return Ranking(found.iloc[order], columns, target, unit_name(base), prob, read, tuple(notes))


def _sample(source: Any, most: int) -> tuple[Table, int]:
    """At most `most` rows, and how many there were."""
    kept, read = None, 0
    for part, count in source.map(partial(_thinned, most)):
        kept, read = part if kept is None else thinned(most, joined(kept, part)), read + count
    if kept is None or not read:
        raise PosterityError(f"There are no rows in {source.name}. Check that it holds data.")
    return kept, read


def _thinned(most: int, table: Table) -> tuple[Table, int]:
    return thinned(most, table), len(table)


def _measured(first: Variable, second: Variable, reach: float) -> tuple[float, float, float, float, int]:
    complete = first.present & second.present
    if (count := np.count_nonzero(complete)) < 2:
        return math.nan, math.nan, math.nan, math.nan, int(count)
    found = shared([first.on(complete)], [second.on(complete)], with_error=True)
    lower, upper = max(found.value - reach * found.error, 0.0), min(found.value + reach * found.error, found.most)
    return found.value, found.error, lower, upper, int(count)
