"""The quick way through a large, clean CSV file.

pandas parses numbers straight from the bytes, on several threads, but says nothing of what it has passed over. So the
start of the file goes through the usual checks, pandas may accept only what was seen there, and its result is
kept only if it shows that the usual way would have given the same.
"""

import mmap
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
from .evidence import BARE_NA, Evidence
from .layout import TOTAL
from .table import column_values

_EXACT = 10**15


def is_plain(evidence: Evidence) -> bool:
    """Whether a column holds nothing but numbers that every parser reads alike."""
    unusual = {"not number", "only ,", "either ,", "code", "long"} & evidence.first.keys()
    return "number" in evidence.first and not unusual and not evidence.units


def read_clean(path: Path, start: Cells, plain: Mapping[str, Evidence]) -> tuple[Cells, dict[str, np.ndarray]] | None:
    """The text columns and the `plain` ones of a file that begins with `start`, or None if it needs a closer look."""
    headers = list(start.columns)
    if start.notes or start.separator not in ",\t" or start.numbers[0] != 2 or len(headers) < 2 or not plain:
        return None
    gaps = {"", *("NA" if gap == BARE_NA else gap for evidence in plain.values() for gap in evidence.gaps)}
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                path,
                sep=start.separator,
                compression=None,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values={at: gaps if header in plain else {""} for at, header in enumerate(headers)},
                dtype={at: "str" for at, header in enumerate(headers) if header not in plain},
            )
    except ValueError:
        return None
    if frame.shape[1] != len(headers) or not isinstance(frame.index, pd.RangeIndex) or frame.index.start:
        return None
    frame.columns = pd.Index(headers)
    numbers = {header: column_values(frame, at) for at, header in enumerate(headers) if header in plain}
    text = {header: pa.chunked_array(frame[header]).combine_chunks() for header in headers if header not in plain}
    if not all(_same_numbers(values, plain[header]) for header, values in numbers.items()):
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # pandas fills a short row or an empty line with gaps, which then reach the last column.
        gappy = frame[headers[-1]].isna().to_numpy()
        if gappy.any():
            separators = _count(content, start.separator)
            empty = frame[gappy & frame[headers[0]].isna().to_numpy()].isna().all(axis=1)
            if separators != (len(frame) + 1) * (len(headers) - 1) or empty.any():
                return None
        if any(map(_depends_on_quotes, text.values())) and content.find(b'"') >= 0:
            return None
    ending = frame.tail(1)
    if ending[list(plain)].isna().all(axis=None) or any(TOTAL.fullmatch(str(cell).strip()) for cell in ending.iloc[0]):
        return None
    return replace(start, columns=text, numbers=np.arange(2, len(frame) + 2), done=1.0), numbers


def _same_numbers(values: np.ndarray, start: Evidence) -> bool:
    if values.dtype not in (np.int64, np.float64):
        return False
    if start.counts["whole"] < start.counts["filled"]:
        return True
    low, high = np.nanmin(values), np.nanmax(values)
    # Among numbers of one length, a shorter one may have had zeros in front.
    lengths = {len(number) for number in start.numbers}
    padded = len(lengths) == 1 and 0 <= low < 10 ** (min(lengths) - 1) and min(lengths) > 2
    return max(-low, high) < _EXACT and not padded


def _count(content: mmap.mmap, character: str) -> int:
    values, step = np.frombuffer(content, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(values[at : at + step] == ord(character))) for at in range(0, len(values), step))


def _depends_on_quotes(column: pa.Array) -> bool:
    return bool(pc.match_substring_regex(column.unique(), r"^NA$|[\r\n]").true_count)
