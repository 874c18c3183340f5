"""A fitted model as PyMC code that runs. It is made from the source of `define`, so the two cannot drift."""

import re
import textwrap
from contextlib import suppress

from ..models.base import Model
from ..tables.errors import NotAvailable, PosterityError
from .literals import data_source, literal
from .rewriting import definition
from .subject import Subject

_LONGEST_LINE = 15_000
_MODULES = {"np": "import numpy as np", "pd": "import pandas as pd", "pt": "import pytensor.tensor as pt"}


def pymc_code(subject: Subject) -> str:
    """A script that defines `build(rows)` and, where the data came from a file, calls it to make `model`."""
    fit = subject.fit
    if not isinstance(fit.model, Model):
        raise NotAvailable("This model was written in PyMC already.")
    try:
        body, imports = definition(fit.model, fit.posterior.setup)
    except (OSError, SyntaxError, NotImplementedError):
        body, imports = f"return {literal(fit.model)}.build(rows)", set()
    # Rows that another candidate could not use were dropped for this one too.
    if fit.held_rows is not None and (others := [name for name in fit.account.gaps if name not in fit.rows.names]):
        with suppress(PosterityError):  # A saved fit keeps only its own columns.
            others = [fit.rows.source.resolve(name) for name in others]
        body = f"rows = rows.dropna(subset={literal(others)})\n{body}"
    if not (home := type(fit.model).__module__).startswith(("posterity.", "__main__")):
        imports.add(f"from {home} import {type(fit.model).__name__}")
    imports |= {"import posterity as po", "import pymc as pm"}
    imports -= set(_MODULES.values())
    imports |= {line for name, line in _MODULES.items() if re.search(rf"\b{name}\.", body)}
    data = data_source(subject)
    lines = [
        *sorted(imports, key=lambda line: (line.startswith("from"), line)),
        "\n\ndef build(rows):",
        textwrap.indent(body, "    "),
        f"\n\nrows = {data}\nmodel = build(rows)" if data else "\n\n# model = build(your_data)",
        "# idata = pm.sample(model=model)",
    ]
    code = "\n".join(lines)
    if max(map(len, code.split("\n"))) > _LONGEST_LINE or len(code) > 4 * _LONGEST_LINE:
        raise NotAvailable("The code is too long to print. fit.model.build(data) gives the same PyMC model.")
    return code
