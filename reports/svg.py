"""Charts as `<svg>` elements for a page: without a size of their own, and with text that is text.

Most of matplotlib's time goes on making axes and ticks and on measuring their labels, not on the data. So one pair of
axes serves chart after chart, and the frame, which the canvas has already laid out, is written here.
"""

import re
from collections.abc import Iterable, Iterator

import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator, ScalarFormatter

from .blocks import Chart
from .canvas import FONT, LINE, PAD, RULE, TICK, Frame, as_svg, blank, drawn, styled
from .marks import FAINT, INK, MUTED

_CAPITAL = 0.76 * FONT  # From the top of a line of text to its baseline.


def svgs(charts: Iterable[Chart]) -> dict[Chart, Markup]:
    drawings, ax = {}, None
    with styled():
        for chart in dict.fromkeys(charts):
            ax = blank() if ax is None else _wiped(ax)
            frame = drawn(chart, ax)
            behind = "".join(_frame(ax, frame)) if ax.axison else ""
            ax.set_axis_off()
            ax.figure.set_frameon(False)
            drawings[chart] = _element(behind, as_svg(frame.figure))
    return drawings


def _wiped(ax: Axes) -> Axes:
    """The same axes as good as new; or new ones, after a chart with dates, logarithms or an image."""
    both = ax.xaxis, ax.yaxis
    if ax.images or any(axis.get_converter() or axis.get_scale() != "linear" for axis in both):
        return blank()
    for artist in (*ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.figure.legends):
        artist.remove()
    ax.containers.clear()
    ax.relim()
    ax.set_axis_on()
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
        if _has_grid(axis) != has_grid:
            axis.grid(has_grid)
    return ax


def _has_grid(axis: Axis) -> bool:
    return axis.majorTicks[0].gridline.get_visible()


def _frame(ax: Axes, frame: Frame) -> Iterator[str]:
    """The grid, the bottom axis and the labels, in points from the top left."""
    width, height = frame.figure.get_size_inches() * 72
    box = ax.get_position()
    left, right, top, bottom = box.x0 * width, box.x1 * width, (1 - box.y1) * height, (1 - box.y0) * height
    across = {left + at * (right - left): label for at, label in frame.across.items()}
    beside = {bottom + at * (top - bottom): label for at, label in frame.beside.items()}
    grid = [f"M{x:.2f} {top:.2f}V{bottom:.2f}" for x in across] * _has_grid(ax.xaxis)
    grid += [f"M{left:.2f} {y:.2f}H{right:.2f}" for y in beside] * _has_grid(ax.yaxis)
    ticks = "".join(f"M{x:.2f} {bottom:.2f}v{TICK}" for x in across)
    yield f'<path d="{"".join(grid)}" stroke="{FAINT}" stroke-width="0.7"/>'
    yield f'<path d="M{left:.2f} {bottom:.2f}H{right:.2f}{ticks}" stroke="{RULE}" stroke-width="0.8"/>'
    below = bottom + LINE + 1.5 * PAD + _CAPITAL
    yield f'<g font-size="{FONT}" fill="{MUTED}" text-anchor="end">'
    yield from (_text(label, left - PAD, y + _CAPITAL / 2) for y, label in beside.items())
    yield _text(ax.xaxis.get_major_formatter().get_offset(), right, below)
    yield '<g text-anchor="middle">'
    yield from (_text(label, x, bottom + TICK + PAD + _CAPITAL) for x, label in across.items())
    yield _text(ax.get_xlabel(), (left + right) / 2, below, f' fill="{INK}"')
    upright = f' fill="{INK}" transform="rotate(-90)"'
    yield _text(ax.get_ylabel(), -(top + bottom) / 2, left - frame.indent - (FONT - _CAPITAL), upright)
    yield "</g></g>"


def _text(text: str, x: float, y: float, attributes: str = "") -> str:
    return f'<text x="{x:.2f}" y="{y:.2f}"{attributes}>{escape(text)}</text>' if text else ""


def _element(behind: str, markup: str) -> Markup:
    box = re.search(r'viewBox="[^"]*"', markup)
    assert box is not None
    body = markup[markup.index("</defs>") + len("</defs>") :]  # The first <defs> is a style for the whole page.
    body = re.sub(r"<[^>]*>", _shortened, re.sub(r">\s+<", "><", body))
    return Markup(f'<svg {box[0]} aria-hidden="true">{behind}{body}')


def _shortened(tag: re.Match[str]) -> str:
    """Drop the names of groups, which would repeat between charts, and digits finer than a printer's dot."""
    if tag[0].startswith("<g id="):
        return re.sub(r' id="[^"]*"', "", tag[0])
    if tag[0].startswith(("<path", "<use")):
        return re.sub(r"(?<=\.\d\d)\d{2,}|\n", "", tag[0])
    return tag[0]
