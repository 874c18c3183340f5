"""A category of many levels is indexed. Every answer must be that of the same design written out."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit, softmax

import posterity as po
from posterity.inference.sampling.doubts import doubts_of
from posterity.tables import design


def table(count=700, levels=90, seed=0):
    """A few common levels and many rare ones, a number that the level fixes, and awkward units."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.append(np.arange(levels), rng.zipf(1.3, count - levels) % levels))
    x, effects = rng.normal(size=count), np.random.default_rng(0).normal(size=levels)
    mean = x + effects[codes]
    return pd.DataFrame(
        {
            "g": np.char.add("g", codes.astype(str)),
            "h": rng.choice(list("abc"), count),
            "x": x,
            "year": 2000 + rng.integers(0, 30, count),
            "size": 1e6 * np.cos(codes),
            "y": 1e4 + mean + rng.standard_t(4, count),
            "b": rng.random(count) < expit(mean),
            "c": np.array(list("pqr"))[np.digitize(mean + rng.logistic(size=count), [-1, 1])],
        }
    )


@pytest.fixture
def both(monkeypatch):
    def fits(model, data, **options):
        indexed = po.fit(model, data, seed=1, **options)
        assert indexed.posterior.setup.design.category
        monkeypatch.setattr(design, "_MANY_LEVELS", 10**9)
        dense = po.fit(model, data, seed=1, **options)
        assert not dense.posterior.setup.design.category
        monkeypatch.undo()
        return indexed, dense

    return fits


def new_rows():
    new = table(seed=1).head(30).astype({"g": object})
    new.loc[3, "g"], new.loc[4, "x"] = None, np.nan
    return new


@pytest.mark.parametrize(
    "model",
    [
        po.Regression("y ~ g"),
        po.Regression("y ~ x + g + h + year + I(year**2)"),
        po.Regression("y ~ g + size + bs(x, df=4)"),
        po.Regression("y ~ 0 + g + x"),
        po.Regression("y ~ 0 + h + g"),
        po.Regression("y ~ x + g", alpha=po.Prior("Gamma", alpha=2, beta=1)),
        po.Regression("y ~ x + g", priors={"x": po.Prior("Normal", mu=1, sigma=0.1)}),
        po.Multilevel("y ~ x + g + (1 | h)"),
    ],
    ids=repr,
)
def test_exact_fits(both, model):
    indexed, dense = both(model, table())
    assert indexed.notes == dense.notes
    assert indexed.log_evidence == pytest.approx(dense.log_evidence, abs=1e-5)
    pd.testing.assert_frame_equal(indexed.summary(), dense.summary(), rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(indexed.loo().elpd_i, dense.loo().elpd_i, atol=1e-5)
    pd.testing.assert_frame_equal(indexed.predict(new_rows()).to_frame(), dense.predict(new_rows()).to_frame())


def test_least_squares_updating_and_saving(tmp_path):
    data, model = table(), po.Regression("y ~ x + g")
    matrix = np.column_stack([np.ones(len(data)), data.x, pd.get_dummies(data.g, drop_first=True)])
    expected = np.linalg.lstsq(matrix, data.y)[0]
    first = ~data.g.duplicated() | (data.index < 50)
    fit = po.fit(model, data[first], method="ml").update(data[~first].head(3)).update(data[~first].iloc[3:])
    np.testing.assert_allclose(fit.estimates[:-1], expected, rtol=1e-9, atol=1e-9)
    (fit := po.fit(model, data, seed=1)).save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.idata.posterior["w"], fit.idata.posterior["w"], rtol=1e-9, atol=1e-9)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


@pytest.mark.parametrize("formula", ["c ~ x + g", "c ~ g + size + h"])
def test_discriminant(both, formula):
    indexed, dense = both(po.Discriminant(formula), table())
    pd.testing.assert_series_equal(indexed.estimates, dense.estimates, atol=1e-9)
    pd.testing.assert_frame_equal(indexed.predict(new_rows()).to_frame(), dense.predict(new_rows()).to_frame())


@pytest.mark.parametrize(
    "model",
    [
        po.Logistic("b ~ x + g + h"),
        po.Logistic("b ~ x + g + size"),
        po.Logistic("c ~ x + g"),
        po.RobustRegression("y ~ x + g", nu=30),
    ],
    ids=repr,
)
def test_modes(both, model):
    indexed, dense = both(model, table(), method="map")
    assert indexed.notes == dense.notes
    pd.testing.assert_frame_equal(indexed.summary(), dense.summary(), rtol=2e-3, atol=1e-3)
    frames = (each.predict(new_rows()).to_frame() for each in (indexed, dense))
    pd.testing.assert_frame_equal(*frames, rtol=1e-3)


def test_a_redundant_column_is_not_taken_for_separation():
    codes = np.arange(1600) % 80
    data = {"g": codes, "size": np.cos(codes), "b": np.arange(1600) // 80 % 2 == 0}
    assert not any("separate" in note for note in po.fit(po.Logistic("b ~ C(g) + size"), data, method="map").notes)


def test_walkers_against_quadrature():
    """Without an intercept each level's posterior is its own, under the default prior of Normal(0, 2.5 sqrt(2))."""
    ones, size = np.arange(120) % 6, 5
    levels = np.repeat(np.arange(len(ones)), size)
    fit = po.fit(po.Logistic("y ~ 0 + C(g)"), {"g": levels, "y": np.tile(np.arange(size), 120) < ones[levels]}, seed=1)
    grid = np.arange(-30, 30, 0.01)
    joint = ones[:, None] * log_expit(grid) + (size - ones[:, None]) * log_expit(-grid)
    shares, summary = softmax(joint + stats.norm.logpdf(grid, 0, 2.5 * 2**0.5), axis=1), fit.summary()
    assert (fit.method, doubts_of(fit.posterior)) == ("hmc", ())
    assert (abs(summary["mean"] - shares @ grid) < 4.5 * summary["mcse_mean"]).all()
    assert (abs(summary["sd"] - np.sqrt(shares @ grid**2 - (shares @ grid) ** 2)) < 4.5 * summary["mcse_sd"]).all()


@pytest.mark.parametrize(
    "model", [po.Regression("y ~ x + g"), po.RobustRegression("y ~ x + g"), po.Logistic("b ~ x + g")]
)
def test_the_certificate(model):
    assert po.fit(model, table(), draws=400, seed=1).verify().passed


@pytest.mark.slow
@pytest.mark.parametrize("model", [po.RobustRegression("y ~ x + g + h"), po.Logistic("b ~ x + g + size")], ids=repr)
def test_walkers_against_nuts(model):
    ours, nuts = (po.fit(model, table(), method=method, seed=1) for method in ("auto", "nuts"))
    assert ours.method == "hmc"
    first, second = ours.summary(), nuts.summary()
    for moment in ("mean", "sd"):
        error = np.hypot(first[f"mcse_{moment}"], second[f"mcse_{moment}"])
        assert (abs(first[moment] - second[moment]) < 4.5 * error).all()


@pytest.mark.parametrize("column", ["rare", "C(rare)", "flag", "I(1e6 - 40 * rare)"])
def test_a_rare_level_or_indicator_has_the_prior_of_a_common_one(column):
    """Three rows of one label are not certainty. In logits, the two values differ by Normal(0, 5)."""
    rare = np.arange(3000) < 3
    data = {"rare": rare.astype(int), "flag": rare, "b": rare | (np.arange(3000) % 2 == 0)}
    fit = po.fit(po.Logistic(f"b ~ {column}"), data, seed=1)
    grid = np.arange(-40, 40, 0.01)
    expected = softmax(3 * log_expit(grid) + stats.norm.logpdf(grid, 0, 5)) @ expit(grid)
    assert fit.predict({"rare": [1], "flag": [True]}).proba.iloc[0, 1] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("model", [po.Regression("y ~ x + g"), po.Logistic("b ~ x + g")], ids=repr)
def test_a_loaded_fit_is_still_indexed(model, tmp_path):
    fit = po.fit(model, table(), draws=200, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert not isinstance(loaded.posterior.setup.weights.to_raw, np.ndarray)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(new_rows()).to_frame(), fit.predict(new_rows()).to_frame())
