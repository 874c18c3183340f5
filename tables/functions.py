"""The functions that a formula may call. Nothing outside these tables ever runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import limits
from .errors import PosterityError

State = dict[str, Any]

# Name: (function, number of arguments). Each sees one row at a time, so no prediction depends on its neighbours.
ROW_WISE: dict[str, tuple[Callable[..., np.ndarray], int]] = {
    **{
        name: (getattr(np, name), 1)
        for name in (
            *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign"),
            *("floor", "ceil", "round", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "tanh", "arcsinh"),
        )
    },
    "power": (np.power, 2),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}

# These learn something from the training rows and keep it. Name: its options, in positional order.
SCALINGS = {"center": (), "scale": (), "standardize": ()}
BASES = {
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound"),
    "cr": ("df", "knots", "lower_bound", "upper_bound", "constraints"),
    "cc": ("df", "knots", "lower_bound", "upper_bound", "constraints"),
}
OPTIONS: dict[str, tuple[str, ...]] = {**SCALINGS, **BASES, "C": ("base", "levels")}
NAMES = sorted([*ROW_WISE, *OPTIONS, "I", "Q"])


def check_options(name: str, options: dict[str, Any]) -> None:
    """Refuse a basis too large to build, before it is built."""
    for option, limit in (("degree", limits.DEGREE), ("df", limits.DESIGN_COLUMNS)):
        size = options.get(option, 1)
        if not isinstance(size, int) or size < (0 if name == "bs" and option == "degree" else 1):
            raise PosterityError(f"{option} in {name}() must be a positive whole number, not {size!r}.")
        limits.require(size, limit, f"basis functions ({option} in {name}())", "Choose a smaller one.")


def spans_constant(name: str, options: dict[str, Any]) -> bool:
    """Whether a basis's columns sum to one, so that beside an intercept one of them has to go."""
    return bool(options.get("include_intercept")) or (name in ("cr", "cc") and not options.get("constraints"))


def stand_in(name: str, values: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    """A few numbers that put a spline's knots where `values` do, which spares expanding every row to learn them."""
    if name == "poly" or options.keys() & {"lower_bound", "upper_bound", "constraints"}:
        return values
    if name == "bs":
        count = options.get("df", 0) - options.get("degree", 3) - bool(options.get("include_intercept")) + 2
    else:
        values, count = np.unique(values), options.get("df", 0) + (name == "cc")
    return np.quantile(values, np.linspace(0, 1, max(count, 2)))


def expand(name: str, values: np.ndarray, options: dict[str, Any], state: State) -> np.ndarray:
    """The columns of a basis, by formulaic. An empty `state` is filled in, in a form that JSON can hold."""
    from formulaic import transforms

    function = transforms.TRANSFORMS[name]
    working = dict(state)
    if name == "poly":
        working = {key: dict(enumerate(value)) for key, value in state.items()}
    else:
        options = {**options, "extrapolation": "extend"}
        if isinstance(state.get("constraints"), list):
            working["constraints"] = np.array(state["constraints"])
    try:
        result = function(values, **options, _state=working)
    except (ValueError, TypeError, IndexError) as error:
        raise PosterityError(f"{name}() cannot be built on this column: {error}") from None
    if not state:
        for key, value in working.items():
            state[key] = np.asarray([value[k] for k in sorted(value)] if name == "poly" else value).tolist()
    result = getattr(result, "__wrapped__", result)
    return np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)
