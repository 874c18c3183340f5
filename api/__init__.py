"""Declarative PyMC models with exact answers, honest comparisons and a report to hand on.

Each name is imported when it is first used, so `import posterity` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from posterity.models.catalog import CATALOG
from posterity.tables.errors import PosterityError

if TYPE_CHECKING:  # For editors and type checkers only.
    from posterity import info as info
    from posterity import probability as probability
    from posterity.inference.classes import combine as combine
    from posterity.inference.comparison.compare import compare as compare
    from posterity.inference.comparison.compare import sweep as sweep
    from posterity.inference.comparison.folds import Folds as Folds
    from posterity.inference.comparison.result import Comparison as Comparison
    from posterity.inference.decisions import AsymmetricLinear as AsymmetricLinear
    from posterity.inference.decisions import Minkowski as Minkowski
    from posterity.inference.decisions import decide as decide
    from posterity.inference.decisions import thompson as thompson
    from posterity.inference.fit import Fit as Fit
    from posterity.inference.fitting import fit as fit
    from posterity.inference.fitting import fit_groups as fit_groups
    from posterity.inference.own.adopt import adopt as adopt
    from posterity.inference.predictive import Predictive as Predictive
    from posterity.inference.prior_predictive import prior_predictive as prior_predictive
    from posterity.inference.sampling.convergence import SamplingWarning as SamplingWarning
    from posterity.inference.storage import load as load
    from posterity.models.categorical import Categorical as Categorical
    from posterity.models.discriminant import Discriminant as Discriminant
    from posterity.models.gaussian import Gaussian as Gaussian
    from posterity.models.gaussian_classifier import GaussianClassifier as GaussianClassifier
    from posterity.models.logistic import Logistic as Logistic
    from posterity.models.mixture import Mixture as Mixture
    from posterity.models.multilevel import Multilevel as Multilevel
    from posterity.models.polynomial import Polynomial as Polynomial
    from posterity.models.priors import Prior as Prior
    from posterity.models.regression import Regression as Regression
    from posterity.models.robust import RobustRegression as RobustRegression
    from posterity.reports.figures import figures as figures
    from posterity.reports.page import report as report
    from posterity.tables.read import read as read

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
