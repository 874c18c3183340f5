"""The drawings that recur along the tour."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..blocks import Chart
from ..marks import BLUE, GREEN, INK, MARKERS, SERIES, band, dots
from .page import panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Short enough to tell apart in a legend.
_DASHES = ("-", (0, (3, 1.2)), (0, (1, 1)), (0, (3, 1, 1, 1)))


def lines(ax: "Axes", x: Any, curves: Mapping[Any, Any], marked: bool = False) -> None:
    """Labelled curves that differ in more than colour."""
    for at, (label, y) in enumerate(curves.items()):
        look: dict[str, Any] = {"marker": MARKERS[at], "markersize": 4} if marked else {"linestyle": _DASHES[at]}
        ax.plot(x, y, label=str(label), color=SERIES[at], **look)


def upright(ax: "Axes", x: float, label: str, style: str = "--") -> None:
    ax.axvline(x, color=INK, linewidth=1.1, linestyle=style, label=label)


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
