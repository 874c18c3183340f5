"""Decisions, against the book's worked example, closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import posterity as po
from posterity.inference.classes import ClassPredictive
from posterity.inference.decisions.assessment import Assessment
from posterity.inference.distributions import ScaleMixture
from posterity.inference.predictive import NumericPredictive
from posterity.tables.response import Response

LABELS = ["cancer", "normal"]
CANCER = pd.DataFrame([[0, 1000], [1, 0]], LABELS, LABELS)


def classes(first, labels=LABELS):
    first = np.array(first, dtype=float)
    log_proba = np.log(np.column_stack([first, 1 - first]))
    return ClassPredictive(pd.RangeIndex(len(first)), np.zeros(len(first), bool), tuple(labels), log_proba)


def numbers(weights, loc, scale, nu=None, steps=()):
    block = ScaleMixture(
        *(None if each is None else np.array(each, float)[:, None] for each in (weights, loc, scale, nu))
    )
    return NumericPredictive(pd.RangeIndex(1), np.zeros(1, bool), lambda _: block, 1, Response("y", steps))


def test_the_books_cancer_matrix(reference):
    folder, expected = reference("prml_worked")
    edge = expected["cancer_loss"]["check"]["decide_cancer_when_p_cancer_exceeds"]
    new = classes([edge * 1.001, edge * 0.999])
    for loss in (folder / "cancer_loss.csv", pd.read_csv(folder / "cancer_loss.csv")):
        found = po.decide(new, loss)
        assert found["decision"].tolist() == ["decide_cancer", "decide_normal"]
        assert found["expected_loss"].tolist() == pytest.approx([1 - edge * 1.001, 999 * edge])


def test_order_never_matters_even_in_a_tie():
    loss = pd.DataFrame([[0, 1, 0.3, 0.3], [1, 0, 0.3, 0.3]], LABELS, [*LABELS, "wait", "scan"])
    new = classes([0.9, 0.5, 0.1, np.nan])
    found = po.decide(new, loss)
    pd.testing.assert_frame_equal(found, po.decide(new, loss.iloc[::-1, ::-1]))
    assert found["decision"][:3].tolist() == ["cancer", "scan", "normal"]
    assert found.iloc[3].isna().tolist() == [True, True, False]


def test_rejection_is_at_or_below_the_threshold_and_equals_a_cost():
    new = classes([0.5, 0.7, 0.700001, 0.3, 0.1, 1e-20])
    found = po.decide(new, reject_below=0.7)
    assert found["rejected"].tolist() == found["decision"].isna().tolist() == [True, True, False, True, False, False]
    assert found["expected_loss"][5] == pytest.approx(1e-20, rel=1e-9, abs=0)
    by_cost = po.decide(new, reject_cost=0.3)
    assert by_cost["rejected"].tolist() == found["rejected"].tolist()
    assert by_cost["expected_loss"][0] == 0.3
    assert po.decide(new, reject_below=1)["rejected"].all()
    assert not po.decide(new, reject_below=0.49)["rejected"].any()


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ((0, 1), "truth,0,1\n0,0,1\n1,5,0\n"),
        ((0, 1), ",1,0\n1,0,5\n0,1,0\n"),
        ((1, 2), '"","1","2"\n"1",0,1\n"2",5,0\n'),
        ((False, True), "actual,FALSE,TRUE\nFALSE,0,1\nTRUE,5,0\n"),
        (("Some", "None"), "true;None;Some\r\nSome;1,0;0\r\nNone;0;5,0\r\n"),
        (("good", "bad"), "\ufefftruth, good, bad\ngood, 0, 1\nbad, 5, 0\n\n"),
    ],
)
def test_loss_files_as_people_save_them(labels, text, tmp_path):
    (tmp_path / "loss.csv").write_text(text, encoding="utf-8", newline="")
    found = po.decide(classes([0.9, 0.8], labels), tmp_path / "loss.csv")
    assert found["decision"].tolist() == list(labels)
    assert found["expected_loss"].tolist() == pytest.approx([0.5, 0.8])


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (CANCER.rename(index={"normal": "nromal"}), "row for 'nromal', which is not a class"),
        (CANCER.rename(columns={"normal": "nromal"}), "no column for the class 'normal'.*'nromal'"),
        (CANCER[:1], "no row for the class 'normal'"),
        (CANCER[["cancer"]], "no column for the class 'normal'"),
        (pd.concat([CANCER, CANCER[:1]]), "more than one row for 'cancer'"),
        (CANCER.replace(1000, "high"), "deciding 'normal' when the truth is 'cancer' is 'high'"),
        (CANCER.replace(1, np.nan), "deciding 'cancer' when the truth is 'normal' is empty"),
        (CANCER.replace(1, np.inf), "finite"),
        (CANCER.to_numpy(), "labelled frame"),
        (pd.DataFrame(CANCER.to_numpy()), "not a class"),
        ("squared", "is for numbers"),
    ],
)
def test_a_faulty_matrix_is_refused_by_name(loss, message):
    with pytest.raises(po.PosterityError, match=message):
        po.decide(classes([0.5]), loss)


@pytest.mark.parametrize("options", [{"reject_below": 90}, {"reject_below": np.nan}, {"reject_cost": "low"}])
def test_a_faulty_rejection_is_refused(options):
    with pytest.raises(po.PosterityError, match=next(iter(options))):
        po.decide(classes([0.5]), **options)


SHAPES = {
    "student": (numbers([1], [3], [2], [7]), stats.t(7, 3, 2).pdf, (-np.inf, np.inf)),
    "lognormal": (numbers([1], [1], [0.8], steps=(("log", 0, 0),)), stats.lognorm(0.8, scale=np.e).pdf, (0, np.inf)),
    "two humps": (
        numbers([0.55, 0.45], [0, 5], [1.5, 0.4]),
        lambda y: 0.55 * stats.norm.pdf(y, 0, 1.5) + 0.45 * stats.norm.pdf(y, 5, 0.4),
        (-15, 15),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        ("squared", np.square),
        ("absolute", abs),
        (po.Minkowski(0.3), lambda miss: abs(miss) ** 0.3),
        ("minkowski:3", lambda miss: abs(miss) ** 3),
        ("asymmetric:4,1", lambda miss: np.where(miss > 0, 4 * miss, -miss)),
    ],
)
def test_numeric_decisions_equal_brute_force(shape, loss, cost):
    predictive, density, (low, high) = SHAPES[shape]

    def expected(decision):
        sides = integrate.tanhsinh(lambda y: cost(y - decision) * density(y), [low, decision], [decision, high])
        return sides.integral.sum()

    start = min(np.linspace(0.5, 8, 16), key=expected)
    best = optimize.minimize_scalar(expected, bounds=(start - 0.5, start + 0.5), options={"xatol": 1e-5})
    found = po.decide(predictive, loss).iloc[0]
    assert found["decision"] == pytest.approx(best.x, abs=2e-3)
    assert found["expected_loss"] == pytest.approx(best.fun, rel=1e-4)


def test_a_small_q_gives_the_mode_and_heavy_tails_are_not_hidden():
    assert po.decide(SHAPES["lognormal"][0], po.Minkowski(0.01))["decision"][0] < np.e
    assert po.decide(SHAPES["two humps"][0], po.Minkowski(0.01))["decision"][0] == pytest.approx(5, abs=0.2)
    cauchy = numbers([1], [3], [2], [1])
    assert po.decide(cauchy, "absolute").iloc[0, :2].tolist() == pytest.approx([3, np.inf])
    assert po.decide(cauchy, po.Minkowski(0.5))["expected_loss"][0] == pytest.approx(2, rel=1e-5)
    for predictive, loss in [
        (cauchy, "squared"),
        (cauchy, "minkowski:1.5"),
        (numbers([1], [0], [1], [3]), "minkowski:3"),
    ]:
        with pytest.raises(po.PosterityError, match="too heavy"):
            po.decide(predictive, loss)


def test_numeric_decisions_of_a_fit_keep_its_rows(penguins):
    new = po.fit(po.Regression("log(body_mass_g) ~ flipper_length_mm"), penguins).predict(penguins)
    np.testing.assert_allclose(po.decide(new, "quantile:0.9")["decision"], new.quantile(0.9))
    found = po.decide(new, po.Minkowski(1.5), reject_cost=6000)
    between = (new.median < found["decision"]) & (found["decision"] < new.mean)
    assert (between | found["rejected"]).tolist() == np.isfinite(new.mean).tolist()
    assert 0 < found["rejected"].sum() < 300
    for options in ({"loss": CANCER}, {"loss": "minkowski:0"}, {"loss": "cubic"}, {"reject_below": 0.9}):
        with pytest.raises(po.PosterityError):
            po.decide(new, **options)


def test_thompson_chooses_each_arm_as_often_as_it_is_best():
    log = pd.DataFrame({"arm": ["a"] * 10 + ["b"] * 4, "won": [1] * 6 + [0] * 4 + [1, 0, 0, 1]})
    chance = integrate.quad(lambda p: stats.beta(7, 5).pdf(p) * stats.beta(3, 3).cdf(p), 0, 1)[0]
    fit, arms = po.fit(po.Categorical("arm + won", concentration=1), log), {"arm": ["a", "b"]}
    found = po.thompson(fit, arms, n=20_000, seed=1)
    assert np.mean(found.chosen["arm"] == "a") == pytest.approx(chance, abs=0.012)
    np.testing.assert_array_equal(found.positions, po.thompson(fit, arms, n=20_000, seed=1).positions)
    assert po.thompson(fit, arms, success=0, seed=1).table["probability_best"][1] == pytest.approx(chance, abs=0.03)
    assert 0.5 < po.thompson(po.fit(po.Logistic("won ~ arm"), log, seed=0), arms, seed=1).table.iloc[0, 1] < 0.75
    with pytest.raises(po.PosterityError, match="never explore"):
        po.thompson(po.fit(fit.model, log, method="ml"), arms)


def test_thompson_draws_all_the_options_from_one_curve():
    fit = po.fit(po.Regression("y ~ x"), {"x": [0, 1, 2, 3, 4], "y": [0.1, 0.9, -0.3, 0.8, 0.6]}, seed=0)
    shares = po.thompson(fit, {"x": [0, 2, 4]}, minimize=True, seed=1).table["probability_best"]
    assert shares[1] == 0
    assert shares[0] == pytest.approx(np.mean(fit.draws.values["w"][:, 1] > 0), abs=0.03)


def test_german_credit_beats_both_constant_decisions(reference):
    folder, expected = reference("german_credit")
    loss = pd.DataFrame(expected["loss"]["matrix"], [1, 2], [1, 2])
    found = Assessment(po.fit(po.GaussianClassifier("label ~ ."), folder / "german.csv"), loss)
    assert [found.loss(0).value, found.loss(1).value] == pytest.approx([1.5, 0.7])
    assert found.loss().value < 0.58
    np.testing.assert_array_equal(found.actions == 1, found.proba[:, 1] > 1 / 6)


def test_the_assessment_counts_what_decide_would_do_with_each_row_left_out(penguins):
    fit = po.fit(po.GaussianClassifier("sex ~ body_mass_g + bill_depth_mm"), penguins)
    left_out, truth = classes(np.exp(fit.left_out.log_proba[:, 0]), ["female", "male"]), fit.sampled_rows.frame["sex"]
    decisions, found = po.decide(left_out, reject_below=0.8)["decision"].fillna("rejected"), Assessment(fit, None, 0.8)
    np.testing.assert_array_equal(found.confusion, pd.crosstab(truth.to_numpy(), decisions.to_numpy()))
    wrong = (decisions.to_numpy() != truth.to_numpy())[decisions != "rejected"]
    point = pytest.approx([np.mean(decisions == "rejected"), wrong.mean()])
    assert np.ravel(found.rejecting(np.array([0.8]))).tolist() == point
    assert list(found.operating_point) == point


@pytest.mark.parametrize("model", [po.Regression("y ~ x"), po.RobustRegression("y ~ x")], ids=repr)
@pytest.mark.parametrize("level", [0.05, 0.9])
def test_the_linear_loss_of_a_fit_is_the_integral_of_its_cdf(model, level):
    x = np.linspace(0, 1, 200)
    fit = po.fit(model, {"x": x, "y": x + np.random.default_rng(0).standard_t(6, 200)}, seed=1)
    new = fit.predict({"x": [0.2, np.nan, 3.0]})
    found = po.decide(new, f"quantile:{level}")
    decisions, reach = found["decision"].to_numpy(), np.append(0, np.geomspace(1e-3, 1e3, 300))
    tails = [level * (1 - new.cdf(decisions + each)) + (1 - level) * new.cdf(decisions - each) for each in reach]
    np.testing.assert_allclose(found["expected_loss"], integrate.simpson(tails, x=reach, axis=0), rtol=1e-4)
