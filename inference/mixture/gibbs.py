"""Gibbs sampling of the components and of each row's membership, with jumps between the modes that EM found."""

import math
from collections.abc import Sequence

import numpy as np

from ...models.mixture import MixtureSetup
from ..sampling.convergence import Convergence
from ..sampling.progress import progress
from .chart import Chart
from .components import Components
from .labels import belongs, matched, nearest
from .prior import draw_given, log_prior

_WARM_UP = 100
_JUMP_EVERY = 8
_WANTED_ESS = 1200  # R-hat over many short chains passes only well above the least ESS.
# Work is counted in values touched, so that a seed gives the same draws on any machine.
_SWEEP_OVERHEAD, _MOST_WORK = 100_000, 4e9


def run_gibbs(
    setup: MixtureSetup, points: np.ndarray, modes: Components, chains: int, length: int, rng: np.random.Generator
) -> tuple[Components, Convergence]:
    """Draws in the first mode's order, chain after chain. Chains that mix slowly go on for longer, within a bound."""
    charts = [Chart(setup, points, modes[k : k + 1]) for k in range(len(modes))]
    # Half the chains start in the lesser modes, so that R-hat shows if they cannot leave.
    at = modes[np.where(np.arange(chains) % 2, 0, np.arange(1, chains + 1) // 2 % len(modes))]
    at = advance(charts, at, 1, _WARM_UP, rng)
    sweep = (
        _SWEEP_OVERHEAD + chains * modes.mean[0].size * points.shape[1] + 4 * chains * at.mean.shape[1] * len(points.T)
    )
    stride, most = 1, int(_MOST_WORK / (sweep * length))
    while True:
        draws = advance(charts, at, length, stride, rng)
        at, draws = draws[length - 1 :: length], draws.permuted(matched(draws, modes[:1])[0])
        found = Convergence.of(monitored(draws), chains)
        most -= stride
        wanted = min(math.ceil(stride * max(_WANTED_ESS / max(found.ess, 1.0), 2)), 16 * stride, most)
        if not found.faults or wanted < 2 * stride:
            return draws, found
        stride = wanted


def monitored(draws: Components) -> dict[str, np.ndarray]:
    return {"a weight": draws.log_weight, "a mean": draws.mean, "a covariance": draws.covariance}


def advance(charts: Sequence[Chart], at: Components, length: int, stride: int, rng: np.random.Generator) -> Components:
    """`length` states of each chain, `stride` sweeps apart, chain after chain."""
    setup, points, states = charts[0].setup, charts[0].points, []
    with progress("Sampling", length * stride) as report:
        for sweep in range(1, length * stride + 1):
            if len(charts) > 1 and not sweep % (_JUMP_EVERY * math.isqrt(stride)):
                at = _jump(charts, at, rng)
            at = draw_given(setup, at.mean, at.tally(points, rng), rng)
            if not sweep % stride:
                states.append(at)
            report(sweep)
    return Components.joined(states)[np.arange(length * len(at)).reshape(length, -1).T.ravel()]


def _jump(charts: Sequence[Chart], at: Components, rng: np.random.Generator) -> Components:
    """Propose the same position in another mode's chart.

    The move is its own reverse if the proposal lands nearest to that mode, so it needs only the Jacobians.
    """
    setup, points = charts[0].setup, charts[0].points
    modes = Components.joined([chart.origin for chart in charts])
    here, order, _ = nearest(at, modes)
    there = (here + rng.integers(1, len(charts), len(at))) % len(charts)
    at = at.permuted(order)
    proposed, positions, gain = at[np.arange(len(at))], np.empty((len(at), charts[0].size)), np.zeros(len(at))
    with np.errstate(all="ignore"):
        for k in np.unique(here):
            part = at[here == k]
            positions[here == k], gain[here == k] = charts[k].positions(part), -charts[k].log_jacobian(part)
        for k in np.unique(there):
            part = charts[k].components(positions[there == k])
            gain[there == k] += charts[k].log_jacobian(part)
            for array, new in zip(proposed.arrays, part.arrays, strict=True):
                array[there == k] = new
        both = Components.joined([at, proposed])
        before, after = np.split(both.log_likelihood(points) + log_prior(setup, both), 2)
        accepted = gain + after - before > -rng.standard_exponential(len(at))
    if accepted.any():
        accepted[accepted] = belongs(proposed[accepted], modes, there[accepted])
    return both[np.arange(len(at)) + len(at) * accepted]
