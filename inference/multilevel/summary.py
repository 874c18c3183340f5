"""All that a multilevel likelihood needs of the rows, in a form that merges.

The *main* grouping is the one with the most effects. Each of its groups has a QR decomposition Z = QR of its own basis.
Q' turns the group's rows into a few *between* rows, which alone feel its effects, and leaves a *within* remainder that
is pure noise. Both are kept for the other columns: the indicators of the other groupings, the population's basis and t.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ...models.groups import is_known
from ...models.multilevel import MultilevelSetup
from ...tables.moments import Factor
from ...tables.rows import Rows
from ...tables.table import Table

_SLICE_VALUES = 2**21
_DEPENDENT = 1e-11  # A column that projection leaves this much shorter has nothing new in it.


@dataclass(frozen=True, eq=False)
class Layout:
    """Rows as numbers: the population's basis, and for each grouping the rows' groups and its basis."""

    basis: np.ndarray
    codes: list[np.ndarray]
    varying: list[np.ndarray]

    @classmethod
    def of(cls, setup: MultilevelSetup, table: Table) -> "Layout":
        return cls.lazily(setup, table)(slice(0, len(table)))

    @classmethod
    def lazily(cls, setup: MultilevelSetup, table: Table) -> Callable[[slice], "Layout"]:
        """Of any run of the rows. The population's basis may be too large to hold for all of them."""
        codes, values = [grouping.codes(table) for grouping in setup.effects.groupings], setup.design.values(table)
        groups = cls(np.empty((len(table), 0)), codes, [setup.effects.basis(k, table) for k in range(len(codes))])
        design, to_working = setup.design, setup.weights.to_working
        return lambda rows: replace(groups[rows], basis=np.asarray(design.matrix(values, rows) @ to_working))

    def __len__(self) -> int:
        return len(self.basis)

    def __getitem__(self, rows: Any) -> "Layout":
        return Layout(self.basis[rows], [each[rows] for each in self.codes], [each[rows] for each in self.varying])

    def indicators(self, counts: list[int], main: int) -> Any:
        """The sparse columns that the other groupings' effects multiply. A row of no known group has none."""
        blocks = []
        for k, (codes, varying, count) in enumerate(zip(self.codes, self.varying, counts, strict=True)):
            if k != main:
                known = is_known(codes, count)
                blocks.append(_spread(codes * known, varying * known[:, None], count))
        return sparse.hstack(blocks, format="csr") if blocks else np.empty((len(self), 0))


@dataclass(frozen=True, eq=False)
class GroupSummary:
    """`triangles` holds each main group's R. The between rows, group after group, are [`links` | `between`].

    Of the within remainder, the dense columns keep their QR factor; the indicators keep their products with those,
    `cross`, and with themselves, `crossed`.
    """

    count: int
    triangles: np.ndarray
    between: np.ndarray
    links: Any
    within: np.ndarray
    cross: np.ndarray
    crossed: np.ndarray

    @classmethod
    def of(
        cls, codes: np.ndarray, groups: int, varying: np.ndarray, dense: np.ndarray, indicators: Any
    ) -> "GroupSummary":
        orthonormal, triangles = grouped_qr(codes, groups, varying)
        spread = _spread(codes, orthonormal, groups)
        between = spread.T @ dense
        remainder, width = dense - spread @ between, dense.shape[1]
        links, cross, crossed = sparse.csr_array((len(between), 0)), np.zeros((0, width)), np.zeros((0, 0))
        if indicators.shape[1]:
            links, cross = (spread.T @ indicators).tocsr(), indicators.T @ remainder
            crossed = (indicators.T @ indicators - links.T @ links).toarray()
        return cls(len(codes), triangles, between, links, Factor.of(remainder).triangle, cross, crossed)

    @classmethod
    def of_layout(cls, layout: Layout, targets: np.ndarray, counts: list[int], main: int) -> "GroupSummary":
        dense, indicators = np.column_stack([layout.basis, targets]), layout.indicators(counts, main)
        return cls.of(layout.codes[main], counts[main], layout.varying[main], dense, indicators)

    @classmethod
    def over(cls, setup: MultilevelSetup, main: int, rows: Rows) -> "GroupSummary":
        return reduce(cls.merged, rows.map(partial(summarise, setup, main)))

    @property
    def rank(self) -> int:
        """How many of the main groups' effects their own rows can fix."""
        return int(np.count_nonzero(np.einsum("jaa->ja", self.triangles)))

    def merged(self, other: "GroupSummary") -> "GroupSummary":
        """The between rows of both stand for their groups' rows, so they are summarised as rows are."""
        if not self.count or not other.count:
            return self if self.count else other
        groups, width = self.triangles.shape[:2]
        both = GroupSummary.of(
            np.tile(np.repeat(np.arange(groups), width), 2),
            groups,
            np.vstack([self.triangles.reshape(-1, width), other.triangles.reshape(-1, width)]),
            np.vstack([self.between, other.between]),
            sparse.vstack([self.links, other.links], format="csr"),
        )
        parts = (self, other, both)
        return replace(
            both,
            count=self.count + other.count,
            within=Factor.of(np.vstack([part.within for part in parts])).triangle,
            cross=sum(part.cross for part in parts),  # type: ignore[arg-type]
            crossed=sum(part.crossed for part in parts),  # type: ignore[arg-type]
        )

    def widened(self, old: MultilevelSetup, new: MultilevelSetup, main: int) -> "GroupSummary":
        """The same rows, where the groupings have gained groups at their ends."""
        sizes = [[int(np.prod(each.effects.shape(k))) for each in (new, old)] for k, _, _ in old.effects]
        blocks = [sparse.eye_array(*size) for size in sizes]
        longer = sparse.csr_array(blocks.pop(main))
        wider = sparse.block_diag([sparse.csr_array((0, 0)), *blocks], format="csr")
        width = self.triangles.shape[1]
        return replace(
            self,
            triangles=(longer @ self.triangles.reshape(-1, width)).reshape(-1, width, width),
            between=longer @ self.between,
            links=(longer @ self.links @ wider.T).tocsr(),
            cross=wider @ self.cross,
            crossed=wider @ self.crossed @ wider.T,
        )

    def state(self) -> dict[str, Any]:
        return {**vars(self), "links": [self.links.data, self.links.indices, self.links.indptr]}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "GroupSummary":
        links = sparse.csr_array(tuple(state["links"]), shape=(len(state["between"]), len(state["crossed"])))
        return cls(**{**state, "links": links})


def group_counts(setup: MultilevelSetup) -> list[int]:
    return [len(grouping.levels) for grouping in setup.effects.groupings]


def targets_of(setup: MultilevelSetup, table: Table) -> np.ndarray:
    """t, less the level that the weights are measured from."""
    return setup.design.response.forward(setup.observed(table)) - setup.weights.level


def log_jacobians(setup: MultilevelSetup, table: Table) -> np.ndarray:
    """What takes each row's log density from t to y."""
    return np.broadcast_to(setup.design.response.log_jacobian(setup.observed(table)), len(table))


def slices(setup: MultilevelSetup, table: Table) -> list[Table]:
    """Parts of a table whose bases fit in memory, yet long enough to repay the work that each does for every group."""
    step = max(_SLICE_VALUES // (len(setup.weights.names) + 1), 4 * setup.effects.size)
    return [table] if len(table) <= step else [table.take(slice(at, at + step)) for at in range(0, len(table), step)]


def summarise(setup: MultilevelSetup, main: int, table: Table) -> GroupSummary:
    counts = group_counts(setup)
    parts = ((Layout.of(setup, part), targets_of(setup, part)) for part in slices(setup, table))
    return reduce(GroupSummary.merged, (GroupSummary.of_layout(*part, counts, main) for part in parts))


def grouped_qr(codes: np.ndarray, groups: int, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q on the rows and each group's R, by Gram-Schmidt twice over. A dependent column gives a zero row of R."""
    width = matrix.shape[1]
    columns, triangles = np.array(matrix.T, order="C"), np.zeros((groups, width, width))
    for at, column in enumerate(columns):
        before = np.sqrt(np.bincount(codes, column**2, groups))
        for earlier in [*range(at)] * 2:
            overlap = np.bincount(codes, columns[earlier] * column, groups)
            column -= columns[earlier] * overlap[codes]
            triangles[:, earlier, at] += overlap
        length = np.sqrt(np.bincount(codes, column**2, groups))
        is_new = length > _DEPENDENT * before
        triangles[:, at, at] = length * is_new
        column /= np.where(is_new, length, np.inf)[codes]
    return columns.T, triangles


def _spread(codes: np.ndarray, values: np.ndarray, groups: int) -> Any:
    """Each row's values, moved to the columns of its own group."""
    count, width = values.shape
    positions = (codes[:, None] * width + np.arange(width)).ravel()
    return sparse.csr_array((values.ravel(), positions, np.arange(count + 1) * width), shape=(count, groups * width))
