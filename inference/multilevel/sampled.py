"""A `Multilevel` posterior whose variances are draws: from the fast chain, from Laplace's Gaussian or from NUTS."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...models.covariances import Values
from ...models.multilevel import Multilevel
from ...tables.errors import NotAvailable
from ...tables.table import Table
from ..posterior import Draws, Evidence, Request
from ..sampling.convergence import CHAINS
from ..sampling.evidence import bridge
from ..sampling.laplace import find_mode
from ..sampling.outcome import laplace_outcome
from ..sampling.posterior import SampledPosterior, trimmed
from .base import MultilevelPosterior, obstacle
from .drawing import dense_draws
from .grouped import ADVICE, IMPROPER
from .interpolation import for_chains
from .marginal import Marginal
from .nodes import Nodes
from .proposal import sample_chain


class ChainPosterior(MultilevelPosterior, SampledPosterior):
    """`draws` lack the main groups' effects, unless NUTS made them: those are many, and are drawn when asked for."""

    left_out_method = "weights integrated out, variances reweighted"
    waic_method = "weights integrated out"

    @classmethod
    def by_chain(cls, marginal: Marginal, request: Request) -> "ChainPosterior":
        """Raises `Untrusted` if the chain fails its diagnostics."""
        mode = find_mode(marginal.log_density, marginal.start())
        chain, warp = sample_chain(for_chains(marginal), mode, request.draws, request.rng("variances"))
        points, log_jacobian = warp.forward(chain.points)
        stats = chain.sample_stats | {"lp": chain.sample_stats["lp"] - log_jacobian}
        route = "Independence Metropolis over the variances, with the weights and group effects drawn exactly."
        draws = trimmed(Draws(marginal.named(points), chains=CHAINS, sample_stats=stats), request.draws)
        return cls(marginal, request)._holding("metropolis", route, draws, chain.evidence)

    @classmethod
    def by_laplace(cls, marginal: Marginal, request: Request) -> "ChainPosterior":
        mode = find_mode(marginal.log_density, marginal.start())
        if not mode.converged:
            raise NotAvailable("The variances' posterior has no smooth peak to approximate. Use method='auto'.")
        found = laplace_outcome(
            for_chains(marginal), mode, lambda points, chains: Draws(marginal.named(points), chains=chains), request
        )
        route = "Laplace: a Gaussian for the log sds and the correlations, with the weights exact given those."
        posterior = cls(marginal, request)._holding("laplace", route, found.draws, found.evidence())
        posterior.notes += found.notes
        return posterior

    @classmethod
    def by_nuts(
        cls, model: Multilevel, marginal: Marginal, table: Table, request: Request, why: str
    ) -> "ChainPosterior":
        from ..sampling.nuts import run_nuts

        setup, posterior = marginal.setup, cls(marginal, request)
        keep = ["w", *["sigma"] * (setup.noise.is_learnt and setup.noise.is_precision)]
        setup.effects.require_room(request.draws)
        run = run_nuts(model.define(setup, table), request, keep=keep, target_accept=0.9, advice=ADVICE)
        posterior.method, posterior.route = "nuts", run.route
        posterior.notes += (*[f"Sampled by NUTS, because {why}."] * bool(why), *run.notes)
        posterior.draws, rng = run.draws, request.rng("evidence")
        if obstacle(setup):
            posterior._record(lambda: run.evidence(rng), has_jacobian=True)
        else:
            posterior._record(
                lambda: bridge(for_chains(marginal), marginal.points(run.draws.values), run.draws.chains, rng)
            )
        return posterior

    @classmethod
    def restored(cls, marginal: Marginal, request: Request, state: Mapping[str, Any]) -> "ChainPosterior":
        posterior = cls(marginal, request)
        posterior.restore_sampled(state)
        return posterior

    def _holding(self, method: str, route: str, variances: Draws, evidence: Evidence) -> "ChainPosterior":
        self.method, self.route = method, route
        self.draws = replace(
            variances, values=dense_draws(self.marginal, variances.values, self.request.rng("weights"))
        )
        self._record(lambda: evidence)
        return self

    def _record(self, find: Callable[[], Evidence], has_jacobian: bool = False) -> None:
        """Keep the evidence on the scale of y, or the reason why there is none."""
        try:
            if not self.is_proper:
                raise NotAvailable(IMPROPER)
            shift, found = self.setup.log_jacobian() * (not has_jacobian), find()
            self.found_evidence = replace(found, value=found.value + shift)
        except NotAvailable as reason:
            self.found_evidence = str(reason)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.of_draws(self.marginal, self.draws.values)

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        picks, main = np.resize(rng.permutation(len(self.draws)), count), f"offset_{self.marginal.main}"
        return {name: each[picks] for name, each in self.draws.values.items() if name != main}

    def parameters(self) -> pd.DataFrame:
        values = self.draws.values
        return pd.DataFrame(dict(zip(self.setup.weights.names, values["w"].T, strict=True)) | self.reported(values))

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return replace(
            self.completed(self.draws.values, rng.standard_normal),
            chains=self.draws.chains,
            sample_stats=self.draws.sample_stats,
        )

    def state(self) -> dict[str, Any]:
        return super().state() | self.sampled_state()
