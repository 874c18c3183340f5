"""A few bytes by which a fit that no longer holds its rows can recognise them."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .evaluation import label_text, values_of
from .table import Table

_BLOCK_ROWS = 2**15
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Imprint:
    """The columns that a fit read, and the sum of a 64-bit hash of each row: the same in any order or chunking.

    It guards against mistakes, not forgery. Saved fits hold it, so the hash is part of the file format.
    """

    names: tuple[str, ...]
    labels: frozenset[str]
    digest: int

    def merged(self, other: "Imprint") -> "Imprint":
        return replace(self, digest=(self.digest + other.digest) % 2**64)


def digest(table: Table, names: tuple[str, ...]) -> int:
    columns = [_bits(values_of(table, name)) for name in sorted(names)]
    total = 0
    for start in range(0, len(table), _BLOCK_ROWS):
        hashes = np.ones(min(_BLOCK_ROWS, len(table) - start), dtype=np.uint64)
        for column in columns:
            hashes ^= column[start : start + _BLOCK_ROWS]
            hashes ^= hashes >> 32
            hashes *= _ODD
        total += int((hashes ^ (hashes >> 29)).sum())
    return total % 2**64


def _bits(values: np.ndarray | pd.Categorical) -> np.ndarray:
    if isinstance(values, pd.Categorical):
        codes = [zlib.crc32(label_text(label).encode(errors="replace")) for label in values.categories.tolist()]
        return np.array(codes, dtype=np.uint64)[values.codes]
    return values.view(np.uint64)
