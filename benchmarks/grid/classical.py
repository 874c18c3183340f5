"""The peers that give a point estimate: statsmodels, scikit-learn and pandas, which are the quickest at prediction."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from harness import Side

from .problems import DEGREE, Problem


def operations(problem: Problem) -> dict[str, Side]:
    """Only the operations that give the same kind of answer as ours. Averaging over draws is left to MCMC's side."""
    warnings.simplefilter("ignore")
    rows, new = cache(partial(pd.read_csv, "rows.csv")), cache(partial(pd.read_parquet, "new.parquet"))
    reading = {"read": lambda: partial(pd.read_csv, "rows.csv")}
    if problem.model not in _PEERS:
        return reading
    fit, uses = _PEERS[problem.model](problem)
    kept = cache(lambda: fit(rows()))

    def predicting(use):
        fitted, at = kept(), new()
        return lambda: [use(fitted, at) for _ in range(problem.shape.calls)]

    fitting = {"fit": lambda: partial(fit, rows())} if problem.model == "discriminant" else {}
    return reading | fitting | {name: partial(predicting, use) for name, use in uses.items()}


def _least_squares(problem):
    from statsmodels.regression.linear_model import OLS

    powers = "".join(f" + I(x0 ** {k})" for k in range(2, DEGREE + 1)) * (problem.model == "polynomial")
    is_wide = len(problem.numbers) > 100  # Its formula parser runs out of stack on 500 terms.

    def inputs(rows):
        return np.column_stack([np.ones(len(rows)), rows[problem.numbers]]) if is_wide else rows

    def fit(rows):
        model = OLS(rows["y"], inputs(rows)) if is_wide else OLS.from_formula(problem.formula() + powers, rows)
        return model.fit()

    def limits(fitted, new, alpha):
        return fitted.get_prediction(inputs(new)).conf_int(obs=True, alpha=alpha)

    uses = {"predict": lambda fitted, new: fitted.predict(inputs(new))}
    if len(problem.numbers) < problem.shape.rows:  # Otherwise least squares has no intervals.
        uses |= {"interval": partial(limits, alpha=0.1), "decide": partial(limits, alpha=0.2)}
    return fit, uses


def _covariance(problem):
    from sklearn.covariance import EmpiricalCovariance

    return lambda rows: EmpiricalCovariance().fit(rows), {"predict": lambda fitted, new: fitted.mahalanobis(new)}


def _table(problem):
    def look_up(shares, new):
        return np.log(shares.reindex(pd.MultiIndex.from_frame(new)).to_numpy())

    return lambda rows: rows.value_counts(normalize=True), {"predict": look_up}


def _classifier(problem):
    from sklearn.compose import make_column_transformer
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    from sklearn.linear_model import RidgeClassifier
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    singular = problem.labels or problem.shape.rows < problem.classes * len(problem.numbers)
    make = {
        "lda": partial(LinearDiscriminantAnalysis, solver="lsqr"),
        "qda": partial(QuadraticDiscriminantAnalysis, **({"solver": "eigen", "shrinkage": 0.1} if singular else {})),
        "naive-bayes": GaussianNB,
        "discriminant": partial(RidgeClassifier, alpha=1e-8),
    }[problem.model]

    def fit(rows):
        coding = OneHotEncoder(sparse_output=problem.model == "discriminant")
        steps = [make_column_transformer((coding, problem.labels), remainder="passthrough")] * bool(problem.labels)
        return (make_pipeline(*steps, make()) if steps else make()).fit(rows.drop(columns="y"), rows["y"])

    if problem.model == "discriminant":
        return fit, {"predict": lambda fitted, new: fitted.predict(new)}
    loss = problem.loss().to_numpy()

    def decide(fitted, new):
        risks = fitted.predict_proba(new) @ loss
        return pd.DataFrame({"decision": fitted.classes_[risks.argmin(axis=1)], "expected_loss": risks.min(axis=1)})

    return fit, {"predict": lambda fitted, new: fitted.predict_proba(new), "decide": decide}


_PEERS = {
    **dict.fromkeys(("regression", "polynomial"), _least_squares),
    "gaussian": _covariance,
    "categorical": _table,
    **dict.fromkeys(("lda", "qda", "naive-bayes", "discriminant"), _classifier),
}
