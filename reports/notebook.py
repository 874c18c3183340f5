"""Results as HTML fragments, in the notebook's own colours."""

from typing import TYPE_CHECKING

from .blocks import Note
from .markup import render
from .subject import PROB
from .tabulate import checks_blocks, comparison_blocks, criteria_grids, fit_blocks

if TYPE_CHECKING:
    from ..inference.checks.findings import Checks
    from ..inference.comparison.result import Comparison
    from ..inference.fit import Fit

_MOST_ROWS = 60


def fit_html(fit: "Fit") -> str:
    return render("notebook.html", blocks=fit_blocks(fit, PROB, _MOST_ROWS))


def comparison_html(comparison: "Comparison") -> str:
    key = Note("The recommended model is in bold.")
    return render("notebook.html", blocks=[*comparison_blocks(comparison, criteria_grids(comparison, _MOST_ROWS)), key])


def checks_html(checks: "Checks") -> str:
    return render("notebook.html", blocks=checks_blocks(checks))
