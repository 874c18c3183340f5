"""The report: one HTML file that needs nothing else."""

import os
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ..models.base import Model
from ..tables.cells import is_data_file
from ..tables.errors import PosterityError
from ..tables.write import PathLike, atomic
from .blocks import Chart, Section
from .markup import render
from .outline import charts, outline
from .subject import Subject, model_name

MOST_BYTES = 2_900_000
_UNNAMED = ("the data", "the combined rows")


def report(
    result: Any,
    path: PathLike = "report.html",
    *,
    command: str | None = None,
    loss: Any = None,
    reject_below: float | None = None,
) -> Path:
    """Write the report on a fit or a comparison, and give its path.

    Args:
        result: What `po.fit` or `po.compare` returned. A comparison is followed by the model that it recommends.
        path: The file to write. It appears whole or not at all, and never in the place of a data file.
        command: The command line to print as the way to repeat the report.
        loss: For a class response, the loss matrix under which to judge decisions.
        reject_below: For a class response, the probability at or below which a row is rejected.
    """
    subject = Subject.of(result, command=command, loss=loss, reject_below=reject_below)
    refuse_data(path, "report", "report.html", subject.source.name if subject.source is not None else "")
    with atomic(path) as temporary:
        temporary.write_text(page(subject), encoding="utf-8")
    return Path(path).expanduser()


def page(subject: Subject) -> str:
    sections = outline(subject)
    formula = subject.fit.model.formula if isinstance(subject.fit.model, Model) else model_name(subject.fit)

    source = "" if subject.source is None or subject.source.name in _UNNAMED else subject.source.name

    def filled(drawings: dict[Chart, Markup]) -> str:
        return render("page.html", kind="report", title=formula, source=source, sections=sections, drawings=drawings)

    return filled(_drawings(sections, room=MOST_BYTES - len(filled({}).encode())))


def _drawings(sections: list[Section], room: int) -> dict[Chart, Markup]:
    """The charts that fit into some bytes. The page names the others."""
    from .canvas import svgs

    drawings = {}
    for chart, drawing in svgs(chart for section in sections for chart in charts(section.blocks)).items():
        if (size := len(drawing.encode()) + len(chart.alt.encode()) * 6) <= room:
            drawings[chart], room = drawing, room - size
    return drawings


def refuse_data(path: PathLike, page: str, example: str, source: str = "") -> None:
    """A fit knows its `source` by name alone, and a frame may have come from any file, so no data file is replaced."""
    if not isinstance(path, str | os.PathLike):
        raise PosterityError(f"The {page}'s path must name a file, such as {example!r}, not {type(path).__name__}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    is_input = source in (target.name, Path(path).name)
    if os.path.isfile(target) and (is_input or is_data_file(target) or target.suffix in (".xlsx", ".xls", ".nc")):
        what = "the input" if is_input else "the data file"
        raise PosterityError(f"The {page} would overwrite {what} {path}. Choose another name, such as {example}.")
