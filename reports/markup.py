"""Blocks as HTML. Jinja escapes every value, so a header or a label can only ever be text."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from .blocks import Block, Chart, printable


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value, 20_000),
    )
    environment.filters.update(runs=_runs, cut=printable)
    return environment


def _runs(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbouring blocks of one kind, under the name of that kind."""

    def kind(block: Block) -> str:
        return "SmallChart" if isinstance(block, Chart) and block.small else type(block).__name__

    return [(name, list(run)) for name, run in groupby(blocks, kind)]
