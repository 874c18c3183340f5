"""Probabilities, expectations and covariances of any distribution.

A distribution is SciPy's or PyMC's, a prediction (which gives an answer for each row), a joint table, a fitted density,
or an array of draws. `given` conditions it: on an interval `(low, high)` with None for an open end, on an event such as
`lambda x: x[:, 0] > 1`, or on known values such as `{"box": "red"}`. Monte Carlo takes `draws` and `seed`.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, PosterityError, choices
from .estimate import EXACT, Estimate, check_number
from .integrals import Sampling, applied, expect, mass_between, truncated
from .joint import JointTable
from .laws import Elementwise, Law, law_of
from .tabulate import as_joint, is_table


def between(
    distribution: Any, low: Any = None, high: Any = None, *, draws: int | None = None, seed: int = 0
) -> Estimate:
    """P(low <= x <= high). An end that is left out is open. For vectors the ends are vectors, and mark out a box."""
    law, sampling = law_of(distribution), Sampling(draws, seed)
    low, high = _ends(low, high)
    if law.cdf:
        mass = mass_between(law, low, high)
        if law.is_discrete and law.logpdf:
            mass = mass + np.where(np.isfinite(low), np.exp(law.logpdf(np.nan_to_num(low, posinf=0, neginf=0))), 0)
        return Estimate(np.minimum(mass, 1.0))
    if law.columns is None and (low.ndim or high.ndim):
        found = [between(law, a, b, draws=draws, seed=seed) for a, b in np.broadcast(low, high)]
        return Estimate(np.array([each.value for each in found]), np.array([x.error for x in found]), found[0].method)
    return expect(law, _inside(law, low, high), sampling)


def cdf(distribution: Any, value: Any, *, draws: int | None = None, seed: int = 0) -> Estimate:
    """P(x <= value)."""
    return between(distribution, None, value, draws=draws, seed=seed)


def expectation(
    distribution: Any,
    function: Elementwise | None = None,
    *,
    given: Any = None,
    draws: int | None = None,
    seed: int = 0,
) -> Estimate:
    """E[f(x)], or E[f(x) | given]. Without a function, the mean."""
    law, event = _conditioned(distribution, given)
    found = _mean(law, function, Sampling(draws, seed), event)
    return _existing("expectation", found if function else _labelled(law, found))


def variance(
    distribution: Any,
    function: Elementwise | None = None,
    *,
    given: Any = None,
    draws: int | None = None,
    seed: int = 0,
) -> Estimate:
    """var[f(x)]. Without a function, that of x, or of each of its columns."""
    (law, event), sampling = _conditioned(distribution, given), Sampling(draws, seed)
    if function is None and event is None and law.variance:
        found = Estimate(np.diag(law.variance()) if law.columns else law.variance())
    else:
        found = _comoment(law, function, function, sampling, event)
    return _existing("variance", found if function else _labelled(law, found))


def covariance(
    distribution: Any,
    first: Elementwise | None = None,
    second: Elementwise | None = None,
    *,
    given: Any = None,
    draws: int | None = None,
    seed: int = 0,
) -> Estimate:
    """cov[f(x), g(x)], where a function that is left out is x itself. With neither, the covariance matrix of x."""
    (law, event), sampling = _conditioned(distribution, given), Sampling(draws, seed)
    if first or second or law.columns is None:
        return _existing("covariance", _comoment(law, first, second, sampling, event))
    if law.variance and event is None:
        return _existing("covariance", _labelled(law, Estimate(law.variance())))
    rows = [
        _comoment(law, lambda x, at=at: np.asarray(x)[:, [at]], None, sampling, event)  # type: ignore[misc]
        for at in range(len(law.columns))
    ]
    errors = np.array([np.broadcast_to(row.error, len(rows)) for row in rows])
    return _existing(
        "covariance", _labelled(law, Estimate(np.array([row.value for row in rows]), errors, rows[0].method))
    )


def _itself(values: Any) -> Any:
    return values


def _mean(law: Law, function: Elementwise | None, sampling: Sampling, event: Elementwise | None) -> Estimate:
    if function is None and event is None and law.mean:
        return Estimate(law.mean(), 0.0, EXACT)
    return expect(law, _itself if function is None else function, sampling, event)


def _comoment(
    law: Law, first: Elementwise | None, second: Elementwise | None, sampling: Sampling, event: Elementwise | None
) -> Estimate:
    """About the means, so that a large offset costs no digits."""
    one = _existing("mean", _mean(law, first, sampling, event)).value
    other = one if second is first else _existing("mean", _mean(law, second, sampling, event)).value

    def product(values: Any) -> np.ndarray:
        left, right = applied(first or _itself, values) - one, applied(second or _itself, values) - other
        return (left.T * right.T).T

    return expect(law, product, sampling, event)


def _existing(name: str, found: Estimate) -> Estimate:
    values = np.asarray(found.value)
    if np.isinf(values).any() or (not values.ndim and math.isnan(values)):
        raise NotAvailable(f"The {name} does not exist: the tails are too heavy. Use quantiles, or an interval.")
    return found


def _labelled(law: Law, found: Estimate) -> Estimate:
    """Under the names of the columns, where they have names."""
    if not law.columns or not isinstance(law.columns[0], str):
        return found
    names = list(law.columns)
    value = pd.Series(found.value, names) if np.ndim(found.value) == 1 else pd.DataFrame(found.value, names, names)
    return replace(found, value=value)


def _ends(low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        ends = np.asarray(-np.inf if low is None else low, float), np.asarray(np.inf if high is None else high, float)
        is_ordered = bool(np.all(ends[0] <= ends[1]))
    except (TypeError, ValueError):
        is_ordered = False
    if not is_ordered:
        raise PosterityError(f"An interval runs from a lower number to a higher one, not from {low!r} to {high!r}.")
    return ends


def _inside(law: Law, low: np.ndarray, high: np.ndarray) -> Elementwise:
    if law.columns and not {low.shape, high.shape} <= {(), (len(law.columns),)}:
        raise PosterityError(f"Each end must be one number, or one for each of the {len(law.columns)} columns.")

    def inside(values: Any) -> np.ndarray:
        numbers = applied(_itself, values)
        is_inside = (numbers >= low) & (numbers <= high)
        return is_inside.all(axis=1) if law.columns else is_inside

    return inside


def _conditioned(distribution: Any, given: Any) -> tuple[Law, Elementwise | None]:
    """The conditional law where there is one to be had; otherwise the law as it is, and the event."""
    if (
        isinstance(given, Mapping)
        and is_table(distribution)
        and not isinstance(distribution, np.ndarray | pd.DataFrame)
    ):
        table: JointTable = as_joint(distribution, "The table")
        return law_of(table.given(given)), None
    law = law_of(distribution)
    if given is None or callable(given):
        return law, given
    if isinstance(given, Mapping):
        return _given_values(law, given), None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise PosterityError(f"given is an interval (low, high), a function or a dict of known values, not {given!r}.")
    low, high = _ends(*given)
    return (truncated(law, low, high), None) if law.ppf else (law, _inside(law, low, high))


def column_positions(law: Law, names: Any) -> list[int]:
    assert law.columns is not None
    for name in names:
        if name not in law.columns:
            raise PosterityError(f"There is no column {name!r}. {choices(str(name), map(str, law.columns))}")
    return [law.columns.index(name) for name in names]


def _given_values(law: Law, given: Mapping[Any, Any]) -> Law:
    if law.columns is None or "cov" not in law.parameters:
        raise NotAvailable(
            "Only a table, or a Gaussian or Student-t vector, can be conditioned on exact values. "
            "Condition on an event instead, such as given=lambda x: abs(x[:, 0] - 1) < 0.1."
        )
    from .families import elliptical_part

    values = [check_number(f"The value of {name!r}", value) for name, value in given.items()]
    known = dict(zip(column_positions(law, given), values, strict=True))
    if not (kept := [at for at in range(len(law.columns)) if at not in known]):
        raise PosterityError("Every column is given, so none is left to ask about. Leave one out of given.")
    return elliptical_part(law, kept, known)
