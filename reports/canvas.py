"""A chart as a matplotlib figure.

Margins are measured from the few labels that a single panel has. That costs a fraction of a layout engine's time.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import AutoLocator, Formatter, MaxNLocator, ScalarFormatter

from .blocks import Chart, printable
from .digits import ticks
from .marks import FAINT, INK, MUTED, SERIES

WIDTH, SMALL_WIDTH = 4.6, 2.2  # Inches. A phone shows either at about its natural size.
FONT, LINE, PAD, TICK = 9.5, 15.0, 4.0, 3.0  # Points.
RULE = "#aab2bd"

_STYLE: dict[Any, Any] = {
    "font.size": FONT, "text.color": INK, "text.parse_math": False, "text.hinting": "no_hinting",
    "axes.edgecolor": RULE, "axes.labelcolor": INK, "axes.linewidth": 0.8, "axes.axisbelow": True,
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False,
    "axes.grid": True, "axes.grid.axis": "y", "grid.color": FAINT, "grid.linewidth": 0.7,
    "axes.prop_cycle": cycler(color=SERIES), "lines.linewidth": 1.8,
    "xtick.color": RULE, "xtick.labelcolor": MUTED, "ytick.labelcolor": MUTED,
    "xtick.major.size": TICK, "ytick.major.size": 0, "ytick.major.pad": PAD, "date.converter": "concise",
    "svg.fonttype": "none", "svg.hashsalt": "posterity",
}  # fmt: skip


class Frame(NamedTuple):
    """A figure with its tick labels, by their place along each axis from 0 to 1, and the width of those `beside` it."""

    figure: Figure
    across: dict[float, str]
    beside: dict[float, str]
    indent: float


class ShownFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        with styled():
            return as_svg(self)


class _Ticks(Formatter):
    """Whole values, so that nobody has to notice an offset or a multiplier in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        return [self.fix_minus(label) for label in ticks(values)]


def draw(chart: Chart) -> Figure:
    with styled():
        figure = drawn(chart, blank()).figure
        # The figure outlives our style. This makes its ticks now, and keeps any text from being read as mathematics.
        for text in figure.findobj(Text):
            text.set(parse_math=False, text=printable(text.get_text()))
        return figure


def blank() -> Axes:
    return ShownFigure().add_axes((0, 0, 1, 1))


@contextmanager
def styled() -> Iterator[None]:
    """Our style alone, whatever the user's matplotlibrc says, and only for the moment."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        # The browser draws the text, with fonts that cover more scripts than matplotlib's.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def as_svg(figure: Figure) -> str:
    text, dpi = io.StringIO(), figure.dpi
    figure.dpi = 170
    try:
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(text, metadata=blank)
    finally:
        figure.dpi = dpi
    return text.getvalue()


def drawn(chart: Chart, ax: Axes) -> Frame:
    figure = ax.figure
    assert isinstance(figure, Figure)
    figure.set_size_inches(SMALL_WIDTH if chart.small else WIDTH, chart.height)
    chart.draw(ax)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=6, steps=[1, 2, 5, 10], min_n_ticks=2 if chart.small else 3)
        elif isinstance(locator, AutoDateLocator):
            locator.minticks, locator.maxticks = 3, dict.fromkeys(locator.maxticks, 7)
    return _lay_out(figure, ax)


def _lay_out(figure: Figure, ax: Axes) -> Frame:
    width, height = figure.get_size_inches() * 72
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter) or axis.get_scale() == "log":
            axis.set_major_formatter(_Ticks())
    top = _legend(figure, ax, width) * LINE + 2 * PAD
    beside = _labels(ax.yaxis)
    indent = max(map(_width, beside.values()), default=0.0) + 2 * PAD
    left = indent + LINE * bool(ax.get_ylabel())
    across = _spaced_labels(ax.xaxis, width - left - 3 * PAD)
    # A label at either end hangs over by up to half its width.
    inner = width - left - 2 * PAD
    left = max([left, *(_width(label) / 2 + PAD - at * inner for at, label in across.items())])
    right = max([2 * PAD, *(_width(label) / 2 + PAD - (1 - at) * inner for at, label in across.items())])
    bottom = 2 * PAD + LINE * (1 + bool(ax.get_xlabel() or ax.xaxis.get_major_formatter().get_offset()))
    inner, tall = width - left - right, height - top - bottom
    ax.set_position((left / width, bottom / height, inner / width, tall / height))
    ax.set_xlabel(_fitted(ax.get_xlabel(), inner))
    ax.set_ylabel(_fitted(ax.get_ylabel(), tall + 2 * min(top, bottom) - PAD))
    ax.xaxis.set_label_coords(0.5, -(LINE + 1.5 * PAD) / tall)
    ax.yaxis.set_label_coords(-indent / inner, 0.5)
    ax.set_title("", y=1)  # A title that is not placed by hand measures every tick, even when it is empty.
    return Frame(figure, across, beside, indent)


def _labels(axis: Axis) -> dict[float, str]:
    """The tick labels in view, by their place along the axis from 0 to 1."""
    places = axis.get_majorticklocs()
    if not len(places):
        return {}
    low, high, *scaled = axis.get_transform().transform([*axis.get_view_interval(), *places])
    labels = axis.get_major_formatter().format_ticks(list(places))
    shares = ((place - low) / (high - low) for place in scaled)
    return {at: printable(label) for at, label in zip(shares, labels, strict=True) if -1e-9 <= at <= 1 + 1e-9}


def _spaced_labels(axis: Axis, length: float) -> dict[float, str]:
    """The labels along the bottom, made fewer until they no longer touch."""
    labels, locator = _labels(axis), axis.get_major_locator()
    for bins in (4, 3, 2, 1):
        gap = length * (max(labels) - min(labels)) / (len(labels) - 1) if len(labels) > 1 else length
        if not isinstance(locator, MaxNLocator) or all(_width(x) + 8 < gap for x in labels.values()):
            break
        locator.set_params(nbins=bins, min_n_ticks=2, steps=[1, 2, 3, 4, 5, 6, 8, 10])
        labels = _labels(axis)
    return labels


def _legend(figure: Figure, ax: Axes, width: float) -> int:
    """Put a key to the labelled artists above the panel, and give the number of lines that it takes."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return 0
    labels = [_fitted(label, width - 40) for label in labels]
    sizes = [_width(label) + 2.7 * FONT for label in labels]

    def total(columns: int) -> float:
        depth, longer = divmod(len(sizes), columns)
        ends = [column * depth + min(column, longer) for column in range(columns + 1)]
        return sum(max(sizes[start:stop]) for start, stop in pairwise(ends))

    columns = next((count for count in range(len(labels), 1, -1) if total(count) <= width), 1)
    spacing = {"handlelength": 1.3, "handletextpad": 0.4, "columnspacing": 1.0, "borderpad": 0, "borderaxespad": 0.3}
    legend = figure.legend(handles, labels, loc="upper left", ncols=columns, frameon=False, **spacing)
    for text in legend.get_texts():
        text.set_color(MUTED)
    return -(-len(labels) // columns)


def _fitted(text: str, room: float) -> str:
    most = 90
    while _width(shown := printable(text, most)) > room and most > 6:
        most = min(most, len(shown)) - 3
    return shown


@cache
def _width(text: str) -> float:
    """In points, in matplotlib's own font, which is wider than those that browsers put in its place."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=FONT), ismath=False)[0] if text else 0
