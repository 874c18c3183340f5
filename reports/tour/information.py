"""Section 1.6: information."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..digits import percent
from ..marks import BLUE, INK, ORANGE, band, dots, lines, name_rows, upright
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coding(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        table = v.code.table
        ax.barh(range(len(table)), table["length"].astype(int), 0.62, color=BLUE, alpha=0.25, label="the code word")
        dots(ax, table["ideal"], range(len(table)), color=INK, label="the surprise, −log₂ p")
        for at, word in enumerate(table["code"]):
            ax.text(0.1, at, word, va="center")
        name_rows(ax, [f"{name}, {percent(p)}" for name, p in table["probability"].items()])

    alt = "Rarer kinds of weather have longer code words, each close in length to its surprise."
    return Stop(
        "Entropy and coding",
        "The rarer an outcome, the more its news is worth. Entropy is the average surprise, and no code can send the "
        "news in fewer bits on average.",
        [panel("The shortest code for a day's weather", alt, draw, 2.7, xlabel="bits")],
        f"Short words go to common weather. They average {v.code.mean_length:.2f} bits, just above the entropy of "
        f"{v.entropy:.2f}. Six equally likely kinds would have an entropy of {v.if_even:.2f} bits.",
    )


def maximum_entropy(v: Any) -> Stop:
    def die(ax: "Axes") -> None:
        ax.bar(v.die.levels[0], v.die.p, 0.6, color=BLUE)

    def shapes(ax: "Axes") -> None:
        lines(ax, v.x, v.heights)

    alts = ("The probabilities of the faces rise from one to six.", "Gaussian, Laplace and uniform densities.")
    most, laplace, uniform = v.entropies.values()
    return Stop(
        "Maximum entropy",
        "Of all the distributions that agree with what is known, the one of greatest entropy adds the least to it.",
        [
            panel("A die known only to average 4.5", alts[0], die, 1.7, xticks=range(1, 7)),
            panel("Three densities with one mean and variance", alts[1], shapes, 2.2),
        ],
        f"Each face of the die is {v.die[2] / v.die[1]:.2f} times as likely as the one before. For a number with a "
        f"known mean and variance the answer is the Gaussian, with {most:.2f} nats, against {laplace:.2f} for the "
        f"Laplace density and {uniform:.2f} for the uniform.",
    )


def divergence(v: Any) -> Stop:
    def both(ax: "Axes") -> None:
        lines(ax, v.shares, {"KL(p ‖ q)": v.forward, "KL(q ‖ p)": v.backward})

    def jensen(ax: "Axes") -> None:
        r = np.linspace(0.45, 4.4, 80)
        ax.plot(r, -np.log(r), label="−ln r")
        ax.plot(v.ratios, -np.log(v.ratios), "o--", markersize=4, linewidth=1.2, label="the chord")
        ax.plot([v.mean_ratio.value] * 2, [0, v.mean_of_curve.value], color=INK, linewidth=2.4, label="KL(p ‖ q)")

    alts = (
        "Both divergences are zero where q equals p, and rise differently on either side.",
        "A chord lies above the convex curve −ln r. The gap at r = 1 is the divergence.",
    )
    return Stop(
        "KL divergence and Jensen's inequality",
        "KL(p ‖ q) is the extra surprise of expecting q when the truth is p. It is the mean of −ln r, where r = q/p. "
        "That curve is convex, so its mean is at least its value at the mean of r.",
        [
            panel("A coin with a 10% chance of heads", alts[0], both, 2.2, xlabel="the chance under q", ylim=(0, 2)),
            panel("Why it is never negative, for q = 40%", alts[1], jensen, 2.2, xlabel="r"),
        ],
        "The divergence vanishes only where q is p, and it changes when the two are swapped. In the lower figure, r "
        f"averages {v.mean_ratio:.4g}, where the curve is 0. The chord passes {v.mean_of_curve:.3f} above it, and that "
        "gap is the divergence.",
    )


def likelihood(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.means, {"KL from the source": v.kl, "misfit − entropy": v.misfit - v.entropy})
        upright(ax, v.best["mean[x]"], "the ML estimate", ":")

    alt = "The divergence and the sample's negative log likelihood are nearly the same bowl, least near the estimate."
    return Stop(
        "Maximum likelihood is least divergence",
        "The source of the data is unknown, but the sample stands in for it. A model's misfit, its mean negative log "
        "likelihood, estimates its KL divergence from the source plus a constant, the source's entropy.",
        [
            panel(
                "Gaussians set against a skewed source",
                alt,
                draw,
                xlabel="the Gaussian's mean",
                ylabel="nats",
                ylim=(0, 0.45),
            )
        ],
        f"The two bowls nearly coincide. Likelihood picks a mean of {v.best['mean[x]']:.2f}, and the divergence is "
        f"least at {v.means[v.kl.argmin()]:.2f}. Even there it is {v.kl.min():.2f} nats, because no Gaussian is the "
        "source.",
    )


def dependence(v: Any) -> Stop:
    def scatter(name: str) -> Any:
        title = f"{name.capitalize()}: {v.shared[name]:.2f} nats"
        alt = f"Points with a correlation of {v.correlation[name]:.2f}."
        return panel(
            title,
            alt,
            lambda ax: dots(ax, v.x, v.shapes[name], color=BLUE),
            1.6,
            True,
            ylim=(-1.6, 1.6),
            xticks=[-1, 0, 1],
        )

    return Stop(
        "Mutual information",
        "How much does knowing x reduce the entropy of y? The answer is zero only when they are independent, whatever "
        "shape their relation takes.",
        [scatter(name) for name in v.shapes],
        f"Correlation sees the line ({v.correlation['line']:.2f}) and misses the bowl and the fan. "
        "Mutual information finds all three, and next to nothing in the plain noise. It can rank a whole file's "
        "columns in the same way, through po.info.rank.",
    )


def next_measurement(v: Any) -> Stop:
    def curve(ax: "Axes") -> None:
        band(ax, v.grid["x"], v.band["lower"], v.band["upper"])
        ax.plot(v.grid["x"], v.band["mean"])
        dots(ax, v.seen["x"], v.seen["t"])

    def gain(ax: "Axes") -> None:
        ax.plot(v.grid["x"], v.gain, color=ORANGE)

    alts = ("The band around the curve is widest in a gap in the data.", "The expected gain peaks in the same gap.")
    return Stop(
        "Where to measure next",
        "The divergence from prior to posterior is what the data have taught. The mutual information between the "
        "weights and a point not yet measured is what that point would add.",
        [
            panel("The curve, with its 90% band", alts[0], curve, 1.9),
            panel("Bits expected from one more point", alts[1], gain, 1.9, xlabel="x", ylim=(0, None)),
        ],
        f"These {len(v.seen)} points taught the model {v.taught:.0f} bits. One more in the gap, at x = "
        f"{v.grid['x'][v.gain.argmax()]:.2f}, is worth {v.gain.max():.2f} bits. Among the points already seen, it may "
        f"be worth as little as {v.gain.min():.2f}.",
    )
