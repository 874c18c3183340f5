"""The first screen: which model, how far to trust it, and where."""

from collections.abc import Iterator
from contextlib import suppress

from ...tables.errors import NotAvailable, counted
from ..blocks import Block, Callout, Chart, Section
from ..subject import Subject
from ..tabulate import callout, joined
from . import effects
from .comparison import ranking_chart
from .data import span

_MOST_RANGES = 3


def sections(subject: Subject) -> Iterator[Section]:
    if subject.comparison:
        lead = subject.comparison.verdict
    else:
        lead = f"{subject.name} was fitted to {counted(subject.fit.rows_used, 'row')}. {subject.fit.posterior.route}"
    yield Section("Verdict", [lead, *_trust(subject), *_range(subject), *_charts(subject)])


def _trust(subject: Subject) -> list[Block]:
    try:
        findings = list(subject.checks)
    except NotAvailable as reason:
        return [Callout("skipped", "Not checked", str(reason))]
    if warnings := [callout(finding) for finding in findings if finding.verdict == "warning"]:
        return list(warnings)
    passed = sum(finding.verdict == "pass" for finding in findings)
    if not passed:
        return [Callout("skipped", "Not checked", "None of the checks applies to this fit.")]
    model = subject.name if subject.comparison else "this model"
    return [Callout("pass", "No warnings", f"{counted(passed, 'check')} of {model} found nothing amiss.")]


def _range(subject: Subject) -> list[Block]:
    numeric = [each for each in subject.fit.posterior.predictors if each.levels is None]
    if not numeric:
        return []
    ranges = joined((f"{each.label} from {span(each)}" for each in numeric), most=_MOST_RANGES + 1)
    text = f"The data cover {ranges}. A prediction outside that is an extrapolation, which no check here supports."
    return [Callout("note", "Range", text)]


def _charts(subject: Subject) -> list[Chart]:
    charts = []
    if len(subject.fit.posterior.predictors) == 1 and subject.fit.posterior.target.kind in ("numeric", "class"):
        with suppress(NotAvailable):  # The section on effects gives the reason.
            title = f"The fit of {subject.name}" if subject.comparison else "The fit"
            charts.append(effects.chart(subject, subject.effects[0], title))
    if subject.comparison and len(subject.comparison.table) > 1:
        charts.append(ranking_chart(subject.comparison))
    return charts
