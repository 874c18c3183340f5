"""The predictive density of each Gaussian class, at blocks of columns x rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ...models.normal_wishart import NormalWishart
from ...tables.scatter import diagonals
from ..gaps import patterns_of
from ..mahalanobis import FARTHEST, MOST_CANCELLED, Distances, distances_from

_SINGULAR = 1e-10
_GAP_VALUES, _FACTOR_VALUES = 2**20, 2**15


@dataclass(frozen=True, eq=False)
class _Shape:
    """ln p = constant - ln |Psi| / 2 - power ln(1 + rate q), at the distance q = r' inverse(Psi) r.

    Without a power it is Gaussian, and the last term is rate q.
    """

    constant: np.ndarray
    rate: np.ndarray
    power: np.ndarray | None

    @property
    def steepness(self) -> np.ndarray:
        """The most that ln p falls by for each unit of q."""
        return self.rate if self.power is None else self.rate * self.power

    def __getitem__(self, index: np.ndarray | tuple) -> "_Shape":
        return _Shape(self.constant[index], self.rate[index], None if self.power is None else self.power[index])

    def at(self, distances: np.ndarray, log_det: np.ndarray | float) -> np.ndarray:
        terms = distances * self.rate
        if self.power is not None:
            np.log1p(terms, out=terms)
            terms *= self.power
        return np.subtract(self.constant - 0.5 * log_det, terms, out=terms)


class Components:
    """Student-t densities that integrate over a Normal-Wishart, or Gaussians at one of its points.

    The point has the means m and the covariances Psi / (nu + `offset`).
    """

    def __init__(self, belief: NormalWishart, offset: float | None = None) -> None:
        self.belief, self.offset, self.size = belief, offset, belief.size
        self.classes, self.columns = belief.means.shape
        self.is_shared = len(belief.dof) < self.classes
        self.log_det = np.broadcast_to(belief.log_det, (self.classes, belief.log_det.shape[1]))
        self.whitening = np.broadcast_to(belief.whitening, (self.classes, *belief.whitening.shape[1:]))
        self.dof = np.broadcast_to(belief.dof, self.classes)
        self.spread = 1 / belief.mean_rows  # The variance of a mean, as a share of that of a row.
        self.shape = self._shape(self.size, self.spread, self.dof)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Classes x rows. A NaN is integrated out."""
        return self._with_distances(x)[0]

    def left_out(self, x: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_density` of training rows whose classes are `own`; and the same without each row.

        Removing a row is a rank-one change of Psi, so all that it takes is the row's distances. Where that leaves a
        point estimate singular the result is NaN.
        """
        rows, (fitted, distances) = np.arange(x.shape[1]), self._with_distances(x)
        with np.errstate(all="ignore"):
            if distances is None:
                near = ((x - self.belief.means.T[:, own]) * self.whitening[:, :, 0, 0].T[:, own]) ** 2
            else:
                near = distances[own, rows][None]
            # A class's only row leaves its maximum-likelihood mean undefined, and Psi as it was.
            alone = self.spread == 1
            stretch = np.where(alone, 0, 1 / (1 - self.spread))[own]
            slack = np.ones(1) if self.belief.knows_covariance else 1 - stretch * near
            slack = np.where(slack > (0 if self.offset is None else _SINGULAR), slack, np.nan)
            shrinkage = np.log(slack)
            if self.is_shared and distances is not None:
                overlap = distances + near
                overlap -= self._between[:, own]
                overlap *= overlap
                overlap *= stretch / (4 * slack)
                overlap += distances
                shape = self._shape(self.size, self.spread, self.dof - 1)[:, None]
                left = shape.at(overlap, self.log_det[0, 0] + shrinkage)
            else:
                left = fitted.copy()
            shape = self._shape(self.size, self.spread / (1 - self.spread), self.dof - 1)[own]
            terms = shape.at(near * (stretch**2 / slack), shrinkage)
            left[own, rows] = terms.sum(axis=0) + np.where(alone, -np.inf, -0.5 * self.log_det.sum(axis=1))[own]
        return fitted, left

    def sample(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Columns x rows, a new row for each of some class positions."""
        x, blocks = np.empty((self.columns, len(classes))), self.log_det.shape[1]
        for k in np.unique(classes):
            count = int((classes == k).sum())
            noise = self.belief.root[0 if self.is_shared else k] @ rng.standard_normal((blocks, self.size, count))
            rate, power = self.shape.rate[k], self.shape.power
            noise /= np.sqrt(
                rate * (2 if power is None else rng.chisquare(2 * power[k] - self.size, (blocks, 1, count)))
            )
            x[:, classes == k] = self.belief.means[k][:, None] + noise.reshape(self.columns, count)
        return x

    def divisors(self, dof: np.ndarray) -> np.ndarray:
        """What a point's covariance is Psi over."""
        return np.ones(len(dof)) if self.belief.knows_covariance else dof + (self.offset or 0)

    def _shape(self, seen: int, spread: np.ndarray, dof: np.ndarray) -> _Shape:
        """For a block of which `seen` columns are observed."""
        if self.offset is None and not self.belief.knows_covariance:
            tail = dof - self.size + 1
            constant = gammaln((tail + seen) / 2) - gammaln(tail / 2) - seen / 2 * np.log(math.pi * (1 + spread))
            return _Shape(constant, 1 / (1 + spread), (tail + seen) / 2)
        rate = self.divisors(dof) / (2 if self.offset is not None else 2 + 2 * spread)
        return _Shape(seen / 2 * np.log(rate / math.pi), rate, None)

    @np.errstate(all="ignore")
    def _with_distances(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The log densities, and the distances of complete rows if the columns form one block."""
        distances = self._distances(x)[0] if self.log_det.shape[1] == 1 else None
        found = self._independent(x) if distances is None else self._by_class.at(distances, self.log_det)
        # Looking for gaps only where the result shows one spares complete rows a pass.
        if not math.isfinite(found.sum()):
            odd = ~np.isfinite(found.sum(axis=0))
            found[:, odd] = self._with_gaps(x[:, odd])
        return found, distances

    @cached_property
    def _by_class(self) -> _Shape:
        return self.shape[:, None]

    @cached_property
    def _distances(self) -> Distances:
        belief = self.belief
        return distances_from(belief.means[None], belief.whitening[None], magnified=self.shape.steepness.max())

    @cached_property
    def _between(self) -> np.ndarray:
        """The distances between the means, under a shared covariance."""
        centres = self.belief.means @ self.whitening[0, 0].T
        return np.array([((centres - centre) ** 2).sum(axis=1) for centre in centres])

    @cached_property
    def _quadratics(self) -> np.ndarray | None:
        """Columns x classes x 3: each factor of the density as a polynomial in its column, if that is accurate."""
        weights, means = self.whitening[:, :, 0, 0] ** 2 * self.shape.rate[:, None], self.belief.means
        steepness = 1 if self.shape.power is None else self.shape.power[:, None]
        if np.max(weights * means**2 * steepness, initial=0) > MOST_CANCELLED:
            return None
        ones = self.shape.power is not None
        return np.stack([weights.T, (-2 * weights * means).T, (weights * means**2 + ones).T], axis=-1)

    def _independent(self, x: np.ndarray) -> np.ndarray:
        """All the columns of a class have one power, so their factors multiply before a single logarithm is taken."""
        if self._quadratics is None:
            return self._with_gaps(x)
        power, powers = self.shape.power, np.empty((len(x), 3, x.shape[1]))
        np.square(x, out=powers[:, 0])
        powers[:, 1], powers[:, 2] = x, 1.0
        join: np.ufunc = np.add if power is None else np.multiply
        total = np.full((self.classes, x.shape[1]), float(join.identity))
        step = max(1, _FACTOR_VALUES // max(total.size, 1))
        for start in range(0, len(x), step):
            factors = self._quadratics[start : start + step] @ powers[start : start + step]
            join(total, join.reduce(factors) if len(factors) > 1 else factors[0], out=total)
        if power is not None:
            np.log(total, out=total)
            total *= power[:, None]
        return (self.columns * self.shape.constant - 0.5 * self.log_det.sum(axis=1))[:, None] - total

    def _with_gaps(self, x: np.ndarray) -> np.ndarray:
        """The careful route, for rows with gaps or with values so far out that the quick one overflows."""
        reach = FARTHEST * np.sqrt(diagonals(self.belief.scatter[0]))[:, None]
        x, found = np.clip(x, -reach, reach), np.zeros((self.classes, x.shape[1]))
        if self.size == 1:
            for k, (means, whitening) in enumerate(zip(self.belief.means, self.whitening, strict=True)):
                distances = ((x - means[:, None]) * whitening[:, 0]) ** 2
                found[k] = np.nansum(self.shape[k, None].at(distances, self.log_det[k, :, None]), axis=0)
            return found
        missing = np.isnan(x).sum(axis=0)
        for count in np.unique(missing[missing < self.size]):
            rows, step = np.flatnonzero(missing == count), max(1, _GAP_VALUES // (1 + count**2))
            for part in np.split(rows, range(step, len(rows), step)):
                found[:, part] = self._marginal(x[:, part].T, int(count))
        return found

    def _marginal(self, x: np.ndarray, count: int) -> np.ndarray:
        """Rows x columns with `count` gaps each. A marginal's distance is the joint's, at the gaps' conditional mean.

        That needs only the small corner of the precision that a row lacks, whatever the number of patterns.
        """
        gaps = np.isnan(x)
        patterns, which = patterns_of(gaps)
        lacking = np.nonzero(patterns)[1].reshape(len(patterns), count)
        distances, log_det = np.empty((2, self.classes, len(x)))
        for k, (means, (whitening,)) in enumerate(zip(self.belief.means, self.whitening, strict=True)):
            if not k or not self.is_shared:
                precision = whitening.T @ whitening
                corners = precision[lacking[:, :, None], lacking[:, None, :]]
                inverses, volumes = np.linalg.inv(corners)[which], np.linalg.slogdet(corners)[1][which]
            residuals = np.where(gaps, 0, x - means)
            pull = (residuals @ precision)[gaps].reshape(len(x), count)
            residuals[gaps] = -np.einsum("nij,nj->ni", inverses, pull).ravel()
            white = residuals @ whitening.T
            distances[k], log_det[k] = np.einsum("ij,ij->i", white, white), self.log_det[k, 0] + volumes
        return self._shape(self.size - count, self.spread, self.dof)[:, None].at(distances, log_det)
