"""Linear regression on any basis (Bishop, sections 1.2.5 and 1.2.6)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..tables.table import Table
from .linear import LinearModel, LinearSetup

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class Regression(LinearModel):
    """A numeric response, linear in a basis of terms, categories, interactions and splines, with Gaussian noise.

        w ~ Normal(0, 1 / alpha)
        t ~ Normal(w' phi(x), 1 / beta)

    Args:
        formula: Such as `"log(price) ~ area * district + bs(age, df=5)"`.
        alpha: The precision of the standardised weights: a number, or a prior to learn it. By default it is weak.
        beta: The noise precision 1 / sigma², in the response's units: a number or a prior.
        priors: Priors for single coefficients, whole terms and `sigma`, in the data's units.
        standardize: False gives the book's model to the letter: one `alpha` over the raw weights, the constant's too.
    """

    equations = ("mu = w' phi(x)", "t ~ Normal(mu, sigma)")

    def define(self, setup: LinearSetup, table: Table) -> "pm.Model":
        import pymc as pm

        data = setup.data(table)
        with pm.Model() as model:
            phi = pm.Data("phi", data["phi"], dims=("obs", "basis"))
            t = pm.Data("t", data["t"], dims="obs")
            level = pm.Data("level", setup.weights.level)
            theta = setup.weights.declare()
            sigma = setup.declare_sigma()
            pm.Normal("y", mu=level + phi @ theta, sigma=sigma, observed=t, dims="obs")
            setup.declare_jacobian(table)
        return model
