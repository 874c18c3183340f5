"""How a fit's unexplained variance divides among its groupings and the noise."""

import numpy as np
import pandas as pd

from ...tables.table import Table
from .grouped import Grouped


def variance_components(posterior: Grouped, table: Table, prob: float) -> pd.DataFrame:
    """A row for each grouping, then one for the noise: the `sd` that it adds to a row, its `share` of the variance,
    and that share's `lower` and `upper` ends. Where slopes vary, the variance is the mean over the rows of `table`."""
    (values, noise), effects, variances = posterior.variance_draws(), posterior.effects, []
    for k, _, covariance in effects:
        basis, root = effects.basis(k, table), covariance.root(values)
        variances.append((root * (basis.T @ basis @ root)).sum(axis=(1, 2)) / len(table))
    parts = np.array([*variances, noise])
    shares = parts / parts.sum(axis=0)
    lower, upper = np.quantile(shares, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    columns = {"sd": np.sqrt(parts).mean(axis=1), "share": shares.mean(axis=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, [*(each.label for each in effects.groupings), "noise"])
