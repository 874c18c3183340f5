"""The sections of a report, in order."""

from collections.abc import Callable, Iterable, Iterator

from ..tables.errors import NotAvailable
from .blocks import Aside, Block, Chart, Note, Section
from .sections import (
    checks,
    comparison,
    data,
    decisions,
    densities,
    effects,
    estimates,
    groups,
    model,
    reproduce,
    verdict,
)
from .subject import Subject

# One line for each maker, which yields nothing where it does not apply. The title heads the reason if it cannot run.
MAKERS: tuple[tuple[str, Callable[[Subject], Iterable[Section]]], ...] = (
    ("Verdict", verdict.sections),
    ("Data", data.sections),
    ("Comparison", comparison.sections),
    ("Model", model.sections),
    ("Estimates", estimates.sections),
    ("Groups", groups.sections),
    ("Effects", effects.sections),
    ("Decisions", decisions.sections),
    ("Fitted density", densities.sections),
    ("Checks", checks.sections),
    ("Reproduce", reproduce.sections),
)


def outline(subject: Subject) -> list[Section]:
    sections: list[Section] = []
    for title, maker in MAKERS:
        try:
            sections.extend(maker(subject))
        except NotAvailable as reason:
            sections.append(Section(title, [Note(f"Not available. {reason}")]))
    return sections


def charts(blocks: Iterable[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Aside):
            yield from charts(block.blocks)
        elif isinstance(block, Chart):
            yield block
