"""Workbooks and JSON, whose cells each have a type of their own. They go the way of text, to be checked like it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from .cells import Cells, Input
from .errors import PosterityError, choices, listed
from .layout import SAMPLE_ROWS, find_header, header_names, tidy, title_note
from .normal import spell
from .options import ReadOptions, option
from .text import text_blocks


def read_workbook(file: Input, options: ReadOptions) -> Iterator[Cells]:
    """The data rows of one sheet."""
    import python_calamine as calamine

    try:
        with file.guarded(), file.raw() as raw:
            book = calamine.CalamineWorkbook.from_filelike(raw)
        sheet, notes = _choose_sheet(file.name, book, options.sheet)
        grid = [] if sheet.start is None else sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.PasswordError:
        raise PosterityError(f"{file.name} is protected by a password. Save a copy without one.") from None
    except calamine.CalamineError as error:
        raise file.damaged(error) from error

    # An error such as #DIV/0! is a stray word, as it is once the sheet is saved as CSV.
    grid = [[cell.value if isinstance(cell, calamine.CellError) else cell for cell in row] for row in grid]
    sample = [[spell(cell) or "" for cell in row] for row in grid[: SAMPLE_ROWS + (options.header or 0)]]
    position = options.header - 1 if options.header else find_header(sample)
    if position is None or position >= len(sample) or not any(sample[position]):
        where = f"has nothing in row {options.header}" if options.header else "is empty"
        raise PosterityError(f"The sheet {sheet.name!r} of {file.name} {where}. It needs a row of column names.")
    if not options.header:
        notes += title_note(file.name, "row", sample[:position], position + 1)
    body = grid[position + 1 :]
    columns = {
        header: pa.array([spell(row[at], options.decimal) or None for row in body], pa.string())
        for at, header in enumerate(header_names(sample[position]))
    }
    cells = Cells(columns, np.arange(len(body)) + position + 2, "sheet row", notes=notes)
    return tidy(file.name, iter([(cells, {})]))


def _choose_sheet(name: str, book: Any, wanted: str | int | None) -> tuple[Any, list[str]]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): sheet for number, sheet in enumerate(names, 1)}
        known = by_number | {sheet.strip().casefold(): sheet for sheet in names}
        if (found := known.get(str(wanted).strip().casefold())) is None:
            raise PosterityError(f"There is no sheet {wanted!r} in {name}. {choices(str(wanted), names)}")
        return book.get_sheet_by_name(found, load_merged_cells=False), []
    shown = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    filled = [sheet for sheet in shown if sheet.height > 1]
    filled = [sheet for sheet in filled if not _is_prose(sheet)] or filled
    if len(filled) > 1:
        sheets = listed(sheet.name for sheet in filled)
        raise PosterityError(
            f"{name} has data on the sheets {sheets}. Choose one with {option('sheet', filled[0].name)}."
        )
    sheet = (filled or shown or [book.get_sheet_by_index(0, load_merged_cells=False)])[0]
    return sheet, [f"Read the sheet {sheet.name!r}, the only one of {name} with data."] if len(names) > 1 else []


def _is_prose(sheet: Any) -> bool:
    """Whether a sheet is a few lines of text, such as a cover or a read-me."""
    return sheet.width == 1 and sheet.height < 30 and all(isinstance(cell, str) for (cell,) in sheet.to_python())


def read_json(file: Input, options: ReadOptions) -> Iterator[Cells]:
    """The rows of JSON Lines, or of one JSON array of objects."""
    notes: list[str] = []
    text = b"".join(block.text for block in text_blocks(file, options.encoding, 1 << 24, notes)).decode()
    is_array = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            at = number - 1 + getattr(error, "lineno", 1)
            cause = f"Line {at} of {file.name} is not valid JSON ({getattr(error, 'msg', error)})"
            raise PosterityError(f"{cause}. Write each row as one object on a line of its own.") from None
    if is_array:
        records = dict(enumerate(records[1], 1))
    unit = "row" if is_array else "line"
    for number, record in records.items():
        if not isinstance(record, dict):
            raise PosterityError(f'The {unit} {number} of {file.name} is not an object, such as {{"x": 1, "y": 2}}.')
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    if not keys:
        raise PosterityError(f"{file.name} is empty. It needs one object for each row.")
    columns = {
        header: pa.array([spell(record.get(key), options.decimal) for record in records.values()], pa.string())
        for header, key in zip(header_names(keys), keys, strict=True)
    }
    yield Cells(columns, np.array(list(records)), unit, notes=notes)
