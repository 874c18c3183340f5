"""Mixtures of many Student-t densities, from a table of their CDF."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from ..distributions import ScaleMixture

_LEVELS, _PER_UNIT, _REACH = 48, 64, 18


class StudentTable:
    """Student's CDF for a range of nu, tabulated along asinh(z). SciPy's costs twenty times as much a value."""

    def __init__(self, nus: np.ndarray) -> None:
        low, high = float(nus.min()), min(float(nus.max()), 1e4)
        self.levels = np.geomspace(low, high, _LEVELS) if high > low else np.array([low])
        lower = stdtr(self.levels[:, None], np.sinh(np.arange(-_REACH * _PER_UNIT, 1) / _PER_UNIT))
        self.table = np.hstack([lower, 1 - lower[:, -2::-1]])
        self.rises = np.diff(self.table, append=1.0)

    def level(self, nu: np.ndarray) -> np.ndarray:
        """The nearest tabulated nu. Draws fall on both sides of it, so the error is of second order."""
        return np.searchsorted(np.sqrt(self.levels[1:] * self.levels[:-1]), nu)

    def cdf_and_slope(self, level: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope is along asinh(z)."""
        along = np.clip(np.arcsinh(z), -_REACH, _REACH)
        along += _REACH
        along *= _PER_UNIT
        with np.errstate(invalid="ignore"):
            cell = along.astype(np.intp)
        along -= cell
        cell += level * self.table.shape[1]
        rise = self.rises.take(cell, mode="clip")
        along *= rise
        return along + self.table.take(cell, mode="clip"), rise * _PER_UNIT


@dataclass(frozen=True, eq=False)
class TabulatedMixture(ScaleMixture):
    student: StudentTable | None = None

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return self._cdf_and_pdf(t)[0]

    def _cdf_and_pdf(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.student is not None and self.nu is not None
        z = (t - self.loc) / self.scale
        cdf, slope = self.student.cdf_and_slope(self.student.level(self.nu), z)
        return self._average(cdf), self._average(slope / (np.sqrt(1 + z * z) * self.scale))

    def _standard(self, q: float) -> np.ndarray:
        assert self.student is not None and self.nu is not None
        return stdtrit(self.student.levels, q)[self.student.level(self.nu)]
