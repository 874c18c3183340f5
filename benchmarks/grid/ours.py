"""Each operation through Posterity's Python interface."""

import time
from functools import cache, partial
from itertools import count

import cloudpickle
import pandas as pd
from harness import Side

import posterity as po
from posterity.models.catalog import entry

from .problems import COMPONENTS, DEGREE, Problem

SETTINGS = {"polynomial": {"degree": DEGREE}, "mixture": {"components": COMPONENTS}}


def operations(problem: Problem) -> dict[str, Side]:
    """A fit remembers its LOO, checks and draws, so each call that would find them there gets a new fit."""
    seeds = count(1)
    rows, new = cache(partial(pd.read_csv, "rows.csv")), cache(partial(pd.read_parquet, "new.parquet"))
    answer = {"number": "mean", "class": "proba", "density": "log_density"}[problem.kind]
    answer = "label" if problem.model == "discriminant" else answer

    def fit():
        model = entry(problem.model).make(problem.formula(), **SETTINGS.get(problem.model, {}))
        return po.fit(model, rows(), seed=next(seeds))

    def drawn(result):
        return result, result.estimates if problem.model == "discriminant" else result.idata

    def unused():
        """Where fitting is slow, a copy of one fit that is never used itself."""
        start = time.perf_counter()
        result = cloudpickle.loads(spare[0]) if spare else fit()
        if not spare and time.perf_counter() - start > 2:
            spare.append(cloudpickle.dumps(result))
        return result

    def predicting(use):
        result, at = kept(), new()
        return lambda: [use(result.predict(at)) for _ in range(problem.shape.calls)]

    def saved():
        kept().save("fit.nc")
        return partial(po.load, "fit.nc")

    kept, spare = cache(unused), []
    loss = problem.loss() if problem.kind == "class" else "quantile:0.9"
    found = {
        "read": lambda: partial(po.read, "rows.csv"),
        "fit": lambda: (rows(), lambda: drawn(fit()))[1],
        "predict": partial(predicting, lambda predictive: getattr(predictive, answer)),
        "interval": partial(predicting, lambda predictive: predictive.interval(0.9)),
        "LOO": lambda: unused().loo,
        "compare": lambda: partial(po.compare, {"one": unused(), "other": unused()}),
        "check": lambda: unused().check,
        "decide": partial(predicting, lambda predictive: po.decide(predictive, loss)),
        "report": lambda: partial(po.report, unused(), "report.html"),
        "save": lambda: partial(drawn(unused())[0].save, "fit.nc"),
        "load": saved,
    }
    absent = {"number": [], "class": ["interval"], "density": ["interval", "decide"]}[problem.kind]
    absent += ["LOO", "compare", "decide"] if problem.model == "discriminant" else []
    return {name: side for name, side in found.items() if name not in absent}
