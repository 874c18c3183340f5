"""The registry: one line for each entry. The public names, the command line and the contract test all read it."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..tables.errors import PosterityError, choices

if TYPE_CHECKING:
    from .base import Model


@dataclass(frozen=True)
class Entry:
    """`path` is "module.Class" within this folder. `example` is a formula for the penguins in `examples/`.

    `settings` are the arguments that the entry's name implies, and `shown` those that only its example adds.
    """

    path: str
    example: str
    settings: dict[str, Any] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)

    @property
    def class_name(self) -> str:
        return self.path.split(".")[1]

    def load(self) -> "type[Model]":
        return getattr(import_module(f".{self.path.split('.')[0]}", __package__), self.class_name)

    def make(self, formula: str, **settings: Any) -> "Model":
        return self.load()(formula, **self.settings, **settings)

    def make_example(self) -> "Model":
        return self.make(self.example, **self.shown)


_SPECIES = "species ~ bill_length_mm + bill_depth_mm"

CATALOG = {
    "regression": Entry("regression.Regression", "body_mass_g ~ flipper_length_mm * sex + species"),
    "polynomial": Entry("polynomial.Polynomial", "body_mass_g ~ flipper_length_mm", shown={"degree": 2}),
    "robust": Entry("robust.RobustRegression", "body_mass_g ~ flipper_length_mm + sex"),
    "multilevel": Entry("multilevel.Multilevel", "body_mass_g ~ flipper_length_mm + (1 | species)"),
    "gaussian": Entry("gaussian.Gaussian", "bill_length_mm + bill_depth_mm"),
    "mixture": Entry("mixture.Mixture", "flipper_length_mm + bill_depth_mm", shown={"components": 2}),
    "categorical": Entry("categorical.Categorical", "species + island"),
    "lda": Entry("gaussian_classifier.GaussianClassifier", _SPECIES, {"covariance": "shared"}),
    "qda": Entry("gaussian_classifier.GaussianClassifier", _SPECIES, {"covariance": "full"}),
    "naive-bayes": Entry("gaussian_classifier.GaussianClassifier", f"{_SPECIES} + sex", {"covariance": "diagonal"}),
    "logistic": Entry("logistic.Logistic", "sex ~ bill_depth_mm + body_mass_g"),
    "discriminant": Entry("discriminant.Discriminant", _SPECIES),
}


def entry(name: str) -> Entry:
    """The entry with a command-line name."""
    if name.lower() not in CATALOG:
        raise PosterityError(f"There is no model {name!r}. {choices(name.lower(), CATALOG)}")
    return CATALOG[name.lower()]
