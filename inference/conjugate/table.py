"""The posterior of a table of probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import polygamma, xlogy

from ...models.categorical import TableSetup, cells
from ...models.simplex import dirichlet_log_density, draw_dirichlet, log_beta
from ...tables.errors import NotAvailable
from ...tables.evaluation import labels_of
from ...tables.rows import Rows
from ...tables.table import Table
from ..classes import ClassPredictive
from ..posterior import Draws, Evidence, LeftOut, Posterior, Target, chains_for
from ..predictive import Predictive
from . import marginals
from .cell_predictive import CellPredictive
from .exact import affordable_draws


class TablePosterior(Posterior, ABC):
    """`counts` and `probabilities` have an axis for each of `names`, along which lie its `levels`."""

    setup: TableSetup

    def __init__(self, setup: TableSetup) -> None:
        self.setup, self.counts, labels = setup, setup.counts, setup.features.labels
        self.names = tuple((e.expression.argument if e.expression.function == "C" else e).label for e in labels)
        self.levels = tuple(each.levels or () for each in labels)
        self.target, self.predictors = Target("mass", self.names), setup.features.predictors
        self.parameter_count = setup.counts.size - 1

    @property
    @abstractmethod
    def probabilities(self) -> np.ndarray:
        """The posterior mean, or the point."""

    @property
    def concentration(self) -> np.ndarray:
        """The parameters of the posterior Dirichlet."""
        if self.setup.given:
            raise NotAvailable(f"Under the prior {self.setup.prior} the posterior is not a Dirichlet. Use its draws.")
        return self.counts + self.setup.prior.concentration.reshape(self.counts.shape)

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index([f"p[{cell}]" for cell in self.setup.coords["cell"]])

    def predict(self, table: Table, noise: bool, seed: int) -> Predictive:
        """One column gives its levels' probabilities for every row; several give the probability of each row's cell."""
        features, outside = self.setup.features, np.zeros(len(table), dtype=bool)
        if len(self.names) > 1:
            selected = features.select(table)
            codes = np.array([each.values(selected, features.states) for each in features.labels]).T
            return CellPredictive(table.frame.index, outside, self.names, self.levels, self.probabilities, codes, seed)
        with np.errstate(divide="ignore"):
            log_proba = np.broadcast_to(np.log(self.probabilities), (len(table), self.counts.size))
        return ClassPredictive(table.frame.index, outside, self.levels[0], log_proba, shares=self.probabilities)

    def observed(self, table: Table) -> Any:
        features = self.setup.features
        columns = [labels_of(each.expression, table, features.states) for each in features.labels]
        return columns[0] if len(columns) == 1 else pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def observed_array(self, table: Table) -> np.ndarray:
        return self._by_column(cells(self.setup.features, table))

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(draws.values["p"][:, cells(self.setup.features, table)])

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        below = draws.values["p"].cumsum(axis=1)
        return self._by_column(np.array([each.searchsorted(rng.random(len(table)) * each[-1]) for each in below]))

    def maximum_likelihood(self, rows: Rows) -> float:
        return float(xlogy(self.counts, self.counts / self.counts.sum()).sum())

    def priors(self) -> dict[str, str]:
        return {"p": str(self.setup.prior)}

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        if self.setup.given:
            return super().draw_prior(count, rng)
        return self.as_draws(draw_dirichlet(self.setup.prior.concentration, min(count, self.most_draws or count), rng))

    def log_prior(self, draws: Draws) -> np.ndarray:
        if self.setup.given:
            return super().log_prior(draws)
        return dirichlet_log_density(draws.values["p"], self.setup.prior.concentration)

    def as_draws(self, p: np.ndarray) -> Draws:
        return Draws({"p": p}, {"p": ["cell"]}, self.setup.coords, chains_for(len(p)))

    def _by_column(self, cell: np.ndarray) -> np.ndarray:
        return cell if len(self.names) == 1 else np.stack(np.unravel_index(cell, self.counts.shape), axis=-1)


class ClosedTable(TablePosterior):
    """The Dirichlet posterior, its mode, or the observed shares."""

    waic_method = "exact"

    def __init__(self, setup: TableSetup, method: str) -> None:
        super().__init__(setup)
        self.method, self.most_draws = method, affordable_draws(setup.counts.size)
        self.route = {
            "exact": "Exact: the Dirichlet posterior in closed form.",
            "map": "MAP: the mode of the probabilities.",
            "ml": "Maximum likelihood: the observed shares.",
        }[method]
        # Each cell's probability is in proportion to its count plus this, or to zero if that is less.
        self._extra = 0 if method == "ml" else setup.prior.concentration - (method == "map")
        self._weights = np.maximum(self.counts.ravel() + self._extra, 0)

    @property
    def probabilities(self) -> np.ndarray:
        return (self._weights / self._weights.sum()).reshape(self.counts.shape)

    def estimates(self) -> pd.Series:
        return pd.Series(self.probabilities.ravel(), self.index)

    def summary(self, prob: float) -> pd.DataFrame:
        values = np.full((4, self.counts.size), np.nan)
        values[0] = self.probabilities.ravel()
        if self.method == "exact":
            values = marginals.of_probabilities(self._weights, (1 - prob) / 2)
        return pd.DataFrame(values.T, self.index, ["mean", "sd", "lower", "upper"])

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        if self.method != "exact":
            return self.as_draws(self.probabilities.reshape(1, -1))
        return self.as_draws(draw_dirichlet(self._weights, min(count, self.most_draws or count), rng))

    def evidence(self) -> Evidence:
        if self.method != "exact":
            return super().evidence()
        return Evidence(log_beta(self._weights) - log_beta(self.setup.prior.concentration), "exact")

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        own = self._cells(rows) if part is None else cells(self.setup.features, part)
        weights, without = self._weights[own], np.maximum(self.counts.ravel() - 1 + self._extra, 0)[own]
        with np.errstate(divide="ignore"):
            scores = np.log(without / (self._weights.sum() - weights + without))
        method = "exact" if self.method == "exact" else "exact, plug-in"
        return LeftOut(scores, float(np.log(weights / self._weights.sum()).sum()), method)

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        if self.method != "exact":
            return super().waic(rows, draws)
        weights, total = self._weights, self._weights.sum()
        return (np.log(weights / total) - polygamma(1, weights) + polygamma(1, total))[self._cells(rows)]

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        if self.method != "exact":
            return super().certify(count, rng)
        p = np.concatenate([draw_dirichlet(1 + self._weights / wider, count // 2, rng) for wider in (1, 9)])
        return self.as_draws(p), dirichlet_log_density(p, self._weights) + self.evidence().value

    def updated(self, more: Rows) -> "ClosedTable":
        return ClosedTable(self.setup.extended(more), self.method)

    def state(self) -> dict[str, Any]:
        return {"method": self.method, "setup": self.setup.state()}

    def _cells(self, rows: Rows) -> np.ndarray:
        return np.concatenate(list(rows.map(partial(cells, self.setup.features))))
