"""The mode of a smooth density on all of R^n, and the Gaussian that matches its curvature there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...models.families import LOG_2PI
from ...tables.spiked import Spiked, Square, log_determinant, solve, stretched
from .threads import one_thread

LogDensity = Callable[[np.ndarray], np.ndarray]  # Points x dimensions to one value per point; -inf where impossible.
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, Square]]  # One point to the gradient and minus the Hessian.


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A centre, and a square root of a covariance: x = centre + root @ u makes u standard."""

    centre: np.ndarray
    root: Square

    @property
    def log_volume(self) -> float:
        return log_determinant(self.root)

    def draw(self, count: int, rng: np.random.Generator, nu: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
        """Points from the Gaussian, or from a Student-t of `nu` degrees of freedom, and the log density of each."""
        standard = rng.standard_normal((count, len(self.centre)))
        if nu < math.inf:
            standard *= np.sqrt(nu / rng.chisquare(nu, (count, 1)))
        return self.centre + standard @ self.root.T, self._standard_log_density(standard, nu)

    def log_density(self, points: np.ndarray, nu: float = math.inf) -> np.ndarray:
        return self._standard_log_density(self.standardised(points), nu)

    def probes(self) -> np.ndarray:
        """The steps of one sd each way along every axis."""
        steps = np.asarray(self.root).T
        return np.vstack([steps, -steps])

    def standardised(self, points: np.ndarray) -> np.ndarray:
        """u, for x along the last axis."""
        return solve(self.root, (points - self.centre).T).T

    def _standard_log_density(self, standard: np.ndarray, nu: float) -> np.ndarray:
        size, squares = len(self.centre), np.einsum("ij,ij->i", standard, standard)
        if nu == math.inf:
            return -0.5 * (squares + size * LOG_2PI) - self.log_volume
        constant = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
        return constant - (nu + size) / 2 * np.log1p(squares / nu) - self.log_volume


@dataclass(frozen=True, eq=False)
class Mode(Ellipsoid):
    """Where a climb ended. Unless it `converged` to a proper peak, `root` is only a guide to the scale."""

    height: float
    converged: bool

    @property
    def log_integral(self) -> float:
        """Laplace's approximation."""
        return self.height + self.log_volume + len(self.centre) * LOG_2PI / 2


@one_thread()
def find_mode(
    log_density: LogDensity, start: np.ndarray, derivatives: Derivatives | None = None, steps: int = 100
) -> Mode:
    """Climb by Newton's method. Without `derivatives` it takes differences, which suits a few dozen dimensions."""
    point, converged = np.array(start, dtype=float), False
    root: Square = np.eye(len(start))
    with np.errstate(all="ignore"):
        height = float(log_density(point[None])[0])
        for _ in range(steps):
            gradient, curvature = (derivatives or partial(_differences, log_density, np.asarray(root)))(point)
            if not (np.isfinite(gradient).all() and np.isfinite(curvature @ np.ones(len(point))).all()):
                break
            root, is_peak = inverse_root(curvature)
            step = root @ (gradient @ root)
            promise = float(gradient @ step)  # Twice the rise that a quadratic would give.
            if promise < 1e-9 + 1e-14 * abs(height):
                point, converged = point + step, is_peak
                break
            for share in 0.5 ** np.arange(50):
                reached = float(log_density((point + share * step)[None])[0])
                if reached - height > 1e-4 * share * promise and reached < math.inf:
                    break
            else:
                converged = is_peak and promise < 1e-4
                break
            point, height = point + share * step, reached
    return Mode(point, root, height, converged)


def inverse_root(curvature: Square) -> tuple[Square, bool]:
    """A root of the inverse, and whether the matrix is positive definite. If not, its eigenvalues lose their signs."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    if isinstance(curvature, Spiked):
        sizes, values, vectors, is_positive = curvature.eigen()
        return stretched(Spiked.of(1 / sizes), vectors.T, np.maximum(abs(values), 1e-10) ** -0.5), is_positive
    lower, failed = dpotrf(curvature, lower=True)
    if not failed:
        return dtrtri(lower, lower=True)[0].T, True
    sizes = np.sqrt(abs(curvature.diagonal()))
    sizes[sizes == 0] = 1.0
    values, vectors = np.linalg.eigh(curvature / sizes / sizes[:, None])
    return vectors / np.sqrt(np.maximum(abs(values), 1e-10)) / sizes[:, None], False


def _differences(log_density: LogDensity, root: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences along the last step's own axes, so that units do not matter."""
    size, axes = len(point), 3e-3 * root.T
    first, second = np.triu_indices(size, 1)
    moves = np.vstack([axes, axes[first] + axes[second]])
    values = log_density(point + np.vstack([np.zeros(size), moves, -moves]))
    ahead, behind = np.split(values[1:], 2)
    bends = 2 * values[0] - ahead - behind
    curvature = np.diag(bends[:size])
    curvature[first, second] = curvature[second, first] = (bends[size:] - bends[first] - bends[second]) / 2
    back = np.linalg.inv(axes)
    return back @ (ahead - behind)[:size] / 2, back @ curvature @ back.T
