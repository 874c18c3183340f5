"""The routes to the posterior of any PyMC model."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, listed
from ..posterior import Draws, Evidence, Request
from ..sampling.compiled import Compiled
from ..sampling.convergence import CHAINS, MOST_R_HAT_FOR_EVIDENCE, Convergence, chain_length
from ..sampling.doubts import unreliable, warned
from ..sampling.evidence import bridge
from ..sampling.laplace import LogDensity, Mode, find_mode
from ..sampling.nuts import run_nuts
from ..sampling.outcome import Outcome, laplace_outcome, no_evidence, point_outcome
from ..sampling.posterior import trimmed
from .anatomy import Anatomy

_MOST_CLIMBED = 100  # Curvature by differences takes the square of this many densities at each step.


def infer(anatomy: Anatomy, request: Request) -> Outcome:
    """Run the route that was asked for."""
    if request.method in ("exact", "evidence"):
        raise PosterityError(
            f"There is no {request.method!r} route for a model that is known only by its PyMC graph. Use method='auto'."
        )
    size = request.draws * anatomy.size
    limits.require(size, limits.DRAWN_VALUES, "values to draw (draws x parameters)", "Ask for fewer draws.")
    if request.method in ("ml", "map", "laplace"):
        return _at_peak(anatomy, request)
    if anatomy.discrete and request.method == "auto":
        return _with_discrete(anatomy, request)
    run = run_nuts(anatomy.model, request, keep=anatomy.kept)
    draws = anatomy.as_draws(run.draws.values, run.draws.chains, run.draws.sample_stats)
    evidence = _if_meaningful(anatomy, lambda: run.evidence(request.rng("evidence")), run.convergence)
    return Outcome(draws, "nuts", run.route, evidence, run.notes)


def evidence_of(
    anatomy: Anatomy, draws: Draws, convergence: Convergence | None, request: Request
) -> Callable[[], Evidence]:
    """The evidence from draws that were made elsewhere."""

    def find() -> Evidence:
        density = Compiled(anatomy.model, keep=anatomy.kept).log_density
        return bridge(density, anatomy.unconstrained(draws.values), draws.chains, request.rng("evidence"))

    return _if_meaningful(anatomy, find, convergence)


def highest_likelihood(anatomy: Anatomy, near: Draws) -> float:
    """The maximum of the log likelihood, climbing from the middle of some draws."""
    return _peak(anatomy, "ml", near)[1].height


def _if_meaningful(
    anatomy: Anatomy, find: Callable[[], Evidence], convergence: Convergence | None = None
) -> Callable[[], Evidence]:
    if not anatomy.observed:
        return no_evidence("The model has no observed variable, so it has no evidence. Pass observed= to one.")
    if anatomy.discrete:
        return no_evidence(
            f"The evidence needs continuous parameters, and {listed(anatomy.discrete)} is discrete. Sum it out."
        )
    if anatomy.prior_flaw:
        return no_evidence(f"There is no evidence, because {anatomy.prior_flaw}.")
    if convergence and convergence.r_hat > MOST_R_HAT_FOR_EVIDENCE:
        return no_evidence("The chains disagree, so their draws give no evidence. Mend the sampling first.")
    return find


def _at_peak(anatomy: Anatomy, request: Request) -> Outcome:
    compiled, mode, log_density = _peak(anatomy, request.method)

    def as_draws(points: np.ndarray, chains: int) -> Draws:
        return anatomy.as_draws(compiled.values(points), chains)

    if request.method == "laplace":
        found = laplace_outcome(log_density, mode, as_draws, request)
        return replace(found, evidence=_if_meaningful(anatomy, found.evidence))
    goal = (
        "Maximum likelihood" if request.method == "ml" else "MAP: the mode of the parameters as the model states them"
    )
    return point_outcome(mode.centre, mode.root, as_draws, request.method, f"{goal}, by Newton's method.")


def _peak(anatomy: Anatomy, method: str, near: Draws | None = None) -> tuple[Compiled, Mode, LogDensity]:
    what = {"ml": "maximum-likelihood fit", "map": "MAP point", "laplace": "Laplace approximation"}[method]
    if anatomy.discrete:
        raise NotAvailable(f"There is no {what}, because {listed(anatomy.discrete)} is discrete. Sum it out.")
    if anatomy.size > _MOST_CLIMBED:
        raise NotAvailable(
            f"A {what} is sought for up to {_MOST_CLIMBED} parameters, and this model has {anatomy.size:,}. Sample it."
        )
    if method == "ml" and (anatomy.lower_level or anatomy.potentials or not anatomy.observed):
        cause = "a prior that is itself learnt" if anatomy.lower_level else "a Potential or no observed variable"
        raise NotAvailable(f"There is no {what}, because the model has {cause}. Compare by LOO instead.")
    compiled = Compiled(anatomy.model, keep=anatomy.kept)
    log_density = compiled.log_density if method == "laplace" else partial(_height, anatomy, compiled, method == "map")
    start = compiled.initial if near is None else np.median(anatomy.unconstrained(near.values), axis=0)
    mode = find_mode(log_density, start, steps=100 if near is None else 25)
    # A climb towards infinity or a boundary also ends where the slope is nil, but the density does not fall beyond.
    with np.errstate(all="ignore"):
        around = log_density(mode.centre + mode.probes())
    if not mode.converged or (around > mode.height - 0.02).any():
        raise NotAvailable(
            f"There is no {what}: the density has no single smooth peak, as happens with separated classes, redundant "
            "parameters, a kink, or a scale that goes to zero. Use method='auto' to sample."
        )
    return compiled, mode, log_density


def _height(anatomy: Anatomy, compiled: Compiled, with_prior: bool, points: np.ndarray) -> np.ndarray:
    """Without the Jacobians of the transforms, as in `pm.find_MAP`."""
    values = compiled.values(points)
    found = anatomy.log_likelihood(values) + (anatomy.log_prior(values) if with_prior else 0.0)
    return np.where(np.isnan(found), -np.inf, found)


def _with_discrete(anatomy: Anatomy, request: Request) -> Outcome:
    """PyMC's own compound sampler, in this process, and once more at greater length if it mixes slowly."""
    length, names = chain_length(request.draws), [*(each.name for each in anatomy.free), *anatomy.kept]
    rng = request.rng("compound")
    for stride in (1, 4):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            tree = pm.sample(
                length * stride,
                chains=CHAINS,
                cores=1,
                model=anatomy.model,
                var_names=names,
                random_seed=rng,
                quiet=True,
                compute_convergence_checks=False,
            )
        values = {name: _flat(tree["posterior"][name].values[:, ::stride]) for name in names}
        stats = {}
        if "diverging" in tree["sample_stats"]:
            stats["diverging"] = tree["sample_stats"]["diverging"].values.reshape(CHAINS * length, -1).any(axis=1)
        found = Convergence.of(values, CHAINS, int(np.sum(stats.get("diverging", 0))))
        if not found.faults:
            break
    advice = f"Sum out {listed(anatomy.discrete)}, so that NUTS can move every parameter."
    failure = unreliable("Sampling failed its diagnostics after 2 attempts", found.faults, advice)
    route = (
        f"PyMC's compound sampler in {CHAINS} chains, since NUTS cannot move the discrete {listed(anatomy.discrete)}."
    )
    draws = trimmed(anatomy.as_draws(values, CHAINS, stats), request.draws)
    return Outcome(
        draws, "compound", route, _if_meaningful(anatomy, no_evidence("")), warned(failure) if found.faults else ()
    )


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, *values.shape[2:])
