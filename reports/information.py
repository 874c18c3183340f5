"""A ranking of columns by information: as text, as notebook HTML and as JSON."""

from typing import TYPE_CHECKING, Any

from ..tables.errors import counted
from .blocks import Block, Grid, Note
from .digits import level, number

if TYPE_CHECKING:
    from ..inference.information.ranking import Ranking

_MOST_PAIRS = 20


def ranking_text(ranking: "Ranking") -> str:
    from .text import blocks_text

    return blocks_text(_blocks(ranking))


def ranking_html(ranking: "Ranking") -> str:
    from .markup import render

    return render("notebook.html", blocks=_blocks(ranking))


def ranking_record(ranking: "Ranking") -> dict[str, Any]:
    from .records import plain

    key = "column" if ranking.target else "columns"
    rows = zip(ranking.table.index, ranking.table.to_dict("records"), strict=True)
    return plain(
        {
            "target": ranking.target,
            "unit": ranking.unit,
            "prob": ranking.prob,
            "rows_read": ranking.rows_read,
            "ranking": [{key: name, **row} for name, row in rows],
            "columns": ranking.columns.to_dict("index"),
            "notes": ranking.notes,
        }
    )


def _blocks(ranking: "Ranking") -> list[Block]:
    columns, target, read = ranking.columns, ranking.target, counted(ranking.rows_read, "row")
    if target:
        entropy = number(columns.loc[target, "entropy"], 0.01)
        bound = f" Its entropy, {entropy} {ranking.unit}, is the most that a column can tell." if entropy else ""
        blocks: list[Block] = [f"Mutual information with {target}, from {read}.{bound}"]
    else:
        rows = [
            [str(name), kind, f"{distinct:,}", f"{missing:,}", number(entropy, 0.01), flag]
            for name, kind, distinct, missing, entropy, flag in columns.itertuples()
        ]
        headers = ["column", "kind", "distinct", "missing", f"entropy ({ranking.unit})", "flag"]
        blocks = [f"The columns, from {read}.", Grid(headers, rows, prose=(1, 5)), "Mutual information between them:"]
    shown = ranking.table if target else ranking.table.head(_MOST_PAIRS)
    rows = [
        [name if target else " & ".join(name), *(number(x, 0.01) for x in (value, lower, upper)), f"{count:,}", flag]
        for name, value, _, lower, upper, count, flag in shown.itertuples()
    ]
    headers = ["column" if target else "pair", ranking.unit, "lower", "upper", "rows", "flag"]
    width = 6 if any(shown["flag"]) else 5
    caption = f"Intervals are {level(ranking.prob)}. Each estimate uses the rows that are complete in both columns."
    grid = Grid(headers[:width], [row[:width] for row in rows], caption, prose=(5,))
    blocks.append(grid if rows else "There are no two usable columns to measure it between.")
    if len(shown) < len(ranking.table):
        blocks.append(Note(f"These are the first {len(shown)} of {len(ranking.table):,} pairs."))
    if "identifier" in set(columns["flag"]):
        blocks.append(Note("An identifier names rows. Whatever it seems to tell may only reflect their order."))
    return [*blocks, *map(Note, ranking.notes)]
