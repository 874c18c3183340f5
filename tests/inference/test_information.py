import itertools
import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats
from scipy.special import digamma

import posterity as po
from posterity.inference.information.counts import chance_information

info = po.info
mi = info.mutual_information
seeds = st.integers(0, 10_000)


def gaussians(rows, rho, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return x, rho * x + math.sqrt(1 - rho**2) * noise


def test_worked_examples(reference):
    folder, expected = reference("prml_worked")
    states = pd.read_csv(folder / "eight_states.csv", index_col="state")
    code, answers = info.optimal_code(states["probability"]), expected["eight_states"]["answers"]
    assert list(code.table["code"]) == answers["codes"]
    assert code.mean_length == approx(2) and code.entropy == approx(2)
    assert info.entropy(states["probability"], base=2) == approx(answers["entropy_bits"])
    table = pd.read_csv(folder / "exercise_1_39.csv", index_col=["x", "y"])["thirds"] / 3
    nats = expected["exercise_1_39"]["check"]["nats"]
    assert info.joint_entropy(table) == approx(nats["H_xy"])
    assert info.conditional_entropy(table, "x") == approx(nats["H_y_given_x"])
    assert mi(table) == approx(nats["I_xy"]) and mi([0, 0, 1], [0, 1, 1], adjust=False) == approx(nats["I_xy"])


def test_edges():
    assert info.entropy(stats.uniform(0, 0.5)) == approx(-math.log(2))
    assert info.entropy([1, 0]) == 0 and type(info.entropy([0.5, 0.5])) is float
    assert info.kl([0.5, 0.5], [1, 0]) == math.inf and info.kl([1, 0], [0.5, 0.5]) == approx(math.log(2))
    assert info.kl({"a": 0.2, "b": 0.8}, {"b": 0.8, "a": 0.2}) == 0
    assert info.surprise(0.125, base=2) == approx(3) and info.surprise({"a": 1.0, "b": 0.0}, "b") == math.inf
    assert info.surprise(stats.norm(), 0) == approx(0.5 * math.log(2 * math.pi))
    for p, q in [
        (stats.norm(50), stats.expon()),
        (stats.cauchy(), stats.norm()),
        (stats.poisson(1), stats.binom(30, 0.1)),
        (stats.uniform(), stats.uniform(0, 0.999999)),
    ]:
        assert info.kl(p, q) == info.cross_entropy(p, q) == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: info.kl([0.5, 0.5], [0.3, 0.3]), "q is unnormalised"),
        (lambda: info.entropy([1.5, -0.5]), "negative"),
        (lambda: info.kl([0.5, 0.5], [1.0]), "misaligned"),
        (lambda: info.kl({"a": 1.0}, {"b": 1.0}), "misaligned: only one of them has 'a', 'b'"),
        (lambda: info.kl(stats.poisson(1), stats.norm()), "misaligned"),
        (lambda: mi([1, 2], [1, 2, 3]), "misaligned"),
        (lambda: mi(pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), "indexes differ"),
        (lambda: mi([1, np.inf], [1, 2]), "infinite"),
        (lambda: mi([], []), "no observations"),
        (lambda: info.entropy([1.0], base=1), "base"),
        (lambda: info.surprise(1.5), "probability"),
        (lambda: info.maximum_entropy([1, 2, 3], mean=4), "No distribution over"),
        (lambda: info.maximum_entropy(lower=0, upper=1, mean=0.5, variance=1), "No distribution over"),
        (lambda: info.maximum_entropy(mean=0), "No distribution"),
        (lambda: info.maximum_entropy(lower=0, mean=1, variance=4), "No distribution"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(po.PosterityError, match=message):
        call()


@given(seeds)
def test_identities_on_tables(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5, 2)
    p, q = rng.dirichlet(np.full(shape.prod(), 0.3), 2).reshape(2, *shape)
    px, py = p.sum(axis=1), p.sum(axis=0)
    left = sum(share * stats.entropy(row) for share, row in zip(px, p, strict=True))
    assert info.conditional_entropy(p, "x") == approx(left, abs=1e-12)
    assert info.joint_entropy(p) == approx(info.entropy(px) + left, abs=1e-12)
    assert mi(p) == approx(info.entropy(py) - left, abs=1e-12) == info.kl(p, np.outer(px, py))
    assert 0 <= info.kl(p, q) == approx(info.cross_entropy(p, q) - info.entropy(p), abs=1e-12)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(1, 2), stats.norm(-1, 3)),
        (stats.gamma(2.5, scale=2), stats.expon(scale=3)),
        (stats.chi2(4), stats.gamma(3)),
        (stats.beta(2, 5), stats.beta(1.5, 1)),
        (stats.lognorm(0.5, scale=2), stats.lognorm(1)),
        (stats.t(5), stats.norm(1)),
        (stats.norm(), stats.laplace(0.4)),
        (stats.uniform(0, 1), stats.uniform(-1, 3)),
    ],
)
def test_divergences_against_plain_integration(p, q):
    expected = integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *p.interval(1 - 1e-15), points=[0.4])
    assert info.kl(p, q) == approx(expected[0], rel=1e-6)
    assert info.cross_entropy(p, q) == approx(expected[0] + p.entropy(), rel=1e-6)


def test_vectors_and_counts():
    assert info.kl(stats.poisson(3), stats.poisson(5)) == approx(2 + 3 * math.log(0.6))
    assert info.cross_entropy(stats.norm(1000), stats.laplace()) == approx(1000 + math.log(2))
    assert info.kl([0.2, 0.8], stats.bernoulli(0.5)) == approx(stats.entropy([0.2, 0.8], [0.5, 0.5]))
    p, q = stats.multivariate_normal([0, 1], [[1, 0.6], [0.6, 1]]), stats.multivariate_normal([1, 1], [[2, 0], [0, 3]])
    draws = p.rvs(100_000, random_state=0)
    assert info.kl(p, q) == approx(np.mean(p.logpdf(draws) - q.logpdf(draws)), abs=0.01)
    assert mi(p) == approx(-0.5 * math.log(0.64))
    assert info.conditional_entropy(p, 0) == approx(stats.norm(0, 0.8).entropy())


def test_pymc_distributions_have_pymcs_own_density():
    import pymc as pm

    from posterity.inference.probability.laws import law_of

    closed = [
        *(family.dist(0.5, 1.5) for family in (pm.Normal, pm.LogNormal, pm.Uniform, pm.Beta, pm.Gamma, pm.Cauchy)),
        *(f.dist(0.7, 1.5) for f in (pm.InverseGamma, pm.Laplace, pm.Logistic, pm.Gumbel, pm.Weibull, pm.Pareto)),
        *(f.dist(0.3) for f in (pm.HalfNormal, pm.Exponential, pm.HalfCauchy, pm.Bernoulli, pm.Poisson, pm.Geometric)),
        pm.StudentT.dist(4, mu=1, sigma=2),
        pm.TruncatedNormal.dist(1, 2, lower=0),
        pm.Binomial.dist(7, 0.3),
        pm.NegativeBinomial.dist(3, 2),
        pm.MvNormal.dist([0, 1], [[2, 0.5], [0.5, 1]]),
        pm.Dirichlet.dist([1.0, 2, 3]),
    ]
    for variable in closed:
        law = law_of(variable)
        value = law.sample(2, np.random.default_rng(0))[0]
        assert law.family, variable
        assert law.logpdf(value) == approx(pm.logp(variable, value).eval(mode="FAST_COMPILE"), rel=1e-5), variable
    assert info.entropy(pm.Categorical.dist([0.2, 0.8])) == approx(stats.entropy([0.2, 0.8]))
    apart = info.entropy(pm.NormalMixture.dist([0.5, 0.5], [-20, 20], 1), with_error=True)
    assert apart == approx(stats.norm.entropy() + math.log(2), abs=4 * apart.error)
    with pytest.raises(po.PosterityError, match="no density"):
        info.entropy(pm.Normal.dist(pm.Normal.dist(), 1), draws=2)


def test_columns_that_trip_estimators():
    rng = np.random.default_rng(0)
    coin, (a, b) = np.tile([0, 1], 250), rng.integers(1, 6, (2, 500))
    assert mi(coin, coin) == approx(math.log(2)) and type(mi(coin, coin)) is float
    assert mi([0, 1, 0, 1], ["a", "b", "a", "b"]) == approx(math.log(2))
    assert mi(np.ones(500), rng.normal(size=500)) == 0
    assert mi(a, b) == mi(a, b) < 0.015
    assert mi([f"row {at}" for at in range(500)], coin) == 0
    assert mi(rng.integers(0, 150, 500).astype(str), coin) < 0.04
    with pytest.warns(UserWarning, match="1 of 501 rows"):
        assert mi([*coin, np.nan], [*coin, 1]) == approx(math.log(2))


def test_chance_is_the_mean_over_all_shuffles():
    x, y = [0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 1, 1]
    shuffles = [mi(x, list(each), adjust=False) for each in set(itertools.permutations(y))]
    assert chance_information(np.bincount(x), np.bincount(y)) == approx(np.mean(shuffles))


@pytest.mark.parametrize("rho", [0, 0.3, 0.6, -0.9])
def test_estimates_from_5000_gaussian_rows(rho):
    x, y = gaussians(5000, rho)
    truth, one = -0.5 * math.log(1 - rho**2), stats.norm.entropy()
    assert mi(x, y) == approx(truth, abs=0.03) and mi(x.round(2), y.round(2)) == approx(truth, abs=0.03)
    assert info.differential_entropy(y) == approx(one, abs=0.03)
    assert info.differential_entropy(y.round(1) * 1000) == approx(one + math.log(1000), abs=0.03)
    assert info.conditional_entropy(y, x) == approx(one - truth, abs=0.04)
    assert info.entropy(info.observed({"x": x, "y": y})) == approx(2 * one - truth, abs=0.04)


def test_strong_correlations_are_estimated_as_well_as_by_the_gaussian_formula():
    """That is the efficient estimator, and its own sd of rho / sqrt(5000) takes it past 0.03 nats now and then."""
    samples, truth = [gaussians(5000, 0.95, seed) for seed in range(30)], -0.5 * math.log(1 - 0.95**2)
    ours = np.array([mi(x, y) for x, y in samples])
    efficient = np.array([-0.5 * math.log(1 - np.corrcoef(x, y)[0, 1] ** 2) for x, y in samples])
    assert np.linalg.norm(ours - truth) < 1.1 * np.linalg.norm(efficient - truth)


@pytest.mark.parametrize(("rows", "levels", "copied"), [(20, 2, 0.5), (40, 5, 0), (300, 8, 0.3), (3000, 3, 0.99)])
def test_the_error_of_a_table_is_that_of_its_posterior_draws(rows, levels, copied):
    rng = np.random.default_rng(0)
    x, other = rng.integers(levels, size=(2, rows))
    y = np.where(rng.random(rows) < copied, x, other)
    found, drawn = info.rank({"x": x, "y": y}, "y").table.loc["x"], info.summary(x, y).loc["I[x; y]"]
    assert found["se"] == approx(math.hypot(drawn["mean"] - found["information"], drawn["sd"]), rel=0.15)


def test_ranking_uses_the_rows_that_each_pair_has(survey):
    gaps = survey.assign(rating=survey["rating"].mask(survey["x"] > 1), y=survey["y"].mask(survey["row"] % 7 == 0))
    table, both = info.rank(gaps, "y").table, gaps.dropna()
    assert table.loc["rating", "rows"] == len(both)
    assert table.loc["rating", "information"] == approx(mi(both["rating"], both["y"]))
    slips = info.rank(survey.assign(price=[*survey["price"][1:], "ask"], rating=[*survey["rating"][1:], "ask"]), "y")
    assert "price" not in slips.table.index and slips.columns.loc["rating", "kind"] == "labels"


def test_a_relation_without_correlation_is_not_shrunk_away():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    spread = np.where(abs(x) > stats.norm.ppf(0.75), 3, 1)
    mixture = stats.Mixture([stats.Normal(), stats.Normal(sigma=3)])
    truth = info.entropy(mixture) - stats.norm.entropy() - math.log(3) / 2
    assert mi(x, spread * noise) == approx(truth, abs=0.03)


def test_mixed_and_several_columns():
    rng = np.random.default_rng(1)
    label, noise = rng.integers(0, 2, 5000), rng.normal(size=5000)
    x = 2 * label + rng.normal(size=5000)
    mixture = stats.Mixture([stats.Normal(), stats.Normal(mu=2)])
    truth = info.entropy(mixture) - stats.norm.entropy()
    assert mi(x, label) == approx(truth, abs=0.03) and mi(np.c_[x, noise], label) == approx(truth, abs=0.03)
    assert mi(np.c_[x - 2 * label, noise], x - 2 * label + noise + rng.normal(size=5000)) == approx(0.549, abs=0.04)
    assert mi(label * rng.exponential(size=5000), label) == approx(math.log(2), abs=0.01)
    assert info.kl(info.observed(noise), info.observed(x[label == 1] - 1)) == approx(0.5, abs=0.06)
    assert info.kl(info.observed(noise), stats.norm(1)) == approx(0.5, abs=0.04)
    assert info.cross_entropy(info.observed(["a", "b"]), {"b": 0.2, "a": 0.8}) == approx(-math.log(0.4))


@given(seeds, st.sampled_from([0, 1, 12]), st.sampled_from([0, 1, 12]))
def test_estimates_ignore_units_order_and_sides(seed, x_digits, y_digits):
    x, y = gaussians(150, 0.8, seed)
    x, y = x.round(x_digits), y.round(y_digits)
    value, order = mi(x, y), np.random.default_rng(seed).permutation(150)
    assert [mi(np.exp(x), 1e6 * y + 3), mi(y, x), mi(-x, y), mi(x[order], y[order])] == approx([value] * 4, abs=1e-12)
    assert 0 <= value <= stats.entropy(np.unique(x, return_counts=True)[1]) + 1e-12


def test_twenty_rows_do_not_pass_for_certainty():
    few, many = (info.summary(np.tile([0, 1], n), np.tile([0, 1], n)).loc["I[x; y]"] for n in (10, 1000))
    assert few["lower"] < 0.4 and few["upper"] <= math.log(2) and many["lower"] > 0.68
    rows = {"x": list("aab" * 7), "y": list("uvv" * 7)}
    fitted = info.summary(po.fit(po.Categorical("x + y"), rows))
    assert fitted.to_numpy() == approx(info.summary(rows["x"], rows["y"]).to_numpy())
    counts = np.array([15.0, 8.0])
    assert fitted.loc["H[x]", "mean"] == approx(digamma(24) - counts / 23 @ digamma(counts + 1), abs=3e-3)


@pytest.fixture(scope="module")
def known_scales():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 12)
    data = {"x": x, "y": 1 + x + rng.normal(0, 0.5, 12)}
    phi = np.c_[np.ones(12), x]
    covariance = np.linalg.inv(2 * np.eye(2) + 4 * phi.T @ phi)
    fit = po.fit(po.Regression("y ~ x", alpha=2, beta=4, standardize=False), data, seed=0)
    return data, fit, 4 * covariance @ phi.T @ data["y"], covariance


def test_what_a_fit_learnt_and_would_learn(known_scales):
    _, fit, mean, covariance = known_scales
    expected = info.kl(stats.multivariate_normal(mean, covariance), stats.multivariate_normal([0, 0], 0.5))
    found = info.learnt(fit)
    assert found == approx(expected, abs=4 * found.error) and found.error < 0.05
    phi = np.c_[np.ones(3), [0.5, 3, 100]]
    gains = 0.5 * np.log1p(4 * np.einsum("ij,jk,ik->i", phi, covariance, phi))
    assert info.expected_gain(fit, {"x": phi[:, 1]}).value == approx(gains, rel=1e-6)


@pytest.mark.slow
def test_sampled_and_exact_gains_agree(known_scales):
    data, new = known_scales[0], {"x": [0.5, 3, 100]}
    exact = info.expected_gain(po.fit(po.Regression("y ~ x"), data, seed=0), new)
    robust = info.expected_gain(po.fit(po.RobustRegression("y ~ x"), data, seed=0), new)
    assert robust.value == approx(exact.value, rel=0.2) and (robust.error > 0).all()
    with pytest.raises(po.PosterityError, match="single point"):
        info.learnt(po.fit(po.Regression("y ~ x"), data, method="ml"))


def test_divergence_between_predictions(known_scales):
    data, fit = known_scales[:2]
    new = {"x": [0.0, 2.0]}
    p, q = fit.predict(new), po.fit(po.Regression("y ~ 1"), data, method="ml").predict(new)
    expected = [info.kl(stats.norm(p.mean[at], p.sd[at]), stats.norm(q.mean[at], q.sd[at])) for at in (0, 1)]
    assert info.kl(p, q) == approx(expected) and info.entropy(p) == approx(stats.norm(0, p.sd).entropy())


def test_classifiers(penguins):
    new = {"body_mass_g": [4200, 9000, np.nan]}
    logistic = po.fit(po.Logistic("sex ~ body_mass_g"), penguins, seed=0)
    generative = po.fit(po.GaussianClassifier("sex ~ body_mass_g"), penguins, seed=0)
    weights = logistic.draws.values["w"]
    p = stats.logistic.cdf(weights[:, :1] + weights[:, 1:] * new["body_mass_g"])[:, :2]
    expected = stats.bernoulli(p.mean(axis=0)).entropy() - stats.bernoulli(p).entropy().mean(axis=0)
    assert info.expected_gain(logistic, new).value == approx([*expected, np.nan], nan_ok=True)
    assert info.expected_gain(generative, new)[0] == approx(expected[0], rel=0.3)
    first, second = logistic.predict(new), generative.predict(new)
    assert info.kl(first, second)[:2] == approx(stats.entropy(first.proba[:2], second.proba[:2], axis=1))
    # Four parameters, each narrowed about twentyfold by 333 rows.
    assert 6 < info.learnt(generative) < 16


def test_what_a_table_learnt(penguins):
    fit = po.fit(po.Categorical("species", concentration=1), penguins, seed=0)
    found = info.learnt(fit)
    assert found == approx(info.kl(stats.dirichlet([153, 69, 125]), stats.dirichlet([1, 1, 1])), abs=4 * found.error)


def test_maximum_entropy():
    die = info.maximum_entropy(range(1, 7), mean=4.5)
    assert die.p @ range(1, 7) == approx(4.5) and np.ptp(np.diff(np.log(die.p))) < 1e-9
    assert info.maximum_entropy(["a", "b"]).p == approx(0.5)
    assert info.maximum_entropy([1, 2, 3], mean=3).p == approx([0, 0, 1], abs=1e-9)
    assert info.maximum_entropy(mean=1, variance=4).std() == 2
    x = np.array([0.3, 1, 2.5])
    for found, expected in [
        (info.maximum_entropy(expectations={abs: 2}), stats.laplace(0, 2)),
        (info.maximum_entropy(lower=0, mean=3, expectations={np.log: 0.9227843351}), stats.gamma(3)),
        (info.maximum_entropy(lower=0, upper=3, mean=stats.truncexpon(3).mean()), stats.truncexpon(3)),
        (info.maximum_entropy(lower=0, mean=math.sqrt(2 / math.pi), variance=1 - 2 / math.pi), stats.halfnorm()),
    ]:
        assert found.pdf(x) == approx(expected.pdf(x), rel=5e-3)
        assert info.entropy(found) == approx(expected.entropy(), abs=1e-5)


@given(seeds)
def test_codes_are_shortest_and_free_of_prefixes(seed):
    p = np.random.default_rng(seed).dirichlet(np.ones(4))
    code = info.optimal_code(p)
    possible = (each for each in itertools.product((1, 2, 3), repeat=4) if sum(0.5**n for n in each) <= 1)
    assert code.mean_length == approx(min(p @ each for each in possible))
    assert not any(a.startswith(b) for a, b in itertools.permutations(code.table["code"], 2))


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    x, y = gaussians(400, 0.8)
    columns = {"row": range(400), "name": [f"n{at}" for at in range(400)], "same": 1, "x": x, "y": y}
    return pd.DataFrame({**columns, "rating": rng.integers(1, 6, 400), "price": rng.integers(0, 10**6, 400)})


def test_ranking(survey):
    table = info.rank(survey.sort_values("y").assign(row=range(400)), "y").table
    assert table.index[0] == "x" and table.loc["x", "lower"] < -0.5 * math.log(0.36) < table.loc["x", "upper"]
    assert table["flag"][table["flag"] != ""].to_dict() == {
        "row": "identifier",
        "name": "identifier",
        "same": "constant",
    }
    assert table.loc["rating", "lower"] == 0
    assert info.rank(survey.sort_values("price"), "y").table.loc["price", "flag"] == ""
    assert info.rank(survey).table.index[0] == ("x", "y")


def test_the_command(survey, tmp_path):
    survey.assign(x=survey["x"].mask(survey["row"] < 5)).to_csv(tmp_path / "survey.csv", index=False, sep=";")
    command = [sys.executable, "-m", "posterity", "info", tmp_path / "survey.csv", "--target", "y", "--json", "--bits"]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    best = record["ranking"][0]
    assert (best["column"], best["rows"], record["unit"]) == ("x", 395, "bits")
    assert best["information"] == approx(mi(survey["x"][5:], survey["y"][5:], base=2))
