"""Distributions from anywhere, in one form: SciPy's, PyMC's, predictions, tables, fitted densities and draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, PosterityError
from ..density import DensityPredictive
from ..fit import Fit
from ..predictive import NumericPredictive
from .joint import JointTable
from .tabulate import as_joint

type Elementwise = Callable[[Any], Any]

_MOST_ATOMS = 2**21


@dataclass(frozen=True, eq=False)
class Law:
    """What a distribution can tell of itself; the rest is None. Values run along the first axis of every array.

    A prediction is one distribution for each of its `rows`, which run along the second axis. A distribution of vectors
    has `columns` there instead. `atoms` gives all the values of a discrete one and their probabilities, if they are
    few enough, and `draws` stands in for one that is known only by a sample. `family` and `parameters` name it where a
    closed form might apply.
    """

    sample: Callable[[int, np.random.Generator], Any]
    logpdf: Elementwise | None = None
    cdf: Elementwise | None = None
    sf: Elementwise | None = None
    ppf: Elementwise | None = None
    isf: Elementwise | None = None
    mean: Callable[[], Any] | None = None
    variance: Callable[[], Any] | None = None
    entropy: Callable[[], Any] | None = None
    atoms: Callable[[], tuple[Any, np.ndarray] | None] | None = None
    draws: Any = None
    is_discrete: bool = False
    support: tuple[float, float] = (-math.inf, math.inf)
    rows: int | None = None
    columns: tuple[Any, ...] | None = None
    family: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


def law_of(source: Any, name: str = "The distribution") -> Law:
    """A sequence of numbers is taken as draws."""
    home = type(source).__module__.split(".")[0]
    if isinstance(source, Law):
        return source
    if isinstance(source, NumericPredictive):
        return _of_predictive(source)
    if isinstance(source, Fit) and is_density(source):
        return _of_density(source)
    if isinstance(source, DensityPredictive):
        return _of_vectors(source)
    if isinstance(source, JointTable | Fit | dict):
        return of_table(as_joint(source, name))
    if home == "pytensor":
        from .symbolic import pymc_law

        return pymc_law(source)
    if home == "scipy" or hasattr(type(source), "rvs"):
        from .families import scipy_law

        return scipy_law(source, name)
    return _of_draws(source, name)


def is_density(fit: Fit) -> bool:
    """Whether it describes numbers without any inputs, as `Gaussian` and `Mixture` do."""
    kind = fit.posterior.target.kind
    return kind == "density" or (kind == "numeric" and getattr(fit.model, "response", "") is None)


def of_table(table: JointTable) -> Law:
    index, p = table.index, table.p.ravel()
    values = index.to_numpy() if index.nlevels == 1 else index.to_frame(index=False)
    return Law(
        lambda count, rng: values.take(rng.choice(len(p), count, p=p)),
        logpdf=partial(_table_logpdf, table) if index.nlevels == 1 else None,
        atoms=lambda: (values, p),
        is_discrete=True,
        columns=table.names if index.nlevels > 1 else None,
    )


def whole_atoms(logpdf: Elementwise, centre: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The values at whole steps from `centre`, out to where the probability has died away; None if that is too far."""
    reach = 64
    while True:
        values = centre + np.arange(-reach, reach + 1)
        p = np.exp(logpdf(values))
        is_last = 2 * reach >= _MOST_ATOMS
        if p.sum() > 1 - 1e-8 and (is_last or max(p[0], p[-1]) < 1e-40):
            return values[p > 0], p[p > 0] / p.sum()
        if is_last:
            return None
        reach *= 4


def single(law: Any) -> Law:
    """The one row of a prediction, as a distribution that takes arrays of any shape."""

    def of_values(method: Elementwise) -> Elementwise:
        return np.vectorize(lambda value: method(value)[0], otypes=[float])

    def of_levels(method: Elementwise) -> Elementwise:
        return lambda levels: method(np.reshape(levels, (-1, 1))).reshape(np.shape(levels))

    return Law(
        lambda count, rng: law.sample(count, rng)[:, 0],
        logpdf=of_values(law.logpdf),
        cdf=of_values(law.cdf),
        sf=of_values(law.sf),
        ppf=of_levels(law.ppf),
        isf=of_levels(law.isf),
        mean=lambda: law.mean()[0],
        variance=lambda: law.variance()[0],
    )


def _of_density(fit: Fit) -> Law:
    """The distribution of a new row."""
    from ..conjugate.closed import ClosedForm

    if isinstance(fit.posterior, ClosedForm):
        from .families import conjugate_law

        if law := conjugate_law(fit.posterior):
            return law
    predictive = fit.predict({name: [np.nan] for name in fit.posterior.target.names})
    return single(_of_predictive(predictive)) if isinstance(predictive, NumericPredictive) else _of_vectors(predictive)


def _of_vectors(predictive: DensityPredictive) -> Law:
    if len(predictive.names) == 1:
        return Law(
            lambda count, rng: predictive.draw(count, rng)[:, 0],
            lambda values: predictive.score(np.reshape(values, (-1, 1)).astype(float)).reshape(np.shape(values)),
        )
    return Law(
        lambda count, rng: pd.DataFrame(predictive.draw(count, rng), columns=list(predictive.names)),
        lambda values: predictive.score(np.atleast_2d(np.asarray(values, dtype=float))),
        columns=predictive.names,
    )


def _table_logpdf(table: JointTable, values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(table.probabilities.reindex(np.ravel(values), fill_value=0.0).to_numpy()).reshape(
            np.shape(values)
        )


def _of_predictive(predictive: NumericPredictive) -> Law:
    rows = len(predictive)

    def each(method: Elementwise) -> Elementwise:
        return lambda y: np.array([method(row) for row in y]) if np.ndim(y) == 2 else method(y)

    def ppf(levels: np.ndarray) -> np.ndarray:
        levels = np.clip(np.nan_to_num(levels, nan=0.5), 1e-300, 1 - 1e-16)
        if levels.shape[1] == 1:
            return predictive.quantile(levels[:, 0])
        return np.hstack([predictive.rows(slice(row, row + 1)).quantile(levels[:, row]) for row in range(rows)])

    return Law(
        lambda count, rng: predictive.sample(count, int(rng.integers(2**31))),
        logpdf=each(predictive.logpdf),
        cdf=predictive.cdf,
        sf=lambda y: 1 - predictive.cdf(y),
        ppf=ppf,
        isf=lambda levels: ppf(1 - levels),
        mean=lambda: predictive.mean,
        variance=lambda: predictive.sd**2,
        rows=rows,
    )


def _of_draws(source: Any, name: str) -> Law:
    if hasattr(source, "proba"):
        raise NotAvailable("A prediction of classes has its probabilities in .proba, and labels have no order or mean.")
    try:
        values = np.asarray(source, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(())
    if getattr(source, "dims", ())[:2] == ("chain", "draw"):
        values = values.reshape(-1, *values.shape[2:])
    if values.ndim not in (1, 2) or len(values) < 2:
        raise PosterityError(
            f"{name} must be a SciPy or PyMC distribution, a prediction, a table or an array of draws, "
            f"not this {type(source).__name__}."
        )
    if not np.isfinite(values).all():
        raise PosterityError("The draws include missing or infinite values. Leave those out first.")
    columns = tuple(getattr(source, "columns", range(values.shape[1]))) if values.ndim == 2 else None
    draws = pd.DataFrame(values, columns=source.columns) if hasattr(source, "columns") else values
    return Law(lambda count, rng: draws, draws=draws, columns=columns)
