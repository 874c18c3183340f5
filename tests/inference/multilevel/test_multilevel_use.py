"""Multilevel as an analyst meets it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.inference.multilevel import base
from posterity.inference.multilevel.components import variance_components
from posterity.inference.multilevel.summary import GroupSummary
from posterity.tables import limits, source

SLOPES = "Reaction ~ Days + (1 + Days | Subject)"


def by_statsmodels(sleep, reml):
    """MixedLM's fit of the slopes model, and its estimates in our order."""
    from statsmodels.formula.api import mixedlm

    fit = mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="~ Days").fit(reml=reml, gtol=1e-6)
    covariance = fit.cov_re.to_numpy()
    sds = np.sqrt(covariance.diagonal())
    return fit, [*fit.fe_params, np.sqrt(fit.scale), *sds, covariance[0, 1] / sds.prod()]


def test_sleepstudy_is_near_reml(sleep):
    summary = po.fit(po.Multilevel(SLOPES), sleep, seed=1).summary()
    names = ["Intercept", "Days", "sigma", "sd[Intercept|Subject]", "sd[Days|Subject]", "cor[Intercept,Days|Subject]"]
    assert list(summary.index) == names
    theirs, reml = by_statsmodels(sleep, reml=True)
    assert (abs(summary["mean"] - reml) / summary["sd"] < [0.1, 0.1, 0.3, 0.7, 0.5, 0.5]).all()
    np.testing.assert_allclose(summary["sd"][:2], theirs.bse_fe, rtol=0.18)
    assert summary["ess_bulk"].min() > 1000
    # With weak priors on the coefficients, the evidence is all but the restricted likelihood.
    at_maximum = po.fit(po.Multilevel(SLOPES), sleep, method="evidence").summary()
    np.testing.assert_allclose(at_maximum["mean"], reml, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(at_maximum["sd"][:2], theirs.bse_fe, rtol=3e-3)


def test_maximum_likelihood_matches_statsmodels(sleep):
    theirs, estimates = by_statsmodels(sleep, reml=False)
    np.testing.assert_allclose(po.fit(po.Multilevel(SLOPES), sleep, method="ml").estimates, estimates, 1e-4, 1e-4)
    table = po.compare({"slopes": po.Multilevel(SLOPES)}, sleep, seed=1).table
    np.testing.assert_allclose(table.loc["slopes", ["aic", "bic"]], [theirs.aic, theirs.bic], atol=1e-4)


def test_maximum_likelihood_reaches_a_variance_of_zero():
    data = pd.DataFrame({"y": [1.0, 2, 3, 2, 3, 1, 3, 1, 2.1], "g": list("aaabbbccc")})
    estimates = po.fit(po.Multilevel("y ~ (1 | g)"), data, method="ml").estimates
    np.testing.assert_allclose(estimates, [data.y.mean(), data.y.std(ddof=0), 0], atol=1e-5)


@pytest.mark.parametrize(("formula", "method"), [("y ~ x + (1 | g)", "exact"), ("y ~ x + (1 + x | g)", "map")])
def test_units_origin_and_order_do_not_matter(grouped, formula, method):
    data = grouped()
    moved = data.assign(y=1e6 * data.y - 5e9, x=2000 + data.x / 100, g=data.g.str[::-1])
    fits = [po.fit(po.Multilevel(formula), each, method=method) for each in (data, moved[::-1])]
    first, second = (
        fits[0].predict(data.assign(g=data.g.mask(data.h == 0, "new"))),
        fits[1].predict(moved.assign(g=moved.g.mask(data.h == 0, "new"))),
    )
    np.testing.assert_allclose((second.mean + 5e9) / 1e6, first.mean, rtol=1e-5)
    np.testing.assert_allclose(second.sd / 1e6, first.sd, rtol=1e-4)


def test_known_groups_new_groups_and_the_population(sleep):
    fit = po.fit(po.Multilevel("Reaction ~ Days + (1 | Subject)"), sleep, seed=1)
    new = pd.DataFrame({"Days": [0, 0, 0, 0, 0, np.nan], "Subject": ["309", "a", "a", "b", None, "309"]})
    curve, summary = fit.predict(new, noise=False), fit.summary()
    effect = fit.group_effects().loc[("Subject", "309", "Intercept"), "mean"]
    np.testing.assert_allclose(curve.mean, summary["mean"].iloc[0] + np.array([effect, 0, 0, 0, 0, np.nan]))
    population, (mean, sd) = summary["sd"].iloc[0], summary.loc["sd[Intercept|Subject]", ["mean", "sd"]]
    np.testing.assert_allclose(curve.sd[[1, 4]] ** 2, [population**2 + mean**2 + sd**2, population**2], rtol=1e-6)
    assert fit.predict({"Days": [0]}, noise=False).sd == pytest.approx(population)
    assert fit.predict({"Days": [0]}).sd == pytest.approx(fit.predict(new).sd[1])
    samples = fit.predict(new[:5], noise=False).sample(4000)
    assert np.array_equal(samples[:, 1], samples[:, 2])
    assert np.corrcoef(samples[:, 1], samples[:, 3])[0, 1] < 0.2
    np.testing.assert_allclose(samples.std(axis=0), curve.sd[:5], rtol=0.05)
    np.testing.assert_allclose(fit.predict(new[:5]).sample(4000).std(axis=0), fit.predict(new[:5]).sd, rtol=0.05)
    assert len(fit.predict(new[:0]).to_frame()) == 0


def test_one_huge_group_does_not_shrink_the_spread_of_the_others(grouped):
    data = grouped((20_000, *[2] * 40), (30, 0))
    estimates = po.fit(po.Multilevel("y ~ x + (1 | g)"), data).estimates
    assert estimates["sd[Intercept|g]"] == pytest.approx((data.y - data.x).groupby(data.g).mean().std(), rel=0.05)


def test_tiny_noise_keeps_its_digits(grouped):
    data = grouped((10,) * 12)
    noise = 1e-7 * np.random.default_rng(1).normal(size=len(data))
    data["y"] = data.x + data.groupby("g").y.transform("mean") + noise
    fit = po.fit(po.Multilevel("y ~ x + (1 | g)"), data)
    assert fit.estimates["sigma"] == pytest.approx(1e-7, rel=0.15)
    assert fit.estimates["x"] == pytest.approx(1, abs=1e-7)


def test_tiny_noise_is_found_when_no_row_is_spare(grouped):
    data = grouped((2, *[1] * 40))
    data["y"] = data.x + 1e-6 * np.random.default_rng(1).normal(size=len(data))
    estimates = po.fit(po.Multilevel("y ~ x + (1 | g)"), data).estimates
    assert np.hypot(*estimates[["sigma", "sd[Intercept|g]"]]) == pytest.approx(1e-6, rel=0.3)


def test_pooled_unpooled_and_partially_pooled_share_a_comparison(grouped):
    data = grouped((4,) * 60, (0.7, 0))
    formulas = {"pooled": "y ~ x", "unpooled": "y ~ x + g"}
    models = {name: po.Regression(text) for name, text in formulas.items()} | {
        "partial": po.Multilevel("y ~ x + (1|g)")
    }
    by_row = po.compare(models, data, seed=1)
    assert by_row.best == "partial"
    assert any("new groups" in note for note in by_row.notes)
    by_group = po.compare(models, data, folds=po.Folds(4, group="g"), seed=1).table["elpd_kfold"]
    assert np.isnan(by_group["unpooled"])
    assert by_group["partial"] == pytest.approx(by_group["pooled"], abs=5)
    assert by_group["partial"] < by_row.table.loc["partial", "elpd_loo"] - 5


def test_an_update_takes_new_groups_and_equals_one_batch(grouped):
    data = grouped().sample(frac=1, random_state=1)
    early = (data.g != "g005") & (data.h != 3) & (np.arange(len(data)) < 40)
    fit = po.fit(po.Multilevel("y ~ x + (1 + x | g) + (1 + x | h)"), data[early], method="map").update(data[~early])
    marginal = fit.posterior.marginal
    batch = marginal.on(GroupSummary.over(marginal.setup, marginal.main, fit.rows))
    point = marginal.start()[None] + 0.3
    assert marginal.log_density(point) == pytest.approx(batch.log_density(point), abs=1e-8)
    assert fit.group_effects().loc[("g", "g005", "x"), "rows"] == 8


@pytest.mark.parametrize(
    ("formula", "method"), [("(1 | g)", "auto"), ("(1 + x | g) + (1 | h)", "auto"), ("(1 | h / g)", "ml")]
)
def test_a_saved_fit_gives_the_same_answers(grouped, tmp_path, formula, method):
    data = grouped()
    fit = po.fit(po.Multilevel(f"y ~ x + {formula}"), data, method=method, draws=400, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(loaded.estimates, fit.estimates)
    pd.testing.assert_frame_equal(loaded.predict(data).to_frame(), fit.predict(data).to_frame())
    np.testing.assert_allclose(loaded.draws.values["u_0"], fit.draws.values["u_0"])


def test_a_file_read_in_chunks_gives_the_same_fit(grouped, tmp_path, monkeypatch):
    data = grouped((1, 400, 900, 30, 2000, 5)).assign(h=lambda rows: rows.h * 0.5)
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    model = po.Multilevel("y ~ x + (1 + x | g) + (1 | h)")
    whole = po.fit(model, path, method="map")
    for name, value in {"LARGE_BYTES": 1000, "CHUNK_BYTES": 1 << 15, "_PIECE_CHUNKS": 1}.items():
        monkeypatch.setattr(source, name, value)
    chunked = po.fit(model, path, method="map")
    assert not chunked.rows.in_memory
    pd.testing.assert_frame_equal(chunked.group_effects(), whole.group_effects(), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(chunked.left_out.scores, whole.left_out.scores, atol=1e-5)


def test_a_prior_on_an_sd_is_in_the_datas_units(sleep):
    tight = po.Prior("LogNormal", mu=np.log(3), sigma=0.01)
    for priors in ({"sd[Days|Subject]": tight}, {"Days | Subject": po.Prior("Normal", mu=0, sigma=tight)}):
        fit = po.fit(po.Multilevel(SLOPES, priors=priors), sleep, seed=1)
        assert fit.estimates["sd[Days|Subject]"] == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "change", "settings", "message"),
    [
        ("y ~ x", {}, {}, "needs a group term"),
        ("y ~ x + (1 | g)", {"g": "a"}, {}, "single group, 'a'"),
        ("y ~ x + (1 | g)", {"g": range(52)}, {}, "Every group of 'g' has one row"),
        ("y ~ x + (1 | g)", {"y": lambda data: data.groupby("g").y.transform("mean")}, {}, "perfectly"),
        ("y ~ x + (1 | g) + (1 | h)", {"y": lambda data: data.x + data.h**2}, {}, "perfectly"),
        ("y ~ x + (1 | g) + (x | g)", {}, {}, "'Intercept' varies by 'g' in two"),
        ("y ~ x + (0 | g)", {}, {}, "is empty"),
        ("y ~ x + (1 | g)", {}, {"priors": {"sd[x|g]": po.Prior("HalfNormal")}}, r"Choose from 'sd\[Intercept"),
        ("y ~ x + (1 | g)", {}, {"priors": {"1|g": po.Prior("Normal")}}, r"sd\[Intercept\|g\] is positive"),
        ("y ~ x + (x | g)", {}, {"priors": {"cor[g]": po.Prior("Normal")}}, "LKJCorr"),
        (
            "y ~ (1 | h)",
            {"h": [0, 1] * 26},
            {"priors": {"1|h": po.Prior("HalfFlat"), "Intercept": po.Prior("Flat")}},
            "improper",
        ),
    ],
)
def test_bad_input_is_named(grouped, formula, change, settings, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Multilevel(formula, **settings), grouped().assign(**change))


def test_effects_too_many_to_hold_are_drawn_when_needed(grouped, monkeypatch):
    monkeypatch.setattr(base, "_HELD_EFFECTS", 10)
    fit = po.fit(po.Multilevel("y ~ x + (1 + x | g) + (1 | h)"), data := grouped(), seed=1)
    assert "leave out the effects of 'g'" in fit.notes[0]
    assert "u_0" not in fit.draws.values
    replicates, predictive = fit.posterior.replicate(fit.rows.table, fit.draws, fit.request.rng("")), fit.predict(data)
    np.testing.assert_allclose(replicates.mean(axis=0), predictive.mean, atol=0.15)
    np.testing.assert_allclose(replicates.std(axis=0), predictive.sd, rtol=0.07)


def test_limits_and_routes_are_refused_plainly(grouped, monkeypatch):
    with pytest.raises(po.PosterityError, match="no exact route"):
        po.fit(po.Multilevel("y ~ x + (x | g)"), grouped(), method="exact")
    with pytest.raises(po.PosterityError, match="no noise at all"):
        po.fit(po.Multilevel("y ~ x + (x | g)"), {"y": [1, 2, 5, 3], "x": [1, 2, 3, 5], "g": list("aabb")}, method="ml")
    with pytest.raises(po.PosterityError, match="not a grouping"):
        po.fit(po.Multilevel("y ~ x + (1 | g)"), grouped()).loo(group="h")
    monkeypatch.setattr(limits, "CROSSED_EFFECTS", 3)
    with pytest.raises(po.PosterityError, match="outside the largest grouping, 'g'"):
        po.fit(po.Multilevel("y ~ x + (1 | h) + (1 | g)"), grouped())


def test_components_and_shrinkage(sleep):
    fit = po.fit(po.Multilevel(SLOPES), sleep, method="ml")
    _, _, sigma, first, second, correlation = fit.estimates
    between = np.mean(first**2 + 2 * correlation * first * second * sleep.Days + (second * sleep.Days) ** 2)
    shares = variance_components(fit.posterior, fit.rows.table, 0.9)["share"]
    assert shares["Subject"] == pytest.approx(between / (between + sigma**2))
    lines = np.array([np.polyfit(rows.Days, rows.Reaction, 1) for _, rows in sleep.groupby("Subject")])
    alone, pooled, _, _ = fit.posterior.pooling(fit.rows, 0, 0.9)["Days"]
    np.testing.assert_allclose(alone + fit.estimates["Days"], lines[:, 0])
    assert 0.6 < pooled.std() / alone.std() < 0.95


@pytest.mark.parametrize("count", [6, 50])
def test_the_report_section_draws(grouped, count):
    from matplotlib.figure import Figure

    from posterity.reports.outline import charts
    from posterity.reports.sections.groups import sections
    from posterity.reports.subject import Subject

    fit = po.fit(po.Multilevel("y ~ x + (1 + x | g)"), grouped((1, *range(2, count + 1))), seed=1)
    (section,) = sections(Subject.of(fit))
    assert section.blocks[1].rows[0][:3] == ["g", str(count), f"1 to {count}"]
    assert [chart.title for chart in charts(section.blocks)] == ["Intercept by g", "x by g"]
    for chart in charts(section.blocks):
        chart.draw(ax := Figure().add_subplot())
        assert len(ax.get_legend_handles_labels()[1]) >= 2
        assert chart.caption.endswith("no estimate: 1.")


def test_no_heavy_import_on_the_way_to_a_prediction(penguins):
    script = (
        "import sys, posterity as po\n"
        "for term in ('1', '1 + bill_depth_mm'):\n"
        "    model = po.Multilevel(f'body_mass_g ~ bill_depth_mm + ({term} | species)')\n"
        f"    fit = po.fit(model, {str(penguins)!r}, seed=1)\n"
        "    fit.estimates, fit.left_out, fit.predict({'bill_depth_mm': [15]}).interval()\n"
        "print([name for name in ('pymc', 'arviz', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
