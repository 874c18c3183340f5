"""Results as strict JSON can hold them: every digit is kept, and a number that is missing or infinite is null."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.errors import NotAvailable
from ..tables.rows import Account
from .subject import model_name

if TYPE_CHECKING:
    from ..inference.checks.findings import Checks
    from ..inference.comparison.result import Comparison
    from ..inference.fit import Fit


def fit_record(fit: "Fit", prob: float = 0.9) -> dict[str, Any]:
    evidence, reasons = math.nan, {}
    try:
        evidence = fit.log_evidence
    except NotAvailable as reason:
        reasons["log_evidence"] = str(reason)
    classes = fit.posterior.target.classes
    return plain(
        {
            "model": model_name(fit),
            "method": fit.method,
            "route": fit.posterior.route,
            **_rows(fit.account),
            **({"classes": classes} if classes else {}),
            "estimates": fit.estimates.to_dict(),
            "prob": prob,
            "summary": fit.summary(prob).to_dict("index"),
            "log_evidence": evidence,
            "reasons": reasons,
            "notes": fit.notes,
            "seed": fit.seed,
        }
    )


def comparison_record(comparison: "Comparison") -> dict[str, Any]:
    def by_model(texts: Mapping[tuple[str, str], str]) -> dict[str, dict[str, str]]:
        nested: dict[str, dict[str, str]] = {name: {} for name in comparison.table.index}
        for (name, column), text in texts.items():
            nested[name][column] = text
        return nested

    return plain(
        {
            "verdict": comparison.verdict,
            "recommended": comparison.recommended,
            "best": comparison.best,
            "tied": comparison.tied,
            "ranked_by": comparison.ranked_by,
            **_rows(comparison.account),
            "models": {name: model_name(fit) for name, fit in comparison.fits.items()},
            "table": comparison.table.to_dict("index"),
            "criteria": {column: vars(criterion) for column, criterion in comparison.criteria.items()},
            "methods": by_model(comparison.methods),
            "reasons": by_model(comparison.reasons),
            "notes": comparison.notes,
            "seed": comparison.seed,
        }
    )


def checks_record(checks: "Checks") -> list[dict[str, Any]]:
    keys = ("name", "verdict", "message", "remedy", "follows")
    return [{key: getattr(finding, key) for key in keys} for finding in checks]


def plain(value: Any) -> Any:
    """Nested results with NumPy's types as Python's, keys as text, and null for NaN and infinity."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rows(account: Account) -> dict[str, Any]:
    return {
        "rows_read": account.read,
        "rows_used": account.used,
        "rows_dropped": account.dropped,
        "missing": account.gaps,
    }
