"""What a report is made of. Everything in a block is plain text: the page, the terminal and the canvas escape it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Control characters, overrides of the writing direction, and code points that no encoding holds.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object, most: int = 2000) -> str:
    """Text on one line with its control characters spelled out, cut in the middle if it is longer than `most`."""
    text = _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[len(text) - tail :]}"


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Callout:
    """A finding: how it came out, what was looked at, what was seen, and what to do about it."""

    tone: Literal["pass", "warning", "related", "skipped", "note"]
    title: str
    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Grid:
    """A table of cells that are already text. The first column names the rows.

    The other columns are numbers unless their positions are in `prose`. `marked` holds the positions of rows to stress.
    `hints` is a second line for each header, such as a direction or a unit.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    prose: Collection[int] = ()
    marked: Collection[int] = ()
    hints: Sequence[str] = ()


@dataclass(frozen=True)
class Facts:
    """Terms, each with its value."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    """Lines to show verbatim."""

    text: str
    kind: Literal["python", "shell", "equations"] = "python"


@dataclass(frozen=True)
class Chart:
    """One panel, drawn only when it is needed.

    `name` is its key in `po.figures`, and `alt` says what it shows to someone who cannot see it. `draw` fills the axes
    and labels them; the canvas adds the style, the margins and a legend of whatever has a label. `height` is in inches.
    Neighbouring charts share a row of the page: two to a row, or four if they are `small`.
    """

    name: str
    title: str
    alt: str
    draw: Callable[["Axes"], object]
    caption: str = ""
    height: float = 3.1
    small: bool = False


@dataclass(frozen=True)
class Aside:
    """Detail that the page folds away until it is opened or printed."""

    title: str
    blocks: Sequence["Block"]


type Block = str | Note | Heading | Callout | Grid | Facts | Code | Chart | Aside


class Section(NamedTuple):
    """A part of the report. A `str` among its blocks is a paragraph."""

    title: str
    blocks: Sequence[Block]
