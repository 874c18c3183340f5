"""Checked expressions to arrays."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from . import functions
from .errors import PosterityError
from .expressions import Expression, function_name, unquoted
from .table import Table

Label = str | int | float | bool
type Values = np.ndarray | pd.Categorical
States = Mapping[str, functions.State]

_APPLY: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and, ast.And: np.logical_and, ast.BitOr: np.logical_or, ast.Or: np.logical_or,
    ast.Not: np.logical_not, ast.Invert: np.logical_not,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


def label_text(label: Any) -> str:
    """The text by which labels are matched and shown, so that 1, 1.0 and "1" are one level."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def plain_label(label: Any) -> Label:
    """A label as JSON can hold it. Whole floats are integers that a gap turned into floats."""
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, str | int | float) else str(label)


def values_of(table: Table, name: str) -> Values:
    """A selected column as floats with NaN for a gap, or as labels. Dates count days from 1970."""
    values = table.arrays[name]
    if isinstance(values, pd.Categorical):
        return values
    if values.dtype.kind == "M":
        return (np.asarray(values) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return (
        np.asarray(values, dtype=float) if isinstance(values, np.ndarray) else values.to_numpy(float, na_value=np.nan)
    )


def labels_of(expression: Expression, table: Table, states: States) -> pd.Categorical:
    """An expression's values as labels, whatever their type."""
    inner = expression.argument if expression.function == "C" else expression
    if isinstance(inner.node, ast.Name):
        if isinstance(labels := table.arrays[inner.label], pd.Categorical):
            return labels
        series = table.frame[inner.label]
        return pd.Categorical(series.astype(str) if series.dtype.kind == "M" else series)
    return pd.Categorical(evaluate(inner, table, states))


def evaluate(expression: Expression, table: Table, states: States) -> Values:
    """Labels, a vector, or a matrix for a basis. A row with a gap in its columns gives a gap; no other row may."""
    if expression.function == "C":
        return labels_of(expression, table, states)
    if isinstance(expression.node, ast.Name):
        return values_of(table, expression.label)
    if expression.function in functions.BASES:
        inputs = numbers_of(expression.argument, table, states)
        state = states[expression.text]
        return functions.expand(expression.function, inputs, expression.options, state)
    with np.errstate(all="ignore"):
        values = _Evaluator(expression, table, states).number(expression.node)
    values = np.broadcast_to(values, len(table)).astype(float)
    gaps = np.any([pd.isna(table.arrays[name]) for name in expression.columns], axis=0)
    values[gaps] = np.nan
    if (bad := np.flatnonzero(~np.isfinite(values) & ~gaps)).size:
        cells = ", ".join(f"{name!r} is {table.frame[name].iloc[bad[0]]}" for name in expression.columns)
        others = f" (and in {bad.size - 1:,} more)" if bad.size > 1 else ""
        raise PosterityError(
            f"{expression.text} is not a finite number in {table.where(bad[0])}, where {cells}{others}. "
            "Correct or remove such rows, or choose a transform that is defined for them."
        )
    return values


def numbers_of(expression: Expression, table: Table, states: States) -> np.ndarray:
    """An expression's values, which must be numbers."""
    return _as_numbers(evaluate(expression, table, states), expression.label, table)


def _as_numbers(values: Any, label: str, table: Table) -> np.ndarray:
    if isinstance(values, str):
        raise PosterityError(f"The text {values!r} stands where the formula needs a number. Use backticks for headers.")
    if not isinstance(values, pd.Categorical):
        return np.asarray(values, dtype=float)
    numbers = pd.to_numeric(np.asarray(values.categories, dtype=object), errors="coerce")
    words = np.append(np.isnan(numbers), False)[values.codes]
    if words.any():
        first = int(words.argmax())
        raise PosterityError(
            f"{label!r} must hold numbers here, but {table.where(first)} has the text {str(values[first])[:40]!r}. "
            "Correct the cell, or use a model or term that takes labels."
        )
    return np.append(numbers, np.nan)[values.codes]


class _Evaluator:
    def __init__(self, expression: Expression, table: Table, states: States) -> None:
        self.expression, self.table, self.states = expression, table, states

    def number(self, node: ast.expr) -> np.ndarray:
        label = unquoted(node.id) if isinstance(node, ast.Name) else self.expression.text
        return _as_numbers(self.value(node), label, self.table)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(spelling):
                return values_of(self.table, unquoted(spelling))
            case ast.Constant(constant):
                return constant
            case ast.BinOp(left, op, right):
                return _APPLY[type(op)](self.number(left), self.number(right))
            case ast.UnaryOp(op, operand):
                return _APPLY[type(op)](self.number(operand))
            case ast.BoolOp(op, values):
                return reduce(_APPLY[type(op)], map(self.number, values))
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.List(members)]):
                matches = (self.compare(left, ast.Eq(), member) for member in members)
                return np.any(list(matches), axis=0) ^ isinstance(op, ast.NotIn)
            case ast.Compare(left, ops, others):
                return reduce(np.logical_and, map(self.compare, [left, *others], ops, others))
        assert isinstance(node, ast.Call)
        name, arguments = function_name(node), [self.number(argument) for argument in node.args]
        if name in functions.SCALINGS:
            state = self.states[ast.unparse(node)]
            return (arguments[0] - state["mean"]) / state["sd"]
        return arguments[0] if name == "I" else functions.ROW_WISE[name][0](*arguments)

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> np.ndarray:
        sides = self.value(left), self.value(right)
        if isinstance(op, ast.Eq | ast.NotEq) and all(isinstance(side, str | pd.Categorical) for side in sides):
            return _APPLY[type(op)](*(np.asarray(side, dtype=object) for side in sides))
        return _APPLY[type(op)](self.number(left), self.number(right))
