"""The proof that a solver solved the model that PyMC defines.

Bayes' theorem holds at every parameter value: ln joint = ln posterior + ln evidence. PyMC supplies the left side and
the solver the right, from separate code.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .fit import Fit
from .posterior import Draws

if TYPE_CHECKING:
    import pymc as pm

TOLERANCE = 1e-8


@dataclass(frozen=True)
class Certificate:
    """`error` is the largest gap between the two sides, in nats, per 100 nats where the log joint is larger."""

    error: float
    points: int

    @property
    def passed(self) -> bool:
        return bool(self.error <= TOLERANCE)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        found = f"the solver and PyMC's log density differ by at most {self.error:.1e} at {self.points} points"
        return f"Certified: {found}." if self.passed else f"NOT certified: {found}. Fit with method='nuts' instead."


def certify(fit: Fit, points: int = 40) -> Certificate:
    claimed_at, claimed = fit.posterior.certify(points, fit.request.rng("certificate"))
    joint = log_joint(fit.model.define(fit.posterior.setup, fit.rows.table), claimed_at)
    return Certificate(float(np.max(abs(joint - claimed) / np.maximum(1, abs(joint) / 100))), len(claimed))


def log_joint(model: "pm.Model", draws: Draws) -> np.ndarray:
    """PyMC's log joint density at each draw of its free variables, untransformed."""
    from pymc.model.transform.conditioning import remove_value_transforms
    from pytensor.graph.rewriting.utils import rewrite_graph

    plain = remove_value_transforms(model)
    # Evaluated in Python, which is quicker than compiling for so few points, but with PyTensor's stable rewrites.
    stable = rewrite_graph(plain.logp(jacobian=False), include=("canonicalize", "stabilize"))
    log_density = plain.compile_fn(stable, inputs=plain.value_vars, mode="FAST_COMPILE", on_unused_input="ignore")
    names = [variable.name for variable in plain.free_RVs]
    return np.array([log_density({name: draws.values[name][at] for name in names}) for at in range(len(draws))])
