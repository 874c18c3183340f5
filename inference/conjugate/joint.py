"""The predictive p(features, class), and the passes over rows that use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from ...models.features import Features
from ...tables.table import Table
from ..sampling.threads import one_thread
from ..softmax import normalise
from .components import Components


class Scorer(Protocol):
    """Rows come and go as `Features.blocks` gives them."""

    @property
    def shares(self) -> np.ndarray: ...

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        """Classes x rows."""

    def sample(self, count: int, rng: np.random.Generator, shares: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Joint:
    """`class_rows` and each label's `level_rows` (classes x levels) are counts, the prior's included."""

    components: Components
    class_rows: np.ndarray
    level_rows: Sequence[np.ndarray] = ()

    @cached_property
    def shares(self) -> np.ndarray:
        return self.class_rows / self.class_rows.sum()

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        found = self.components.log_density(x[: self.components.columns])
        found += self._log_shares
        for table, codes in zip(self._log_tables, self._codes(x), strict=True):
            found += table.take(codes, axis=1)
        return found

    def left_out(self, x: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_joint` of training rows whose classes are `own`; and the same without each row."""
        fitted, left = self.components.left_out(x[: self.components.columns], own)
        rest = self._log_shares
        with np.errstate(divide="ignore", invalid="ignore"):
            change = np.log1p(-1 / self.class_rows)[own]
            for counts, table, codes in zip(self.level_rows, self._log_tables, self._codes(x), strict=True):
                rest = rest + table[:, codes]
                # Without a class's only row, maximum likelihood gives it no share, whatever its table would be.
                totals = np.where(self.class_rows > 1, np.log1p(-1 / counts.sum(axis=1)), 0)
                change += np.log1p(-1 / counts[own, codes]) - totals[own]
        fitted += rest
        left += rest - np.log1p(-1 / self.class_rows.sum())
        left[own, np.arange(len(own))] += change
        return fitted, left

    def sample(self, count: int, rng: np.random.Generator, shares: np.ndarray) -> np.ndarray:
        classes = rng.choice(len(shares), count, p=shares)
        labels = np.empty((len(self.level_rows), count))
        for target, counts in zip(labels, self.level_rows, strict=True):
            for k in np.unique(classes):
                target[classes == k] = rng.choice(counts.shape[1], (classes == k).sum(), p=counts[k] / counts[k].sum())
        return np.vstack([self.components.sample(classes, rng), labels])

    @cached_property
    def _log_shares(self) -> np.ndarray:
        return np.log(self.shares)[:, None]

    @cached_property
    def _log_tables(self) -> list[np.ndarray]:
        """With a last column of zeros, for a gap."""
        with np.errstate(divide="ignore"):
            tables = [np.log(counts / counts.sum(axis=1, keepdims=True)) for counts in self.level_rows]
        return [np.pad(table, [(0, 0), (0, 1)]) for table in tables]

    def _codes(self, x: np.ndarray) -> list[np.ndarray]:
        return [np.fmax(codes, -1).astype(int) for codes in x[self.components.columns :]]


@dataclass(frozen=True, eq=False)
class Average:
    """The mean of the joint densities at some draws."""

    parts: Sequence[Joint]

    @cached_property
    def shares(self) -> np.ndarray:
        return np.mean([part.shares for part in self.parts], axis=0)

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        return reduce(np.logaddexp, (part.log_joint(x) for part in self.parts)) - np.log(len(self.parts))

    def sample(self, count: int, rng: np.random.Generator, shares: np.ndarray) -> np.ndarray:
        counts = rng.multinomial(count, np.full(len(self.parts), 1 / len(self.parts)))
        rows = [part.sample(each, rng, shares) for part, each in zip(self.parts, counts, strict=True)]
        return rng.permutation(np.hstack(rows), axis=1)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Training rows, each without itself: ln p(class | x), ln p(x), and the totals of both with the rows in place."""

    of_class: np.ndarray
    of_features: np.ndarray
    fitted_class: float
    fitted_features: float
    log_proba: np.ndarray | None = None

    @classmethod
    @one_thread()
    def of(cls, features: Features, joint: Joint, table: Table, detail: bool = False) -> "HeldOut":
        classes = features.classes(table)
        (of_class, of_features), totals = np.empty((2, len(table))), np.zeros(2)
        log_proba = np.empty((features.class_count, len(table))) if detail else None
        for rows, x in features.blocks(table):
            own = classes[rows], np.arange(x.shape[1])
            fitted, left = joint.left_out(x, own[0])
            of_features[rows], marginal = normalise(left), normalise(fitted)
            of_class[rows] = left[own]
            totals += fitted[own].sum(), marginal.sum()
            if log_proba is not None:
                log_proba[:, rows] = left
        held = cls(of_class, of_features, totals[0], totals[1], None if log_proba is None else log_proba.T)
        return held.on_own_scale(features, table)

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        details = [part.log_proba for part in parts if part.log_proba is not None]
        return cls(
            np.concatenate([part.of_class for part in parts]),
            np.concatenate([part.of_features for part in parts]),
            sum(part.fitted_class for part in parts),
            sum(part.fitted_features for part in parts),
            np.concatenate(details) if details else None,
        )

    def on_own_scale(self, features: Features, table: Table) -> "HeldOut":
        """With the densities of transformed columns turned into those of the columns themselves."""
        if not features.is_transformed:
            return self
        slopes = features.log_jacobian(table)
        fitted = self.fitted_features + slopes.sum()
        return HeldOut(self.of_class, self.of_features + slopes, self.fitted_class, fitted, self.log_proba)
