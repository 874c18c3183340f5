"""More rows for a fit, and the same rows again for a fit that has let them go."""

from typing import Any

import numpy as np

from ..tables.errors import PosterityError
from ..tables.imprint import Imprint
from ..tables.rows import Account, Rows, joined
from ..tables.source import open_source
from ..tables.table import Table
from .fit import Fit

# An updated fit keeps its rows up to this many values, so that a long run of updates takes bounded memory.
KEPT_VALUES = 2_000_000


def imprint_of(fit: Fit) -> Imprint:
    return fit.imprint or fit.rows.imprint


def update(fit: Fit, data: Any) -> Fit:
    old = fit.imprint or fit.rows
    more = Rows(open_source(data), old.names, old.labels)
    posterior, account = fit.posterior.updated(more), fit.account.merged(more.account)
    is_small = account.used * len(old.names) <= KEPT_VALUES
    if is_small and fit.held_rows is not None and fit.rows.in_memory and more.in_memory:
        return Fit(fit.model, posterior, fit.request, account, appended(fit.rows, more.table, account))
    return Fit(fit.model, posterior, fit.request, account, None, imprint_of(fit).merged(more.imprint))


def appended(rows: Rows, more: Table, account: Account | None = None) -> Rows:
    """Rows followed by more, numbered afresh because they come from different places."""
    frame = joined(rows.table, more).frame.reset_index(drop=True)
    return Rows.of(Table(frame, np.arange(1, len(frame) + 1), "the combined rows"), account, rows.labels)


def same_rows(fit: Fit, data: Any) -> Rows:
    """The rows of `data`, which must be the fit's own, in any order."""
    imprint = imprint_of(fit)
    rows = Rows(open_source(data), imprint.names, imprint.labels)
    if rows.imprint.digest != imprint.digest or len(rows) != fit.rows_used:
        differ = "their values differ" if len(rows) == fit.rows_used else f"these are {len(rows):,} complete rows"
        raise PosterityError(
            f"These are not the same rows that the fit was made from: it used {fit.rows_used:,}, and {differ}. "
            "Pass all of its training rows, from every update. To score other rows, use fit.predict(new).logpdf(y)."
        )
    return rows
