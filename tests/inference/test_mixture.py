"""Gaussian mixtures, against scikit-learn, SciPy, sums over every clustering, and NUTS."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import posterity as po
from posterity.inference.mixture import gibbs, prior
from posterity.inference.mixture.chart import Chart
from posterity.inference.mixture.variables import as_draws
from posterity.inference.sampling import convergence
from posterity.inference.sampling.convergence import SamplingWarning
from posterity.tables.errors import NotAvailable

pytestmark = pytest.mark.filterwarnings("error::posterity.inference.sampling.convergence.SamplingWarning")


@pytest.fixture(scope="module")
def faithful(reference):
    return pd.read_csv(reference("old_faithful")[0] / "faithful.csv")


def clusters(centres, sizes, seed=0):
    rng, centres = np.random.default_rng(seed), np.reshape(centres, (len(sizes), -1))
    values = np.repeat(centres, sizes, axis=0)
    return pd.DataFrame(values + rng.normal(size=values.shape), columns=list("abc")[: values.shape[1]])


@cache
def fitted():
    return po.fit(po.Mixture("a + b", 2), clusters([[0, 0], [4, 3]], [60, 90]), seed=1)


def test_old_faithful_has_two_components(faithful):
    from sklearn.mixture import GaussianMixture

    theirs = GaussianMixture(2, tol=1e-12, reg_covar=0, max_iter=1000, random_state=0).fit(faithful)
    order = theirs.means_[:, 0].argsort()
    ml = po.fit(po.Mixture("eruptions + waiting", 2), faithful, method="ml", seed=1)
    np.testing.assert_allclose(ml.draws.values["mean"][0], theirs.means_[order], rtol=1e-6)
    np.testing.assert_allclose(ml.draws.values["covariance"][0], theirs.covariances_[order], rtol=1e-4)
    np.testing.assert_allclose(ml.predict(faithful).proba, theirs.predict_proba(faithful)[:, order], atol=1e-5)
    np.testing.assert_allclose(ml.predict(faithful).log_density, theirs.score_samples(faithful), atol=1e-4)
    models = {"one": po.Gaussian("eruptions + waiting"), "two": ml.model}
    ranking = po.compare(models, faithful, seed=1)
    assert ranking.table.loc["two", "bic"] == pytest.approx(theirs.bic(faithful))
    assert (ranking.recommended, ranking.table["probability"].idxmax()) == ("two", "two")
    bayes = ranking.fits["two"].summary()
    assert (abs(bayes["mean"] - ml.estimates) < 0.4 * bayes["sd"]).all()
    np.testing.assert_allclose(bayes["sd"], ml.summary()["sd"], rtol=0.1)


def summed_over_clusterings(setup, x):
    """The exact evidence of one column, and the posterior that rows 0 and -1 share a component."""
    z, count = (x - setup.centre) / setup.spread, setup.components
    log_precision = np.linspace(-12, 14, 1500)
    precision = np.exp(log_precision)
    log_prior = stats.gamma.logpdf(precision, 1.5, scale=2 / setup.scatter.item()) + log_precision

    @cache
    def marginal(members):
        part, n = z[list(members)], len(members)
        if not n:
            return 0.0
        within = (n - 1) / 2 * (log_precision - np.log(2 * np.pi)) - np.log(n) / 2 - precision * n * part.var() / 2
        between = stats.norm.logpdf(part.mean(), 0, np.sqrt(2.5**2 + 1 / (n * precision)))
        return logsumexp(log_prior + within + between) + np.log(log_precision[1] - log_precision[0])

    terms, together = [], []
    for labels in map(np.array, product(range(count), repeat=len(z))):
        sizes = np.bincount(labels, minlength=count)
        weights = gammaln(2 * count) - gammaln(2 * count + len(z)) + gammaln(sizes + 2).sum()
        terms.append(weights + sum(marginal(tuple(np.flatnonzero(labels == k))) for k in range(count)))
        together.append(labels[0] == labels[-1])
    return logsumexp(terms) - len(z) * np.log(setup.spread.item()), np.exp(
        logsumexp(terms, b=together) - logsumexp(terms)
    )


@pytest.mark.parametrize(
    ("components", "centres"), [(1, [0, 5]), (2, [0, 9]), (2, [0, 2]), (3, [0, 9]), (2, [-30, 0, 30])]
)
def test_the_evidence_is_the_sum_over_every_clustering(components, centres):
    data = clusters(centres, [12 // len(centres) if components < 3 else 4] * len(centres))
    fit = po.fit(po.Mixture("a", components), data, draws=8000, seed=1)
    evidence, together = summed_over_clusterings(fit.posterior.setup, data["a"].to_numpy())
    assert abs(fit.log_evidence - evidence) < 4 * fit.posterior.evidence().error + 0.01 < 0.5
    values = fit.draws.values
    first, last = (
        values["weight"] * stats.norm.pdf(data["a"].iloc[row], values["mean"][..., 0], values["sd"][..., 0])
        for row in (0, -1)
    )
    assert np.mean((first * last).sum(axis=1) / first.sum(axis=1) / last.sum(axis=1)) == pytest.approx(
        together, abs=0.03
    )


def test_rival_clusterings_get_their_due_share():
    """Two components on three clusters: Gibbs steps alone would never leave the clustering that they began in."""
    half = clusters([0, 40], [30, 60])["a"].to_numpy()
    fit = po.fit(po.Mixture("a", 2), {"a": np.concatenate([half, -half])}, seed=1)
    assert "jumps" in fit.posterior.route
    assert "more than one way" in fit.notes[0]
    assert (fit.draws.values["weight"][:, 0] > 0.5).mean() == pytest.approx(0.5, abs=0.07)
    assert fit.summary()["r_hat"].max() < 1.01


@pytest.mark.parametrize(("formula", "components"), [("a", 1), ("a", 2), ("a + b + c", 1), ("a + b + c", 3)])
def test_the_density_is_pymcs(formula, components):
    data = clusters([[0, 0, 0], [9, 5, 0], [18, 0, 7]], [20, 30, 40]) * [1e3, 1, 1e-3]
    assert po.fit(po.Mixture(formula, components), data, draws=400, seed=1).verify()


def test_predictions_average_the_draws_and_integrate_out_gaps():
    values = fitted().draws.thinned(1000).values
    draws = list(zip(values["weight"], values["mean"], values["covariance"], strict=True))
    joint = np.mean(
        [[w[k] * stats.multivariate_normal.pdf([2, 1], m[k], c[k]) for k in (0, 1)] for w, m, c in draws], axis=0
    )
    only_b = (values["weight"] * stats.norm.pdf(1, values["mean"][..., 1], values["sd"][..., 1])).mean(axis=0)
    predictive = fitted().predict({"a": [2, None, None, 1e6], "b": [1, 1, None, 0]})
    np.testing.assert_allclose(predictive.log_density[:3], np.log([joint.sum(), only_b.sum(), np.nan]))
    np.testing.assert_allclose(predictive.proba[:2], [joint / joint.sum(), only_b / only_b.sum()])
    assert predictive.proba.iloc[3].sum() == pytest.approx(1)
    assert predictive.label[2] is None
    assert predictive.extrapolated[3]
    np.testing.assert_allclose(predictive.sample(20_000).cov(), fitted().rows.table.frame.cov(), rtol=0.06)


def test_a_row_too_far_out_to_square_still_has_responsibilities():
    predictive = fitted().predict({"a": [1e300], "b": [0.0]})
    assert predictive.proba.iloc[0].sum() == pytest.approx(1)
    assert predictive.log_density[0] < -1e100


@pytest.mark.parametrize("goal", ["ml", "map", "posterior"])
def test_the_gradient_is_the_slope_of_the_density(goal):
    posterior = fitted().posterior
    chart = Chart(posterior.setup, posterior.points(fitted().rows.table), posterior.modes[:1])
    at, steps = np.random.default_rng(0).normal(size=(1, chart.size)), 1e-5 * np.eye(chart.size)
    slope = (chart.log_density(at + steps, goal) - chart.log_density(at - steps, goal)) / 2e-5
    np.testing.assert_allclose(chart.gradient(at, goal)[0], slope, atol=1e-6)
    np.testing.assert_allclose(chart.positions(chart.components(at)), at)


def test_no_component_collapses_onto_repeated_values():
    data = {"a": np.append(np.zeros(100), clusters([10], [100])["a"])}
    for method in ("auto", "map"):
        fit = po.fit(po.Mixture("a", 2), data, method=method, seed=1)
        assert fit.draws.values["sd"].min() > 0.03
        assert "comes from the prior" in fit.notes[-1]
    with pytest.raises(NotAvailable, match="collapsed"):
        po.fit(po.Mixture("a", 2), data, method="ml")


@pytest.mark.parametrize("far", [[1e3, 0], [1e7, 1e7]])
def test_distant_clusters_keep_their_own_width(far):
    fit = po.fit(po.Mixture("a + b", 2), clusters([[0, 0], far], [100, 100]), seed=1)
    np.testing.assert_allclose(fit.draws.values["sd"].mean(axis=0), 1, atol=0.15)


def test_singular_data_stay_finite():
    data = clusters([[0, 0], [6, 6]], [50, 50])
    summed = po.fit(po.Mixture("a + b + c", 2), data.assign(c=data["a"] + data["b"]), seed=1)
    assert "follows exactly" in summed.notes[-1]
    assert summed.predict(data.assign(c=data["a"] + data["b"])).label.tolist() == [0] * 50 + [1] * 50
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 15))).add_prefix("x")
    scores = po.fit(po.Mixture(".", 2), wide[:10], method="map", seed=1).predict(wide[10:]).log_density
    assert (scores > -500).all()


def test_a_small_remote_cluster_is_found_among_many_rows():
    fit = po.fit(po.Mixture("a + b", 3), clusters([[0, 0], [5, 0], [40, 40]], [6000, 4000, 8]), method="map", seed=1)
    np.testing.assert_allclose(fit.draws.values["mean"][0], [[0, 0], [5, 0], [40, 40]], atol=1)


def test_the_fast_chain_agrees_with_gibbs_sampling():
    fit = po.fit(po.Mixture("a", 2), clusters([0, 4], [500, 700]), seed=1)
    posterior = fit.posterior
    at, _ = gibbs.run_gibbs(
        posterior.setup, posterior.points(fit.rows.table), posterior.modes[:1], 16, 1500, np.random.default_rng(0)
    )
    theirs, ours = posterior.tabulated(as_draws(posterior.setup, at, 4)), fit.summary()
    assert fit.method == "metropolis"
    for column, q in (("lower", 0.05), ("upper", 0.95)):
        assert (abs(ours[column] - theirs.quantile(q)) < 0.2 * ours["sd"]).all()
    assert fit.log_evidence == pytest.approx(po.fit(fit.model, fit.rows.table, method="laplace").log_evidence, abs=0.1)


def test_chains_that_fail_say_so(monkeypatch):
    monkeypatch.setattr(gibbs, "_MOST_WORK", 0)
    with pytest.warns(SamplingWarning, match="compare with fewer"):
        fit = po.fit(po.Mixture("a", 3), clusters([0], [900]), seed=1)
    assert "do not rely" in fit.notes[0]


def test_own_priors_have_the_density_of_their_draws():
    """The mean of p / q over draws from q is 1 only if both densities are normalised on the same variables."""
    data, rng = clusters([[0, 0, 0]], [50]), np.random.default_rng(0)
    usual = po.Mixture("a + b + c", 1).prepare(data)[0]
    priors = {"sd": po.Prior("LogNormal", mu=-0.3, sigma=0.2), "mean[b]": po.Prior("Uniform", lower=-2, upper=3)}
    own = po.Mixture("a + b + c", 1, priors=priors).prepare(data)[0]
    from_usual, from_own = prior.draw_prior(usual, 100_000, rng), prior.draw_prior(own, 100_000, rng)
    shares = [1 / (1 + np.exp(prior.log_prior(usual, at) - prior.log_prior(own, at))) for at in (from_usual, from_own)]
    assert shares[0].mean() == pytest.approx(1 - shares[1].mean(), rel=0.04)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: po.Mixture("a", 0), "whole number"),
        (lambda: po.Mixture("a", 10**6), "Too many components"),
        (lambda: po.Mixture("a ~ b"), "no response"),
        (lambda: po.Mixture("a * b"), "plain list"),
        (lambda: po.Mixture("a + text"), "'text' is not one"),
        (lambda: po.Mixture("a + same"), "'same' is constant"),
        (lambda: po.Mixture("a", 5), "as many rows"),
        (lambda: po.Mixture("a", priors={"sd[b]": po.Prior("HalfNormal")}), "no such parameter"),
        (lambda: po.Mixture("a", priors={"sd": po.Prior("Normal")}), "negative values"),
        (lambda: po.Mixture("a", priors={"mean": po.Prior("Normal", mu=[0, 1])}), "no order"),
        (lambda: po.Mixture("a", priors={"weight": po.Prior("Dirichlet", a=[1, 2])}), "one positive number"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(po.PosterityError, match=words):
        po.fit(make(), {"a": [1, 2, 4, 8], "b": [2, 1, 0, 5], "text": list("wxyz"), "same": [1] * 4})


@pytest.mark.slow
def test_gibbs_agrees_with_a_long_nuts_run(faithful):
    model = po.Mixture("eruptions + waiting", 2)
    fast, nuts = po.fit(model, faithful, draws=16_000, seed=1), po.fit(model, faithful, "nuts", draws=8000, seed=1)
    ours, theirs = fast.summary(0.98), nuts.summary(0.98)
    for column, tolerance in (("mean", 0.06), ("lower", 0.25), ("upper", 0.25)):
        assert (abs(ours[column] - theirs[column]) < tolerance * ours["sd"]).all()
    assert fast.log_evidence == pytest.approx(nuts.log_evidence, abs=0.03)


@pytest.mark.slow
def test_a_prior_of_ones_own_is_sampled_by_nuts():
    data = clusters([0, 8], [40, 40])
    plain = po.fit(po.Mixture("a", 2), data, seed=1)
    same = po.Prior("Normal", mu=data["a"].mean(), sigma=2.5 * data["a"].std(ddof=0))
    fit = po.fit(po.Mixture("a", 2, priors={"mean": same}), data, seed=1)
    assert fit.method == "nuts"
    assert fit.log_evidence == pytest.approx(plain.log_evidence, abs=0.05)
    tight = po.fit(po.Mixture("a", 2, priors={"sd": po.Prior("Uniform", lower=2, upper=2.1)}), data, seed=1)
    np.testing.assert_allclose(tight.draws.values["sd"], 2.05, atol=0.05)


@pytest.mark.slow
def test_simulation_based_calibration():
    """From the prior itself, on quantities that no labelling changes."""
    from posterity.inference.mixture.modes import search, weighty

    setup, rng, ranks = fitted().posterior.setup, np.random.default_rng(3), []

    def quantities(at, points):
        sizes = np.linalg.slogdet(at.covariance)[1]
        mean = (np.exp(at.log_weight) * at.mean[..., 0]).sum(axis=1)
        return np.array(
            [at.log_weight.min(axis=1), mean, sizes.min(axis=1), sizes.max(axis=1), at.log_likelihood(points)]
        )

    for _ in range(400):
        truth = prior.draw_prior(setup, 1, rng)
        points = truth.sample(25, rng)[0].T
        modes = weighty(setup, points, search(setup, points, rng))
        charts = [Chart(setup, points, modes[k : k + 1]) for k in range(len(modes))]
        draws = gibbs.advance(charts, gibbs.advance(charts, modes[np.zeros(33, int)], 1, 100, rng), 3, 15, rng)
        ranks.append((quantities(draws, points) < quantities(truth, points)).sum(axis=1))
    for each in np.transpose(ranks):
        assert stats.chisquare(np.bincount(each // 10, minlength=10)).pvalue > 1e-3


def test_forked_chains_keep_the_posterior(monkeypatch):
    """Twelve rows, made to run on, against the sum over every clustering."""
    monkeypatch.setattr(convergence, "LEAST_ESS", 3000)
    forks, continued, data = [], gibbs._continued, clusters([0, 2], [6, 6])
    monkeypatch.setattr(gibbs, "_continued", lambda *given: forks.append(given[4]) or continued(*given))
    fit = po.fit(po.Mixture("a", 2), data, seed=1)
    evidence, _ = summed_over_clusterings(fit.posterior.setup, data["a"].to_numpy())
    assert min(forks) > 1 and len(fit.draws) == 4000
    assert abs(fit.log_evidence - evidence) < 4 * fit.posterior.evidence().error + 0.01 < 0.3
