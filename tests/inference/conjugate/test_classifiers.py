"""Generative classifiers and the discriminant, against brute force, scikit-learn and published values."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import datasets
from sklearn.model_selection import train_test_split

import posterity as po

STRUCTURES = ("shared", "full", "diagonal")
STATED = {"prior_mean": 0.5, "prior_mean_rows": 0.3, "prior_scatter": [1.0, 2.0, 0.7], "prior_dof": 6}
each_structure = pytest.mark.parametrize("covariance", STRUCTURES)


def frame_of(bunch):
    return pd.DataFrame(bunch.data).add_prefix("x").assign(y=bunch.target)


@pytest.fixture(scope="module")
def iris():
    return frame_of(datasets.load_iris())


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [12, 8, 7])
    x = rng.normal(size=(27, 3)) @ rng.normal(size=(3, 3)) + y[:, None]
    frame = pd.DataFrame(x, columns=list("abc")).assign(g=list("uv") * 13 + ["u"], y=np.array(list("pqr"))[y])
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def stated(covariance):
    return po.GaussianClassifier("y ~ a + b + c + g", covariance, concentration=1.5, **STATED)


@each_structure
def test_the_solver_solves_the_pymc_model(covariance, rows):
    fit = po.fit(po.GaussianClassifier("y ~ .", covariance), rows, seed=0)
    assert fit.verify().error < 1e-10


def test_the_definition_for_many_rows_is_the_same_model(rows, monkeypatch):
    monkeypatch.setattr("posterity.models.gaussian_classifier._MOST_COPIED", 0)
    assert po.fit(po.GaussianClassifier("y ~ a + b", "full"), rows, seed=0).verify().error < 1e-10


@each_structure
@pytest.mark.parametrize("method", ["exact", "ml", "map"])
def test_leave_one_out_equals_refitting(covariance, method, rows):
    fit = po.fit(stated(covariance), rows, method=method)
    refits = [po.fit(fit.model, rows.drop(i), method=method).predict(rows.loc[[i]]) for i in rows.index]
    np.testing.assert_allclose(fit.sampled_left_out.log_proba, [each.log_proba[0] for each in refits], atol=1e-9)
    np.testing.assert_allclose(fit.posterior.left_out_density(fit.rows.table), [each.log_density[0] for each in refits])
    np.testing.assert_allclose(fit.posterior.leave_one_out(fit.rows).scores, fit.left_out.scores)


@each_structure
def test_probabilities_are_ratios_of_evidences(covariance, rows):
    fit, new = po.fit(stated(covariance), rows), {"a": [0.3], "b": [2.0], "c": [-1.0], "g": ["v"]}
    joint = [fit.update({**new, "y": [label]}).log_evidence - fit.log_evidence for label in "pqr"]
    np.testing.assert_allclose(fit.predict(new).log_proba[0] + fit.predict(new).log_density, joint)


@each_structure
def test_draws_average_to_the_exact_predictive(covariance, rows):
    fit = po.fit(stated(covariance), rows, draws=20_000, seed=0)
    table, new = fit.rows.table, fit.predict(rows)
    joint = special.logsumexp(fit.posterior.joint_log_likelihood(table, fit.draws), axis=0) - np.log(20_000)
    np.testing.assert_allclose(joint, new.logpdf(rows.y) + new.log_density, atol=0.08)
    own = fit.posterior.replicate(table, fit.draws, np.random.default_rng(0)) == fit.posterior.observed_array(table)
    np.testing.assert_allclose(own.mean(0), np.exp(fit.posterior.log_likelihood(table, fit.draws)).mean(0), atol=0.015)


@each_structure
@pytest.mark.parametrize("method", ["exact", "ml"])
def test_a_missing_feature_is_as_if_it_had_never_been_there(covariance, method, rows):
    fit = po.fit(stated(covariance), rows, method=method)
    # The marginal of an inverse Wishart has one degree of freedom fewer.
    marginal = STATED | {"prior_scatter": [1.0, 0.7], "prior_dof": 6 if covariance == "diagonal" else 5}
    without = po.fit(po.GaussianClassifier("y ~ a + c", covariance, concentration=1.5, **marginal), rows, method=method)
    gaps = rows.assign(b=rows.b.where(rows.index % 2 == 0), g=rows.g.where(rows.index % 2 == 0))
    expected = np.where((rows.index % 2 == 0)[:, None], fit.predict(rows).log_proba, without.predict(rows).log_proba)
    np.testing.assert_allclose(fit.predict(gaps).log_proba, expected, atol=1e-10)
    nothing = fit.predict({name: [None] for name in "abcg"})
    np.testing.assert_allclose(nothing.proba.iloc[0], fit.estimates[:3])


@each_structure
def test_chunks_updates_and_saved_fits_equal_one_batch(covariance, rows, tmp_path):
    fit = po.fit(stated(covariance), rows, seed=0)
    po.fit(fit.model, rows[:15], seed=0).save(tmp_path / "fit.nc")
    grown = po.load(tmp_path / "fit.nc").update(rows[15:20]).update(rows[20:].sort_values("y"))
    pd.testing.assert_frame_equal(grown.summary(), fit.summary(), rtol=1e-9)
    pd.testing.assert_frame_equal(grown.predict(rows).to_frame(), fit.predict(rows).to_frame(), rtol=1e-9)
    with pytest.raises(po.PosterityError, match="'w'"):
        fit.update(rows[:1].assign(g="w"))


@each_structure
@pytest.mark.parametrize("apart", [1, 1e4])
def test_maximum_likelihood_on_many_sorted_rows_equals_scipy(covariance, apart):
    rng = np.random.default_rng(1)
    y = np.sort(rng.integers(3, size=20_000))
    x = rng.normal(size=(20_000, 3)) * (1 + y[:, None]) + 1e5 + np.array([0, 1, apart])[y, None] * [1, -1, 0]
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    own = [np.cov(x[y == k].T, ddof=0) for k in range(3)]
    pooled = np.average(own, axis=0, weights=np.bincount(y))
    matrices = {"shared": [pooled] * 3, "full": own, "diagonal": [np.diag(np.diag(each)) for each in own]}[covariance]
    joint = [
        stats.multivariate_normal(x[y == k].mean(0), matrices[k]).logpdf(x) + np.log(np.mean(y == k)) for k in range(3)
    ]
    found = po.fit(po.GaussianClassifier("y ~ .", covariance), data, method="ml").predict(data)
    np.testing.assert_allclose(found.proba, special.softmax(joint, axis=0).T, atol=1e-8)


@each_structure
def test_units_origins_and_useless_columns_change_nothing(covariance, iris):
    model = po.GaussianClassifier("y ~ .", covariance)
    expected = po.fit(model, iris).predict(iris).log_proba
    moved = iris.assign(x0=iris.x0 * 0.1, x1=iris.x1 * 1e6, x2=iris.x2 + 1e3, flat=0.1)
    moved = moved if covariance == "diagonal" else moved.assign(total=moved.x0 + moved.x3)
    fit = po.fit(model, moved)
    found = fit.predict(moved.assign(flat=1e6))
    np.testing.assert_allclose(found.log_proba, expected, atol=1e-7)
    assert found.extrapolated.all()
    assert "'flat'" in fit.notes[0]
    assert "'flat' varies in the added rows" in fit.update(moved[:1].assign(flat=7)).notes[-1]
    assert np.isfinite(po.fit(model, moved, method="ml").predict(moved).log_proba).all()


@each_structure
@pytest.mark.parametrize("method", ["exact", "ml"])
def test_rows_far_out_keep_finite_unclipped_probabilities(covariance, method, iris):
    far = iris.iloc[[0] * 3, :4] * np.array([[100], [1e30], [1e300]])
    found = po.fit(po.GaussianClassifier("y ~ .", covariance), iris, method=method).predict(far)
    np.testing.assert_allclose(found.proba.sum(axis=1), 1)
    assert np.isfinite(found.log_proba).all()
    assert found.log_density[0] < -200
    assert found.outliers().all()
    assert found.extrapolated.all()


@each_structure
def test_a_class_of_one_row_works_when_left_out_too(covariance, iris):
    data = pd.concat([iris, pd.DataFrame([[9, 1, 9, 4, 3]], columns=iris.columns)], ignore_index=True)
    fit = po.fit(po.GaussianClassifier("y ~ .", covariance), data)
    assert fit.predict(data).label[-1] == 3
    assert np.isfinite(fit.left_out.scores).all()
    np.testing.assert_allclose(np.exp(fit.sampled_left_out.log_proba).sum(axis=1), 1)
    assert np.isfinite(po.compare({"fit": fit}, folds=5, seed=0).table["elpd_kfold"]).all()
    with pytest.raises(po.PosterityError, match="only one class"):
        po.fit(fit.model, iris[:50])


def test_maximum_likelihood_names_the_class_that_it_cannot_fit(iris):
    with pytest.raises(po.PosterityError, match="3 rows cannot fix the spread of 4 columns in the class '2'"):
        po.fit(po.GaussianClassifier("y ~ .", "full"), iris[:103], method="ml")
    shared = po.fit(po.GaussianClassifier("y ~ ."), iris[:101], method="ml")
    assert np.isneginf(shared.left_out.scores).tolist() == [False] * 100 + [True]


@each_structure
def test_leave_one_out_finds_nothing_in_noise_with_more_features_than_rows(covariance):
    rng, errors = np.random.default_rng(3), []
    for _ in range(5):
        data = pd.DataFrame(rng.normal(size=(40, 80))).add_prefix("x").assign(y=[0, 1] * 20)
        errors.append(np.mean(po.fit(po.GaussianClassifier("y ~ .", covariance), data).left_out.scores < np.log(0.5)))
    assert 0.4 < np.mean(errors) < 0.65


def test_near_classes_stay_apart_beside_a_far_one():
    rng = np.random.default_rng(4)
    y = np.repeat([0, 1, 2], 30)
    data = {"x": rng.normal(size=90) + np.array([0, 6, 1e4])[y], "y": y}
    assert po.fit(po.GaussianClassifier("y ~ x", "full"), data).left_out.scores.mean() > -0.03


def test_digits_need_no_tuning_and_their_draws_stay_small():
    train, test = train_test_split(frame_of(datasets.load_digits()), train_size=0.6, random_state=0)
    fit = po.fit(po.GaussianClassifier("y ~ .", "full"), train)
    assert np.mean(fit.predict(test).label == test.y) >= 0.975
    assert fit.predict(test).outliers(0.05).mean() < 0.08
    assert f"holds {len(fit.draws)} of them" in fit.notes[-1]
    assert sum(each.nbytes for each in fit.draws.values.values()) < 250e6
    few = po.fit(fit.model, train.groupby("y").head(25))
    assert np.mean(few.predict(test).label == test.y) >= 0.94


@pytest.mark.parametrize(("tails", "least"), [(1e6, 0.012), (4, 0.008)])
def test_outliers_have_the_stated_rate_of_false_alarms(tails, least, tmp_path):
    rng = np.random.default_rng(5)
    y = rng.integers(2, size=24_000)
    x = stats.t(tails).rvs((24_000, 3), random_state=rng) + 3 * y[:, None]
    data = pd.DataFrame(x, columns=list("abc")).assign(y=y)
    fit, new = po.fit(po.GaussianClassifier("y ~ .", "full"), data[:4000], seed=0), data[4000:]
    assert least < fit.predict(new).outliers(0.02).mean() < 0.027
    assert least / 2 < fit.predict(new.assign(b=np.nan)).outliers(0.02).mean() < 0.027
    fit.save(tmp_path / "fit.nc")
    assert po.load(tmp_path / "fit.nc").predict(new[:1]).outlier_threshold() == fit.predict(new[:1]).outlier_threshold()


def test_new_priors_equal_a_fit_to_rows_in_those_proportions(iris):
    model = po.GaussianClassifier("y ~ x0 + x1", "full")
    tripled = po.fit(model, pd.concat([iris, iris[:50], iris[:50]]), method="ml").predict(iris)
    fit = po.fit(model, iris, method="ml")
    found = fit.predict(iris, class_priors={2: 0.2, 0: 0.6, "1": 0.2})
    pd.testing.assert_frame_equal(found.to_frame(), tripled.to_frame())
    for priors, message in [
        ({0: 0.5, 1: 0.5}, "lack the class '2'"),
        ({0: 1, 1: 1, 2: 1}, "sum to 1"),
        ({9: 1}, "'9'"),
    ]:
        with pytest.raises(po.PosterityError, match=message):
            fit.predict(iris).with_priors(priors)


def test_combining_independent_features_is_naive_bayes(rows):
    def predicted(terms):
        return po.fit(po.GaussianClassifier(f"y ~ {terms}", "diagonal"), rows, method="ml").predict(rows)

    both = po.combine(predicted("a"), predicted("b + g"), predicted("c"))
    pd.testing.assert_frame_equal(both.to_frame(), predicted("a + b + c + g").to_frame())
    with pytest.raises(po.PosterityError, match="different rows"):
        po.combine(both, po.fit(stated("full"), rows).predict(rows[:3]))


def test_booleans_are_levels_and_zeros_and_ones_are_numbers(rows):
    flags = rows.assign(flag=rows.a > 1, bit=(rows.b > 1).astype(int))
    fit = po.fit(po.GaussianClassifier("y ~ flag + bit"), flags)
    assert {"p[q, flag=True]", "mean[q, bit]"} <= set(fit.estimates.index)
    assert fit.estimates["p[q, flag=True]"] == pytest.approx((flags.flag[flags.y == "q"].sum() + 1) / 10)


def test_all_three_approaches_are_compared_on_the_class_alone(iris):
    models = {name: po.GaussianClassifier("y ~ x0 + x1", name) for name in STRUCTURES}
    others = {"logistic": po.Logistic("y ~ x0 + x1"), "labels": po.Discriminant("y ~ x0 + x1")}
    table = po.compare(models | others, iris, seed=0).table
    assert abs(table.elpd_loo["shared"] - table.elpd_loo["logistic"]) < 8
    assert table.loc[list(STRUCTURES), ["aic", "bic", "log_evidence"]].isna().all(axis=None)
    assert np.isnan(table.elpd_loo["labels"])
    assert 0.15 < table.error_loo["labels"] < 0.3
    assert po.compare(models, iris, seed=0).table["probability"].sum() == pytest.approx(1)
    logged = {"log": po.GaussianClassifier("y ~ log(x0) + x1"), "plain": models["shared"]}
    assert po.compare(logged, iris, seed=0).table["log_evidence"].isna().all()


@pytest.mark.parametrize("formula", ["y ~ a * b + g", "y ~ a + C(id)"])
def test_a_discriminant_is_least_squares_with_exact_left_out_labels(formula, rows):
    data = rows.assign(id=["alone"] + ["other"] * 26)
    fit = po.fit(po.Discriminant(formula), data)
    for label in "pqr":
        line = po.fit(po.Regression(formula), data.assign(y=(data.y == label) * 1.0), method="ml").estimates
        np.testing.assert_allclose(fit.estimates.filter(regex=rf"\[{label}\]$"), line[:-1], atol=1e-10)
    refits = [po.fit(fit.model, data.drop(i)).predict(data.loc[[i]]).label[0] for i in data.index[1:]]
    assert np.array(list("pqr"))[fit.sampled_left_out.log_proba.argmax(axis=1)][1:].tolist() == refits
    assert fit.verify()


def test_a_discriminant_explains_why_it_has_no_probabilities(rows):
    new = po.fit(po.Discriminant("y ~ a + b"), rows).predict(rows)
    assert po.decide(new)["decision"].tolist() == new.label.tolist()
    for ask in (lambda: new.proba, lambda: po.decide(new, reject_below=0.9), lambda: po.decide(new, pd.DataFrame())):
        with pytest.raises(po.PosterityError, match="no probabilities"):
            ask()


def test_vowel_error_rates(reference):
    folder, expected = reference("esl_vowel")
    data = pd.read_csv(folder / "vowel.csv")
    parts = {"train": data[data.is_train == 1], "test": data[data.is_train == 0]}
    models = {
        "lda": po.GaussianClassifier("y ~ . - is_train"),
        "qda": po.GaussianClassifier("y ~ . - is_train", "full"),
    }
    for name, model in (models | {"indicator_regression": po.Discriminant("y ~ . - is_train")}).items():
        fit = po.fit(model, parts["train"], method="ml")
        for part, frame in parts.items():
            assert np.sum(fit.predict(frame).label != frame.y) == expected["check"][name][f"{part}_errors"]


def test_oil_flow_counts(reference):
    folder, expected = reference("oil_flow")
    for name, covariance in zip(("lda", "qda", "nb"), STRUCTURES, strict=True):
        fit = po.fit(po.GaussianClassifier("label ~ .", covariance), folder / "train.csv", method="ml")
        for part in ("train", "test"):
            frame = pd.read_csv(folder / f"{part}.csv")
            assert np.sum(fit.predict(frame).label != frame.label) == expected["check"][name][f"{part}_errors"]


def test_default_confusion_matrices(reference):
    folder, expected = reference("islr_default")
    data = pd.read_csv(folder / "default.csv")
    for case in (expected["cases"][name] for name in ("lda_balance_student", "lda_balance_income_student")):
        new = po.fit(po.GaussianClassifier(f"default ~ {' + '.join(case['features'])}"), data, method="ml").predict(
            data
        )
        for threshold, counts in case["check"]["covariance_over_N"].items():
            loss = pd.DataFrame([[0, float(threshold)], [1 - float(threshold), 0]])
            assert pd.crosstab(po.decide(new, loss)["decision"], data["default"]).to_numpy().tolist() == counts


def test_the_exact_route_needs_no_pymc(penguins):
    script = (
        "import sys, posterity as po\n"
        f"fit = po.fit(po.GaussianClassifier('species ~ .', 'full'), {str(penguins)!r})\n"
        f"new = fit.predict({str(penguins)!r}); fit.summary(); fit.left_out; new.outliers(); po.decide(new)\n"
        "assert not {'pymc', 'arviz', 'scipy.stats'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_given_priors_take_their_place_in_the_definition(rows):
    import pytensor
    from pymc.initial_point import make_initial_point_fn

    from posterity.inference.posterior import Draws

    priors = {"variance[b]": po.Prior("LogNormal", mu=3, sigma=1), "mean[a]": po.Prior("Normal", mu=2, sigma=1)}
    fit = po.fit(po.GaussianClassifier("y ~ a + b", "full", priors=priors), rows, method="ml")
    model = fit.model.build(rows)
    names = ["share", "mean", "sd", "corr"]
    outputs = [*model.replace_rvs_by_values([model[name] for name in names]), model.observedlogp]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        point = make_initial_point_fn(model=model, return_transformed=True)(0)
    point |= {"variance_1_log__": np.log([4.0, 9.0, 16.0])}
    *values, height = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)
    draws = Draws({name: each[None] for name, each in zip(names, values, strict=True)})
    np.testing.assert_allclose([draws.values["sd"][0, :, 1], draws.values["mean"][0, :, 0]], [[2, 3, 4], [2, 2, 2]])
    assert fit.posterior.joint_log_likelihood(fit.rows.table, draws).sum() == pytest.approx(height)


@pytest.mark.parametrize(("formula", "count"), [("y ~ .", 30_000), ("y ~ . - 1", 30_000), ("y ~ .", 8), ("y ~ .", 4)])
def test_a_discriminants_factor_is_that_of_the_basis_and_every_indicator(formula, count):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 4))).add_prefix("x").assign(y=np.arange(count) % 3)
    fit = po.fit(po.Discriminant(formula), data)
    setup = fit.posterior.setup
    whole = np.hstack([setup.design.whole(fit.rows.table), np.eye(3)[data.y]])
    assert len(setup.factor.triangle) == min(whole.shape)
    np.testing.assert_allclose(setup.factor.triangle.T @ setup.factor.triangle, whole.T @ whole, atol=1e-8)


@pytest.mark.parametrize("columns", [11, 30])
def test_a_discriminant_with_no_spare_rows_leaves_each_out_by_the_shortest_weights(columns):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(12, columns))).add_prefix("x").assign(y=[0, 1, 2] * 4)
    fit = po.fit(po.Discriminant("y ~ ."), data)
    basis, targets = fit.posterior.setup.design.whole(fit.rows.table), np.eye(3)[data.y]
    basis = basis / np.linalg.norm(basis, axis=0)
    refits = [basis[i] @ np.linalg.pinv(np.delete(basis, i, 0)) @ np.delete(targets, i, 0) for i in range(12)]
    assert fit.sampled_left_out.log_proba.argmax(axis=1).tolist() == np.argmax(refits, axis=1).tolist()
