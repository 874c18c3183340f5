"""The block formulas against PyMC's density, against dense Gaussian algebra and against refitting."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import posterity as po
from posterity.inference.multilevel import blocks, interpolation, left_groups, perturbation, summary
from posterity.inference.multilevel.grid import ScaleGrid
from posterity.inference.multilevel.summary import Layout, summarise

CROSSED = "y ~ x + (1 + x | g) + (1 + x | h)"


def dense_prior(fit, values, table):
    """The mean and covariance of the curve at some rows, given the variances, with no use of the block structure."""
    setup = fit.posterior.setup
    (means, sds), basis = setup.weights.gaussian(1.0), setup.basis(table)
    covariance = (basis * sds**2) @ basis.T
    for k, grouping, each in setup.effects:
        loadings, codes = setup.effects.basis(k, table) @ each.root(values)[0], grouping.codes(table)
        covariance += loadings @ loadings.T * (codes[:, None] == codes)
    return setup.weights.level + basis @ means, covariance


def without(fit, kept):
    marginal = fit.posterior.marginal
    return marginal.on(summarise(marginal.setup, marginal.main, fit.rows.table.take(kept)))


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + (1 | g)", {"priors": {"x": po.Prior("Normal", mu=2, sigma=0.3), "Intercept": po.Prior("Flat")}}),
        ("log(y) ~ x + (1 + x + I(x**2) | g)", {"beta": po.Prior("Gamma", alpha=2, beta=0.01)}),
        (CROSSED, {"priors": {"cor[h]": po.Prior("LKJCorr", eta=3)}, "alpha": po.Prior("Gamma", alpha=2, beta=1)}),
        ("y ~ x + (1 + x || h / g)", {"beta": 0.7, "priors": {"sd[x|h]": po.Prior("Uniform", lower=0, upper=2)}}),
    ],
)
def test_the_solver_has_pymcs_density(grouped, formula, settings):
    fit = po.fit(po.Multilevel(formula, **settings), grouped(), method="laplace", seed=1)
    assert fit.verify().error < 1e-9


@pytest.mark.parametrize("has_table", [True, False])
@pytest.mark.parametrize("sparse_share", [0, 2])
@pytest.mark.parametrize("formula", ["y ~ x + (1 + x | g)", CROSSED])
def test_likelihood_and_predictions_match_dense_algebra(grouped, monkeypatch, formula, has_table, sparse_share):
    monkeypatch.setattr(blocks, "_SPARSE_SHARE", sparse_share)
    monkeypatch.setattr(summary, "_SLICE_VALUES", 1)
    data = grouped((1, 1, 2, 30, 50, 8, 60))
    fit = po.fit(po.Multilevel(formula), data, method="map")
    new = pd.DataFrame({"x": [0.0, 9, 2, 2], "g": ["g000", "g004", "new", "g002"], "h": [1, 2, 3, 77], "y": 0.0})
    table = po.fit(po.Multilevel(formula), pd.concat([data, new]), method="map").rows.table
    mean, covariance = dense_prior(fit, fit.posterior.values, table)
    if not has_table:
        monkeypatch.setattr(blocks, "_TABLE_VALUES", 0)
    old, fresh, noise = slice(len(data)), slice(len(data), None), fit.estimates["sigma"] ** 2
    total = covariance[old, old] + noise * np.eye(len(data))
    marginal = fit.posterior.marginal
    found = marginal.on(marginal.summary).log_likelihood(fit.posterior.nodes.variances)
    assert found.item() == pytest.approx(stats.multivariate_normal(mean[old], total).logpdf(data.y), abs=1e-8)
    gain = np.linalg.solve(total, covariance[old, fresh]).T
    spread, curve = covariance[fresh, fresh] - gain @ covariance[old, fresh], fit.predict(new, noise=False)
    np.testing.assert_allclose(curve.mean, mean[fresh] + gain @ (data.y - mean[old]), rtol=1e-9)
    np.testing.assert_allclose(curve.moments[0], curve.mean, rtol=1e-9)
    np.testing.assert_allclose(curve.sd**2, spread.diagonal(), rtol=1e-7)
    np.testing.assert_allclose(fit.predict(new).sd ** 2, spread.diagonal() + noise, rtol=1e-7)
    scale = np.outer(curve.sd, curve.sd)
    np.testing.assert_allclose(np.cov(curve.sample(20_000, seed=1).T) / scale, spread / scale, atol=0.04)


@pytest.mark.parametrize(("sizes", "sd"), [((1, 2, 5, 20), 1.5), ((6,) * 10, 0.0), ((1,) * 300 + (2,) * 3, 3.0)])
def test_the_grid_matches_adaptive_integration(grouped, sizes, sd):
    fit = po.fit(po.Multilevel("y ~ x + (1 | g)"), grouped(sizes, (sd, 0)))
    marginal, top = fit.posterior.marginal, 8 * fit.posterior.setup.spread

    def moments(sds):
        density = np.exp(marginal.log_density(np.log(sds)) - fit.log_evidence) / sds.prod(axis=1)
        return density[:, None] * np.column_stack([np.ones(len(sds)), sds])

    found = integrate.cubature(moments, [0, 0], [top, top], rtol=1e-6).estimate
    np.testing.assert_allclose(found, [1, *fit.estimates[["sd[Intercept|g]", "sigma"]]], rtol=2e-5)


def test_the_chain_matches_the_grid(grouped):
    from posterity.inference.multilevel.sampled import ChainPosterior

    fit = po.fit(po.Multilevel("y ~ x + (1 | g)"), grouped((6,) * 8, (0.1, 0)), draws=20_000, seed=1)
    chain, exact = ChainPosterior.by_chain(fit.posterior.marginal, fit.request), fit.summary()
    assert (abs(chain.summary(0.9)[exact.columns] - exact).div(exact["sd"], axis=0) < 0.08).all(axis=None)
    assert chain.evidence().value == pytest.approx(fit.log_evidence, abs=0.02)
    np.testing.assert_allclose(chain.leave_one_out(fit.rows).scores, fit.left_out.scores, atol=0.06)


@pytest.mark.parametrize("outlier", [0, 40])
def test_leaving_out_a_row_matches_refitting(grouped, outlier):
    data = grouped((1, 1, 2, 3, 5, 8), (1.5, 0))
    data.loc[15, "y"] += outlier
    fit = po.fit(po.Multilevel("y ~ x + (1 | g)"), data)
    grids = [ScaleGrid(without(fit, data.index != row)) for row in data.index]
    np.testing.assert_allclose(fit.left_out.scores, [fit.log_evidence - g.grid.log_integral for g in grids], atol=2e-4)
    layout = Layout.of(fit.posterior.setup, fit.rows.table)
    each = [grid.nodes.predictive(layout[[row]], noise=True) for row, grid in enumerate(grids)]
    np.testing.assert_allclose(fit.left_out.mean, [one.moments()[0].item() for one in each], atol=2e-3)
    np.testing.assert_allclose(
        fit.left_out.pit, [one.cdf(y).item() for one, y in zip(each, data.y, strict=True)], atol=1e-3
    )


def test_leaving_out_a_group_matches_refitting(grouped):
    data = grouped()
    fit = po.fit(po.Multilevel("log(y) ~ x + (1 | g)"), data)
    scores, whole = fit.loo(group="g").elpd_i, fit.posterior.scales.grid.log_integral
    for name, rows in data.groupby("g"):
        expected = whole - ScaleGrid(without(fit, (data.g != name).to_numpy())).grid.log_integral - np.log(rows.y).sum()
        assert scores.sel(obs=name).item() == pytest.approx(expected, abs=2e-4)
    assert scores[0] == pytest.approx(fit.left_out.scores[0], abs=1e-6)  # A group of one row.


@pytest.mark.parametrize("least_slack", [1e-6, 1], ids=["by rows", "by products"])
@pytest.mark.parametrize("column", ["g", "h"])
def test_leaving_out_a_crossed_group_matches_dense_algebra(grouped, monkeypatch, column, least_slack):
    monkeypatch.setattr(left_groups, "_LEAST_SLACK", least_slack)
    data = grouped()
    fit = po.fit(po.Multilevel(CROSSED), data, method="map")
    mean, covariance = dense_prior(fit, fit.posterior.values, fit.rows.table)
    covariance += fit.estimates["sigma"] ** 2 * np.eye(len(data))

    def joint(kept):
        return stats.multivariate_normal(mean[kept], covariance[np.ix_(kept, kept)]).logpdf(data.y[kept])

    expected = [joint(data.index >= 0) - joint(data[column] != name) for name in sorted(set(data[column]))]
    np.testing.assert_allclose(fit.loo(group=column).elpd_i, expected, atol=1e-7)


@pytest.mark.parametrize("sparse_share", [0, 2])
def test_leaving_out_a_crossed_row_matches_dense_algebra(grouped, monkeypatch, sparse_share):
    monkeypatch.setattr(blocks, "_SPARSE_SHARE", sparse_share)
    data = grouped().sample(frac=1, random_state=0)
    fit = po.fit(po.Multilevel(CROSSED), data, method="map")
    mean, covariance = dense_prior(fit, fit.posterior.values, fit.rows.table)
    precision = np.linalg.inv(covariance + fit.estimates["sigma"] ** 2 * np.eye(len(data)))
    errors, sds = precision @ (data.y - mean) / precision.diagonal(), precision.diagonal() ** -0.5
    np.testing.assert_allclose(fit.left_out.scores, stats.norm(0, sds).logpdf(errors), atol=1e-7)


def test_closed_forms_agree_with_the_draws(grouped):
    fit = po.fit(po.Multilevel("y ~ x + (1 + x | g) + (1 | h)"), grouped(), draws=12_000, seed=1)
    effects, values = fit.group_effects(), fit.draws.values
    drawn = np.hstack([values[name].reshape(12_000, -1) for name in ("u_0", "u_1")])
    assert abs((drawn.mean(axis=0) - effects["mean"]) / effects["sd"]).max() < 0.08
    np.testing.assert_allclose(drawn.std(axis=0), effects["sd"], rtol=0.08)
    by_draws = fit.posterior._waic_terms(fit.draws, fit.rows.table)
    np.testing.assert_allclose(fit.posterior.waic(fit.rows, None), by_draws, atol=0.1, rtol=0.03)
    assert effects.loc[("g", "g007", "x"), "rows"] == 20


@pytest.fixture(scope="module")
def wide(grouped):
    """More weights than rows, and a formula that uses them all."""
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(15, 24))).add_prefix("z")
    return grouped((2, 3, 4, 6)).join(noise), f"y ~ x + {' + '.join(noise)} + (1 | g)"


@pytest.mark.parametrize("settings", [{}, {"alpha": 3.0, "priors": {"x": po.Prior("Normal", mu=1, sigma=2)}}])
def test_more_weights_than_rows_match_dense_algebra(wide, settings):
    data, formula = wide
    fit = po.fit(po.Multilevel(formula, **settings), data[:-2], seed=1)
    posterior, table = fit.posterior, po.fit(po.Multilevel(formula), data, method="map").rows.table
    assert posterior.marginal.unseen.shape[1] > 10
    setup, basis, y = posterior.setup, posterior.setup.basis(table), data.y.to_numpy()[:-2]
    means, sds = setup.weights.gaussian(settings.get("alpha", 1.0))
    mean, same = setup.weights.level + basis @ means, data.g.to_numpy()[:, None] == data.g.to_numpy()

    def moments(scales):
        sd, sigma = scales.T[:, :, None, None]
        total = (basis * sds**2) @ basis.T + sd**2 * same + sigma**2 * np.eye(len(data))
        old, cross = total[:, :-2, :-2], total[:, :-2, -1]
        inverse, errors = np.linalg.inv(old), y - mean[:-2]
        log_density = -0.5 * (np.linalg.slogdet(2 * np.pi * old)[1] + inverse @ errors @ errors) - fit.log_evidence
        priors = zip(posterior.marginal.scales, scales.T, strict=True)
        density = np.exp(log_density + sum(scale.prior.log_density(each) for scale, each in priors))
        centre = mean[-1] + np.vecdot(cross, inverse @ errors)
        square = centre**2 + total[:, -1, -1] - np.vecdot(cross, np.matvec(inverse, cross))
        return density[:, None] * np.column_stack([np.ones(len(scales)), scales, centre, square])

    found = integrate.cubature(moments, [0, 0], [9 * setup.spread] * 2, rtol=1e-6).estimate
    last = fit.predict(data[-1:])
    ours = [1, *fit.estimates[["sd[Intercept|g]", "sigma"]], last.mean[0], last.mean[0] ** 2 + last.sd[0] ** 2]
    np.testing.assert_allclose(ours, found, rtol=2e-5)
    assert last.sample(8000).std() == pytest.approx(last.sd[0], rel=0.04)
    assert fit.verify().passed


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)"])
def test_an_interpolated_density_gives_the_same_posterior(grouped, monkeypatch, terms):
    model, data = po.Multilevel(f"y ~ x + {terms}"), grouped((20,) * 60, (1.5, 0))
    plain = po.fit(model, data, seed=1)
    monkeypatch.setattr(interpolation, "_COSTLY", 0)
    quick, tolerance = po.fit(model, data, seed=1), 1e-5 if plain.method == "exact" else 0.01
    assert quick.log_evidence == pytest.approx(plain.log_evidence, abs=tolerance)
    assert (abs(quick.estimates - plain.estimates) < 10 * tolerance * plain.summary()["sd"]).all()
    marginal = plain.posterior.marginal
    points, curve = marginal.points(plain.draws.values), interpolation.for_chains(marginal)
    assert np.std(curve(points) - marginal.log_density(points)) < 1e-3
    assert len(curve.heights) < 400


@pytest.mark.parametrize("sparse_share", [0, 2])
def test_conjugate_gradients_draw_from_each_conditional(grouped, monkeypatch, sparse_share):
    monkeypatch.setattr(blocks, "_SPARSE_SHARE", sparse_share)
    priors = {"x": po.Prior("Normal", mu=2, sigma=0.3), "Intercept": po.Prior("Flat")}
    fit = po.fit(po.Multilevel(CROSSED, priors=priors), grouped(), method="laplace", draws=8000, seed=1)
    marginal, variances = fit.posterior.marginal, fit.posterior.marginal.variances(fit.draws.values)
    monkeypatch.setattr(type(marginal), "work", 1e9)
    drawn = perturbation.perturbed(marginal, variances, variances[:1], np.random.default_rng(0))
    factor = marginal.factor(variances, marginal.products(variances)[0])
    normals = np.vecmat(drawn, factor[:, :-1, :-1]) - factor[:, -1, :-1]
    means = perturbation.perturbed(marginal, variances[:200], variances[:1], SimpleNamespace(standard_normal=np.zeros))
    np.testing.assert_allclose(np.vecmat(means, factor[:200, :-1, :-1]), factor[:200, -1, :-1], atol=1e-3)
    np.testing.assert_allclose(np.cov(normals.T), np.eye(marginal.size), atol=0.05)


def test_draws_of_the_scales_follow_the_grid(grouped):
    fit = po.fit(po.Multilevel("y ~ x + (1 | g)"), grouped((3,) * 5, (0.2, 0)), draws=100_000, seed=1)
    for name, drawn in (("sigma", "sigma"), ("sd[Intercept|g]", "sd")):
        mean, sd = fit.summary().loc[name, ["mean", "sd"]]
        assert [fit.draws.values[drawn].mean(), fit.draws.values[drawn].std()] == pytest.approx([mean, sd], abs=sd / 70)


def test_correlations_have_the_lkj_prior(grouped):
    model = po.Multilevel("y ~ (1 + x + I(x**2) + h | g)", priors={"cor[g]": po.Prior("LKJCorr", eta=2)})
    correlations = po.prior_predictive(model, grouped(), draws=4000, seed=1)["prior"]["cor"].to_numpy().reshape(-1, 6)
    # Every correlation of a d x d LKJ matrix is Beta(eta - 1 + d / 2) on (-1, 1).
    assert min(stats.kstest((1 + each) / 2, stats.beta(3, 3).cdf).pvalue for each in correlations.T) > 1e-3


def test_laplace_says_when_it_is_poor(grouped):
    """A bounded prior on an sd that few groups inform leaves its posterior far from Gaussian."""
    model = po.Multilevel(
        "y ~ x + (1 + x || h / g)", beta=0.7, priors={"sd[x|h]": po.Prior("Uniform", lower=0, upper=2)}
    )
    with pytest.warns(po.SamplingWarning, match="approximation is poor"):
        fit = po.fit(model, grouped(), method="laplace", seed=1)
    assert "approximation is poor" in fit.notes[-1]
