import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posterity.reports.digits import number, percent, ticks


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (103.19, 0.5, "103.19"),
        (102.3675, 0.5, "102.37"),
        (16770.3, 4578, "16800"),
        (1.23456, 0.0996, "1.23"),
        (-0.001, 0.5, "0.00"),
        (1_000_000_000.25, 0.02, "1000000000.250"),
        (3.14159e-9, 2e-11, "3.142e-9"),
        (3.14159e12, 2e10, "3.142e12"),
        (0.1 + 0.2, 1e-30, "0.300000000000000"),
        (2.5, None, "2.5"),
        (1234567.8, None, "1234568"),
        (1.23456e-7, math.nan, "1.235e-7"),
        (math.inf, 1, "inf"),
        (math.nan, 1, ""),
    ],
)
def test_digits_follow_the_error(value, error, text):
    assert number(value, error) == text


@given(st.floats(-1e6, 1e6), st.floats(1, 9.99), st.integers(-200, 200))
def test_rounding_moves_a_value_by_a_twentieth_of_its_error_at_most(ratio, digits, power):
    error = digits * 10.0**power
    assert abs(float(number(ratio * error, error)) - ratio * error) <= 0.0503 * error


def test_a_share_never_rounds_to_certainty():
    assert [percent(each) for each in (0, 1e-5, 0.004, 0.85, 0.9999, 1)] == [
        "0%",
        "<0.1%",
        "0.4%",
        "85%",
        ">99.9%",
        "100%",
    ]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1990, 2000, 2010], ["1990", "2000", "2010"]),
        ([-0.1, 1e-17, 0.1, 0.2 + 1e-16], ["-0.1", "0.0", "0.1", "0.2"]),
        ([1e9, 1e9 + 2], ["1000000000", "1000000002"]),
        ([0, 2e-7, 4e-7], ["0", "2e-7", "4e-7"]),
        ([0.01, 1, 100, 1e6], ["0.01", "1", "100", "1e6"]),
    ],
)
def test_ticks_are_whole_values(values, labels):
    assert ticks(values) == labels
