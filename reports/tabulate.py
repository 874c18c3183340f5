"""Results as blocks, shared by the page, the notebook and the terminal."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..tables.errors import counted
from .blocks import Aside, Block, Callout, Grid, Note, printable
from .digits import level, number
from .subject import model_name

if TYPE_CHECKING:
    from ..inference.checks.findings import Checks, Finding
    from ..inference.comparison.result import Comparison
    from ..inference.fit import Fit

MISSING = "–"
_FIRST_TABLE = ("elpd_loo", "elpd_kfold", "elpd_test", "elpd_diff", "weight", "p_loo", "parameters")
_MOST_OPEN = 20
_SHARES = ("weight", "probability")
_NATS = ("p_loo", "aic", "bic", "log_evidence", "elpd_diff")


def fit_blocks(fit: "Fit", prob: float, most: int | None = None) -> list[Block]:
    notes = [Note(f"Note: {note}") for note in fit.notes]
    return [model_name(fit), fit.posterior.route, str(fit.account), estimates_grid(fit, prob, most), *notes]


def comparison_blocks(comparison: "Comparison", grids: Sequence[Grid]) -> list[Block]:
    notes = [*empty_reasons(comparison), *(Note(f"Note: {note}") for note in comparison.notes)]
    return [comparison.verdict, str(comparison.account), *grids, *notes]


def callout(finding: "Finding") -> Callout:
    title = finding.name[:1].upper() + finding.name[1:]
    if finding.follows:
        return Callout("related", title, f"{finding.message} This may follow from the warning on {finding.follows}.")
    return Callout(finding.verdict, title, finding.message, finding.remedy if finding.verdict == "warning" else "")


def checks_blocks(checks: "Checks") -> list[Block]:
    return [*map(callout, checks), *([Note(checks.note)] if checks.note else [])]


def estimates_grid(fit: "Fit", prob: float, most: int | None = None) -> Grid:
    summary = fit.summary(prob)
    shown = ends(summary, most)
    # The error of the sd decides nothing, and would push a terminal's table into a second block.
    extra = [column for column in shown.columns if column not in ("mean", "sd", "lower", "upper", "mcse_sd")]
    rows = []
    for name, row in zip(shown.index, shown.to_dict("records"), strict=True):
        cells = [number(row[column], precision(row)) for column in ("mean", "sd", "lower", "upper")]
        rows.append([str(name), *cells, *(_diagnostic(column, row[column]) for column in extra)])
    centre, spread = {"ml": ("estimate", "se"), "map": ("estimate", "sd")}.get(fit.method, ("mean", "sd"))
    headers = ["", centre, spread, level((1 - prob) / 2), level((1 + prob) / 2), *extra]
    if shown[["sd", "lower", "upper"]].isna().all(axis=None):
        headers, rows = headers[:2], [row[:2] for row in rows]
    return Grid(headers, rows, cut_note(len(shown), len(summary), "estimates", "fit.summary()"))


def precision(row: Mapping[Any, float]) -> float:
    """What a summary's row is rounded by: its sd, or its interval where heavy tails make the sd larger or infinite."""
    sizes = (row["sd"], (row["upper"] - row["lower"]) / 2)
    return min((size for size in sizes if size > 0), default=math.nan)


def ends(frame: Any, most: int | None) -> Any:
    """The first rows and the last few, where the scales are."""
    if most is None or len(frame) <= most:
        return frame
    return frame.iloc[[*range(most - 5), *range(-5, 0)]]


def folded(grid: Grid, title: str) -> Block:
    """A long table of background stays shut until it is wanted."""
    return Aside(title, [grid]) if len(grid.rows) > _MOST_OPEN else grid


def cut_note(shown: int, total: int, noun: str, whole: str) -> str:
    return "" if shown == total else f"Showing {shown:,} of {total:,} {noun}. {whole} has them all."


def leading(comparison: "Comparison", most: int | None) -> list[str]:
    """The best models in order, with the recommended one wherever it stands."""
    names = list(comparison.table.index[:most])
    return names if comparison.recommended in names else [*names[:-1], comparison.recommended]


def criteria_grids(comparison: "Comparison", most: int) -> list[Grid]:
    """For a page, where one table would be too wide: the scores that rank the models, then the other criteria."""
    first = [column for column in comparison.criteria if column in _FIRST_TABLE]
    rest = [column for column in comparison.criteria if column not in _FIRST_TABLE]
    return [criteria_grid(comparison, columns, most) for columns in (first, rest) if columns]


def criteria_grid(comparison: "Comparison", columns: Sequence[str], most: int | None = None) -> Grid:
    names, criteria = leading(comparison, most), comparison.criteria
    rows = [[str(name), *(score(comparison, name, column) for column in columns)] for name in names]
    hints = [f"{criteria[column].direction} is better" if criteria[column].direction else "" for column in columns]
    return Grid(
        ["Model", *(criteria[column].title for column in columns)],
        rows,
        cut_note(len(names), len(comparison.table), "models", "The comparison's table"),
        marked=[names.index(comparison.recommended)],
        hints=["", *hints],
    )


def score(comparison: "Comparison", name: str, column: str) -> str:
    """A figure of the comparison, with its error if it has one."""
    value, errors = float(comparison.table.at[name, column]), comparison.criteria[column].error
    error = float(comparison.table.at[name, errors]) if errors else math.nan
    if math.isnan(value):
        return MISSING
    if column in _SHARES:
        return number(value, 0.1)
    if column == "bayes_factor":
        return number(value, value) if value >= 1e-3 else "<0.001"
    if error > 0:
        # A tenth of a nat decides nothing.
        size = max(error, 1.0) if column in _NATS else error
        return f"{number(value, size)} ± {number(error, min(size, 10 * error))}"
    return number(value, 1.0 if column in _NATS and value else None)


def by_text(comparison: "Comparison", texts: Mapping[tuple[str, str], str]) -> dict[str, dict[str, list[str]]]:
    """For each distinct text, the columns and then the models that it is about."""
    grouped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (name, column), text in texts.items():
        if column in comparison.table.columns:
            grouped[text][column].append(name)
    return grouped


def empty_reasons(comparison: "Comparison") -> list[Note]:
    notes = []
    for reason, columns in by_text(comparison, comparison.reasons).items():
        names = list(dict.fromkeys(name for each in columns.values() for name in each))
        titles = joined([comparison.criteria[column].title for column in columns], "or", 12)
        notes.append(Note(f"No {titles} for {whom(comparison, names, 'any')}. {reason}"))
    return notes if len(notes) <= 20 else [*notes[:20], Note(f"And {counted(len(notes) - 20, 'more reason')}.")]


def whom(comparison: "Comparison", names: Sequence[str], every: str = "every") -> str:
    return f"{every} model" if len(names) == len(comparison.table) > 1 else joined(names)


def joined(names: Iterable[object], last: str = "and", most: int = 6) -> str:
    """'a, b and c', cut short."""
    shown = [printable(name, 80) for name in names]
    shown = shown if len(shown) <= most else [*shown[: most - 1], f"{len(shown) - most + 1:,} others"]
    return "".join(shown) if len(shown) < 2 else f"{', '.join(shown[:-1])} {last} {shown[-1]}"


def _diagnostic(column: str, value: float) -> str:
    if "hat" in column:
        return number(value, 0.01)
    return number(value, 10 if column.startswith("ess") else value)
