"""Refuse a comparison whose scores are not about the same thing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError, named
from ...tables.rows import Rows
from ..fit import Fit

_REFIT = "Pass the models and the data to po.compare, which fits them all to the same rows."


def require_comparable(fits: Mapping[str, Fit]) -> None:
    observations = {}
    for name, fit in fits.items():
        with named(name):
            observations[name] = _observations(fit)
    (first_name, first), *others = fits.items()
    for name, fit in others:
        pair = f"{first_name!r} and {name!r}"
        targets = first.posterior.target, fit.posterior.target
        if targets[0].is_density != targets[1].is_density:
            raise PosterityError(
                f"{pair} cannot be ranked: one scores a density and the other a probability, which have no common "
                "scale. Compare models that treat the response in the same way."
            )
        if fit.rows_used != first.rows_used:
            raise PosterityError(
                f"{pair} were fitted to different rows ({first.rows_used:,} and {fit.rows_used:,} of them). {_REFIT}"
            )
        if not _same_observations(
            observations[first_name], observations[name], targets[0].is_density or targets[0].is_count
        ):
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


def _same_observations(a: np.ndarray, b: np.ndarray, are_numbers: bool) -> bool:
    if a.shape != b.shape:
        return False
    if are_numbers:
        return bool(np.allclose(a, b, rtol=1e-6 if np.float32 in (a.dtype, b.dtype) else 1e-12, atol=0))
    if np.array_equal(a, b):
        return True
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
    return all(_same_column(a.frame[name], b.frame[name]) for name in shared)


def _same_column(a: pd.Series, b: pd.Series) -> bool:
    """A column may have been rescaled or recoded between fits, but it still orders or splits the rows alike."""
    if a.dtype.kind == b.dtype.kind == "f":
        return np.allclose(a, b, rtol=1e-6, atol=0) or np.array_equal(a.rank(), b.rank())
    return np.array_equal(pd.factorize(a)[0], pd.factorize(b)[0]) and (
        a.dtype.kind not in "fi" or b.dtype.kind not in "fi" or np.array_equal(a.rank(), b.rank())
    )
