"""The predictive distribution of a class label."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from ..tables.errors import NotAvailable, PosterityError, listed
from ..tables.survey import Label, label_text
from .outliers import FALSE_ALARM
from .predictive import Predictive
from .softmax import first_at, normalise

NO_PROBABILITIES = (
    "A discriminant maps features straight to a label. Its outputs are least-squares fits to 0 and 1, which can be "
    "negative or above 1, so it has no probabilities to show, to weigh a loss by or to reject on. "
    "Fit Logistic or GaussianClassifier for those."
)


def label_positions(observed: Any, classes: tuple[Label, ...]) -> np.ndarray:
    """Each label's position among the classes, or -1 for a gap."""
    labels = pd.Categorical(observed).remove_unused_categories()
    known = {label_text(label): position for position, label in enumerate(classes)}
    given = [label_text(label) for label in labels.categories.tolist()]
    if unknown := [label for label in given if label not in known]:
        raise PosterityError(f"{listed(unknown)} is not a class of this fit. Its classes are {listed(known)}.")
    return np.array([*(known[label] for label in given), -1])[labels.codes]


@lru_cache(64, typed=True)
def label_index(*labels: Label) -> pd.Index:
    """Labels as pandas holds them. Inferring their type would take much of the time of a small prediction."""
    return pd.Index(labels)


def labels_at(labels: tuple[Label, ...], positions: np.ndarray) -> np.ndarray:
    """The labels at some positions, with None at -1."""
    values = label_index(*labels).to_numpy()
    return (np.append(values.astype(object), np.array(None)) if (positions < 0).any() else values)[positions]


@dataclass(frozen=True, eq=False, repr=False)
class ClassPredictive(Predictive):
    """p(class | x). `log_proba` is rows x classes, normalised, and NaN where a row cannot be predicted.

    `shares` are the class priors that it rests on. A generative model adds ln p(x) as `log_marginal`, and `thresholds`,
    which gives the outlier threshold of each row from a rate of false alarms and the shares.
    """

    classes: tuple[Label, ...]
    log_proba: np.ndarray
    _: KW_ONLY
    shares: np.ndarray | None = None
    log_marginal: np.ndarray | None = None
    thresholds: Callable[[float, np.ndarray], np.ndarray] | None = None

    @cached_property
    def proba(self) -> pd.DataFrame:
        """A column for each class."""
        block = np.exp(self.log_proba.T), np.arange(len(self.classes))
        return create_dataframe_from_blocks([block], self.index.view(), label_index(*self.classes).view())

    @cached_property
    def label(self) -> np.ndarray:
        """The most probable class."""
        return labels_at(self.classes, first_at(self.log_proba.T, self.log_proba.max(axis=1)))

    @property
    def log_density(self) -> np.ndarray:
        """ln p(x) of each row, over the features that it has."""
        if self.log_marginal is None:
            raise NotAvailable("Only a generative model has a density of the features. Fit GaussianClassifier.")
        return self.log_marginal

    def outlier_threshold(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        """The ln p(x) that the share `false_alarm` of ordinary rows fall below, given each row's missing features."""
        if self.thresholds is None or self.shares is None:
            raise NotAvailable("Outliers need a density of the features, from a GaussianClassifier's own predictions.")
        return self.thresholds(false_alarm, self.shares)

    def outliers(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        """Which rows are below `outlier_threshold`."""
        return self.outlier_threshold(false_alarm) > self.log_density

    def with_priors(self, priors: Any) -> "ClassPredictive":
        """The same evidence under other class priors, for rows that were not sampled in the training proportions.

        `priors` maps every class to its probability.
        """
        shares = _checked_priors(priors, self.classes)
        with np.errstate(divide="ignore"):
            log_proba = self.log_proba + np.log(shares / _known_shares(self))
        change = normalise(log_proba.T)
        log_marginal = None if self.log_marginal is None else self.log_marginal + change
        return replace(self, log_proba=log_proba, shares=shares, log_marginal=log_marginal)

    def logpdf(self, observed: Any) -> np.ndarray:
        codes = label_positions([observed] * len(self) if np.ndim(observed) == 0 else observed, self.classes)
        if len(codes) != len(self):
            raise PosterityError(f"Give one label, or one for each of the {len(self):,} predicted rows.")
        return np.where(codes < 0, np.nan, self.log_proba[np.arange(len(self)), codes])

    def to_frame(self) -> pd.DataFrame:
        """`label`, a column `p(class)` for each class, `log_density` if there is one, and `extrapolated`."""
        frame = self.proba.rename(columns=lambda label: f"p({label_text(label)})")
        frame.insert(0, "label", self.label)
        density = {} if self.log_marginal is None else {"log_density": self.log_marginal}
        return frame.assign(**density, extrapolated=self.extrapolated)


@dataclass(frozen=True, eq=False, repr=False)
class LabelPredictive(Predictive):
    """A class for each row and nothing more. `positions` are among `classes`, and -1 where a row has none."""

    classes: tuple[Label, ...]
    positions: np.ndarray

    @cached_property
    def label(self) -> np.ndarray:
        return labels_at(self.classes, self.positions)

    @property
    def proba(self) -> pd.DataFrame:
        raise NotAvailable(NO_PROBABILITIES)

    @property
    def log_density(self) -> np.ndarray:
        raise NotAvailable(NO_PROBABILITIES)

    def with_priors(self, priors: Any) -> ClassPredictive:
        raise NotAvailable(NO_PROBABILITIES)

    def logpdf(self, observed: Any) -> np.ndarray:
        raise NotAvailable(NO_PROBABILITIES)

    def to_frame(self) -> pd.DataFrame:
        """`label` and `extrapolated`."""
        return pd.DataFrame({"label": self.label, "extrapolated": self.extrapolated}, index=self.index)


def combine(*predictions: Predictive, priors: Any = None) -> ClassPredictive:
    """Join classifiers' predictions of the same rows, from feature sets that are independent within each class.

    p(class | a, b) is proportional to p(class | a) p(class | b) / p(class). Each part's own class priors are divided
    out, so the parts may have been trained on different samples. A part that cannot predict a row is left out for it.

    Args:
        predictions: Two or more results of `fit.predict`.
        priors: Maps every class to its probability. By default, the priors of the first part.
    """
    if any(isinstance(each, LabelPredictive) for each in predictions):
        raise NotAvailable(NO_PROBABILITIES)
    parts = [each for each in predictions if isinstance(each, ClassPredictive)]
    if len(parts) < max(len(predictions), 2):
        raise PosterityError("po.combine takes two or more class predictions: po.combine(a.predict(x), b.predict(x)).")
    first, wanted = parts[0], list(map(label_text, parts[0].classes))
    evidence = []
    for part in parts:
        labels = list(map(label_text, part.classes))
        if set(labels) != set(wanted):
            raise PosterityError(f"The classes differ: {listed(wanted)} and {listed(labels)}. Fit the same response.")
        if not part.index.equals(first.index):
            raise PosterityError("The predictions are of different rows. Predict the same rows, in the same order.")
        if not _known_shares(part).all():
            raise PosterityError("A class prior of zero cannot be divided out. Pass priors= to po.combine instead.")
        evidence.append((part.log_proba - np.log(_known_shares(part)))[:, [labels.index(label) for label in wanted]])
    shares = _known_shares(first) if priors is None else _checked_priors(priors, first.classes)
    with np.errstate(divide="ignore"):
        log_proba = np.where(np.isnan(evidence).all(axis=0), np.nan, np.nansum(evidence, axis=0) + np.log(shares))
    change = normalise(log_proba.T)
    marginals = [part.log_marginal for part in parts if part.log_marginal is not None]
    log_marginal = change + np.sum(marginals, axis=0) if len(marginals) == len(parts) else None
    extrapolated = np.any([part.extrapolated for part in parts], axis=0)
    return ClassPredictive(
        first.index, extrapolated, first.classes, log_proba, shares=shares, log_marginal=log_marginal
    )


def _known_shares(predictive: ClassPredictive) -> np.ndarray:
    if predictive.shares is None:
        raise NotAvailable("These predictions do not record their class priors. Use those of one catalog classifier.")
    return np.asarray(predictive.shares)


def _checked_priors(priors: Any, classes: tuple[Label, ...]) -> np.ndarray:
    names = list(map(label_text, classes))
    if not isinstance(priors, Mapping | pd.Series):
        raise PosterityError(f"Class priors map each of {listed(names)} to its probability, as a dict or a Series.")
    given = {label_text(label): value for label, value in priors.items()}
    if unknown := [label for label in given if label not in names]:
        raise PosterityError(
            f"The priors name {listed(unknown)}, which is not a class. The classes are {listed(names)}."
        )
    for name in names:
        if name not in given:
            raise PosterityError(f"The priors lack the class {name!r}. Give every class its probability.")
        if not isinstance(given[name], Real) or not 0 <= given[name] < math.inf:
            raise PosterityError(f"The prior of {name!r} must be a probability, not {given[name]!r}.")
    shares = np.array([given[name] for name in names], dtype=float)
    if abs(shares.sum() - 1) > 0.011:  # Enough for thirds that were typed as 0.33.
        raise PosterityError(f"The class priors must sum to 1, not {shares.sum():g}. Divide them by their sum.")
    return shares / shares.sum()
