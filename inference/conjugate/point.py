"""Gaussian densities and generative classifiers at one point: maximum likelihood, or the posterior mode."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ...models.covariance_defaults import is_flat
from ...models.families import LOG_2PI
from ...models.generative import GenerativeSetup
from ...models.normal_wishart import NormalWishart
from ...tables.errors import NotAvailable, counted, listed
from ...tables.rows import Rows
from ...tables.scatter import Scatter, dependent, diagonals, pooled
from ...tables.survey import label_text
from ..posterior import Draws
from .closed import ClosedForm
from .parameters import Conjugate, gaussian_values, named


class PlugIn(ClosedForm):
    left_out_method = "exact, plug-in"

    def __init__(self, setup: GenerativeSetup, method: str) -> None:
        prior, size, mode_of = Conjugate.prior(setup), setup.prior.belief.size, setup.prior.mode_of
        found = (prior.flat() if method == "ml" else prior).after()
        # The mode of a Wishart divides Psi by nu - d - 1, and that of its inverse by nu + d + 1.
        offset = 0 if method == "ml" else (size + 1) * (1 if mode_of == "variance" else -1)
        if method == "ml" and not found.belief.knows_covariance:
            _require_identified(setup, found.belief)
        elif (found.belief.dof + offset <= 0).any():
            raise NotAvailable("With so few rows the precision's mode is zero. Use the default Bayesian fit.")
        super().__init__(setup, found, offset)
        self.method = method
        modes = "mean" if found.belief.knows_covariance else mode_of
        self.route = "Maximum likelihood, with variances divided by N."
        if method == "map":
            self.route = f"MAP: the marginal mode of the {modes}" + (
                ", and the mode of the log odds for probabilities." if found.dirichlets else "."
            )

    def on(self, setup: GenerativeSetup) -> "PlugIn":
        return PlugIn(setup, self.method)

    def covariances(self) -> np.ndarray:
        return self.belief.scatter / self.scorer.components.divisors(self.belief.dof)[:, None, None, None]

    def estimates(self) -> pd.Series:
        values, dims = self._point.values, self.setup.dims
        parts = {name: values[name] for name in dims if name in values and name != "corr"}
        if "sd" in parts and not self.setup.features.outcome:
            parts["variance"] = diagonals(self.covariances())
            if self.method == "ml":
                parts["unbiased_variance"] = diagonals(self.belief.scatter) / self._spare
        if "corr" in values and len(self.pairs[0]):
            parts["corr"] = values["corr"][..., self.pairs[0], self.pairs[1]]
        return self.labelled(parts)[0].rename(None)

    def summary(self, prob: float) -> pd.DataFrame:
        """Only the means have errors: for `ml` the classical t interval, and for `map` the Gaussian given the mode."""
        belief, estimates = self.belief, self.estimates()
        frame = pd.DataFrame({"mean": estimates, "sd": np.nan, "lower": np.nan, "upper": np.nan})
        if "mean" in self.setup.dims:
            variances, reach = diagonals(self.covariances()), ndtri((1 + prob) / 2)
            if self.method == "ml" and not belief.knows_covariance:
                variances, reach = diagonals(belief.scatter) / self._spare, stdtrit(self._spare, (1 + prob) / 2)
            sds, means = np.sqrt(variances / belief.mean_rows[:, None]), belief.means + self.setup.features.origin
            errors = self.labelled({"mean": np.array([sds, means - reach * sds, means + reach * sds])})
            start = len(self.target.classes)
            frame.iloc[start : start + len(errors), 1:] = errors.to_numpy()
        return frame

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return self._point

    def log_prior(self, draws: Draws) -> np.ndarray:
        raise NotAvailable("A point estimate has no posterior draws to weigh against the prior.")

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        raise NotAvailable("WAIC needs a posterior, and this fit is a point estimate.")

    def height(self) -> float:
        """For `ml`, the log likelihood of the numbers given their classes."""
        belief, data = self.belief, self.setup.tally.scatter
        point = NormalWishart(belief.means, np.full(len(belief.means), np.inf), self.covariances(), belief.dof)
        misfit = point.misfit(point.surprise(data), pooled(data.counts, len(belief.dof)))
        return misfit - 0.5 * data.counts.sum() * belief.means.shape[1] * LOG_2PI + self.log_jacobian()

    @property
    def _spare(self) -> np.ndarray:
        """The rows behind each covariance, less the means that were estimated from them, as a column."""
        counts = self.setup.tally.scatter.counts - (not self.belief.knows_mean)
        return pooled(counts, len(self.belief.dof))[:, None]

    @property
    def _point(self) -> Draws:
        values = {name: (each / each.sum(axis=-1, keepdims=True))[None] for name, each in self.found.dirichlets.items()}
        if self.setup.features.numbers:
            point = NormalWishart(self.belief.means, self.belief.mean_rows, self.covariances(), self.belief.dof)
            standard = point.rescaled(self.setup.prior.units)
            both = gaussian_values(self.setup, standard.means[None], standard.scatter[None], standard.scatter[None])
            values |= {"mean": (point.means + self.setup.features.origin)[None]}
            values |= {name: both[name] for name in ("sd", "corr") if name in both}
        return named(self.setup, values)


def _require_identified(setup: GenerativeSetup, belief: NormalWishart) -> None:
    features, counts = setup.features, setup.tally.scatter.counts
    flat = is_flat(Scatter(counts, belief.means, belief.scatter), features.ranges)
    for group, (blocks, rows) in enumerate(zip(belief.scatter, belief.dof, strict=True)):
        faulty = flat[group] if flat[group].any() or belief.size == 1 else dependent(blocks[0])
        if not faulty.any():
            continue
        names = listed(np.array(features.names)[faulty])
        cause = f"{names} does not vary" if flat[group].any() else f"{names} is a linear function of the other columns"
        if rows <= belief.size:
            cause = f"{counted(int(rows), 'row')} cannot fix the spread of {counted(belief.size, 'column')}"
        if features.outcome:
            label = label_text((features.outcome.levels or ())[group])
            cause += f" in the class {label!r}" if len(belief.dof) > 1 else " within the classes"
        raise NotAvailable(
            f"The maximum-likelihood fit is not identified, and its covariance is singular: {cause}. "
            "Use the default Bayesian fit, or method='map'."
        )
