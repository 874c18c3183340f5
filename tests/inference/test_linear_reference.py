"""Linear models against published answers."""

import numpy as np
import pytest

import posterity as po

NIST = ["norris", "pontius", "filip", "longley", *(f"wampler{k}" for k in range(1, 6)), "noint1", "noint2"]


def nist(reference, name):
    folder, expected = reference("nist_linear")
    case = expected["cases"][name]
    formula = "y ~ x" if case["intercept"] else "y ~ 0 + x"
    model = po.Polynomial(formula, case["degree"]) if case["degree"] else po.Regression("y ~ .")
    return model, folder / case["file"], case


@pytest.mark.parametrize("name", NIST)
def test_least_squares_keeps_the_certified_digits(reference, name):
    model, path, case = nist(reference, name)
    summary, certified = po.fit(model, path, method="ml").summary(), case["certified"]
    error = np.abs(summary["mean"].iloc[:-1] / certified["coef"] - 1).max()
    needed = max(
        case["check"]["min_coef_digits_float64"]["householder_qr"] - 1, {"filip": 7, "wampler5": 5}.get(name, 0)
    )
    assert error <= 10**-needed
    assert summary["mean"]["sigma"] == pytest.approx(np.sqrt(certified["residual_ss"] / case["n"]), rel=1e-8)
    np.testing.assert_allclose(summary["sd"].iloc[:-1], certified["coef_sd"], rtol=1e-7)


@pytest.mark.parametrize("name", ["pontius", "filip", "longley"])
def test_default_priors_agree_with_least_squares_where_data_are_clear(reference, name):
    model, path, case = nist(reference, name)
    estimates, certified = po.fit(model, path).estimates, case["certified"]
    assert (np.abs(estimates.iloc[:-1] - certified["coef"]) < 0.05 * np.array(certified["coef_sd"])).all()
    if name != "longley":
        assert estimates["sigma"] == pytest.approx(certified["residual_sd"], rel=0.1)


@pytest.mark.parametrize("name", ["wampler1", "wampler2"])
def test_a_perfect_fit_has_no_posterior_for_sigma(reference, name):
    model, path, case = nist(reference, name)
    with pytest.raises(po.PosterityError, match=r"perfectly.*method='ml'.*beta="):
        po.fit(model, path)
    known = po.fit(po.Polynomial("y ~ x", 5, beta=1e8), path)
    np.testing.assert_allclose(known.estimates.iloc[:-1], case["certified"]["coef"], rtol=1e-5)


@pytest.fixture
def bishop(reference):
    folder, expected = reference("prml_curvefitting")
    return po.read(folder / "curvefitting.csv"), expected


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_table_1_1(bishop, degree):
    points, expected = bishop
    weights = po.fit(po.Polynomial("t ~ x", degree), points, method="ml").estimates.iloc[:-1]
    np.testing.assert_allclose(weights, expected["table_1_1"]["columns"][f"M={degree}"]["published"], 1e-5, 0.005)


def test_figure_1_17(bishop):
    points, expected = bishop
    curve = expected["figure_1_17"]["predictive"]
    fit = po.fit(po.Polynomial("t ~ x", 9, alpha=0.005, beta=11.1, standardize=False), points)
    predictive = fit.predict({"x": curve["x"]})
    np.testing.assert_allclose([predictive.mean, predictive.sd], [curve["mean"], curve["sd"]], rtol=1e-9)
    np.testing.assert_allclose(fit.summary()["sd"].iloc[:-1], curve["weight_sd"], rtol=1e-9)


def test_evidence_and_loo_of_the_books_model(bishop):
    points, expected = bishop
    check = expected["figure_3_14"]["check"]
    fits = [po.fit(po.Polynomial("t ~ x", m, alpha=0.005, beta=11.1, standardize=False), points) for m in check["M"]]
    np.testing.assert_allclose([fit.log_evidence for fit in fits], check["log_evidence"], atol=1e-8)
    np.testing.assert_allclose([fit.loo().elpd for fit in fits], check["exact_elpd_loo"], atol=1e-8)


def test_map_is_ridge_with_lambda_alpha_over_beta(bishop):
    points, expected = bishop
    model = po.Polynomial("t ~ x", 9, alpha=4 * np.exp(-18), beta=4, standardize=False)
    ridge = expected["table_1_2"]["columns"]["ln_lambda=-18"]["recomputed_at_stated_lambda_file_x"]
    np.testing.assert_allclose(po.fit(model, points, method="map").estimates.iloc[:-1], ridge, rtol=1e-6)


@pytest.mark.parametrize("method", ["auto", "map"])
def test_as_many_weights_as_rows_does_not_chase_zero_noise(bishop, method):
    assert 0.2 < po.fit(po.Polynomial("t ~ x", 9), bishop[0], method=method).estimates["sigma"] < 0.6


def term(column):
    return column if column.isidentifier() or column.startswith("log") else f"I({column})"


@pytest.mark.parametrize("number", range(13))
def test_posteriordb(reference, number):
    folder, expected = reference("posteriordb_linear")
    case = list(expected["cases"].values())[number]
    data = po.read(folder / case["file"])
    terms = [term(column) for column in case["design_columns"] if column != "1"]
    formula = f"{case['response']} ~ {int('1' in case['design_columns'])} + {' + '.join(terms)}"
    names = ["Intercept"] * ("1" in case["design_columns"]) + terms
    if case["coef_prior"] == "flat":
        priors = dict.fromkeys(names, po.Prior("Flat"))
    else:
        stated = zip(names, case["coef_prior"]["mean"], case["coef_prior"]["sd"], strict=True)
        priors = {name: po.Prior("Normal", mu=mean, sigma=sd) for name, mean, sd in stated}
    priors["sigma"] = {
        "half-normal, scale 10": po.Prior("HalfNormal", sigma=10),
        "half-Cauchy, scale 2.5": po.Prior("HalfCauchy", beta=2.5),
        "flat on sigma > 0": po.Prior("HalfFlat"),
    }[case["sigma_prior"]]
    fit = po.fit(po.Regression(formula, priors=priors), data)
    summary = fit.summary()
    assert fit.method == "exact"
    assert (np.abs(summary["mean"] - case["reference"]["mean"]) < 4 * np.array(case["reference"]["mcse_mean"])).all()
    np.testing.assert_allclose(summary["sd"], case["from_draws"]["sd"], rtol=0.03)
    np.testing.assert_allclose(
        summary[["mean", "sd"]].T, [case["quadrature"][key] for key in ("mean", "sd")], rtol=1e-6
    )
    jacobian = np.log(data[case["response"][4:-1]]).sum() if case["response"].startswith("log") else 0
    assert fit.loo().elpd + jacobian == pytest.approx(case["quadrature"]["exact_elpd_loo"], rel=1e-6)


def test_milk_loo_and_weights(reference):
    folder, expected = reference("milk_loo")
    terms = {"neocortex_perc/100": "center(neocortex_perc / 100)", "log(mass)": "center(log(mass))"}
    models = {}
    for name, case in expected["cases"].items():
        used, check = [terms[each] for each in case["centred_predictors"]], case["check"]
        stated = zip(["Intercept", *used], check["prior_mean"], check["prior_sd"], strict=True)
        priors = {key: po.Prior("Normal", mu=mean, sigma=sd) for key, mean, sd in stated}
        priors["sigma"] = po.Prior("Exponential", lam=check["sigma_prior_rate"])
        models[name] = po.Regression("kcal_per_g ~ " + " + ".join(["1", *used]), priors=priors)
    table = po.compare(models, folder / "milk.csv").table.loc[list(models)]
    np.testing.assert_allclose(
        table["elpd_loo"], [c["check"]["elpd_loo"] for c in expected["cases"].values()], atol=1e-3
    )
    np.testing.assert_allclose(table["elpd_loo"].iloc[2:], [4.5, 8.4], atol=0.15)
    np.testing.assert_allclose(table["weight"], expected["weights"]["check"]["stacking"], atol=0.003)
    waic = np.exp(table["elpd_waic"]) / np.exp(table["elpd_waic"]).sum()
    np.testing.assert_allclose(waic, expected["weights"]["reference"]["waic"], atol=0.02)
