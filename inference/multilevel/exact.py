"""A `Multilevel` posterior by quadrature, and one at a single value of the variances."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from ...models.covariances import Values
from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ..linear.mixture import tail_index
from ..posterior import Draws, Evidence, Request
from ..sampling.laplace import find_mode
from .base import MultilevelPosterior, described
from .drawing import dense_draws, with_dense
from .grid import ScaleGrid
from .grouped import IMPROPER
from .marginal import Marginal
from .maximum import maximum
from .nodes import Nodes

_COLUMNS = ["mean", "sd", "lower", "upper"]
_ROUTES = {
    "ml": "Maximum likelihood, with the group effects integrated out.",
    "map": "MAP: the weights in closed form, at the marginal mode of the variances.",
    "evidence": "Evidence maximum: the weights in closed form, at the variances that maximise the evidence.",
}


class GridPosterior(MultilevelPosterior):
    method = waic_method = left_out_method = "exact"

    def __init__(self, marginal: Marginal, request: Request) -> None:
        super().__init__(marginal, request)
        names = [*self.effects.labels, *(each.name for each in marginal.scales[len(self.effects.labels) :])]
        self.route = f"Exact: the weights and group effects in closed form, and {' and '.join(names)} by quadrature."

    @cached_property
    def scales(self) -> ScaleGrid:
        """Fitted when first needed, which for a loaded fit may be never."""
        return ScaleGrid(self.marginal)

    @property
    def nodes(self) -> Nodes:
        return self.scales.nodes

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return dense_draws(self.marginal, self.marginal.named(self.scales.sample(count, rng)), rng)

    def estimates(self) -> pd.Series:
        return self._estimates

    @cached_property
    def _estimates(self) -> pd.Series:
        means = [*self.setup.weights.coefficients(self.nodes.theta), *(mean for mean, _ in self._moments.values())]
        return pd.Series(means, [*self.setup.weights.names, *self._moments])

    @cached_property
    def _moments(self) -> dict[str, tuple[float, float]]:
        """The mean and the sd of each scale."""
        grid, found = self.scales.grid, {}
        for name, (axis, values) in self._along(self.scales.axes).items():
            log_weights = grid.marginal(axis)
            limit, mean = tail_index(values, log_weights), np.exp(log_weights) @ values
            sd = math.sqrt(np.exp(log_weights) @ (values - mean) ** 2) * bool(np.ptp(values))
            found[name] = (mean if limit > 1 else math.inf), (sd if limit > 2 else math.inf)
        return found

    def summary(self, prob: float) -> pd.DataFrame:
        ends = self._along(self.scales.quantiles([(1 - prob) / 2, (1 + prob) / 2]))
        scales = [[*self._moments[name], *np.sort(values)] for name, (_, values) in ends.items()]
        return pd.DataFrame(
            np.vstack([described(self.coefficients(), prob).T, scales]), self._estimates.index, _COLUMNS
        )

    def _along(self, axes: list[np.ndarray]) -> dict[str, tuple[int, np.ndarray]]:
        """Each reported scale's axis, and its values at some points of it."""
        names, scales = self.effects.labels, self.marginal.scales
        found = {"sigma": (0, self.setup.noise.precision(np.zeros(len(axes[0]))) ** -0.5)}
        for axis, scale in enumerate(scales):
            if scale is self.setup.noise:
                found["sigma"] = axis, scale.precision(axes[axis]) ** -0.5
            else:
                found[names[axis] if axis < len(names) else scale.name] = axis, scale.value(axes[axis])
        return found

    def evidence(self) -> Evidence:
        if not self.is_proper:
            raise NotAvailable(IMPROPER)
        return Evidence(self.scales.grid.log_integral + self.setup.log_jacobian(), "exact")


class PointPosterior(MultilevelPosterior):
    """The weights keep their Gaussian uncertainty, since without it a group of few rows would be badly overtrusted."""

    left_out_method = "exact, with the variances held fixed"

    def __init__(self, marginal: Marginal, request: Request, values: Values | None = None) -> None:
        super().__init__(marginal, request)
        self.method, self.route = request.method, _ROUTES[request.method]
        if self.method == "ml":
            self.marginal = self.flattened()
        if values is None:
            values = self._mode() if self.method == "map" else maximum(self.marginal, self.method == "ml")[0]
        self.values = values

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.marginal, self.values, np.zeros((1, 1)))

    def _mode(self) -> Values:
        """Of each scale as its prior states it; under a default prior, of its log, which is never at zero."""
        marginal = self.marginal
        stated = [at for at, scale in enumerate(marginal.scales) if not scale.is_default]

        def height(points: np.ndarray) -> np.ndarray:
            return marginal.log_density(points) - marginal.log_slopes(points)[:, stated].sum(axis=1)

        return marginal.named(find_mode(height, marginal.start()).centre[None])

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return dense_draws(self.marginal, {name: each.repeat(count) for name, each in self.values.items()}, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return self.completed(with_dense(self.marginal, self.values, np.zeros), np.zeros)

    def estimates(self) -> pd.Series:
        return self.summary(0.9)["mean"].rename(None)

    def summary(self, prob: float) -> pd.DataFrame:
        """The coefficients' errors are those given the variances, which have none."""
        scales = self.reported(self.values)
        rows = [*described(self.coefficients(), prob).T, *([each[0], *[np.nan] * 3] for each in scales.values())]
        return pd.DataFrame(rows, [*self.setup.weights.names, *scales], _COLUMNS)

    def evidence(self) -> Evidence:
        if self.method != "evidence":
            return super().evidence()
        if not self.setup.weights.is_proper:
            raise NotAvailable(IMPROPER)
        value = self.marginal.log_likelihood(self.nodes.variances).item()
        return Evidence(value + self.setup.log_jacobian(), "maximised over the scales")

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        raise NotAvailable("WAIC needs a posterior, and this fit is a point estimate.")

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        raise NotAvailable("A point estimate has no posterior draws to weigh against the prior.")

    log_prior = log_top_prior

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        raise NotAvailable(f"A fit by {self.method!r} has no posterior to certify. Fit with method='auto'.")

    def state(self) -> dict[str, object]:
        return super().state() | {"values": dict(self.values)}
