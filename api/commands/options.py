"""The arguments that several subcommands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from posterity.tables import limits
from posterity.tables.errors import PosterityError
from posterity.tables.options import ReadOptions

Data = Annotated[str, Argument(help="A CSV, TSV, xlsx, Parquet or JSON Lines file, a folder, or - for standard input.")]
Formulas = Annotated[list[str], Argument(help="One or more formulas, such as 'y ~ x + g'.")]
Models = Annotated[
    list[str] | None, Option("--model", "-m", help="A name from `posterity models`. By default the response decides.")
]
Degree = Annotated[str | None, Option(help="The polynomial's degree: 3, or a sweep such as 0..9 or 1,2,5.")]
Alpha = Annotated[str | None, Option(help="The weight precision: 1, or a sweep such as 0.01,1,100.")]
Components = Annotated[str | None, Option(help="The mixture's components: 2, or a sweep such as 1..5.")]
Method = Annotated[str, Option(help="auto, exact, nuts, laplace, ml, map or evidence.")]
Draws = Annotated[int, Option(help="Posterior draws, over all chains.")]
Seed = Annotated[int | None, Option(help="Feeds draws, predictions and folds.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to share the work out.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
FoldCount = Annotated[int | None, Option("--folds", help="Add k-fold cross-validation.")]
Stratify = Annotated[bool, Option("--stratify", help="Spread the response evenly over the folds.")]
Group = Annotated[str | None, Option(help="Keep this column's rows together in folds, and rank by them.")]
Time = Annotated[str | None, Option(help="Run the folds forward in this column, and rank by them.")]
Test = Annotated[str | None, Option(help="A file of held-out rows to score.")]
Loss = Annotated[
    str | None, Option(help="A matrix file (rows true, columns decided), or squared, absolute, quantile:0.9, ...")
]
RejectBelow = Annotated[float | None, Option(help="Reject a row whose largest class probability is at or below this.")]

_READING = {
    "sheet": Annotated[str | None, Option(help="A workbook's sheet, by name or number.")],
    "missing": Annotated[list[str] | None, Option(help="A spelling of a missing value. Repeatable.")],
    "separator": Annotated[str | None, Option(help="The character between cells, or 'tab'.")],
    "decimal": Annotated[str | None, Option(help="The decimal mark: . or ,")],
    "encoding": Annotated[str | None, Option(help="The text encoding, such as cp1252.")],
    "dates": Annotated[str | None, Option(help="The order in dates: dmy, mdy or ymd.")],
    "header": Annotated[int | None, Option(help="The line of the column names, from 1.")],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags, which reach it together as its last, keyword-only, parameter `reading`."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        reading = ReadOptions(**{name: arguments.pop(name) for name in _READING})
        command(**arguments, reading=reading)

    own = list(inspect.signature(command).parameters.values())[:-1]
    flags = [
        inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=v) for k, v in _READING.items()
    ]
    with_flags.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
    return with_flags


def settings(degree: str | None, alpha: str | None, components: str | None) -> dict[str, list[Any]]:
    """The values to sweep each model setting over."""
    given = {"degree": (degree, int), "alpha": (alpha, float), "components": (components, int)}
    return {name: _values(name, text, kind) for name, (text, kind) in given.items() if text is not None}


def _values(name: str, text: str, kind: type) -> list[Any]:
    values: list[Any] = []
    for part in text.split(","):
        if span := re.fullmatch(r"\s*(\d{1,9})\s*(?:\.\.|-|:)\s*(\d{1,9})\s*", part):
            low, high = sorted(map(int, span.groups()))
            limits.require(high - low + 1, limits.CANDIDATES, f"values of --{name}", "Give a shorter range.")
            values += range(low, high + 1)
            continue
        try:
            values.append(kind(part))
        except ValueError:
            raise PosterityError(
                f"--{name} takes a number, a list such as 1,2,5 or a range such as 0..9, not {text!r}."
            ) from None
    return list(dict.fromkeys(values))
