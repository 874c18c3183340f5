"""A column of any type as one of the few that models take: floats, integers, booleans, categories or dates."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .errors import PosterityError, listed
from .evidence import MAY_BE_A_VALUE, examine
from .limits import LEVELS
from .options import ReadOptions
from .readings import Context, Reading, convert, decide

type Values = np.ndarray | pd.api.extensions.ExtensionArray

_NEEDS_A_LOOK = re.compile(rf"{MAY_BE_A_VALUE}|^(?:true|false|)$|^\s|\s$|[^\0-\x7f]")
_FLOAT, _TEXT = pa.float64(), pd.StringDtype("pyarrow", np.nan)
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def spell(value: Any, decimal: str | None = None) -> str | None:
    """A typed cell as text that can be read back in only one way."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, (int, np.integer)):
        return str(int(value))
    if isinstance(value, (float, Real, Decimal)):
        number = float(value)
        if number != number:
            return None
        text = str(int(number)) if number.is_integer() and abs(number) < 1e15 else repr(number)
        # One more digit tells 1.234 from a thousand and more.
        return (text + "0" if _THREE_DECIMALS.fullmatch(text) else text).replace(".", decimal or ".")
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, datetime.timedelta):
        return spell(value.total_seconds(), decimal)
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is one of its kinds of string."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def from_arrow(values: pa.Array | pa.ChunkedArray) -> Values:
    """An Arrow column as pandas would hold it, without going through Python objects."""
    kind = values.type
    if kind == _FLOAT:
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_dictionary(kind):
        return values.to_pandas().array
    if is_text(kind):
        return pd.arrays.ArrowStringArray(values.cast(pa.large_string()), dtype=_TEXT)
    if pa.types.is_boolean(kind) and values.null_count:
        return pd.BooleanDtype().__from_arrow__(values)
    if pa.types.is_integer(kind) and values.null_count:
        whole = pd.array(values.to_pandas(types_mapper=_NULLABLE.get))
        if (abs(whole.dropna()) >= 2**53).any():
            return whole
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("us"))
    elif pa.types.is_decimal(kind):
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_null(kind):
        values = values.cast(pa.float64())
    array = values.to_numpy(zero_copy_only=False)
    return pd.Series(array).array if array.dtype.kind in "mM" else array


def normalise(
    values: Values,
    name: str,
    as_labels: bool,
    reading: Reading | None,
    options: ReadOptions,
    where: Callable[[int], str],
) -> tuple[Values, Iterable[str]]:
    """The column in its normal type, and notes on what that took. `reading` is what its file has settled."""
    if isinstance(values, pd.Categorical):
        return values, ()
    if isinstance(values.dtype, pd.ArrowDtype):
        return normalise(from_arrow(pa.array(values)), name, as_labels, reading, options, where)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.to_timestamp()  # type: ignore[union-attr]
    if isinstance(values.dtype, pd.SparseDtype):
        values = np.asarray(values)
    kind = values.dtype.kind
    if kind in "fiub":
        return _numeric(values, as_labels), ()
    if kind == "M":
        return values if isinstance(values, np.ndarray) else values.to_numpy("datetime64[us]"), ()
    if kind == "m":
        return np.asarray(values) / np.timedelta64(1, "s"), [f"The durations in {name!r} were taken in seconds."]
    if kind == "c":
        raise PosterityError(f"Column {name!r} holds complex numbers. Give their real and imaginary parts as columns.")
    text, typed = _as_text(values, name, options, where)
    notes: Iterable[str] = ()
    encoded = examined = text.dictionary_encode()
    if reading is None:
        if typed and not options.missing and _are_words(encoded.dictionary):
            return _categories(encoded, name)
        evidence, examined = examine(text, options, where)
        readings, notes = decide({name: evidence}, Context(options, typed=typed))
        reading = readings[name]
        if as_labels and typed and reading.kind != "date":
            reading, notes = Reading("text", frozenset(("", *options.missing_words))), ()
    if reading.problem and not as_labels:
        raise PosterityError(reading.problem)
    if reading.codes and as_labels:
        reading = replace(reading, kind="text")
    converted = convert(text, reading, examined)
    if reading.kind != "text":
        return from_arrow(converted), notes
    categories, remarks = _categories(encoded if converted is text else converted.dictionary_encode(), name)
    return categories, (*notes, *remarks)


def _numeric(values: Values, as_labels: bool) -> Values:
    kind = values.dtype.kind
    if not isinstance(values, np.ndarray):
        if not values.isna().any():
            values = values.to_numpy(values.dtype.numpy_dtype)
        elif kind == "b":
            return values
        elif as_labels and kind in "iu" and (abs(values.dropna()) >= 2**53).any():
            return pd.Categorical(values.astype("str"))
        else:
            return values.to_numpy(np.float64, na_value=np.nan)
    if kind == "b":
        return values
    if kind == "u" and values.max(initial=0) >= 2**63:
        return pd.Categorical(values.astype(str)) if as_labels else values.astype(np.float64)
    return values.astype(np.float64 if kind == "f" else np.int64, copy=False)


def _as_text(values: Values, name: str, options: ReadOptions, where: Callable[[int], str]) -> tuple[pa.Array, bool]:
    """The cells as Arrow text, and whether they were all text to begin with."""
    if isinstance(values.dtype, pd.StringDtype) or pd.api.types.infer_dtype(values) == "string":
        text = pa.array(values, pa.large_string(), from_pandas=True)
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text, True
    for position, value in enumerate(values):
        if isinstance(value, list | dict | set | np.ndarray):
            cause = f"Column {name!r} has several values in one cell, in {where(position)}"
            raise PosterityError(f"{cause}. Give each a column or a row of its own.")
    cells = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]
    return pa.array([spell(cell, options.decimal) for cell in cells], pa.large_string()), False


def _are_words(distinct: pa.Array) -> bool:
    """A quick yes for a few plain labels, which need no closer look."""
    return 0 < len(distinct) <= 200 and not any(map(_NEEDS_A_LOOK.search, distinct.to_pylist()))


def _categories(encoded: pa.DictionaryArray, name: str) -> tuple[pd.Categorical, list[str]]:
    labels = tuple(encoded.dictionary.to_pylist())
    dtype, ranks, alike = (_sorted_labels if len(labels) <= 200 else _sorted_labels.__wrapped__)(labels)
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    notes = [f"{name!r} has the look-alike labels {listed(alike)}, which were kept apart."] if alike else []
    return pd.Categorical.from_codes(ranks[codes.to_numpy()], dtype=dtype, validate=False), notes


@lru_cache(256)
def _sorted_labels(labels: tuple[str, ...]) -> tuple[pd.CategoricalDtype, np.ndarray, list[str]]:
    """The type of the sorted labels; each one's rank, followed by the code of a gap; and any that may be typos."""
    keys = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels[:LEVELS]]
    counts = Counter(keys)
    alike = sorted((label for label, key in zip(labels, keys, strict=False) if counts[key] > 1), key=str.casefold)
    order = sorted(range(len(labels)), key=labels.__getitem__)
    ranks = np.full(len(labels) + 1, -1, np.int8 if len(labels) < 127 else np.int32)
    ranks[order] = np.arange(len(labels))
    return pd.CategoricalDtype(pd.Index([labels[position] for position in order], dtype="str")), ranks, alike
