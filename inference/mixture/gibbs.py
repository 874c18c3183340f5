"""Gibbs sampling of the components and of each row's membership, with jumps between the modes that EM found."""

import math
from collections.abc import Sequence

import numpy as np

from ...models.mixture import MixtureSetup
from ...tables.progress import progress
from ..sampling.convergence import Convergence
from .chart import Chart
from .components import Components
from .labels import belongs, matched, nearest
from .prior import draw_given, log_prior

_WARM_UP = 100
_JUMP_EVERY = 8
_MOST_FORKS = 8
_WANTED_ESS = 1200  # R-hat over many short chains passes only well above the least ESS.
# Work is counted in values touched, so that a seed gives the same draws on any machine.
_SWEEP_OVERHEAD, _MOST_WORK = 100_000, 4e9


def run_gibbs(
    setup: MixtureSetup, points: np.ndarray, modes: Components, chains: int, length: int, rng: np.random.Generator
) -> tuple[Components, Convergence]:
    """Draws in the first mode's order, chain after chain. Chains that mix slowly go on for longer, within a bound."""
    charts = Chart.about(setup, points, modes)
    # Half the chains start in the lesser modes, so that R-hat shows if they cannot leave.
    at = modes[np.where(np.arange(chains) % 2, 0, np.arange(1, chains + 1) // 2 % len(modes))]
    states = _walk(charts, advance(charts, at, 1, _WARM_UP, rng), length, 1, rng)
    work = chains * setup.components * points.shape[1] * (len(points) + 4)
    stride, most = 1, int(_MOST_WORK / ((_SWEEP_OVERHEAD + work) * length))
    forks = min(max(_SWEEP_OVERHEAD // work, 1), _MOST_FORKS)
    while True:
        draws = _by_chain(states)
        draws = draws.permuted(matched(draws, modes[:1])[0])
        found = Convergence.of(_monitored(draws), chains)
        times = min(math.ceil(max(_WANTED_ESS / max(found.ess, 1.0), 2)), 16, most // stride)
        if not found.faults or times < 2:
            return draws, found
        states, stride = states[::-times][::-1], stride * times
        states += _continued(charts, states, length - len(states), stride, forks, rng)


def _continued(
    charts: Sequence[Chart], states: list[Components], length: int, stride: int, forks: int, rng: np.random.Generator
) -> list[Components]:
    """Further states. On few rows a sweep is mostly overhead, so each chain goes on from several of its own states
    at once, and those runs are laid end to end. The chains stay independent, as R-hat needs."""
    starts, chains = states[:: -max(len(states) // forks, 1)][:forks], len(states[0])
    walked = _walk(charts, Components.joined(starts), -(-length // len(starts)), stride, rng)
    return [state[at * chains : (at + 1) * chains] for at in range(len(starts)) for state in walked][:length]


def advance(charts: Sequence[Chart], at: Components, length: int, stride: int, rng: np.random.Generator) -> Components:
    """`length` states of each chain, `stride` sweeps apart, chain after chain."""
    return _by_chain(_walk(charts, at, length, stride, rng))


def _walk(
    charts: Sequence[Chart], at: Components, length: int, stride: int, rng: np.random.Generator
) -> list[Components]:
    setup, points, states = charts[0].setup, charts[0].points, []
    with progress("Sampling", length * stride) as report:
        for sweep in range(1, length * stride + 1):
            if len(charts) > 1 and not sweep % (_JUMP_EVERY * math.isqrt(stride)):
                at = _jump(charts, at, rng)
            at = draw_given(setup, at.mean, at.tally(points, rng), rng)
            if not sweep % stride:
                states.append(at[:])  # Without the terms that the next sweep caches.
            report(sweep)
    return states


def _by_chain(states: Sequence[Components]) -> Components:
    return Components.joined(states)[np.arange(len(states) * len(states[0])).reshape(len(states), -1).T.ravel()]


def _monitored(draws: Components) -> dict[str, np.ndarray]:
    covariances = draws.covariance[..., *np.triu_indices(draws.mean.shape[-1])]
    return {"a weight": draws.log_weight, "a mean": draws.mean, "a covariance": covariances}


def _jump(charts: Sequence[Chart], at: Components, rng: np.random.Generator) -> Components:
    """Propose the same position in another mode's chart.

    The move is its own reverse if the proposal lands nearest to that mode, so it needs only the Jacobians.
    """
    setup, points = charts[0].setup, charts[0].points
    modes = Components.joined([chart.origin for chart in charts])
    here, order, _ = nearest(at, modes)
    there = (here + rng.integers(1, len(charts), len(at))) % len(charts)
    at = at.permuted(order)
    proposed, positions, gain = at, np.empty((len(at), charts[0].size)), np.zeros(len(at))
    with np.errstate(all="ignore"):
        for k in np.unique(here):
            part = at[here == k]
            positions[here == k], gain[here == k] = charts[k].positions(part), -charts[k].log_jacobian(part)
        for k in np.unique(there):
            part = charts[k].components(positions[there == k])
            gain[there == k] += charts[k].log_jacobian(part)
            proposed = proposed.replaced(there == k, part)
        both = Components.joined([at, proposed])
        before, after = np.split(both.log_likelihood(points) + log_prior(setup, both), 2)
        accepted = gain + after - before > -rng.standard_exponential(len(at))
    if accepted.any():
        accepted[accepted] = belongs(proposed[accepted], modes, there[accepted])
    return both[np.arange(len(at)) + len(at) * accepted]
