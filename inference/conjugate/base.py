"""What every route to a Gaussian density or a generative classifier shares: its likelihood and its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ...models.generative import GenerativeSetup
from ...tables.errors import NotAvailable
from ...tables.evaluation import labels_of
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import ScaleMixture
from ..outliers import Typical
from ..posterior import Draws, LeftOut, Posterior, Target
from ..predictive import Predictive
from ..sampling.threads import one_thread
from ..softmax import exponentiate, picked
from .joint import HeldOut, Scorer
from .parameters import Conjugate, Parameters
from .predictions import predict_classes, predict_column, predict_density

MOST_CORRELATIONS = 2_000  # Past this many, estimates leave them to `covariance`.
_TYPICAL_ROWS = 10_000
_WAIC_DRAWS, _WAIC_LEAST_DRAWS, _WAIC_WORK = 1_000, 200, 1e9


class GenerativePosterior(Posterior, ABC):
    """`training` are the rows against which outlier thresholds are set, once one is asked for."""

    setup: GenerativeSetup
    scorer: Scorer
    training: Rows | None = None
    _last: Parameters | None = None

    def __init__(self, setup: GenerativeSetup) -> None:
        self.setup, features = setup, setup.features
        self.notes = setup.notes
        if features.outcome:
            self.target = Target("class", (features.outcome.label,), features.outcome.levels or ())
            self.predictors = features.predictors
        else:
            names = features.observed_names
            self.target = Target("numeric" if len(names) == 1 else "density", names)
        free_levels = sum(each.size - len(each) for each in setup.tally.levels)
        self.parameter_count = features.class_count - 1 + setup.prior.belief.parameter_count + free_levels

    def __getstate__(self) -> dict[str, Any]:
        """A posterior that travels to the chunks of a large source leaves that source behind."""
        training = self.training if self.training is not None and self.training.in_memory else None
        return vars(self) | {"training": training, "_last": None}

    @abstractmethod
    def held_out(self, table: Table, detail: bool = False) -> HeldOut:
        """Some of the training rows, each under the posterior of all the others."""

    @abstractmethod
    def column(self, noise: bool) -> ScaleMixture:
        """For a density of one column: the distribution of a new value, or of the mean, less the origin."""

    @cached_property
    def typical(self) -> Typical | None:
        if self.training is None:
            return None
        values = self.held_out(self.training.sample(_TYPICAL_ROWS)).of_features
        return Typical.of(values[~np.isnan(values)])

    def typical_state(self) -> dict[str, Any] | None:
        return {"lowest": self.typical.lowest, "count": self.typical.count} if self.typical else None

    def restore_typical(self, state: Mapping[str, Any] | None) -> None:
        self.typical = Typical(**state) if state else None

    def left_out_density(self, table: Table) -> np.ndarray:
        """ln p(x) of some training rows, each under the posterior of the others."""
        return self.held_out(table).of_features

    def predict(self, table: Table, noise: bool, seed: int) -> Predictive:
        features = self.setup.features
        if features.outcome:
            return predict_classes(features, self.scorer, table, seed, lambda: self.typical)
        at_rows = partial(predict_density, features, self.scorer, table, seed, lambda: self.typical)
        if len(features.numbers) > 1:
            return at_rows()
        return predict_column(features, self.column(noise), table, at_rows, seed, partial(self._new, len(table), noise))

    def observed(self, table: Table) -> Any:
        features = self.setup.features
        if features.outcome:
            return labels_of(features.outcome.expression, table, features.states)
        return features.observed(table)[:, 0] if len(features.numbers) == 1 else features.observed(table)

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        return self._own_terms(table, self._factored(draws), is_joint=not self.target.classes)

    def joint_log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        """Draws x rows of ln p(features, class)."""
        return self._own_terms(table, self._factored(draws), is_joint=True)

    @one_thread()
    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        features, parameters = self.setup.features, self._factored(draws)
        if features.outcome:
            classes = np.empty((len(draws), len(table)), dtype=int)
            for block, x in features.blocks(table):
                for part, rows, log_joint in parameters.log_joints(x, is_relative=True):
                    exponentiate(log_joint)
                    classes[:, block][part, rows] = picked(log_joint, rng)
            return classes
        noise = rng.standard_normal((len(draws), len(table), len(features.numbers)))
        values = features.origin + parameters.means + noise @ parameters.roots[:, 0, 0].mT
        for at, response in enumerate(features.responses):
            values[..., at] = response.inverse(values[..., at])
        return values[..., 0] if len(features.numbers) == 1 else values

    @one_thread()
    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        belief = self.setup.prior.belief
        # The cost of a row at a draw, in simple operations: a matrix product does about ten in the time of one.
        work = len(rows) * len(belief.means) * (4 + belief.means.shape[1] * (1 + belief.size / 10))
        if (count := min(_WAIC_DRAWS, int(_WAIC_WORK / work))) < _WAIC_LEAST_DRAWS:
            raise NotAvailable("WAIC would take a pass over the rows for every draw, to approximate LOO. Use LOO.")
        return super().waic(rows, lambda: draws().thinned(count))

    def maximum_likelihood(self, rows: Rows) -> float:
        if self.target.classes:
            raise NotAvailable(
                "A generative classifier maximises the likelihood of features and classes together, so it has no "
                "maximum of p(class | x) to set against other models'."
            )
        from .point import PlugIn

        return PlugIn(self.setup, "ml").height()

    def priors(self) -> dict[str, str]:
        return self.setup.describe()

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        if self.setup.given:
            return super().draw_prior(count, rng)
        return Conjugate.prior(self.setup).draw(min(count, self.most_draws or count), rng)

    def log_prior(self, draws: Draws) -> np.ndarray:
        return super().log_prior(draws) if self.setup.given else Conjugate.prior(self.setup).log_density(draws)

    def log_jacobian(self) -> float:
        """What moves a total log density from transformed columns to the columns themselves."""
        if not np.isfinite(self.setup.tally.log_jacobian):
            raise NotAvailable(
                "A transform is infinitely steep at an observed value, such as sqrt at 0, so there is no density "
                "there. Shift it, as in sqrt(x + 0.5)."
            )
        return self.setup.tally.log_jacobian

    @property
    def scope(self) -> tuple[str, ...]:
        """What a classifier's evidence is a density of."""
        features = self.setup.features
        return (*features.names, *(f"levels of {each.label}" for each in features.labels)) if features.outcome else ()

    def as_left_out(self, held: HeldOut, method: str) -> LeftOut:
        self.log_jacobian()
        if not self.target.classes:
            return LeftOut(held.of_features, held.fitted_features, method)
        return replace(LeftOut(held.of_class, held.fitted_class, method), log_proba=held.log_proba)

    def labelled(self, parts: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """A row for each reported quantity, from arrays that have any one axis before that of a PyMC variable.

        A name that is not a variable's has the dims of `sd`. For `corr`, pairs of columns take the place of the matrix.
        """
        setup, names = self.setup, []
        coords, dims = setup.coords, setup.dims
        for name in parts:
            axes = [coords[dim] for dim in dims.get(name) or dims["sd"]]
            if name == "corr":
                axes[-2:] = [[f"{axes[-1][a]}, {axes[-1][b]}" for a, b in zip(*self.pairs, strict=True)]]
            if name.startswith("p_"):
                axes[-1] = [f"{setup.features.labels[int(name[2:])].label}={level}" for level in axes[-1]]
            cells = axes[0] if len(axes) == 1 else [f"{a}, {b}" for a in axes[0] for b in axes[1]]
            names += [f"{'p' if name.startswith('p_') else name}[{cell}]" for cell in cells]
        return pd.DataFrame(np.hstack([each.reshape(len(each), -1) for each in parts.values()]).T, index=names)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """The pairs of columns whose correlations are reported."""
        groups, _, size, _ = self.setup.prior.belief.scatter.shape
        return np.triu_indices(size if groups * size * (size - 1) // 2 <= MOST_CORRELATIONS else 0, 1)

    def _factored(self, draws: Draws) -> Parameters:
        """Callers come back with the same draws for each block of rows, and factoring is most of the cost."""
        if self._last is None or self._last.draws is not draws:
            self._last = Parameters(self.setup, draws)
        return self._last

    @one_thread()
    def _own_terms(self, table: Table, parameters: Parameters, is_joint: bool) -> np.ndarray:
        features = self.setup.features
        classes, terms = features.classes(table), np.empty((len(parameters.draws), len(table)))
        for block, x in features.blocks(table):
            for part, rows, log_joint in parameters.log_joints(x, is_relative=not is_joint):
                own = log_joint[:, classes[block][rows], np.arange(log_joint.shape[2])]
                if not is_joint:
                    own -= exponentiate(log_joint)
                    own -= np.log(log_joint.sum(axis=1))
                terms[:, block][part, rows] = own
        if features.is_transformed:
            terms += features.log_jacobian(table)
        return terms

    def _new(self, rows: int, noise: bool, count: int, rng: np.random.Generator) -> np.ndarray:
        """count x rows of one column, where the rows of a sample share their parameters."""
        parameters = Parameters(self.setup, self.draw(count, rng))
        picks = np.arange(count) if len(parameters.draws) == count else rng.integers(len(parameters.draws), size=count)
        means, sds = (each.reshape(-1, 1)[picks] for each in (parameters.means, parameters.roots))
        return self.setup.features.origin[0] + means + noise * sds * rng.standard_normal((count, rows))
