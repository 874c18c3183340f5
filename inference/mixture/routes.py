"""The routes to a mixture's posterior. Each starts from the modes that EM finds."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...models.mixture import MixtureSetup
from ...tables.errors import NotAvailable
from ..posterior import Draws, Evidence, Request
from ..sampling.convergence import CHAINS, MOST_R_HAT_FOR_EVIDENCE, Convergence, chain_length
from ..sampling.doubts import unreliable, warned
from ..sampling.metropolis import Untrusted, run_chain
from ..sampling.outcome import Outcome, chain_outcome, laplace_outcome, no_evidence, point_outcome
from ..sampling.posterior import trimmed
from .chart import Chart, Goal
from .components import Components
from .evidence import bridged, region_density, whole
from .gibbs import run_gibbs
from .labels import matched, nearest
from .modes import NEWTON_SIZE, best_point, polished, weighty
from .variables import as_draws, components_of

if TYPE_CHECKING:
    import pymc as pm

_LARGE = 1000  # Rows from which a posterior is near enough to Gaussian to try the fast chain.
_FEWER = "Rival clusterings or spare components slow the chains: ask for more draws, or compare with fewer components."


@dataclass(frozen=True, eq=False)
class Problem:
    """`points` are the standardised columns x rows, and `modes` those that EM found, the highest first."""

    setup: MixtureSetup
    points: np.ndarray
    modes: Components
    request: Request

    def chart(self, origin: Components) -> Chart:
        return Chart(self.setup, self.points, origin[:1])


def at_point(problem: Problem, goal: Goal) -> Outcome:
    chart = problem.chart(best_point(problem.setup, problem.points, problem.modes, goal == "ml"))
    centre, root = np.zeros(chart.size), None
    if chart.size <= NEWTON_SIZE and (peak := chart.peak(goal, steps=20)).converged:
        centre, root = peak.centre, peak.root
    route = (
        "Maximum likelihood by EM from several starts: the highest maximum at which no component collapses."
        if goal == "ml"
        else "MAP by EM from several starts: the mode of the weights, means and precisions."
    )
    return point_outcome(centre, root, partial(_draws_at, chart), goal, route)


def by_laplace(problem: Problem) -> Outcome:
    modes = _settled(problem)
    chart = problem.chart(modes)
    if chart.size > NEWTON_SIZE:
        raise NotAvailable(f"Laplace's approximation is for up to {NEWTON_SIZE} parameters here. Use method='auto'.")
    peak, to_draws = chart.peak("posterior"), partial(_draws_at, chart)
    return _of_all_orders(problem, laplace_outcome(chart.log_density, peak, to_draws, problem.request, len(modes)))


def by_sampling(problem: Problem) -> Outcome:
    """The fast chain about a single smooth peak; Gibbs sampling otherwise."""
    setup, points, request = problem.setup, problem.points, problem.request
    modes = _settled(problem)
    chart = problem.chart(modes)
    if len(modes) == 1 and points.shape[1] >= _LARGE and _is_smooth(chart):
        with suppress(Untrusted):
            density = partial(region_density, chart, modes, 0)
            chain = run_chain(density, chart.peak("posterior", steps=20), request.draws, request.rng("metropolis"))
            outcome = chain_outcome(chain, partial(_draws_at, chart), request, "the one mode that EM found")
            return _of_all_orders(problem, outcome)
    # On few rows, more chains side by side cost almost nothing.
    chains = 2 * CHAINS if points.size * setup.components < 10_000 and request.draws % (2 * CHAINS) == 0 else CHAINS
    length = chain_length(request.draws, chains)
    at, found = run_gibbs(setup, points, modes, chains, length, request.rng("gibbs"))
    jumps = f", with jumps between {len(modes)} modes" if len(modes) > 1 else ""
    route = f"Gibbs sampling in {chains} chains from the modes that EM found{jumps}."
    failure = unreliable("Sampling failed its diagnostics", found.faults, _FEWER)
    notes = warned(failure) if found.faults else _rivals(at, modes)
    draws = trimmed(as_draws(setup, _sorted(at), chains), request.draws)
    return Outcome(draws, "gibbs", route, _evidence(problem, modes, at, found), notes)


def by_nuts(problem: Problem, model: "pm.Model") -> Outcome:
    from ..own.anatomy import Anatomy
    from ..sampling.nuts import run_nuts

    setup, anatomy = problem.setup, Anatomy(model)
    modes = _settled(problem)
    each = (as_draws(setup, modes[k : k + 1], 1).values for k in range(len(modes)))
    starts = np.vstack([anatomy.unconstrained(anatomy.start | _free_values(setup, values)) for values in each])
    # A user's prior may rule out where EM ended, and there PyMC's own start is the better.
    starts = np.where(np.isfinite(starts), starts, anatomy.unconstrained(anatomy.start))

    def relabel(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        at = components_of(setup, values)
        shared = {
            name: each for name, each in values.items() if "component" not in model.named_vars_to_dims.get(name, ())
        }
        return as_draws(setup, _sorted(at.permuted(matched(at, modes[:1])[0])), CHAINS).values | shared

    run = run_nuts(model, problem.request, keep=["mean", "covariance"], starts=starts, relabel=relabel, advice=_FEWER)
    at, named = components_of(setup, run.draws.values), as_draws(setup, modes, 1)
    notes = run.notes or _rivals(at, modes)
    if not run.notes and not setup.given and len(np.unique(nearest(at, modes)[0])) < len(modes):
        notes += ("EM found a lesser mode that NUTS did not visit. method='auto' jumps between the modes.",)
    draws = replace(run.draws, dims=named.dims, coords=named.coords)
    return Outcome(draws, "nuts", run.route, _evidence(problem, modes, at, run.convergence), notes)


def _of_all_orders(problem: Problem, outcome: Outcome) -> Outcome:
    """From an engine that saw one order of the labels."""
    return replace(outcome, evidence=lambda: whole(problem.setup, problem.points.shape[1], outcome.evidence()))


def _free_values(setup: MixtureSetup, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With the variables that stand in for `z` and `precision` under the user's own priors."""
    sd = values["sd"]
    own = {f"{kind}_{k}": values[kind][..., k] for kind in ("mean", "sd") for k in range(len(setup.names))}
    correlation = values["covariance"] / (sd[..., None] * sd[..., None, :])
    return values | own | {"correlation_root": np.linalg.cholesky(correlation)}


def _settled(problem: Problem) -> Components:
    modes = weighty(problem.setup, problem.points, problem.modes)
    if len(modes) > 1 and problem.points.shape[1] >= _LARGE and _is_smooth(problem.chart(modes)):
        return weighty(problem.setup, problem.points, polished(problem.setup, problem.points, modes))
    return modes


def _is_smooth(chart: Chart) -> bool:
    """Whether every component has enough rows for its parameters, and there are few enough for a Hessian."""
    rows = math.exp(chart.origin.log_weight.min()) * chart.points.shape[1]
    return chart.size <= NEWTON_SIZE and rows >= 10 * chart.size / chart.setup.components


def _draws_at(chart: Chart, positions: np.ndarray, chains: int) -> Draws:
    return as_draws(chart.setup, chart.components(positions), chains)


def _sorted(at: Components) -> Components:
    """One order for all the draws: that of the posterior means in the first column."""
    order = at.mean[..., 0].mean(axis=0).argsort()
    return at.permuted(np.broadcast_to(order, at.log_weight.shape))


def _evidence(problem: Problem, modes: Components, at: Components, found: Convergence) -> Callable[[], Evidence]:
    if found.r_hat > MOST_R_HAT_FOR_EVIDENCE:
        return no_evidence(f"The chains disagree, so their draws give no evidence. {_FEWER}")
    return partial(bridged, problem.setup, problem.points, modes, at, problem.request.rng("evidence"))


def _rivals(at: Components, modes: Components) -> tuple[str, ...]:
    shares = np.sort(np.bincount(nearest(at, modes)[0]) / len(at))[::-1]
    if shares[0] > 0.9:
        return ()
    return (
        f"The rows can be clustered in more than one way, and the likeliest has {shares[0]:.0%} of the posterior. The "
        "density allows for them all, but each component's estimates blend them. Compare other numbers of components.",
    )
