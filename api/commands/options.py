"""The arguments that several subcommands share."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import posterity as po
from posterity.tables import limits
from posterity.tables.errors import PosterityError
from posterity.tables.options import ReadOptions

if TYPE_CHECKING:
    from posterity.inference.comparison.folds import Folds
    from posterity.models.base import Model
    from posterity.tables.source import Source

Data = Annotated[str, Argument(help="A CSV, TSV, xlsx, Parquet or JSON Lines file, a folder, or - for standard input.")]
Formulas = Annotated[list[str], Argument(help="One or more formulas, such as 'y ~ x + g'.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to share the work out.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Loss = Annotated[
    str | None, Option(help="A matrix file (rows true, columns decided), or squared, absolute, quantile:0.9, ...")
]
RejectBelow = Annotated[float | None, Option(help="Reject a row whose largest class probability is at or below this.")]


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or number.")] = None
    missing: Annotated[list[str] | None, Option(help="A spelling of a missing value. Repeatable.")] = None
    separator: Annotated[str | None, Option(help="The character between cells, or 'tab'.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="The text encoding, such as cp1252.")] = None
    dates: Annotated[str | None, Option(help="The order in dates: dmy, mdy or ymd.")] = None
    header: Annotated[int | None, Option(help="The line of the column names, from 1.")] = None

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**vars(self))


@dataclass(frozen=True)
class Choice:
    """Which models to fit."""

    model: Annotated[
        list[str] | None,
        Option("--model", "-m", help="A name from `posterity models`. By default the response decides."),
    ] = None
    degree: Annotated[str | None, Option(help="The polynomial's degree: 3, or a sweep such as 0..9 or 1,2,5.")] = None
    alpha: Annotated[str | None, Option(help="The weight precision: 1, or a sweep such as 0.01,1,100.")] = None
    components: Annotated[str | None, Option(help="The mixture's components: 2, or a sweep such as 1..5.")] = None

    def models(self, source: "Source", formulas: list[str], one: bool = False) -> dict[str, "Model"]:
        from posterity.inference.candidates import candidates

        given = {"degree": (self.degree, int), "alpha": (self.alpha, float), "components": (self.components, int)}
        settings = {name: _values(name, text, kind) for name, (text, kind) in given.items() if text is not None}
        return candidates(source, formulas, self.model or [], settings, one)


@dataclass(frozen=True)
class Validation:
    """How to score them beyond leave-one-out."""

    folds: Annotated[int | None, Option("--folds", help="Add k-fold cross-validation.")] = None
    stratify: Annotated[bool, Option("--stratify", help="Spread the response evenly over the folds.")] = False
    group: Annotated[str | None, Option(help="Keep this column's rows together in folds, and rank by them.")] = None
    time: Annotated[str | None, Option(help="Run the folds forward in this column, and rank by them.")] = None
    test: Annotated[str | None, Option(help="A file of held-out rows to score.")] = None

    def scheme(self) -> "Folds | None":
        if self.folds is None and not (self.stratify or self.group or self.time):
            return None
        return po.Folds(10 if self.folds is None else self.folds, self.stratify, self.group, self.time)


@dataclass(frozen=True)
class Request:
    """The keywords that `po.fit` and `po.compare` share."""

    method: Annotated[str, Option(help="auto, exact, nuts, laplace, ml, map or evidence.")] = "auto"
    draws: Annotated[int, Option(help="Posterior draws, over all chains.")] = 4000
    seed: Annotated[int | None, Option(help="Feeds draws, predictions and folds.")] = None
    scheduler: Scheduler = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a parameter's type be one of the groups above: Typer sees each field, and the command gets them together."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        made = {name: groups[name](**{key: arguments.pop(key) for key in members[name]}) for name in groups}
        command(**arguments, **made)

    flags = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, each in own.items()
        for flag in members.get(name, {name: each}).values()
    ]
    with_flags.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return with_flags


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
