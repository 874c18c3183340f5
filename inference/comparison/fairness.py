"""Refuse a comparison whose scores are not about the same thing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError
from ...tables.rows import Rows
from ...tables.table import Table
from ..fit import Fit

_IS_DENSITY = {"numeric": True, "density": True, "class": False, "mass": False, "labels": False}
_REFIT = "Pass the models and the data to po.compare, which fits them all to the same rows."


def require_comparable(fits: Mapping[str, Fit]) -> None:
    (first_name, first), *others = fits.items()
    for name, fit in others:
        pair = f"{first_name!r} and {name!r}"
        targets = first.posterior.target, fit.posterior.target
        if _IS_DENSITY[targets[0].kind] != _IS_DENSITY[targets[1].kind]:
            raise PosterityError(
                f"{pair} cannot be ranked: one scores a density and the other a probability, which have no common "
                "scale. Compare models that treat the response in the same way."
            )
        if fit.rows_used != first.rows_used:
            raise PosterityError(
                f"{pair} were fitted to different rows ({first.rows_used:,} and {fit.rows_used:,} of them). {_REFIT}"
            )
        if not _same_observations(first, fit):
            if sorted(targets[0].names) != sorted(targets[1].names):
                about = " and ".join(repr(", ".join(target.names)) for target in targets)
                raise PosterityError(f"{pair} predict different responses, {about}. Compare models of one response.")
            raise PosterityError(f"{pair} were fitted to different rows, or to rows in another order. {_REFIT}")
        if not _same_rows(first.rows, fit.rows):
            raise PosterityError(f"{pair} were fitted to different rows. {_REFIT}")


def _observations(fit: Fit) -> np.ndarray:
    values = fit.posterior.observed_array(fit.sampled_rows if not fit.rows.in_memory else fit.rows.table)
    values = values.reshape(len(values), -1)
    names = fit.posterior.target.names
    return values[:, np.argsort(names)] if len(names) == values.shape[1] else values


def _same_observations(first: Fit, second: Fit) -> bool:
    a, b = _observations(first), _observations(second)
    if a.shape != b.shape:
        return False
    if _IS_DENSITY[first.posterior.target.kind]:
        return bool(np.allclose(a, b, rtol=1e-12, atol=0))
    # Classes may be numbered in another order: they must only split the rows in the same way.
    return all(
        len(np.unique(x * (y.max() + 1) + y)) == len(np.unique(x)) == len(np.unique(y))
        for x, y in zip(a.T, b.T, strict=True)
    )


def _same_rows(first: Rows, second: Rows) -> bool:
    """Equal responses can hide different rows, most easily with labels. Row numbers and shared columns show them."""
    if not (first.in_memory and second.in_memory):
        return first.in_memory == second.in_memory and first.account == second.account
    a, b = first.table, second.table
    shared = [name for name in first.names if name in second.names]
    is_one_table = first.account.read == second.account.read and a.name == b.name
    if a.numbers is b.numbers:
        return True
    if is_one_table and not np.array_equal(a.numbers, b.numbers):
        return False
    # A column may have been rescaled between fits, but then it still puts the rows in the same order.
    return all(np.array_equal(_ranks(a, name), _ranks(b, name)) for name in shared)


def _ranks(table: Table, name: str) -> np.ndarray:
    return pd.factorize(table.frame[name])[0] if table.frame[name].dtype.kind not in "fi" else table.frame[name].rank()
