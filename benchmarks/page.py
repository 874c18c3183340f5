"""Write docs/benchmark-results.md from the last run: `uv run python benchmarks/page.py`."""

from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path

from grid.problems import SHAPES
from rows import HEADINGS, Row, seconds, table
from run import CASES, GRID, results, rows

PAGE = Path(__file__).parent.parent / "docs" / "benchmark-results.md"
_OPENING = """# Benchmark results

Written by `benchmarks/page.py`. [Benchmarks](benchmarks.md) has the machine, the method and the reason for each miss.
A ratio in **bold** is under its target."""

Cells = dict[str, dict[str, Row]]  # By model, then by operation.


def cells_at(size: str, kept: dict) -> Cells:
    return {problem.model: rows(name, kept[name]) for name, problem in GRID.items() if problem.size == size}


def matrix(cells: Cells, commands: bool) -> str:
    """Models by operations, through Python or through the command line; then the largest peak memory on each side."""
    chosen = {
        model: {name: row for name, row in found.items() if name.startswith("posterity") == commands}
        for model, found in cells.items()
    }
    names = list(dict.fromkeys(name for found in chosen.values() for name in found))
    lines = []
    for model, found in chosen.items():
        ours = max(row.ours["mb"] for row in found.values())
        theirs = max((row.peer.get("mb", 0) for row in found.values() if row.peer), default=0)
        shown = (
            f"{seconds(row.ours['warm'])} {row.shown_ratio()}".strip() if (row := found.get(name)) else ""
            for name in names
        )
        lines.append([model, *shown, f"{ours:,.0f}", f"{theirs:,.0f}" * bool(theirs)])
    return table(["Model", *(f"`{name}`" if commands else name for name in names), "MB", "Peer MB"], lines)


def tally(every: dict[str, Cells]) -> str:
    lines = []
    for size, cells in every.items():
        judged = [row for found in cells.values() for row in found.values() if row.peer]
        timed = sum(map(len, cells.values()))
        lines.append([size, str(timed), str(len(judged)), str(sum(not row.missed for row in judged))])
    return table(["Input", "Timed", "With a peer", "On target"], lines)


def growth(small: Cells, large: Cells) -> str:
    """For each operation, the model whose time grows most."""
    factors: dict[str, list[tuple[float, str]]] = {}
    for model, found in large.items():
        for name, row in found.items():
            factors.setdefault(name, []).append((row.ours["warm"] / small[model][name].ours["warm"], model))
    worst = [max(each) for each in factors.values()]
    return table(list(factors), [[f"{factor:.1f}, {model}" for factor, model in worst]])


def sections() -> Iterator[str]:
    kept = results()
    every = {size: cells_at(size, kept) for size in SHAPES}
    yield from (_OPENING, "## The grid", tally(every))
    yield "Each cell below is our warm time, then the peer's over it. MB is the largest peak of any operation."
    for size, cells in every.items():
        yield from (f"### {size}", matrix(cells, commands=False))
        if any(name.startswith("posterity") for found in cells.values() for name in found):
            yield matrix(cells, commands=True)
    yield from ("### Growth", "The most that ten times the rows, from 5,000 to 50,000, multiplies each time by.")
    yield growth(every["5,000 rows"], every["50,000 rows"])
    yield "## Single cases"
    for module, names in groupby(CASES, lambda name: name.split(":")[0]):
        yield from (f"### {module.capitalize()}", import_module(f"cases.{module}").__doc__)
        yield table(HEADINGS, (row.cells() for name in names for row in rows(name, kept[name]).values()))


if __name__ == "__main__":
    PAGE.write_text("\n\n".join(sections()) + "\n", encoding="utf-8")
