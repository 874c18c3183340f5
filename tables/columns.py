"""Terms to the columns of a design: polynomial expansion, the coding of labels, and names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement, product
from math import comb, prod
from typing import Any

import pandas as pd

from . import functions, limits
from .errors import PosterityError
from .expressions import Expression
from .formula import Term
from .survey import Input, label_text

Atom = tuple[int, int]  # An input's position, and one of its parts.
Monomial = tuple[tuple[int, int, int], ...]  # Sorted (input, part, power); the constant is ().
_Product = tuple[tuple[Expression, int], ...]  # Factors and their powers.


@dataclass(frozen=True)
class Column:
    """One basis function: its name, the term that it belongs to, and the product of atoms that it is."""

    name: str
    term: str
    monomial: Monomial


def polynomial_terms(inputs: int, degree: int) -> int:
    """The number of monomials in `inputs` variables of total degree at most `degree`, the constant included."""
    return comb(inputs + degree, degree)


def columns_of(terms: Sequence[Term], inputs: Mapping[Expression, Input], degree: int | None) -> tuple[Column, ...]:
    """The design's columns in order. With a `degree`, numeric factors give all their monomials up to it."""
    products = [tuple((factor, 1) for factor in term) for term in terms]
    if degree is not None:
        products = _expanded(terms, inputs, degree)
    spanning = frozenset(factor for term in terms for factor in term if _spans_constant(factor, inputs))
    coded = _coded(tuple(products), spanning)
    count = sum(prod(_width(f, inputs) - reduced for f, _, reduced in factors) for _, factors in coded)
    for factor in spanning:
        remedy = "If it is an identifier, leave it out; if it is a grouping, write it as (1 | column)."
        limits.require(_width(factor, inputs), limits.LEVELS, f"levels in {factor.label!r}", remedy)
    limits.require(count, limits.DESIGN_COLUMNS, "columns in the design", "Use fewer terms, levels or interactions.")
    positions = {expression: position for position, expression in enumerate(inputs)}
    columns = []
    for term, factors in coded:
        # The first factor varies fastest, as in R and formulaic.
        choices = [range(reduced, _width(factor, inputs)) for factor, _, reduced in reversed(factors)]
        for parts in product(*choices):
            powers: Counter[Atom] = Counter()
            names = []
            for (factor, power, reduced), part in zip(factors, reversed(parts), strict=True):
                names.append(_name(factor, power, part, reduced, inputs))
                for atom, times in factor.powers.items():
                    powers[positions[atom], part] += times * power
            monomial = tuple(sorted((*atom, power) for atom, power in powers.items()))
            columns.append(Column(":".join(names) or "Intercept", term, monomial))
    return tuple(columns)


def _is_number(factor: Expression, inputs: Mapping[Expression, Input]) -> bool:
    atoms = [inputs[atom] for atom in factor.powers]
    if factor not in inputs and (text := [atom.label for atom in atoms if atom.levels is not None]):
        raise PosterityError(f"{factor.text} needs numbers, but {text[0]!r} holds labels. Use it outside I().")
    return all(atom.levels is None for atom in atoms) and factor.function not in functions.BASES


def _width(factor: Expression, inputs: Mapping[Expression, Input]) -> int:
    return 1 if _is_number(factor, inputs) else len(inputs[factor].means)


def _spans_constant(factor: Expression, inputs: Mapping[Expression, Input]) -> bool:
    if _is_number(factor, inputs):
        return False
    return inputs[factor].levels is not None or functions.spans_constant(str(factor.function), factor.options)


def _name(factor: Expression, power: int, part: int, reduced: bool, inputs: Mapping[Expression, Input]) -> str:
    if _is_number(factor, inputs):
        return _powered(factor, power)
    if (levels := inputs[factor].levels) is None:
        return f"{factor.label}[{part + 1}]"
    return f"{factor.label}[{'T.' * reduced}{label_text(levels[part])}]"


def _powered(factor: Expression, power: int) -> str:
    return factor.label if power == 1 else f"{factor.label}^{power}"


def _expanded(terms: Sequence[Term], inputs: Mapping[Expression, Input], degree: int) -> list[_Product]:
    """Labels are not raised to powers: `x + g` shifts the curve by level, and `x * g` gives each level its own."""
    numbers: dict[Term, dict[Expression, None]] = {}
    for term in terms:
        labels = tuple(factor for factor in term if not _is_number(factor, inputs))
        numbers.setdefault(labels, {}).update(dict.fromkeys(factor for factor in term if factor not in labels))
    count = sum(polynomial_terms(len(factors), degree) for factors in numbers.values())
    limits.require(count, limits.DESIGN_COLUMNS, "terms in the polynomial", "Use a lower degree or fewer inputs.")
    return [
        (*Counter(monomial).items(), *((label, 1) for label in labels))
        for labels, factors in numbers.items()
        for order in range(0 if labels in terms else 1, degree + 1)
        for monomial in combinations_with_replacement(factors, order)
    ]


@lru_cache(maxsize=256)
def _coded(
    products: tuple[_Product, ...], spanning: frozenset[Expression]
) -> list[tuple[str, list[tuple[Expression, int, bool]]]]:
    """Each term's name and factors, and which of them drop their first level to keep the design of full rank.

    formulaic decides that, on a two-row stand-in for the data.
    """

    def numeric(term: _Product) -> frozenset[tuple[Expression, int]]:
        return frozenset(item for item in term if item[0] not in spanning)

    crossed = {numeric(term) for term in products if len(numeric(term)) < len(term)}
    involved = [term for term in products if numeric(term) in crossed]
    scoped = {term: [[(*item, False) for item in term]] for term in products}
    if involved:
        from formulaic import Formula

        items = list(dict.fromkeys(item for term in involved for item in term))
        names = {item: f"f{number}" for number, item in enumerate(items)}
        frame = pd.DataFrame({names[i]: pd.Categorical(["a", "b"]) if i[0] in spanning else [1.0, 2.0] for i in items})
        formula: Any = Formula([":".join(names[item] for item in term) or "1" for term in involved], _ordering="none")
        for term, found in zip(involved, formula.get_model_matrix(frame, context={}).model_spec.structure, strict=True):
            scoped[term] = [
                [(*items[int(factor.factor.expr[1:])], factor.reduced) for factor in part.factors]
                for part in found.scoped_terms
            ]
    return [
        (":".join(_powered(*item) for item in term) or "Intercept", factors)
        for term, parts in scoped.items()
        for factors in parts
    ]
