"""The model as equations, its priors, and its PyMC code."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ...inference.fit import Fit
from ...models.base import Model
from ...tables.design import Design
from ...tables.errors import NotAvailable
from ...tables.survey import label_text
from ..blocks import Block, Code, Grid, Heading, Note, Section, printable
from ..listing import pymc_code
from ..subject import Subject, model_kind, model_name
from ..tabulate import cut_note, ends, folded, joined

_MOST_PRIORS = 40
_MOST_TERMS = 12
_LINEAR = "w' phi(x)"
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def sections(subject: Subject) -> Iterator[Section]:
    fit = subject.fit
    name = printable(model_name(fit), 400)
    alias = "" if repr(subject.name) in name else f", {subject.name},"  # A formula may serve as the name.
    which = f"The recommended model{alias} is" if subject.comparison else "The model is"
    blocks: list[Block] = [f"{which} {name if isinstance(fit.model, Model) else 'a' + name[1:]}. {fit.posterior.route}"]
    if classes := fit.posterior.target.classes:
        blocks.append(f"The classes are {joined(map(label_text, classes), most=20)}.")
    if isinstance(fit.model, Model) and fit.model.equations:
        blocks.append(Code("\n".join(_equations(fit.model, subject.design)), "equations"))
    elif model_kind(fit) == "PyMC":
        blocks.append(
            Code("\n".join(printable(line, 300) for line in fit.model.str_repr().split("\n")[:40]), "equations")
        )
    blocks += _priors(fit)
    if isinstance(fit.model, Model):
        try:
            blocks += [Heading("In PyMC"), Code(pymc_code(subject))]
        except NotAvailable as reason:
            blocks.append(Note(str(reason)))
        if subject.is_updated:
            blocks.append(Note("This fit kept the basis and priors of its first rows. The code learns them afresh."))
    yield Section("Model", blocks)


def _equations(model: Model, design: Design | None) -> list[str]:
    """The model's own equations, with this formula's terms in the place of the general basis."""
    lines = list(model.equations)
    if design is None:
        return lines
    terms = [printable(column.name, 60) if column.monomial else "" for column in design.columns]
    if any(_LINEAR in line for line in lines):
        first = int(not design.has_intercept)
        products = [
            f"w{str(k).translate(_SUBSCRIPTS)} · {term}".removesuffix(" · ") for k, term in enumerate(terms, first)
        ]
        total = " + ".join(_abridged(products))
        lines = [line.replace(f"= {_LINEAR}", "= \0").replace(_LINEAR, "(\0)").replace("\0", total) for line in lines]
    elif any("phi(x)" in line for line in lines):
        lines.append(f"phi(x) = ({', '.join(_abridged([term or '1' for term in terms]))})")
    if design.outcome:
        lines = [
            f"{printable(design.outcome.label, 80)}{line[1:]}" if line.startswith("t ~") else line for line in lines
        ]
    return lines


def _abridged(terms: list[str]) -> list[str]:
    return terms if len(terms) <= _MOST_TERMS else [*terms[: _MOST_TERMS - 2], "…", terms[-1]]


def _priors(fit: Fit) -> list[Block]:
    if fit.method == "ml":
        return [Note("Maximum likelihood uses no priors.")]
    priors: Any = pd.Series(fit.posterior.priors(), dtype=object)
    if priors.empty:
        return []
    shown = ends(priors, _MOST_PRIORS)
    caption = cut_note(len(shown), len(priors), "priors", "fit.posterior.priors()")
    if hasattr(fit.posterior.setup, "weights") and getattr(fit.model, "standardize", False):
        caption += " Default priors on coefficients are correlated; these are their marginals."
    rows = [[str(name), text] for name, text in shown.items()]
    return [folded(Grid(["Parameter", "Prior, in the data's units"], rows, caption.strip(), prose=[1]), "The priors")]
