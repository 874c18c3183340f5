"""A formula's group terms bound to the training rows: what they add to any linear predictor."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..tables import limits
from ..tables.design import Design
from ..tables.errors import NotAvailable, PosterityError, choices
from ..tables.rows import Rows
from ..tables.survey import Input
from ..tables.table import Table, loosely
from .covariances import Covariance, Partial, Values
from .families import normal_log_density
from .groups import Grouping, is_known
from .priors import Prior
from .scales import Scale
from .weights import contrasts

_KEPT_OFFSETS = 20_000_000  # Past this many values, draws hold the effects alone, which halves their memory.


@dataclass(frozen=True, eq=False)
class Effects:
    """For grouping k: u_k[group] = root_k @ offset_k[group], and a row gains u_k[its group]' psi_k(x).

    A softmax has effects for each of its `outputs`, the classes that are set against a baseline, on a first axis. They
    are mixed so that the log odds between any two classes vary by the same sd.
    """

    groupings: tuple[Grouping, ...]
    covariances: tuple[Covariance, ...]
    outputs: tuple[str, ...] = ()

    @staticmethod
    def split(priors: Mapping[str, Prior] | None, rows: Rows) -> tuple[dict[str, Prior], dict[str, Prior]]:
        """A model's priors, as those of the population and those of the group terms."""
        priors = dict(priors or {})
        own = [key for key in priors if re.match(r"(sd|cor)\[|[^(]*\|", key) and key not in rows.names]
        return {key: prior for key, prior in priors.items() if key not in own}, {key: priors[key] for key in own}

    @classmethod
    def of(
        cls,
        groupings: Sequence[Grouping],
        rows: Rows,
        spread: float,
        priors: Mapping[str, Prior],
        outputs: Sequence[str] = (),
    ) -> "Effects":
        """`spread` is the size of the quantity that the effects move."""
        for each in groupings:
            remedy = "Let fewer terms vary, or make a column with many levels a grouping of its own."
            limits.require(len(each.names), limits.VARYING_TERMS, f"coefficients that vary by {each.label!r}", remedy)
        unused = dict(priors)
        covariances = [Covariance.of(k, each, rows, spread, unused) for k, each in enumerate(groupings)]
        effects = cls(tuple(groupings), tuple(covariances), tuple(outputs))
        for key in unused:
            raise PosterityError(f"There is a prior for {key!r}, but no such parameter. {choices(key, effects.labels)}")
        return effects

    def __iter__(self) -> Iterator[tuple[int, Grouping, Covariance]]:
        return zip(range(len(self.groupings)), self.groupings, self.covariances, strict=True)

    @property
    def scales(self) -> list[Scale]:
        return [scale for each in self.covariances for scale in each.scales]

    @property
    def partials(self) -> list[Partial]:
        return [partial for each in self.covariances for partial in each.partials]

    @property
    def labels(self) -> list[str]:
        """Every sd, then every correlation."""
        return list(self.describe())

    @property
    def is_proper(self) -> bool:
        return all(isinstance(scale.prior, Prior) and scale.prior.is_proper for scale in self.scales)

    def describe(self) -> dict[str, str]:
        """Each parameter's prior."""
        items = [item for each in self.covariances for item in zip(each.labels, each.descriptions, strict=True)]
        return dict(sorted(items, key=lambda item: item[0].startswith("cor")))

    def shape(self, number: int) -> tuple[int, ...]:
        """Of one draw of a grouping's effects."""
        outputs = (len(self.outputs),) if self.outputs else ()
        return *outputs, len(self.groupings[number].levels), self.covariances[number].width

    @property
    def mixing(self) -> np.ndarray:
        return contrasts(max(len(self.outputs), 1))

    @property
    def size(self) -> int:
        return sum(int(np.prod(self.shape(k))) for k, _, _ in self)

    def require_room(self, draws: int) -> None:
        """Refuse to draw more effects than memory can be trusted to hold."""
        try:
            limits.require(
                draws * self.size, limits.DRAWN_VALUES, "values (draws x group effects)", "Ask for fewer draws."
            )
        except PosterityError as error:
            raise NotAvailable(str(error)) from None

    def predictors(self, population: Design) -> tuple[Input, ...]:
        """The columns that a prediction needs. Those that only name groups are optional, and not among them."""
        designs = [population, *(design for each in self.groupings for design in each.designs)]
        return tuple({each.label: each for design in designs for each in design.predictors}.values())

    def select(self, population: Design, table: Table) -> Table:
        """The columns of new data that prediction needs, checked, and those of the groupings that it has."""
        needed = {each.label: each.levels is not None for each in self.predictors(population)}
        present = set(map(loosely, table.headers))
        optional = [name for each in self.groupings for name in each.columns if loosely(name) in present]
        columns = dict.fromkeys(optional, True) | needed
        return table.select(list(columns), [name for name, is_label in columns.items() if is_label])

    def extrapolated(self, population: Design, table: Table) -> np.ndarray:
        return replace(population, predictors=self.predictors(population)).extrapolated(table)

    def basis(self, number: int, table: Table) -> np.ndarray:
        """The matrix that a grouping's `root @ offset` multiplies."""
        return self.groupings[number].basis(table) @ self.covariances[number].to_working

    def data(self, table: Table) -> dict[str, np.ndarray]:
        """The values of the `pm.Data` that `declare` makes."""
        members = {f"member_{k}": grouping.codes(table) for k, grouping, _ in self}
        return members | {f"psi_{k}": self.basis(k, table) for k, _, _ in self}

    def declare(self, table: Table) -> Any:
        """Add the effects to the current PyMC model, non-centred, and give each row's total: rows (x outputs)."""
        import pymc as pm
        import pytensor.tensor as pt

        model = pm.modelcontext(None)
        model.add_coords({name: labels for name, labels in self.coords.items() if name not in model.coords})
        data, total, sds, correlations = self.data(table), 0.0, [], []
        for k, covariance in enumerate(self.covariances):
            member = pm.Data(f"member_{k}", data[f"member_{k}"], dims="obs")
            psi = pm.Data(f"psi_{k}", data[f"psi_{k}"], dims=("obs", f"term_{k}"))
            # The scales times the Cholesky factor of an LKJ correlation matrix.
            root = covariance.declare()
            offset = pm.Normal(f"offset_{k}", mu=0.0, sigma=1.0, dims=self.dims[f"offset_{k}"])
            effects = (offset[..., None, :] * root).sum(axis=-1)
            if self.outputs:
                effects = pt.tensordot(self.mixing, effects, axes=1)
            total += (effects[..., member, :] * psi).sum(axis=-1).T
            # The same in the data's units.
            pm.Deterministic(f"u_{k}", effects @ covariance.to_raw.T, dims=self.dims[f"u_{k}"])
            own_sds, own_correlations = covariance.components(root)
            sds += own_sds
            correlations += own_correlations
        pm.Deterministic("sd", pt.stack(sds), dims="varying")
        if correlations:
            pm.Deterministic("cor", pt.stack(correlations), dims="pair")
        return total

    @property
    def dims(self) -> dict[str, list[str]]:
        first = ["class"] * bool(self.outputs)
        each = {f"{name}_{k}": [*first, f"group_{k}", f"term_{k}"] for name in ("u", "offset") for k, _, _ in self}
        return {"sd": ["varying"], "cor": ["pair"], **each}

    @property
    def coords(self) -> dict[str, list[str]]:
        inner, count = [label[label.index("[") + 1 : -1] for label in self.labels], len(self.scales)
        coords = {"varying": inner[:count], "pair": inner[count:], "class": list(self.outputs)}
        for k, grouping, _ in self:
            coords |= {f"group_{k}": grouping.labels, f"term_{k}": grouping.names}
        return {name: labels for name, labels in coords.items() if labels}

    def components(self, values: Values) -> dict[str, np.ndarray]:
        """The variables `sd` and, if there are correlations, `cor`."""
        parts = [each.components(each.root(values)) for each in self.covariances]
        found = {"sd": [x for part in parts for x in part[0]], "cor": [x for part in parts for x in part[1]]}
        return {name: np.column_stack(columns) for name, columns in found.items() if columns}

    def completed(self, values: Values) -> dict[str, np.ndarray]:
        """Draws of the free variables, with the sds, correlations and effects that follow from them.

        Very many offsets are overwritten by their effects.
        """
        found = {**values, **self.components(values)}
        for k, _, covariance in self:
            if f"offset_{k}" not in values:
                continue
            offsets, root = values[f"offset_{k}"], covariance.to_raw @ covariance.root(values)
            flat, is_kept = offsets.reshape(len(offsets), -1, covariance.width), offsets.size <= _KEPT_OFFSETS
            effects = np.empty(flat.shape) if is_kept else flat
            # A stack of products with a 1 x 1 matrix takes several times as long as multiplying.
            product = np.multiply if covariance.width == 1 else np.matmul
            for start in range(0, len(flat), 64):
                part = slice(start, start + 64)
                product(flat[part], root[part].mT, out=effects[part])
            if self.outputs:
                effects = self.mixing @ effects.reshape(len(offsets), len(self.outputs), -1)
            found[f"u_{k}"] = effects.reshape(offsets.shape)
            if not is_kept:
                del found[f"offset_{k}"]
        return found

    def total(self, table: Table, values: Values) -> np.ndarray:
        """Draws (x outputs) x rows of what the known groups of some rows add."""
        total: Any = 0.0
        for k, grouping, covariance in self:
            codes, effects = grouping.codes(table), values[f"u_{k}"]
            known = is_known(codes, len(grouping.levels))
            raw = self.basis(k, table) @ np.linalg.inv(covariance.to_raw) * known[:, None]
            for term in range(covariance.width):
                total = total + effects[..., term].take(codes * known, axis=-1) * raw[:, term]
        return total

    def draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Of the free variables."""
        self.require_room(count)
        values = {each.name: each.prior.draw(count, rng) for each in self.scales if isinstance(each.prior, Prior)}
        values |= {each.name: rng.beta(each.shape, each.shape, count) for each in self.partials}
        return values | {f"offset_{k}": rng.standard_normal((count, *self.shape(k))) for k, _, _ in self}

    def log_top_prior(self, values: Values) -> np.ndarray:
        """Of the scales and correlations."""
        priors = {each.name: each.prior for each in self.scales if isinstance(each.prior, Prior)}
        if any(prior.is_hierarchical for prior in priors.values()):
            raise NotAvailable("A prior has priors of its own, so only PyMC knows its density.")
        terms = [prior.log_density(values[name]) for name, prior in priors.items()]
        return np.sum([*terms, *(each.log_density(values[each.name]) for each in self.partials)], axis=0)

    def log_prior(self, values: Values) -> np.ndarray:
        if any(f"offset_{k}" not in values for k, _, _ in self):
            raise NotAvailable("With this many groups the draws leave out the offsets that the prior is of. Use fewer.")
        each = [normal_log_density(values[f"offset_{k}"], 0.0, 1.0) for k, _, _ in self]
        return self.log_top_prior(values) + sum(terms.reshape(len(terms), -1).sum(axis=1) for terms in each)

    def extended(self, more: Rows) -> "Effects":
        """With the groups of further rows, under the same priors."""
        return replace(self, groupings=tuple(each.extended(more) for each in self.groupings))

    def state(self) -> dict[str, Any]:
        parts = {name: [each.state() for each in getattr(self, name)] for name in ("groupings", "covariances")}
        return {**parts, "outputs": self.outputs}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Effects":
        groupings, covariances = (
            map(Grouping.restore, state["groupings"]),
            map(Covariance.restore, state["covariances"]),
        )
        return cls(tuple(groupings), tuple(covariances), tuple(state["outputs"]))
