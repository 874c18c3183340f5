"""Sections 1.3 and 1.4: choosing a model, and the curse of dimensionality."""

from typing import TYPE_CHECKING, Any

from ..digits import percent
from ..marks import lines
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def validation(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        names = ("validation set", "5 folds", "leave one out")
        lines(ax, v.per_row.index, dict(zip(names, v.per_row.to_numpy().T, strict=True)), marked=True)

    alt = "Three held-out scores all jump at degree 3, and gain little or nothing after it."
    return Stop(
        "Validation and cross-validation",
        "Points kept aside can choose the degree. When they are too precious for that, each part of the data can take "
        "a turn at being left out.",
        [panel("Log score for each unseen point; higher is better", alt, draw, xlabel="degree", xticks=range(10))],
        "All three scores jump at degree 3 and gain little or nothing beyond it. Cross-validation finds that from 30 "
        "points, without the 300 extra of the validation set. The simplest model that ties with the best is "
        f"{v.ranking.recommended}.",
    )


def criteria(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        names = ("−AIC / 2", "−BIC / 2", "log evidence")
        lines(ax, v.behind.index, dict(zip(names, v.behind.to_numpy().T, strict=True)), marked=True)

    alt = "AIC, BIC and the evidence all peak at degree 3, and fall away after it at different rates."
    aic, bic, evidence = -v.behind.loc[9]
    return Stop(
        "AIC, BIC and the evidence",
        "These hold no points back. AIC and BIC take the best fit and charge a fee for each parameter. The "
        "evidence needs no fee: it averages the fit over the prior, which a flexible model spreads thinly.",
        [panel("Nats behind the best degree", alt, draw, xlabel="degree", xticks=range(10))],
        f"All three choose degree {v.behind['aic'].idxmax()}, but they differ in severity. Degree 9 trails by "
        f"{aic:.1f} nats under AIC, {bic:.1f} under BIC and {evidence:.1f} in evidence. That last figure depends on "
        "how wide the prior is.",
    )


def terms(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.inputs, {f"degree {degree}": counts for degree, counts in v.counts.items()}, marked=True)
        ax.set(xscale="log", yscale="log")
        ax.minorticks_off()

    alt = "On logarithmic axes, the number of terms rises with the inputs, more steeply for each higher degree."
    cubic = dict(zip(v.inputs, v.counts[3], strict=True))
    return Stop(
        "Polynomials outgrow their data",
        "With several inputs, a polynomial needs a coefficient for every product of them up to its degree.",
        [panel("Coefficients to be learnt", alt, draw, xlabel="inputs")],
        f"A cubic has {cubic[1]} coefficients for one input, {cubic[10]} for ten and {cubic[100]:,} for a hundred. "
        "Posterity makes this count first, and refuses a basis that is too large before building it.",
    )


def shells(v: Any) -> Stop:
    def volume(ax: "Axes") -> None:
        lines(ax, v.depth, {f"D = {size}": y for size, y in v.shares.items()})

    def mass(ax: "Axes") -> None:
        lines(ax, v.radius, {f"D = {size}": y for size, y in v.radial.items()})

    alts = (
        "In more dimensions, a thinner shell holds nearly all of a ball's volume.",
        "In more dimensions, a Gaussian's mass lies further from its centre, in a band of about the same width.",
    )
    return Stop(
        "Everything is near the surface",
        "Intuition formed in three dimensions misleads when their number D is large: there is so much more room "
        "far from the centre than near it.",
        [
            panel(
                "A ball's volume in its outer shell", alts[0], volume, 2.2, xlabel="thickness, as a share of the radius"
            ),
            panel("Where a Gaussian's mass lies", alts[1], mass, 2.2, xlabel="distance from the centre, in sds"),
        ],
        f"In 20 dimensions the outer tenth of the radius holds {percent(v.outer_tenth)} of a ball. In 100, a Gaussian "
        f"is still densest at its centre, yet {percent(v.in_band.value)} of its draws land between 8.5 and 11.5 "
        "standard deviations away.",
    )
