"""`fit`, `compare` and `report`."""

import shlex
import sys
from typing import Annotated, Any

from typer import Argument, Option

import posterity as po
from posterity.commands import options as shared
from posterity.commands.output import note, print_json


@shared.grouped
def fit(
    data: shared.Data,
    formula: Annotated[str, Argument(help="Such as 'y ~ x + g'.")],
    *,
    choice: shared.Choice,
    request: shared.Request,
    check: Annotated[bool, Option("--check", help="Also run the checks.")] = False,
    save: Annotated[str | None, Option(help="Write the fit to this netCDF file.")] = None,
    json: shared.Json = False,
    reading: shared.Reading,
) -> None:
    """Fit one model and print its estimates."""
    from posterity.reports import records, text
    from posterity.tables.source import open_source
    from posterity.tables.write import refuse_overwrite

    refuse_overwrite(save, [data])
    source = open_source(data, reading.options)
    first, *others = choice.models(source, [formula], one=True).values()
    if others:
        raise po.PosterityError("fit takes one model and one value of each setting. Use compare or report for several.")
    result = po.fit(first, source, **vars(request))
    findings = result.check() if check else None
    if save:
        result.save(save)
        note(f"Saved the fit to {save}")
    if json:
        print_json(records.fit_record(result) | ({"checks": records.checks_record(findings)} if findings else {}))
    else:
        print(text.fit_text(result), *([text.checks_text(findings)] if findings else []), sep="\n\n")


@shared.grouped
def compare(
    data: shared.Data,
    formulas: shared.Formulas,
    *,
    choice: shared.Choice,
    validation: shared.Validation,
    request: shared.Request,
    json: shared.Json = False,
    reading: shared.Reading,
) -> None:
    """Compare models on the same rows, and say which to use."""
    from posterity.reports import records, text

    result = _analysis(data, formulas, choice, validation, request, reading, always_compare=True)
    if json:
        print_json(records.comparison_record(result))
    else:
        print(text.comparison_text(result))


@shared.grouped
def report(
    data: shared.Data,
    formulas: shared.Formulas,
    *,
    output: Annotated[str, Option("--output", "-o", help="The HTML file to write.")] = "report.html",
    choice: shared.Choice,
    validation: shared.Validation,
    loss: shared.Loss = None,
    reject_below: shared.RejectBelow = None,
    request: shared.Request,
    json: shared.Json = False,
    reading: shared.Reading,
) -> None:
    """Fit, compare and check models, and write one HTML page."""
    from posterity.reports import records, text
    from posterity.tables.write import refuse_overwrite

    refuse_overwrite(output, [data, validation.test, loss])
    result = _analysis(data, formulas, choice, validation, request, reading, always_compare=False)
    command = shlex.join(["posterity", *sys.argv[1:], *(["--seed", str(result.seed)] if request.seed is None else [])])
    po.report(result, output, command=command, loss=loss, reject_below=reject_below)
    is_fit = isinstance(result, po.Fit)
    if json:
        print_json((records.fit_record(result) if is_fit else records.comparison_record(result)) | {"report": output})
    else:
        notes = [f"Note: {each}" for each in result.notes]
        print(text.blocks_text([*([] if is_fit else [result.verdict]), str(result.account), *notes]))
    note(f"Wrote {output}")


def _analysis(
    data: str,
    formulas: list[str],
    choice: shared.Choice,
    validation: shared.Validation,
    request: shared.Request,
    reading: shared.Reading,
    always_compare: bool,
) -> Any:
    """A comparison; or a plain fit, where there is one model and nothing to validate it on."""
    from posterity.tables.read import as_table
    from posterity.tables.source import open_source

    scheme, source = validation.scheme(), open_source(data, reading.options)
    models = choice.models(source, formulas)
    if len(models) == 1 and not (always_compare or scheme or validation.test):
        return po.fit(next(iter(models.values())), source, **vars(request))
    test = as_table(validation.test, reading.options) if validation.test else None
    return po.compare(models, source, folds=scheme, test=test, **vars(request))
