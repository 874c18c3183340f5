"""Which models to try, when the user gives only formulas and a few settings."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..models.base import Model
from ..models.catalog import entry
from ..tables import limits
from ..tables.errors import PosterityError
from ..tables.evaluation import States, evaluate
from ..tables.expressions import Expression
from ..tables.formula import Formula, parse_formula
from ..tables.functions import BASES
from ..tables.rows import Rows
from ..tables.source import Source
from ..tables.survey import learn_states
from ..tables.table import Table

_CLASSIFIERS = ("logistic", "lda", "qda", "naive-bayes")
_OWNERS = {"degree": "polynomial", "components": "mixture"}


def candidates(
    source: Source,
    formulas: Sequence[str],
    names: Sequence[str],
    settings: Mapping[str, Sequence[Any]],
    one: bool = False,
) -> dict[str, Model]:
    """Every formula under every named entry, at every value of the `settings` that the entry takes.

    Without names the response decides. Labels get all the classifiers, or with `one` just the first.
    """
    settings = {setting: values for setting, values in settings.items() if len(values)}
    models: dict[str, Model] = {}
    used: set[str] = set()
    for text in dict.fromkeys(formulas):
        formula = parse_formula(text, source.columns, source.resolve)
        chosen = (
            list(dict.fromkeys(name.lower() for name in names))
            or _implied(formula, source, settings)[: 1 if one else None]
        )
        if "degree" in settings:
            chosen = list(dict.fromkeys("polynomial" if name == "regression" else name for name in chosen))
        for name in chosen:
            accepted = {each.name for each in fields(entry(name).load())}
            taken = {setting: values for setting, values in settings.items() if setting in accepted}
            used |= taken.keys()
            for setting, owner in _OWNERS.items():
                if name == owner and setting not in taken:
                    raise PosterityError(f"The {name} model needs --{setting}, as in --{setting} 3.")
            for values in product(*taken.values()):
                shown = [f"{k} {v:g}" for k, v in zip(taken, values, strict=True) if len(taken[k]) > 1 or k in _OWNERS]
                label = [text] * (len(formulas) > 1) + [name] * (len(chosen) > 1 and name != "polynomial") + shown
                models[", ".join(label) or name] = entry(name).make(text, **dict(zip(taken, values, strict=True)))
                limits.require(len(models), limits.CANDIDATES, "models to compare", "Compare them in rounds.")
    for setting in settings.keys() - used:
        raise PosterityError(f"None of these models takes --{setting}. Leave it out, or see `posterity models`.")
    return models


def _implied(formula: Formula, source: Source, settings: Mapping[str, Any]) -> list[str]:
    if formula.response is None:
        if "components" in settings:
            return ["mixture"]
        return ["categorical" if all(_is_labels(factor, source) for factor in formula.factors) else "gaussian"]
    if "degree" in settings:
        return ["polynomial"]
    if not _is_labels(formula.response, source):
        return ["multilevel" if formula.groups else "regression"]
    plain = not formula.groups and formula.factors and all(len(term) <= 1 for term in formula.terms)
    plain = plain and not any(factor.function in BASES for factor in formula.factors)
    return list(_CLASSIFIERS[: None if plain else 1])


def _is_labels(expression: Expression, source: Source) -> bool:
    """Text, booleans and 0/1 are labels."""
    rows = Rows(source, expression.columns, expression.columns if expression.function == "C" else ())
    states = learn_states([expression], rows)
    return all(rows.map(partial(_chunk_is_labels, expression, states)))


def _chunk_is_labels(expression: Expression, states: States, table: Table) -> bool:
    values = evaluate(expression, table, states)
    return isinstance(values, pd.Categorical) or bool(np.isin(values, (0, 1)).all())
