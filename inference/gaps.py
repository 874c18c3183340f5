"""Rows grouped by the columns that they lack, since each such pattern has a marginal distribution of its own."""

from typing import Any

import numpy as np


def patterns_of(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a rows x columns mask, and each row's position among them."""
    if not gaps.any():
        return gaps[:1], np.zeros(len(gaps), dtype=int)
    keys = np.ascontiguousarray(np.packbits(gaps, axis=1))  # Sorting rows as single values is many times quicker.
    _, first, which = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return gaps[first], which


def by_pattern(gaps: np.ndarray) -> list[tuple[np.ndarray, np.ndarray | slice]]:
    """Each pattern that leaves something to go by, with the rows that have it."""
    patterns, which = patterns_of(gaps)
    members: list[Any] = [slice(None)] * len(patterns)
    if len(patterns) > 1:
        members = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    return [(pattern, rows) for pattern, rows in zip(patterns, members, strict=True) if not pattern.all()]
