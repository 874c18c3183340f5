"""What two variables say about each other, from their joint distribution or from two columns of observations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, listed
from ..fit import Fit
from ..predictive import check_probability
from ..probability.estimate import check_count, generator
from ..probability.joint import JointTable, as_names
from ..probability.laws import law_of
from ..probability.rules import column_positions
from ..probability.tabulate import as_joint, is_table
from .counts import with_prior
from .estimators import is_counted, sample_entropy, shared
from .observations import Observed, complete_columns, fused
from .quantities import entropy
from .units import per_nat

_DRAWN_AT_ONCE = 2**21
_MOST_DRAWN = 40_000_000


def mutual_information(
    x: Any, y: Any = None, base: float = math.e, *, between: tuple[Any, Any] | None = None, adjust: bool = True
) -> float:
    """I[x; y], from two columns of observations: discrete, continuous or one of each.

    The estimate ignores units and monotone transforms, is repeatable, and lies between 0 and the entropy of either
    column. For discrete columns it discounts what chance alone would show, unless `adjust` is False.

    With `x` alone, the information within a joint table or a Gaussian or Student-t vector: `between` two of its
    variables, or two lists of them, if it has more than two.
    """
    unit = per_nat(base)
    if y is not None:
        left, right = complete_columns(x, y)
        return unit * shared(left, right, adjust).value
    names = _variables(x)
    if len(between or names) != 2:
        raise PosterityError(
            f"Mutual information is between two things, and this distribution is of {listed(names)}. "
            "Give two columns of observations, or name two of its variables, as in between=('a', 'b')."
        )
    first, second = map(as_names, between or names)
    return unit * max(_entropy_of(x, first) + _entropy_of(x, second) - _entropy_of(x, first + second), 0.0)


def joint_entropy(x: Any, y: Any = None, base: float = math.e, *, adjust: bool = True) -> float:
    """H[x, y], of a joint distribution; or from two columns of observations, as H[x] + H[y] - I[x; y]."""
    if y is None:
        return entropy(x, base)
    first, second = complete_columns(x, y)
    return per_nat(base) * (sample_entropy(first) + sample_entropy(second) - shared(first, second, adjust).value)


def conditional_entropy(y: Any, given: Any, base: float = math.e, *, adjust: bool = True) -> float:
    """H[y | x] = H[y] - I[x; y]: what is left to learn.

    Either both are columns of observations, or `y` is a joint distribution and `given` names some of its variables.
    """
    is_sample = isinstance(y, Observed) or isinstance(given, Observed | pd.Series | pd.DataFrame | np.ndarray)
    if not is_sample and pd.api.types.is_list_like(given):
        is_sample = pd.api.types.is_list_like(y) and len(y) == len(given) and not _are_variables(y, given)
    if is_sample:
        first, second = complete_columns(y, given)
        return per_nat(base) * (sample_entropy(first) - shared(first, second, adjust).value)
    left = _entropy_of(y, _variables(y)) - _entropy_of(y, as_names(given))
    return per_nat(base) * (max(left, 0.0) if is_table(y) else left)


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
        names = (
            names
            if all(name and isinstance(name, str) for name in names) and len(set(names)) == len(names)
            else ["x", "y"]
        )
    shape = tuple(column.levels for column in columns)
    limits.require(math.prod(shape), limits.TABLE_CELLS, "cells in the table", "Merge some labels.")
    cells = np.ravel_multi_index([column.codes for column in columns], shape)
    weights = with_prior(np.bincount(cells, minlength=math.prod(shape)).reshape(shape))
    levels = tuple(tuple(column.values) for column in columns)
    return JointTable(tuple(names[: len(shape)]), levels, weights / weights.sum(), float(weights.sum()))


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


def _variables(source: Any) -> list[Any]:
    return list(as_joint(source, "The table").names if is_table(source) else law_of(source).columns or ["x"])


def _are_variables(source: Any, names: Any) -> bool:
    try:
        return len(variables := _variables(source)) > 1 and all(name in variables for name in names)
    except PosterityError:
        return False


def _entropy_of(source: Any, names: list[Any]) -> float:
    """Of some of a joint distribution's variables."""
    if is_table(source):
        return float(entr(as_joint(source, "The table").marginal(*dict.fromkeys(names)).p).sum())
    law = law_of(source)
    if "cov" not in law.parameters:
        raise NotAvailable(
            "This distribution's marginals have no closed form. Draw from it, and pass two columns of the draws."
        )
    from ..probability.families import elliptical_part

    if len(set(names)) < len(names):
        raise PosterityError("A continuous variable shares infinite information with itself. Name different ones.")
    return entropy(elliptical_part(law, column_positions(law, names), {}))
