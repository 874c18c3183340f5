"""The colours and marks that all charts share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.errors import counted
from .blocks import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, MUTED, FAINT = "#1c2430", "#5b6573", "#e3e7ec"
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DASHES = ("-", (0, (3, 1.2)), (0, (1, 1)), (0, (3, 1, 1, 1)))  # Short enough to tell apart in a legend.

type Style = dict[str, Any]

MOST_DOTS = 3000
_VECTOR_DOTS = 500


def dots(ax: "Axes", x: Any, y: Any, **style: Any) -> None:
    """A scatter that stays small on the page: many points are thinned evenly and stored as an image."""
    x, y = np.asarray(x), np.asarray(y)
    picks = np.linspace(0, len(x) - 1, min(len(x), MOST_DOTS)).round().astype(int)
    size, alpha = (4.6, 0.85) if len(x) <= 60 else (3.2, 0.5) if len(x) <= 1000 else (2.2, 0.35)
    look: Style = {"color": INK, "marker": "o", "markersize": size, "alpha": alpha, "markeredgewidth": 0, "zorder": 2}
    ax.plot(x[picks], y[picks], linestyle="none", rasterized=len(x) > _VECTOR_DOTS, **(look | style))


def bulk(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, less any few so far out that they would squeeze the rest into a corner."""
    ordered = np.sort(values[np.isfinite(values)])
    low, high = ordered[len(ordered) // 50], ordered[-1 - len(ordered) // 50]
    kept = ordered[(ordered >= 2 * low - high) & (ordered <= 2 * high - low)] if low < high else ordered
    return kept[0], kept[-1]


def edge_note(values: np.ndarray, low: float, high: float) -> str:
    """The caption for dots that are clipped to a range."""
    count = int(np.count_nonzero((values < low) | (values > high)))
    return f"{counted(count, 'value')} beyond the scale {'is' if count == 1 else 'are'} at its edge." if count else ""


def lines(ax: "Axes", x: Any, curves: Mapping[Any, Any], marked: bool = False) -> None:
    """Labelled curves that differ in more than colour."""
    for at, (label, y) in enumerate(curves.items()):
        look: Style = {"marker": MARKERS[at], "markersize": 4} if marked else {"linestyle": DASHES[at]}
        ax.plot(x, y, label=str(label), color=SERIES[at], **look)


def upright(ax: "Axes", x: float, label: str, style: str = "--") -> None:
    ax.axvline(x, color=INK, linewidth=1.1, linestyle=style, label=label)


def jitter(count: int) -> np.ndarray:
    """Offsets within a quarter of a row. Multiples of the golden ratio spread evenly, and the same way every time."""
    return (np.arange(count) * 0.618034 % 1 - 0.5) / 2


def band(ax: "Axes", x: Any, lower: Any, upper: Any, **style: Any) -> None:
    look: Style = {"color": BLUE, "alpha": 0.16, "linewidth": 0}
    ax.fill_between(x, lower, upper, **(look | style))


def name_rows(ax: "Axes", names: Sequence[object]) -> None:
    """Name the positions 0, 1, ... from the top of the chart down."""
    ax.set_yticks(range(len(names)), told_apart([printable(name) for name in names], 24))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(False, axis="y")
    ax.grid(True, axis="x")


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Names cut to `most` characters. Those that the cut would make alike show where they begin to differ."""
    shown = [printable(name, most) for name in names]
    alike = defaultdict(list)
    for position, label in enumerate(shown):
        alike[label].append(position)
    for positions in alike.values():
        whole = [names[position] for position in positions]
        if (start := len(commonprefix(whole)) - 4) > 0 and len(set(whole)) > 1:  # noqa: RUF071 (These are no paths.)
            for position, label in zip(positions, told_apart([name[start:] for name in whole], most - 1), strict=True):
                shown[position] = f"…{label}"
    return shown


def rows_height(count: int) -> float:
    """The height of a chart with some named rows."""
    return max(1.9, 1.05 + 0.25 * count)
