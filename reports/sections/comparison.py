"""The candidates side by side."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .. import marks
from ..blocks import Aside, Block, Callout, Chart, Grid, Note, Section
from ..subject import Subject, model_name
from ..tabulate import by_text, criteria_grids, empty_reasons, joined, leading, score, whom

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ...inference.comparison.result import Comparison

_MOST_ROWS = 60
_MOST_DRAWN = 15
_FAR = 5


def sections(subject: Subject) -> Iterator[Section]:
    if (comparison := subject.comparison) is None:
        return
    first, *rest = criteria_grids(comparison, _MOST_ROWS)
    basis = comparison.criteria[comparison.ranked_by].title
    blocks: list[Block] = [
        f"The models are ranked by {basis}, the log score of rows that were left out of the fit. Figures after ± are "
        "standard errors, and the recommended model is highlighted.",
        first,
        *_sweep_charts(comparison),
        *rest,
        *empty_reasons(comparison),
        *[Callout("note", "Comparing", note) for note in comparison.notes if note not in subject.account.notes][:20],
        Aside("What each figure means, and how it was computed", [_glossary(comparison)]),
        Aside("The candidates", [_candidates(comparison)]),
    ]
    yield Section("Comparison", blocks)


def ranking_chart(comparison: "Comparison") -> Chart:
    names = [name for name in leading(comparison, _MOST_DRAWN) if np.isfinite(comparison.table.at[name, "elpd_diff"])]
    basis = comparison.criteria[comparison.ranked_by].title
    gaps = joined(f"{name}: {score(comparison, name, 'elpd_diff')}" for name in names)
    alt = f"How far each model's {basis} score is behind the best, with standard errors. {gaps}."
    caption = "Bars reach one and two standard errors of the difference."
    if len(names) < len(comparison.table):
        caption += f" {len(names)} of the {len(comparison.table):,} models."
    draw = partial(_draw_ranking, comparison, names, basis)
    return Chart("ranking", "How the models rank", alt, draw, caption, max(3.1, marks.rows_height(len(names))))


def _race(comparison: "Comparison") -> float:
    """How far behind the best the bars of the contenders reach. A model that ties only by a vast error is not one."""
    table = comparison.table
    reaches = (2 * table["dse"] - table["elpd_diff"]).replace(np.inf, np.nan)
    leaders = max(reaches[[comparison.recommended, *table.index[:2]]].fillna(0).max(), 1.0)
    tied = reaches[list(comparison.tied)]
    return float(max([leaders, *tied[tied <= 10 * leaders]]))


def _draw_ranking(comparison: "Comparison", names: list[str], basis: str, ax: "Axes") -> None:
    gaps, errors = (comparison.table.loc[names, column].to_numpy() for column in ("elpd_diff", "dse"))
    standings = np.array([(name not in comparison.tied) + (name != comparison.recommended) for name in names])
    # A model far behind would squeeze the close race into a point, so it is shown at the edge with its score.
    near = _race(comparison)
    is_far = -gaps > _FAR * near
    left = min((gaps - 2 * errors)[~is_far].min() * 1.1, -near * (2.2 if is_far.any() else 1.1))
    rows, right = np.arange(len(names)), max((gaps + 2 * errors)[~is_far].max(), 0) - 0.05 * left
    looks = [("Recommended", marks.BLUE, "D", marks.BLUE), ("Tied", marks.BLUE, "o", "white")]
    for standing, (label, colour, marker, face) in enumerate([*looks, ("Worse", marks.MUTED, "o", marks.MUTED)]):
        if (own := (standings == standing) & ~is_far).any():
            for reach, width in ((2, 0.9), (1, 2.6)):
                ends = (gaps - reach * errors)[own], (gaps + reach * errors)[own]
                ax.hlines(rows[own], *ends, color=colour, linewidth=width)
            ax.plot(gaps[own], rows[own], marker, color=colour, markerfacecolor=face, markeredgewidth=1.4, label=label)
    for row in rows[is_far]:
        ax.plot(left * 0.98, row, "<", color=marks.MUTED, clip_on=False)
        text = score(comparison, names[row], "elpd_diff").replace("-", "−")
        ax.text(left * 0.94, row, text, va="center", color=marks.MUTED)
    ax.axvline(0, color=marks.MUTED, linewidth=0.8, zorder=1)
    marks.name_rows(ax, names)
    ax.set(xlabel=f"{basis} score, less the best", xlim=(left, right))


def _sweep_charts(comparison: "Comparison") -> list[Block]:
    if (sweep := comparison.sweep) is None:
        return []
    setting, x = str(sweep.index.name), sweep.index.to_numpy()
    recommended = x[list(sweep["model"]).index(comparison.recommended)]
    is_far = ~(-sweep["elpd_diff"].to_numpy() <= _FAR * _race(comparison))

    def draw(columns: list[str], quantity: str, ax: "Axes") -> None:
        marks.lines(ax, x, {comparison.criteria[column].title: sweep[column] for column in columns}, marked=True)
        ax.axvline(recommended, color=marks.MUTED, linewidth=0.9, linestyle=":", zorder=1)
        ax.set(xlabel=setting, ylabel=quantity)
        if is_far.any() and np.isfinite(values := sweep.loc[~is_far, columns].to_numpy()).any():
            low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
            margin = 0.15 * (high - low) or 0.01
            ax.set_ylim(max(low - margin, -0.1 * margin) if low >= 0 else low - margin, high + margin)
        if x.dtype.kind == "f":
            ax.set_xscale("log")
        elif len(x) <= 12:
            ax.set_xticks(x)
        else:
            ax.locator_params("x", integer=True)

    def chart(name: str, title: str, quantity: str, wanted: list[str], pick: str) -> list[Block]:
        if not (columns := [column for column in wanted if column in sweep and sweep[column].notna().any()]):
            return []
        bests = (f"{comparison.criteria[c].title} is best at {getattr(sweep[c], pick)():g}" for c in columns)
        alt = f"{title}. {joined(bests)}."
        return [Chart(name, title, alt, partial(draw, columns, quantity), height=2.7)]

    kind, quantity = ("rmse", "RMSE") if "rmse_loo" in sweep else ("error", "Share misclassified")
    errors, scores = [f"{kind}_loo", f"{kind}_train"], [comparison.ranked_by, "log_evidence"]
    charts = [
        *chart("sweep: error", f"Training and held-out error by {setting}", quantity, errors, "idxmin"),
        *chart("sweep: score", f"Predictive score and evidence by {setting}", "Log score", scores, "idxmax"),
    ]
    note = f"The dotted line marks the recommended {setting}."
    if is_far.any():
        note += " Models far behind may be off the scale."
    return [*charts, Note(note)] if charts else []


def _glossary(comparison: "Comparison") -> Grid:
    methods, rows = by_text(comparison, comparison.methods), []
    for column, criterion in comparison.criteria.items():
        used = {text: columns[column] for text, columns in methods.items() if column in columns}
        how = "; ".join(text if len(used) == 1 else f"{text} for {whom(comparison, used[text])}" for text in used)
        rows.append([criterion.title, criterion.meaning, how])
    return Grid(["Figure", "Meaning", "Method"], rows, prose=[1, 2])


def _candidates(comparison: "Comparison") -> Grid:
    fits = {name: comparison.fits[name] for name in leading(comparison, _MOST_ROWS)}
    rows = [[str(name), model_name(fit), fit.method] for name, fit in fits.items()]
    return Grid(["Name", "Model", "Route"], rows, prose=[1, 2])
