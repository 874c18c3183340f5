"""A numeric response such as `log(y)`, as y itself and the invertible steps that transform it."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from . import functions
from .errors import PosterityError
from .evaluation import States, numbers_of
from .expressions import Expression, of_node, parse_expression
from .table import Table

# ("affine", a, b) is a y + b; ("power", p, 0) is y ** p on y >= 0; "log" and "exp" take no numbers.
Step = tuple[str, float, float]

_LOG: Step = ("log", 0.0, 0.0)
_CALLS: dict[str | None, tuple[Step, ...]] = {
    "I": (),
    "log": (_LOG,),
    "log2": (_LOG, ("affine", 1 / math.log(2), 0.0)),
    "log10": (_LOG, ("affine", 1 / math.log(10), 0.0)),
    "log1p": (("affine", 1.0, 1.0), _LOG),
    "exp": (("exp", 0.0, 0.0),),
    "sqrt": (("power", 0.5, 0.0),),
    "square": (("power", 2.0, 0.0),),
}


@dataclass(frozen=True)
class Response:
    """The model describes t = steps(y); predictions and scores are about y.

    Where the written response cannot be undone, such as `abs(y)` or `I(a / b)`, that whole quantity is y.
    """

    text: str = "y"
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, expression: Expression, states: States) -> "Response":
        steps: tuple[Step, ...] = ()
        while (peeled := _peel(expression, states)) is not None:
            expression, steps = peeled[0], peeled[1] + steps
        return cls(expression.text, steps)

    @property
    def expression(self) -> Expression:
        return parse_expression(self.text)

    def observed(self, table: Table, states: States) -> np.ndarray:
        """y, checked to lie where the transform is one-to-one."""
        values = numbers_of(self.expression, table, states)
        if self.steps and (bad := np.flatnonzero(~np.isfinite(self.forward(values)) & ~np.isnan(values))).size:
            raise PosterityError(
                f"The response's transform is undefined in {table.where(bad[0])}, where {self.expression.label!r} is "
                f"{values[bad[0]]:g}. Correct or remove such rows, or choose another transform."
            )
        return values

    def forward(self, y: np.ndarray) -> np.ndarray:
        """t, or NaN where y is outside the transform's domain."""
        return self._through(y)[0]

    def log_jacobian(self, y: np.ndarray) -> np.ndarray | float:
        """ln |dt/dy|, which turns a log density of t into one of y."""
        return self._through(y)[1]

    @property
    def increasing(self) -> bool:
        return sum(a < 0 for _, a, _ in self.steps) % 2 == 0

    def inverse(self, t: np.ndarray) -> np.ndarray:
        """y. A t that no y produces, such as a negative root, goes to the nearest end of y's range."""
        with np.errstate(divide="ignore", over="ignore"):
            for kind, a, b in reversed(self.steps):
                if kind == "affine":
                    t = (t - b) / a
                elif kind == "log":
                    t = np.exp(t)
                else:
                    t = np.log(np.maximum(t, 0)) if kind == "exp" else np.maximum(t, 0) ** (1 / a)
        return t

    def _through(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        slope: np.ndarray | float = 0.0
        with np.errstate(all="ignore"):
            for kind, a, b in self.steps:
                if kind == "affine":
                    y, slope = a * y + b, slope + np.full(np.shape(y), math.log(abs(a)))
                elif kind == "log":
                    y = np.log(y)
                    slope = slope - y
                elif kind == "exp":
                    y, slope = np.exp(y), slope + y
                else:
                    y, slope = np.where(y >= 0, y**a, np.nan), slope + math.log(abs(a)) + (a - 1) * np.log(y)
        return y, slope


def _constant(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.UnaryOp(ast.USub(), operand) if (number := _constant(operand)) is not None:
            return -number
        case ast.BinOp(left, ast.Div(), right) if (top := _constant(left)) is not None and (bottom := _constant(right)):
            return top / bottom
    return None


def _peel(expression: Expression, states: States) -> tuple[Expression, tuple[Step, ...]] | None:
    """Split off the outermost operation, if it can be undone."""
    if expression.function in _CALLS:
        return expression.argument, _CALLS[expression.function]
    if expression.function in functions.SCALINGS:
        state = states[expression.text]
        return expression.argument, (("affine", 1 / state["sd"], -state["mean"] / state["sd"]),)
    steps: dict[type, tuple[Step, ...]] = {}
    match expression.node:
        case ast.UnaryOp(ast.USub(), inner):
            return of_node(inner), (("affine", -1.0, 0.0),)
        case ast.BinOp(inner, op, right) if c := _constant(right):
            steps = {ast.Add: (("affine", 1, c),), ast.Sub: (("affine", 1, -c),), ast.Pow: (("power", c, 0),)}
            steps |= {ast.Mult: (("affine", c, 0),), ast.Div: (("affine", 1 / c, 0),)}
        case ast.BinOp(left, op, inner) if c := _constant(left):
            steps = {ast.Add: (("affine", 1, c),), ast.Sub: (("affine", -1, c),), ast.Mult: (("affine", c, 0),)}
            steps |= {ast.Div: (("power", -1, 0), ("affine", c, 0))}
    return (of_node(inner), steps[type(op)]) if steps and type(op) in steps else None
