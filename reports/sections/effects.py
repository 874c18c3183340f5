"""The fit along each predictor, with its bands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...inference.effects import Curve, Effect, as_values
from ...models.base import Model
from ...tables.formula import parse_formula
from ...tables.survey import label_text
from .. import marks
from ..blocks import Block, Chart, Note, Section
from ..digits import level, number
from ..subject import PROB, Subject
from ..tabulate import joined
from .data import span, value_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sections(subject: Subject) -> Iterator[Section]:
    predictors = subject.fit.posterior.predictors
    if not predictors or subject.fit.posterior.target.kind in ("density", "mass"):
        return
    found = subject.effects
    if len(predictors) == 1:
        return  # The verdict shows it.
    blocks: list[Block] = [reading(subject)]
    if len(found) < len(predictors):
        blocks.append(Note(f"Of the {len(predictors):,} predictors, these {len(found)} have the largest effects."))
    yield Section("Effects", [*blocks, *(chart(subject, effect) for effect in found)])


def reading(subject: Subject) -> str:
    """How to read the charts."""
    text = "Each chart varies one predictor and holds the others at their median or their commonest level. "
    if subject.fit.posterior.target.kind == "numeric" and subject.fit.held_rows is not None:
        text += "Where others are held, each dot is a row moved to those values (a partial residual). "
    return text + "These are associations in the data, which need not be causes."


def chart(subject: Subject, effect: Effect, title: str = "") -> Chart:
    name, target = effect.predictor.label, subject.fit.posterior.target
    is_class = target.kind != "numeric"
    quantity = target.names[0]
    if is_class:
        quantity = f"p({quantity} = {effect.curves[0].label})" if len(effect.curves) == 1 else f"p({quantity})"
    title = title or f"{quantity} by {name}" + (f" and {effect.by.label}" if effect.by else "")
    height = 3.1 if effect.levels is None else max(3.1, marks.rows_height(len(effect.levels)))
    limits, caption = _probabilities(subject.effects) if is_class else _limits(effect), _caption(subject, effect)
    if effect.points is not None:
        caption = f"{caption} {marks.edge_note(effect.points.y, *limits)}".strip()
        effect = replace(effect, points=replace(effect.points, y=effect.points.y.clip(*limits)))
    draw = partial(_draw, effect, quantity, limits, is_class)
    return Chart(f"effect: {name}", title, _alt(effect, quantity), draw, caption, height)


def _caption(subject: Subject, effect: Effect) -> str:
    parts, is_numeric = [], subject.fit.posterior.target.kind == "numeric"
    if len(effect.curves) > 1 and effect.curves[0].interval is not None:
        parts.append(f"{'Bars' if effect.levels else 'Bands'} are {level(PROB)} intervals.")
    if effect.levels is None:
        parts.append("Hatching and dashes mark extrapolation.")
    elif len(effect.levels) < len(effect.predictor.levels or ()):
        parts.append(f"The {len(effect.levels)} commonest levels.")
    if not is_numeric and 1 < len(effect.curves) < len(subject.fit.posterior.target.classes):
        parts.append(f"Only the {len(effect.curves)} likeliest classes are drawn.")
    if isinstance(subject.fit.model, Model) and parse_formula(subject.fit.model.formula).groups:
        parts.append("The curve is the population's, over all groups.")
    if effect.held:
        values = (
            f"{each.label} = {value_text(each, at) if each.levels is None else label_text(at)}"
            for each, at in effect.held.items()
        )
        parts.append(f"At {joined(values, most=5)}.")
    if effect.points is not None and not is_numeric:
        parts.append(f"Dots are the shares seen in groups of rows. {subject.sample_note}")
    elif effect.points is not None and len(effect.points.x) < subject.fit.rows_used:
        parts.append(f"Dots are a sample of {len(effect.points.x):,} of the {subject.fit.rows_used:,} rows.")
    return " ".join(parts)


def _alt(effect: Effect, quantity: str) -> str:
    curve, predictor = effect.curves[0], effect.predictor
    which = f" for {curve.label}" if len(effect.curves) > 1 else ""
    if effect.levels is not None:
        values = joined(f"{number(y)} at {label}" for label, y in zip(effect.levels, curve.centre, strict=True))
        return f"The fitted {quantity} at each level of {predictor.label}, with intervals. It is{which} {values}."
    first, last = np.interp([predictor.low, predictor.high], effect.x, curve.centre)
    return (
        f"The fitted {quantity} against {predictor.label}, with its bands. As {predictor.label} goes from "
        f"{span(predictor)}, it goes{which} from {number(first)} to {number(last)}. Beyond that is extrapolation."
    )


def _draw(effect: Effect, quantity: str, limits: tuple[float, float], is_class: bool, ax: "Axes") -> None:
    margin = (0.03 if is_class else 0.08) * (limits[1] - limits[0]) or 1.0
    limits = limits[0] - margin, limits[1] + margin
    if effect.levels is None:
        _draw_curves(effect, limits, is_class, ax)
        ax.set(xlabel=effect.predictor.label, ylabel=quantity, ylim=limits)
    else:
        _draw_levels(effect, is_class, ax)
        ax.set(xlabel=quantity, xlim=limits)


def _probabilities(effects: list[Effect]) -> tuple[float, float]:
    """One scale for all the charts: the whole of it, unless the class is rare along every predictor."""
    heights = [effect.points.y for effect in effects if effect.points is not None]
    heights += [each.centre if each.interval is None else each.interval for e in effects for each in e.curves]
    top = max(float(each.max()) for each in heights)
    return 0.0, top if 0 < top < 0.5 else 1.0


def _limits(effect: Effect) -> tuple[float, float]:
    """Room for the data and for the bands over them. Extrapolation may leave the chart."""
    rows = None if effect.points is None else np.array(marks.bulk(effect.points.y))
    parts = [] if rows is None else [rows]
    for curve in effect.curves:
        seen = slice(None) if effect.levels else (effect.x >= curve.seen[0]) & (effect.x <= curve.seen[1])
        outer = curve.new_row if len(effect.curves) == 1 else curve.interval
        parts += [curve.centre[seen], *([] if outer is None else outer[:, seen])]
    values = np.concatenate(parts)
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    if rows is not None and (width := np.ptp(rows)):
        low, high = max(low, rows[0] - width), min(high, rows[1] + width)
    return low, high


def _look(effect: Effect, position: int, is_class: bool) -> marks.Style:
    """The style of a curve's dots."""
    look: marks.Style = {"markersize": 5, "alpha": 0.9} if is_class else {}
    return look | ({"color": marks.SERIES[position], "marker": marks.MARKERS[position]} if effect.curves[1:] else {})


def _name(effect: Effect, curve: Curve) -> str:
    # The space keeps a label that starts with an underscore in the legend, which would otherwise skip it.
    return f" {effect.by.label} = {curve.label}" if effect.by and effect.by.levels is None else f" {curve.label}"


def _draw_curves(effect: Effect, limits: tuple[float, float], is_class: bool, ax: "Axes") -> None:
    predictor, is_single = effect.predictor, len(effect.curves) == 1
    x, room = as_values(predictor, effect.x), limits[1] - limits[0]

    def clipped(values: np.ndarray) -> np.ndarray:
        return values.clip(limits[0] - 10 * room, limits[1] + 10 * room)

    for position, curve in enumerate(effect.curves):
        colour, centre = marks.SERIES[position], clipped(curve.centre)
        seen = (effect.x >= curve.seen[0]) & (effect.x <= curve.seen[1])
        if curve.interval is not None:
            label = f"{level(PROB)} for the curve" if is_single else None
            alpha = 0.36 if is_single else 0.42 / len(effect.curves)  # Where all overlap, the lines must still show.
            marks.band(ax, x, *clipped(curve.interval), color=colour, alpha=alpha, label=label)
        if curve.new_row is not None and is_single:
            marks.band(ax, x, *clipped(curve.new_row), alpha=0.13, label=f"{level(PROB)} for a new row")
        ax.plot(x, centre, color=colour, linewidth=1.1, linestyle=(0, (3, 2)), zorder=3)
        # Shapes, on the dots or else on the line, tell the curves apart without their colours.
        named: marks.Style = {} if is_single else {"label": _name(effect, curve), "marker": marks.MARKERS[position]}
        every: object = 0.25 if effect.points is None else []
        ax.plot(x[seen], centre[seen], color=colour, zorder=3, markevery=every, markersize=5, **named)
        if effect.points is not None:
            own = effect.points.curve == position
            look = _look(effect, position, is_class)
            marks.dots(ax, as_values(predictor, effect.points.x[own]), effect.points.y[own], **look)
    ends = as_values(predictor, [predictor.low, predictor.high])
    for start, stop in ((x[0], ends[0]), (ends[1], x[-1])):
        if start < stop:
            ax.axvspan(start, stop, facecolor="none", edgecolor="#d3d9e0", hatch="///", linewidth=0, zorder=0.6)
    ax.margins(x=0.0 if x[0] < ends[0] else 0.015)


def _draw_levels(effect: Effect, is_class: bool, ax: "Axes") -> None:
    count = len(effect.curves)
    for position, curve in enumerate(effect.curves):
        colour, shift = marks.SERIES[position], 0.7 * (position - (count - 1) / 2) / count
        y = effect.x + shift
        if effect.points is not None:
            own = effect.points.curve == position
            jitter = marks.jitter(own.sum()) / count * (not is_class)
            look: marks.Style = {"alpha": 0.28} | _look(effect, position, is_class)
            marks.dots(ax, effect.points.y[own], effect.points.x[own] + shift + jitter, **look)
        for ends, width, what in ((curve.interval, 5, "the centre"), (curve.new_row, 1.4, "a new row")):
            if ends is not None and (count == 1 or ends is curve.interval):
                label = f"{level(PROB)} for {what}" if count == 1 else ""
                ax.hlines(y, *ends, color=colour, linewidth=width, zorder=3, label=label)
        label = "" if count == 1 else _name(effect, curve)
        look = {"color": colour, "markerfacecolor": "white", "markeredgewidth": 1.4, "markersize": 5.5}
        ax.plot(curve.centre, y, marks.MARKERS[position], zorder=4, label=label, **look)
    marks.name_rows(ax, effect.levels or ())
