"""Regression with Student-t noise (Bishop, section 2.3.7)."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from ..tables.errors import PosterityError
from ..tables.table import Table
from .linear import LinearModel, LinearSetup
from .priors import Prior
from .scales import Scale, check_scale

if TYPE_CHECKING:
    import pymc as pm

_ABOVE_ONE = "nu_minus_1"


@dataclass(frozen=True, repr=False)
class RobustRegression(LinearModel):
    """A numeric response, linear in its basis, with heavy-tailed noise that lets outliers lie where they are.

        w ~ Normal(0, 1 / alpha)
        nu - 1 ~ Gamma(2, 0.1)
        t ~ StudentT(nu, w' phi(x), sigma)

    sigma is the scale of the noise, not its sd. The other arguments are those of `Regression`.

    Args:
        nu: The degrees of freedom: a number, or a prior. By default they are learnt, and stay above 1 so that the
            predictive mean exists.
    """

    _: KW_ONLY
    nu: float | Prior | None = None

    parameters = ("sigma", "nu")
    equations = ("mu = w' phi(x)", "t ~ StudentT(nu, mu, sigma)")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale("nu", self.nu)
        if self.nu is not None and "nu" in (self.priors or {}):
            raise PosterityError("nu= and priors['nu'] both describe the degrees of freedom. Give one.")

    @property
    def tails(self) -> Scale:
        """What is fixed or has the prior: nu less `least_nu`."""
        stated = (self.priors or {}).get("nu", self.nu)
        return Scale(_ABOVE_ONE, Prior("Gamma", alpha=2, beta=0.1)) if stated is None else Scale("nu", stated)

    @property
    def least_nu(self) -> float:
        return float(self.nu is None and "nu" not in (self.priors or {}))

    def define(self, setup: LinearSetup, table: Table) -> "pm.Model":
        import pymc as pm

        data = setup.data(table)
        with pm.Model() as model:
            phi = pm.Data("phi", data["phi"], dims=("obs", "basis"))
            t = pm.Data("t", data["t"], dims="obs")
            theta = setup.weights.declare()
            mu = pm.Data("level", setup.weights.level) + phi @ theta
            sigma = setup.declare_sigma()
            nu = self.tails.declare()
            if self.least_nu:
                nu = pm.Deterministic("nu", self.least_nu + nu)
            pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=t, dims="obs")
            setup.declare_jacobian(table)
        return model
