import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats

import posterity as po

pr = po.probability


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 30)
    return {"x": x, "y": np.exp(1 + x + rng.normal(0, 0.2, 30))}


def test_fruit_boxes(reference):
    folder, expected = reference("prml_worked")
    boxes = pd.read_csv(folder / "fruit_boxes.csv", index_col="box")
    fruit = boxes[["apples", "oranges"]].rename_axis(columns="fruit")
    table = pr.bayes(boxes["prior"][::-1], fruit.div(fruit.sum(axis=1), axis=0))
    check = expected["fruit_boxes"]["check"]
    assert table.marginal("fruit")["apples"] == approx(check["p_apple"])
    assert table.given(fruit="oranges")["red"] == approx(check["p_red_given_orange"])
    assert table.conditional("box", "fruit").loc[("oranges", "blue"), "mean"] == approx(1 / 3)


def test_a_table_of_three_variables():
    p = np.random.default_rng(0).dirichlet(np.ones(24)).reshape(2, 3, 4)
    table = pr.joint(p, ["a", "b", "c"])
    assert table.marginal("c", "a").p == approx(p.sum(axis=1).T)
    assert table.given(b=1).p == approx(p[:, 1] / p[:, 1].sum())
    assert table.given(b=[0, 2], a=1).p == approx(p[1, [0, 2]] / p[1, [0, 2]].sum())
    assert table.prob(a=0, c=[1, 2]) == approx(p[0, :, 1:3].sum())
    assert pr.expectation(table.marginal("b", "c"), given={"b": 2}) == approx(p[:, 2].sum(0) @ range(4) / p[:, 2].sum())
    cells = np.indices(p.shape).reshape(3, -1)
    assert np.asarray(pr.covariance(table)) == approx(np.cov(cells, aweights=p.ravel(), bias=True))


def test_a_fitted_table_has_the_spread_of_its_posterior_draws(penguins):
    fit = po.fit(po.Categorical("species + island"), penguins, draws=40_000, seed=0)
    table = pr.joint(fit)
    cells = fit.draws.values["p"].reshape(-1, 3, 3)
    share = cells[:, 0, 1] / cells[:, :, 1].sum(axis=1)
    row = table.given(island="Dream").summary().loc["Adelie"]
    assert list(row) == approx([share.mean(), share.std(), *np.quantile(share, [0.05, 0.95])], abs=2e-3)
    assert list(table.conditional("species", "island").loc["Dream", "Adelie"]) == approx(list(row))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pr.joint({"a": 1.2, "b": -0.2}), "negative probability -0.2 at 'b'"),
        (lambda: pr.joint([0.3, 0.3]), "unnormalised"),
        (lambda: pr.joint([0.5, np.nan]), "missing"),
        (lambda: pr.joint({"a": 1.0})["b"], "no label 'b'"),
        (lambda: pr.joint(np.diag([1.0, 0])).given(x=1), "probability is 0"),
        (lambda: pr.bayes({"a": 1.0}, {"b": {"e": 1.0}}), "misaligned"),
        (lambda: pr.bayes({"a": 1.0}, {"a": {"e": 0.5}}), "row 'a' is unnormalised"),
        (lambda: pr.between(stats.norm(), 1, 0), "lower number"),
        (lambda: pr.between(stats.norm(0, -1), 0, 1), "invalid parameters"),
        (lambda: pr.expectation(stats.cauchy()), "does not exist"),
        (lambda: pr.expectation(stats.cauchy(), abs), "does not exist"),
        (lambda: pr.expectation(stats.t(30), np.exp), "does not exist"),
        (lambda: pr.expectation(stats.zipf(2)), "may not exist"),
        (lambda: pr.expectation(stats.norm(), lambda x: x**-2), "not exist"),
        (lambda: pr.variance(stats.t(2)), "does not exist"),
        (lambda: pr.expectation(stats.norm(), np.log), "undefined"),
        (lambda: pr.expectation(stats.norm(3), np.log), "undefined"),
        (lambda: pr.expectation(stats.expon(), given=(-2, -1)), "probability is 0"),
        (lambda: pr.expectation({"a": 1.0}), "labels"),
        (lambda: pr.transform(stats.norm(), np.square), "monotone"),
        (lambda: pr.transform(stats.norm(), np.exp, np.sqrt), "does not undo"),
        (lambda: pr.shell_fraction(0, 0.1), "dimension"),
        (lambda: pr.polynomial_terms(2, -1), "degree"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(po.PosterityError, match=message):
        call()


def test_intervals_keep_their_digits_and_their_ends():
    assert pr.between(stats.norm(), 10, 11) == approx(stats.norm.sf(10) - stats.norm.sf(11), rel=1e-12, abs=0)
    assert pr.between(stats.binom(4, 0.5), 1, 2) == approx(10 / 16)
    assert pr.cdf(stats.poisson(1), [0, 1.5]).value == approx([1 / math.e, 2 / math.e])
    assert pr.cdf({1: 0.25, 2: 0.75}, 1) == 0.25


@pytest.mark.parametrize(
    ("distribution", "function", "given", "expected"),
    [
        (stats.norm(1, 2), math.exp, None, math.exp(3)),
        (stats.norm(), lambda x: x > 0.3, None, stats.norm.sf(0.3)),
        (stats.norm(), None, (8, None), stats.norm.pdf(8) / stats.norm.sf(8)),
        (stats.gamma(0.3), np.log, None, -3.502524222200133),
        (stats.norm(), lambda x: np.log(abs(x)), None, -(np.euler_gamma + math.log(2)) / 2),
        (stats.t(3), np.square, None, 3),
        (stats.poisson(1000), np.square, None, 1_001_000),
        (stats.poisson(2), None, (1, None), 2 / (1 - math.exp(-2))),
        (stats.Uniform(a=0, b=2), np.square, None, 4 / 3),
        (stats.Binomial(n=10, p=0.5), np.square, None, 27.5),
    ],
)
def test_expectations_without_sampling(distribution, function, given, expected):
    found = pr.expectation(distribution, function, given=given)
    assert found == approx(expected, rel=1e-7)
    assert found.method != "Monte Carlo"


def test_variances_and_covariances():
    assert pr.variance(stats.norm(1e6, 1), lambda x: 2 * x) == approx(4, rel=1e-7)
    assert pr.variance(stats.norm(), given=(0, None)) == approx(1 - 2 / math.pi)
    assert pr.covariance(stats.norm(1, 2), None, np.square) == approx(8)
    pair = stats.multivariate_normal([1, 2], [[4, 1], [1, 1]])
    assert pr.expectation(pair, given={0: 3.0}) == approx(2.5)
    assert pr.variance(pair, given={0: 3.0}) == approx(0.75)


def test_monte_carlo_errors_are_honest():
    pair = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    found = [pr.between(pair, 0, None, draws=1000, seed=seed) for seed in range(100)]
    misses = np.array([(each.value - 1 / 3) / each.error for each in found])
    assert abs(misses.mean()) < 0.3 and 0.8 < misses.std() < 1.2
    sticky = np.repeat(np.random.default_rng(0).normal(size=1000), 10)
    assert pr.expectation(sticky).error == approx(1000**-0.5, rel=0.25)


def test_predictions_answer_row_by_row(line):
    predicted = po.fit(po.Regression("y ~ x"), line, seed=0).predict({"x": [0.2, 0.9, np.nan]})
    draws = predicted.rows(slice(0, 2)).sample(200_000)
    assert pr.between(predicted, *np.nan_to_num(predicted.interval(0.8))).value[:2] == approx(0.8)
    square = pr.expectation(predicted, np.square)
    assert square.value == approx(predicted.mean**2 + predicted.sd**2, nan_ok=True)
    above = pr.expectation(predicted, given=(4, None))
    assert above.method == "quadrature" and np.isnan(above[2])
    assert above[:2] == approx([column[column > 4].mean() for column in draws.T], rel=2e-3)
    step = pr.expectation(predicted, lambda y: 1 + (y > 3.5))
    assert step[0] == approx(2 - predicted.cdf(3.5)[0], abs=4 * step.error[0])


def test_a_fitted_gaussian_is_conditioned_exactly(penguins):
    fit = po.fit(po.Gaussian("flipper_length_mm + body_mass_g"), penguins, seed=0)
    draws = fit.predict({"flipper_length_mm": [0.0], "body_mass_g": [0.0]}).sample(400_000)
    assert pr.covariance(fit).method == "exact"
    assert np.asarray(pr.covariance(fit)) == approx(draws.cov().to_numpy(), rel=0.01)
    near = draws["body_mass_g"][abs(draws["flipper_length_mm"] - 215) < 0.5]
    assert pr.expectation(fit, given={"flipper_length_mm": 215}) == approx(near.mean(), abs=20)
    assert pr.variance(fit, given={"flipper_length_mm": 215}) == approx(near.var(), rel=0.06)


def test_a_fit_of_one_column_is_a_distribution(line):
    fit = po.fit(po.Gaussian("y"), line, seed=0)
    assert pr.cdf(fit, 4) == approx(fit.predict({"y": [0]}).cdf(4)[0])
    fit = po.fit(po.Gaussian("log(y)"), line, method="ml")
    assert pr.expectation(fit, np.log) == approx(np.log(line["y"]).mean())


def test_change_of_variables(line):
    y, lognormal = np.array([1e-3, 0.5, 1, 40]), stats.lognorm(1)
    for changed in (pr.transform(stats.norm(), np.exp), pr.transform(stats.norm(), np.exp, np.log)):
        assert changed.pdf(y) == approx(lognormal.pdf(y), rel=1e-7)
        assert changed.jacobian(y) == approx(1 / y)
        assert changed.pdf(-1) == 0 and changed.cdf(2) == approx(lognormal.cdf(2))
    assert pr.expectation(changed) == approx(math.exp(0.5))
    assert po.info.entropy(changed) == approx(lognormal.entropy())
    falling = pr.transform(stats.gamma(3), lambda x: 1 / x)
    assert falling.pdf(y[1:]) == approx(stats.invgamma(3).pdf(y[1:]), rel=1e-7)
    assert falling.ppf(0.2) == approx(stats.invgamma(3).ppf(0.2))
    predicted = po.fit(po.Regression("log(y) ~ x"), line, seed=0).predict({"x": [0.5]})
    assert pr.transform(predicted, np.sqrt).pdf(2.0) == approx(4 * np.exp(predicted.logpdf(4.0)[0]))


def test_the_curse_of_dimensionality():
    assert pr.polynomial_terms(10, 3) == 286 and pr.polynomial_terms(100, 3) == 176_851
    assert pr.shell_fraction([1, 2, 20], 0.1) == approx([0.1, 0.19, 1 - 0.9**20])
    assert pr.sphere_volume([1, 2, 3]) == approx([2, math.pi, 4 * math.pi / 3])
    shell = integrate.quad(lambda r: 4 * math.pi * r * r * stats.norm.pdf(r, 0, 2) / (8 * math.pi), 0, 3)[0]
    assert pr.gaussian_radius(3, 2).cdf(3) == approx(shell)
