"""Columns of text in Arrow: their gaps, their stray spaces, and the values that Arrow itself can read in them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# An NA without quotes in a file that quotes its text, which is how R tells a gap from a label.
BARE_NA = "\ue000NA"
# No value in a column of numbers, dates or booleans. Among words they may be labels.
GAPS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NV", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "None", "\\N", "."),
)
BLANKS = ("", BARE_NA, *GAPS)


def flags(mask: pa.Array) -> np.ndarray:
    """An Arrow mask for NumPy, with null as False."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def among(text: pa.Array, words: tuple[str, ...] | frozenset[str]) -> pa.Array:
    """Which cells are one of `words`."""
    return pc.is_in(text, options=_lookup(words, text.type))


@lru_cache(64)
def _lookup(words: tuple[str, ...] | frozenset[str], kind: pa.DataType) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(list(words), kind))


def blank_out(text: pa.Array, mask: pa.Array) -> pa.Array:
    """The cells, with null under the mask."""
    return pc.if_else(mask, pa.scalar(None, text.type), text) if mask.true_count else text


def trim(text: pa.Array) -> pa.Array:
    """The cells without stray spaces, in one Unicode form so that equal labels compare equal."""
    text = pc.utf8_trim(text, " \0\x1a\t\r\n\xa0\u202f\u2009\u3000\u200b\ufeff")
    if not pc.string_is_ascii(text).false_count:
        return text
    return pc.utf8_normalize(pc.replace_substring(text, "\xa0", " "), "NFC")


def has_point(text: pa.Array) -> bool:
    return bool(pc.match_substring(text, ".").true_count)


def plain_values(text: pa.Array, kinds: Sequence[pa.DataType], decimal: str = ".") -> pa.Array | None:
    """Arrow's own conversion to the first of some types that takes every cell, with null for a gap."""
    if decimal == ",":
        # A lone comma would pass for the point that stands for a gap.
        if has_point(text) or among(text, (",",)).true_count:
            return None
        text = pc.replace_substring(text, ",", ".")
    values = _cast(text, kinds)
    if values is None and (gaps := among(text, BLANKS)).true_count:
        return _cast(blank_out(text, gaps), kinds)
    return values


def _cast(text: pa.Array, kinds: Sequence[pa.DataType]) -> pa.Array | None:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            # A cast that fails still visits every cell, and slowly, so a few go first.
            if len(text) > 1000:
                text[:32].cast(kind)
            values = text.cast(kind)
            return None if pa.types.is_floating(kind) and pc.is_nan(values).true_count else values
    return None
