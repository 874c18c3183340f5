"""`chapter`."""

from typing import Annotated

from typer import Option

from posterity.commands import options as shared
from posterity.commands.output import note, print_json


def chapter(
    output: Annotated[str, Option("--output", "-o", help="The HTML file to write.")] = "chapter.html",
    json: shared.Json = False,
) -> None:
    """Work through chapter 1 of Bishop's PRML, and write one HTML page."""
    from posterity.tour.itinerary import SECTIONS, write_tour

    write_tour(output)
    if json:
        print_json({"chapter": output, "sections": list(SECTIONS)})
    note(f"Wrote {output}")
