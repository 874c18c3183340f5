"""Formulas mean what they say, and can do nothing else."""

import contextlib

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import posterity as po
from posterity.tables.expressions import column, parse_expression
from posterity.tables.formula import parse_formula


def ml(formula, data):
    return po.fit(po.Regression(formula), data, method="ml")


@pytest.mark.parametrize(
    "right",
    [
        "x * g",
        "0 + g + x:g",
        "x:g + z",
        "g:h",
        "g * h * x",
        "g / x",
        "(x + z + g)**2",
        "I(x**2) + x + np.log(x + 1)",
        "bs(x, df=6) + g",
        "bs(x, knots=[1, 2], degree=2):h",
        "0 + cr(x, df=5)",
        "0 + cc(x, df=4)",
        "cr(x, df=4, constraints='center')",
        "poly(x, 3) + center(z)",
        "scale(x) * h",
    ],
)
def test_coefficients_are_those_of_formulaics_own_matrix(line, right):
    data = line.assign(h=np.resize(list("uuvvv"), 60))
    matrix = formulaic.model_matrix(right, data)
    estimates = ml(f"y ~ {right}", data).estimates.iloc[:-1]
    np.testing.assert_allclose(estimates, np.linalg.lstsq(matrix, data.y)[0], rtol=1e-7, atol=1e-9)
    if "bs(" not in right:
        assert list(estimates.index) == list(matrix.columns)


def test_polynomials_in_several_inputs(line):
    fit = po.fit(po.Polynomial("y ~ x + z + g", 2), line, method="ml")
    assert list(fit.estimates.index) == ["Intercept", "x", "z", "x^2", "x:z", "z^2", "g[T.b]", "g[T.c]", "sigma"]
    spelled = ml("y ~ x + z + I(x**2) + I(x*z) + I(z^2) + g", line)
    np.testing.assert_allclose(fit.estimates, spelled.estimates)


def test_a_natural_spline_is_identified_beside_an_intercept(line):
    with_one, without = ml("y ~ cr(x, df=4)", line), ml("y ~ 0 + cr(x, df=4)", line)
    np.testing.assert_allclose(with_one.predict(line).mean, without.predict(line).mean)


@pytest.mark.parametrize(
    "right", ["x + I(x**2)", "poly(x, 2)", "bs(x, df=5)", "cr(x, df=4)", "scale(x):g", "center(log(x))"]
)
def test_a_prediction_never_depends_on_the_other_rows(line, right):
    fit = po.fit(po.Regression(f"y ~ {right}"), line)
    whole = fit.predict(line).to_frame()
    for count in (5, 1):
        pd.testing.assert_frame_equal(fit.predict(line.iloc[:count]).to_frame(), whole.iloc[:count])


def test_levels_match_by_label(line):
    fit = po.fit(po.Regression("y ~ g"), line)
    reordered = pd.DataFrame({"g": pd.Categorical(["c", "a"], ["z", "c", "a"])})
    np.testing.assert_allclose(fit.predict(reordered).mean, fit.predict({"g": ["a", "b", "c"]}).mean[[2, 0]])
    with pytest.raises(po.PosterityError, match=r"'g' is 'z' in row 2"):
        fit.predict({"g": ["a", "z"]})


def test_numbers_as_levels_and_a_chosen_baseline(line):
    data = line.assign(k=np.resize([3, 10, 7], 60))
    fit = ml("y ~ C(k, base=7)", data)
    assert list(fit.estimates.index[1:3]) == ["C(k, base=7)[T.3]", "C(k, base=7)[T.10]"]
    np.testing.assert_allclose(fit.predict({"k": [10.0, np.nan]}).mean, [data.y[data.k == 10].mean(), np.nan])


def test_a_gap_costs_one_row_and_a_prediction_keeps_its_place(line):
    line.loc[3, "x"] = np.nan
    fit = po.fit(po.Regression("y ~ scale(x) + g"), line)
    assert str(fit.account) == "60 rows read, 59 used, 1 dropped for missing values (x in 1)."
    assert np.flatnonzero(np.isnan(fit.predict(line).interval()[0])).tolist() == [3]


def test_comparisons_and_dates(line):
    data = line.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(line.x, "D"))
    assert ml("y ~ day", data).estimates["day"] == pytest.approx(ml("y ~ x", data).estimates["x"])
    flagged = data.assign(f=(data.x > 1) & (data.g != "a"))
    for condition in ("(x > 1) & (g != 'a')", "x > 1 and g in ['b', 'c']"):
        np.testing.assert_allclose(ml(f"y ~ I({condition})", data).estimates, ml("y ~ f", flagged).estimates)


@pytest.mark.parametrize("header", ["speed km/h", "größe cm", "sigma", "mu", "draw", "class", "Intercept", "a.b", "µ"])
def test_headers_are_labels(line, header, tmp_path):
    data, expected = line.rename(columns={"x": header}), po.fit(po.Regression("y ~ x + log(x)"), line)
    fit = po.fit(po.Regression(f"y ~ `{header}` + log(`{header}`)"), data)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert loaded.estimates.index.is_unique
    assert loaded.estimates["sigma"] == expected.estimates["sigma"]
    np.testing.assert_array_equal(loaded.predict(data).mean, expected.predict(line).mean)


def test_dot_leaves_out_the_response_and_what_is_subtracted(line):
    assert list(ml("log(Y) ~ . - Z", line).estimates.index) == ["Intercept", "x", "g[T.b]", "g[T.c]", "sigma"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x * x", r"I\(x\*\*2\)"),
        ("y ~ x / 1000", "inside I"),
        ("y ~ 2:x", "inside I"),
        ("y / 2 ~ x", "inside I"),
        ("y ~ I(x - x.mean())", r"center\(x\)"),
        ("y ~ I(x - np.mean(x))", r"center\(x\)"),
        ("y ~ log(z)", r"row \d+.*'z' is -"),
        ("log(z) ~ x", r"row \d+.*'z' is -"),
        ("y ~ log(g)", "'g' must hold numbers"),
        ("y ~ I(g**2)", "'g' holds labels"),
        ("y ~ x + y", "also among the predictors"),
        ("y ~ x + (1 | g)", "Multilevel"),
        ("y ~ speed km", "backticks"),
        ("y ~ (x", "cannot be used"),
        ("y ~", "response ~ predictors"),
        ("x + z", "needs a response"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ I(9**9**9 * x)", "not a finite number"),
        ("y ~ bs(x, df=100000000)", "Too many"),
        ("y ~ " + " * ".join(f"x{k}" for k in range(40)), "Too many"),
        ("y ~ (x + z + g)**50", "Too many"),
        ("y ~ " + "x + " * 20_000 + "x", "Too many characters"),
        ("y ~ I(" + "-" * 5000 + "x)", "nests|cannot be read"),
    ],
    ids=lambda value: value[:30],
)
def test_a_formula_that_would_mislead_is_refused(line, formula, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Regression(formula), line)


@pytest.mark.parametrize(
    "code",
    [
        "I(open({path!r}, 'w').write('x') + x)",
        "{{__import__('pathlib').Path({path!r}).touch()}}",
        "np.save({path!r}, x)",
        "I(x.to_csv({path!r}))",
        "bs(x, df=open({path!r}, 'w'))",
        "I([open({path!r}, 'w') for _ in x])",
        "I((lambda: open({path!r}, 'w'))())",
        "I(f'{{open({path!r})}}')",
    ],
)
def test_a_formula_runs_no_python(line, tmp_path, code):
    with pytest.raises(po.PosterityError):
        po.fit(po.Regression("y ~ " + code.format(path=str(tmp_path / "made"))), line)
    assert not list(tmp_path.iterdir())


PIECES = [*"xzg+-*:/^()~.|,=[]{}`'012 ", "log(", "I(", "C(", "bs(", "np.", "**", "df=", " in "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=20, max_size=20))
def test_any_text_is_a_formula_or_a_clear_error(rights):
    data = {"x": np.arange(1.0, 13), "z": np.sin(np.arange(12)), "g": list("abc") * 4, "y": np.cos(np.arange(12))}
    for right in rights:
        with contextlib.suppress(po.PosterityError):
            assert po.fit(po.Regression(f"y ~ x {right}"), data).rows_used == 12


@given(st.text(min_size=1))
@example("a`b\"c'")
def test_any_header_survives_being_spelled(header):
    assert parse_expression(column(header).text).columns == (header,)
    assert parse_expression(f"log({column(header).text})").columns == (header,)


def test_an_oversized_design_is_refused_before_it_is_built():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 31))).add_prefix("x")
    with pytest.raises(po.PosterityError, match="terms in the polynomial: 847,660,528"):
        po.fit(po.Polynomial("x30 ~ .", 10), data)
    with pytest.raises(po.PosterityError, match="levels in 'id'"):
        po.fit(po.Regression("x30 ~ id"), data.assign(id=[f"row{k}" for k in range(3000)]))


def test_a_fit_repeats_only_the_notes_on_its_own_columns(penguins):
    for data in (penguins, po.read(penguins)):
        assert po.fit(po.Regression("body_mass_g ~ island"), data).notes == ()
        assert "NA was read as missing in 'sex'" in po.fit(po.Regression("body_mass_g ~ sex"), data).notes[0]


@given(
    st.lists(st.sampled_from(["a", "b", "c_1", "f0", "I", "class", "True"]), min_size=1, max_size=6),
    st.sampled_from(["y ~ ", "y~. +", ""]),
)
def test_a_plain_sum_means_what_formulaic_makes_of_it(names, start):
    headers = ["y", "b", "other", *sorted(set(names) - {"b"})]
    plain, bracketed = (parse_formula(start + form.format("+ ".join(names)), headers) for form in ("{}", "1 + ({})"))
    assert (plain.response, plain.terms) == (bracketed.response, bracketed.terms)
