"""Declarative PyMC models with exact answers, honest comparisons and a report to hand on.

Each name is imported when it is first used, so `import posterity` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from posterity.models.catalog import CATALOG
from posterity.tables.errors import PosterityError

if TYPE_CHECKING:
    from posterity.inference.fit import Fit as Fit
    from posterity.inference.fitting import fit as fit

_HOMES = {
    **{entry.class_name: f"models.{entry.path.split('.')[0]}" for entry in CATALOG.values()},
    "Prior": "models.priors",
    "read": "tables.read",
    "fit": "inference.fitting",
    "fit_groups": "inference.fitting",
    "Fit": "inference.fit",
    "Predictive": "inference.predictive",
    "compare": "inference.comparison.compare",
    "sweep": "inference.comparison.compare",
    "Folds": "inference.comparison.folds",
    "Comparison": "inference.comparison.result",
    "adopt": "inference.own.adopt",
    "prior_predictive": "inference.prior_predictive",
    "decide": "inference.decisions",
    "thompson": "inference.decisions",
    "Minkowski": "inference.decisions",
    "AsymmetricLinear": "inference.decisions",
    "combine": "inference.classes",
    "SamplingWarning": "inference.sampling.convergence",
    "load": "inference.storage",
    "report": "reports.page",
    "figures": "reports.figures",
}
_MODULES = ("info", "probability")

__all__ = ["PosterityError", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("posterity")
    if name in _MODULES:
        return import_module(f"posterity.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"posterity.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
