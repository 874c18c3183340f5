"""For a model with group terms: the variance components, and how far each group is pulled towards the others."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...inference.multilevel.components import variance_components
from ...inference.multilevel.grouped import Grouped
from ...inference.posterior import POINT_METHODS
from ...models.groups import Grouping
from .. import marks
from ..blocks import Block, Chart, Grid, Heading, Note, Section
from ..digits import level, number, percent
from ..subject import PROB, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30
_MOST_CHARTS = 8


def sections(subject: Subject) -> Iterator[Section]:
    fit, posterior = subject.fit, subject.fit.posterior
    if not isinstance(posterior, Grouped):
        return
    groupings, is_class = posterior.effects.groupings, posterior.target.kind == "class"
    components = variance_components(posterior, fit.sampled_rows, PROB)
    blocks: list[Block] = [
        "What the population's terms do not explain is split between differences among groups and noise within them.",
        _grid(components, groupings, fit.method in POINT_METHODS),
    ]
    if any(each.names != ["Intercept"] for each in groupings):
        blocks.append(Note("Where slopes vary, a grouping's variance changes from row to row, and this is its mean."))
    if is_class:
        blocks.append(Note("These are on the scale of log odds, where the noise is that of a logistic variable."))
    blocks += [
        Heading("Shrinkage"),
        "Each group's estimate is pulled from what its own rows say towards the population, at zero. The less its "
        "rows can tell, the further it goes. fit.group_effects() lists every group.",
    ]
    charts: list[Block] = []
    for k, grouping in enumerate(groupings):
        if len(charts) < _MOST_CHARTS:
            charts += [_chart(grouping, *item) for item in posterior.pooling(fit.rows, k, PROB).items()]
    yield Section("Groups", [*blocks, *charts[:_MOST_CHARTS]])


def _grid(components: pd.DataFrame, groupings: tuple[Grouping, ...], is_point: bool) -> Grid:
    counts = [[f"{len(each.sizes):,}", _range(each.sizes.min(), each.sizes.max())] for each in groupings]
    rows = [
        [str(name), *sizes, number(sd, sd / 10), percent(share), f"{percent(lower)} to {percent(upper)}"]
        for sizes, (name, sd, share, lower, upper) in zip([*counts, ["", ""]], components.itertuples(), strict=True)
    ]
    headers = ["Source", "Groups", "Rows in each", "sd", "Share of variance", f"{level(PROB)} interval"]
    kept = slice(-1 if is_point else None)
    return Grid(headers[kept], [row[kept] for row in rows], "Variance components")


def _range(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _chart(grouping: Grouping, name: str, values: np.ndarray) -> Chart:
    alone, pooled = values[:2]
    title, is_known = f"{name} by {grouping.label}", np.isfinite(alone)
    alt = f"{title}: the partially pooled estimates run from {number(pooled.min())} to {number(pooled.max())}"
    if is_known.any():
        alt += f", and those of the groups alone from {number(np.nanmin(alone))} to {number(np.nanmax(alone))}"
    caption = "" if is_known.all() else f"Groups whose own rows give no estimate: {np.count_nonzero(~is_known):,}."
    if len(pooled) <= _MOST_NAMED or not is_known.any():
        order = np.argsort(-pooled)[np.linspace(0, len(pooled) - 1, min(len(pooled), _MOST_NAMED)).astype(int)]
        draw = partial(_draw_named, [grouping.labels[at] for at in order], values[:, order])
        return Chart(f"shrinkage: {title}", title, f"{alt}.", draw, caption, marks.rows_height(len(order)) + 0.3)
    ends = marks.bulk(alone)
    caption = f"{caption} {marks.edge_note(alone, *ends)}".strip()
    draw = partial(_draw_many, grouping.sizes[is_known], alone[is_known].clip(*ends), pooled[is_known])
    return Chart(f"shrinkage: {title}", title, f"{alt}.", draw, caption)


def _draw_named(names: list[str], values: np.ndarray, ax: "Axes") -> None:
    (alone, pooled, lower, upper), rows = values, np.arange(len(names))
    ax.axvline(0, color=marks.MUTED, linewidth=0.8)
    ax.hlines(rows, lower, upper, color=marks.BLUE, alpha=0.3, linewidth=3)
    ax.plot(pooled, rows, "o", color=marks.BLUE, markersize=4.5, label=f"partially pooled, {level(PROB)} interval")
    ax.plot(alone, rows, "o", color=marks.RED, markerfacecolor="none", markersize=5.5, label="group alone")
    marks.name_rows(ax, names)
    ax.set_xlabel("departure from the population")


def _draw_many(sizes: np.ndarray, alone: np.ndarray, pooled: np.ndarray, ax: "Axes") -> None:
    ax.axhline(0, color=marks.MUTED, linewidth=0.8)
    ax.axline((0, 0), slope=1, color=marks.MUTED, linewidth=1, linestyle="--", label="no pooling")
    middle = int(np.median(sizes))
    if (is_large := sizes > middle).any():
        small = f"up to {middle:,} rows" if middle > 1 else "one row"
        marks.dots(ax, alone[~is_large], pooled[~is_large], color=marks.RED, marker="^", markersize=4.5, label=small)
        marks.dots(ax, alone[is_large], pooled[is_large], color=marks.BLUE, label="more rows")
    else:
        marks.dots(ax, alone, pooled, color=marks.BLUE, label="a group")
    ax.set(xlabel="group alone", ylabel="partially pooled")
