"""Leave-one-out and WAIC for a Gaussian linear model, without refitting and without draws.

At one node, row i's residual r and leverage h give p(t_i | the rest) = Normal(r / (1 - h); 0, 1 / (beta (1 - h))).
Dividing the node's posterior weight by that removes the row, so over the grid it is a harmonic mean. The basis and the
priors stay as the full data set them.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ...models.families import LOG_2PI
from ...models.linear import Summary
from ...tables.design import Design
from ...tables.errors import PosterityError
from ...tables.indexed import Matrix
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..posterior import LeftOut
from .gaussian_rows import left_out_details, log_likelihood_variance
from .marginal import Marginal, with_summary
from .mixture import WeightMixture
from .nodes import stacked


@dataclass(frozen=True, eq=False)
class _Scored:
    """A chunk's results, by column: score, then PIT, mean and sd if asked for; and the rows that need a refit."""

    results: np.ndarray
    fitted: float
    refits: list[tuple[int, int, np.ndarray, float]]  # Position, row number, [basis | t], ln Jacobian.


def leave_one_out(mixture: WeightMixture, rows: Rows, part: Table | None) -> LeftOut:
    score = partial(_score, mixture, part is not None)
    chunks = list(rows.map(score)) if part is None else [score(part)]
    if refits := [(chunk, *refit) for chunk in chunks for refit in chunk.refits]:
        design = mixture.marginal.setup.design
        split = list(rows.map(partial(_set_aside, design, np.array([refit[2] for refit in refits]))))
        rest, aside = reduce(Summary.merged, (s for s, _ in split)), np.vstack([a for _, a in split])
        for chunk, position, _, row, log_jacobian in refits:
            others = np.delete(aside, abs(aside - row).sum(axis=1).argmin(), axis=0)
            summary = rest.merged(Summary.of_matrix(design, others[:, :-1], others[:, -1]))
            chunk.results[:, position] = _refitted(mixture.marginal, summary, row)[: len(chunk.results)]
            chunk.results[0, position] += log_jacobian
    scores, *details = chunks[0].results if len(chunks) == 1 else np.hstack([chunk.results for chunk in chunks])
    return LeftOut(scores, sum(chunk.fitted for chunk in chunks), "exact", None, *details)


def waic_terms(mixture: WeightMixture, table: Table) -> np.ndarray:
    """Given the scales a row's error is Gaussian, so its log likelihood has a mean and variance in closed form."""
    setup = mixture.marginal.setup
    observed = setup.observed(table)
    targets, terms = setup.design.response.forward(observed), np.empty(len(table))
    for rows, matrix in setup.design.blocks(table):
        terms[rows] = mixture.by_rows(_waic_rows, matrix, targets[rows])[0][0]
    return terms + setup.design.response.log_jacobian(observed)


def _waic_rows(mixture: WeightMixture, matrix: Matrix, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means, variances = stacked([part.curve(matrix) for part in mixture.parts])
    squares, shares = mixture.beta * (t - means) ** 2, mixture.beta * variances
    spread = log_likelihood_variance(mixture.weights, mixture.beta, squares, shares)
    terms = _predictive_terms(mixture, squares, 1 + shares)
    totals = log_sum_exp(terms)
    return (totals - spread)[None], mixture.escapes(terms, totals)


def _predictive_terms(mixture: WeightMixture, squares: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    constants = mixture.log_weights + 0.5 * (np.log(mixture.beta) - LOG_2PI)
    return constants - 0.5 * (np.log(inflation) + squares / inflation)


def _score(mixture: WeightMixture, detail: bool, table: Table) -> _Scored:
    setup = mixture.marginal.setup
    observed = setup.observed(table)
    targets = setup.design.response.forward(observed)
    log_jacobian = np.broadcast_to(setup.design.response.log_jacobian(observed), len(table))
    results, fitted, refits = np.empty((4 if detail else 1, len(table))), float(log_jacobian.sum()), []
    for rows, matrix in setup.design.blocks(table):
        found, unsettled = mixture.by_rows(partial(_left_out_rows, detail), matrix, targets[rows])
        results[:, rows] = found[1:]
        fitted += float(found[0].sum())
        for row in unsettled:
            at = rows.start + row
            refits.append((at, table.numbers[at], np.append(matrix[[row]], targets[at]), log_jacobian[at]))
    results[0] += log_jacobian
    return _Scored(results, fitted, refits)


def _left_out_rows(
    detail: bool, mixture: WeightMixture, matrix: Matrix, t: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score when fitted and when left out; then, in `detail`, the PIT, mean and sd when left out."""
    beta = mixture.beta
    residual, slack = stacked([part.left_out(matrix, t) for part in mixture.parts])
    # Under a flat prior, a row that alone fixes a weight has no predictive density without itself.
    slack = np.maximum(slack, 1e-200)
    squares = beta * residual**2
    terms = mixture.log_weights - 0.5 * (np.log(beta) - LOG_2PI) + 0.5 * (squares / slack - np.log(slack))
    totals = log_sum_exp(terms)
    results = [
        log_sum_exp(_predictive_terms(mixture, squares, 2 - slack)),
        np.where(slack.max(axis=0) > 1e-200, -totals, -np.inf),
    ]
    if detail:
        results += left_out_details(np.exp(terms - totals), t, residual / slack, 1 / (beta * slack))
    return np.array(results), mixture.escapes(terms, totals)


def _set_aside(design: Design, numbers: np.ndarray, table: Table) -> tuple[Summary, np.ndarray]:
    """The summary of the rows without these numbers, and [basis | t] of the rows with them."""
    chosen = np.isin(table.numbers, numbers)
    aside = table.take(chosen)
    targets = design.response.forward(design.response.observed(aside, design.states))
    return Summary.of(design, table.take(~chosen)), np.column_stack([design.whole(aside), targets])


def _refitted(full: Marginal, summary: Summary, row: np.ndarray) -> list[float]:
    """A row whose removal moves the scales off the grid gets a grid of its own, and a ratio of evidences."""
    try:
        without = Marginal(with_summary(full.setup, summary))
        score = full.grid.log_integral - without.grid.log_integral
    except PosterityError:  # The other rows fit perfectly, or are too few: they leave this one no density.
        return [-np.inf, np.nan, np.nan, np.nan]
    predictive = WeightMixture.on_grid(without).predictive(row[None, :-1], noise=True)
    mean, variance = predictive.moments()
    return [score, predictive.cdf(row[-1:]).item(), mean.item(), np.sqrt(variance).item()]
