"""What two variables say about each other, from their joint distribution or from two columns of observations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ...tables.errors import NotAvailable, PosterityError, listed
from ..probability.joint import as_names
from ..probability.laws import law_of
from ..probability.rules import column_positions
from ..probability.tabulate import as_joint, is_table
from .estimators import sample_entropy, shared
from .observations import Observed, complete_columns
from .quantities import entropy
from .units import per_nat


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
