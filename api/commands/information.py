"""`info`."""

import math
from typing import Annotated

from typer import Option

import posterity as po
from posterity.commands import options as shared
from posterity.commands.output import print_json


@shared.grouped
def info(
    data: shared.Data,
    target: Annotated[str | None, Option("--target", "-t", help="The column to rank the others against.")] = None,
    bits: Annotated[bool, Option("--bits", help="Measure in bits, not nats.")] = False,
    json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Rank columns by mutual information, with a target or in pairs."""
    from posterity.reports.information import ranking_record, ranking_text
    from posterity.tables.source import open_source

    ranking = po.info.rank(open_source(data, reading.options), target, 2 if bits else math.e)
    if json:
        print_json(ranking_record(ranking))
    else:
        print(ranking_text(ranking))
