import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def simulated():
    """Rows with x, z and a level g; a numeric y with Student-t noise, a binary b, and a class c of three."""

    def make(count, seed=0):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, count))
        scores = np.column_stack([0 * x, 0.5 + x, z - x]) + rng.gumbel(size=(count, 3))
        columns = {"x": x, "z": z, "g": rng.choice(list("pqr"), count), "y": 1 + 2 * x + rng.standard_t(5, count)}
        labels = {
            "b": 0.3 + x - z / 2 + rng.logistic(size=count) > 0,
            "c": np.array(list("abc"))[scores.argmax(axis=1)],
        }
        return pd.DataFrame(columns | labels)

    return make


@pytest.fixture(scope="session")
def assert_agree():
    """Two fits' means and sds agree to within their Monte Carlo errors."""

    def check(first, second):
        one, other = first.summary(), second.summary()
        assert list(one.index) == list(other.index)
        for column in ("mean", "sd"):
            error = np.hypot(one.get(f"mcse_{column}", 0), other.get(f"mcse_{column}", 0))
            assert (abs(one[column] - other[column]) <= 4.5 * error + 1e-12).all(), (column, one, other)

    return check
