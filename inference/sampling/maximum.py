"""The MAP point of a `Problem`."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...tables.errors import PosterityError
from .laplace import Mode
from .outcome import Outcome, point_outcome
from .problem import Problem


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


def maximum_posterior(problem: Problem) -> Outcome:
    (plain, marginal), space = for_mode(problem), problem.space
    held, scales = list(marginal.values()), set(plain.plain) - {slot.name for slot in space.given}
    peaks = replace(problem, plain=scales).peaks(marginal=True)
    mode = max((plain.climb(each.centre, held) for each in peaks), key=lambda each: each.height)
    if any(not slot.prior.is_gaussian_or_flat for slot in space.given):
        mode = _polished(plain, mode, held)
    elif not mode.converged:
        raise PosterityError("The posterior has no mode that could be found. Use method='auto' to sample it.")
    root = np.array(mode.root)
    root[:, held] = 0.0
    for slot in space.given:  # A kink has no curvature to give a standard error.
        if slot.prior.name == "Laplace" and (stated := slot.prior.numbers):
            root[slot.at] *= (abs(mode.centre[slot.at] - stated["mu"]) > 1e-6 * stated["b"])[:, None]
    route = "MAP by Newton's method" + (f", at the marginal mode of {' and '.join(marginal)}." if marginal else ".")
    return point_outcome(mode.centre, root, space.draws, "map", route)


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
