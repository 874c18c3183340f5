"""Parquet files, whose columns keep the types that they were saved with."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .cells import Cells, Input
from .errors import PosterityError
from .table import distinct_headers


@contextmanager
def _opened(file: Input) -> Iterator[pq.ParquetFile]:
    source = pa.BufferReader(file.content) if isinstance(file.content, bytes) else file.content
    # Without a buffer size, a whole row group is held at once, however large its writer made it.
    with file.guarded(), pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as parquet:
        yield parquet


def describe(files: Sequence[Input]) -> tuple[dict[str, pa.DataType], int]:
    """The type that holds each column of all the files, and their number of rows. Only footers are read."""
    types: dict[str, pa.DataType] = {}
    gappy: set[str] = set()
    rows = 0
    for file in files:
        with _opened(file) as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
        rows += metadata.num_rows
        for header, kind in zip(distinct_headers(schema.names), schema.types, strict=True):
            types[header] = _common_type(header, types.get(header, kind), kind, file)
        for at in range(metadata.num_columns):
            name = metadata.schema.column(at).path
            if name in types and pa.types.is_integer(types[name]):
                groups = (metadata.row_group(group).column(at) for group in range(metadata.num_row_groups))
                if any(
                    chunk.num_values and (not chunk.statistics or chunk.statistics.null_count != 0) for chunk in groups
                ):
                    gappy.add(name)
    return {header: pa.float64() if header in gappy else kind for header, kind in types.items()}, rows


def row_group_runs(file: Input, least_rows: int) -> Iterator[tuple[range, int, int]]:
    """Runs of row groups that can be read apart, each with the file's rows before it and its own."""
    with _opened(file) as parquet:
        counts = [parquet.metadata.row_group(group).num_rows for group in range(parquet.metadata.num_row_groups)]
    first = before = rows = 0
    for group, count in enumerate(counts, 1):
        rows += count
        if rows >= least_rows or group == len(counts):
            yield range(first, group), before, rows
            first, before, rows = group, before + rows, 0


def _common_type(header: str, earlier: pa.DataType, kind: pa.DataType, file: Input) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if earlier == kind:
        return kind
    plain = [each.value_type if pa.types.is_dictionary(each) else each for each in (earlier, kind)]
    try:
        return pa.unify_schemas([pa.schema({header: each}) for each in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        cause = f"Column {header!r} holds {kind} in {file.name}, but {earlier} in the files before it"
        raise PosterityError(f"{cause}. Save them all with one type.") from None


def read_parquet(file: Input, size: int, headers: Collection[str] | None, groups: range | None) -> Iterator[Cells]:
    """Some columns of some row groups, about `size` bytes at a time. A file without rows gives one empty run."""
    with _opened(file) as parquet:
        schema, total = parquet.schema_arrow, parquet.metadata.num_rows
        written = dict(zip(distinct_headers(schema.names), schema.names, strict=True))
        wanted = [header for header in written if headers is None or header in headers]
        names = None if len(wanted) == len(written) else [written[header] for header in wanted]
        if not total:
            empty = schema.empty_table().rename_columns(list(written))
            yield Cells({header: empty[header].combine_chunks() for header in wanted}, np.arange(0), "row")
        before = range(groups.start if groups else 0)
        start = sum(parquet.metadata.row_group(group).num_rows for group in before)
        for batch in parquet.iter_batches(max(size // (8 * len(wanted) + 32), 1), groups, names):
            numbers = np.arange(start + 1, start + len(batch) + 1)
            start += len(batch)
            yield Cells(dict(zip(wanted, batch.columns, strict=True)), numbers, "row", start / total)
