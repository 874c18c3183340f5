"""Which engine answers a `Problem`: the fast chain where it can be trusted, NUTS elsewhere, or an approximation."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...tables.errors import NotAvailable, PosterityError, counted
from ..posterior import Draws, Evidence, Request, chains_for
from .approximation import ROUTE, approximate
from .convergence import CHAINS
from .laplace import LogDensity, Mode
from .metropolis import Untrusted, run_chain
from .posterior import trimmed
from .problem import ROWS_PER_PARAMETER, Problem

if TYPE_CHECKING:
    import pymc as pm

NUDGE = 1e-3  # In sds.
_FEW_ROWS = 60
_SLIGHT = 4.6  # A peak this many nats below another holds a hundredth of its mass.
_IMPROPER = "A flat prior is improper, so there is no evidence. Give every parameter a proper prior."


@dataclass(frozen=True, eq=False)
class Answer:
    """Draws of the free variables, or one point with the values a `NUDGE` ahead and behind it as its `spread`.

    `doubts` are reasons not to rely on it.
    """

    method: str
    route: str
    draws: Draws
    evidence: Evidence | str = "A point estimate has no log evidence. Fit with method='auto'."
    doubts: tuple[str, ...] = ()
    log_correction: np.ndarray | None = None
    spread: dict[str, np.ndarray] | None = None
    evaluations: int = 0  # Of the likelihood or its gradient.


def solve(problem: Problem, request: Request, define: Callable[[], "pm.Model"], with_evidence: bool = True) -> Answer:
    """`define` gives the PyMC model, should NUTS be needed."""
    if request.method in ("map", "laplace") and problem.space.is_hierarchical:
        raise NotAvailable(
            f"There is no {request.method} route, because a prior has priors of its own and the joint density need not "
            "peak where its mass is. Use method='auto' to sample."
        )
    if request.method == "map":
        return _maximum_posterior(problem)
    peaks = problem.peaks()
    is_proper = all(slot.prior.is_proper for slot in problem.space.slots.values())
    if request.method == "laplace":
        answer = _laplace(problem, peaks, request)
    elif request.method == "nuts":
        answer = _nuts(problem, peaks, request, define(), with_evidence and is_proper)
    else:
        answer = _best(
            problem, peaks, request, lambda: _nuts(problem, peaks, request, define(), with_evidence and is_proper)
        )
    return answer if is_proper else replace(answer, evidence=_IMPROPER)


def point(problem: Problem, mode: Mode, method: str, route: str) -> Answer:
    """A mode as a point estimate."""
    nudged = mode.centre + NUDGE * np.vstack([mode.root.T, -mode.root.T])
    return Answer(method, route, Draws(problem.space.values(mode.centre[None])), spread=problem.space.values(nudged))


def _best(problem: Problem, peaks: list[Mode], request: Request, nuts: Callable[[], Answer]) -> Answer:
    if not (reason := (hardship := _hardship(problem))):
        try:
            return _fast_chain(problem, peaks, request)
        except Untrusted as fault:
            reason = str(fault)
    answer = nuts()
    if answer.doubts and hardship and len(peaks) > 1 and not problem.space.is_hierarchical:
        with suppress(Untrusted):  # It jumps between peaks, which NUTS cannot.
            return _fast_chain(problem, peaks, request)
    return replace(answer, route=f"{answer.route} The fast chain does not suit, as {reason}.")


def _hardship(problem: Problem) -> str:
    """Why the fast chain is not worth a try, as a clause."""
    space, count = problem.space, problem.likelihood.count
    if space.is_hierarchical:
        return "a prior has priors of its own"
    # With few rows a posterior can have a long tail that no proposal reaches, and so no diagnostic sees.
    is_small = count < max(_FEW_ROWS, ROWS_PER_PARAMETER * space.size)
    return (
        problem.likelihood.hardship()
        or is_small * f"{counted(count, 'row')} are few for {counted(space.size, 'parameter')}"
    )


def _fast_chain(problem: Problem, peaks: list[Mode], request: Request) -> Answer:
    space = problem.space
    roots = _CubeRoots([space.slots[name].at.start for name in problem.likelihood.gamma_like])
    first, *others = map(roots.mode, peaks)
    log_density = partial(roots.log_density, problem.log_density)
    chain = run_chain(log_density, first, request.draws, request.rng("metropolis"), others)
    draws = Draws(space.values(roots.logs(chain.points)), chains=CHAINS, sample_stats=chain.sample_stats)
    around = "the Laplace fit" if len(peaks) == 1 else f"each of {len(peaks)} peaks"
    route = (
        f"Independence Metropolis in {CHAINS} chains, with Student-t proposals around {around}: "
        f"{chain.sample_stats['accepted'].mean():.0%} accepted, Pareto k {chain.pareto_k:.2f}."
    )
    return Answer("metropolis", route, trimmed(draws, request.draws), chain.evidence, evaluations=len(draws))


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
        centre, root = mode.centre.copy(), mode.root.copy()
        centre[self.at] = np.exp(centre[self.at] / 3)
        root[self.at] *= centre[self.at, None] / 3
        return Mode(centre, root, mode.height + float(np.log(3 / centre[self.at]).sum()), mode.converged)


def _nuts(problem: Problem, peaks: list[Mode], request: Request, model: "pm.Model", with_evidence: bool) -> Answer:
    from .compiled import Whitening
    from .nuts import run_nuts

    peaks = [each for each in peaks if not each.log_integral < peaks[0].log_integral - _SLIGHT]
    mode, is_split = peaks[0], len(peaks) > 1 and not problem.space.is_hierarchical
    whitening = Whitening(mode.centre, _tamed(problem, mode), problem.space.names)
    starts = np.array([each.centre for each in peaks]) if is_split else None
    run = run_nuts(model, request, whitening=whitening, starts=starts, warn=False)
    doubts, evidence = run.notes, "A run that failed its diagnostics gives no evidence."
    if is_split and not doubts:
        distances = [np.linalg.norm(np.linalg.solve(p.root, (run.points - p.centre).T), axis=0) for p in peaks]
        if len(np.unique(np.argmin(distances, axis=0))) < len(peaks):
            doubts = (
                "The posterior has several peaks and NUTS stayed on one, so do not rely on these draws. "
                "Look for a cluster of outliers, or for a prior that conflicts with the data.",
            )
    found: Evidence | str = evidence
    if with_evidence and (run.convergence.r_hat < 1.05 and (run.notes or not doubts)):
        try:
            found = run.evidence(request.rng("evidence"))
        except NotAvailable as error:
            found = str(error)
    return Answer("nuts", run.route, run.draws, found, doubts, evaluations=run.steps)


def _tamed(problem: Problem, mode: Mode) -> np.ndarray:
    """The mode's root, with no scale so loose that a chain would start many orders of magnitude away."""
    root, width = mode.root.copy(), problem.space.weight_count
    root[width:] /= np.maximum(np.linalg.norm(root[width:], axis=1, keepdims=True), 1.0)
    return root


def _laplace(problem: Problem, peaks: list[Mode], request: Request) -> Answer:
    found = approximate(problem.log_density, peaks[0], request, len(peaks))
    draws = Draws(problem.space.values(found.points), chains=chains_for(request.draws))
    return Answer("laplace", ROUTE, draws, found.evidence, found.doubts, found.log_correction)


def for_mode(problem: Problem) -> tuple[Problem, dict[str, int]]:
    """The density that MAP climbs, and the coordinates of the scales that it first sets to their marginal mode.

    Each parameter's mode is as its prior states it; under the default prior, it is that of ln sigma.
    """
    space = problem.space
    scales = [scale.name for scale in space.scales if scale.is_learnt and not scale.is_default]
    marginal: dict[str, int] = {
        name: space.slots[name].at.start for name in ("sigma", "beta", "alpha") if name in space.slots
    }
    return replace(problem, plain={*scales, *(slot.name for slot in space.given)}), marginal


def _maximum_posterior(problem: Problem) -> Answer:
    (plain, marginal), space = for_mode(problem), problem.space
    held, scales = list(marginal.values()), set(plain.plain) - {slot.name for slot in space.given}
    peaks = replace(problem, plain=scales).peaks(marginal=True)
    mode = max((plain.climb(each.centre, held) for each in peaks), key=lambda each: each.height)
    if any(not slot.prior.is_gaussian_or_flat for slot in space.given):
        mode = _polished(plain, mode, held)
    elif not mode.converged:
        raise PosterityError("The posterior has no mode that could be found. Use method='auto' to sample it.")
    root = mode.root.copy()
    root[:, held] = 0.0
    for slot in space.given:  # A kink has no curvature to give a standard error.
        if slot.prior.name == "Laplace" and (stated := slot.prior.numbers):
            root[slot.at] *= (abs(mode.centre[slot.at] - stated["mu"]) > 1e-6 * stated["b"])[:, None]
    route = "MAP by Newton's method" + (f", at the marginal mode of {' and '.join(marginal)}." if marginal else ".")
    return point(plain, replace(mode, root=root), "map", route)


def _polished(problem: Problem, mode: Mode, held: list[int]) -> Mode:
    """Newton's method stalls at a kink, such as a Laplace prior's, so search along each coefficient in turn."""
    from scipy.optimize import minimize_scalar

    given = [at for slot in problem.space.given for at in range(slot.at.start, slot.at.stop)]
    centre, height = mode.centre, mode.height
    with np.errstate(all="ignore"):
        sds = 1 / np.sqrt(abs(replace(problem, has_prior=False).derivatives(centre)[1].diagonal()[given]))
        moves = np.eye(len(centre))[given] * np.minimum(sds, 100 * np.linalg.norm(mode.root[given], axis=1))[:, None]
        for _ in range(200):
            before = height
            for move in moves:
                with suppress(ValueError, RuntimeError):
                    found = minimize_scalar(
                        lambda step, at=centre, move=move: -problem.log_density((at + step * move)[None])[0], (0, 0.01)
                    )
                    if -found.fun > height and math.isfinite(found.fun):
                        centre, height = centre + found.x * move, -found.fun
            rest = problem.climb(centre, [*held, *given])
            centre, height = rest.centre, rest.height
            if not height - before > 1e-9:
                break
    return replace(mode, centre=centre, height=height)
