"""The result of comparing models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ...models.base import Model
from ...tables.cells import is_file
from ...tables.errors import NotAvailable, PosterityError, choices
from ...tables.read import as_table
from ...tables.rows import Account
from ..fit import Fit
from .averaging import averaged
from .criteria import CRITERIA, Criterion
from .folds import Folds

_WEIGHTS = {"stacking": "weight", "probability": "probability"}
_SWEPT = ("degree", "alpha", "components")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models scored on the same rows and the same response scale. Made by `po.compare`.

    Attributes:
        table: A row for each model, best first by the column `ranked_by`.
        methods: How each figure was had, by (model, column).
        reasons: Why an empty figure is empty, by (model, column).
        tied: The models that the data cannot tell from the best, which is among them.
        recommended: The simplest of those.
        verdict: The same in a few sentences.
        fits: Each model's fit, in the order given.
    """

    table: pd.DataFrame
    methods: dict[tuple[str, str], str]
    reasons: dict[tuple[str, str], str]
    ranked_by: str
    tied: tuple[str, ...]
    recommended: str
    verdict: str
    fits: dict[str, Fit]
    account: Account
    notes: tuple[str, ...]
    seed: int
    folds: Folds | None = None

    @property
    def best(self) -> str:
        """The model with the best score, by however little."""
        return self.table.index[0]

    @property
    def criteria(self) -> dict[str, Criterion]:
        """The meaning and direction of each column of the table that is not an error."""
        return {column: CRITERIA[column] for column in self.table.columns if column in CRITERIA}

    @cached_property
    def sweep(self) -> pd.DataFrame | None:
        """Where the models differ only in one number, such as `degree` or `alpha`: the table in its order, by it."""
        models = [fit.model for fit in self.fits.values()]
        if len(models) < 2 or not all(isinstance(model, Model) and type(model) is type(models[0]) for model in models):
            return None
        for setting in _SWEPT:
            values = [getattr(model, setting, None) for model in models]
            rest = [{**vars(model), setting: None} for model in models]
            numbers = all(isinstance(value, int | float) for value in values)
            if numbers and len(set(values)) == len(values) and all(each == rest[0] for each in rest):
                frame = self.table.loc[list(self.fits)].rename_axis("model").reset_index()
                return frame.set_axis(pd.Index(values, name=setting)).sort_index()
        return None

    def predict(self, new: Any, noise: bool = True, weights: str = "stacking") -> Any:
        """The models' predictions averaged by their `stacking` weights, or by their posterior `probability`."""
        if weights not in _WEIGHTS:
            raise PosterityError(f"There are no weights {weights!r}. {choices(weights, _WEIGHTS)}")
        shares = self.table[_WEIGHTS[weights]]
        if shares.isna().all():
            raise NotAvailable(self.reasons[self.best, _WEIGHTS[weights]])
        shares, table = shares[shares > 1e-12], as_table(new) if is_file(new) else new
        parts = [self.fits[name].predict(table, noise) for name in shares.index]
        return averaged(parts, (shares / shares.sum()).to_numpy(), self.seed)

    def __repr__(self) -> str:
        from ...reports.text import comparison_text

        return comparison_text(self)

    def _repr_html_(self) -> str:
        from ...reports.notebook import comparison_html

        return comparison_html(self)
