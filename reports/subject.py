"""What a report is about."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..inference.effects import Effect, effects
from ..inference.fit import SAMPLE_ROWS, Fit
from ..tables.errors import NotAvailable, PosterityError
from ..tables.rows import Account

if TYPE_CHECKING:
    from ..inference.comparison.result import Comparison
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
    def sample_note(self) -> str:
        """The sentence that a figure needs when it rests on only some of the rows."""
        if self.fit.rows_used <= SAMPLE_ROWS:
            return ""
        return f"Based on a sample of {SAMPLE_ROWS:,} of the {self.fit.rows_used:,} rows."

    @cached_property
    def effects(self) -> list[Effect]:
        return effects(self.fit, PROB)

    @property
    def checks(self) -> Any:
        """The findings of `fit.check()`, run once."""
        if isinstance(self._checked, NotAvailable):
            raise self._checked
        return self._checked

    @cached_property
    def _checked(self) -> Any:
        try:
            return self.fit.check()
        except ImportError:
            return NotAvailable("The checks are not installed.")
        except NotAvailable as reason:
            return reason


def model_name(fit: Fit) -> str:
    """The call that makes a catalog model, or what else the model is."""
    if hasattr(fit.model, "formula"):
        return repr(fit.model)
    return f"A PyMC model of {', '.join(fit.posterior.target.names)}"
