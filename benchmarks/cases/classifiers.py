"""Generative classifiers against scikit-learn's point estimates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Case

PEERS = {"shared": 'scikit-learn LDA, solver="lsqr"', "full": "scikit-learn QDA", "diagonal": "scikit-learn GaussianNB"}


def labelled_frame(rows: int = 500_000, columns: int = 20, classes: int = 10) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(classes, columns))[y]
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def ours(covariance: str) -> Callable[[], Any]:
    import posterity as po

    frame = labelled_frame()
    return lambda: po.fit(po.GaussianClassifier("y ~ .", covariance), frame).predict(frame).proba


def scikit_learn(covariance: str) -> Callable[[], Any]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    from sklearn.naive_bayes import GaussianNB

    makers = {
        "shared": partial(LinearDiscriminantAnalysis, solver="lsqr"),
        "full": QuadraticDiscriminantAnalysis,
        "diagonal": GaussianNB,
    }
    features = labelled_frame()
    y = features.pop("y")
    return lambda: makers[covariance]().fit(features, y).predict_proba(features)


def one_pass(covariance: str, leaves_out: bool) -> Callable[[], Any]:
    import posterity as po

    frame = labelled_frame()
    fit = po.fit(po.GaussianClassifier("y ~ .", covariance), frame)
    return (lambda: fit.posterior.leave_one_out(fit.rows)) if leaves_out else (lambda: fit.predict(frame).proba)


CASES = [
    *(
        Case(
            f"Classifier, {covariance} covariance: fit and probabilities, 500,000 x 20, 10 classes",
            partial(ours, covariance),
            partial(scikit_learn, covariance),
            peer,
            1 if covariance == "shared" else 2,
        )
        for covariance, peer in PEERS.items()
    ),
    *(
        Case(
            f"Classifier, {covariance} covariance: exact LOO, 500,000 x 20, 10 classes",
            partial(one_pass, covariance, True),
            partial(one_pass, covariance, False),
            "its own prediction pass",
            1 / 3,
        )
        for covariance in PEERS
    ),
]
