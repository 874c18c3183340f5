"""The posterior of a model whose likelihood is read from its PyMC graph."""

import math
from abc import ABC
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, PosterityError
from ...tables.table import Table
from ..classes import ClassPredictive
from ..density import DensityPredictive
from ..distributions import Distribution, log_sum_exp
from ..posterior import Draws, Target
from ..predictive import NumericPredictive, Predictive
from ..sampling.outcome import OutcomePosterior
from .graphs import Values
from .layout import Layout, tie_breaks, training_positions
from .likelihood import VALUE
from .observed import Observed
from .predictive import curve_over, mixture_over, spread_picks

_PREDICTIVE_DRAWS = 2000
_BLOCK_ROWS = 256
_PART_MASS = ("CensoredRV", "_HurdleRV")


class GraphPosterior(OutcomePosterior, ABC):
    """A subclass calls `describe` or `lacks`, and then `take`."""

    setup: Any = None
    layout: Layout
    training: Table | None = None

    def __getstate__(self) -> Any:
        """A PyMC graph holds closures, which only cloudpickle can write."""
        return cloudpickle.dumps(super().__getstate__())

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def describe(self, observed: Observed, layout: Layout, training: Table | None, some: Values) -> None:
        """Settle what the scores are about. `some` are a few draws."""
        self._observed, self.layout, self.training, self.predictors = observed, layout, training, layout.predictors
        likelihood = observed.likelihood
        count = likelihood.class_count({**some, **observed.at_training(slice(None))})
        if count:
            self.target = Target("class", layout.names, layout.classes or tuple(range(count)))
        elif observed.values.ndim > 1:
            self.target = Target("mass" if likelihood.is_discrete else "density", layout.names)
        else:
            self.target = Target("numeric", layout.names, is_count=likelihood.is_discrete)
        if likelihood.family in _PART_MASS and not likelihood.is_discrete:
            self.comparison_notes = (
                "A censored or hurdle likelihood scores some rows by a probability and the rest by a density. It can "
                "be ranked only against models that treat the same rows in the same way.",
            )

    def lacks(self, reason: str, names: tuple[str, ...]) -> None:
        """For a model whose rows cannot be scored one by one."""
        self._lack, self.is_pointwise, self.target = reason, False, Target("density", names)

    @property
    def y(self) -> Observed:
        if not self.is_pointwise:
            raise NotAvailable(self._lack)
        return self._observed

    def inputs(self, table: Table, draws: Draws, values: np.ndarray) -> dict[str, np.ndarray]:
        """All that a separable likelihood takes, at complete rows."""
        data = self.y.at_training(self.positions(table)) if self.y.obstacle else self.layout.data(table)
        return draws.values | self.y.at_new(data, values)

    def positions(self, table: Table) -> np.ndarray:
        """Where some of the training rows stand among them. Other rows are refused, with the reason."""
        if (found := training_positions(self.training, table, self.predictors)) is None:
            raise NotAvailable(f"This model cannot be taken to new rows, because {self.y.obstacle}.")
        return found

    def new_rows(self, new: Any) -> Table:
        if self.y.obstacle and not isinstance(new, Table):
            raise NotAvailable(f"This model cannot be taken to new rows, because {self.y.obstacle}.")
        return self.layout.new_rows(new)

    def observed(self, table: Table) -> Any:
        return self.layout.observed(table) if self.y else None

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        likelihood, values = self.y.likelihood, self._modelled(table)
        found = self._on(table, draws, values, lambda given, _: likelihood.log_density(given))
        if likelihood.is_discrete:
            found = np.where((values == np.floor(values)).reshape(len(table), -1).all(axis=1), found, -np.inf)
        return found + self.layout.response.log_jacobian(self.observed(table)) if self._is_transformed else found

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        likelihood = self.y.likelihood
        found = self._on(table, draws, self._blank(len(table)), lambda given, n: likelihood.sample(given, n, rng))
        return found.reshape(*found.shape[:2], -1) if found.ndim > 2 else self.layout.response.inverse(found)

    def scores(self, table: Table) -> np.ndarray:
        draws, step = self._predictive_draws, 4 * _BLOCK_ROWS
        blocks = (self.log_likelihood(table.take(slice(at, at + step)), draws) for at in range(0, len(table), step))
        return np.concatenate([log_sum_exp(each) - math.log(len(draws)) for each in blocks])

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        likelihood, values = self.y.likelihood, self._modelled(table)
        if self.target.kind == "class":
            return {"log_proba": self._on(table, draws, values, lambda given, _: likelihood.log_proba(given))}
        if self.target.kind != "numeric":
            return {}
        rng = np.random.default_rng(0)

        def compute(given: Values, count: int) -> np.ndarray:
            # Where there is no formula, one new observation for each draw stands in, without bias.
            below, (mean, variance) = likelihood.cdf(given), likelihood.moments(given)
            if below is None or mean is None or variance is None:
                new = likelihood.sample(given, count, rng)
                below = np.clip(new <= given[VALUE], 1e-4, 1 - 1e-4) if below is None else below
                mean = new if mean is None else mean
                variance = (new - mean) ** 2 if variance is None else variance
            if likelihood.family in ("t", "cauchy"):
                mean = likelihood.parameters(given)[-2]
            mass = np.exp(likelihood.log_density(given)) if likelihood.is_discrete else 0.0
            return np.stack(np.broadcast_arrays(below, mass, mean, variance), axis=-1)

        below, mass, mean, variance = np.moveaxis(self._on(table, draws, values, compute), -1, 0)
        # A count's PIT is spread evenly over its own step of the CDF.
        pit = np.clip(below - mass * tie_breaks(table), 0, 1)
        return {"pit": pit if self.layout.response.increasing else 1 - pit, "mean": mean, "variance": variance}

    def predict(self, table: Table, noise: bool, seed: int) -> Predictive:
        if self.y.values.ndim > 1:
            return self._joint(table, seed)
        table = self.layout.select(table)
        known, outside = ~table.frame.isna().to_numpy().any(axis=1), np.zeros(len(table), dtype=bool)
        for each in self.predictors:
            values = each.values(table, {})
            if each.levels is None:
                outside |= (values < each.low) | (values > each.high)
        if self.y.obstacle:
            self.positions(table)
        if len(table) and not known.any():
            raise PosterityError(f"Every row of {table.name} lacks an input that the model needs. Fill some in.")
        # A row with a gap borrows a complete row's inputs, and its results are then blanked.
        filled = table if known.all() else table.take(np.where(known, np.arange(len(table)), known.argmax()))
        if self.target.kind == "class":
            log_proba, classes = self._log_proba(filled, known), self.target.classes
            return ClassPredictive(table.frame.index, outside, classes, log_proba, shares=self._shares)
        if not self.y.is_separable:
            raise NotAvailable(f"This model gives no predictions, because {self.y.obstacle}.")
        return self._numeric(table.frame.index, outside, filled, known, noise, seed)

    def _joint(self, table: Table, seed: int) -> DensityPredictive:
        """Several values a row, with one distribution for all rows. A row with a gap has no score."""
        y, draws = self.y, self._predictive_draws
        if y.data or y.obstacle:
            raise NotAvailable(
                f"{y.name!r} has several values a row that depend on predictors, and such predictions are for one. "
                "Simulate them with pm.sample_posterior_predictive(fit.idata)."
            )

        def score(values: np.ndarray) -> np.ndarray:
            found = np.full(len(values), np.nan)
            complete = np.flatnonzero(~np.isnan(values).any(axis=1))
            for rows in (complete[at : at + _BLOCK_ROWS] for at in range(0, len(complete), _BLOCK_ROWS)):
                each = y.likelihood.log_density(
                    draws.values | y.at_new({}, values[rows].reshape(-1, *y.values.shape[1:]))
                )
                found[rows] = log_sum_exp(each) - math.log(len(each))
            return found

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            given = draws.values | y.at_new({}, self._blank(-(-count // len(draws))))
            return rng.permutation(y.likelihood.sample(given, len(draws), rng).reshape(-1, y.values[0].size))[:count]

        values = self.observed(self.layout.select(table) if self.setup else table.select(self.target.names))
        seen = y.values.reshape(len(y.values), -1)
        outside = ((values < seen.min(axis=0)) | (values > seen.max(axis=0))).any(axis=1)
        return DensityPredictive(table.frame.index, outside, self.target.names, values, score, draw, seed)

    def _log_proba(self, table: Table, known: np.ndarray) -> np.ndarray:
        draws, found = self._predictive_draws, np.empty((len(table), len(self.target.classes)))
        for start in range(0, len(table), _BLOCK_ROWS):
            part = table.take(rows := slice(start, start + _BLOCK_ROWS))
            each = self._on(part, draws, self._blank(len(part)), lambda given, _: self.y.likelihood.log_proba(given))
            found[rows] = log_sum_exp(each) - math.log(len(draws))
        return np.where(known[:, None], found, np.nan)

    def _numeric(
        self, index: pd.Index, outside: np.ndarray, table: Table, known: np.ndarray, noise: bool, seed: int
    ) -> NumericPredictive:
        draws, likelihood = self._predictive_draws, self.y.likelihood

        def block(rows: slice, draws: Draws = draws) -> Distribution:
            given = self.inputs(table.take(rows), draws, self._blank(len(known[rows])))
            if noise:
                return mixture_over(likelihood, given, len(draws), seed, known[rows])
            if (curve := curve_over(likelihood, given, len(draws), known[rows])) is None:
                raise NotAvailable(f"PyMC has no formula for the mean of {self.y.name!r}. Predict with noise=True.")
            return curve

        def joint_sample(count: int, rng: np.random.Generator) -> np.ndarray:
            picks = spread_picks(len(self.draws), count, rng)
            some = Draws({name: each[picks] for name, each in self.draws.values.items()}, draws.dims, draws.coords)
            if not noise:
                return block(slice(None), some).values  # type: ignore[attr-defined]
            given = self.inputs(table, some, self._blank(len(table)))
            return np.where(known, likelihood.sample(given, count, rng), np.nan)

        return NumericPredictive(index, outside, block, 2**16 // _BLOCK_ROWS, self.layout.response, seed, joint_sample)

    @property
    def _predictive_draws(self) -> Draws:
        return self.draws.thinned(_PREDICTIVE_DRAWS)

    @property
    def _shares(self) -> np.ndarray:
        """Of the classes among the training rows."""
        if (outcome := getattr(getattr(self.setup, "design", None), "outcome", None)) is not None:
            return np.array(outcome.means)
        return np.bincount(self.y.values.astype(int), minlength=len(self.target.classes)) / len(self.y.values)

    @property
    def _is_transformed(self) -> bool:
        return bool(self.layout.response.steps)

    def _modelled(self, table: Table) -> np.ndarray:
        """The observations as the PyMC model sees them."""
        values = self.layout.response.forward(self.observed_array(table))
        return values.reshape(len(table), *self.y.values.shape[1:])

    def _blank(self, count: int) -> np.ndarray:
        return np.repeat(self.y.values[:1], count, axis=0)

    def _on(
        self, table: Table, draws: Draws, values: np.ndarray, compute: Callable[[Values, int], np.ndarray]
    ) -> np.ndarray:
        if not self.y.is_separable:
            return self.y.through_whole(compute, draws.values, self.positions(table), values)
        found = compute(self.inputs(table, draws, values), len(draws))
        return found if len(found) == len(draws) else np.repeat(found, len(draws), axis=0)
