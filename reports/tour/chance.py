"""Section 1.2: probability."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..digits import percent
from ..marks import BLUE, INK, MUTED, ORANGE, band, lines, name_rows
from .curves import fitted_sine
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def rules(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        views = {"any part": v.table.marginal("machine"), "a faulty part": v.blame, "a sound part": v.cleared}
        old = np.array([view["old"] for view in views.values()])
        ax.barh(range(3), old, 0.6, color=ORANGE, label="the old machine")
        ax.barh(range(3), 1 - old, 0.6, left=old, color=BLUE, label="the new machine")
        for at, share in enumerate(old):
            ax.text(share / 2, at, percent(share), ha="center", va="center")
        name_rows(ax, list(views))

    alt = "The old machine's share of all parts, of faulty parts and of sound parts."
    return Stop(
        "The sum rule, the product rule and Bayes' rule",
        "An old machine makes a fifth of a factory's parts and spoils 30% of them. A new one makes the rest and spoils "
        "5%. Multiplying gives the joint table, summing gives its margins, and dividing reverses the question.",
        [panel("Which machine made it?", alt, draw, 2.2, xlabel="probability", xlim=(0, 1))],
        f"Overall, {percent(v.faulty)} of parts are faulty. Finding a fault raises the probability of the old machine "
        f"from {percent(v.makers['old'])} to {percent(v.blame['old'])}. A sound part is no surprise from either, so it "
        f"moves that only to {percent(v.cleared['old'])}.",
    )


def densities(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.at, {"the density of y": v.density, "without the Jacobian": v.carried_over})
        band(ax, v.at, 0, v.density, where=(v.at >= 2) & (v.at <= 4))

    alt = "The density of y peaks to the left of the curve that leaves out the Jacobian."
    return Stop(
        "Densities, and a change of variables",
        "A density is probability per unit length, so stretching the axis must thin it. If y = exp(x), the density of "
        "x is multiplied by the Jacobian |dx/dy|.",
        [panel("A Gaussian x, seen as y = exp(x)", alt, draw, xlabel="y", ylabel="density")],
        f"Probabilities survive the change: the shaded stretch holds {v.in_y:.3f} in y, and its counterpart holds "
        f"{v.in_x:.3f} in x. The peak does not. It lies at y = {v.at[v.density.argmax()]:.1f}, while the peak of x "
        f"maps to {v.at[v.carried_over.argmax()]:.1f}.",
    )


def expectations(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        values, errors = np.array([(each.value, each.error) for each in v.sampled.values()]).T
        ax.errorbar(list(v.sampled), values, 2 * errors, fmt="o", markersize=4, label="mean ± 2 standard errors")
        ax.axhline(v.exact.value, color=ORANGE, linestyle="--", label="the integral", zorder=1)
        ax.set_xscale("log")
        ax.minorticks_off()

    alt = "Averages of more and more draws close in on the integral, with shrinking error bars."
    return Stop(
        "Expectations and covariances",
        "An expectation averages a function over a distribution. It can be integrated, or estimated from draws, and "
        "then it comes with an error.",
        [panel("E[x²] for a waiting time x", alt, draw, xlabel="draws")],
        f"The integral is {v.exact:.4g}. A hundred times the draws cuts the error about tenfold, from "
        f"{v.sampled[100].error:.2f} to {v.sampled[10_000].error:.2f}. Given a wait longer than 3, the expectation is "
        f"{v.given_long:.4g}, and the covariance of x with x² is {v.together:.4g}.",
    )


def bias(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        curves = {"divided by N": v.running.iloc[:, 0], "divided by N − 1": v.running.iloc[:, 1]}
        lines(ax, v.running.index + 1, curves)
        ax.axhline(1, color=MUTED, linewidth=1, linestyle=":", label="the truth")

    alt = "The running mean of the maximum-likelihood variance settles near two thirds, and the corrected one near 1."
    low, right = v.running.iloc[-1]
    return Stop(
        "Maximum likelihood underrates the variance",
        "Spread is measured about the sample's own mean, which sits closer to the sample than the true mean does. This "
        "is overfitting at its smallest.",
        [panel("The estimated variance, averaged", alt, draw, xlabel="samples of three points", ylim=(0, 1.8))],
        f"Over {len(v.running)} samples of N = 3 points, maximum likelihood averages {low:.2f}, where theory "
        f"expects two thirds of the truth. Dividing by N − 1 gives {right:.2f}.",
    )


def three_fits(v: Any) -> Stop:
    def coverage(ax: "Axes") -> None:
        ax.bar(range(3), 100 * np.array(list(v.covered.values())), 0.6, color=BLUE)
        ax.axhline(90, color=INK, linewidth=1, linestyle=":")
        ax.set_xticks(range(3), list(v.covered))

    charts = [
        fitted_sine(name, v, v.train, each["mean"], v.wider["x"], (each["lower"], each["upper"]))
        for name, each in v.bands.items()
    ]
    alt = "The ML band holds far fewer than 90% of new points. The other two hold about that many."
    return Stop(
        "Curve fitting three ways",
        "Maximum likelihood (ML) takes the weights that best explain the points. MAP takes the most probable under a "
        "prior. The Bayesian answer averages over all of them. The bands are 90% intervals for a new point.",
        [*charts, panel("New points inside (%)", alt, coverage, 1.6, True, ylim=(0, 100), yticks=[0, 50, 90])],
        f"ML mistakes noise for signal, so its band holds only {percent(v.covered['ML'])} of new points. Given a "
        f"prior and the noise level, MAP holds {percent(v.covered['MAP'])} and Bayes {percent(v.covered['Bayes'])}. "
        "Those two share a mean curve, but only the Bayesian band widens beyond the data.",
    )
