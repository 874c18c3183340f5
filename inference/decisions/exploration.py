"""Thompson sampling: take each option as often as the posterior thinks that it is the best."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, check_count, listed
from ...tables.read import as_table
from ...tables.survey import Label
from ...tables.table import Table
from ..classes import NO_PROBABILITIES, label_positions
from ..distributions import log_sum_exp
from ..fit import Fit
from ..fitting import checked_request


@dataclass(frozen=True, eq=False, repr=False)
class Choices:
    """`table` holds the options, each with its `probability_best` and the `times_chosen`.

    `positions` are the options to take, in turn, as row positions in it.
    """

    table: pd.DataFrame
    positions: np.ndarray

    @property
    def chosen(self) -> pd.DataFrame:
        """The options to take, a row for each turn."""
        return self.table.iloc[self.positions, :-2]

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str | None:
        return self.table._repr_html_()


def thompson(
    fit: Fit, options: Any, n: int = 1, *, success: Label | None = None, minimize: bool = False, seed: int | None = None
) -> Choices:
    """Choose among options by drawing parameters from the posterior and taking the option that is best under them.

    Args:
        fit: A Bayesian fit of the reward: a regression, a classifier, or a `Categorical` of options and outcomes.
        options: A row of inputs for each option.
        n: How many choices to make, each from a draw of its own.
        success: Where the outcome is a class, the one whose probability is the reward. For 0/1 or booleans it is 1.
        minimize: Whether the smallest response is the best.
        seed: Repeats the choices. Without one, every call chooses afresh.
    """
    if not isinstance(fit, Fit):
        raise PosterityError(f"po.thompson takes a fit and its options, not {type(fit).__name__}.")
    n = check_count("n", n)
    if fit.posterior.target.kind == "labels":
        raise NotAvailable(NO_PROBABILITIES)
    if fit.method in ("ml", "map"):
        raise NotAvailable("A point estimate has no uncertainty, so it would never explore. Fit with method='auto'.")
    table, rng = as_table(options), np.random.default_rng(checked_request("auto", n, seed).seed)
    if not len(table):
        raise PosterityError("There are no options to choose from. Give a row for each.")
    limits.require(
        len(table) * max(n, fit.request.draws), limits.DRAWN_VALUES, "rewards to draw", "Offer fewer options."
    )
    rewards = _rewards(fit, table, success, max(n, fit.request.draws), rng) * (-1 if minimize else 1)
    if (unknown := np.flatnonzero(np.isnan(rewards).any(axis=0))).size:
        raise PosterityError(f"The option in {table.where(unknown[0])} lacks an input. Fill it in, or leave it out.")
    # Equal options share their wins.
    order = np.where(rewards == rewards.max(axis=1, keepdims=True), rng.random(rewards.shape), -1)
    winners = order.argmax(axis=1)
    positions = rng.choice(winners, n, replace=n > len(winners))
    shares, counts = (np.bincount(each, minlength=len(table)) for each in (winners, positions))
    results = pd.DataFrame({"probability_best": shares / len(winners), "times_chosen": counts}, index=table.frame.index)
    return Choices(pd.concat([table.frame, results], axis=1), positions)


def _rewards(fit: Fit, table: Table, success: Label | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws x options. The options of one draw share its parameters."""
    posterior, target = fit.posterior, fit.posterior.target
    if target.kind == "numeric":
        if success is not None:
            raise PosterityError("success names a class, and this response is a number. Leave it out.")
        return fit.predict(table, noise=False).sample(count, int(rng.integers(2**31)))
    if target.kind == "density":
        raise NotAvailable("A density has no reward to choose by. Fit a model with a response, as in 'reward ~ arm'.")
    inputs = {each.label: each for each in posterior.predictors}
    outcomes = [name for name in target.names if target.kind == "class" or name not in table.headers]
    if len(outcomes) != 1:
        raise PosterityError(f"The options must give all of {listed(target.names)} but the outcome.")
    (outcome,) = outcomes
    classes = target.classes or inputs.pop(outcome).levels or ()
    if success is None and set(classes) != {0, 1}:
        raise PosterityError(f"Say which of {listed(classes)} is the reward, as in success={classes[-1]!r}.")
    position = label_positions([classes[classes.index(1)] if success is None else success], classes)[0]
    rows = table.select(list(inputs), [name for name, each in inputs.items() if each.levels is not None])
    if (gaps := rows.frame.isna().any(axis=1).to_numpy()).any():
        return np.where(gaps, np.nan, 0.0)[None]
    draws = posterior.draw(min(count, posterior.most_draws or count), rng)

    def score(label: Label) -> np.ndarray:
        frame = rows.frame.assign(**{outcome: pd.Categorical([label] * len(rows))})
        try:
            return posterior.log_likelihood(replace(rows, frame=frame), draws)
        except KeyError:
            raise NotAvailable(f"The outcome {outcome} must be a column. Add it to the data and refit.") from None

    if target.kind == "class":
        return score(classes[position])
    joint = np.array([score(label) for label in classes])
    return joint[position] - log_sum_exp(joint)
