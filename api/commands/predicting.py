"""`predict`."""

from typing import Annotated

from typer import Argument, Option

import posterity as po
from posterity.commands import options as shared
from posterity.commands.output import note, print_json


@shared.grouped
def predict(
    fit: Annotated[str, Argument(help="A fit written by --save.")],
    new: shared.Data,
    output: Annotated[str | None, Option("--output", "-o", help="The CSV file to write.")] = None,
    prob: Annotated[float, Option(help="The probability that the interval holds.")] = 0.9,
    keep: Annotated[list[str] | None, Option(help="A column to copy to the output. Repeatable.")] = None,
    loss: shared.Loss = None,
    reject_below: shared.RejectBelow = None,
    reject_cost: Annotated[float | None, Option(help="Reject a row when that costs no more than deciding.")] = None,
    scheduler: shared.Scheduler = None,
    json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Predict new rows from a saved fit, one row out for each row in, and decide if given a loss."""
    from posterity.inference.batches import Tally, predictions
    from posterity.inference.workers import connected
    from posterity.tables.source import open_source
    from posterity.tables.write import refuse_overwrite, write_csv

    refuse_overwrite(output, [fit, new, loss])
    loaded, tally, record = po.load(fit), Tally(), {}
    decision = {"loss": loss, "reject_below": reject_below, "reject_cost": reject_cost}
    with connected(scheduler) as client:
        frames = predictions(loaded, open_source(new, reading.options, client), prob, keep or [], decision, tally)
        if json and not output:
            from posterity.reports.records import plain

            record = {"predictions": plain([row for frame in frames for row in frame.to_dict("records")])}
        else:
            write_csv(frames, output)
    if json:
        print_json({**vars(tally), "notes": list(tally.notes), **record})
    note("\n".join(tally.sentences()))
