"""The prior on how the coefficients of one grouping vary: a scale for each, and an LKJ prior on their correlations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tables.errors import PosterityError
from ..tables.moments import merged
from ..tables.rows import Rows
from .groups import Grouping
from .priors import Prior
from .scales import Scale
from .standardising import Standardised

Values = Mapping[str, np.ndarray]  # Draws under the names of the PyMC model's variables.


@dataclass(frozen=True)
class Partial:
    """A partial correlation, 2 b - 1 with b ~ Beta(shape, shape). A full set of them is exactly LKJ (Lewandowski,
    Kurowicka and Joe, 2009), and has no constraint that ties one to another."""

    name: str
    row: int
    column: int
    shape: float

    def log_density(self, b: np.ndarray) -> np.ndarray:
        return (self.shape - 1) * np.log(b * (1 - b)) + math.lgamma(2 * self.shape) - 2 * math.lgamma(self.shape)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A group's effects are `root @ offset`, for a standard normal offset and root = diag(scales) chol(correlations).

    `to_working` and `to_raw` take them to the grouping's working basis and to the named coefficients. Correlated
    effects with default priors are those of standardised inputs, so that neither units nor origin matter. Any others
    are the named coefficients themselves. `labels` name the sds, then the correlations, of the named coefficients.
    """

    to_working: np.ndarray
    to_raw: np.ndarray
    scales: tuple[Scale, ...]
    partials: tuple[Partial, ...]
    labels: tuple[str, ...]
    descriptions: tuple[str, ...]

    @classmethod
    def of(cls, number: int, grouping: Grouping, rows: Rows, spread: float, priors: dict[str, Prior]) -> "Covariance":
        """`spread` is the size of the quantity that the effects move. The priors that it uses leave `priors`."""
        group, width = grouping.label, len(grouping.names)
        to_working, to_raw = np.zeros((width, width)), np.eye(width)
        scales: list[Scale] = []
        partials: list[Partial] = []
        sds, correlations = {}, {}
        for design, correlated in zip(grouping.designs, grouping.correlated, strict=True):
            names, start = design.names(), len(scales)
            block = slice(start, start + len(names))
            pairs = [(row, column) for row in range(len(names)) for column in range(row)] if correlated else []
            pair_labels = [f"cor[{names[column]},{names[row]}|{group}]" for row, column in pairs]
            given = [_taken(priors, f"sd[{n}|{group}]", f"{'1' if n == 'Intercept' else n}|{group}") for n in names]
            lkj = _taken(priors, f"cor[{group}]", *pair_labels) if pairs else None
            standard = Standardised.of(design, merged(rows.map(design.factor))).by_term
            if is_standardised := bool(pairs) and not any([*given, lkj]):
                to_working[block, block], to_raw[block, block] = standard, design.to_raw @ standard
                sizes = np.ones(len(names))
            else:
                to_working[block, block] = np.linalg.inv(design.to_raw)
                sizes = np.linalg.norm(design.to_raw @ standard, axis=1)
            where = ", with the inputs standardised" * is_standardised
            for name, prior, size in zip(names, given, sizes, strict=True):
                label = f"sd[{name}|{group}]"
                chosen = _of_sd(label, prior) if prior else Prior("HalfNormal", sigma=spread * size)
                scales.append(Scale(f"scale_{number}_{len(scales)}", chosen, is_default=prior is None))
                sds[label] = f"{chosen}{where}"
            eta = _eta(lkj)
            for (row, column), label in zip(pairs, pair_labels, strict=True):
                shape = eta + (len(names) - 2 - column) / 2
                partials.append(Partial(f"partial_{number}_{len(partials)}", start + row, start + column, shape))
                correlations[label] = f"LKJ(eta={eta:g}){where}"
        described = sds | correlations
        return cls(to_working, to_raw, tuple(scales), tuple(partials), tuple(described), tuple(described.values()))

    @property
    def width(self) -> int:
        return len(self.scales)

    def root(self, values: Values) -> np.ndarray:
        """Draws x width x width."""
        scales, partials = ([values[each.name] for each in kind] for kind in (self.scales, self.partials))
        return np.array(self._rows(scales, partials)).transpose(2, 0, 1)

    def named(self, root: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `root`, for any lower triangular matrices with the same pattern."""
        root = root * np.where(np.einsum("bii->bi", root) < 0, -1.0, 1.0)[:, None, :]
        remaining = np.sqrt(np.cumsum(root[:, :, ::-1] ** 2, axis=2)[:, :, ::-1])
        shares = (1 + np.clip(root / np.maximum(remaining, 1e-300), -1, 1)) / 2
        scales = {scale.name: remaining[:, row, 0] for row, scale in enumerate(self.scales)}
        return scales | {each.name: shares[:, each.row, each.column] for each in self.partials}

    def declare(self) -> Any:
        """Add the scales and correlations to the current PyMC model, and give the root."""
        import pymc as pm
        import pytensor.tensor as pt

        scales = [scale.declare() for scale in self.scales]
        partials = [pm.Beta(each.name, alpha=each.shape, beta=each.shape) for each in self.partials]
        return pt.stack([pt.stack(row) for row in self._rows(scales, partials)])

    def components(self, root: Any) -> tuple[list[Any], list[Any]]:
        """The sds and the correlations of the named coefficients, from roots in NumPy or in PyTensor."""
        rows = [(root * self.to_raw[row, :, None]).sum(axis=-2) for row in range(self.width)]
        sds = [(row**2).sum(axis=-1) ** 0.5 for row in rows]
        pairs = [(each.row, each.column) for each in self.partials]
        return sds, [(rows[i] * rows[j]).sum(axis=-1) / (sds[i] * sds[j] + 1e-300) for i, j in pairs]

    def _rows(self, scales: Sequence[Any], partials: Sequence[Any]) -> list[list[Any]]:
        """Each partial correlation takes its share of what is left of its row's length, and the diagonal the rest."""
        rows = [[scale * float(row == column) for column in range(self.width)] for row, scale in enumerate(scales)]
        for each, b in zip(self.partials, partials, strict=True):
            row = rows[each.row]
            row[each.column], row[each.row] = row[each.row] * (2 * b - 1), row[each.row] * 2 * (b * (1 - b)) ** 0.5
        return rows

    def state(self) -> dict[str, Any]:
        parts = {"scales": [each.state() for each in self.scales], "partials": [vars(each) for each in self.partials]}
        return {**vars(self), **parts}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Covariance":
        scales, partials = tuple(map(Scale.restore, state["scales"])), tuple(Partial(**p) for p in state["partials"])
        texts = tuple(state["labels"]), tuple(state["descriptions"])
        return cls(state["to_working"], state["to_raw"], scales, partials, *texts)


def _taken(priors: dict[str, Prior], *spellings: str) -> Prior | None:
    def plain(name: str) -> str:
        return name.replace(" ", "").replace("`", "")

    found = {key: priors.pop(key) for key in list(priors) if plain(key) in map(plain, spellings)}
    if len(set(found.values())) > 1:
        raise PosterityError(f"The priors for {' and '.join(map(repr, found))} set the same thing. Give one.")
    return next(iter(found.values()), None)


def _of_sd(label: str, prior: Prior) -> Prior:
    """Bambi states the prior of an sd as the `sigma` of a zero-mean Normal, which is accepted too."""
    arguments = dict(prior.arguments)
    if prior.name == "Normal" and isinstance(arguments.get("sigma"), Prior) and arguments.get("mu", 0) == 0:
        prior = arguments["sigma"]
    Scale(label, prior)  # Refuses a prior with negative values, under the name that the user knows.
    return prior


def _eta(prior: Prior | None) -> float:
    if prior is None:
        return 1.0
    eta = dict(prior.arguments).get("eta")
    if prior.name != "LKJCorr" or not isinstance(eta, float) or not 0 < eta < math.inf:
        raise PosterityError(f"Correlations take Prior('LKJCorr', eta=...) with a positive eta, not {prior}.")
    return eta
