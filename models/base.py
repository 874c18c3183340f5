"""What every catalog entry has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ..tables.errors import PosterityError
from ..tables.formula import Formula, parse_formula
from ..tables.read import as_table
from ..tables.rows import Rows
from ..tables.source import ChunkedFiles, Source
from ..tables.table import Table
from .priors import Prior

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class Model[Setup](ABC):
    """A concept, stated without data.

    `bind` learns what the model takes from the training rows before any inference (the basis, the scale of the default
    priors), and `define` writes the PyMC model from that. Solvers read the same `Setup`.
    """

    formula: str

    response: ClassVar[Literal["numeric", "class", None]] = "numeric"
    takes_groups: ClassVar[bool] = False
    equations: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        parsed, name = parse_formula(self.formula), type(self).__name__
        if self.response and parsed.response is None:
            raise PosterityError(f"{name} needs a response: write the formula as 'y ~ x', not {self.formula[:100]!r}.")
        if not self.response and parsed.response is not None:
            raise PosterityError(f"{name} describes columns jointly and has no response: list them, as in 'a + b'.")
        if parsed.groups and not self.takes_groups:
            raise PosterityError(
                f"{name} takes no group terms such as (1 | g). Use Multilevel, or Logistic for labels."
            )

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in self.settings().items()]
        return f"{type(self).__name__}({', '.join([repr(self.formula), *changed])})"

    def settings(self) -> dict[str, Any]:
        """The arguments after the formula that differ from their defaults."""
        values = {each.name: (getattr(self, each.name), each.default) for each in fields(self)[1:]}
        return {name: value for name, (value, default) in values.items() if value is not default}

    def build(self, data: Any) -> "pm.Model":
        """The model on these data as plain PyMC. This is its definition: every solver is certified against it."""
        return self.define(*self.prepare(data))

    def prepare(self, data: Any) -> tuple[Setup, Table]:
        """What `define` takes: the basis and priors learnt from the data, and the complete rows."""
        rows = data if isinstance(data, Rows) else shared_rows([self], as_table(data))[0]
        return self.bind(rows), rows.table

    def parsed(self, rows: Rows) -> Formula:
        """The formula, with `.` spelled out."""
        return parse_formula(self.formula, rows.names)

    @abstractmethod
    def bind(self, rows: Rows) -> Setup:
        """Learn the basis and the default priors from the rows."""

    @abstractmethod
    def define(self, setup: Setup, table: Table) -> "pm.Model":
        """The PyMC model of some complete rows."""


def shared_rows(models: Sequence[Model], source: Source, also: Sequence[str] = ()) -> list[Rows]:
    """For each model, the rows that are complete for all of them and in the columns `also`."""
    formulas = [parse_formula(model.formula, source.columns, source.resolve) for model in models]
    labels = set(also) - {name for formula in formulas for name in formula.columns}
    for model, formula in zip(models, formulas, strict=True):
        labels |= formula.labels | set(
            formula.response.columns if formula.response and model.response == "class" else ()
        )
    names = list(dict.fromkeys([*(name for formula in formulas for name in formula.columns), *also]))
    rows = Rows(source.narrowed(names) if isinstance(source, ChunkedFiles) else source, names, labels)
    return [*(rows.only(formula.columns) for formula in formulas), *([rows.only(also)] if also else [])]


def checked_priors(priors: object) -> dict[str, Prior] | None:
    """A private copy of a `priors=` argument."""
    if priors is None:
        return None
    if not isinstance(priors, Mapping) or not all(
        isinstance(k, str) and isinstance(v, Prior) for k, v in priors.items()
    ):
        raise PosterityError("priors maps names to po.Prior, as in {'x': po.Prior('Normal', mu=0, sigma=1)}.")
    return dict(priors)
