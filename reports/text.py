"""Results as plain text for a terminal. Print it as it is: it holds no markup and no control characters."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .blocks import Block, Callout, Grid, Note, printable
from .tabulate import checks_blocks, comparison_blocks, criteria_grid, fit_blocks

if TYPE_CHECKING:
    from ..inference.checks.findings import Checks
    from ..inference.comparison.result import Comparison
    from ..inference.fit import Fit

_GAP = 2
_LONG_NAME = 20


def fit_text(fit: "Fit", prob: float = 0.9) -> str:
    return blocks_text(fit_blocks(fit, prob))


def comparison_text(comparison: "Comparison") -> str:
    grid = criteria_grid(comparison, list(comparison.criteria))
    return blocks_text([*comparison_blocks(comparison, [grid]), Note("* recommended")])


def checks_text(checks: "Checks") -> str:
    return blocks_text(checks_blocks(checks))


def blocks_text(blocks: Iterable[Block]) -> str:
    width = max(shutil.get_terminal_size((120, 24)).columns, 40)
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Grid):
            lines += ["", *_table(block, width), *_wrapped(block.caption, width), ""]
        elif isinstance(block, Callout):
            lines += _wrapped(f"{block.title}: {block.text}", width, block.tone.replace("warning", "WARNING").ljust(9))
            lines += _wrapped(block.remedy and f"Remedy: {block.remedy}", width, " " * 9)
        elif isinstance(block, str | Note):
            lines += _wrapped(block if isinstance(block, str) else block.text, width)
    return "\n".join(lines).strip("\n")


def _wrapped(text: str, width: int, lead: str = "") -> list[str]:
    rest = " " * len(lead)
    wrapper = textwrap.TextWrapper(width, lead, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text, 4000))


def _table(grid: Grid, width: int) -> list[str]:
    """Columns that do not fit continue below, under the row names again, or under their numbers if they are long."""
    if not grid.headers:
        return []
    names = [f"{row[0]} *" if position in grid.marked else row[0] for position, row in enumerate(grid.rows)]
    columns = []
    for position, header in enumerate(grid.headers):
        head = [header, grid.hints[position]] if any(grid.hints) else [header]
        cells = [row[position] for row in grid.rows] if position else names
        columns.append(_padded([*head, *cells], left=not position or position in grid.prose))
    parts = _parts(columns, columns[0], width)
    if len(parts) > 2 and _cells(columns[0][0]) > _LONG_NAME:
        head = ["#", ""][: len(columns[0]) - len(names)]
        numbers = _padded([*head, *map(str, range(1, len(names) + 1))], left=True)
        parts = _parts([numbers, *columns], numbers, width)
    lines = []
    for part in parts:
        lines += ["", *((" " * _GAP).join(row).rstrip() for row in zip(*part, strict=True))]
    return lines[1:]


def _parts(columns: list[list[str]], repeated: list[str], width: int) -> list[list[list[str]]]:
    parts = [[columns[0]]]
    for column in columns[1:]:
        if len(parts[-1]) > 1 and sum(_cells(each[0]) + _GAP for each in parts[-1]) + _cells(column[0]) > width:
            parts.append([repeated])
        parts[-1].append(column)
    return parts


def _padded(cells: Sequence[str], left: bool) -> list[str]:
    cells = [printable(cell, 200) for cell in cells]
    widest = max(map(_cells, cells))
    spaces = [" " * (widest - _cells(cell)) for cell in cells]
    return [cell + space if left else space + cell for cell, space in zip(cells, spaces, strict=True)]


def _cells(text: str) -> int:
    """The width on a terminal, where some scripts take two cells to a character."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
