"""Whatever the user calls a table of probabilities, checked, as a `JointTable`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, listed
from ...tables.survey import label_text
from ..fit import Fit
from ..posterior import POINT_METHODS
from .joint import JointTable

_TOLERANCE = 1e-6  # Allows for single precision.
_FOR_OBSERVATIONS = "if they are observations, wrap them in po.info.observed()"


def joint(source: Any, names: Sequence[str] | None = None, *, normalise: bool = False) -> JointTable:
    """A joint table, from a fit of `Categorical` or from probabilities.

    Args:
        source: The fit; a frame with one variable down and one across; a Series with an index level for each variable;
            a dict from labels, or tuples of labels, to probabilities; or an array with an axis for each variable.
        names: What to call the variables. By default, the names of the axes, or else x, y and z.
        normalise: Divide counts or weights by their sum. Without it, they must sum to 1.
    """
    table = as_joint(source, "The table", normalise)
    if names is None:
        return table
    names = (names,) if isinstance(names, str) else tuple(names)
    if len(set(names)) != len(names) or len(names) != len(table.names):
        raise PosterityError(f"The table needs {len(table.names)} different names, one for each variable: {names!r}.")
    return replace(table, names=names)


def bayes(prior: Any, likelihood: Any) -> JointTable:
    """The product rule: the joint table of a cause and its effect. Its `.given(effect=...)` is Bayes' rule.

    `likelihood` is p(effect | cause): a frame with a row for each cause, or a dict of dicts with the causes outside.
    """
    cause = as_joint(prior, "The prior")
    if len(cause.names) > 1:
        raise PosterityError(f"The prior must be of one variable, not of {listed(cause.names)}.")
    given = _unchecked(likelihood, "The likelihood")
    if given.p.ndim != 2:
        raise PosterityError("The likelihood needs a row for each cause and a column for each effect.")
    if not (is_labelled(prior) or isinstance(prior, Fit)) and len(cause.p) == len(given.p):
        cause = replace(cause, levels=given.levels[:1])
    elif not is_labelled(likelihood) and len(cause.p) == len(given.p):
        given = replace(given, levels=(cause.levels[0], given.levels[1]))
    rows = given.p[_matched(cause, given, 0, "The prior", "the likelihood's rows")]
    for label, total in zip(cause.levels[0], rows.sum(axis=1), strict=True):
        if abs(total - 1) > _TOLERANCE:
            raise PosterityError(
                f"The likelihood's row {label!r} is unnormalised: it sums to {total:.7g}, not 1. "
                "Each row is the distribution of the effect under one cause."
            )
    first = cause.names[0] if given.names[0] == "x" else given.names[0]
    p = cause.p[:, None] * rows
    return joint(JointTable(given.names, (cause.levels[0], given.levels[1]), p / p.sum()), (first, given.names[1]))


def as_joint(source: Any, name: str, normalise: bool = False) -> JointTable:
    """`name` is what a message calls it."""
    if isinstance(source, JointTable):
        return source
    if isinstance(source, Fit):
        return _fitted(source)
    table = _unchecked(source, name)
    total = float(table.p.sum())
    if not total or (not normalise and abs(total - 1) > _TOLERANCE):
        raise PosterityError(
            f"{name} is unnormalised: its probabilities sum to {total:.7g}, not 1. "
            f"If they are counts, use po.probability.joint(counts, normalise=True); {_FOR_OBSERVATIONS}."
        )
    return replace(table, p=table.p / total)


def is_table(source: Any) -> bool:
    if isinstance(source, Fit):
        return source.posterior.target.kind == "mass"
    return is_labelled(source) or isinstance(source, list | tuple | np.ndarray)


def is_labelled(source: Any) -> bool:
    return isinstance(source, JointTable | Mapping | pd.Series | pd.DataFrame)


def aligned(p: Any, q: Any) -> tuple[JointTable, JointTable]:
    """Two tables with their cells in one order: by label where both have labels, or else by position."""
    first, second = as_joint(p, "p"), as_joint(q, "q")
    has_labels = all(is_labelled(each) or isinstance(each, Fit) for each in (p, q))
    if first.p.ndim != second.p.ndim or (not has_labels and first.p.shape != second.p.shape):
        raise PosterityError(
            f"p and q are misaligned: p has the shape {first.p.shape} and q {second.p.shape}. "
            "Give both a probability, 0 if need be, for the same outcomes."
        )
    if not has_labels:
        return first, second
    if set(first.names) == set(second.names):
        second = second.marginal(*first.names)
    order = [_matched(first, second, axis, "p", "q") for axis in range(first.p.ndim)]
    return first, replace(second, levels=first.levels, p=second.p[np.ix_(*order)])


def _matched(first: JointTable, second: JointTable, axis: int, one: str, other: str) -> list[int]:
    ours, theirs = (dict.fromkeys(map(label_text, table.levels[axis])) for table in (first, second))
    if odd := [label for label in (*ours, *theirs) if (label in ours) != (label in theirs)]:
        raise PosterityError(
            f"{one} and {other} are misaligned: only one of them has {listed(odd)}. "
            "Give both the same labels, with a probability of 0 if need be."
        )
    return second.positions(axis, first.levels[axis])


def _fitted(fit: Fit) -> JointTable:
    posterior: Any = fit.posterior
    if posterior.target.kind != "mass" or not hasattr(posterior, "levels"):
        raise NotAvailable("Only a fit of po.Categorical is a table. For another model, pass fit.predict(new).")
    strength = None if fit.method in POINT_METHODS else float(posterior.concentration.sum())
    return JointTable(tuple(posterior.names), tuple(posterior.levels), np.array(posterior.probabilities), strength)


def _unchecked(source: Any, name: str) -> JointTable:
    """With cells that are finite and not negative, whatever their sum."""
    if isinstance(source, Mapping):
        nested = source and all(isinstance(row, Mapping) for row in source.values())
        source = pd.Series({(a, b): v for a, row in source.items() for b, v in row.items()} if nested else dict(source))
    if isinstance(source, pd.DataFrame):
        if text := [column for column, values in source.items() if values.dtype.kind not in "fiub"]:
            raise PosterityError(
                f"{name} has labels in the column {text[0]!r}. Move labels to the index with set_index; "
                f"{_FOR_OBSERVATIONS}."
            )
        _refuse_repeats(source.columns, name)
        source = source.stack(list(range(source.columns.nlevels)))
    try:
        p = np.array(source, dtype=float)
    except (TypeError, ValueError):
        p = np.empty(())
    if not p.ndim or not p.size:
        raise PosterityError(f"{name} must hold probabilities, as in [0.2, 0.8]; {_FOR_OBSERVATIONS}.")
    names: list[Any] = [None] * p.ndim
    levels = [tuple(range(size)) for size in p.shape]
    if isinstance(source, pd.Series):
        _refuse_repeats(source.index, name)
        names = list(source.index.names)
        coded = [source.index.get_level_values(at).factorize(use_na_sentinel=False) for at in range(len(names))]
        levels, values = [tuple(labels.tolist()) for _, labels in coded], p
        limits.require(math.prod(map(len, levels)), limits.TABLE_CELLS, "cells in the table", "Merge some labels.")
        p = np.zeros([len(each) for each in levels])
        p[tuple(codes for codes, _ in coded)] = values
    for fault, cells in (("missing or infinite", ~np.isfinite(p)), ("negative", p < 0)):
        if cells.any():
            at = tuple(np.argwhere(cells)[0])
            place = listed(each[position] for each, position in zip(levels, at, strict=True))
            raise PosterityError(
                f"{name} has the {fault} probability {p[at]:g} at {place}. Correct it; {_FOR_OBSERVATIONS}."
            )
    defaults = "xyz" if p.ndim <= 3 else [f"x{axis + 1}" for axis in range(p.ndim)]
    names = [defaults[axis] if each is None else str(each) for axis, each in enumerate(names)]
    return JointTable(tuple(names if len(set(names)) == len(names) else defaults[: p.ndim]), tuple(levels), p)


def _refuse_repeats(labels: pd.Index, name: str) -> None:
    if labels.has_duplicates:
        raise PosterityError(f"{name} repeats the label {listed(labels[labels.duplicated()][:1])}. Give each once.")
