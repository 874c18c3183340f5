"""NUTS on any continuous PyMC model, through nutpie, with a bounded effort to get a run that passes its diagnostics.

Chains are threads of this process, so no script needs a main guard, and none outlives an interruption.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from ...tables.errors import PosterityError, listed
from ...tables.progress import progress
from ..posterior import Draws, Evidence, Request
from .compiled import Compiled, Whitening
from .convergence import CHAINS, NUTPIE_STATISTICS, Convergence, chain_length
from .doubts import unreliable, warned
from .evidence import bridge
from .posterior import trimmed
from .programs import funnels
from .threads import one_thread

_ATTEMPTS = 4
_MOST_STEPS = 1_500_000  # Once this many gradients are spent, no further attempt starts.


@dataclass(frozen=True)
class _Effort:
    tune: int
    target_accept: float
    stride: int = 1
    adaptation: str = "diag"


@dataclass(frozen=True, eq=False)
class Run:
    """`draws` are exactly as many as were asked for. `points` are the unconstrained draws of all `CHAINS` chains.

    `notes` is empty unless the diagnostics failed.
    """

    draws: Draws
    points: np.ndarray
    heights: np.ndarray
    compiled: Compiled
    convergence: Convergence
    attempts: int = 1
    steps: int = 0  # The gradients that all the attempts took.
    uncentred: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def route(self) -> str:
        again = f", at attempt {self.attempts}" if self.attempts > 1 else ""
        again += f", with {listed(self.uncentred, 3)} non-centred" if self.uncentred else ""
        return f"NUTS by nutpie on the PyMC model, in {CHAINS} chains{again}."

    def evidence(self, rng: np.random.Generator) -> Evidence:
        """By bridge sampling. It means something only if every prior is proper."""
        return bridge(self.compiled.log_density, self.points, CHAINS, rng, self.heights)


def run_nuts(
    model: pm.Model,
    request: Request,
    *,
    whitening: Whitening | None = None,
    keep: Sequence[str] = (),
    starts: np.ndarray | None = None,
    relabel: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] | None = None,
    target_accept: float = 0.8,
    advice: str = "",
    warn: bool = True,
) -> Run:
    """Sample a model, trying harder after divergences, a high R-hat or a low ESS.

    The first remedy is to move in non-centred coordinates wherever a scale is learnt, which leaves the model as it is.

    Args:
        whitening: A rough posterior of some or all of the free variables.
        keep: The Deterministics to compute, beside the free variables.
        starts: Points, as `Compiled` lays them out, among which each chain picks its start.
        relabel: Rewrites the draws before they are judged, as to undo label switching or to add variables.
        advice: What to try if it fails, in place of the general advice.
        warn: Whether a failure is also a Python warning.
    """
    compiled, rng = Compiled(model, whitening, keep), request.rng("nuts")
    is_white = whitening is not None and len(whitening.centre) == len(compiled.initial)
    effort, length = _Effort(250 if is_white else 400, target_accept), chain_length(request.draws)
    dims = {name: list(map(str, each)) for name, each in model.named_vars_to_dims.items() if None not in each}
    coords = {name: list(labels) for name, labels in model.coords.items() if labels is not None}
    runs: list[Run] = []
    steps, uncentred = 0, list[str]()
    for attempt in range(1, _ATTEMPTS + 1):
        label = "Sampling" if attempt == 1 else f"Sampling again (attempt {attempt})"
        standard, stats = _sample(compiled.sampler(starts), effort, length, int(rng.integers(2**31)), label)
        points = compiled.points(standard)
        values = relabel(compiled.values(points)) if relabel else compiled.values(points)
        found = Convergence.of(values, CHAINS, int(stats["diverging"].sum()))
        used = {dim for name in values for dim in dims.get(name, ())}
        own_dims = {name: dims[name] for name in values if name in dims}
        draws = Draws(values, own_dims, {k: v for k, v in coords.items() if k in used}, CHAINS, stats)
        steps += int(stats["n_steps"].mean() * CHAINS * (effort.tune + effort.stride * length))
        draws = trimmed(draws, request.draws)
        runs.append(Run(draws, points, stats["lp"], compiled, found, attempt, steps, tuple(uncentred)))
        if not found.faults:
            return runs[-1]
        if steps > _MOST_STEPS or attempt == _ATTEMPTS - (not uncentred):
            break
        if attempt == 1 and starts is None and (uncentred := funnels(model)):
            compiled, effort = Compiled(model, whitening, keep, uncentred), _Effort(1000, max(target_accept, 0.9))
        else:
            effort = _harder(effort, found, stats, len(compiled.initial))
    best = min(runs, key=lambda run: run.convergence.badness)
    note = _failure(best.convergence, len(runs), advice)
    return replace(best, steps=steps, notes=warned(note) if warn else (note,))


def _harder(effort: _Effort, found: Convergence, stats: Mapping[str, np.ndarray], size: int) -> _Effort:
    """Divergences call for shorter steps, long trajectories for a metric with correlations, slow mixing for length."""
    accept = effort.target_accept
    if found.divergences:
        accept = max(accept, 0.95 if accept < 0.95 else 0.995)
    is_slow = bool(replace(found, divergences=0).faults)
    adaptation = "low_rank" if stats["n_steps"].mean() > 60 and size <= 500 else effort.adaptation
    return _Effort(max(1000, effort.tune), accept, effort.stride * (3 if is_slow else 1), adaptation)


def _failure(found: Convergence, attempts: int, advice: str) -> str:
    if not advice and found.r_hat > 1.1:
        advice = "The chains disagree: look for several modes, or for parameters that the data and priors leave free."
    elif not advice and found.divergences:
        advice = "Try tighter priors, above all on the scales, or fewer terms."
    advice = advice or "Ask for more draws, or try tighter priors or fewer terms."
    tries = f"after {attempts} attempts" if attempts > 1 else "after a long run"
    return unreliable(f"NUTS failed its diagnostics {tries}", found.faults, advice)


def _sample(
    sampler: Any, effort: _Effort, length: int, seed: int, label: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One run, as draws x coordinates, and its statistics."""
    steps, done = length * effort.stride, [0]

    def count(chains: Sequence[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    # The chains already fill the cores, and BLAS threads within each would only fight over them.
    with one_thread(), progress(label, CHAINS * (effort.tune + steps)) as report:
        running = nutpie.sample(
            sampler,
            draws=steps,
            tune=effort.tune,
            chains=CHAINS,
            seed=seed,
            adaptation=effort.adaptation,
            target_accept=effort.target_accept,
            blocking=False,
            progress_bar=False,
            progress_callback=count,
            return_raw_trace=True,
        )
        trace = _wait(running, lambda: report(done[0]))
    draws, statistics = trace.get_arrow_trace()

    def column(batches: Sequence[Any], name: str) -> np.ndarray:
        import pyarrow

        parts = [pyarrow.array(batch.column(name))[effort.tune :] for batch in batches]
        flat = [(part.flatten() if name == "point" else part).to_numpy(zero_copy_only=False) for part in parts]
        return np.concatenate(flat).reshape(CHAINS * length, effort.stride, -1)

    stats = {ours: column(statistics, theirs)[:, -1, 0] for theirs, ours in NUTPIE_STATISTICS.items()}
    stats["diverging"] = column(statistics, "diverging").any(axis=(1, 2))  # Thinning must hide none.
    stats |= {name: stats[name].astype(np.int64) for name in ("tree_depth", "n_steps")}
    return column(draws, "point")[:, -1], stats


def _wait(running: Any, tick: Callable[[], None]) -> Any:
    """nutpie's own wait answers Ctrl-C with the draws so far, which would pass for a whole run."""
    try:
        while True:
            try:
                return running.wait(timeout=0.1)
            except TimeoutError:
                tick()
    except RuntimeError as error:
        if "initialization" not in str(error).lower():
            raise
        raise PosterityError(
            "NUTS found no starting point at which the model has a finite density and gradient. Check that the priors "
            "and the likelihood allow the observed values; model.debug() names the term."
        ) from None
    except BaseException:
        running.cancel()
        raise
