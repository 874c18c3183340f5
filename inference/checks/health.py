"""Checks of the computation and of the design, which need no residuals."""

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, counted
from ..fit import Fit
from ..sampling.convergence import LEAST_ESS, MOST_R_HAT
from ..sampling.doubts import doubts_of
from ..sampling.psis import GOOD_K
from .axes import span
from .common import series
from .findings import Finding

LEAST_BFMI = 0.3
# A saved fit keeps its notes as text, so the note on a singular covariance is known by this phrase.
_UNDETERMINED = "The prior decides the rest"


def sampler(fit: Fit) -> Finding:
    """The engine's own doubts count too: they cover latent variables and approximations, which no summary shows."""
    summary = fit.summary()
    if "r_hat" in summary:
        finding = _chains(fit, summary)
    else:
        finding = Finding("sampler", "pass", f"No Markov chain ran, so none can have failed. {fit.posterior.route}")
    doubts = " ".join(doubts_of(fit.posterior))
    if doubts and finding.verdict == "pass":
        remedy = "Fit with method='auto'." if fit.method == "laplace" else "Try more draws or tighter priors."
        return Finding("sampler", "warning", doubts, remedy, finding.data)
    return finding


def _chains(fit: Fit, summary: pd.DataFrame) -> Finding:
    draws, stats = fit.draws, fit.draws.sample_stats
    r_hat, ess = summary["r_hat"].dropna(), summary.filter(regex="^ess").min(axis=1).dropna()
    problems, remedies = [], []
    divergences = int(np.sum(stats.get("diverging", 0)))
    # nutpie's name, then PyMC's. ArviZ's own diagnosis knows only the second.
    at_depth = stats.get("maxdepth_reached", stats.get("reached_max_treedepth"))
    too_deep = 0 if at_depth is None else int(at_depth.sum())
    if divergences:
        problems.append(f"{divergences:,} of {len(draws):,} draws diverged, so part of the posterior may be missed")
        remedies.append("Tighten the priors on scales, or write hierarchical effects in non-centred form.")
    if too_deep > 0.01 * len(draws):
        problems.append(f"{too_deep:,} of {len(draws):,} draws reached the maximum tree depth")
        remedies.append("Centre and scale the predictors, and remove terms that nearly repeat others.")
    if "energy" in stats and (bfmi := _bfmi(stats["energy"].reshape(draws.chains, -1))) < LEAST_BFMI:
        problems.append(f"a chain explores the energy poorly (E-BFMI {bfmi:.2f}, below {LEAST_BFMI})")
        remedies.append("Reparameterise heavy-tailed or hierarchical priors.")
    if ess.empty:
        problems.append(f"{counted(len(draws), 'draw')} cannot show whether the chains have settled")
    if r_hat.max() > MOST_R_HAT:
        problems.append(f"the chains disagree about {r_hat.idxmax()} (R-hat {r_hat.max():.3f})")
    if ess.min() < LEAST_ESS:
        problems.append(f"{ess.idxmin()} has only {ess.min():.0f} effective draws, where {LEAST_ESS} are needed")
    if r_hat.max() > 1.1:
        remedies.append(
            f"Look in fit.idata for several modes, or for a parameter that trades off with {r_hat.idxmax()}."
        )
    elif len(problems) > len(remedies):
        remedies.append(f"Fit again with draws={max(4000, 4 * len(draws))}.")
    data = {"r_hat": r_hat.max(), "ess": ess.min(), "divergences": divergences, "too_deep": too_deep}
    if problems:
        return Finding(
            "sampler", "warning", f"The draws are not reliable: {'; '.join(problems)}.", " ".join(remedies), data
        )
    agreement = "One chain gives no R-hat" if r_hat.empty else f"The chains agree (R-hat at most {r_hat.max():.3f})"
    message = f"{agreement}, with at least {ess.min():,.0f} effective draws"
    if "diverging" in stats:
        depth = f", no divergence and {counted(too_deep, 'draw')} at the maximum tree depth"
        message += " and no divergence" if at_depth is None else depth
    return Finding("sampler", "pass", f"{message}.", data=data)


def _bfmi(energy: np.ndarray) -> float:
    """The worst chain's."""
    from arviz_stats.base import array_stats

    return float(np.min(array_stats.bfmi(energy))) if energy.shape[1] > 1 else np.nan


def importance_sampling(fit: Fit) -> list[Finding]:
    """Only for leave-one-out results that are approximate."""
    pareto_k = fit.sampled_left_out.pareto_k
    if pareto_k is None:
        return []
    pareto_k = np.nan_to_num(pareto_k, nan=0.0, posinf=np.inf)
    bad = np.argsort(-pareto_k)[: np.count_nonzero(pareto_k > GOOD_K)]
    data = {"largest": float(pareto_k.max()), "unreliable": len(bad)}
    message = f"Leave-one-out results come from importance sampling, with Pareto k at most {pareto_k.max():.2f}."
    if len(bad):
        rows = series([fit.sampled_rows.where(row) for row in bad], most=3)
        message += f" It is above {GOOD_K} in {rows}, whose scores may be too good."
    if pareto_k.max() <= 1 and len(bad) <= max(2, 0.02 * len(pareto_k)):
        return [Finding("Pareto k", "pass", message, data=data)]
    return [Finding("Pareto k", "warning", message, "Compare models by k-fold validation instead of LOO.", data)]


def collinearity(fit: Fit) -> Finding:
    """Only exact dependence is an alarm: the intervals already allow for predictors that are merely correlated."""
    if redundancy := getattr(fit.posterior.setup, "redundancy", ""):
        message = f"The terms are collinear: {redundancy}. The prior alone divides the effect among them."
        remedy = "Remove the terms that repeat others, or add rows that tell them apart. Until then read no single one."
        return Finding("collinearity", "warning", message, remedy)
    if singular := " ".join(note for note in fit.posterior.notes if _UNDETERMINED in note):
        return Finding("collinearity", "warning", singular, "Remove the columns that repeat others, or add rows.")
    numeric = [each for each in fit.posterior.predictors if each.levels is None][:200]
    columns = {each.label: each.values(fit.sampled_rows, {}) for each in numeric}
    columns = {label: values for label, values in columns.items() if np.ptp(values) > 0}
    if len(columns) < 2 or len(fit.sampled_rows) <= len(columns):
        if hasattr(fit.posterior.setup, "redundancy"):
            return Finding("collinearity", "pass", "No term repeats the others.")
        raise NotAvailable("Variance inflation needs two numeric predictors, and more rows than predictors.")
    sizes, turns = np.linalg.eigh(np.corrcoef(list(columns.values())))
    inflation = turns**2 @ (1 / np.maximum(sizes, 1e-12))
    label = list(columns)[inflation.argmax()]
    message = (
        f"The largest variance inflation factor among the numeric predictors is {inflation.max():.3g}, for {label}."
    )
    if inflation.max() > 10:
        message += (
            " The others nearly determine it, so its own effect is hard to tell apart; its interval allows for that."
        )
    return Finding("collinearity", "pass", message, data={"label": label, "inflation": float(inflation.max())})


def notes(fit: Fit) -> list[Finding]:
    """Those that no other finding has given."""
    doubts = doubts_of(fit.posterior)
    others = [note for note in fit.posterior.notes if _UNDETERMINED not in note and note not in doubts]
    return [Finding("notes", "pass", " ".join(others))] if others else []


def training_range(fit: Fit) -> list[Finding]:
    numeric = [each for each in fit.posterior.predictors if each.levels is None]
    if not numeric:
        return []
    ranges = series(
        [f"{each.label} {span(each.low, each.high, each.high - each.low, each.is_date)}" for each in numeric], 8
    )
    message = (
        f"The data span {ranges}. These checks say nothing beyond that, where predictions are marked extrapolated."
    )
    labels, low, high = zip(*((each.label, each.low, each.high) for each in numeric), strict=True)
    remedy = "Look at .extrapolated before using a prediction."
    return [Finding("training range", "pass", message, remedy, {"labels": labels, "low": low, "high": high})]
