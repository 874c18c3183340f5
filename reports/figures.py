"""The report's figures, each on its own."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..tables.errors import PosterityError, choices
from .blocks import Chart, printable
from .outline import charts, outline
from .subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class UnknownFigure(PosterityError, KeyError):
    __str__ = PosterityError.__str__


class Figures(Mapping[str, "Figure"]):
    """Matplotlib figures by name. Each is drawn when it is first asked for, and pyplot holds none of them."""

    def __init__(self, found: Iterable[Chart]) -> None:
        self._charts = {chart.name: chart for chart in found}
        self._drawn: dict[str, Figure] = {}

    def __getitem__(self, name: str) -> "Figure":
        if name not in self._charts:
            raise UnknownFigure(f"There is no figure {name!r}. {choices(str(name), self._charts)}")
        if name not in self._drawn:
            from .canvas import draw

            self._drawn[name] = draw(self._charts[name])
        return self._drawn[name]

    def __contains__(self, name: object) -> bool:
        return name in self._charts

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return "\n".join(["Figures:", *(printable(f"  {name!r}: {c.title}") for name, c in self._charts.items())])


def figures(result: Any, *, loss: Any = None, reject_below: float | None = None) -> Figures:
    """The figures of the report on a fit or a comparison, as in `po.figures(fit)["effect: x"].savefig("x.pdf")`."""
    sections = outline(Subject.of(result, loss=loss, reject_below=reject_below))
    return Figures(chart for section in sections for chart in charts(section.blocks))
