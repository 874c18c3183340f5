"""What a DataTree holds, and the posterior that can be had from that alone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...tables.errors import NotAvailable, PosterityError
from ...tables.table import Table
from ..posterior import Draws, Target
from ..predictive import Predictive
from ..sampling.convergence import NUTPIE_STATISTICS, Convergence
from ..sampling.doubts import unreliable
from ..sampling.outcome import Outcome, OutcomePosterior, no_evidence
from .layout import chosen, columns_of, no_rows, tie_breaks, training_positions
from .naming import flattened

_SAMPLE = ("chain", "draw")
_DRAWN = ("log_likelihood", "posterior_predictive", "log_prior")
_FEW_ROWS = 20
_POSITION = "position among the draws"
_WITH_MODEL = "Pass the model too, as in po.adopt(tree, model)."


class Stored:
    """A private copy of the list of a tree's groups. Their arrays are only ever read."""

    def __init__(self, tree: xr.DataTree) -> None:
        self.groups = {name: node.to_dataset().copy() for name, node in tree.children.items()}
        posterior = self.groups.get("posterior")
        if posterior is None or not posterior.data_vars or not set(_SAMPLE) <= set(posterior.dims):
            raise PosterityError("The tree has no posterior group with chains and draws. Pass what pm.sample returned.")
        self.layout = posterior.sizes["chain"], posterior.sizes["draw"]
        self.observed = {str(name): each.values for name, each in self.groups.get("observed_data", {}).items()}
        self.scored = list(self.observed or map(str, self.groups.get("log_likelihood", {})))
        # A variable with a value for each row, such as a fitted mean, is not a parameter to summarise.
        counts = {len(each) for each in self.observed.values() if each.ndim and len(each) > _FEW_ROWS}
        names = [
            str(k) for k, each in posterior.items() if set(_SAMPLE) <= set(each.dims) and each.dtype.kind in "biuf"
        ]
        values = {name: self.flat("posterior", name) for name in names}
        self.parameters = [name for name in names if not counts & set(values[name].shape[1:])] or names
        stats = {
            NUTPIE_STATISTICS.get(str(name), str(name)): self.flat("sample_stats", str(name))
            for name, each in self.groups.get("sample_stats", {}).items()
            if each.shape == self.layout and each.dtype.kind in "biuf"
        }
        dims = {name: [str(dim) for dim in posterior[name].dims if dim not in _SAMPLE] for name in names}
        coords = {dim: posterior[dim].values.tolist() for each in dims.values() for dim in each}
        self.draws = Draws(values, dims, coords, self.layout[0], stats)

    def flat(self, group: str, name: str) -> np.ndarray:
        """Draws x the rest."""
        array = self.groups[group][name].transpose(*_SAMPLE, ...)
        return array.values.reshape(-1, *array.shape[2:])

    def pointwise(self, group: str, name: str) -> np.ndarray | None:
        """A group's values of a variable, if it has them for every draw."""
        if name not in self.groups.get(group, ()):
            return None
        return self.flat(group, name) if tuple(map(self.groups[group].sizes.get, _SAMPLE)) == self.layout else None

    def differing(self, arrays: Mapping[str, np.ndarray]) -> list[str]:
        """The names under which the tree records other data than these."""
        held = {str(k): v.values for k, v in self.groups.get("constant_data", {}).items()} | self.observed
        pairs = ((name, np.ravel(held[name]), np.ravel(each)) for name, each in arrays.items() if name in held)
        return [name for name, a, b in pairs if a.shape != b.shape or not np.allclose(a, b, 1e-6, 0, equal_nan=True)]

    @cached_property
    def convergence(self) -> Convergence | None:
        if self.layout[1] < 8:
            return None
        values = {name: self.draws.values[name] for name in self.parameters}
        return Convergence.of(values, self.layout[0], int(np.sum(self.draws.sample_stats.get("diverging", 0))))

    def outcome(self, draws: Draws) -> Outcome:
        attrs = self.groups["posterior"].attrs
        library = attrs.get("modeling_interface") or attrs.get("inference_library") or "elsewhere"
        route = f"Adopted from {library}: {self.layout[0]:,} x {self.layout[1]:,} draws, not sampled again."
        faults = self.convergence.faults if self.convergence else ["there are too few to judge"]
        notes = (unreliable("The tree fails its diagnostics", faults, "Sample for longer."),)
        reason = f"Draws alone give no evidence, which needs the model's density. {_WITH_MODEL}"
        return Outcome(draws, "adopted", route, no_evidence(reason), notes if faults else ())

    def confirm(self, posterior: Any) -> None:
        """Refuse a model whose likelihood is not the one that the tree recorded."""
        if posterior.is_pointwise and (held := self.pointwise("log_likelihood", posterior.y.name)) is not None:
            first = replace(posterior.draws, values={name: each[:2] for name, each in posterior.draws.values.items()})
            expected = held[:2].reshape(*held[:2].shape[:2], -1).sum(axis=-1)
            if not np.allclose(posterior.log_likelihood(posterior.rows.table, first), expected, 1e-4, 1e-4):
                raise PosterityError("The model's log likelihood is not the tree's. Pass the model that was sampled.")

    def merged(self, made: dict[str, Any]) -> dict[str, Any]:
        """The tree as it came, with any further groups that were made, on its own chain and draw labels."""
        labels = {dim: self.groups["posterior"][dim].values for dim in _SAMPLE}
        drawn = {name: made[name].assign_coords(labels) for name in _DRAWN if name in made}
        return made | drawn | self.groups


class StoredPosterior(OutcomePosterior):
    """Likelihoods and replications are looked up, so each draw carries its position."""

    setup = None

    def __init__(self, stored: Stored, var_name: str | None) -> None:
        draws = stored.draws
        self.stored, self.parameter_count = stored, sum(draws.values[name][0].size for name in stored.parameters)
        self.take(stored.outcome(replace(draws, values={**draws.values, _POSITION: np.arange(len(draws))})))
        try:
            if not stored.observed:
                raise NotAvailable(f"The tree has no observed_data, so it has no rows. {_WITH_MODEL}")
            self.name = chosen(stored.scored, var_name)
        except NotAvailable as reason:
            self._lack, self.is_pointwise, self.target = str(reason), False, Target("density", tuple(stored.scored))
            self.rows = no_rows(stored.observed)
            return
        values, groups = np.atleast_1d(stored.observed[self.name]), stored.groups
        data = {
            str(name): each
            for name, each in groups.get("constant_data", {}).items()
            if each.shape[:1] == values.shape[:1] and each.dtype.kind in "biuf" and np.isfinite(each.values).all()
            if name != self.name and not np.array_equal(each.values, values)
        }
        arrays = {self.name: groups["observed_data"][self.name], **data}
        dims = {name: list(map(str, each.dims)) for name, each in arrays.items()}
        coords = {dim: each[dim].values.tolist() for each in arrays.values() for dim in each.dims}
        self.layout = columns_of(self.name, values, {name: each.values for name, each in data.items()}, dims, coords)
        self.rows, self.predictors = self.layout.rows(), self.layout.predictors
        self._likelihood = stored.pointwise("log_likelihood", self.name)
        self._replicates = stored.pointwise("posterior_predictive", self.name)
        is_discrete = (values if self._replicates is None else self._replicates).dtype.kind != "f"
        seen = [each for each in (values, self._replicates) if each is not None]
        if values.ndim > 1:
            self.target = Target("mass" if is_discrete else "density", self.layout.names)
        elif is_discrete and all(each.min() >= 0 and each.max() <= 1 for each in seen):
            self.target = Target("class", self.layout.names, (0, 1))
        else:
            self.target = Target("numeric", self.layout.names, is_count=is_discrete)

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        return flattened(draws, self.stored.parameters)

    def observed(self, table: Table) -> np.ndarray:
        if not self.is_pointwise:
            raise NotAvailable(self._lack)
        return self.layout.observed(table)

    def predict(self, table: Table, noise: bool, seed: int) -> Predictive:
        raise NotAvailable(f"Draws alone cannot predict. {_WITH_MODEL}")

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        self.observed(table)
        found = self._look_up(self._likelihood, table, draws, "log_likelihood", "pm.compute_log_likelihood(tree)")
        return found.reshape(*found.shape[:2], -1).sum(axis=-1, dtype=float)

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        shape = self.observed(table).shape
        call = "pm.sample_posterior_predictive(tree, extend_inferencedata=True)"
        return self._look_up(self._replicates, table, draws, "posterior_predictive", call).reshape(len(draws), *shape)

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        observed = self.observed(table)
        if self.target.kind == "class":
            own = self.log_likelihood(table, draws)
            with np.errstate(divide="ignore"):
                other = np.log(-np.expm1(np.minimum(own, 0)))
            return {"log_proba": np.where(observed[:, None] == [0, 1], own[..., None], other[..., None])}
        if self.target.kind != "numeric" or self._replicates is None:
            return {}
        new, share = self.replicate(table, draws, np.random.default_rng(0)), tie_breaks(table)
        below = ((new < observed) + share * (new == observed)) * len(draws)
        # As a rank among the replications, which is never quite 0 or 1.
        return {"pit": (below + share) / (len(draws) + 1), "mean": new, "variance": np.zeros((1, 1))}

    def log_prior(self, draws: Draws) -> np.ndarray:
        held = [self.stored.pointwise("log_prior", str(name)) for name in self.stored.groups.get("log_prior", ())]
        parts = [each.reshape(len(each), -1) for each in held if each is not None]
        if not parts:
            raise NotAvailable(f"The tree has no log_prior group. {_WITH_MODEL}")
        return np.hstack(parts).sum(axis=1)[draws.values[_POSITION]]

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        raise NotAvailable(f"Draws alone do not show which priors are learnt. {_WITH_MODEL}")

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        raise NotAvailable(f"Draws alone say nothing of the prior. {_WITH_MODEL}")

    def relabelled(self, tree: dict[str, Any]) -> dict[str, Any]:
        return dict(self.stored.groups)

    def _look_up(self, held: np.ndarray | None, table: Table, draws: Draws, group: str, call: str) -> np.ndarray:
        if held is None or held.shape[1:2] != (len(self.rows),):
            raise NotAvailable(f"The tree has no {group} for each draw and row. Add it with {call}. Or: {_WITH_MODEL}")
        rows = training_positions(self.rows.table, table, self.predictors)
        if rows is None:
            raise NotAvailable(f"Draws alone cannot be taken to new rows. {_WITH_MODEL}")
        return held[np.ix_(draws.values[_POSITION], rows)]
