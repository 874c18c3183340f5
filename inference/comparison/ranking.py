"""From pointwise scores to differences, stacking weights, ties and a recommendation."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..posterior import standard_error

# A gap in total log score this small makes no practical difference, and its standard error is not to be trusted.
NEGLIGIBLE = 4.0
_STACKING_ROWS = 250_000  # Beyond this the weights come from evenly spaced rows.


@dataclass(frozen=True, eq=False)
class Ranking:
    """`frame` has `elpd_diff`, `dse` and `weight`, best first. `tied` are those not shown to be worse than it."""

    frame: pd.DataFrame
    tied: tuple[str, ...]
    recommended: str
    rows: int


def rank(scores: Mapping[str, np.ndarray], complexity: Mapping[str, tuple[float, ...]]) -> Ranking:
    names = sorted(scores, key=lambda name: -scores[name].sum())
    best, rows = scores[names[0]], len(scores[names[0]])
    with np.errstate(invalid="ignore"):
        gaps = (np.where(scores[name] == best, 0.0, scores[name] - best) for name in names)
        frame = pd.DataFrame([(gap.sum(), standard_error(gap)) for gap in gaps], names, ["elpd_diff", "dse"])
    frame["weight"] = _stacking([scores[name] for name in names])
    behind, errors = -frame["elpd_diff"].to_numpy(), frame["dse"].to_numpy()
    # The best of several near-equal models is ahead partly by luck, so the one-sided 5% test tightens with their
    # number. Student's t allows for an error estimated from few rows.
    rivals = max(int((behind <= np.fmax(NEGLIGIBLE, 2 * errors)).sum()) - 1, 1)
    reach = stdtrit(max(rows - 1, 1), 1 - min(0.05, 0.1 / rivals))
    tied = tuple(np.array(names, dtype=object)[behind <= np.fmax(NEGLIGIBLE, reach * errors)])
    return Ranking(frame, tied, min(tied, key=lambda name: complexity[name]), rows)


def _stacking(scores: list[np.ndarray]) -> np.ndarray:
    """By ArviZ, on scores taken relative to each row's best, which leaves the weights alone and cannot underflow."""
    if len(scores) == 1:
        return np.ones(1)
    from arviz_stats import compare

    from ..trees import as_elpd

    scores = [each[:: math.ceil(len(each) / _STACKING_ROWS)] for each in scores]
    top = np.max(scores, axis=0)
    with np.errstate(invalid="ignore"):
        results = {k: as_elpd(np.where(s == top, 0.0, s - top).clip(-30), 0.0) for k, s in enumerate(scores)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        weights = compare(results, round_to="none")["weight"].sort_index().to_numpy()
    weights = np.where(weights > 1e-9, weights, 0.0)
    return weights / weights.sum()
