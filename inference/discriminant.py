"""Least squares on class indicators."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..models.discriminant import Discriminant, DiscriminantSetup, indicators
from ..models.families import LOG_2PI
from ..tables.errors import NotAvailable, PosterityError
from ..tables.evaluation import labels_of
from ..tables.rows import Rows
from ..tables.survey import label_text
from ..tables.table import Table
from .classes import NO_PROBABILITIES, LabelPredictive
from .posterior import Draws, Evidence, LeftOut, Posterior, Request, Target
from .sampling.threads import one_pool
from .softmax import first_at

_NEGLIGIBLE = 1e-10
_ALONE = 1e-8


@one_pool()
def solve(model: Discriminant, rows: Rows, request: Request) -> Posterior:
    if request.method not in ("auto", "exact", "ml"):
        raise PosterityError(
            f"Discriminant is least squares, with no prior or posterior for method={request.method!r}. "
            "Leave the method out, or fit Logistic."
        )
    return LeastSquares(model.bind(rows))


def restore(model: Discriminant, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    return LeastSquares(DiscriminantSetup.restore(state["setup"]))


def _projected(basis: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a triangle of unit columns: the map to orthonormal ones with the same span, and the targets along those."""
    from scipy.linalg.lapack import dtrtri

    if len(basis) >= (width := basis.shape[1]):
        inverse, is_singular = dtrtri(basis[:width])
        if not is_singular and abs(inverse).max() * width**1.5 < 1 / _NEGLIGIBLE:  # No singular value is negligible.
            return inverse, targets[:width]
    left, values, right = np.linalg.svd(basis, full_matrices=False)
    kept = values > _NEGLIGIBLE * values[0]
    return (right[kept] / values[kept, None]).T, left[:, kept].T @ targets


class LeastSquares(Posterior):
    """Where the rows do not fix the weights it takes the shortest, on columns of equal length so that units cancel."""

    method = "ml"
    route = "Least squares on the class indicators."
    setup: DiscriminantSetup

    def __init__(self, setup: DiscriminantSetup) -> None:
        design, width = setup.design, len(setup.design.columns)
        assert design.outcome is not None
        self.setup, self.outcome, self.predictors = setup, design.outcome, design.predictors
        self.target = Target("labels", (design.outcome.label,), design.outcome.levels or ())
        self.parameter_count = width * (len(self.target.classes) - 1)
        basis, targets = np.hsplit(setup.factor.triangle, [width])
        self.lengths = np.linalg.norm(basis, axis=0)
        self.lengths[self.lengths == 0] = 1.0
        # basis @ whitening has orthonormal columns, on which the weights are plain projections.
        whitening, self.projections = _projected(basis / self.lengths, targets)
        self.whitening = whitening / self.lengths[:, None]
        self.weights = self.whitening @ self.projections
        if len(self.projections) < width:
            self.notes = ("Some terms are constant or collinear, so the weights are the smallest that fit as well.",)

    def estimates(self) -> pd.Series:
        names = [f"{name}[{label_text(label)}]" for label in self.target.classes for name in self.setup.design.names()]
        return pd.Series((self.setup.design.to_raw @ self.weights).T.ravel(), names)

    def summary(self, prob: float) -> pd.DataFrame:
        return pd.DataFrame({"mean": self.estimates(), "sd": np.nan, "lower": np.nan, "upper": np.nan})

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        coords = {"coef": self.setup.design.names(), "class": list(map(label_text, self.target.classes))}
        return Draws({"w": (self.setup.design.to_raw @ self.weights)[None]}, {"w": ["coef", "class"]}, coords)

    def predict(self, table: Table, noise: bool, seed: int) -> LabelPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        positions = np.empty(len(table), dtype=int)
        for rows, matrix in design.blocks(table):
            outputs = self.weights.T @ matrix.T
            positions[rows] = first_at(outputs, outputs.max(axis=0))
        return LabelPredictive(table.frame.index, design.extrapolated(table), self.target.classes, positions)

    def observed(self, table: Table) -> pd.Categorical:
        return labels_of(self.outcome.expression, table, self.setup.design.states)

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        raise NotAvailable(NO_PROBABILITIES)

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        raise NotAvailable(NO_PROBABILITIES)

    def evidence(self) -> Evidence:
        raise NotAvailable(NO_PROBABILITIES)

    def maximum_likelihood(self, rows: Rows) -> float:
        raise NotAvailable(NO_PROBABILITIES)

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        raise NotAvailable(NO_PROBABILITIES)

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        if part is None:
            raise NotAvailable(NO_PROBABILITIES)
        targets = indicators(self.setup.design, part)
        log_proba = np.full(targets.shape, -np.inf)
        for block, matrix in self.setup.design.blocks(part):
            white = matrix @ self.whitening
            slack = 1 - (white**2).sum(axis=1, keepdims=True)
            errors, alone = (
                (targets[block] - white @ self.projections) / np.maximum(slack, _ALONE),
                slack[:, 0] <= _ALONE,
            )
            # A row of leverage 1 alone fixes one direction of the weights, and that direction leaves with it.
            direction = white[alone] @ self.whitening.T * self.lengths
            errors[alone] = direction * self.lengths @ self.weights / (direction**2).sum(axis=1, keepdims=True)
            log_proba[np.arange(block.start, block.stop), (targets[block] - errors).argmax(axis=1)] = 0.0
        return LeftOut(np.full(len(part), np.nan), np.nan, "exact", log_proba=log_proba)

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """The sum of squares is its minimum plus a quadratic about these weights, only if they do minimise it."""
        steps = rng.standard_normal((count, *self.projections.shape)) * rng.uniform(0.5, 3, (count, 1, 1))
        rows = self.setup.factor.count
        least = rows - (self.projections**2).sum()
        heights = -0.5 * (least + (steps**2).sum(axis=(1, 2)) + rows * len(self.target.classes) * LOG_2PI)
        return Draws({"theta": self.weights + self.whitening @ steps}), heights

    def updated(self, more: Rows) -> "LeastSquares":
        return LeastSquares(self.setup.extended(more))

    def state(self) -> dict[str, Any]:
        return {"method": self.method, "setup": self.setup.state()}
