"""EM from many starts: the modes that hold the posterior's mass, and the ML and MAP points (Bishop, section 9.2.2).

EM needs conjugate priors, so it sets any others aside. Its modes are then only places for NUTS to start.
"""

from dataclasses import replace

import numpy as np

from ...models.mixture import MixtureSetup
from ...models.weights import WEAK_SD
from ...tables.errors import NotAvailable
from .chart import Chart
from .components import Components, Tally, root_of_inverse
from .labels import in_order, matched
from .prior import log_prior, most_probable_given

NEWTON_SIZE = 300  # The most parameters for which a Hessian is worth its cost.
_SEARCH_ROWS = 2000
_MOST_MODES = 6
_REACH = 8.0  # A mode with this many nats less mass than the best is ignored.
_COLLAPSED = 1e-8  # A variance this small a share of the prior's guess belongs to a point, not a cluster.


def search(setup: MixtureSetup, points: np.ndarray, rng: np.random.Generator) -> Components:
    """The distinct local modes of the posterior that EM finds, the highest first."""
    count, rows = setup.components, points.shape[1]
    seeds = _seeds(setup, points, 1 if count == 1 else min(12 * count, 60), rng)
    means = points.T[seeds]
    root = np.broadcast_to(root_of_inverse(setup.scatter), (*means.shape, len(points))).copy()
    root[len(root) // 2 :] = np.diag(np.diag(setup.scatter) ** -0.5)
    root[::3] = np.eye(len(points)) * count
    at = Components(np.full(seeds.shape, -np.log(count)), means, root)
    if rows > 2 * (enough := max(_SEARCH_ROWS, 10 * count * len(points))):
        # The seeds favour remote rows, so they bring in the small clusters that a sample would miss.
        some = points[:, np.union1d(seeds, rng.choice(rows, enough, replace=False))]
        at = _distinct(*_climb(setup, some, at, 100, 1e-2), some.shape[1])[:_MOST_MODES]
        return _distinct(*_climb(setup, points, at, 25, 1e-2), rows)
    return _distinct(*_climb(setup, points, at, 200, 1e-3), rows)


def weighty(setup: MixtureSetup, points: np.ndarray, modes: Components) -> Components:
    """The modes that may hold a share of the posterior's mass, the heaviest first."""
    charts = Chart.about(replace(setup, given={}), points, modes)
    masses = np.array([chart.log_density(np.zeros((1, chart.size)))[0] for chart in charts])
    # A component without rows roams as far as the prior allows, which is further than its chart says.
    rows = np.exp(modes.log_weight) * points.shape[1]
    masses += (np.exp(-rows) * np.maximum(modes.log_diagonal + np.log(WEAK_SD), 0).sum(axis=-1)).sum(axis=-1)
    order = np.argsort(-masses)[:_MOST_MODES]
    return modes[order[masses[order] > masses.max() - _REACH]]


def polished(setup: MixtureSetup, points: np.ndarray, modes: Components) -> Components:
    """Finish by Newton's method, since EM crawls where components overlap and leaves one mode looking like several."""
    charts = Chart.about(replace(setup, given={}), points, modes)
    peaks = [chart.peak("map", steps=10) for chart in charts]
    at = Components.joined([chart.components(peak.centre[None]) for chart, peak in zip(charts, peaks, strict=True)])
    return _distinct(at, np.array([peak.height for peak in peaks]), points.shape[1])


def best_point(setup: MixtureSetup, points: np.ndarray, modes: Components, is_ml: bool) -> Components:
    """The MAP point; or the highest maximum of the likelihood at which no component has collapsed."""
    at, heights = _climb(setup, points, modes[:_MOST_MODES], 500, 1e-6, is_ml)
    if not np.isfinite(heights).any():
        raise NotAvailable(
            "There is no maximum-likelihood fit: from every start a component collapsed onto a point or a line, where "
            "the likelihood is infinite. Use method='map' or 'auto', or fewer components or columns."
        )
    return in_order(at[[heights.argmax()]])


def _seeds(setup: MixtureSetup, points: np.ndarray, starts: int, rng: np.random.Generator) -> np.ndarray:
    """Starts x components of rows, each picked by its distance from those before (k-means++), on two scales."""
    seeds = np.empty((starts, setup.components), dtype=int)
    scales = points, points / np.sqrt(np.diag(setup.scatter))[:, None]
    for start, picks in enumerate(seeds):
        scaled, distances = scales[start % 2], np.ones(points.shape[1])
        for k in range(len(picks)):
            # Unsquared distances keep some of the starts from spending every component on outliers.
            ends = (distances if start % 4 < 2 else np.sqrt(distances)).cumsum()
            picks[k] = np.searchsorted(ends, rng.random() * ends[-1])
            gaps = scaled - scaled[:, picks[k], None]
            distances = np.minimum(distances if k else np.inf, np.einsum("dn,dn->n", gaps, gaps) + 1e-300)
    return seeds


def _climb(
    setup: MixtureSetup, points: np.ndarray, start: Components, steps: int, tolerance: float, is_ml: bool = False
) -> tuple[Components, np.ndarray]:
    """EM on every start at once, and the heights reached. A run that collapses has a height of -inf."""
    setup, at = replace(setup, given={}), start
    heights, active = np.full(len(at), -np.inf), np.arange(len(at))
    for step in range(steps):
        part = at[active]
        tally = part.tally(points)
        reached = tally.log_likelihood + (0.0 if is_ml else log_prior(setup, part))
        rise, heights[active] = reached - heights[active], reached
        if is_ml:
            moved, is_sound = _most_likely(setup, part.mean, tally)
            heights[active[~is_sound]] = -np.inf
        else:
            moved, is_sound = most_probable_given(setup, part.mean, tally), np.ones(len(active), dtype=bool)
        is_hopeful = (step < 20) | (reached + rise * 10 * (steps - step) > heights.max() - 2 * _REACH)
        going = is_sound & (rise > tolerance) & is_hopeful
        at, active = at.replaced(active[going], moved[going]), active[going]
        if not len(active):
            break
    return at, heights


def _most_likely(setup: MixtureSetup, mean: np.ndarray, tally: Tally) -> tuple[Components, np.ndarray]:
    """The M step, and whether every component still has a spread in every direction."""
    count = np.maximum(tally.count, 1e-100)
    shift = tally.total / count[..., None]
    covariance = tally.scatter / count[..., None, None] - shift[..., None] * shift[..., None, :]
    sizes = np.sqrt(np.diag(setup.scatter))
    least = np.linalg.eigvalsh(covariance / np.outer(sizes, sizes))[..., 0]
    is_sound = ((least > _COLLAPSED) & (count > len(sizes) + 0.5)).all(axis=-1)
    covariance[~is_sound] = np.eye(len(sizes))
    log_weight = np.log(count / count.sum(axis=-1, keepdims=True))
    return Components(log_weight, mean + shift, root_of_inverse(covariance)), is_sound


def _distinct(at: Components, heights: np.ndarray, rows: int) -> Components:
    """The highest of each group of runs that ended within the posterior's own spread of one another."""
    left = in_order(at[np.argsort(-heights)])
    kept: list[Components] = []
    while len(left) and len(kept) < 2 * _MOST_MODES:
        kept.append(left[:1])
        left = left[1:]
        if len(left):
            left = left[rows * matched(left, kept[-1])[1] > left.mean[0].size]
    return Components.joined(kept)
