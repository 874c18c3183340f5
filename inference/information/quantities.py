"""The quantities of information theory, each on whatever it makes sense for.

A list, array, dict, Series or frame is a table of probabilities; `observed(values)` marks observations. A prediction
gives an array with an answer for each row, and anything else a float. With `with_error=True`, a function that may need
Monte Carlo gives an `Estimate` instead, which carries its error and method.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, rel_entr, xlogy

from ...tables.errors import NotAvailable, PosterityError, listed
from ...tables.survey import label_text
from ..classes import ClassPredictive
from ..fit import Fit
from ..predictive import Predictive
from ..probability.estimate import MONTE_CARLO, Estimate
from ..probability.integrals import Sampling
from ..probability.joint import JointTable
from ..probability.laws import Law, is_density, law_of, of_table
from ..probability.tabulate import aligned, as_joint, is_table
from . import divergences, estimators
from .observations import Observed, complete_columns, observed
from .units import per_nat


def surprise(p: Any, outcome: Any = None, base: float = math.e) -> Any:
    """-log p, of one or more probabilities; or, given an `outcome`, of its probability or density under `p`."""
    unit = per_nat(base)
    with np.errstate(divide="ignore"):
        if outcome is None:
            values = np.asarray(p.probabilities if isinstance(p, JointTable) else p)
            if values.dtype.kind not in "fiu" or not np.all((values >= 0) & (values <= 1)):
                raise PosterityError("p must be a probability, never negative or above 1, or else have an outcome.")
            log_p = np.log(p.probabilities if isinstance(p, JointTable) else p)
        elif isinstance(p, Predictive):
            log_p = p.logpdf(outcome)
        elif is_table(p):
            table = as_joint(p, "p")
            log_p = np.log(table.prob(outcome) if isinstance(outcome, dict) else table[outcome])
        else:
            log_p = divergences.log_density(_law(p, "p"))(outcome)
    return 0.0 - unit * (log_p if np.ndim(log_p) else float(log_p))


def entropy(p: Any, base: float = math.e, *, with_error: bool = False, draws: int | None = None, seed: int = 0) -> Any:
    """H = -Σ p log p, with 0 log 0 = 0. For a density, or for continuous observations, the differential entropy."""
    if isinstance(p, Observed):
        found = Estimate(estimators.sample_entropy(complete_columns(p)[0]), math.nan, "observations")
    elif isinstance(p, ClassPredictive):
        found = Estimate(entr(np.exp(p.log_proba)).sum(axis=1))
    elif is_table(p):
        found = Estimate(entr(as_joint(p, "p").p).sum())
    else:
        found = divergences.law_entropy(_law(p, "p"), Sampling(draws, seed))
    return _result(found, base, with_error)


def differential_entropy(x: Any, base: float = math.e) -> Any:
    """-∫ p log p, of a continuous distribution or of observations. It shifts with the units, and may be negative."""
    if isinstance(x, Observed) or (is_table(x) and not isinstance(x, Fit | JointTable)):
        return per_nat(base) * estimators.differential(complete_columns(x)[0])
    if is_table(x) or isinstance(x, ClassPredictive) or _law(x, "x").is_discrete:
        raise PosterityError("A discrete distribution has no differential entropy. Use entropy().")
    return entropy(x, base)


def kl(
    p: Any, q: Any, base: float = math.e, *, with_error: bool = False, draws: int | None = None, seed: int = 0
) -> Any:
    """KL(p || q) = Σ p log(p / q): what it costs to describe p by q. It is infinite if q rules out what p allows.

    Tables are matched by label. For two models, pass their predictions at the same rows.
    """
    if isinstance(p, Observed) and isinstance(q, Observed):
        value = estimators.sample_divergence(complete_columns(p)[0], complete_columns(q)[0])
        found = Estimate(value, math.nan, "observations")
    elif isinstance(p, Observed):
        cross, own = _observed_against(p, q)
        found = Estimate(max(cross.value - own, 0.0), math.nan, "observations")
    elif isinstance(p, ClassPredictive) or isinstance(q, ClassPredictive):
        first, second = _same_classes(p, q)
        with np.errstate(invalid="ignore"):
            found = Estimate(np.maximum(np.where(first == -np.inf, 0, _weighted(first, first - second)).sum(axis=1), 0))
    elif is_table(p) and is_table(q):
        found = Estimate(max(rel_entr(*(table.p for table in aligned(p, q))).sum(), 0.0))
    else:
        found = divergences.law_divergence(*_laws(p, q), Sampling(draws, seed))
    return _result(found, base, with_error)


def cross_entropy(
    p: Any, q: Any, base: float = math.e, *, with_error: bool = False, draws: int | None = None, seed: int = 0
) -> Any:
    """-Σ p log q, which is H[p] + KL(p || q). For observations, their mean negative log likelihood under q."""
    if isinstance(p, Observed) and isinstance(q, Observed):
        found = Estimate(entropy(p) + kl(p, q), math.nan, "observations")
    elif isinstance(p, Observed):
        found = _observed_against(p, q, with_entropy=False)[0]
    elif isinstance(p, ClassPredictive) or isinstance(q, ClassPredictive):
        found = Estimate(entropy(p) + kl(p, q))
    elif is_table(p) and is_table(q):
        found = Estimate(0.0 - xlogy(*(table.p for table in aligned(p, q))).sum())
    else:
        found = divergences.law_cross_entropy(*_laws(p, q), Sampling(draws, seed))
    return _result(found, base, with_error)


def _result(found: Estimate, base: float, with_error: bool) -> Any:
    found = found.scaled(per_nat(base))
    return found if with_error else found.value


def _law(source: Any, name: str) -> Law:
    if isinstance(source, Observed):
        raise PosterityError(f"{name} must be a distribution here. Fit a model to its observations, and pass that.")
    if isinstance(source, Fit) and not (is_density(source) or is_table(source)):
        raise PosterityError(f"{name} is a fit whose distribution depends on the inputs. Pass fit.predict(new).")
    return of_table(as_joint(source, name)) if is_table(source) else law_of(source, name)


def _laws(p: Any, q: Any) -> tuple[Law, Law]:
    if isinstance(p, Predictive) and isinstance(q, Predictive):
        _same_rows(p, q)
    return _law(p, "p"), _law(q, "q")


def _same_rows(p: Predictive, q: Predictive) -> None:
    if not p.index.equals(q.index):
        raise PosterityError("p and q are misaligned: they predict different rows. Predict both at the same ones.")
    names = [each.response.text for each in (p, q) if hasattr(each, "response")]
    if len(set(names) - {"y"}) > 1:
        raise PosterityError(f"p and q are misaligned: they predict {listed(names)}. Give both the same response.")


def _same_classes(p: Any, q: Any) -> tuple[np.ndarray, np.ndarray]:
    if not (isinstance(p, ClassPredictive) and isinstance(q, ClassPredictive)):
        raise PosterityError("p and q are misaligned: a prediction of classes can only be set against another.")
    _same_rows(p, q)
    ours, theirs = ([label_text(label) for label in each.classes] for each in (p, q))
    if set(ours) != set(theirs):
        raise PosterityError(f"p and q are misaligned: p has the classes {listed(ours)} and q {listed(theirs)}.")
    return p.log_proba, q.log_proba[:, [theirs.index(label) for label in ours]]


def _weighted(log_p: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """p x terms, where a p too small to hold still makes an infinite term count."""
    return np.where(np.isinf(terms), terms, np.exp(log_p) * terms)


def _observed_against(p: Observed, q: Any, with_entropy: bool = True) -> tuple[Estimate, float]:
    """The mean surprise of observations under q, and their own entropy of the same kind."""
    law, names = _law(q, "q"), [str(name) for name in p.frame.columns]
    if law.rows is not None:
        raise NotAvailable("For the surprise of each observed row under a prediction, use surprise(prediction, y).")
    columns = complete_columns(observed(p, law.is_discrete))[0]
    if law.columns and set(names) == set(law.columns):
        columns = [columns[names.index(name)] for name in law.columns]
    elif len(columns) != len(law.columns or "x") or (law.columns and isinstance(law.columns[0], str) and p.is_indexed):
        raise PosterityError(f"p and q are misaligned: p has the columns {listed(names)}, which q does not describe.")
    if is_table(q):
        table, cells = as_joint(q, "q"), []
        for levels, column in zip(table.levels, columns, strict=True):
            known = pd.Index([label_text(level) for level in levels])
            cells.append(known.get_indexer([label_text(value) for value in column.values.tolist()])[column.codes])
        with np.errstate(divide="ignore"):
            terms = -np.log(np.where(np.min(cells, axis=0) < 0, 0.0, table.p[tuple(cells)]))
    elif not all(column.is_ordered for column in columns):
        raise PosterityError("p and q are misaligned: p holds labels, and q is a distribution of numbers.")
    else:
        values = np.column_stack([column.values[column.codes] for column in columns]).astype(float)
        terms = -divergences.log_density(law)(values if law.columns else values[:, 0])
    error = terms.std() / math.sqrt(len(terms)) if np.isfinite(terms).all() else 0.0
    return Estimate(terms.mean(), error, MONTE_CARLO), estimators.sample_entropy(columns) if with_entropy else math.nan
