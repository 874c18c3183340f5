"""What a report is about."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..inference.effects import Effect, effects
from ..inference.fit import SAMPLE_ROWS, Fit
from ..models.base import Model
from ..tables.design import Design
from ..tables.errors import NotAvailable, PosterityError
from ..tables.rows import Account
from ..tables.survey import Input

if TYPE_CHECKING:
    from ..inference.checks.findings import Checks
    from ..inference.comparison.result import Comparison
    from ..inference.decisions.assessment import Assessment, Regions
    from ..tables.source import Source

PROB = 0.9


@dataclass(frozen=True, eq=False)
class Subject:
    """One fit, under the `name` that it has in the `comparison` that recommends it, if there is one."""

    fit: Fit
    name: str
    comparison: "Comparison | None" = None
    command: str | None = None
    loss: Any = None
    reject_below: float | None = None
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, result: Any, **options: Any) -> "Subject":
        if isinstance(result, Fit):
            return cls(result, model_name(result), **options)
        from ..inference.comparison.result import Comparison

        if not isinstance(result, Comparison):
            raise PosterityError(f"A report needs the result of po.fit or po.compare, not {type(result).__name__}.")
        return cls(result.fits[result.recommended], str(result.recommended), result, **options)

    @property
    def account(self) -> Account:
        return (self.comparison or self.fit).account

    @property
    def source(self) -> "Source | None":
        """Where the rows came from, if the fit still knows."""
        return None if self.fit.held_rows is None else self.fit.held_rows.source

    @property
    def design(self) -> Design | None:
        """The basis, for a fit that has one."""
        return getattr(self.fit.posterior.setup, "design", None)

    @property
    def outcome(self) -> Input | None:
        """What the training rows showed of the response."""
        return getattr(self.design or getattr(self.fit.posterior.setup, "features", None), "outcome", None)

    @property
    def is_updated(self) -> bool:
        """Whether rows were added after the basis was learnt."""
        outcome = self.design.outcome if self.design else None
        return outcome is not None and outcome.count != self.fit.rows_used

    @property
    def sample_note(self) -> str:
        """The sentence that a figure needs when it rests on only some of the rows."""
        if self.fit.rows_used <= SAMPLE_ROWS:
            return ""
        return f"Based on a sample of {SAMPLE_ROWS:,} of the {self.fit.rows_used:,} rows."

    @property
    def effects(self) -> list[Effect]:
        return self.remembered(effects, PROB)

    @property
    def checks(self) -> "Checks":
        return self.remembered(Fit.check)

    @cached_property
    def assessment(self) -> "Assessment":
        """For a class response: how its decisions turn out."""
        from ..inference.decisions.assessment import Assessment

        return Assessment(self.fit, self.loss, self.reject_below)

    @cached_property
    def regions(self) -> "Regions | None":
        return self.assessment.regions()

    def remembered[T](self, statistic: Callable[..., T], *arguments: Hashable) -> T:
        """`statistic(fit, *arguments)`, or its refusal, computed once however many sections ask."""
        if (key := (statistic, *arguments)) not in self._results:
            try:
                self._results[key] = statistic(self.fit, *arguments)
            except NotAvailable as reason:
                self._results[key] = reason
        if isinstance(self._results[key], NotAvailable):
            raise self._results[key]
        return self._results[key]


def model_kind(fit: Fit) -> str:
    """The catalog entry, or the library of a model from outside it. Draws that came alone have neither."""
    if isinstance(fit.model, Model):
        return type(fit.model).__name__
    homes = {kind.__module__.partition(".")[0] for kind in type(fit.model).__mro__}
    return "Bambi" if "bambi" in homes else "PyMC" if "pymc" in homes else ""


def model_name(fit: Fit) -> str:
    """The call that makes a catalog model, or what else the model is."""
    if isinstance(fit.model, Model):
        return repr(fit.model)
    if (kind := model_kind(fit)) == "Bambi":
        return f"A Bambi model, {fit.model.formula.main}"
    what, link = (f"A {kind} model", " of ") if kind else ("A model fitted elsewhere", ", of ")
    return link.join(filter(None, [what, ", ".join(fit.posterior.target.names)]))
