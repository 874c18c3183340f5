"""Section 1.1: fitting a polynomial."""

from typing import TYPE_CHECKING, Any

from ..blocks import Chart
from ..marks import BLUE, GREEN, MUTED, band, dots, lines
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fitted_sine(title: str, v: Any, rows: Any, y: Any, x: Any = None, ends: Any = None) -> Chart:
    """A small panel of a fitted curve, with the rows that it saw and the curve that made them."""
    x = v.grid["x"] if x is None else x

    def draw(ax: "Axes") -> None:
        if ends is not None:
            band(ax, x, *(end.clip(-3, 3) for end in ends))
        ax.plot(v.grid["x"], v.truth, color=GREEN, linewidth=1.2, linestyle="--")
        ax.plot(x, y.clip(-3, 3), color=BLUE)
        dots(ax, rows["x"], rows["t"])

    alt = f"{title}: the fitted curve, the training points, and the true sine as a dashed line."
    return panel(title, alt, draw, 1.6, True, ylim=(-1.8, 1.8), xticks=[0, 0.5, 1])


def degrees(v: Any) -> Stop:
    return Stop(
        "Too stiff, and too flexible",
        "Ten points are read from a sine wave, with noise of sd 0.3. Least squares fits them with polynomials of "
        "rising degree. In these panels the fit is solid and the true wave is dashed.",
        [fitted_sine(f"Degree {degree}", v, v.train, y) for degree, y in v.curves.items()],
        "Degrees 0 and 1 cannot follow the wave, and degree 3 can. Degree 9 passes through every point, noise and all. "
        f"To do so its largest coefficient grows to {v.largest[9]:,.0f}, against {v.largest[3]:,.0f} for the cubic.",
    )


def errors(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.rms.index, v.rms, marked=True)
        ax.axhline(0.3, color=MUTED, linewidth=1, linestyle=":", label="the noise")

    alt = "Training error falls to zero as the degree rises. Test error falls, levels off, and rises again."
    return Stop(
        "Training error against test error",
        "A curve is wanted for the points still to come, so it should be judged on points that played no part in it.",
        [panel("Root-mean-square error", alt, draw, xlabel="degree", xticks=range(10), ylim=(-0.02, 0.85))],
        "Training error only falls, and reaches zero at degree 9. Test error comes down to "
        f"{v.rms['test'].min():.2f}, close to the noise that no curve can remove, and then climbs back to "
        f"{v.rms['test'].iloc[-1]:.2f}.",
    )


def more_data(v: Any) -> Stop:
    return Stop(
        "More data",
        "Overfitting is a matter of flexibility relative to evidence. Keep degree 9, and add points.",
        [fitted_sine(f"{rows} points", v, v.sets[rows], y) for rows, y in v.curves.items()],
        f"The same model strays from the true wave by {v.miss[10]:.2f} with 10 points, {v.miss[15]:.2f} with 15 and "
        f"{v.miss[100]:.2f} with 100, in root mean square.",
    )


def regularisation(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        ax.plot(list(v.miss), list(v.miss.values()), marker="o", markersize=3)

    alt = "The distance from the true curve falls and then rises as the penalty grows."
    curves = [fitted_sine(f"ln λ = {at}".replace("-", "−"), v, v.train, v.curves[at]) for at in (-30, v.best, 0)]
    return Stop(
        "Regularisation",
        "When there are no more points to be had, charge for large coefficients instead. A penalty of λ times their "
        "squared length is the same as a Gaussian prior on them.",
        [*curves, panel("Distance from the truth, by ln λ", alt, draw, 1.6, True, ylim=(0, 0.7))],
        f"With almost no penalty the curve is {v.miss[-30]:.2f} from the truth. The right one brings that down to "
        f"{v.miss[v.best]:.2f}, with the same ten points and degree. Too much flattens the wave, for a miss of "
        f"{v.miss[0]:.2f}.",
    )
