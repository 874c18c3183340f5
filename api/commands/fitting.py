"""`fit`, `compare` and `report`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import posterity as po
from posterity.commands import options as shared
from posterity.commands.output import note, print_json
from posterity.tables.options import ReadOptions

if TYPE_CHECKING:
    from posterity.inference.comparison.folds import Folds


@shared.reads_files
def fit(
    data: shared.Data,
    formula: Annotated[str, Argument(help="Such as 'y ~ x + g'.")],
    model: shared.Models = None,
    degree: shared.Degree = None,
    alpha: shared.Alpha = None,
    components: shared.Components = None,
    method: shared.Method = "auto",
    draws: shared.Draws = 4000,
    seed: shared.Seed = None,
    check: Annotated[bool, Option("--check", help="Also run the checks.")] = False,
    save: Annotated[str | None, Option(help="Write the fit to this netCDF file.")] = None,
    scheduler: shared.Scheduler = None,
    json: shared.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit one model and print its estimates."""
    from posterity.inference.candidates import candidates
    from posterity.reports import records, text
    from posterity.tables.source import open_source
    from posterity.tables.write import refuse_overwrite

    refuse_overwrite(save, [data])
    source = open_source(data, reading)
    first, *others = candidates(
        source, [formula], model or [], shared.settings(degree, alpha, components), True
    ).values()
    if others:
        raise po.PosterityError("fit takes one model and one value of each setting. Use compare or report for several.")
    result = po.fit(first, source, method, draws, seed, scheduler=scheduler)
    findings = result.check() if check else None
    if save:
        result.save(save)
        note(f"Saved the fit to {save}")
    if json:
        print_json(records.fit_record(result) | ({"checks": records.checks_record(findings)} if findings else {}))
    else:
        print(text.fit_text(result), *([text.checks_text(findings)] if findings else []), sep="\n\n")


@shared.reads_files
def compare(
    data: shared.Data,
    formulas: shared.Formulas,
    model: shared.Models = None,
    degree: shared.Degree = None,
    alpha: shared.Alpha = None,
    components: shared.Components = None,
    folds: shared.FoldCount = None,
    stratify: shared.Stratify = False,
    group: shared.Group = None,
    time: shared.Time = None,
    test: shared.Test = None,
    method: shared.Method = "auto",
    draws: shared.Draws = 4000,
    seed: shared.Seed = None,
    scheduler: shared.Scheduler = None,
    json: shared.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare models on the same rows, and say which to use."""
    from posterity.reports import records, text

    settings, scheme = shared.settings(degree, alpha, components), _scheme(folds, stratify, group, time)
    result = _analysis(
        data,
        reading,
        formulas,
        model,
        settings,
        scheme,
        test,
        True,
        method=method,
        draws=draws,
        seed=seed,
        scheduler=scheduler,
    )
    if json:
        print_json(records.comparison_record(result))
    else:
        print(text.comparison_text(result))


@shared.reads_files
def report(
    data: shared.Data,
    formulas: shared.Formulas,
    output: Annotated[str, Option("--output", "-o", help="The HTML file to write.")] = "report.html",
    model: shared.Models = None,
    degree: shared.Degree = None,
    alpha: shared.Alpha = None,
    components: shared.Components = None,
    folds: shared.FoldCount = None,
    stratify: shared.Stratify = False,
    group: shared.Group = None,
    time: shared.Time = None,
    test: shared.Test = None,
    loss: shared.Loss = None,
    reject_below: shared.RejectBelow = None,
    method: shared.Method = "auto",
    draws: shared.Draws = 4000,
    seed: shared.Seed = None,
    scheduler: shared.Scheduler = None,
    json: shared.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit, compare and check models, and write one HTML page."""
    from posterity.reports import records, text
    from posterity.tables.write import refuse_overwrite

    refuse_overwrite(output, [data, test, loss])
    settings, scheme = shared.settings(degree, alpha, components), _scheme(folds, stratify, group, time)
    result = _analysis(
        data,
        reading,
        formulas,
        model,
        settings,
        scheme,
        test,
        False,
        method=method,
        draws=draws,
        seed=seed,
        scheduler=scheduler,
    )
    command = shlex.join(["posterity", *sys.argv[1:], *(["--seed", str(result.seed)] if seed is None else [])])
    po.report(result, output, command=command, loss=loss, reject_below=reject_below)
    is_fit = isinstance(result, po.Fit)
    if json:
        print_json((records.fit_record(result) if is_fit else records.comparison_record(result)) | {"report": output})
    else:
        notes = [f"Note: {each}" for each in result.notes]
        print(text.blocks_text([*([] if is_fit else [result.verdict]), str(result.account), *notes]))
    note(f"Wrote {output}")


def _scheme(folds: int | None, stratify: bool, group: str | None, time: str | None) -> "Folds | None":
    asked = folds is not None or stratify or group or time
    return po.Folds(10 if folds is None else folds, stratify, group, time) if asked else None


def _analysis(
    data: str,
    reading: ReadOptions,
    formulas: list[str],
    names: list[str] | None,
    settings: dict[str, list[Any]],
    scheme: "Folds | None",
    test: str | None,
    always_compare: bool,
    **request: Any,
) -> Any:
    """A comparison; or a plain fit, where there is one model and nothing to validate it on."""
    from posterity.inference.candidates import candidates
    from posterity.tables.read import as_table
    from posterity.tables.source import open_source

    source = open_source(data, reading)
    models = candidates(source, formulas, names or [], settings)
    if len(models) == 1 and not (always_compare or scheme or test):
        return po.fit(next(iter(models.values())), source, **request)
    return po.compare(models, source, folds=scheme, test=as_table(test, reading) if test else None, **request)
