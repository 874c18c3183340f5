"""Posterior intervals for the entropies and the mutual information of discrete variables."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, check_count
from ..fit import Fit
from ..predictive import check_probability
from ..probability.estimate import generator
from ..probability.joint import JointTable
from ..probability.tabulate import as_joint, is_table
from .counts import table_of, with_prior
from .estimators import is_counted
from .observations import Observed, complete_columns, fused
from .units import per_nat

_DRAWN_AT_ONCE = 2**21
_MOST_DRAWN = 40_000_000


def summary(
    x: Any, y: Any = None, base: float = math.e, *, prob: float = 0.9, draws: int = 4000, seed: int = 0
) -> pd.DataFrame:
    """The posterior of the entropies and the mutual information of discrete variables: mean, sd and interval.

    It takes a fit of `Categorical`, or one or two columns of observations, which get that model's default prior.
    With more than two variables, each is set against all the others.
    """
    unit, tail = per_nat(base), (1 - check_probability("prob", prob)) / 2
    table = _posterior(x, y)
    if table.strength is None:
        values = _quantities(table.names, table.p[None])
    else:
        limits.require(check_count("draws", draws, 2), limits.DRAWS, "draws", "A few thousand are enough.")
        count = min(draws, max(_MOST_DRAWN // table.p.size, 100))
        rng, step = generator(seed), max(_DRAWN_AT_ONCE // table.p.size, 1)
        blocks = (table.draw(min(step, count - start), rng) for start in range(0, count, step))
        values = pd.concat([_quantities(table.names, block) for block in blocks])
    ends = {"lower": values.quantile(tail), "upper": values.quantile(1 - tail)}
    return unit * pd.DataFrame({"mean": values.mean(), "sd": values.std(ddof=0), **ends})


def _posterior(x: Any, y: Any) -> JointTable:
    if y is None and (isinstance(x, JointTable | Fit) or _holds_probabilities(x)):
        return as_joint(x, "x")
    samples = [x] if y is None else [x, y]
    sides = complete_columns(*samples)
    if not all(is_counted(column) for side in sides for column in side):
        raise NotAvailable(
            "Posterior intervals are for discrete columns. Wrap numbers that are codes in observed(x, discrete=True). "
            "For continuous columns, use po.info.rank."
        )
    frame = x.frame if isinstance(x, Observed) else x
    if y is None and len(sides[0]) > 1:
        columns, names = sides[0], [str(name) for name in getattr(frame, "columns", range(len(sides[0])))]
    else:
        columns, names = [fused(side) for side in sides], [getattr(each, "name", "") for each in samples]
        if not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
            names = ["x", "y"][: len(columns)]
    cells = math.prod(column.levels for column in columns)
    limits.require(cells, limits.TABLE_CELLS, "cells in the table", "Merge some labels.")
    weights = with_prior(table_of(columns))
    levels = tuple(tuple(column.values) for column in columns)
    return JointTable(tuple(names), levels, weights / weights.sum(), float(weights.sum()))


def _holds_probabilities(source: Any) -> bool:
    """Fractions that sum to 1 are a table, where whole numbers such as [0, 1, 0] are observations."""
    try:
        return is_table(source) and as_joint(source, "x").p.max() < 1
    except PosterityError:
        return False


def _quantities(names: tuple[str, ...], p: np.ndarray) -> pd.DataFrame:
    """A row for each table along the first axis."""

    def entropy_of(kept: list[str]) -> np.ndarray:
        margin = p.sum(axis=tuple(axis for axis, name in enumerate(names, 1) if name not in kept))
        return entr(margin).reshape(len(p), -1).sum(axis=1)

    found = {f"H[{name}]": entropy_of([name]) for name in names}
    if len(names) > 1:
        whole = found[f"H[{', '.join(names)}]"] = entropy_of(list(names))
        rests = {name: [other for other in names if other != name] for name in names}
        left = {name: np.maximum(whole - entropy_of(rest), 0) for name, rest in rests.items()}
        found |= {f"H[{name} | {', '.join(rests[name])}]": left[name] for name in names}
        for name in names if len(names) > 2 else names[:1]:
            found[f"I[{name}; {', '.join(rests[name])}]"] = np.maximum(found[f"H[{name}]"] - left[name], 0)
    return pd.DataFrame(found)
