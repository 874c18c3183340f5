"""One factor of a formula, such as `log(x + 1)`: parsed and checked against a closed grammar, never run as Python."""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from . import functions, limits
from .errors import PosterityError, choices

_WORD = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)|(\^)""")
_GRAMMAR_WORDS = {"and", "or", "not", "in", "True", "False", "None"}
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.USub, ast.UAdd, ast.Not, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_ACROSS_ROWS = {"mean", "std", "var", "median", "min", "max", "sum", "nanmean", "nanstd", "average", "quantile"}
_DEEPEST = 100


@dataclass(frozen=True)
class Expression:
    """A checked expression. `text` is its canonical spelling, which parses back to it.

    In `node`, a `Name` holds a column as a formula spells it, and a call's options are literals.
    """

    text: str
    node: ast.expr = field(compare=False, repr=False)

    @cached_property
    def label(self) -> str:
        """The name that results show: a bare column goes without its backticks."""
        return unquoted(self.text) if isinstance(self.node, ast.Name) else self.text

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        names = (unquoted(node.id) for node in _walk(self.node) if isinstance(node, ast.Name))
        return tuple(dict.fromkeys(names))

    @cached_property
    def function(self) -> str | None:
        """The outermost function, if it is a call."""
        return function_name(self.node) if isinstance(self.node, ast.Call) else None

    @cached_property
    def options(self) -> dict[str, Any]:
        """The literal options of the outermost call."""
        return call_options(self.node) if isinstance(self.node, ast.Call) else {}

    @property
    def argument(self) -> "Expression":
        """The first argument of the outermost call."""
        assert isinstance(self.node, ast.Call)
        return of_node(self.node.args[0])

    def learnt_calls(self) -> list["Expression"]:
        """The calls in it that learn from the training rows, innermost first."""
        calls = [node for node in _walk(self.node) if isinstance(node, ast.Call)]
        learnt = functions.SCALINGS.keys() | functions.BASES.keys()
        return [of_node(call) for call in reversed(calls) if function_name(call) in learnt]

    @property
    def powers(self) -> dict["Expression", int]:
        """The expression as a product of whole powers: `I(x**2 * z)` is {x: 2, z: 1}."""
        match self.node:
            case ast.Call() if self.function == "I":
                return self.argument.powers
            case ast.BinOp(left, ast.Mult(), right) if of_node(left).columns and of_node(right).columns:
                return Counter(of_node(left).powers) + Counter(of_node(right).powers)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if 1 <= power <= limits.DEGREE:
                return {atom: count * power for atom, count in of_node(base).powers.items()}
        return {self: 1}


def quoted(column: str) -> str:
    """A header as a formula spells it."""
    plain = column.isidentifier() and not keyword.iskeyword(column)
    return column if plain else f"Q({column!r})" if "`" in column else f"`{column}`"


def unquoted(spelling: str) -> str:
    """The header that `quoted` spelled."""
    return ast.literal_eval(spelling[1:]) if spelling.startswith("Q(") else spelling.strip("`")


@lru_cache(maxsize=2 * limits.DESIGN_COLUMNS)
def column(name: str) -> Expression:
    """The expression that is just one column."""
    return Expression(quoted(name), ast.Name(quoted(name)))


def of_node(node: ast.expr) -> Expression:
    """A part of a checked expression, as an expression."""
    return Expression(ast.unparse(node), node)


def function_name(call: ast.Call) -> str:
    """The function of a checked call, without any `np.`."""
    assert isinstance(call.func, ast.Name)
    return call.func.id.removeprefix("np.").removeprefix("numpy.")


def call_options(call: ast.Call) -> dict[str, Any]:
    """The literal options of a checked call."""
    options = {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    names = functions.OPTIONS.get(function_name(call), ())
    return options | {name: ast.literal_eval(value) for name, value in zip(names, call.args[1:], strict=False)}


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """Check `text` against the grammar: columns, numbers, arithmetic, comparisons and the listed functions."""
    words: list[str] = []

    def hide(match: re.Match[str]) -> str:
        # Headers such as `class` or `Sepal.Length` are not Python names, so Python's parser sees stand-ins.
        string, backticked, word, caret = match.groups()
        if string or caret or word in _GRAMMAR_WORDS:
            return "**" if caret else match.group()
        words.append(word if backticked is None else backticked)
        return f"_{len(words) - 1}"

    try:
        tree = ast.parse(_WORD.sub(hide, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise PosterityError(
            f"{text[:100]!r} in the formula cannot be read. Check its brackets, and put backticks "
            "around a header that holds spaces or signs, as in `speed km/h`."
        ) from None
    return of_node(_Checker(text, words).check(tree, 0))


def _walk(node: ast.expr) -> Iterator[ast.expr]:
    """Parents before children, leaving out function names and options."""
    yield node
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield from _walk(child)


@dataclass
class _Checker:
    """Rebuilds a parsed tree from allowed parts only."""

    text: str
    words: list[str]

    def refuse(self, reason: str) -> PosterityError:
        return PosterityError(f"{self.text[:100]!r} is not allowed in a formula: {reason}")

    def word(self, stand_in: str) -> str:
        if not re.fullmatch(r"_\d+", stand_in) or int(stand_in[1:]) >= len(self.words):
            raise self.refuse("a name in it cannot be read. Put backticks around the whole header.")
        return self.words[int(stand_in[1:])]

    def check(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > _DEEPEST:
            raise self.refuse(f"it nests more than {_DEEPEST} deep. Compute it as a column of the data.")
        depth += 1
        match node:
            case ast.Name(stand_in) if self.word(stand_in) in ("np.pi", "numpy.pi"):
                return ast.Constant(3.141592653589793)
            case ast.Name(stand_in):
                return column(self.word(stand_in)).node
            case ast.Constant(value) if isinstance(value, str) or (isinstance(value, int | float) and value < 1e308):
                return ast.Constant(value)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return ast.BinOp(self.check(left, depth), op, self.check(right, depth))
            case ast.UnaryOp(op, operand):
                return ast.UnaryOp(op, self.check(operand, depth))
            case ast.BoolOp(op, values):
                return ast.BoolOp(op, [self.check(value, depth) for value in values])
            case ast.Compare(left, [ast.In() | ast.NotIn()] as ops, [ast.List() | ast.Tuple() as members]):
                return ast.Compare(self.check(left, depth), ops, [self.literal(members)])
            case ast.Compare(left, ops, others) if all(isinstance(op, _OPERATORS[:-2]) for op in ops):
                return ast.Compare(self.check(left, depth), ops, [self.check(other, depth) for other in others])
            case ast.Call(ast.Name(stand_in)):
                return self.call(self.word(stand_in), node, depth)
        raise self.refuse("only columns, numbers, arithmetic, comparisons and the listed functions are.")

    def literal(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant(None | int() | float() | str()) | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
                return node
            case ast.List(items) | ast.Tuple(items) if not any(isinstance(i, ast.List | ast.Tuple) for i in items):
                return ast.List([self.literal(item) for item in items])
            case ast.Call(ast.Name(name), args, options) if self.word(name) in ("contr.treatment", "Treatment"):
                if len(values := [*args, *(option.value for option in options)]) == 1:
                    return self.literal(values[0])
        raise self.refuse("a function's options must be plain numbers, quoted text or lists of them.")

    def call(self, spelling: str, node: ast.Call, depth: int) -> ast.expr:
        name = spelling.removeprefix("np.").removeprefix("numpy.")
        if name.rsplit(".", 1)[-1] in _ACROSS_ROWS:
            raise self.refuse(
                "it would make each row's prediction depend on the other rows passed with it. "
                "Use center(x) or scale(x), which remember the training rows, or write the number itself."
            )
        if name not in functions.NAMES:
            raise self.refuse(f"there is no function {name[:40]!r}. {choices(name, functions.NAMES)}")
        if name == "Q":
            match node:
                case ast.Call(_, [ast.Constant(str(header))], []):
                    return column(header).node
            raise self.refuse('Q takes one quoted header, as in Q("speed km/h").')
        if name not in functions.OPTIONS:
            count = functions.ROW_WISE[name][1] if name != "I" else 1
            if len(node.args) != count or node.keywords:
                raise self.refuse(f"{name}() takes {count} argument{'s' * (count > 1)} and no options.")
            return ast.Call(ast.Name(spelling), [self.check(argument, depth) for argument in node.args], [])
        if depth > 1 and name not in functions.SCALINGS:
            raise self.refuse(f"{name}() makes several columns, so it must be outermost. Combine it with : or *.")
        allowed = functions.OPTIONS[name]
        options = [ast.keyword(self.word(option.arg or ""), self.literal(option.value)) for option in node.keywords]
        if not 1 <= len(node.args) <= len(allowed) + 1 or any(option.arg not in allowed for option in options):
            raise self.refuse(f"{name}() takes a column and then {', '.join(allowed) or 'nothing else'}.")
        arguments = [self.check(node.args[0], depth), *map(self.literal, node.args[1:])]
        call = ast.Call(ast.Name(spelling), arguments, options)
        functions.check_options(name, call_options(call))
        return call
