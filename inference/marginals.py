"""Smooth densities of single quantities, for figures: of each estimate, and of each column that a model describes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from .fit import Fit
from .posterior import Draws

_POINTS = 160
_CELLS = 90
_POOLED_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Density:
    x: np.ndarray
    height: np.ndarray


@dataclass(frozen=True, eq=False)
class FittedColumn:
    """A column's histogram, as a density, and its fitted marginal."""

    name: str
    edges: np.ndarray
    heights: np.ndarray
    fitted: Density


@dataclass(frozen=True, eq=False)
class FittedPair:
    """The probability of each cell, y by x, with the two `levels` whose contours hold 90% and 50% of it."""

    x: np.ndarray
    y: np.ndarray
    height: np.ndarray
    levels: np.ndarray
    points: np.ndarray


def smoothed(values: np.ndarray, low: float, high: float, narrowing: float = 1.0) -> Density:
    """A Gaussian kernel estimate between two ends, by Silverman's rule on a fine histogram."""
    values = values[np.isfinite(values)]
    step = (high - low) / (_POINTS - 1)
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.349) or values.std()
    width = max(narrowing * 1.06 * spread * len(values) ** -0.2 / step, 0.5)
    reach = min(int(4 * width) + 1, 4 * _POINTS)
    # Mirrored at both extremes, so that a density which ends abruptly, as at zero, does not sag there.
    mirrored = np.concatenate([values, 2 * values.min() - values, 2 * values.max() - values])
    cells = np.rint((mirrored - low) / step).clip(-reach - 1, _POINTS + reach).astype(int) + reach + 1
    counts = np.bincount(cells, minlength=_POINTS + 2 * reach + 2)[1:-1]
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    height = np.convolve(counts, kernel / kernel.sum(), "valid") / (len(values) * step)
    x = np.linspace(low, high, _POINTS)
    return Density(x, np.where((x >= values.min()) & (x <= values.max()), height, 0.0))


def posterior_densities(fit: Fit, names: Iterable[str]) -> dict[str, Density]:
    """For each of some estimates that has a spread. A point estimate has none."""
    wanted, found = list(names), {}
    columns = _draws_of(fit, wanted)
    for name in wanted:
        if name in columns and np.isfinite(values := columns[name]).all() and len(values) >= 50:
            low, inner_low, inner_high, high = np.quantile(values, [0.001, 0.04, 0.96, 0.999])
            if (reach := inner_high - inner_low) > 1e-13 * abs(high):
                found[name] = smoothed(values, max(low, inner_low - reach), min(high, inner_high + reach), 1.2)
    return found


def _draws_of(fit: Fit, names: list[str]) -> dict[str, np.ndarray]:
    """A sampler lists its draws by estimate. Otherwise they are `variable[labels]`, or the labels alone for `w`."""
    if hasattr(fit.posterior, "parameters"):
        frame = fit.posterior.parameters()
        return {name: frame[name].to_numpy(float) for name in names if name in frame}
    draws = fit.draws
    found: dict[str, np.ndarray] = {}
    for variable in {name.partition("[")[0] for name in names} & set(draws.values) - {"w"}:
        found |= named_columns(draws, variable)
    if "w" in draws.values:
        found |= {name[2:-1] or name: column for name, column in named_columns(draws, "w").items()}
    return found


def named_columns(draws: Draws, variable: str) -> dict[str, np.ndarray]:
    """The draws of each of a variable's numbers, as `variable[labels]`."""
    values = draws.values[variable]
    dims = draws.dims.get(variable) or [""] * (values.ndim - 1)
    labels = [draws.coords.get(dim, range(size)) for dim, size in zip(dims, values.shape[1:], strict=True)]
    names = (f"{variable}[{', '.join(map(str, key))}]" if key else variable for key in product(*labels))
    return dict(zip(names, values.reshape(len(values), -1).T, strict=True))


def _edges(values: np.ndarray) -> np.ndarray:
    """Rounded data get bins that each hold as many possible values, or the histogram would look like a comb."""
    width = np.ptp(values) / np.clip(1.5 * len(values) ** 0.5, 5, 50) or 1.0
    step = max(np.diff(np.unique(values)).min(initial=width), width / 100)
    width = step * np.ceil(width / step - 1e-9)
    return values.min() - step / 2 + width * np.arange(np.ceil((np.ptp(values) + step) / width) + 1)


def fitted_density(fit: Fit, most: int) -> tuple[list[FittedColumn], FittedPair | None]:
    """The first columns of a density model, and the first two together.

    The fitted density is that of many rows drawn from the posterior predictive, which any such model can give.
    """
    posterior, rows, rng = fit.posterior, fit.sampled_rows, fit.request.rng("fitted density")
    names, draws = posterior.target.names, fit.draws.thinned(400)
    observed = posterior.observed_array(rows).reshape(len(rows), -1).astype(float)
    count = int(np.clip(_POOLED_VALUES // len(names), 20_000, 300_000)) // len(draws)
    pooled = posterior.replicate(rows.take(np.zeros(count, int)), draws, rng).reshape(count * len(draws), -1)
    columns = []
    for name, values, simulated in zip(names[:most], observed.T, pooled.T, strict=False):
        values = values[np.isfinite(values)]
        ends = [values.min(), values.max(), *np.nanquantile(simulated, [0.01, 0.99])]
        low, high = min(ends) - 0.08 * np.ptp(ends), max(ends) + 0.08 * np.ptp(ends)
        heights, edges = np.histogram(values, _edges(values), density=True)
        columns.append(FittedColumn(name, edges, heights, smoothed(simulated, low, high, 0.6)))
    if len(columns) < 2:
        return columns, None
    cells = [np.linspace(column.fitted.x[0], column.fitted.x[-1], _CELLS + 1) for column in columns[:2]]
    blur = np.exp(-0.5 * np.subtract.outer(np.arange(_CELLS), np.arange(_CELLS)) ** 2)
    blur /= blur[_CELLS // 2].sum()
    shares = blur @ np.histogram2d(pooled[:, 1], pooled[:, 0], cells[::-1])[0] @ blur / len(pooled)
    ranked = np.sort(shares, axis=None)[::-1]
    levels = ranked[np.searchsorted(ranked.cumsum(), [0.9, 0.5]).clip(max=len(ranked) - 1)]
    x, y = ((each[1:] + each[:-1]) / 2 for each in cells)
    return columns, FittedPair(x, y, shares, levels, observed[:, :2])
