"""The prior of Gaussians' means and covariances: a Normal-Wishart, with whatever the user puts in its place."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..tables.errors import PosterityError, choices
from ..tables.scatter import diagonals
from .normal_wishart import NormalWishart
from .priors import Prior

# The power of each that is the standard deviation.
SPREADS = {"sd": 1.0, "variance": 0.5, "precision": -0.5}
_CONJUGATE = {"precision": "Gamma", "variance": "InverseGamma"}

Given = tuple[str, int, Prior]  # "mean" or one of SPREADS, a column's position, and its prior.


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """`belief` is about the columns less their origin. The PyMC model also divides them by `units`, for NUTS's sake.

    `given` are priors that have no conjugate form. `mode_of` is the parameter that the prior was stated for, and so the
    one whose mode MAP reports.
    """

    belief: NormalWishart
    units: np.ndarray
    given: tuple[Given, ...] = ()
    mode_of: str = "precision"

    @classmethod
    def of(
        cls, belief: NormalWishart, units: np.ndarray, given: Sequence[Given], origin: Sequence[float]
    ) -> "GaussianPrior":
        """Fold the given priors into the Normal-Wishart, where they are conjugate."""
        means = [each for each in given if each[0] == "mean"]
        spreads = sorted((each for each in given if each[0] != "mean"), key=lambda each: each[1])
        if (means and belief.knows_mean) or (spreads and belief.knows_covariance):
            raise PosterityError("A mean or variance that is known cannot have a prior too. Give one or the other.")
        mode_of = "precision"
        shapes = {
            (kind, prior.numbers["alpha"]) if prior.name == _CONJUGATE.get(kind) and prior.numbers else None
            for kind, _, prior in spreads
        }
        if belief.size == 1 and len(spreads) == len(units) and len(shapes) == 1 and (shape := shapes.pop()):
            rates = np.array([(prior.numbers or {})["beta"] for _, _, prior in spreads])
            scatter = np.broadcast_to(2 * rates[:, None, None], belief.scatter.shape).copy()
            belief = replace(belief, scatter=scatter, dof=np.full(len(scatter), 2 * shape[1]))
            mode_of, spreads = shape[0], []
        if belief.knows_covariance and len(units) == len(means) == 1 and means[0][2].name == "Normal":  # noqa: SIM102
            if numbers := means[0][2].numbers:
                centre, rows = numbers["mu"] - origin[0], belief.scatter.item() / numbers["sigma"] ** 2
                belief, means = replace(belief, means=np.full((1, 1), centre), mean_rows=np.full(1, rows)), []
        return cls(belief, units, (*means, *spreads), mode_of)

    def dims(self, by_class: bool) -> dict[str, list[str]]:
        """Of each variable that the PyMC model has. What is known is not a variable."""
        belief = self.belief
        of_means, of_spreads = ["class"] * by_class, ["class"] * (len(belief.scatter) > 1)
        dims: dict[str, list[str]] = {}
        if len(self.units) and not belief.knows_mean:
            dims |= {"mean": [*of_means, "feature"], "z_mean": [*of_means, "feature"]}
        if len(self.units) and not belief.knows_covariance:
            matrix = [*of_spreads, "feature", *["other_feature"] * (belief.size > 1)]
            dims |= {"sd": [*of_spreads, "feature"], **({"corr": matrix} if belief.size > 1 else {})}
            dims["z_precision"] = matrix
        return dims

    def declare(self, origin: Sequence[float], by_class: bool) -> tuple[Any, Any]:
        """Add it to the current PyMC model. Gives the means and the covariances, in the data's units."""
        import pymc as pm
        import pytensor.tensor as pt

        # The z_ variables are of the columns less `origin`, over `units`.
        dims, units = self.dims(by_class), self.units
        m, kappa, psi, nu = self.hyperparameters(by_class)
        if self.belief.knows_covariance:
            covariance: Any = pt.as_tensor(psi)
        else:
            if self.belief.size > 1:
                scale = np.linalg.cholesky(np.linalg.inv(psi))
                precision = pm.Wishart("z_precision", nu=int(nu), scale_chol=scale, dims=dims["corr"])
                covariance = pt.linalg.inv(precision)
                sd = pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))
                pm.Deterministic("corr", covariance / sd[..., None] / sd[..., None, :], dims=dims["corr"])
            elif self.gives_every_spread:
                covariance = sd = pt.ones(psi.shape)
            else:
                covariance = 1 / pm.Gamma("z_precision", alpha=nu / 2, beta=psi / 2, dims=dims["sd"])
                sd = pt.sqrt(covariance)
            if self.given:
                ratio = self.declare_given(sd * units, dims["sd"], of_means=False) / (sd * units)
                covariance *= ratio[..., None] * ratio[..., None, :] if self.belief.size > 1 else ratio**2
                sd = sd * ratio
            pm.Deterministic("sd", sd * units, dims=dims["sd"])
        if self.belief.knows_mean or self.gives_every_mean:
            z_mean = pt.as_tensor(m)
        elif self.belief.size > 1:
            # Not tau=: PyMC 6 gets that form's log density wrong for more than one row.
            z_mean = pm.MvNormal("z_mean", mu=m, cov=covariance / kappa, dims=dims["mean"])
        else:
            z_mean = pm.Normal("z_mean", mu=m, sigma=pt.sqrt(covariance / kappa), dims=dims["mean"])
        mean = np.array(origin) + z_mean * units
        if not self.belief.knows_mean:
            if self.given:
                mean = self.declare_given(mean, dims["mean"], of_means=True)
            mean = pm.Deterministic("mean", mean, dims=dims["mean"])
        return mean, covariance * (np.outer(units, units) if self.belief.size > 1 else units**2)

    def declare_given(self, values: Any, dims: Sequence[str], of_means: bool) -> Any:
        """Put the given priors in the place of some means or sds. A variable goes by its column's position."""
        for kind, at, prior in self.given:
            if (kind == "mean") == of_means:
                variable = prior.declare(f"{kind}_{at}", dims=tuple(dims[:-1]) or None)
                values = values[..., at].set(variable if of_means else variable ** SPREADS[kind])
        return values

    def hyperparameters(self, by_class: bool) -> tuple[np.ndarray, float, np.ndarray, float]:
        """m, kappa, Psi and nu in standard units, in the shapes of the PyMC variables."""
        standard = self.belief.rescaled(self.units)
        psi = standard.scatter[:, 0] if standard.size > 1 else diagonals(standard.scatter)
        m = standard.means if by_class else standard.means[0]
        return m, float(standard.mean_rows[0]), psi if len(psi) > 1 else psi[0], float(standard.dof[0])

    @property
    def gives_every_mean(self) -> bool:
        return sum(kind == "mean" for kind, _, _ in self.given) == len(self.units)

    @property
    def gives_every_spread(self) -> bool:
        return sum(kind != "mean" for kind, _, _ in self.given) == len(self.units)

    def describe(self, names: Sequence[str], origin: Sequence[float]) -> dict[str, str]:
        """Each parameter's prior, in the data's units."""
        belief, lines = self.belief, {}
        given = {(kind == "mean", at): (kind, str(prior)) for kind, at, prior in self.given}
        for at, name in enumerate(names):
            centre = f"{origin[at] + belief.means[0, at]:.6g}"
            text = f"Normal(mu={centre}, sigma={belief.mean_rows[0] ** -0.5:.4g} sd)"
            kind, text = given.get((True, at), ("mean", f"fixed at {centre}" if belief.knows_mean else text))
            lines[f"{kind}[{name}]"] = text
        for at, (name, scatter) in enumerate(zip(names, diagonals(belief.scatter)[0], strict=True)):
            text = f"InverseGamma(alpha={(belief.dof[0] - belief.size + 1) / 2:.4g}, beta={scatter / 2:.4g})"
            text = f"fixed at {scatter:.4g}" if belief.knows_covariance else text
            kind, text = given.get((False, at), ("variance", text))
            lines[f"{kind}[{name}]"] = text
        if belief.size > 1 and not belief.knows_covariance:
            lines["corr"] = f"that of a precision matrix under Wishart(nu={belief.dof[0]:g})"
        return lines

    def state(self) -> dict[str, Any]:
        given = [[kind, at, prior.state()] for kind, at, prior in self.given]
        return {"belief": asdict(self.belief), "units": self.units, "given": given, "mode_of": self.mode_of}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "GaussianPrior":
        given = tuple((kind, at, Prior.restore(prior)) for kind, at, prior in state["given"])
        return cls(NormalWishart(**state["belief"]), state["units"], given, state["mode_of"])


def given_priors(priors: Mapping[str, Prior], names: Sequence[str], others: Sequence[str] = ()) -> list[Given]:
    """`sd` is every column's, and `sd[x]` one column's, which takes precedence. `others` are the caller's own."""
    kinds = ("mean", *SPREADS)
    known = {kind: (kind, list(range(len(names)))) for kind in kinds if names}
    known |= {f"{kind}[{name}]": (kind, [at]) for kind in kinds for at, name in enumerate(names)} if priors else {}
    given: dict[tuple[bool, int], Given] = {}
    stated: dict[tuple[bool, str], str] = {}
    for key in sorted(priors.keys() - set(others), key=lambda key: (key not in kinds, key)):
        if key not in known:
            raise PosterityError(f"There is no parameter {key!r} to give a prior. {choices(key, [*others, *known])}")
        (kind, positions), prior = known[key], priors[key]
        if (other := stated.setdefault((kind == "mean", key.removeprefix(kind)), key)) != key:
            raise PosterityError(f"The priors on {other!r} and {key!r} describe the same spread. Give one.")
        if prior.name in ("Wishart", "MvNormal"):
            raise PosterityError(
                "Set the Normal-Wishart with prior_mean, prior_mean_rows, prior_scatter and prior_dof."
            )
        if kind != "mean" and prior.support[0] < 0:
            raise PosterityError(f"{key} is positive, and its prior {prior} can be negative. Use HalfNormal or Gamma.")
        given |= {(kind == "mean", at): (kind, at, prior) for at in positions}
    return list(given.values())
