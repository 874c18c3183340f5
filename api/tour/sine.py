"""The data that the curve-fitting examples share."""

import numpy as np
import pandas as pd


def sine(rows: int, seed: int = 1) -> pd.DataFrame:
    x = np.linspace(0, 1, rows)
    noise = np.random.default_rng(seed).normal(0, 0.3, rows)
    return pd.DataFrame({"x": x, "t": np.sin(2 * np.pi * x) + noise})


grid = pd.DataFrame({"x": np.linspace(0, 1, 150)})
truth = np.sin(2 * np.pi * grid["x"])
