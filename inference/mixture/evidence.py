"""The evidence of a mixture, from the part of its posterior that lies about one mode in one order of the labels."""

import math
from dataclasses import replace

import numpy as np

from ...models.mixture import MixtureSetup
from ..posterior import Evidence
from ..sampling.convergence import effective_size
from ..sampling.evidence import bridge
from ..sampling.threads import one_thread
from .chart import Chart
from .components import Components
from .labels import belongs, nearest


def region_density(chart: Chart, modes: Components, region: int, positions: np.ndarray) -> np.ndarray:
    """The posterior's log density, cut off where a position is nearer to another mode or another order."""
    heights = np.full(len(positions), -np.inf)
    inside = belongs(chart.components(positions), modes, region)
    if inside.any():
        heights[inside] = chart.log_density(positions[inside])
    return heights


def whole(setup: MixtureSetup, rows: int, part: Evidence) -> Evidence:
    """From one order of the labels to all K! of them, and from standardised columns to the data's units."""
    return replace(part, value=part.value + math.lgamma(setup.components + 1) - rows * np.log(setup.spread).sum())


@one_thread()
def bridged(
    setup: MixtureSetup, points: np.ndarray, modes: Components, draws: Components, rng: np.random.Generator
) -> Evidence:
    """The integral over the most visited mode's region, divided by the share of the draws that fall in it."""
    regions, order, _ = nearest(draws, modes)
    region = int(np.bincount(regions).argmax())
    inside, chart = regions == region, Chart(setup, points, modes[region : region + 1])
    positions = chart.positions(draws.permuted(order)[inside])
    part = bridge(lambda at: region_density(chart, modes, region, at), positions, 1, rng)
    share = float(inside.mean())
    variance = (1 - share) / share / float(effective_size(inside[None, None].astype(float))[0])
    found = Evidence(part.value - math.log(share), part.method, math.sqrt(part.error**2 + variance))
    return whole(setup, points.shape[1], found)
