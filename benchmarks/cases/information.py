"""Mutual information against scikit-learn, and the whole tour against one of Bambi's sweeps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import POSTERITY, Case, bambi_fit, of_degree, process, with_powers


def correlated() -> tuple[np.ndarray, np.ndarray]:
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    return x, 0.8 * x + 0.6 * noise


def our_information() -> Callable[[], Any]:
    import posterity as po

    x, y = correlated()
    return lambda: po.info.mutual_information(x, y)


def peer_information() -> Callable[[], Any]:
    from sklearn.feature_selection import mutual_info_regression

    x, y = correlated()
    return lambda: mutual_info_regression(x[:, None], y, random_state=0)


def peer_sweep() -> Callable[[], Any]:
    x = np.linspace(0, 1, 30)
    t = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(0, 0.3, 30)
    frame = with_powers(pd.DataFrame({"x": x, "t": t}), "x", 9, (0, 1))
    formulas = [of_degree("t", degree) for degree in range(10)]
    return lambda: [bambi_fit(formula, frame) for formula in formulas]


CASES = [
    Case("mutual information, 100,000 rows", our_information, peer_information, "scikit-learn", target=2),
    Case("the chapter tour, as a command", lambda: process(*POSTERITY, "chapter"), peer_sweep, "Bambi, ten degrees", 1),
]
