"""The full posterior of a Gaussian density or a generative classifier."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import polygamma

from ...models.generative import GenerativeSetup
from ...models.simplex import log_beta
from ...tables.rows import Rows
from ...tables.scatter import diagonals
from ...tables.table import Table
from ..posterior import Draws, Evidence
from . import marginals
from .closed import ClosedForm
from .parameters import Conjugate

# Wide covariance matrices get fewer draws, so that each array of them stays near 100 MB.
DRAWN_VALUES, LEAST_DRAWS = 12_000_000, 8


def affordable_draws(values: int) -> int:
    """How many draws to make at most, when each holds some number of values."""
    return max(LEAST_DRAWS, DRAWN_VALUES // max(values, 1) // 4 * 4)


class ExactPosterior(ClosedForm):
    method = left_out_method = "exact"

    def __init__(self, setup: GenerativeSetup) -> None:
        super().__init__(setup, Conjugate.prior(setup).after(), None)
        families = ["Normal-Wishart"] * bool(setup.features.numbers) + ["Dirichlet"] * bool(self.found.dirichlets)
        self.route = f"Exact: the {' and '.join(families)} posterior in closed form."
        self.waic_method = "from the draws" if setup.features.outcome else "exact"
        sizes = [self.belief.scatter.size, self.belief.means.size, sum(each.size for each in setup.tally.levels)]
        self.most_draws = affordable_draws(max(sizes))

    def on(self, setup: GenerativeSetup) -> "ExactPosterior":
        return ExactPosterior(setup)

    def estimates(self) -> pd.Series:
        return self._estimates

    def summary(self, prob: float) -> pd.DataFrame:
        return self._summary((1 - prob) / 2).set_axis(["mean", "sd", "lower", "upper"], axis=1)

    def covariances(self) -> np.ndarray:
        belief = self.belief
        if belief.knows_covariance:
            return belief.scatter
        with np.errstate(divide="ignore", invalid="ignore"):
            return belief.scatter / np.maximum(belief.dof - belief.size - 1, 0)[:, None, None, None]

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return self.found.draw(min(count, self.most_draws or count), rng)

    def evidence(self) -> Evidence:
        is_joint = self.setup.features.outcome is not None
        return Evidence(self._log_evidence + self.log_jacobian(), "exact", is_joint=is_joint, scope=self.scope)

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        if self.setup.features.outcome:
            return super().waic(rows, draws)
        self.log_jacobian()
        return np.concatenate(list(rows.map(self._exact_waic)))

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        near, far = self.found.draw(count // 2, rng), self.found.widened(9).draw(count - count // 2, rng)
        values = {name: np.concatenate([each, far.values[name]]) for name, each in near.values.items()}
        points, jacobian = replace(near, values=values, chains=1), self.setup.tally.log_jacobian
        return points, self.found.log_density(points) + self._log_evidence + (jacobian if np.isfinite(jacobian) else 0)

    @cached_property
    def _estimates(self) -> pd.Series:
        return self._summary(None)[0].rename(None)

    @cached_property
    def _log_evidence(self) -> float:
        prior = Conjugate.prior(self.setup)
        tables = sum(log_beta(each) - log_beta(prior.dirichlets[name]) for name, each in self.found.dirichlets.items())
        return prior.belief.evidence(self.setup.tally.scatter) + tables

    def _summary(self, tail: float | None) -> pd.DataFrame:
        belief, dims = self.belief, self.setup.dims
        parts = {name: marginals.of_probabilities(each, tail) for name, each in self.found.dirichlets.items()}
        if "mean" in dims:
            origins = np.multiply.outer([1, 0, 1, 1], self.setup.features.origin)[:, None]
            parts["mean"] = marginals.of_means(belief, tail or 0.25) + origins
        if "sd" in dims:
            parts["sd"] = marginals.of_sds(belief, tail or 0.25)
        if "corr" in dims and len(self.pairs[0]):
            first, second = self.pairs
            roots = np.sqrt(diagonals(belief.scatter))
            centres = belief.scatter[:, 0, first, second] / roots[:, first] / roots[:, second]
            groups = zip(centres, belief.dof - belief.size + 2, strict=True)
            parts["corr"] = np.stack([marginals.of_correlations(*group, tail or 0.25) for group in groups], axis=1)
        return self.labelled({name: parts[name][: 4 if tail else 1] for name in dims if name in parts})

    def _exact_waic(self, table: Table) -> np.ndarray:
        """Given the precision a row's distance is noncentral chi-squared, about a multiple of a chi-squared."""
        features, belief = self.setup.features, self.belief
        size, spread, dof = belief.size, 1 / belief.mean_rows[0], belief.dof[0]
        terms = features.log_jacobian(table)
        for rows, x in features.blocks(table):
            q = ((belief.whitening[0, 0] @ (x - belief.means.T)) ** 2).sum(axis=0)
            if belief.knows_covariance:
                variance = spread * q
            else:
                of_volume = polygamma(1, (dof - np.arange(size)) / 2).sum() / 4
                variance = of_volume + q * (dof * (spread + q / 2) - 1)
            terms[rows] += self.scorer.log_joint(x)[0] - variance - size * spread**2 / 2
        return terms
