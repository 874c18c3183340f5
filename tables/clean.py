"""The quick way through a large, clean CSV file.

pandas parses numbers straight from the bytes, on several threads, but says nothing of what it has passed over. So the
start of the file goes through the usual checks, pandas may accept only what was seen there, and its result is
kept only if it shows that the usual way would have given the same.
"""

import mmap
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
from .evidence import Evidence
from .layout import TOTAL
from .strings import BARE_NA, GAPS, among, trim
from .table import column_values

_EXACT = 10**15


def _is_plain(evidence: Evidence) -> bool:
    """Whether a column holds nothing but numbers that every parser reads alike."""
    unusual = {"not number", "only ,", "either ,", "code", "long"} & evidence.first.keys()
    return "number" in evidence.first and not unusual and not evidence.units


def read_clean(path: Path, start: Cells, seen: Mapping[str, Evidence]) -> tuple[Cells, dict[str, np.ndarray]] | None:
    """The text and the plain numbers of a file that begins with `start`, or None if it needs a closer look."""
    plain = {header: evidence for header, evidence in seen.items() if _is_plain(evidence)}
    others = {header: evidence for header, evidence in seen.items() if header not in plain}
    usual = plain and len(seen) > 1 and not start.notes and start.separator in ",\t" and start.numbers[0] == 2
    if not usual or any(BARE_NA in evidence.gaps for evidence in others.values()):
        return None
    in_numbers = {"NA" if gap == BARE_NA else gap for evidence in plain.values() for gap in evidence.gaps}
    # Whether these turn up among the numbers later on matters only if they are among the labels too.
    unseen = frozenset(GAPS).difference(in_numbers, *(evidence.gaps for evidence in others.values()))
    if (frame := _parsed(path, start.separator, seen, {"", *in_numbers, *unseen})) is None:
        return None
    numbers = {header: column_values(frame, at) for at, header in enumerate(seen) if header in plain}
    text = {header: pa.chunked_array(frame[header]).combine_chunks() for header in others}
    labels = [column.unique() for column in text.values()]
    same = (
        all(_same_numbers(values, plain[header]) for header, values in numbers.items())
        and all(_starts_with(column, start.columns[header]) for header, column in text.items())
        and not (_any_gap(numbers.values()) and any(among(trim(each), unseen).true_count for each in labels))
        and not _may_be_a_footer([values[-1] for values in numbers.values()], [cells[-1] for cells in text.values()])
        and _same_rows(path, start.separator, frame, any(map(_depends_on_quotes, labels)))
    )
    return (replace(start, columns=text, numbers=np.arange(2, len(frame) + 2), done=1.0), numbers) if same else None


def _parsed(path: Path, separator: str, seen: Mapping[str, Evidence], gaps: set[str]) -> pd.DataFrame | None:
    text = {at: evidence for at, evidence in enumerate(seen.values()) if not _is_plain(evidence)}
    # pandas is quicker at text that it recognises for itself.
    doubtful = [at for at, each in text.items() if any(each.counts[trait] for trait in ("blank", "number", "boolean"))]
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                path,
                sep=separator,
                compression=None,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values={at: {""} if at in text else gaps for at in range(len(seen))},
                dtype=dict.fromkeys(doubtful, "str"),
            )
    except ValueError:
        return None
    if frame.shape[1] != len(seen) or not isinstance(frame.index, pd.RangeIndex) or frame.index.start:
        return None
    stays_text = all(isinstance(column_values(frame, at).dtype, pd.StringDtype) for at in text)
    return frame.set_axis(list(seen), axis=1) if stays_text else None


def _starts_with(column: pa.Array, start: pa.Array) -> bool:
    return bool(column[: len(start)].fill_null("").equals(start.fill_null("").cast(column.type)))


def _any_gap(columns: Iterable[np.ndarray]) -> bool:
    return any(np.isnan(values).any() for values in columns)


def _may_be_a_footer(numbers: list[float], text: list[pa.Scalar]) -> bool:
    return bool(np.isnan(numbers).all()) or any(TOTAL.fullmatch((cell.as_py() or "").strip()) for cell in text)


def _same_rows(path: Path, separator: str, frame: pd.DataFrame, quotes_matter: bool) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if quotes_matter and content.find(b'"') >= 0:
            return False
        # pandas fills a short row or an empty line with gaps, which then reach the last column.
        gappy = pd.isna(column_values(frame, frame.shape[1] - 1))
        if not gappy.any():
            return True
        empty = frame[gappy & pd.isna(column_values(frame, 0))].isna().all(axis=1)
        return not empty.any() and _count(content, separator) == (len(frame) + 1) * (frame.shape[1] - 1)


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


def _depends_on_quotes(labels: pa.Array) -> bool:
    return bool(pc.match_substring_regex(labels, r"^NA$|[\r\n]").true_count)
