"""What the checks share: phrases, and questions about the fit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...tables.design import Design
from ...tables.response import Response
from ..fit import Fit

OVERDISPERSED = "Give the counts a spread of their own, with pm.NegativeBinomial or pm.BetaBinomial."


def figure(value: float, width: float | None = None) -> str:
    """Three significant digits, or as many as it takes to place the value within a range of some width."""
    if not value or not math.isfinite(value):
        return f"{value:zg}"
    size = math.floor(math.log10(abs(value)))
    digits = min(max(3, size - math.floor(math.log10(width)) + 2), 15) if width and math.isfinite(width) else 3
    return f"{value:.{max(digits, size + 1 if size < 9 else 0)}g}"


def chance(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {min(p, 1):.2g}"


def series(items: Sequence[str], most: int = 5) -> str:
    """'a, b and c', cutting a long list short."""
    items = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def design_of(fit: Fit) -> Design | None:
    """The basis, for a fit that comes from a formula."""
    design = getattr(fit.posterior.setup, "design", None)
    return design if isinstance(design, Design) else None


def response_of(fit: Fit) -> Response:
    design = design_of(fit)
    return design.response if design else Response()


def modelled_name(fit: Fit) -> str:
    """The response as the formula writes it."""
    design = design_of(fit)
    return design.outcome.label if design and design.outcome else fit.posterior.target.names[0]


def log_response(fit: Fit) -> str | None:
    """The formula's left side with a log, if the response could take one and has no transform yet."""
    design = design_of(fit)
    if not design or not design.outcome or design.outcome.levels is not None or design.response.steps:
        return None
    low, high = design.outcome.low, design.outcome.high
    return f"{'log' if low else 'log1p'}({design.outcome.text})" if low >= 0 and high > 2 * low else None


def has_heavy_tailed_noise(fit: Fit) -> bool:
    return "nu" in fit.posterior.estimates().index


def affordable_draws(fit: Fit, most: int) -> int:
    """Fewer draws where each is large, as with a covariance matrix for every class."""
    return int(np.clip(4_000_000 // max(fit.posterior.parameter_count, 1), 100, most))


def affordable_rows(fit: Fit, draws: int) -> int:
    """How many rows to take through every draw. Only a full covariance of many columns makes that fewer than all."""
    if fit.posterior.target.kind not in ("class", "density"):
        return fit.rows_used
    return max(250, 1_000_000_000 // (draws * max(fit.posterior.parameter_count, 1)))


def evenly(values: Any, most: int) -> Any:
    """At most `most` of the values, evenly spaced, the first and last included."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
