"""Smooth densities of single quantities, for figures: of each estimate, and of each column that a model describes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from .fit import Fit
from .posterior import Draws

_POINTS = 160
_POOLED = 200_000


@dataclass(frozen=True, eq=False)
class Density:
    x: np.ndarray
    height: np.ndarray


def smoothed(values: np.ndarray, low: float, high: float, narrowing: float = 1.0) -> Density:
    """A Gaussian kernel estimate between two ends, by Silverman's rule on a fine histogram."""
    values = values[np.isfinite(values)]
    step = (high - low) / (_POINTS - 1)
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.349) or values.std()
    width = max(narrowing * 1.06 * spread * len(values) ** -0.2 / step, 0.5)
    reach = min(int(4 * width) + 1, 4 * _POINTS)
    cells = np.rint((values - low) / step).clip(-reach - 1, _POINTS + reach).astype(int) + reach + 1
    counts = np.bincount(cells, minlength=_POINTS + 2 * reach + 2)[1:-1]
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    height = np.convolve(counts, kernel / kernel.sum(), "valid") / (len(values) * step)
    return Density(np.linspace(low, high, _POINTS), height)


def posterior_densities(fit: Fit, names: Iterable[str]) -> dict[str, Density]:
    """For each of some estimates that has a spread. A point estimate has none."""
    wanted, found = list(names), {}
    for name, values in _named(fit.draws):
        if name in wanted and name not in found and len(values) >= 50:
            low, inner_low, inner_high, high = np.quantile(values, [0.001, 0.04, 0.96, 0.999])
            reach = inner_high - inner_low
            if reach > 1e-13 * abs(high):
                found[name] = smoothed(values, max(low, inner_low - reach), min(high, inner_high + reach), 1.2)
    return {name: found[name] for name in wanted if name in found}


def _named(draws: Draws) -> Iterator[tuple[str, np.ndarray]]:
    """Each scalar's draws, under the name that it has among the estimates. Coefficients go by their label alone."""
    for variable, values in sorted(draws.values.items(), key=lambda item: "coef" not in draws.dims.get(item[0], ())):
        dims = list(draws.dims.get(variable, ()))
        labels = [
            draws.coords.get(dims[axis] if axis < len(dims) else "", range(size))
            for axis, size in enumerate(values.shape[1:])
        ]
        for key, column in zip(product(*labels), values.reshape(len(values), -1).T, strict=True):
            if dims == ["coef"]:
                yield str(key[0]), column
            yield f"{variable}[{', '.join(map(str, key))}]" if key else variable, column


def pooled_replicates(fit: Fit) -> np.ndarray:
    """Many rows x columns from the posterior predictive distribution of a model without predictors."""
    draws = fit.draws.thinned(400)
    table = fit.sampled_rows.take(np.arange(max(_POOLED // len(fit.posterior.target.names), 40_000) // len(draws)) * 0)
    values = fit.posterior.replicate(table, draws, fit.request.rng("fitted density"))
    return values.reshape(len(draws) * len(table), -1)
