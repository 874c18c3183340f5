"""Formula text to a response, terms and group terms. formulaic does the term algebra, on stand-in names only."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from . import limits
from .errors import PosterityError
from .expressions import Expression, column, parse_expression

Term = tuple[Expression, ...]  # The product of its factors; the intercept has none.

# formulaic forms every product before it removes repeats, so this bounds its work and not the design.
_MOST_PRODUCTS = 40 * limits.DESIGN_COLUMNS
# A sum of plain names needs no algebra. Importing formulaic would be a sixth of a small command's time.
_PLAIN_SUM = re.compile(r"\s*(?:{0}\s*~\s*)?(?:{0}|\.)(?:\s*\+\s*{0})*\s*".format(r"[A-Za-z_]\w*"), re.ASCII)
_GROUP = re.compile(r"(?:\+ )?\( ((?:[^()|]|\([^()|]*\))*) (\|\|?|\| \|) ([^()|]*) \)")


@dataclass(frozen=True)
class GroupTerm:
    """`(1 + x | g)`: terms whose weights vary over the levels of `by`. With `||` they vary independently."""

    terms: tuple[Term, ...]
    by: Term
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A parsed formula. One without `~` has no response."""

    text: str
    response: Expression | None
    terms: tuple[Term, ...]
    groups: tuple[GroupTerm, ...] = ()

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        """Each factor on the right, once, group terms included."""
        terms = [*self.terms, *(term for group in self.groups for term in (*group.terms, group.by))]
        return tuple(dict.fromkeys(factor for term in terms for factor in term))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the right side reads."""
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every column that it reads, the response's first."""
        return tuple(dict.fromkeys((*(self.response.columns if self.response else ()), *self.predictors)))

    @cached_property
    def labels(self) -> frozenset[str]:
        """The columns that it takes as labels whatever they hold: those in `C()`, and groupings."""
        wrapped = [factor for factor in self.factors if factor.function == "C"]
        return frozenset(name for f in (*wrapped, *(f for g in self.groups for f in g.by)) for name in f.columns)


def parse_formula(text: str, available: Sequence[str] = (), resolve: Callable[[str], str] = str) -> Formula:
    """Parse a formula. `.` stands for the `available` headers that the response and the groupings do not use."""
    if not isinstance(text, str):
        raise PosterityError(f"A formula is text such as 'y ~ x', not {type(text).__name__}.")
    limits.require(len(text), limits.FORMULA_LENGTH, "characters in the formula", "Write 'y ~ .' for all columns.")
    formula, has_dot = _parse(text, None)
    if not has_dot or not available:
        return formula
    taken = {resolve(name) for name in (formula.response.columns if formula.response else ())}
    taken |= {resolve(name) for group in formula.groups for factor in group.by for name in factor.columns}
    # A header that the formula also names keeps that spelling, so that `. - ID` removes the column `id`.
    spelled = {resolve(name): name for factor in _tokenise(text)[1] for name in factor.columns}
    dot = tuple(spelled.get(name, name) for name in available if name not in taken)
    limits.require(len(dot), limits.DESIGN_COLUMNS, "columns for '.'", "Name the columns that you want.")
    return _parse(text, dot)[0]


def _unreadable(text: str, reason: str) -> PosterityError:
    return PosterityError(f"The formula {text[:200]!r} cannot be used: {reason}")


def _tokenise(text: str) -> tuple[list[str], list[Expression]]:
    """The formula's tokens, with `f0`, `f1`, ... standing for the factors."""
    factors: dict[Expression, int] = {}
    tokens = []
    for word, kind in _words(text):
        if kind in ("name", "python") and word != ".":
            factor = column(word) if kind == "name" else parse_expression(word)
            if not factor.columns:
                raise _unreadable(text, f"{factor.text} uses no column.")
            tokens.append(f"f{factors.setdefault(factor, len(factors))}")
        else:
            tokens += re.findall(r"~|\|+|[^~|]+", word)
    return tokens, list(factors)


def _words(text: str) -> Iterator[tuple[str, str]]:
    """Each word or sign, with its kind as formulaic names it."""
    if _PLAIN_SUM.fullmatch(text):
        yield from ((word, "name" * word.isidentifier()) for word in re.findall(r"\w+|\S", text))
        return
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        yield from ((token.token, token.kind.value if token.kind else "") for token in tokenize(text))
    except FormulaicError as error:
        raise _unreadable(text, str(error).splitlines()[0]) from None


@lru_cache(maxsize=256)
def _parse(text: str, dot: tuple[str, ...] | None) -> tuple[Formula, bool]:
    tokens, factors = _tokenise(text)
    if not tokens or tokens[-1] == "~" or tokens.count("~") > 1:
        raise _unreadable(text, "write it as 'response ~ predictors', or 'response ~ 1' for no predictors.")
    response = None
    if "~" in tokens:
        left, tokens = tokens[: tokens.index("~")], tokens[tokens.index("~") + 1 :]
        if len(left) > 1 or (left and not left[0].startswith("f")):
            raise _unreadable(
                text,
                "the response must be one column or one call. Put arithmetic inside I(), as in I(y / 1000), "
                "and backticks around a header that holds spaces or signs, as in `speed km/h`.",
            )
        response = factors[int(left[0][1:])] if left else None
    if has_dot := "." in tokens:
        if dot == ():
            raise _unreadable(text, "'.' stands for the other columns, and the data have none.")
        numbers = {factor: number for number, factor in enumerate(factors)}
        # Until the headers are known, two made-up columns let the rest of the formula be checked.
        others = [numbers.setdefault(column(name), len(numbers)) for name in dot or (".", "..")]
        factors = list(numbers)
        spelled = " + ".join(f"f{number}" for number in others)
        spelled = spelled if _PLAIN_SUM.fullmatch(text) else f"( {spelled} )"
        tokens = [spelled if token == "." else token for token in tokens]
    right = " ".join(tokens)
    groups = tuple(
        GroupTerm(_terms(text, inside, factors), by, bar == "|")
        for inside, bar, grouping in _GROUP.findall(right)
        for by in _terms(text, f"0 + {grouping}", factors)
    )
    right = _GROUP.sub("", right).strip() or "1"
    if "|" in right:
        raise _unreadable(text, "a group term is written in brackets and added on, as in y ~ x + (1 | g).")
    formula = Formula(text, response, _terms(text, right, factors), groups)
    if response and any(factor.columns == response.columns for factor in formula.factors):
        raise _unreadable(text, f"the response {response.label!r} is also among the predictors. Remove it there.")
    return formula, has_dot


def _terms(text: str, right: str, factors: list[Expression]) -> tuple[Term, ...]:
    if re.fullmatch(r"f\d+( \+ f\d+)*", right):
        terms = [[], *([name] for name in dict.fromkeys(right.split(" + ")))]
    else:
        terms = _expanded(text, right)
    limits.require(len(terms), limits.DESIGN_COLUMNS, "terms in the formula", "Use fewer interactions.")
    return tuple(tuple(factors[int(name[1:])] for name in term if name != "1") for term in terms)


def _expanded(text: str, right: str) -> list[list[str]]:
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        _check_tree(text, DefaultFormulaParser().get_ast(right))
        parsed: Any = Parsed(right)
        return [[factor.expr for factor in term.factors] for term in parsed]
    except (FormulaicError, RecursionError) as error:
        reason = "two names stand side by side" if "Missing operator" in str(error) else "its syntax is off"
        raise _unreadable(
            text, f"{reason}. Join terms with + : or *, and put backticks around a header such as `speed km/h`."
        ) from None


def _check_tree(text: str, root: Any) -> None:
    """Refuse notation that would silently mean less than it says, or that expands past any usable design."""
    order, sizes = [root], {}
    for node in order:
        order.extend(getattr(node, "args", ()))
    for node in reversed(order):
        if not hasattr(node, "args"):
            sizes[id(node)] = 1
            continue
        symbol, counts = node.operator.symbol, [sizes[id(argument)] for argument in node.args]
        words = [getattr(argument, "token", None) for argument in node.args]
        numbers = [word for word in words if word and not word.startswith("f")]
        is_power = symbol in ("**", "^")
        if (is_power and counts[0] == 1) or (symbol in ("*", ":") and words[0] and words[0] == words[1]):
            raise _unreadable(
                text, "in a formula x^2, x**2 and x*x mean just x. Write I(x**2), or use Polynomial with a degree."
            )
        if is_power and words[1] and words[1].isdigit():
            size = counts[0] ** min(int(words[1][:3]), 64)
        elif is_power or any(word not in ("0", "1") or symbol not in "+-" for word in numbers):
            raise _unreadable(text, "put arithmetic inside I(), as in I(x / 1000), and backticks around odd headers.")
        else:
            size = {"*": counts[0] * counts[-1] + sum(counts), ":": counts[0] * counts[-1]}.get(symbol, sum(counts))
        limits.require(size, _MOST_PRODUCTS, "products in the formula's expansion", "Use fewer interactions.")
        sizes[id(node)] = size
