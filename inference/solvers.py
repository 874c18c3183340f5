"""Which engine answers for which model.

A solver is a module with `solve(model, rows, request)` and `restore(model, state, rows)`, each giving a `Posterior`.
It is registered for one exact class, so a subclass, which may have changed the model, never inherits it: that is
sampled from its own PyMC definition, as is any new entry.
"""

from importlib import import_module
from types import ModuleType

from ..models.base import Model

_SOLVERS = {
    "regression.Regression": ".linear.solver",
    "polynomial.Polynomial": ".linear.solver",
    "robust.RobustRegression": ".robust.solver",
    "logistic.Logistic": ".logistic.solver",
    "multilevel.Multilevel": ".multilevel.solver",
    "mixture.Mixture": ".mixture.solver",
    "gaussian.Gaussian": ".conjugate.solver",
    "categorical.Categorical": ".conjugate.solver",
    "gaussian_classifier.GaussianClassifier": ".conjugate.solver",
    "discriminant.Discriminant": ".discriminant",
}


def solver_for(model: Model) -> ModuleType:
    path = f"{type(model).__module__}.{type(model).__qualname__}"
    name = _SOLVERS.get(path.removeprefix("posterity.models.")) if path.startswith("posterity.models.") else None
    # A generative model's graph explains the features too, so its scores cannot be read off one observed variable.
    from_definition = ".conjugate.sampled" if getattr(model, "is_generative", False) else ".own.solver"
    return import_module(name or from_definition, __package__)
