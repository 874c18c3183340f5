"""Whatever was entered in a comparison, as fits to the same rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...models.base import Model, shared_rows
from ...tables import limits
from ...tables.errors import PosterityError, named
from ...tables.rows import Rows
from ...tables.source import open_source
from ...tables.table import Table
from ..fit import Fit
from ..fitting import fit_own, fit_rows
from ..posterior import Request
from ..workers import run


def fitted(
    entered: Mapping[str, Any] | Iterable[Any], data: Any, column: str | None, request: Request, client: Any
) -> tuple[dict[str, Fit], Table | None]:
    """The fits by name, and the same rows' values of a further `column`, which guides the folds."""
    models = _by_name(entered)
    unfitted = {name: model for name, model in models.items() if isinstance(model, Model)}
    fits: dict[str, Fit] = {}
    guide = None
    if unfitted or column:
        if data is None:
            need = f"{next(iter(unfitted))!r} is not fitted yet" if unfitted else f"The folds need {column!r}"
            raise PosterityError(f"{need}, so po.compare needs the data: po.compare(models, data).")
        # A fit's own columns count too, so that the new fits drop the rows that it dropped.
        others = [each.model for each in models.values() if isinstance(each, Fit) and isinstance(each.model, Model)]
        shared = shared_rows(
            [*unfitted.values(), *others], open_source(data, client=client), [column] if column else []
        )
        guide = shared[-1].table if column else None
        jobs = [(name, model, rows, request) for (name, model), rows in zip(unfitted.items(), shared, strict=False)]
        fits = dict(zip(unfitted, run(_fit, jobs, client if shared[0].in_memory else None), strict=True))
    for name, model in models.items():
        with named(name):
            if isinstance(model, Fit):
                fits[name] = model if model.held_rows is not None else model.given(data)
            elif name not in fits:
                fits[name] = fit_own(model, None, request)
            if guide is not None and len(guide) != len(fits[name].rows):
                raise PosterityError(f"It was not fitted to just the rows that have a value of {column!r}. Refit it.")
    return {name: fits[name] for name in models}, guide


def _fit(name: str, model: Model, rows: Rows, request: Request) -> Fit:
    with named(name):
        return fit_rows(model, rows, request)


def _by_name(models: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    if isinstance(models, list | tuple):
        stated = [each.model if isinstance(each, Fit) else each for each in models]
        labels = [repr(each)[:80] if isinstance(each, Model) else "own model" for each in stated]
        models = {f"{k + 1}. {label}": each for k, (label, each) in enumerate(zip(labels, models, strict=True))}
    if not isinstance(models, Mapping) or not models:
        raise PosterityError("po.compare takes a dict of names and models, as in {'line': po.Regression('y ~ x')}.")
    limits.require(len(models), limits.CANDIDATES, "models to compare", "Compare them in rounds.")
    return dict(models)
