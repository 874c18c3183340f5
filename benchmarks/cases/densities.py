"""Densities, tables, many classes and decisions, against scikit-learn, pandas and NumPy."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case

from .classifiers import labelled_frame


def fitted(name, formula, frame, use):
    import posterity as po

    model = getattr(po, name)(formula)
    return lambda: use(po.fit(model, frame), frame)


def gaussian():
    return fitted("Gaussian", ".", labelled_frame().drop(columns="y"), lambda fit, rows: fit.predict(rows).log_density)


def empirical_covariance():
    from sklearn.covariance import EmpiricalCovariance

    frame = labelled_frame().drop(columns="y")
    return lambda: EmpiricalCovariance().fit(frame).mahalanobis(frame)


def labels():
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.choice(list("abcdefgh"), 1_000_000) for name in "uv"})


def many_classes():
    frame = labelled_frame(100_000, 20, 50)
    return fitted("GaussianClassifier", "y ~ .", frame, lambda fit, rows: fit.predict(rows).proba)


def lda_many_classes():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    frame = labelled_frame(100_000, 20, 50)
    y = frame.pop("y")
    return lambda: LinearDiscriminantAnalysis(solver="lsqr").fit(frame, y).predict_proba(frame)


def ridge_classifier():
    from sklearn.linear_model import RidgeClassifier

    frame = labelled_frame()
    y = frame.pop("y")
    return lambda: RidgeClassifier(alpha=0).fit(frame, y).predict(frame)


def decide():
    import posterity as po

    frame = labelled_frame()
    loss = pd.DataFrame(np.random.default_rng(0).random((10, 10)))
    return partial(po.decide, po.fit(po.GaussianClassifier("y ~ ."), frame).predict(frame), loss, reject_below=0.5)


CASES = [
    Case("Gaussian: fit and densities, 500,000 x 20", gaussian, empirical_covariance, "scikit-learn covariance", 2),
    Case(
        "Categorical: a table of 1,000,000 rows",
        lambda: fitted("Categorical", "u + v", labels(), lambda fit, _: fit.summary()),
        lambda: labels().value_counts,
        "pandas value_counts",
    ),
    Case("shared covariance, 100,000 x 20, 50 classes", many_classes, lda_many_classes, "scikit-learn LDA", 1),
    Case(
        "Discriminant: fit and labels, 500,000 x 20",
        lambda: fitted("Discriminant", "y ~ .", labelled_frame(), lambda fit, rows: fit.predict(rows).label),
        ridge_classifier,
        "scikit-learn RidgeClassifier",
        2,
    ),
    Case("decide under a loss matrix, 500,000 rows", decide),
]
