"""The figure that goes with each finding, drawn from the numbers that the finding carries."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inference.checks.findings import Finding
from ..inference.effects import as_dates
from . import marks
from .blocks import Chart
from .digits import level, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Data = Mapping[str, Any]

_HEIGHT = 2.7
_MOST_ROWS = 15
_MOST_STATISTICS = 8


def finding_charts(finding: Finding) -> list[Chart]:
    maker = _MAKERS.get(finding.name)
    return list(maker(finding)) if maker and finding.data else []


def _chart(finding: Finding, part: str, title: str, caption: str, draw: Callable[..., None], rows: int = 0) -> Chart:
    name = f"{finding.name}: {part}" if part else finding.name
    alt = f"{title}. {caption} {finding.message}"
    return Chart(name, title, alt, draw, caption, max(_HEIGHT, marks.rows_height(rows)))


def _predictive(finding: Finding) -> Iterator[Chart]:
    source, panels = finding.name.split()[0], finding.data.get("panels", ())
    for panel in panels if source == "posterior" else panels[:2]:
        part = panel["label"] if len(panels) > 1 else ""
        title = f"{finding.name.capitalize()} check" + f" of {part}" * bool(part)
        should = "should look like one of" if source == "posterior" else "should lie within the reach of"
        caption = f"The data {should} the {len(panel['replicates'])} data sets simulated from the {source}."
        rows = min(len(panel["grid"]), _MOST_ROWS) if panel["discrete"] else 0
        yield _chart(finding, part, title, caption, partial(_draw_overlay, panel), rows)
    varying = [each for each in finding.data.get("statistics", ()) if np.any(each["replicates"] != each["observed"])]
    statistics = sorted(varying, key=lambda each: not each["flagged"])
    for each in statistics[:_MOST_STATISTICS] if source != "prior" else ():
        tail = f"Tail probability {percent(each['tail'])}"
        alt = f"The {each['name']} in simulated data, against {number(each['observed'])} observed. {tail}."
        name, title = f"statistic: {each['name']}", each["name"]
        yield Chart(name, title, alt, partial(_draw_statistic, each), tail, 1.25, small=True)


def _draw_overlay(panel: Data, ax: "Axes") -> None:
    observed, replicates = np.asarray(panel["observed"]), np.asarray(panel["replicates"])
    if panel["discrete"]:
        kept = np.sort(np.argsort(-observed, kind="stable")[:_MOST_ROWS])
        rows = np.arange(len(kept))
        spread = rows + np.linspace(-0.2, 0.2, len(replicates))[:, None]
        marks.dots(ax, replicates[:, kept].ravel(), spread.ravel(), color=marks.SKY, alpha=0.7, label="Simulated")
        ax.plot(observed[kept], rows, "|", color=marks.INK, markersize=13, markeredgewidth=2, label="Observed")
        marks.name_rows(ax, [panel["grid"][position] for position in kept])
        ax.set(xlabel=f"Share of the rows, by {panel['label']}", xlim=(0, None))
        return
    # One line with breaks is far quicker to draw than thirty.
    breaks = np.full((len(replicates), 1), np.nan)
    x, y = np.tile(np.append(panel["grid"], np.nan), len(replicates)), np.hstack([replicates, breaks]).ravel()
    ax.plot(panel["grid"], observed, color=marks.INK, label="Observed", zorder=3)
    ax.plot(x, y, color=marks.SKY, linewidth=0.6, alpha=0.75, label="Simulated")
    top = max(observed.max(), min(np.nanmax(replicates, initial=0), 2 * observed.max()))
    ax.set(xlabel=panel["label"], yticks=[], ylim=(0, 1.05 * top))
    ax.margins(x=0)


def _draw_statistic(statistic: Data, ax: "Axes") -> None:
    values = np.asarray(statistic["replicates"], dtype=float)
    values = values[np.isfinite(values)]
    if len(values) and np.ptp(ends := np.quantile(values, [0.005, 0.995])) > 1e-9 * abs(ends).max():
        ax.stairs(*np.histogram(values, 18, tuple(ends)), fill=True, color=marks.SKY, alpha=0.6, linewidth=0)
    ax.axvline(statistic["observed"], color=marks.RED if statistic["flagged"] else marks.INK)
    ax.set(yticks=[])


def _residuals(finding: Finding) -> Iterator[Chart]:
    is_spread, label = finding.name == "unequal variance", finding.data["label"]
    if is_spread:
        caption = "Bars reach one sd either way in each group of rows. They should be about as long as each other."
    else:
        caption = "Bars reach two standard errors from each group's mean. Most should cross zero."
    if (shown := len(finding.data["x"])) < np.sum(finding.data["bin_count"]):
        caption += f" Dots are a sample of {shown:,} rows."
    title = f"{'Spread' if is_spread else 'Mean'} of the residuals along {label}"
    yield _chart(finding, "", title, caption, partial(_draw_residuals, finding.data, is_spread))


def _draw_residuals(data: Data, is_spread: bool, ax: "Axes") -> None:
    x, at, mean = np.asarray(data["x"]), np.asarray(data["bin_x"]), np.asarray(data["bin_mean"])
    reach = np.asarray(data["bin_sd"]) * (1 if is_spread else 2 / np.sqrt(data["bin_count"]))
    look: marks.Style = {"color": marks.BLUE, "zorder": 3}
    if data["levels"] is not None:
        kept = at[np.argsort(-np.asarray(data["bin_count"]), kind="stable")[:8]]
        kept, own, shown = np.sort(kept), np.isin(at, kept), np.isin(x, kept)
        rows = np.searchsorted(kept, x[shown]) + marks.jitter(int(shown.sum()))
        marks.dots(ax, np.asarray(data["residual"])[shown], rows, alpha=0.25)
        ax.hlines(np.searchsorted(kept, at[own]), (mean - reach)[own], (mean + reach)[own], linewidth=2.4, **look)
        ax.plot(mean[own], np.searchsorted(kept, at[own]), "o", markerfacecolor="white", **look)
        ax.axvline(0, color=marks.MUTED, linewidth=0.8)
        marks.name_rows(ax, [data["levels"][int(position)] for position in kept])
        ax.set(xlabel="Standardised residual")
        return
    x, at = (as_dates(x), as_dates(at)) if data["is_date"] else (x, at)
    marks.dots(ax, x, data["residual"], alpha=0.25 if len(x) > 60 else 0.6)
    ax.vlines(at, mean - reach, mean + reach, linewidth=2.4, **look)
    ax.plot(at, mean, "o", markerfacecolor="white", markersize=4.5, **look)
    ax.axhline(0, color=marks.MUTED, linewidth=0.8)
    ax.set(xlabel=data["label"], ylabel="Standardised residual")


def _tails(finding: Finding) -> Iterator[Chart]:
    data = finding.data

    def draw(ax: "Axes") -> None:
        marks.band(ax, data["expected"], data["lower"], data["upper"], label="Expected by chance")
        ax.plot(data["expected"], data["expected"], color=marks.BLUE, linewidth=0.9)
        marks.dots(ax, data["expected"], data["observed"], alpha=0.75)
        ax.set(xlabel="Expected residual", ylabel="Observed residual")

    yield _chart(
        finding, "", "Quantiles of the residuals", "Heavy tails bend both ends away from the line; skew bows it.", draw
    )


def _pit(finding: Finding) -> Iterator[Chart]:
    data = finding.data

    def draw(ax: "Axes") -> None:
        marks.band(ax, data["grid"], -np.asarray(data["band"]), data["band"], label="Expected by chance")
        ax.plot(data["grid"], data["difference"], color=marks.INK, linewidth=1.4, label="Observed")
        ax.set(xlabel="Quantile of the left-out prediction", ylabel="Excess share below", xlim=(0, 1))
        ax.margins(y=0.2)

    caption = "Where each row falls within its own left-out prediction. The line should stay in the band."
    yield _chart(finding, "", "LOO-PIT", caption, draw)


def _worst(panels: tuple[Data, ...]) -> list[Data]:
    return [panel for position, panel in enumerate(panels) if position < 1 or panel["flagged"]]


def _coverage(finding: Finding) -> Iterator[Chart]:
    interval = f"{level(finding.data['prob'])} interval"
    for panel in _worst(finding.data.get("panels", ())):
        caption = f"The share of the rows in each group that fall inside their left-out {interval}."
        draw = partial(_draw_shares, panel, f"Rows inside the {interval} (%)")
        yield _chart(finding, panel["label"], f"Coverage along {panel['label']}", caption, draw, _count(panel))


def _calibration(finding: Finding) -> Iterator[Chart]:
    curves = sorted(finding.data.get("curves", ()), key=lambda curve: curve["label"])

    def draw(ax: "Axes") -> None:
        ax.plot([0, 1], [0, 1], color=marks.MUTED, linewidth=0.8)
        for position, curve in enumerate(curves):
            if len(curves) == 1:
                marks.band(ax, curve["expected"], curve["lower"], curve["upper"], label="Expected by chance")
            look: marks.Style = {"color": marks.SERIES[position], "marker": marks.MARKERS[position], "markersize": 4.5}
            label = curve["label"].split(" = ", 1)[-1] if len(curves) > 1 else curve["label"]
            ax.plot(curve["expected"], curve["share"], linewidth=1.1, label=f" {label}", **look)
        top = max(np.max([curve["expected"], curve["share"], curve["upper"]]) for curve in curves)
        ends = np.array([-0.03, 1.03]) * (top if 0 < top < 0.5 else 1)
        ax.set(xlabel="Predicted probability", ylabel="Observed share", xlim=ends, ylim=ends)

    if curves:
        caption = "Left-out rows, grouped by their probability. Honest probabilities follow the diagonal."
        yield _chart(finding, "", "Calibration", caption, draw)
    for panel in _worst(finding.data.get("panels", ())):
        caption = f"The share of {panel['of']} in each group of rows, against what the model expects."
        shares = partial(_draw_shares, panel, f"Rows of {panel['of']} (%)")
        yield _chart(finding, panel["label"], f"Calibration along {panel['label']}", caption, shares, _count(panel))


def _count(panel: Data) -> int:
    return min(len(panel["bins"]), _MOST_ROWS)


def _draw_shares(panel: Data, quantity: str, ax: "Axes") -> None:
    kept = np.sort(np.argsort(-np.asarray(panel["count"]), kind="stable")[:_MOST_ROWS])
    share, expected, lower, upper = (
        100 * np.broadcast_to(panel[key], len(panel["bins"]))[kept] for key in ("share", "expected", "lower", "upper")
    )
    rows, is_outside = np.arange(len(kept)), (share < lower) | (share > upper)
    ax.hlines(rows, lower, upper, color=marks.BLUE, alpha=0.18, linewidth=10, label="Expected by chance")
    ax.plot(expected, rows, "|", color=marks.BLUE, markersize=10)
    for own, marker, colour, label in (
        (~is_outside, "o", marks.INK, "Observed"),
        (is_outside, "D", marks.RED, "Outside"),
    ):
        if own.any():
            ax.plot(share[own], rows[own], marker, color=colour, markersize=5.5, label=label)
    marks.name_rows(ax, [panel["bins"][position] for position in kept])
    ax.set(xlabel=quantity)


def _influence(finding: Finding) -> Iterator[Chart]:
    data = finding.data
    numbers, measure, flagged = (np.asarray(data[key]) for key in ("numbers", "measure", "flagged"))

    def draw(ax: "Axes") -> None:
        finite = measure[np.isfinite(measure)]
        shown = np.minimum(measure, 1.2 * finite.max(initial=np.nan_to_num(data["threshold"])))
        marks.dots(ax, numbers[~flagged], shown[~flagged])
        if flagged.any():
            marks.dots(ax, numbers[flagged], shown[flagged], color=marks.RED, marker="D", alpha=1, label="Flagged")
        if np.isfinite(data["threshold"]):
            ax.axhline(data["threshold"], color=marks.RED, linewidth=0.9, linestyle="--", label="Threshold")
        ax.set(
            xlabel="Row (in a file, its line number)",
            ylabel=data["measure_name"][:1].upper() + data["measure_name"][1:],
        )
        ax.locator_params("x", integer=True)

    caption = "Rows are in their order in the data." + f" Only the {len(numbers):,} most influential." * data["is_cut"]
    yield _chart(finding, "", "Influence of single rows", caption, draw)


def _sensitivity(finding: Finding) -> Iterator[Chart]:
    data = finding.data

    def draw(ax: "Axes") -> None:
        rows = np.arange(len(data["names"]))
        ax.plot(data["prior"], rows, "o", color=marks.BLUE, label="Prior", clip_on=False)
        if np.isfinite(data["likelihood"]).any():
            ax.plot(data["likelihood"], rows, "s", color=marks.ORANGE, label="Likelihood", clip_on=False)
        ax.axvline(data["threshold"], color=marks.RED, linewidth=0.9, linestyle="--", label="Threshold")
        marks.name_rows(ax, data["names"])
        reach = np.nanmax([*data["prior"], *data["likelihood"], data["threshold"]])
        ax.set(xlabel="Sensitivity", xlim=(-0.03 * reach, 1.1 * reach))

    caption = "How far each posterior moves when the prior is raised to a power near one."
    yield _chart(finding, "", "Sensitivity to the prior", caption, draw, len(data["names"]))


_MAKERS: dict[str, Callable[[Finding], Iterator[Chart]]] = {
    "posterior predictive": _predictive,
    "prior predictive": _predictive,
    "own statistics": _predictive,
    "LOO-PIT": _pit,
    "coverage": _coverage,
    "calibration": _calibration,
    "curvature": _residuals,
    "unequal variance": _residuals,
    "heavy tails": _tails,
    "influential rows": _influence,
    "prior sensitivity": _sensitivity,
}
