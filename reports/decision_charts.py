"""The figures of a classifier's decisions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..inference.decisions.assessment import Assessment, Regions
from ..tables.survey import label_text
from . import marks
from .blocks import Chart, printable
from .digits import number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CONSTANTS = 6
_REJECTED = "#b9c0ca"


def loss_chart(assessment: Assessment) -> Chart:
    """The rule's mean loss beside that of the best few constant decisions."""
    actions = assessment.matrix.actions
    constants = sorted(range(len(actions)), key=lambda action: assessment.loss(action).value)[:_MOST_CONSTANTS]
    names = ["This model", *(f"Always {label_text(actions[action])}" for action in constants)]
    losses = [assessment.loss(), *map(assessment.loss, constants)]

    def draw(ax: "Axes") -> None:
        values, errors = np.array([(each.value, each.error) for each in losses]).T
        colours = [marks.BLUE] + [_REJECTED] * len(constants)
        ax.barh(range(len(names)), values, 0.6, color=colours, xerr=errors, ecolor=marks.INK)
        marks.name_rows(ax, names)
        ax.set_xlabel("Mean loss for a row")

    alt = "Bars of mean loss. " + "; ".join(
        f"{n}: {number(e.value, e.error)}" for n, e in zip(names, losses, strict=True)
    )
    caption = "All the left-out rows, with one standard error. Lower is better."
    return Chart("loss", "Loss against constant decisions", alt, draw, caption, max(2.6, marks.rows_height(len(names))))


def reject_chart(assessment: Assessment) -> Chart:
    (rates, errors), below = assessment.reject_curve, assessment.rejection.below

    def draw(ax: "Axes") -> None:
        ax.plot(
            100 * rates, 100 * errors, color=marks.BLUE, marker="o" * (len(rates) < 12), markersize=4, clip_on=False
        )
        rate, error = assessment.operating_point
        if below is not None and rate < 1:
            label = f"Rejecting at or below {below:g}"
            ax.plot(100 * rate, 100 * error, "o", color=marks.RED, markersize=7, label=label, clip_on=False)
        ax.set(xlabel="Rows rejected (%)", ylabel="Error among the rest (%)", xlim=(0, 100))
        ax.set_ylim(0, 110 * max(errors.max(), 0.01, error if rate < 1 else 0))

    alt = (
        f"A curve of error against the share of rows rejected, from {percent(errors[0])} with none rejected to "
        f"{percent(errors[-1])} with {percent(rates[-1])} rejected."
    )
    return Chart("rejection", "Error against reject rate", alt, draw, "The least certain rows are rejected first.", 2.6)


def regions_chart(assessment: Assessment, regions: Regions, note: str) -> Chart:
    names = " and ".join(each.label for each in regions.inputs)
    taken = [label_text(assessment.matrix.actions[at]) if at >= 0 else "reject" for at in np.unique(regions.actions)]
    alt = f"The decision at each value of {names}, with regions for {', '.join(taken[:12])}, under the rows themselves."
    caption = f"Shading is the decision of the fit to all the rows, and marks are the true classes. {note}"
    height = 3.6 if len(regions.inputs) == 2 else max(2.6, marks.rows_height(min(len(assessment.classes), 20)))
    return Chart("regions", "Decision regions", alt, lambda ax: _draw_regions(assessment, regions, ax), caption, height)


def _colour(position: int, count: int) -> Any:
    from matplotlib import colormaps

    if position < 0:
        return _REJECTED
    return marks.SERIES[position] if count <= len(marks.SERIES) else colormaps["turbo"]((position + 0.5) / count)


def _draw_regions(assessment: Assessment, regions: Regions, ax: "Axes") -> None:
    from matplotlib.colors import to_rgba

    classes, actions = assessment.classes, assessment.matrix.actions
    # Actions that are not classes take the colours after the classes'.
    first = 0 if actions[: len(classes)] == classes else len(classes)
    count, is_flat = first + len(actions), len(regions.inputs) == 1
    shades = [to_rgba(_colour(first + at, count), 0.2) for at in range(len(actions))] + [to_rgba(_REJECTED, 0.7)]
    ends = [
        (axis[0] - (axis[1] - axis[0]) / 2, axis[-1] + (axis[1] - axis[0]) / 2) for axis in map(_wide, regions.axes)
    ]
    extent = (*ends[0], *((-0.5, len(classes) - 0.5) if is_flat else ends[1]))
    image = np.array(shades)[np.atleast_2d(regions.actions)]
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
    places = [*regions.rows, assessment.truth][:2]
    is_spread = [len(regions.axes[0]) < 20, is_flat or len(regions.axes[-1]) < 20]
    x, y = (values + spread * marks.jitter(len(values)) for values, spread in zip(places, is_spread, strict=True))
    y = y if not all(is_spread) else places[1] + marks.jitter(len(y))[np.argsort(np.sin(np.arange(len(y))))]
    shown = np.arange(len(x)) % -(-len(x) // marks.MOST_DOTS) == 0
    size = 4.2 if len(x) <= 500 else 2.8
    for at in np.argsort(-np.bincount(assessment.truth, minlength=len(classes)), kind="stable").tolist():
        own = shown & (assessment.truth == at)
        look = {"color": _colour(at, count), "marker": marks.MARKERS[at % len(marks.MARKERS)]}
        ax.plot(x[own], y[own], ls="none", ms=size, alpha=0.85, mew=0, rasterized=len(x) > 500, **look)
    if len(classes) <= 12 and not is_flat:
        for at, label in enumerate(classes):
            look = {"color": _colour(at, count), "marker": marks.MARKERS[at % len(marks.MARKERS)]}
            ax.plot([], [], ls="none", ms=5, mew=0, label=f" {label_text(label)}", **look)
    for at in np.unique(regions.actions)[:12]:
        if at < 0 or first + at >= len(classes) or is_flat:
            label = "Reject" if at < 0 else f"Decide {label_text(actions[at])}"
            ax.fill([], [], color=shades[at], linewidth=0, label=label)
    for axis, each, values in zip((ax.xaxis, ax.yaxis), regions.inputs, regions.axes, strict=False):
        axis.set_label_text(each.label)
        if each.is_date:
            axis.axis_date()
        elif len(values) < 20:
            axis.set_ticks(values, [printable(label_text(level), 20) for level in each.levels or (0, 1)])
    if is_flat:
        ax.set_ylabel("True class")
        if len(classes) <= 20:
            ax.set_yticks(range(len(classes)), [printable(label_text(label), 20) for label in classes])
    ax.set(xlim=extent[:2], ylim=extent[2:])
    ax.grid(False)


def _wide(axis: np.ndarray) -> np.ndarray:
    """An axis with at least two points, so that it has a step."""
    return axis if len(axis) > 1 else np.array([axis[0] - 0.25, axis[0] + 0.25])
