"""A design's rows as the likelihoods multiply them: whole for densities, and in cheaper blocks for gradients."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...tables.design import Design
from ...tables.indexed import Indexed, Matrix, by_row
from ...tables.spiked import Square
from ...tables.table import Table
from .threads import added_in_halves

_BLOCK_VALUES = 2**13  # Rows x outputs whose values for every walker stay in the processor's cache.


class Basis:
    """The matrix that theta multiplies, for a model with some `outputs` to each row."""

    def __init__(self, design: Design, to_working: Square, table: Table, outputs: int = 1) -> None:
        self.design, self.to_working, self.table, self.outputs = design, to_working, table, outputs

    def whole(self, beside: np.ndarray | None = None) -> Matrix:
        """With any columns `beside` it at the right."""
        beside = np.empty((len(self.table), 0)) if beside is None else beside
        if self.design.category and not isinstance(self.to_working, np.ndarray):
            indexed: Any = self.design.basis(self.table) @ self.to_working
            return indexed.beside(beside)
        width = len(self.to_working)
        found = np.empty((len(self.table), width + beside.shape[1]))
        for rows, working in self.design.blocks(self.table):
            found[rows, :width] = working @ self.to_working
        found[:, width:] = beside
        return found

    def pulled(self, weights: np.ndarray, slope: Callable[[slice, np.ndarray], np.ndarray]) -> np.ndarray:
        """slope(weights @ basis') @ basis, where `slope` takes a block of rows and may overwrite its argument.

        The rows are multiplied in single precision. That is for the force that steers a proposal, whose rounding can
        cost a rejection but cannot bias a chain that accepts by the true density.
        """
        blocks, mixing = self._factored
        mixed = (weights @ mixing.T).astype(np.float32)

        def over(part: slice) -> np.ndarray:
            total = np.zeros(mixed.shape)
            with np.errstate(all="ignore"):
                for rows, block in blocks[part]:
                    total += slope(rows, mixed @ block.T) @ block
            return total

        return added_in_halves(over, len(blocks), len(self.table) * len(weights) * (1 + len(mixing) // 32)) @ mixing

    @cached_property
    def _factored(self) -> tuple[list[tuple[slice, Matrix]], Square]:
        """Blocks of a matrix, and the one that turns it into the basis.

        The first is the working basis, whose columns do not cancel as a raw polynomial's do.
        """
        count, step = len(self.table), max(_BLOCK_VALUES // self.outputs, 64)
        if count <= len(self.to_working):
            return [(slice(0, count), np.eye(count, dtype=np.float32))], np.asarray(self.whole())
        values = self.design.values(self.table)
        parts = (slice(at, min(at + step, count)) for at in range(0, count, step))
        return [(rows, by_row(self.design.matrix(values, rows).astype(np.float32))) for rows in parts], self.to_working


def weighted_gram(basis: Matrix, weights: np.ndarray) -> Square:
    """basis' diag(weights) basis, from symmetric products, which take half the time, of a block of rows at a time."""
    if isinstance(basis, Indexed):
        return basis.gram(weights)
    total, step = np.zeros((basis.shape[1],) * 2), max(2**16 // max(basis.shape[1], 1), 2 * basis.shape[1])
    for start in range(0, len(basis), step):
        shares = weights[start : start + step]
        scaled = basis[start : start + step] * np.sqrt(abs(shares))[:, None]
        negative = scaled[shares < 0]
        total += scaled.T @ scaled
        if len(negative):
            total -= 2 * (negative.T @ negative)
    return total
