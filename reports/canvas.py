"""A chart as a matplotlib figure, and as SVG for the page.

Margins are measured from the few labels that a single panel has. That costs a fraction of a layout engine's time.
"""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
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
_FONT, _LINE, _PAD = 9.5, 15.0, 4.0  # Points.

_STYLE: dict[Any, Any] = {
    "font.size": _FONT, "text.color": INK, "text.parse_math": False, "text.hinting": "no_hinting",
    "axes.edgecolor": "#aab2bd", "axes.labelcolor": INK, "axes.linewidth": 0.8, "axes.axisbelow": True,
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False,
    "axes.grid": True, "axes.grid.axis": "y", "grid.color": FAINT, "grid.linewidth": 0.7,
    "axes.prop_cycle": cycler(color=SERIES), "lines.linewidth": 1.8,
    "xtick.color": "#aab2bd", "xtick.labelcolor": MUTED, "ytick.labelcolor": MUTED,
    "xtick.major.size": 3, "ytick.major.size": 0, "ytick.major.pad": _PAD, "date.converter": "concise",
    "svg.fonttype": "none", "svg.hashsalt": "posterity",
}  # fmt: skip


class ShownFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        with _styled():
            return _as_svg(self)


class _Ticks(Formatter):
    """Whole values, so that nobody has to notice an offset or a multiplier in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        return [self.fix_minus(label) for label in ticks(values)]


def draw(chart: Chart) -> Figure:
    with _styled():
        figure = _drawn(chart, _blank())
        # The figure outlives our style, under which no text is read as mathematics.
        for text in figure.findobj(Text):
            text.set(parse_math=False, text=printable(text.get_text()))
        return figure


def svgs(charts: Iterable[Chart]) -> dict[Chart, Markup]:
    """Each as an `<svg>` element without a size of its own, whose text is text.

    Making axes and their ticks takes longer than drawing on them, so one pair serves chart after chart.
    """
    drawings, ax = {}, None
    with _styled():
        for chart in dict.fromkeys(charts):
            ax = _blank() if ax is None else _wiped(ax)
            drawings[chart] = _element(_as_svg(_drawn(chart, ax)))
    return drawings


def _blank() -> Axes:
    return ShownFigure().add_axes((0, 0, 1, 1))


def _wiped(ax: Axes) -> Axes:
    """The same axes as good as new; or new ones, after a chart with dates, logarithms, an image or a fixed frame."""
    both = ax.xaxis, ax.yaxis
    if ax.images or not ax.axison or any(axis.get_converter() or axis.get_scale() != "linear" for axis in both):
        return _blank()
    for artist in (*ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.figure.legends):
        artist.remove()
    ax.containers.clear()
    ax.relim()
    ax.set_prop_cycle(None)
    ax.set_xmargin(mpl.rcParams["axes.xmargin"])
    ax.set_ymargin(mpl.rcParams["axes.ymargin"])
    ax.set_xlim(0, 1, auto=True)
    ax.set_ylim(0, 1, auto=True)
    for axis, has_grid in zip(both, (False, True), strict=True):
        axis.set_major_locator(AutoLocator())
        axis.set_major_formatter(ScalarFormatter())
        axis.set_label_text("")
        axis.isDefault_majloc = axis.isDefault_majfmt = axis.isDefault_label = True  # Or dates could not take over.
        if axis.majorTicks[0].gridline.get_visible() != has_grid:
            axis.grid(has_grid)
    return ax


def _element(markup: str) -> Markup:
    box = re.search(r'viewBox="[^"]*"', markup)
    assert box is not None
    body = markup[markup.index("</defs>") + len("</defs>") :]  # The first <defs> is a style for the whole page.
    return Markup(f'<svg {box[0]} aria-hidden="true">' + re.sub(r"<[^>]*>", _shortened, re.sub(r">\s+<", "><", body)))


def _shortened(tag: re.Match[str]) -> str:
    """Drop the names of groups, which would repeat between charts, and digits finer than a printer's dot."""
    if tag[0].startswith("<g id="):
        return re.sub(r' id="[^"]*"', "", tag[0])
    if tag[0].startswith(("<path", "<use")):
        return re.sub(r"(?<=\.\d\d)\d{2,}|\n", "", tag[0])
    return tag[0]


@contextmanager
def _styled() -> Iterator[None]:
    """Our style alone, whatever the user's matplotlibrc says, and only for the moment."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        # The browser draws the text, with fonts that cover more scripts than matplotlib's.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _as_svg(figure: Figure) -> str:
    text, dpi = io.StringIO(), figure.dpi
    figure.dpi = 170
    try:
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(text, metadata=blank)
    finally:
        figure.dpi = dpi
    return text.getvalue()


def _drawn(chart: Chart, ax: Axes) -> Figure:
    figure = ax.figure
    assert isinstance(figure, Figure)
    figure.set_size_inches(SMALL_WIDTH if chart.small else WIDTH, chart.height)
    chart.draw(ax)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=6, steps=[1, 2, 5, 10], min_n_ticks=2 if chart.small else 3)
        elif isinstance(locator, AutoDateLocator):
            locator.minticks, locator.maxticks = 3, dict.fromkeys(locator.maxticks, 7)
    _lay_out(figure, ax)
    return figure


def _lay_out(figure: Figure, ax: Axes) -> None:
    width, height = figure.get_size_inches() * 72
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter) or axis.get_scale() == "log":
            axis.set_major_formatter(_Ticks())
    top = _legend(figure, ax, width) * _LINE + 2 * _PAD
    beside = max(map(_width, _labels(ax.yaxis).values()), default=0.0) + _PAD
    left = beside + _PAD + _LINE * bool(ax.get_ylabel())
    across = _spaced_labels(ax.xaxis, width - left - 3 * _PAD)
    # A label at either end hangs over by up to half its width.
    inner = width - left - 2 * _PAD
    left = max([left, *(_width(label) / 2 + _PAD - at * inner for at, label in across.items())])
    right = max([2 * _PAD, *(_width(label) / 2 + _PAD - (1 - at) * inner for at, label in across.items())])
    bottom = 2 * _PAD + _LINE * (1 + bool(ax.get_xlabel() or ax.xaxis.get_major_formatter().get_offset()))
    inner, tall = width - left - right, height - top - bottom
    ax.set_position((left / width, bottom / height, inner / width, tall / height))
    ax.set_xlabel(_fitted(ax.get_xlabel(), inner))
    ax.set_ylabel(_fitted(ax.get_ylabel(), tall + 2 * min(top, bottom) - _PAD))
    ax.xaxis.set_label_coords(0.5, -(_LINE + 1.5 * _PAD) / tall)
    ax.yaxis.set_label_coords(-(beside + _PAD) / inner, 0.5)
    ax.set_title("", y=1)  # A title that is not placed by hand measures every tick, even when it is empty.


def _labels(axis: Axis) -> dict[float, str]:
    """The tick labels in view, by their place along the axis from 0 to 1."""
    places = axis.get_majorticklocs()
    if not len(places):
        return {}
    axis.get_major_ticks(len(places))  # Made now, so that they take our style.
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
    sizes = [_width(label) + 2.7 * _FONT for label in labels]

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
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=_FONT), ismath=False)[0] if text else 0
