"""Which engine answers a `Problem`: the fast chain where it can be trusted, or else HMC, NUTS or an approximation."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...tables.errors import NotAvailable, counted
from ...tables.spiked import Square, row_norms
from ..posterior import Request
from .convergence import CHAINS, MOST_R_HAT_FOR_EVIDENCE
from .doubts import unreliable, warned
from .evidence import bridge
from .hamiltonian import WALKERS, Walk, run_walkers
from .laplace import Ellipsoid, LogDensity, Mode
from .maximum import maximum_posterior
from .metropolis import Untrusted, run_chain, run_tailored_chain
from .outcome import AsDraws, Outcome, chain_outcome, laplace_outcome, no_evidence
from .posterior import trimmed
from .problem import ROWS_PER_PARAMETER, Problem, Steerable
from .seen import walk_seen
from .walls import Walls

if TYPE_CHECKING:
    import pymc as pm

_FEW_ROWS = 60
_AMPLE_ROWS = 100  # For each parameter.
_SLIGHT = 4.6  # A peak this many nats below another holds a hundredth of its mass.
_MANY_VALUES = 10_000  # Rows x parameters from which walkers in step outrun NUTS.
_TOO_MANY_VALUES = 25_000  # Those past which NUTS could take minutes over a posterior that they found hard.
_ENDLESS_VALUES = 500_000  # Those past which it takes minutes over any posterior with several peaks.
_IMPROPER = no_evidence("A flat prior is improper, so there is no evidence. Give every parameter a proper prior.")
_FAILED = no_evidence("A run that failed its diagnostics gives no evidence.")


def solve(problem: Problem, request: Request, define: Callable[[], "pm.Model"]) -> Outcome:
    """Any route but maximum likelihood. `define` gives the PyMC model, should NUTS be needed."""
    space = problem.space
    if request.method in ("map", "laplace") and space.is_hierarchical:
        raise NotAvailable(
            f"There is no {request.method} route, because a prior has priors of its own and the joint density need not "
            "peak where its mass is. Use method='auto' to sample."
        )
    if request.method == "map":
        return maximum_posterior(problem)
    if request.method == "laplace":
        peaks = problem.peaks()
        outcome = laplace_outcome(problem.log_density, peaks[0], space.draws, request, len(peaks))
    else:
        outcome = sample(problem, request, define)
        warned(*outcome.notes)
    is_proper = all(slot.prior.is_proper for slot in space.runs)
    return outcome if is_proper else replace(outcome, evidence=_IMPROPER)


def sample(problem: Problem, request: Request, define: Callable[[], "pm.Model"]) -> Outcome:
    """By NUTS if that is asked for, and otherwise by the quickest chain that passes. Its notes are all doubts."""
    if problem.tailored and request.method == "auto":
        with suppress(Untrusted):
            chain = run_tailored_chain(problem.log_density, problem.tailored, request.draws, request.rng("metropolis"))
            return chain_outcome(chain, problem.space.draws, request, "curves through the rows")
    peaks = problem.peaks()
    if request.method == "nuts":
        return _nuts(problem, peaks, request, define())
    if not (reason := (hardship := _hardship(problem))):
        try:
            return _fast_chain(problem, peaks, request)
        except Untrusted as fault:
            reason = str(fault)
    outcome = _by_gradients(problem, peaks, request, define)
    if outcome.notes and hardship and len(peaks) > 1 and not problem.space.is_hierarchical:
        with suppress(Untrusted):  # It jumps between peaks, which a gradient cannot.
            return _fast_chain(problem, peaks, request)
    return replace(outcome, route=f"{outcome.route} The fast chain does not suit, as {reason}.")


def _hardship(problem: Problem) -> str:
    """Why the fast chain is not worth a try, as a clause."""
    space, count = problem.space, problem.likelihood.count
    if space.is_hierarchical:
        return "a prior has priors of its own"
    if hardship := problem.likelihood.hardship():
        return hardship
    # With few rows a posterior can have a long tail that no proposal reaches, and so no diagnostic sees.
    is_small = count < max(_FEW_ROWS, ROWS_PER_PARAMETER * space.size)
    return f"{counted(count, 'row')} are few for {counted(space.size, 'parameter')}" if is_small else ""


def _by_gradients(problem: Problem, peaks: list[Mode], request: Request, define: Callable[[], "pm.Model"]) -> Outcome:
    if _can_walk(problem, peaks):
        outcome = _walked(problem, _weighty(peaks), request)
        if not outcome.notes or problem.likelihood.count * problem.space.size > _TOO_MANY_VALUES:
            return outcome
    return _nuts(problem, peaks, request, define())


def _can_walk(problem: Problem, peaks: list[Mode]) -> bool:
    """NUTS adapts best to a small, awkward posterior, but a softmax takes far longer to compile than to sample."""
    space, likelihood = problem.space, problem.likelihood
    values = likelihood.count * space.size
    is_slow = (values >= _MANY_VALUES or space.outputs > 1) if len(_weighty(peaks)) == 1 else values > _ENDLESS_VALUES
    return is_slow and isinstance(likelihood, Steerable) and not space.is_hierarchical


def _weighty(peaks: list[Mode]) -> list[Mode]:
    return [each for each in peaks if not each.log_integral < peaks[0].log_integral - _SLIGHT]


def _fast_chain(problem: Problem, peaks: list[Mode], request: Request) -> Outcome:
    space = problem.space
    roots = _CubeRoots([space.slots[name].at.start for name in problem.likelihood.gamma_like])
    first, *others = (roots.mode(problem.towards_mean(each)) for each in peaks)
    log_density = partial(roots.log_density, problem.log_density)
    # With many weights, ample rows and no skewed scale, the posterior is so near a Gaussian that heavy tails are waste.
    nu_each = 10.0 if 10 <= space.size <= problem.likelihood.count / _AMPLE_ROWS and not space.slots else 4.0
    rng, patient = request.rng("metropolis"), not _can_walk(problem, peaks)
    chain = run_chain(log_density, first, request.draws, rng, others, patient, nu_each)
    around = "the Laplace fit" if len(peaks) == 1 else f"each of {len(peaks)} peaks"
    return chain_outcome(replace(chain, points=roots.logs(chain.points)), space.draws, request, around)


@dataclass(frozen=True)
class _CubeRoots:
    """Coordinates that hold a cube root in place of a log, which makes a Gamma-like density nearly Gaussian."""

    at: list[int]

    def logs(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[:, self.at] = 3 * np.log(points[:, self.at])
        return points

    def log_density(self, of_logs: LogDensity, points: np.ndarray) -> np.ndarray:
        is_valid = (points[:, self.at] > 0).all(axis=1)
        heights, valid = np.full(len(points), -np.inf), points[is_valid]
        heights[is_valid] = of_logs(self.logs(valid)) + np.log(3 / valid[:, self.at]).sum(axis=1)
        return heights

    def mode(self, mode: Mode) -> Mode:
        centre, root = mode.centre.copy(), np.array(mode.root)
        centre[self.at] = np.exp(centre[self.at] / 3)
        root[self.at] *= centre[self.at, None] / 3
        return Mode(centre, root, mode.height + float(np.log(3 / centre[self.at]).sum()), mode.converged)


def _walked(problem: Problem, peaks: list[Mode], request: Request) -> Outcome:
    assert isinstance(problem.likelihood, Steerable)
    margins = None if problem.space.slots else problem.likelihood.margins()
    rough, rng = Ellipsoid(peaks[0].centre, _tamed(problem, peaks[0])), request.rng("hmc")
    if not problem.space.slots and (rows := problem.likelihood.few_rows()) is not None:
        walk = walk_seen(problem, rows, rough, margins, request.draws, rng)
    else:
        walk = run_walkers(problem.log_density, problem.force, Walls.of(rough, margins), request.draws, rng)
    return _on_every_peak(walk_outcome(walk, problem.log_density, problem.space.draws, request), walk.points, peaks)


def walk_outcome(walk: Walk, log_density: LogDensity, as_draws: AsDraws, request: Request) -> Outcome:
    draws = trimmed(replace(as_draws(walk.points, CHAINS), sample_stats=walk.sample_stats), request.draws)
    route = f"Hamiltonian Monte Carlo in {CHAINS} chains, each of {WALKERS // CHAINS} walkers."
    advice = "Ask for more draws, or try tighter priors, fewer terms or method='nuts'."
    faults = walk.convergence.faults
    notes = (unreliable("Sampling failed its diagnostics after a long run", faults, advice),) if faults else ()
    find = partial(bridge, log_density, walk.points, CHAINS, request.rng("evidence"), walk.sample_stats["lp"])
    evidence = find if walk.convergence.r_hat < MOST_R_HAT_FOR_EVIDENCE else _FAILED
    return Outcome(draws, "hmc", route, evidence, notes, evaluations=walk.gradients)


def _nuts(problem: Problem, peaks: list[Mode], request: Request, model: "pm.Model") -> Outcome:
    from .compiled import Whitening
    from .nuts import run_nuts

    peaks = _weighty(peaks)
    mode, is_split = peaks[0], len(peaks) > 1 and not problem.space.is_hierarchical
    shapes = {name: each.shape[1:] for name, each in problem.space.values(mode.centre[None]).items()}
    whitening = Whitening(mode.centre, np.asarray(_tamed(problem, mode)), tuple(shapes), tuple(shapes.values()))
    starts = np.array([each.centre for each in peaks]) if is_split else None
    run = run_nuts(model, request, whitening=whitening, starts=starts, warn=False)
    find = partial(run.evidence, request.rng("evidence"))
    evidence = find if run.convergence.r_hat < MOST_R_HAT_FOR_EVIDENCE else _FAILED
    outcome = Outcome(run.draws, "nuts", run.route, evidence, run.notes, evaluations=run.steps)
    return _on_every_peak(outcome, run.points, peaks) if is_split else outcome


def _on_every_peak(outcome: Outcome, points: np.ndarray, peaks: list[Mode]) -> Outcome:
    """The same outcome, with a doubt if no draw is nearest to one of the peaks."""
    if outcome.notes or len(peaks) == 1:
        return outcome
    distances = [row_norms(peak.standardised(points)) for peak in peaks]
    if len(np.unique(np.argmin(distances, axis=0))) == len(peaks):
        return outcome
    advice = "Look for a cluster of outliers, or for a prior that conflicts with the data."
    note = unreliable(f"The posterior has several peaks and {outcome.method.upper()} stayed on one", (), advice)
    return replace(outcome, evidence=_FAILED, notes=(note,))


def _tamed(problem: Problem, mode: Mode) -> Square:
    """The mode's root, with no scale so loose that a chain would start many orders of magnitude away."""
    is_scale = np.arange(problem.space.size) >= problem.space.weight_count
    return mode.root * (1 / np.maximum(row_norms(mode.root) * is_scale, 1.0))[:, None]
