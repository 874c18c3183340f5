"""What a summary shows before any variance is tried: the directions that it sees, a rough fit, and a perfect one."""

import math

import numpy as np

from ...models.multilevel import MultilevelSetup
from ...tables.errors import PosterityError
from .blocks import Blocks
from .summary import GroupSummary

_ROUNDING = 1e-14


def directions(setup: MultilevelSetup) -> tuple[np.ndarray, np.ndarray]:
    """A rotation of theta that leaves its prior as it is, and which of the rotated weights the rows can see.

    With more weights than rows, the rest keep their prior, and take no part in any factorisation.
    """
    weights, triangle = setup.weights, setup.summary.factor.triangle
    turn, is_seen = np.eye(len(weights.names)), np.ones(len(weights.names), bool)
    alike = np.flatnonzero(weights.shared == weights.shared.any())
    if len(alike) > len(triangle):
        turn[np.ix_(alike, alike)] = np.linalg.qr((triangle[:, :-1] @ weights.to_working[:, alike]).T, "complete")[0]
        is_seen[alike[len(triangle) :]] = False
    return turn, is_seen


def rough_fit(setup: MultilevelSetup, summary: GroupSummary, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """Rough weights along `seen`, which are taken off t so that small noise keeps its digits, and a rough sigma."""
    from scipy.linalg import lstsq, qr

    within, between, targets = summary.within[:, :-1] @ seen, summary.between[:, :-1] @ seen, summary.within[:, -1]
    lengths = np.sqrt((within**2).sum(axis=0) + (between**2).sum(axis=0))
    units = np.where(lengths > 0, lengths, 1.0)
    within, between = within / units, between / units
    left, triangle, _ = qr(within, mode="economic", pivoting=True, check_finite=False)
    spanned = left[:, abs(triangle.diagonal()) > 1e-9]
    residual = float(np.linalg.norm(targets - spanned @ (spanned.T @ targets)))
    spare = summary.count - summary.rank - spanned.shape[1]
    size = math.sqrt(summary.count) * math.hypot(setup.spread, setup.weights.level)
    if spare > 0 and setup.noise.is_learnt and residual <= _ROUNDING * size * (len(lengths) + 1):
        raise perfect_fit()
    share = min(max(residual / size, 1e-8), 1.0) if spare > 0 else 1.0
    rows, targets = np.vstack([within, share * between]), np.append(targets, share * summary.between[:, -1])
    centre = lstsq(rows, targets, 1e-6 * share, check_finite=False, lapack_driver="gelsy")[0] / units
    return centre, residual / math.sqrt(spare) if spare > 0 and residual else setup.spread / 2


def is_explained(blocks: Blocks) -> bool:
    """Whether the dense weights, the other groupings' among them, leave nothing of t within the main groups."""
    within = blocks.within
    ridge = 1e-10 * blocks.squares[:-1]
    solution = np.append(np.linalg.solve(within[:-1, :-1] + np.diag(ridge + (ridge == 0)), within[:-1, -1]), -1.0)
    return bool(solution @ within @ solution < 1e-13 * within[-1, -1])


def perfect_fit() -> PosterityError:
    return PosterityError(
        "Within the groups the model fits these rows perfectly, so the noise sigma has no posterior: smaller is always "
        "better. If the response is the same throughout each group, keep one row for each and use Regression. "
        "Otherwise fix the noise precision with beta=."
    )
