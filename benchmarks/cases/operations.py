"""Everyday operations on a regression, each against the fastest library that does the same job."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import POSTERITY, Case, additive, linear_frame, process, scratch_path


def csv_file(mixed):
    frame, path = linear_frame(1_000_000, 9), scratch_path("clean.csv")
    if mixed:
        frame = frame.assign(g=np.resize(["north", "south", "east"], len(frame)), x1=frame.x1.where(frame.x2 < 2))
    frame.to_csv(path, index=False)
    return path


def read(mixed):
    import posterity as po

    return partial(po.read, csv_file(mixed))


def fitted(rows=2000):
    import posterity as po

    return po.fit(po.Regression(additive(5)), linear_frame(rows, 5))


def ols(rows=2000):
    import statsmodels.formula.api as smf

    return smf.ols(additive(5), linear_frame(rows, 5)).fit()


def with_levels():
    frame = linear_frame(20_000, 2)
    return frame.assign(g=[f"level {k % 1000}" for k in range(len(frame))])


def levels():
    import posterity as po

    frame = with_levels()
    return lambda: po.fit(po.Regression("y ~ x0 + x1 + g"), frame).summary()


def ols_levels():
    import statsmodels.formula.api as smf

    frame = with_levels()
    return lambda: smf.ols("y ~ x0 + x1 + g", frame).fit().conf_int()


def least_squares(rows):
    import posterity as po

    frame = linear_frame(rows, 10)
    return lambda: po.fit(po.Regression(additive(10)), frame, method="ml").summary()


def ols_least_squares(rows):
    import statsmodels.formula.api as smf

    frame = linear_frame(rows, 10)
    return lambda: smf.ols(additive(10), frame).fit().conf_int()


def posterior(rows, columns):
    import posterity as po

    frame = linear_frame(rows, columns)
    return lambda: po.fit(po.Regression("y ~ ."), frame).summary()


def bayesian_ridge(rows, columns):
    from sklearn.linear_model import BayesianRidge

    frame = linear_frame(rows, columns)
    return lambda: BayesianRidge().fit(frame.drop(columns="y"), frame["y"])


def predict_command(ours):
    import sys

    linear_frame(200_000, 5, seed=1).to_csv(scratch_path("new.csv"), index=False)
    if ours:
        fitted().save(scratch_path("fit.nc"))
        return process(*POSTERITY, "predict", "fit.nc", "new.csv", "-o", "out.csv")
    Path(scratch_path("ols.pickle")).write_bytes(pickle.dumps(ols()))
    script = (
        "import pandas as pd; pd.read_pickle('ols.pickle').get_prediction(pd.read_csv('new.csv'))"
        ".summary_frame(0.1).to_csv('out.csv')"
    )
    return process(sys.executable, "-c", script)


SM = "statsmodels"
CASES = [
    Case(
        "read a 200 MB CSV of numbers", partial(read, False), lambda: partial(pd.read_csv, csv_file(False)), "pandas", 1
    ),
    Case(
        "read a 200 MB CSV with text and gaps",
        partial(read, True),
        lambda: partial(pd.read_csv, csv_file(True)),
        "pandas",
        1,
    ),
    *(
        Case(f"least squares, {rows:,} x 10", partial(least_squares, rows), partial(ols_least_squares, rows), SM, 2)
        for rows in (30, 10_000, 100_000)
    ),
    *(
        Case(
            f"posterior, {shape[0]:,} x {shape[1]}",
            partial(posterior, *shape),
            partial(bayesian_ridge, *shape),
            "scikit-learn BayesianRidge",
            2,
        )
        for shape in ((5000, 500), (100, 500))
    ),
    Case("posterior with 1,000 levels, 20,000 rows", levels, ols_levels, "statsmodels, least squares", 2),
    Case(
        "`posterity predict`, 200,000 rows",
        partial(predict_command, True),
        partial(predict_command, False),
        "statsmodels script",
        2,
    ),
]
