"""A design's rows as the likelihoods multiply them: whole for densities, and in cheaper blocks for gradients."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...tables.design import Design
from ...tables.table import Table
from .threads import added_in_halves

_BLOCK_VALUES = 2**13  # Rows x outputs whose values for every walker stay in the processor's cache.
_SPARSE = 0.05


class Basis:
    """The matrix that theta multiplies, for a model with some `outputs` to each row."""

    def __init__(self, design: Design, to_working: np.ndarray, table: Table, outputs: int = 1) -> None:
        self.design, self.to_working, self.table, self.outputs = design, to_working, table, outputs

    def whole(self, spare: int = 0) -> np.ndarray:
        """With `spare` unfilled columns at the right."""
        width = self.to_working.shape[1]
        found = np.empty((len(self.table), width + spare))
        for rows, working in self.design.blocks(self.table):
            found[rows, :width] = working @ self.to_working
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
    def _factored(self) -> tuple[list[tuple[slice, Any]], np.ndarray]:
        """Blocks of a matrix, and the one that turns it into the basis.

        The first is the working basis, whose columns do not cancel as a raw polynomial's do, less each column's usual
        value, which leaves a category of many levels sparse, and beside a constant column that restores that value.
        """
        from scipy.sparse import csr_array

        blocks, usual, step = [], None, max(_BLOCK_VALUES // self.outputs, 64)
        for rows, working in self.design.blocks(self.table):
            usual = np.median(working[:255], axis=0) if usual is None else usual
            shifted = np.column_stack([working - usual, np.ones(len(working))]).astype(np.float32, order="C")
            is_sparse = np.count_nonzero(shifted) < _SPARSE * shifted.size
            for at in range(0, len(shifted), step):
                block = csr_array(shifted[at : at + step]) if is_sparse else shifted[at : at + step]
                blocks.append((slice(rows.start + at, rows.start + at + block.shape[0]), block))
        return blocks, np.vstack([self.to_working, usual @ self.to_working])


def weighted_gram(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """basis' diag(weights) basis, from symmetric products, which take half the time, of a block of rows at a time."""
    total, step = np.zeros((basis.shape[1],) * 2), max(2**16 // max(basis.shape[1], 1), 2 * basis.shape[1])
    for start in range(0, len(basis), step):
        shares = weights[start : start + step]
        scaled = basis[start : start + step] * np.sqrt(abs(shares))[:, None]
        negative = scaled[shares < 0]
        total += scaled.T @ scaled
        if len(negative):
            total -= 2 * (negative.T @ negative)
    return total
