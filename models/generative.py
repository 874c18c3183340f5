"""What `Gaussian` and `GaussianClassifier` share: a density is a classifier with one class."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..tables import limits
from ..tables.errors import PosterityError, listed
from ..tables.rows import Rows
from ..tables.scatter import Scatter, Structure, dependent
from ..tables.survey import label_text
from .base import Model, checked_priors
from .features import Features, Tally
from .gaussian_prior import GaussianPrior
from .normal_wishart import NormalWishart
from .priors import Prior
from .simplex import Simplex, check_positive

COVARIANCE_VALUES = 25_000_000


@dataclass(frozen=True, eq=False)
class GenerativeSetup:
    """A model bound to its rows. `level_rows` is the Dirichlet concentration of each level of a categorical feature."""

    features: Features
    tally: Tally
    prior: GaussianPrior
    shares: Simplex
    level_rows: float = 1.0
    notes: tuple[str, ...] = ()

    @property
    def coords(self) -> dict[str, list[Any]]:
        features = self.features
        coords = {"feature": features.names, "other_feature": features.names} if features.numbers else {}
        labelled = {"class": features.outcome} | {f"level_{at}": each for at, each in enumerate(features.labels)}
        return coords | {dim: list(map(label_text, each.levels or ())) for dim, each in labelled.items() if each}

    @property
    def dims(self) -> dict[str, list[str]]:
        """Of the PyMC model's variables."""
        by_class = self.features.outcome is not None
        tables = {f"p_{at}": ["class", f"level_{at}"] for at in range(len(self.features.labels))}
        return ({"share": ["class"]} if by_class else {}) | self.prior.dims(by_class) | tables

    @property
    def given(self) -> dict[str, Prior]:
        """The priors that have no conjugate form."""
        given = {f"{kind}[{self.features.names[at]}]": prior for kind, at, prior in self.prior.given}
        return given | ({"share": self.shares.given} if self.shares.given else {})

    def describe(self) -> dict[str, str]:
        features = self.features
        tables = {f"p[{each.label}]": f"Dirichlet(a={self.level_rows:g})" for each in features.labels}
        shares = {"share": str(self.shares)} if features.outcome else {}
        return shares | self.prior.describe(features.names, features.origin) | tables

    def extended(self, more: Rows) -> "GenerativeSetup":
        """With further rows, under the same features and priors."""
        tally = self.tally.merged(Tally.over(self.features, self.tally.scatter, more))
        features, notes = self.features.widened(more), self.notes
        pairs = zip(self.features.unused, features.unused, strict=True)
        if woken := [new.label for old, new in pairs if old.low == old.high and new.low < new.high]:
            notes += (
                f"{listed(woken)} varies in the added rows, but an update keeps it out. Fit all the rows afresh.",
            )
        return replace(self, features=features, tally=tally, notes=notes)

    def state(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state() for name in ("features", "prior", "shares")}
        return {**parts, "tally": asdict(self.tally), "level_rows": self.level_rows, "notes": self.notes}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "GenerativeSetup":
        parts = Features.restore(state["features"]), Tally.restore(state["tally"])
        priors = GaussianPrior.restore(state["prior"]), Simplex.restore(state["shares"])
        return cls(*parts, *priors, state["level_rows"], tuple(state["notes"]))


@dataclass(frozen=True, repr=False)
class GenerativeModel(Model[GenerativeSetup]):
    """Gaussian columns under a Normal-Wishart prior, any part of which may be stated."""

    _: KW_ONLY
    prior_mean: Any = field(default=None, hash=False)
    prior_mean_rows: float | None = None
    prior_scatter: Any = field(default=None, hash=False)
    prior_dof: float | None = None
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)

    is_generative: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("prior_mean_rows", self.prior_mean_rows)
        check_positive("prior_dof", self.prior_dof)
        object.__setattr__(self, "priors", checked_priors(self.priors))
        self._keep_plain("prior_mean", "prior_scatter")

    def tally(self, features: Features, rows: Rows, structure: Structure) -> Tally:
        columns, matrices = len(features.numbers), features.class_count if structure == "full" else 1
        remedy = "Use fewer features, or a classifier with covariance='shared' or 'diagonal'."
        limits.require(matrices * columns**2 * (structure != "diagonal"), COVARIANCE_VALUES, "covariances", remedy)
        return Tally.over(features, Scatter.empty(features.class_count, columns, structure), rows)

    def stated(self, belief: NormalWishart, features: Features) -> NormalWishart:
        """The default prior, with the parts that the user gave."""
        if self.prior_mean is not None:
            means = per_column("prior_mean", self.prior_mean, features) - features.origin
            belief = replace(belief, means=np.broadcast_to(means, belief.means.shape).copy())
        if self.prior_mean_rows is not None:
            belief = replace(belief, mean_rows=np.full(len(belief.means), float(self.prior_mean_rows)))
        if (dof := self.prior_dof) is not None:
            if belief.size > 1 and (dof < belief.size or dof % 1):
                raise PosterityError(f"prior_dof must be a whole number of at least {belief.size}, the columns' count.")
            scatter = belief.scatter * dof / belief.dof[0]
            belief = replace(belief, scatter=scatter, dof=np.full(len(scatter), float(dof)))
        if self.prior_scatter is not None:
            belief = replace(belief, scatter=as_scatter("prior_scatter", self.prior_scatter, features, belief.scatter))
        return belief

    def _keep_plain(self, *names: str) -> None:
        """Keep private copies as numbers, lists and dicts, which print and save as they are."""
        for name in names:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _plain(name, value))


def per_column(name: str, value: Any, features: Features) -> np.ndarray:
    """A setting as one number for each column."""
    values = _ordered(name, value, features)
    if values.ndim > 1:
        raise PosterityError(f"{name} must be a number for each column, not a matrix.")
    return np.broadcast_to(values, len(features.numbers))


def as_scatter(name: str, value: Any, features: Features, like: np.ndarray) -> np.ndarray:
    """A variance, one for each column or a whole matrix, in the layout of `like`."""
    values, size = _ordered(name, value, features), len(features.numbers)
    is_matrix = values.ndim == 2
    variances = np.diagonal(values) if is_matrix else np.broadcast_to(values, size)
    is_valid: Any = (variances > 0).all()
    if is_valid and is_matrix:
        is_valid = np.all(abs(values - values.T) <= 1e-9 * np.sqrt(np.outer(variances, variances)))
        is_valid = is_valid and not dependent(values).any()
    if not is_valid:
        raise PosterityError(f"{name} must be positive, or a symmetric matrix that is positive definite.")
    block = variances[:, None, None] if like.shape[-1] == 1 else values if is_matrix else np.diag(variances)
    return np.broadcast_to(block, like.shape).copy()


def _ordered(name: str, value: Any, features: Features) -> np.ndarray:
    written = [each.label for each in features.unused]
    names = features.names

    def in_order(part: Any) -> Any:
        if isinstance(part, dict) and set(names) <= part.keys() <= {*names, *written}:
            return [in_order(part[column]) for column in names]
        if isinstance(part, dict) or (isinstance(part, list) and len(part) != len(names)):
            raise PosterityError(f"{name} must have one entry for each of {listed(names)}, by name or in that order.")
        return part

    values = np.array(in_order(value), dtype=float)
    if values.shape not in ((), (len(names),), (len(names), len(names))):
        raise PosterityError(f"{name} must be one number, one for each of {listed(names)}, or a square matrix.")
    return values


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series | pd.DataFrame):
        return {str(key): _plain(name, each) for key, each in value.items()}
    if isinstance(value, Sequence) and len({np.shape(each) for each in value}) > 1:
        raise PosterityError(f"The rows of {name} differ in length. Give a square matrix.")
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 2 or not np.isfinite(array).all():
        raise PosterityError(f"{name} must be finite numbers, not {value!r}. A distribution goes in priors=.")
    return array.astype(float).tolist()
