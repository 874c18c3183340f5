"""Exact regression, comparison and the report, against Bambi on nutpie."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import PENGUINS, POSTERITY, Case, additive, bambi_fit, linear_frame, of_degree, process, with_powers

BAMBI = "Bambi"
MASS = ("body_mass_g", "flipper_length_mm")
FIT_SCRIPT = (
    "import sys, arviz, bambi, pandas; model = bambi.Model(sys.argv[2], pandas.read_csv(sys.argv[1]), dropna=True);"
    "print(arviz.summary(model.fit(draws=2000, chains=2, cores=2, inference_method='nutpie', progressbar=False)))"
)


def fit(rows, columns, loo):
    import posterity as po

    frame = linear_frame(rows, columns)

    def job():
        result = po.fit(po.Regression(additive(columns)), frame)
        return result.idata, loo and result.loo()

    return job


def bambi(rows, columns, loo):
    import arviz as az

    frame = linear_frame(rows, columns)
    return lambda: (az.loo if loo else id)(bambi_fit(additive(columns), frame, loo))


def sine(rows):
    rng = np.random.default_rng(0)
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + rng.normal(0, 0.3, rows)})


def degrees(rows, folds):
    import posterity as po

    frame = sine(rows)

    def job():
        result = po.sweep(po.Polynomial("y ~ x", 0), frame, degree=range(10), folds=folds)
        return [each.idata for each in result.fits.values()]

    return job


def bambi_degrees(rows):
    import arviz as az

    frame, formulas = with_powers(sine(rows), "x", 9, (0, 1)), [of_degree("y", degree) for degree in range(10)]
    return lambda: [az.loo(bambi_fit(formula, frame, True)).elpd for formula in formulas]


def report_on_a_million_rows():
    from harness import scratch_path

    sine(1_000_000).to_parquet(scratch_path("million.parquet"))
    return process(*POSTERITY, "report", "million.parquet", "y ~ x", "--degree", "0..9")


CASES = [
    Case("fit 200 x 3", partial(fit, 200, 3, False), partial(bambi, 200, 3, False), BAMBI, 100),
    Case("degrees 0 to 9 on 30 points, with LOO", partial(degrees, 30, None), partial(bambi_degrees, 30), BAMBI, 100),
    Case(
        "fit 10,000 x 20, with LOO",
        partial(fit, 10_000, 20, True),
        partial(bambi, 10_000, 20, True),
        BAMBI,
        200,
        memory_mb=400,
    ),
    Case(
        "ten degrees on 10,000 rows, every criterion and 10 folds",
        partial(degrees, 10_000, 10),
        partial(bambi_degrees, 10_000),
        "Bambi, LOO alone",
        20,
    ),
    Case(
        "`posterity report`, degrees 0 to 6 on penguins",
        partial(process, *POSTERITY, "report", str(PENGUINS), " ~ ".join(MASS), "--degree", "0..6"),
        partial(
            process, sys.executable, str(Path(__file__).parent.parent / "bambi_report.py"), str(PENGUINS), *MASS, "6"
        ),
        "Bambi and ArviZ script",
        5,
    ),
    Case("`posterity report`, ten degrees on 1,000,000 rows", report_on_a_million_rows, memory_mb=1000),
    Case(
        "`posterity fit` on penguins",
        partial(process, *POSTERITY, "fit", str(PENGUINS), " ~ ".join(MASS)),
        partial(process, sys.executable, "-c", FIT_SCRIPT, str(PENGUINS), " ~ ".join(MASS)),
        "Bambi script",
        5,
    ),
    Case(
        "`posterity --help`",
        partial(process, *POSTERITY, "--help"),
        partial(process, sys.executable, "-c", "import pandas"),
        "import pandas",
        1,
    ),
]
