"""The order of the examples, and the running of them."""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from posterity.reports.page import refuse_data
from posterity.reports.tour.opening import without_digits
from posterity.reports.tour.page import Stop, tour_page
from posterity.tables.write import atomic
from posterity.tour import patients, sine

# Each name is that of an example here, and of its figures in reports/tour.
SECTIONS = {
    "Three kinds of learning": ("opening", "digits clusters bandit"),
    "1.1 Curve fitting": ("curves", "degrees errors more_data regularisation"),
    "1.2 Probability": ("chance", "rules densities expectations bias three_fits"),
    "1.3 Model selection": ("selection", "validation criteria"),
    "1.4 The curse of dimensionality": ("selection", "terms shells"),
    "1.5 Decisions": ("decisions", "regions rejection minkowski approaches outliers"),
    "1.6 Information": (
        "information",
        "coding maximum_entropy divergence likelihood dependence next_measurement",
    ),
}
_IMPORTS = """import numpy as np
import pandas as pd
from scipy import stats

import posterity as po"""


def write_tour(path: str) -> None:
    """Run every example, and write the page whole or not at all."""
    refuse_data(path, "tour", "chapter.html")
    with atomic(path) as temporary:
        stops = {
            title: [_stop(module, name) for name in names.split()]
            for title, (module, names) in SECTIONS.items()
        }
        setup = "\n\n\n".join([_IMPORTS, _definitions(sine), _definitions(patients)])
        temporary.write_text(tour_page(stops, setup), encoding="utf-8")


def _stop(module: str, name: str) -> Stop:
    if name == "digits" and not find_spec("sklearn"):
        return without_digits()
    example = getattr(import_module(f"posterity.tour.{module}"), name)
    present = getattr(import_module(f"posterity.reports.tour.{module}"), name)
    variables = SimpleNamespace(grid=sine.grid, truth=sine.truth, **example())
    return replace(present(variables), code=_body(example))


def _body(example: Callable[[], dict[str, Any]]) -> str:
    """Its source, without the first line and the closing `return locals()`."""
    return textwrap.dedent("".join(inspect.getsourcelines(example)[0][1:-1])).rstrip()


def _definitions(module: ModuleType) -> str:
    """Its source, from the first function on."""
    return re.split("(?m)^(?=def )", inspect.getsource(module), maxsplit=1)[1].rstrip()
