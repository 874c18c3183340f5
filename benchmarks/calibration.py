"""Measure `fit.check()` by simulation: how often it cries wolf, and how often it names a planted fault first.

python benchmarks/calibration.py [--runs 200] [--only TEXT]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

import posterity as po

Columns = dict[str, np.ndarray]
Generator = np.random.Generator


@dataclass(frozen=True)
class Scenario:
    """`fault` is the finding that should come first, or None if there should be no warning."""

    name: str
    make: Callable[[Generator], tuple[Any, Columns]]
    fault: str | None = None
    cost: int = 1  # Divides the number of runs.


def numbers(
    rows: int,
    inputs: int = 1,
    *,
    x: Callable[..., np.ndarray] = lambda rng, size: rng.normal(size=size),
    extra: Callable[[np.ndarray], Any] = lambda x: 0,
    spread: Callable[[np.ndarray], Any] = lambda x: 1,
    noise: Callable[..., np.ndarray] = lambda rng, size: rng.normal(size=size),
    slope: float = 1.0,
    logged: bool = False,
    model: Callable[[str], Any] = lambda formula: po.Regression(formula),
) -> Callable[[Generator], tuple[Any, Columns]]:
    """y = slope (x0 + x1 + ...) + extra(x) + spread(x) noise."""

    def make(rng: Generator) -> tuple[Any, Columns]:
        columns = x(rng, (inputs, rows))
        y = slope * columns.sum(axis=0) + extra(columns) + spread(columns) * noise(rng, rows)
        data = {f"x{at}": column for at, column in enumerate(columns)}
        return model("log(y) ~ ." if logged else "y ~ ."), {**data, "y": np.exp(y) if logged else y}

    return make


def groups(
    rows: int, levels: int, spread: float = 1.0, formula: str = "y ~ x + g", model: str = "Regression"
) -> Callable[[Generator], tuple[Any, Columns]]:
    """Levels of unequal size, the first with noise `spread` times that of the rest."""

    def make(rng: Generator) -> tuple[Any, Columns]:
        shares = 1 / np.arange(1, levels + 1)
        g, x = rng.choice(levels, rows, p=shares / shares.sum()), rng.normal(size=rows)
        y = x + rng.normal(size=levels)[g] + np.where(g == 0, spread, 1) * rng.normal(size=rows)
        return getattr(po, model)(formula), {"x": x, "g": np.char.add("level ", g.astype(str)), "y": y}

    return make


def labels(
    rows: int, inputs: int, logit: Callable[[np.ndarray], np.ndarray]
) -> Callable[[Generator], tuple[Any, Columns]]:
    def make(rng: Generator) -> tuple[Any, Columns]:
        x = rng.normal(size=(inputs, rows))
        return po.Logistic("y ~ ."), {f"x{at}": v for at, v in enumerate(x)} | {"y": rng.random(rows) < expit(logit(x))}

    return make


def clusters(
    rows: int, classes: int, gap: float, model: Callable[[], Any]
) -> Callable[[Generator], tuple[Any, Columns]]:
    def make(rng: Generator) -> tuple[Any, Columns]:
        y = np.arange(rows) % classes
        return model(), {"a": gap * y + rng.normal(size=rows), "b": rng.normal(size=rows), "y": y.astype(str)}

    return make


def uniform(rng: Generator, size: Any) -> np.ndarray:
    return rng.uniform(-2, 2, size)


def ratings(rng: Generator, size: Any) -> np.ndarray:
    return rng.integers(1, 6, size).astype(float)


def skewed(rng: Generator, size: Any) -> np.ndarray:
    return rng.lognormal(size=size)


def correlated(rng: Generator, size: Any) -> np.ndarray:
    return 0.9 * rng.normal(size=size[1]) + 0.44 * rng.normal(size=size)


def student(nu: float) -> Callable[..., np.ndarray]:
    return lambda rng, size: rng.standard_t(nu, size)


def typo(rng: Generator, size: int) -> np.ndarray:
    return rng.normal(size=size) + 15 * (np.arange(size) == 7)


def robust(formula: str) -> Any:
    return po.RobustRegression(formula)


SIZES = [(15, 1), (15, 3), (30, 1), (30, 10), (60, 3), (100, 50), (200, 1), (200, 5), (1000, 1), (1000, 20), (1000, 50)]
SOUND = [
    *(Scenario(f"{rows} rows x {inputs}", numbers(rows, inputs), cost=1 + inputs // 20) for rows, inputs in SIZES),
    Scenario("100,000 rows x 3", numbers(100_000, 3), cost=20),
    Scenario("15 rows, no signal", numbers(15, 2, slope=0)),
    Scenario("200 rows, no signal", numbers(200, 3, slope=0)),
    Scenario("200 rows, little noise", numbers(200, 2, slope=1000)),
    Scenario("discrete predictors", numbers(200, 3, x=ratings)),
    Scenario("skewed predictors", numbers(200, 3, x=skewed)),
    Scenario("30 rows, skewed predictor", numbers(30, 1, x=skewed)),
    Scenario("correlated predictors", numbers(200, 5, x=correlated)),
    Scenario("log response", numbers(200, 2, logged=True)),
    Scenario("cubic", numbers(100, x=uniform, extra=lambda x: x[0] ** 3, model=lambda f: po.Polynomial(f, degree=3))),
    Scenario("4 categories", groups(200, 4)),
    Scenario("40 categories", groups(120, 40)),
    Scenario("categories alone", groups(60, 3, formula="y ~ g")),
    Scenario("100,000 rows, slight curve", numbers(100_000, extra=lambda x: 0.03 * x[0] ** 2), cost=20),
    Scenario("100,000 rows, slight fan", numbers(100_000, spread=lambda x: np.exp(0.03 * x[0])), cost=20),
    Scenario("100,000 rows, t(40) noise", numbers(100_000, noise=student(40)), cost=20),
]
FAULTY = [
    Scenario("parabola", numbers(200, x=uniform, extra=lambda x: 0.4 * x[0] ** 2), "curvature"),
    Scenario("strong parabola", numbers(200, extra=lambda x: 5 * x[0] ** 2), "curvature"),
    Scenario("parabola, one of 5", numbers(200, 5, extra=lambda x: 0.4 * x[0] ** 2), "curvature"),
    Scenario("parabola, correlated", numbers(200, 3, x=correlated, extra=lambda x: 0.7 * x[0] ** 2), "curvature"),
    Scenario("sine", numbers(200, x=uniform, extra=lambda x: np.sin(3 * x[0])), "curvature"),
    Scenario("log of a skewed x", numbers(200, x=skewed, slope=0, extra=lambda x: 2 * np.log(x[0])), "curvature"),
    Scenario("square of a skewed x", numbers(200, x=skewed, extra=lambda x: 0.3 * x[0] ** 2), "curvature"),
    Scenario("parabola, 20 rows", numbers(20, x=uniform, extra=lambda x: 2 * x[0] ** 2), "curvature"),
    Scenario("product", numbers(200, 5, extra=lambda x: 0.6 * x[0] * x[1]), "interaction"),
    Scenario("fan", numbers(200, x=uniform, spread=lambda x: 1 + 0.3 * x[0]), "unequal variance"),
    Scenario("fan from zero", numbers(200, x=uniform, spread=lambda x: 2 + x[0]), "unequal variance"),
    Scenario("fan, one of 5", numbers(200, 5, spread=lambda x: np.exp(0.5 * x[0])), "unequal variance"),
    Scenario("steep fan", numbers(200, spread=lambda x: np.exp(x[0])), "unequal variance"),
    Scenario("bow tie", numbers(200, x=uniform, spread=lambda x: 0.4 + abs(x[0])), "unequal variance"),
    Scenario("one noisy category", groups(200, 3, spread=2.5), "unequal variance"),
    Scenario("t(3) noise", numbers(200, noise=student(3)), "heavy tails"),
    Scenario("t(3) noise x 5", numbers(200, 5, noise=student(3)), "heavy tails"),
    Scenario("t(2) noise", numbers(200, 2, noise=student(2)), "heavy tails"),
    Scenario("Cauchy noise", numbers(200, 2, noise=student(1)), "heavy tails"),
    Scenario("Laplace noise", numbers(200, noise=lambda rng, size: rng.laplace(size=size)), "heavy tails"),
    Scenario("exponential noise", numbers(200, noise=lambda rng, size: rng.exponential(size=size)), "skew"),
    Scenario("one typo", numbers(200, 2, noise=typo), "influential rows"),
]
OTHER_MODELS = [
    Scenario("logistic, 60 rows", labels(60, 2, lambda x: x[0] - 0.5 * x[1]), cost=2),
    Scenario("logistic, 500 rows x 5", labels(500, 5, lambda x: x[0] - x[1]), cost=2),
    Scenario("logistic, no signal", labels(200, 2, lambda x: 0 * x[0]), cost=2),
    Scenario("logistic, rare events", labels(2000, 2, lambda x: 1.5 * x[0] - 4.5), cost=4),
    Scenario("logistic, parabola", labels(400, 2, lambda x: x[0] ** 2 + x[1] - 1), "curvature", cost=2),
    Scenario("logistic, separated", labels(40, 1, lambda x: 1e6 * x[0]), "prior sensitivity", cost=10),
    Scenario("lda, 3 classes", clusters(150, 3, 2, lambda: po.GaussianClassifier("y ~ a + b"))),
    Scenario("qda, far apart", clusters(60, 2, 6, lambda: po.GaussianClassifier("y ~ a + b", covariance="full"))),
    Scenario("gaussian, 20 rows", clusters(20, 1, 0, lambda: po.Gaussian("a + b"))),
    Scenario("gaussian, 500 rows", clusters(500, 1, 0, lambda: po.Gaussian("a + b"))),
    Scenario("gaussian, two clusters", clusters(300, 2, 6, lambda: po.Gaussian("a + b")), "posterior predictive"),
    Scenario("robust, t(3) noise", numbers(200, 2, noise=student(3), model=robust), cost=4),
    Scenario("robust, Gaussian noise", numbers(100, 2, model=robust), cost=4),
    Scenario("multilevel", groups(200, 20, formula="y ~ x + (1 | g)", model="Multilevel"), cost=4),
]


def simulate(scenario: Scenario, runs: int) -> list[list[str]]:
    """The names of the warnings in each run, in order."""
    reports = []
    for run in range(max(runs // scenario.cost, 2)):
        model, data = scenario.make(np.random.default_rng([run, *scenario.name.encode()]))
        reports.append([finding.name for finding in po.fit(model, data, seed=run).check().warnings])
    return reports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="scenarios with this text in their name, fault or group")
    options = parser.parse_args()
    print(f"{'scenario':30}{'fault':22}{'runs':>5}{'alarm':>7}{'named':>7}{'first':>7}  other warnings")
    for group, scenarios in {"sound": SOUND, "faulty": FAULTY, "other models": OTHER_MODELS}.items():
        for scenario in (each for each in scenarios if options.only in f"{group} {each.name} {each.fault}"):
            reports, fault = simulate(scenario, options.runs), scenario.fault
            rates = np.mean([(bool(names), fault in names, names[:1] == [fault]) for names in reports], axis=0)
            shown = "".join(f"{rate:7.1%}" for rate in rates[: 3 if fault else 1])
            others = Counter(name for names in reports for name in names if name != fault).most_common()
            listed = ", ".join(f"{name} {count}" for name, count in others)
            print(f"{scenario.name:30}{fault or 'none':22}{len(reports):5}{shown:21}  {listed}", flush=True)


if __name__ == "__main__":
    main()
