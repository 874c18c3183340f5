"""Prior sensitivity by power scaling (Kallioinen, Paananen, Bürkner and Vehtari), as in ArviZ's `psense`.

The figure is the same, and the tests hold it to ArviZ's. ArviZ takes a finite difference of two importance-weighted
posteriors, one parameter at a time, on a DataTree. Here the derivative is in closed form for all parameters at once,
which is what lets every check include it. It also takes off the sampling noise, which over hundreds of parameters
would raise an alarm by itself.
"""

import numpy as np

from ...models.base import Model
from ...tables.errors import NotAvailable
from ..fit import Fit
from ..marginals import named_columns
from ..posterior import Draws
from .common import affordable_rows, evenly, series
from .findings import Finding
from .influence import log_likelihoods

NAME = "prior sensitivity"
THRESHOLD = 0.05  # ArviZ's, for priors that the user states.
DEFAULT_THRESHOLD = 0.08  # On few rows even the weak defaults have a slight say, and that is their job.
CLASS_THRESHOLD = 0.15  # Well-predicted labels say less about the size of a slope; separated ones score above 0.2.
_BLIND = 1.0  # Under a limit this high, passing would mean nothing.
_BLOCK_VALUES = 2**18
_MOST_PARAMETERS = 2000


def sensitivity(values: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """For each row of draws, the cumulative Jensen-Shannon distance that it moves per doubling of a density's power.

    Raising the power by e moves the CDF P by e g, with g the running sum of the centred log density over the number of
    draws, and the distance is then e sqrt(∫ g² / P / (8 ln 2 ∫ P)). The part of g² that is sampling noise is taken off.
    """
    count, order = values.shape[1], np.argsort(values, axis=1)
    widths, below = np.diff(np.take_along_axis(values, order, axis=1)), np.arange(1, count) / count
    moves = np.cumsum((log_density - log_density.mean())[order], axis=1)[:, :-1] / count
    squares = widths * (moves**2 - log_density.var() * below * (1 - below) / count)
    sides = [squares @ (1 / side) / np.maximum(widths @ side, 1e-300) for side in (below, 1 - below)]
    return np.sqrt(np.maximum(np.max(sides, axis=0), 0) * np.log(2) / 8)


def _in_blocks(values: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    step = max(1, _BLOCK_VALUES // len(log_density))
    return np.concatenate([sensitivity(values[at : at + step], log_density) for at in range(0, len(values), step)])


def prior_sensitivity(fit: Fit, draws: Draws) -> Finding:
    if len(draws) < 100:
        raise NotAvailable(f"Power scaling needs a hundred posterior draws or more, and this fit has {len(draws)}.")
    posterior = fit.posterior
    log_prior = posterior.log_top_prior(draws)
    if not np.isfinite(log_prior).all():
        raise NotAvailable("The prior density is not finite at every draw, so it cannot be power-scaled.")
    names, values, threshold = _parameters(fit, draws)
    prior = _in_blocks(values, log_prior)
    is_separated = prior.max() > THRESHOLD and "w" in draws.values and _is_separated(fit)
    threshold = THRESHOLD if is_separated else threshold
    # Among many parameters and few draws, chance alone reaches about this far.
    threshold = max(threshold, round(0.6 * float(log_prior.std()) / len(draws) ** 0.5, 2))
    if threshold > _BLIND:  # Then the noise is measured, as the score of a prior unrelated to the draws.
        shuffled = fit.request.rng("prior sensitivity").permuted(np.tile(log_prior, (3, 1)), axis=1)
        threshold = max(threshold, round(1.25 * float(max(_in_blocks(values, each).max() for each in shuffled)), 2))
        if prior.max() <= threshold:
            raise NotAvailable(
                f"With {posterior.parameter_count:,} parameters, the sampling noise of {len(draws):,} draws would hide "
                "any sensitivity to the priors."
            )
    order = np.argsort(-prior, kind="stable")
    flagged, order, top = [names[at] for at in order if prior[at] > threshold], order[:12], order[0]
    likelihood = _likelihood_sensitivity(fit, draws, values[order]) if flagged else np.full(len(order), np.nan)
    data = {"names": [names[at] for at in order], "prior": prior[order], "likelihood": likelihood}
    data["threshold"] = threshold
    figures = f"power-scaling sensitivity {prior[top]:.2f}, where the limit is {threshold:g}"
    if not flagged:
        message = f"Stronger or weaker priors would change little. {names[top]} comes nearest to mattering ({figures})."
        return Finding(NAME, "pass", message, data=data)
    message = f"What the fit says of {series(flagged)} is prior-driven ({figures})."
    remedy = f"State a prior that you can defend for {names[top]}, and report how the answer changes with it."
    if is_separated:
        message += " The classes are separated, so the data set no upper limit on the slopes."
        remedy = f"Trust the labels more than the size of the coefficients. {remedy}"
    elif likelihood[0] > THRESHOLD:
        message += (
            f" The data pull against the prior (likelihood sensitivity {likelihood[0]:.2f}): a prior-data conflict."
        )
        remedy = f"Check the centre, scale and units of the priors, starting with {names[top]}, and widen any in doubt."
    elif likelihood[0] <= THRESHOLD:
        message += f" The data hardly move it (likelihood sensitivity {likelihood[0]:.2f})."
    return Finding(NAME, "warning", message, remedy, data)


def _parameters(fit: Fit, draws: Draws) -> tuple[list[str], np.ndarray, float]:
    """The names and draws of the parameters to judge, and the threshold for them.

    In a catalog model those are the coefficients or means, and whatever else has a prior from the user. Data often
    say little about the rest, such as nu or the sd of three groups, and any harm in that shows in the coefficients.
    """
    settings = fit.model.settings() if isinstance(fit.model, Model) else None
    given = settings or {}
    is_default = settings is not None and not given.keys() & {"priors", "alpha", "concentration"}
    stated = {"w", "mean", *given.get("priors", ()), *(["sigma"] if "beta" in given else [])}
    judges_all = settings is None or not (is_default or "w" in draws.values)
    shown, found = fit.posterior.estimates().index, {}
    for variable in draws.values:
        if not judges_all and not any(name.partition("[")[0] == variable for name in stated):
            continue
        columns = named_columns(draws, variable)
        if settings is not None and variable == "w":  # The coefficients lead the estimates.
            columns = dict(zip(shown, columns.values(), strict=False))
        for name, column in columns.items():
            if (judges_all or stated & {variable, name}) and np.isfinite(column).all():
                found[name] = column
    names = ([name for name in found if name in shown] or list(found))[:_MOST_PARAMETERS]
    if not names:
        raise NotAvailable("This model has no coefficient, and no prior of yours, to judge.")
    default = CLASS_THRESHOLD if fit.posterior.target.classes else DEFAULT_THRESHOLD
    return names, np.array([found[name] for name in names], float), default if is_default else THRESHOLD


def _likelihood_sensitivity(fit: Fit, draws: Draws, values: np.ndarray) -> np.ndarray:
    """Unknown unless every row can be afforded: the likelihood of a sample peaks elsewhere than that of them all."""
    table = fit.sampled_rows
    if min(len(table), affordable_rows(fit, min(len(draws), 1000))) < fit.rows_used or not fit.posterior.is_pointwise:
        return np.full(len(values), np.nan)
    total = np.sum([block.sum(axis=1) for block in log_likelihoods(fit.posterior, table, draws.thinned(1000))], axis=0)
    return sensitivity(evenly(values.T, 1000).T, total)


def _is_separated(fit: Fit) -> bool:
    """Whether the fit gives every row its own label."""
    if fit.posterior.target.kind != "class":
        return False
    table = fit.sampled_rows
    return bool((fit.posterior.scores(table) > np.log(0.5)).all())
