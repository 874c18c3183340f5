"""The shortest prefix code for a distribution, beside the entropy that bounds it."""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ..probability.tabulate import as_joint


@dataclass(frozen=True, eq=False, repr=False)
class Code:
    """`table` has each outcome's `probability`, `ideal` length -log2 p, whole `length` and `code`. All are in bits.

    The entropy is at most the mean length, and the mean length is less than a bit above it.
    """

    table: pd.DataFrame
    mean_length: float
    entropy: float

    def __repr__(self) -> str:
        return f"{self.table}\n\nMean length {self.mean_length:.4g} bits; the entropy is {self.entropy:.4g} bits."


def optimal_code(p: Any) -> Code:
    """Huffman's binary code. An outcome that cannot happen gets no word."""
    table = as_joint(p, "p")
    shares = table.p.ravel()
    possible = np.flatnonzero(shares)
    lengths = _lengths(shares[possible].tolist())
    words: list[str | None] = [None] * len(shares)
    number = previous = 0
    # Counting upwards from the shortest word makes no word the start of another.
    for length, at in sorted(zip(lengths, possible.tolist(), strict=True)):
        number <<= length - previous
        words[at] = f"{number:0{length}b}" if length else ""
        number, previous = number + 1, length
    with np.errstate(divide="ignore"):
        columns = {"probability": shares, "ideal": 0.0 - np.log2(shares)}
    sizes = pd.array([None if word is None else len(word) for word in words], "Int64")
    frame = pd.DataFrame({**columns, "length": sizes, "code": words}, table.index)
    return Code(frame, float(shares[possible] @ lengths), float(entr(shares).sum() / np.log(2)))


def _lengths(shares: list[float]) -> list[int]:
    """The depth of each leaf, in the tree made by joining the two rarest branches until one is left."""
    heap = sorted((share, node) for node, share in enumerate(shares))
    parents = [0] * (2 * len(shares) - 1)
    for node in range(len(shares), len(parents)):
        (first, left), (second, right) = heapq.heappop(heap), heapq.heappop(heap)
        parents[left] = parents[right] = node
        heapq.heappush(heap, (first + second, node))
    depths = [0] * len(parents)
    for node in reversed(range(len(parents) - 1)):
        depths[node] = depths[parents[node]] + 1
    return depths[: len(shares)]
