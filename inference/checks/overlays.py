"""The distribution of a column in the data and in some replicates, on one grid."""

from typing import Any

import numpy as np

_POINTS = 128
_MOST_BARS = 30


def overlay(label: str, levels: tuple[str, ...] | None, values: np.ndarray) -> dict[str, Any]:
    """The first row of `values` is the data."""
    if levels is None and (values == np.round(values)).all() and np.ptp(values) < _MOST_BARS:
        levels = tuple(str(whole) for whole in range(int(values.min()), int(values.max()) + 1))
        values = values - values.min()
    grid: Any
    if levels is None:
        grid, curves = _densities(values)
    else:
        curves = np.array([np.bincount(row.astype(int), minlength=len(levels)) for row in values]) / values.shape[1]
        kept = np.sort(np.argsort(-curves[0], kind="stable")[:_MOST_BARS])
        grid, curves = tuple(levels[at] for at in kept), curves[:, kept]
    return {
        "label": label,
        "discrete": levels is not None,
        "grid": grid,
        "observed": curves[0],
        "replicates": curves[1:],
    }


def _densities(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Binned Gaussian kernel estimates, each with Silverman's bandwidth, over the data and a typical replicate."""
    low, first, third, high = np.quantile(np.nan_to_num(values), [0.005, 0.25, 0.75, 0.995], axis=1, method="nearest")
    start, stop = min(low[0], np.median(low[1:])), max(high[0], np.median(high[1:]))
    margin = 0.1 * (stop - start) or 1.0
    grid, step = np.linspace(start - margin, stop + margin, _POINTS, retstep=True)
    widths = np.clip(0.9 * (third - first) / 1.34 * values.shape[1] ** -0.2 / step, 0.7, _POINTS)
    offsets = np.arange(1 - _POINTS, _POINTS)
    curves = np.empty((len(values), _POINTS))
    for curve, row, width in zip(curves, values, widths, strict=True):
        cells = np.round((row[(row >= grid[0]) & (row <= grid[-1])] - grid[0]) / step).astype(int)
        kernel = np.exp(-0.5 * (offsets / width) ** 2) / (width * np.sqrt(2 * np.pi))
        curve[:] = np.convolve(np.bincount(cells, minlength=_POINTS), kernel, "valid") / (len(row) * step)
    return grid, curves
