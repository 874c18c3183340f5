"""A file or a folder of files as tables: one for all of it, or one for each chunk, read in the same way."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from .chunks import Chunk, Inputs, Piece
from .clean import read_clean
from .errors import listed
from .evidence import Evidence, examine
from .frames import without_numbers
from .normal import from_arrow, is_text
from .options import ReadOptions
from .readings import Context, Reading, convert, decide
from .table import UNNAMED, Table, assemble
from .threads import in_threads

_PAST_THE_FIRST = re.compile(r"Unnamed: [1-9]")

QUICK_BYTES = 1 << 21
_WHOLE_FILE_BYTES = 1 << 23


@dataclass(frozen=True)
class Survey:
    """What a pass over all the rows has settled about the columns of text, and where each of its chunks started."""

    readings: Mapping[str, Reading] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unused: frozenset[str] = frozenset()
    starts: tuple[Piece, ...] = ()


class Files(Inputs):
    """Inputs whose chunks become tables, once a survey of them all has settled what their text means."""

    def table(self) -> Table:
        """All the rows."""
        if (table := self._clean_table()) is not None:
            return table
        examined = list(in_threads(self.examined, self.chunks(_WHOLE_FILE_BYTES)))
        return self.converted([chunk for chunk, _ in examined], self.survey(examined))

    def _clean_table(self) -> Table | None:
        """The same table in a fraction of the time, if the input is one large CSV file with nothing odd in it."""
        source, *others = self.inputs
        usual = self.format == "text" and self.options == ReadOptions() and not others and not source.keys
        if not usual or source.size < QUICK_BYTES or isinstance(source.content, bytes):
            return None
        with closing(self.chunks(QUICK_BYTES // 32)) as chunks:
            start, seen = self.examined(next(chunks))
        if (found := read_clean(source.content, start.cells, seen)) is None:
            return None
        cells, numbers = found
        chunk, evidence = self.examined(replace(start, cells=cells, examined={}))
        survey = self.survey([(chunk, seen | evidence)])
        if any(reading.problem or reading.style == "," for reading in survey.readings.values()):
            return None
        table = self.converted([chunk], survey)
        columns = numbers | table.arrays
        ordered = {header: columns[header] for header in seen if header in columns}
        return replace(table, frame=assemble(ordered, table.frame.index))

    def examined(self, chunk: Chunk) -> tuple[Chunk, dict[str, Evidence]]:
        """A chunk, with the evidence in each of its columns of text."""
        evidence = {}
        for header, column in chunk.cells.columns.items():
            if is_text(column.type):
                evidence[header], chunk.examined[header] = examine(column, self.options, chunk.where)
        return chunk, evidence

    def survey(self, examined: Iterable[tuple[Chunk, Mapping[str, Evidence]]]) -> Survey:
        """Settle how the text is read."""
        evidence: dict[str, Evidence] = {}
        notes: dict[str, None] = {}
        separators, starts = set(), []
        for chunk, columns in examined:
            notes |= dict.fromkeys(chunk.cells.notes)
            separators.add(chunk.cells.separator)
            starts.append(chunk.onward)
            for header, found in columns.items():
                if header in evidence:
                    evidence[header].absorb(found)
                else:
                    evidence[header] = found
        readings, remarks = self._decided(evidence, ";" if ";" in separators else min(separators))
        unnamed = [header for header in evidence if UNNAMED.fullmatch(header)]
        unused = frozenset(header for header in unnamed if not evidence[header].counts["filled"])
        # A first column without a name holds row names, which nobody expects among the predictors.
        if kept := [header for header in unnamed if header not in unused and _PAST_THE_FIRST.match(header)]:
            remarks.append(f"A column without a name is used only where a formula spells it out: {listed(kept)}.")
        return Survey(readings, (*_at_most(list(notes), 12), *remarks), unused, tuple(starts))

    def _decided(self, evidence: Mapping[str, Evidence], separator: str) -> tuple[dict[str, Reading], list[str]]:
        if self.format != "parquet":
            return decide(evidence, Context(self.options, separator))
        # Each column has a type of its own, so none is judged by the others.
        keys = {key for file in self.inputs for key, _ in file.keys}
        readings: dict[str, Reading] = {}
        remarks: list[str] = []
        for header, found in evidence.items():
            reading, remark = decide({header: found}, Context(self.options, typed=header not in keys))
            readings |= reading
            remarks += remark
        return readings, remarks

    def converted(self, chunks: Sequence[Chunk], survey: Survey, headers: Collection[str] | None = None) -> Table:
        """One table of consecutive chunks. Their cells are used up, so that memory holds one form at a time."""
        columns, readings = {}, {}
        for header in list(chunks[0].cells.columns):
            if header in survey.unused or (headers is not None and header not in headers):
                continue
            parts = [chunk.cells.columns.pop(header) for chunk in chunks]
            examined = [chunk.examined.pop(header, None) for chunk in chunks]
            if reading := survey.readings.get(header):
                if reading.kind == "text" or reading.codes:
                    readings[header] = reading
                if not reading.codes:
                    parts = [convert(part, reading, each) for part, each in zip(parts, examined, strict=True)]
            columns[header] = from_arrow(_joined(parts))
        numbers = np.concatenate([chunk.cells.numbers for chunk in chunks])
        frame = assemble(columns, pd.RangeIndex(chunks[0].start, chunks[0].start + len(numbers)))
        if self.format == "parquet":
            frame = without_numbers(frame, self.options.missing_words)
        files = tuple(dict.fromkeys(chunk.file for chunk in chunks))
        return Table(frame, numbers, self.name, survey.notes, files, readings, self.options)


def _joined(parts: list[pa.Array]) -> pa.Array | pa.ChunkedArray:
    if len(parts) == 1:
        return parts[0]
    if len({part.type for part in parts}) > 1:
        # Only integers too long for a float differ from the rest of their column.
        parts = [part.cast(pa.int64()) for part in parts]
    return pa.chunked_array(parts)


def _at_most(notes: list[str], most: int) -> list[str]:
    return (
        notes if len(notes) <= most else [*notes[:most], f"{len(notes) - most:,} more notes like these are left out."]
    )
