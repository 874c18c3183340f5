"""Left-out rows, as residuals that are standard normal when the model is right, whatever the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ...tables.errors import NotAvailable, counted
from ...tables.table import Table
from ..fit import Fit
from . import limits
from .axes import FITTED, Axis, bin_count, bin_means
from .common import design_of, evenly, response_of
from .probes import orthonormal

_BASIS_VALUES = 4_000_000
_LAST_SCORE = 7.5  # Beyond this a PIT near 1 has no digits left.


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows that the others can predict, as `positions` in the sampled rows, and their predictors.

    `basis` is orthonormal and spans the model's own terms; where those are unknown or too many, just a constant.
    """

    table: Table
    positions: np.ndarray
    axes: tuple[Axis, ...]
    basis: np.ndarray
    knows_terms: bool

    @classmethod
    def of(cls, fit: Fit, usable: np.ndarray) -> "Layout":
        table, design = fit.sampled_rows, design_of(fit)
        terms = np.ones((len(table), 1))
        knows_terms = design is not None and 0 < len(table) * len(design.columns) <= _BASIS_VALUES
        if design and knows_terms:
            terms = np.column_stack([terms, design.whole(table)[:, design.has_intercept :]])
        basis = orthonormal(terms)
        # A row that alone fixes a weight, such as the only one of its level, is predicted by the prior.
        positions = np.flatnonzero(usable & (np.einsum("ij,ij->i", basis, basis) < 1 - 1e-9) & ~far_out(fit, table))
        if len(positions) < len(table):
            table, basis = table.take(positions), orthonormal(terms[positions])
        if len(table) - basis.shape[1] < limits.LEAST_SPARE_ROWS:
            raise NotAvailable(
                f"With {counted(fit.rows_used, 'row')} for {counted(fit.posterior.parameter_count, 'parameter')}, "
                "too few are to spare for the residuals to show anything."
            )
        axes = [Axis.of(each, table) for each in fit.posterior.predictors]
        if design and design.outcome:  # Any other column that a formula reads is a grouping.
            known = {*design.outcome.expression.columns, *(axis.label for axis in axes)}
            groupings = [name for name in table.headers if name in fit.rows.labels and name not in known]
            axes += [Axis.of_labels(name, *table.frame[name].factorize()) for name in groupings]
        return cls(table, positions, tuple(axis for axis in axes if axis.distinct > 1), basis, knows_terms)

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.basis, self.basis)


@dataclass(frozen=True, eq=False)
class Residuals:
    """`scores` are the normal quantiles of the leave-one-out PIT, on the rows of `layout`."""

    layout: Layout
    pit: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> "Residuals":
        left_out = fit.sampled_left_out
        if left_out.pit is None:
            raise NotAvailable("This fit gives no leave-one-out predictive distribution for each row.")
        layout = Layout.of(fit, np.isfinite(left_out.pit))
        pit = np.clip(left_out.pit[layout.positions], 0, 1)
        scores = np.clip(ndtri(pit), -_LAST_SCORE, _LAST_SCORE)
        targets = response_of(fit).forward(fit.posterior.observed_array(layout.table).astype(float))
        fitted = layout.basis @ (layout.basis.T @ (targets - targets.mean())) + targets.mean()
        if left_out.mean is not None and left_out.sd is not None:
            mean, sd = left_out.mean[layout.positions], left_out.sd[layout.positions]
            with np.errstate(all="ignore"):
                reach = np.nan_to_num(abs(targets - mean) / sd, posinf=0.0) / _LAST_SCORE
            scores = np.where(abs(scores) == _LAST_SCORE, scores * np.maximum(reach, 1), scores)
            # A left-out mean leans away from its own row, which only a clear signal drowns out.
            if not layout.knows_terms and np.isfinite(mean).all() and mean.std() > 10 * np.median(sd) / len(sd) ** 0.5:
                fitted = mean
        if len(layout.axes) != 1 and np.ptp(fitted) > 1e-6 * np.ptp(targets) and not _is_an_axis(fitted, layout):
            step = 1e-9 * np.ptp(fitted)  # Rounding error must not break ties.
            layout = replace(layout, axes=(*layout.axes, Axis(FITTED, "", np.round(fitted / step) * step)))
        return cls(layout, pit, scores)

    @cached_property
    def gross(self) -> np.ndarray:
        """The few rows so far out that they would mask, or mimic, a pattern in the others."""
        sizes = abs(self.scores)
        cut = -ndtri(limits.OUTLIER_LEVEL / len(sizes)) * max(1, 1.4826 * np.median(sizes))
        return sizes > max(cut, np.sort(sizes)[-2 - len(sizes) // 100])


def far_out(fit: Fit, table: Table) -> np.ndarray:
    """The few rows with a predictor so far out that the fit must pass through them, such as a code of 9999."""
    found = np.zeros(len(table), dtype=bool)
    for each in fit.posterior.predictors:
        if each.levels is None:
            usual = evenly(each.values(fit.sampled_rows, {}), 1000)
            low, high = np.quantile(usual, [0.1, 0.9], method="nearest")
            low, high = low - 10 * (high - low), high + 10 * (high - low)
            if low < high and (each.low < low or each.high > high):
                values = each.values(table, {})
                found |= (values < low) | (values > high)
    return found


def along(axis: Axis, residuals: np.ndarray) -> dict[str, Any]:
    """The figure of residuals against an axis."""
    bins = axis.bins(bin_count(len(residuals), most=12))
    means, counts = bin_means(bins, residuals), np.bincount(bins)
    shown = evenly(np.arange(len(residuals)), 1000)
    return {
        "label": axis.label,
        "x": axis.values[shown],
        "residual": residuals[shown],
        "levels": axis.levels,
        "is_date": axis.is_date,
        "bin_x": bin_means(bins, axis.values),
        "bin_mean": means,
        "bin_sd": np.sqrt(np.bincount(bins, (residuals - means[bins]) ** 2) / np.maximum(counts - 1, 1)),
        "bin_count": counts,
    }


def _is_an_axis(fitted: np.ndarray, layout: Layout) -> bool:
    """Whether the fit is a line in one predictor, whose name then makes for a more useful finding."""
    numeric = (axis for axis in layout.axes if axis.levels is None)
    return any(abs(np.corrcoef(fitted, axis.values)[0, 1]) > 1 - 1e-9 for axis in numeric)
