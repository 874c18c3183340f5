"""For a model of columns themselves: the data under the fitted density."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...inference.marginals import FittedColumn, FittedPair, fitted_density
from .. import marks
from ..blocks import Block, Chart, Note, Section
from ..digits import number
from ..subject import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 8


def sections(subject: Subject) -> Iterator[Section]:
    names = subject.fit.posterior.target.names
    if subject.fit.posterior.target.kind == "density" and len(names) > 1:
        blocks: list[Block] = [*charts(subject)[1:]]
        if len(names) > _MOST_COLUMNS:
            blocks.append(Note(f"The first {_MOST_COLUMNS} of the {len(names):,} columns."))
        yield Section("Fitted density", blocks)


def charts(subject: Subject) -> list[Chart]:
    """The first two columns together, and then each column alone."""
    (columns, pair), found = subject.remembered(fitted_density, _MOST_COLUMNS), []
    if pair is not None:
        x, y = columns[0].name, columns[1].name
        caption = f"The contours hold 50% and 90% of the fitted probability. {subject.sample_note}"
        alt = f"A scatter of {y} against {x}. {caption}"
        found.append(Chart("density", "The fit", alt, partial(_draw_pair, pair, x, y), caption))
    for column in columns:
        peak = number(column.fitted.x[column.fitted.height.argmax()])
        alt = f"A histogram of {column.name} under its fitted density, which peaks near {peak}."
        title, draw = f"Density of {column.name}", partial(_draw_column, column)
        height = 3.1 if pair is None else 2.5
        found.append(Chart(f"density: {column.name}", title, alt, draw, subject.sample_note, height))
    return found


def _draw_column(column: FittedColumn, ax: "Axes") -> None:
    ax.stairs(column.heights, column.edges, fill=True, color="#c9cfd7", linewidth=0, label="Observed")
    ax.plot(column.fitted.x, column.fitted.height, color=marks.BLUE, label="Fitted")
    ax.set(xlabel=column.name, yticks=[], ylim=(0, None))
    ax.margins(x=0)


def _draw_pair(pair: FittedPair, x: str, y: str, ax: "Axes") -> None:
    marks.dots(ax, *pair.points.T)
    if np.all(np.diff(levels := [*pair.levels, 2 * pair.height.max()]) > 0):
        ax.contourf(pair.x, pair.y, pair.height, levels, colors=["#0072b21f", "#0072b240"])
        ax.contour(pair.x, pair.y, pair.height, pair.levels, colors=marks.BLUE, linewidths=[0.9, 1.5])
    ax.set(xlabel=x, ylabel=y)
