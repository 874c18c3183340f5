"""What the models of a numeric response that are linear in their weights share: arguments, basis and priors."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from ..tables.design import Design
from ..tables.errors import NotAvailable, PosterityError, counted
from ..tables.indexed import Matrix
from ..tables.moments import Factor
from ..tables.rows import Rows
from ..tables.table import Table
from .base import Model, checked_priors
from .priors import Prior
from .scales import Scale, check_scale
from .standardising import Standardised
from .weights import Weights


@dataclass(frozen=True, eq=False)
class Summary:
    """All that a Gaussian likelihood needs of the rows: the factor of [basis | t - origin], and sum ln |dt/dy|."""

    factor: Factor
    log_jacobian: float

    @classmethod
    def of(cls, design: Design, table: Table) -> "Summary":
        observed = design.response.observed(table, design.states)
        targets = design.response.forward(observed)
        factor = design.factor(table, lambda rows: targets[rows, None] - origin(design))
        return cls(factor, float(np.sum(design.response.log_jacobian(observed))))

    @classmethod
    def of_matrix(cls, design: Design, matrix: Matrix, targets: np.ndarray) -> "Summary":
        """From rows of the working basis and their t, without the Jacobian."""
        return cls(Factor.of(np.column_stack([np.asarray(matrix), targets - origin(design)])), 0.0)

    @classmethod
    def over(cls, design: Design, rows: Rows) -> "Summary":
        return reduce(cls.merged, rows.map(partial(cls.of, design)))

    def merged(self, other: "Summary") -> "Summary":
        return Summary(self.factor.merged(other.factor), self.log_jacobian + other.log_jacobian)


def origin(design: Design) -> float:
    """What is taken off t before factoring, so that a large offset costs no digits."""
    return design.outcome.means[0] if design.outcome and design.has_intercept else 0.0


@dataclass(frozen=True, eq=False)
class LinearSetup:
    """A linear model bound to its training rows. `spread` is the size of t that the default priors are scaled to."""

    design: Design
    weights: Weights
    noise: Scale
    summary: Summary
    spread: float
    rank: int
    redundancy: str

    def basis(self, table: Table) -> Matrix:
        """The matrix that theta multiplies."""
        return self.design.basis(table) @ self.weights.to_working

    def observed(self, table: Table) -> np.ndarray:
        """y, before any transform."""
        return self.design.response.observed(table, self.design.states)

    def data(self, table: Table) -> dict[str, np.ndarray]:
        """The values of the PyMC model's `pm.Data`. Without the response's columns, t is zeros."""
        known = set(self.design.response.expression.columns) <= set(table.frame.columns)
        targets = self.design.response.forward(self.observed(table)) if known else np.zeros(len(table))
        return {"phi": np.asarray(self.basis(table)), "t": targets}

    def declare_sigma(self) -> Any:
        """Add the noise to the current PyMC model, and give its sd."""
        import pymc as pm

        sigma = self.noise.declare()
        return pm.Deterministic("sigma", sigma) if self.noise.is_precision and self.noise.is_learnt else sigma

    def declare_jacobian(self, table: Table) -> None:
        """Make the current PyMC model a density of y, not of a transform of it."""
        import pymc as pm

        total = np.sum(self.design.response.log_jacobian(self.observed(table)))
        if self.design.response.steps and np.isfinite(total):
            pm.Potential("jacobian", pm.Data("log_jacobian", total))

    def log_jacobian(self) -> float:
        """What moves a total log score from the transformed response to y."""
        if not np.isfinite(self.summary.log_jacobian):
            raise NotAvailable(
                "The response's transform is infinitely steep at an observed value, such as sqrt at 0, so y has no "
                "density there. Shift it, as in sqrt(y + 0.5)."
            )
        return self.summary.log_jacobian

    def describe(self) -> dict[str, str]:
        """Each parameter's prior, in the data's units."""
        noise = str(self.noise.prior) if self.noise.is_learnt else f"fixed at {self.noise.prior:.4g}"
        return self.weights.describe() | {self.noise.name: noise}

    def state(self) -> dict[str, Any]:
        parts = {"design": self.design.state(), "weights": self.weights.state(), "noise": self.noise.state()}
        return {**vars(self), **parts, "summary": asdict(self.summary)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "LinearSetup":
        summary = Summary(Factor(**state["summary"]["factor"]), state["summary"]["log_jacobian"])
        parts = Design.restore(state["design"]), Weights.restore(state["weights"]), Scale.restore(state["noise"])
        return cls(*parts, summary, state["spread"], state["rank"], state["redundancy"])


@dataclass(frozen=True, repr=False)
class LinearModel(Model[LinearSetup]):
    """t = w' phi(x) + noise. A subclass states the noise in `define`."""

    _: KW_ONLY
    alpha: float | Prior | None = None
    beta: float | Prior | None = None
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)
    standardize: bool = True

    # Parameters other than the weights; `priors` may name them, and a column of the same name gains backticks.
    parameters: ClassVar[tuple[str, ...]] = ("sigma",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale("alpha", self.alpha)
        check_scale("beta", self.beta)
        object.__setattr__(self, "priors", checked_priors(self.priors))
        if self.beta is not None and "sigma" in (self.priors or {}):
            raise PosterityError("beta and priors['sigma'] both describe the noise, as beta = 1 / sigma². Give one.")

    def design(self, rows: Rows) -> Design:
        return Design.learn(self.parsed(rows), rows, "numeric")

    def bind(self, rows: Rows) -> LinearSetup:
        design = self.design(rows)
        if not design.columns:
            raise PosterityError(f"The formula {self.formula!r} leaves no term. Write 'y ~ 1' for a constant alone.")
        summary = Summary.over(design, rows)
        count = summary.factor.count
        spread = float(np.linalg.norm(summary.factor.triangle[int(design.has_intercept) :, -1]) / np.sqrt(count))
        assert design.outcome is not None
        if design.outcome.high - design.outcome.low <= 1e-15 * abs(design.outcome.high):
            spread = self._spread_of_constant(design.outcome.label, count, rows)
        standardised = Standardised.of(design, summary.factor)
        priors = dict(self.priors or {})
        names = design.names([*self.parameters, *(["alpha"] if isinstance(self.alpha, Prior) else [])])
        weights = Weights.of(
            design,
            standardised.scaling(self.alpha),
            names,
            location=origin(design),
            spread=spread,
            alpha=self.alpha,
            priors={name: prior for name, prior in priors.items() if name not in self.parameters},
            standardize=self.standardize,
        )
        if self.beta is not None:
            noise = Scale("beta", self.beta, is_precision=True)
        else:
            # A half-normal has density at zero, so it sets no floor, but no spike there to chase.
            noise = Scale("sigma", priors.get("sigma", Prior("HalfNormal", sigma=spread)), False, "sigma" not in priors)
        return LinearSetup(
            design, weights, noise, summary, spread, standardised.rank, standardised.redundancy(names, count)
        )

    def _spread_of_constant(self, label: str, count: int, rows: Rows) -> float:
        """A response without spread gives default priors no scale, so only a fully stated model can go on."""
        if not self.standardize and self.alpha is not None and self.beta is not None:
            return 1.0
        if count == 1:
            raise PosterityError(f"Too few rows: a regression needs at least 2. {rows.account} Add rows.")
        raise PosterityError(
            f"The response {label!r} is constant over all {counted(count, 'row')}, so there is nothing to explain. "
            "Check the column and any filter applied to the data."
        )
