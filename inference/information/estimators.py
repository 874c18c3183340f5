"""Entropy, mutual information and KL divergence from observations: discrete, continuous or mixed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from ...tables.errors import PosterityError
from ...tables.survey import label_text
from . import neighbours
from .counts import counted_error, counted_information
from .observations import Column, fused

type Columns = Sequence[Column]


@dataclass(frozen=True)
class Shared:
    """Mutual information, its uncertainty, and the entropy that it cannot exceed."""

    value: float
    error: float
    most: float


def shared(x: Columns, y: Columns, adjust: bool = True, with_error: bool = False) -> Shared:
    """Mutual information. It depends only on the order and the ties within each column."""
    x, y = ([each for each in side if each.levels > 1] for side in (x, y))
    if not x or not y:
        return Shared(0.0, 0.0, 0.0)
    x, y = ([fused(side)] if all(each.is_discrete for each in side) else side for side in (x, y))
    if len(x) == len(y) == 1 and not (x[0].is_discrete and y[0].is_discrete):
        x, y = _canonical(x[0], y[0])
    first, second = fused(x), fused(y)
    most, count = min(first.entropy, second.entropy), len(first)
    classes = [len(side) == 1 and side[0].is_discrete for side in (x, y)]
    if all(classes) or _is_recoding(first, second):
        value = counted_information(first, second, adjust)
        return Shared(value, counted_error(first, second, value) if with_error else math.nan, most)
    ranks = np.column_stack(neighbours.untied_ranks([*x, *y]))
    left, right = ranks[:, : len(x)], ranks[:, len(x) :]
    if any(classes):
        terms = neighbours.with_classes(right, first) if classes[0] else neighbours.with_classes(left, second)
    else:
        terms = neighbours.between_numbers(left, right)
    # Neighbouring rows share terms, which in simulations adds about half to the variance of their mean. The last part
    # keeps a few rows that happen to agree from passing for certainty.
    error = math.sqrt((1.5 * terms.var() + 4 / count) / count)
    value = float(terms.mean())
    if not any(classes) and len(x) == len(y) == 1:
        value = neighbours.steadied(value, left[:, 0], right[:, 0])
    return Shared(min(max(float(value), 0.0), most), error, most)


def is_counted(column: Column) -> bool:
    """Whether its entropy is of probabilities, as for labels and counts, and not of a density."""
    if column.is_discrete or column.declared_discrete is False:
        return column.is_discrete
    return bool(np.all(column.values == np.round(column.values))) and column.levels <= len(column) / 2


def sample_entropy(columns: Columns) -> float:
    """Of the frequencies of discrete columns, of the density of continuous ones, and of both together."""
    labels, numbers = [c for c in columns if is_counted(c)], [c for c in columns if not is_counted(c)]
    total = (fused(labels).entropy if labels else 0.0) + (differential(numbers) if numbers else 0.0)
    return total - (shared([replace(c, declared_discrete=True) for c in labels], numbers).value if numbers else 0.0)


def differential(columns: Columns) -> float:
    if not all(column.is_ordered for column in columns):
        raise PosterityError("Labels have no density, and so no differential entropy. Use entropy() for them.")
    return float(neighbours.entropy_terms(columns).mean())


def sample_divergence(p: Columns, q: Columns) -> float:
    """KL(p || q), from a sample of each."""
    if len(p) != len(q) or any(a.is_ordered != b.is_ordered for a, b in zip(p, q, strict=True)):
        raise PosterityError("p and q are misaligned: give the same columns of each, with labels against labels.")
    pooled, count = [_pooled(a, b) for a, b in zip(p, q, strict=True)], len(p[0])
    if all(column.is_discrete for column in pooled):
        both = fused(pooled)
        shares = [np.bincount(part, minlength=both.levels) / len(part) for part in np.split(both.codes, [count])]
        return float(rel_entr(*shares).sum())
    if count < 2:
        raise PosterityError("One observation of p is too few to estimate a divergence from.")
    ranks = np.column_stack(neighbours.untied_ranks([*pooled, Column.of_numbers(np.arange(len(pooled[0])) < count)]))
    return max(float(neighbours.divergence_terms(ranks[:, :-1], count).mean()), 0.0)


def _pooled(first: Column, second: Column) -> Column:
    if first.is_ordered:
        values = np.concatenate([first.values[first.codes], second.values[second.codes]])
        return Column.of_numbers(values, first.declared_discrete)
    texts = [np.array([label_text(value) for value in each.values], object)[each.codes] for each in (first, second)]
    return Column.of(pd.Categorical(np.concatenate(texts)))


def _is_recoding(x: Column, y: Column) -> bool:
    """Whether both repeat their values and one is a function of the other, which counting then measures exactly."""
    return max(x.levels, y.levels) <= len(x) / 2 and fused([x, y]).levels == max(x.levels, y.levels)


def _canonical(x: Column, y: Column) -> tuple[list[Column], list[Column]]:
    """One arrangement for a pair, its swap and its mirror images, so that all of them break their ties alike."""
    if x.levels == y.levels == len(x):
        return [x], [y]
    x, y = (each.reversed() if each.counts.tobytes() < each.counts[::-1].tobytes() else each for each in (x, y))
    x, y = sorted((x, y), key=lambda each: (each.is_discrete, -each.levels, each.counts.tobytes()))
    if (x.codes - x.codes.mean()) @ (y.codes - y.codes.mean()) < 0:
        x, y = (x, y.reversed()) if np.array_equal(y.counts, y.counts[::-1]) else (x.reversed(), y)
    return [x], [y]
