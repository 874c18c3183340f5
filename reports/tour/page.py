"""The tour as one HTML page that needs nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..blocks import Chart
from ..markup import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Stop:
    """One idea: what it is, how it looks, what to notice there, and the code that ran."""

    title: str
    idea: str
    charts: Sequence[Chart]
    notice: str
    code: str = ""


def panel(
    title: str, alt: str, draw: Callable[["Axes"], object], height: float = 3.0, small: bool = False, **axes: Any
) -> Chart:
    """A chart whose labels, limits and scales are given as for `Axes.set`."""

    def finished(ax: "Axes") -> None:
        draw(ax)
        ax.set(**axes)

    return Chart(title, title, alt, finished, height=height, small=small)


def tour_page(sections: Mapping[str, Sequence[Stop]], setup: str) -> str:
    """`setup` is the code that every stop's own takes for granted."""
    from ..canvas import svgs

    drawings = svgs(chart for stops in sections.values() for stop in stops for chart in stop.charts)
    heading = {"kind": "tour", "title": "Chapter 1, worked through", "source": ""}
    return render("tour.html", **heading, sections=list(sections.items()), setup=setup, drawings=drawings)
