"""The estimates, and the posterior of each."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...inference.marginals import Density, posterior_densities
from .. import marks
from ..blocks import Block, Callout, Chart, Note, Section
from ..digits import level, number
from ..subject import PROB, Subject
from ..tabulate import estimates_grid, precision

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 100
_MOST_CHARTS = 12
_READINGS = {
    "ml": "Maximum-likelihood estimates in the data's units, with standard errors and {} confidence intervals.",
    "map": "Posterior modes in the data's units, with approximate {} intervals.",
}


def sections(subject: Subject) -> Iterator[Section]:
    fit, summary = subject.fit, subject.fit.summary(PROB)
    reading = _READINGS.get(fit.method, "Posterior means in the data's units, with central {} intervals.")
    if summary["lower"].isna().all():
        reading = "Point estimates in the data's units."
    blocks: list[Block] = [reading.format(level(PROB)), estimates_grid(fit, PROB, _MOST_ROWS)]
    blocks += [Callout("note", "Fitting", note) for note in fit.posterior.notes]
    names = list(summary.index)
    densities = posterior_densities(fit, dict.fromkeys([*names[: _MOST_CHARTS - 1], *names[-1:]]))
    for name, density in densities.items():
        row = summary.loc[name].to_dict()
        mean, lower, upper = (number(row[column], precision(row)) for column in ("mean", "lower", "upper"))
        alt = f"The posterior density of {name}, with mean {mean} and {level(PROB)} interval {lower} to {upper}."
        draw = partial(_draw, density, row["mean"], row["lower"], row["upper"])
        blocks.append(Chart(f"posterior: {name}", name, alt, draw, height=1.25, small=True))
    if densities:
        which = "each estimate" if len(densities) == len(names) else f"{len(densities)} of the {len(names):,} estimates"
        blocks.append(Note(f"The posterior of {which}, with its mean and its {level(PROB)} interval."))
    yield Section("Estimates", blocks)


def _draw(density: Density, mean: float, lower: float, upper: float, ax: "Axes") -> None:
    inside = np.linspace(max(lower, density.x[0]), min(upper, density.x[-1]), 50)
    marks.band(ax, inside, 0, np.interp(inside, density.x, density.height), alpha=0.22)
    ax.plot(density.x, density.height, color=marks.BLUE, linewidth=1.4)
    if density.x[0] < mean < density.x[-1]:
        ax.plot([mean, mean], [0, np.interp(mean, density.x, density.height)], color=marks.BLUE, linewidth=1)
    ax.set(yticks=[], ylim=(0, 1.04 * density.height.max()), xlim=density.x[[0, -1]])
