"""The first screen: which model, how far to trust it, and where."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ...inference.accuracy import held_out_error, left_out_predictions
from ...tables.errors import NotAvailable, counted
from .. import marks
from ..blocks import Block, Callout, Chart, Note, Section, printable
from ..check_charts import finding_charts
from ..decision_charts import regions_chart
from ..digits import number, percent
from ..subject import Subject, model_kind
from ..tabulate import callout, joined
from . import densities, effects
from .comparison import ranking_chart
from .data import span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MANY_DROPPED = 0.1


def sections(subject: Subject) -> Iterator[Section]:
    lead = subject.comparison.verdict if subject.comparison else _summary(subject)
    findings = [*_trust(subject), *_dropped(subject), *_range(subject)]
    blocks: list[Block] = [lead, *findings]
    if any(finding.tone == "warning" for finding in findings):
        about = f"The checks are of {printable(subject.name, 80)}. " if subject.comparison else ""
        blocks.append(Note(f"{about}Each warning has a remedy under Checks."))
    yield Section("Verdict", [*blocks, *_charts(subject)])


def _summary(subject: Subject) -> str:
    fit, target = subject.fit, subject.fit.posterior.target
    kind = f"{model_kind(fit)} model".strip()
    how = {"exact": " by exact inference", "ml": " by maximum likelihood", "map": " at its posterior mode"}.get(
        fit.method, ""
    )
    text = f"This {kind} was fitted to {counted(fit.rows_used, 'row')}{how}."
    with suppress(NotAvailable):
        error, baseline = held_out_error(fit)
        name = printable(target.names[0], 80)
        if target.classes:
            text += f" It gets {name} wrong in {percent(error)} of left-out rows, against {percent(baseline)} for "
            text += "always choosing the commonest class."
        else:
            text += f" On left-out rows its root mean square error in {name} is {number(error, error / 10)}, against "
            text += f"{number(baseline, baseline / 10)} for the mean alone."
        text = f"{text} {subject.sample_note}".strip()
    return text


def _trust(subject: Subject) -> list[Callout]:
    try:
        checks = subject.checks
    except NotAvailable as reason:
        return [Callout("skipped", "Not checked", str(reason))]
    if checks.warnings:
        return [replace(callout(warning), remedy="") for warning in checks.warnings]
    if not (passed := sum(finding.verdict == "pass" for finding in checks)):
        return [Callout("skipped", "Not checked", "None of the checks applies to this fit.")]
    model = printable(subject.name, 80) if subject.comparison else "the model"
    others = f"; {len(checks) - passed} did not apply" * (passed < len(checks))
    return [Callout("pass", "No warnings", f"{counted(passed, 'check')} of {model} found nothing amiss{others}.")]


def _dropped(subject: Subject) -> list[Callout]:
    """So many that the rows used may no longer stand for the file."""
    account = subject.account
    if account.dropped <= _MANY_DROPPED * account.read:
        return []
    worst = printable(max(account.gaps, key=lambda name: account.gaps[name]), 40)
    text = (
        f"{percent(account.dropped / account.read)} of the rows were dropped for missing values, "
        f"most often in {worst}. The results describe the rest, which may differ from them."
    )
    return [Callout("note", "Gaps", text)]


def _range(subject: Subject) -> list[Callout]:
    numeric = [each for each in subject.fit.posterior.predictors if each.levels is None]
    if not numeric:
        return []
    ranges = joined((f"{printable(each.label, 40)} from {span(each)}" for each in numeric), most=4)
    return [Callout("note", "Range", f"The data cover {ranges}. Any prediction outside that is an extrapolation.")]


def _charts(subject: Subject) -> list[Chart]:
    """The first two that apply. Where one cannot be drawn, its own section gives the reason."""
    makers: tuple[Callable[[Subject], Chart | None], ...] = (_fit, _ranking, _predictions, _check)
    charts: list[Chart] = []
    for maker in makers:
        with suppress(NotAvailable):
            if len(charts) < 2 and (chart := maker(subject)):
                charts.append(chart)
    return charts


def _fit(subject: Subject) -> Chart | None:
    posterior, title = subject.fit.posterior, "The recommended fit" if subject.comparison else "The fit"
    if posterior.target.kind == "density":
        return replace(densities.charts(subject)[0], title=title)
    wants_regions = posterior.target.kind == "labels" or (posterior.target.classes and len(posterior.predictors) == 2)
    if wants_regions and subject.source is not None and subject.regions:
        return replace(regions_chart(subject.assessment, subject.regions, subject.sample_note), height=3.1)
    if posterior.target.kind == "mass" or not posterior.predictors:
        return None
    largest = max(subject.effects, key=lambda effect: effect.size)
    if len(posterior.predictors) > 1:
        title = f"The largest effect: {largest.predictor.label}"
    return effects.chart(subject, largest, title)


def _ranking(subject: Subject) -> Chart | None:
    return ranking_chart(subject.comparison) if subject.comparison and len(subject.comparison.table) > 1 else None


def _check(subject: Subject) -> Chart | None:
    findings = [subject.checks[name] for name in ("calibration", "posterior predictive") if name in subject.checks]
    return next(
        (replace(chart, height=max(chart.height, 3.1)) for each in findings for chart in finding_charts(each)), None
    )


def _predictions(subject: Subject) -> Chart | None:
    if subject.fit.posterior.target.kind != "numeric" or not subject.fit.posterior.target.names:
        return None
    (predicted, observed), name = left_out_predictions(subject.fit), subject.fit.posterior.target.names[0]
    ends = marks.bulk(observed)

    def draw(ax: "Axes") -> None:
        marks.dots(ax, predicted, observed.clip(*ends))
        ax.axline((ends[0], ends[0]), slope=1, color=marks.BLUE, linewidth=1.2, label="Perfect prediction")
        ax.set(xlabel="Predicted from the other rows", ylabel=name)

    shown, used = min(len(observed), marks.MOST_DOTS), subject.fit.rows_used
    caption = "Each row is left out in turn."
    if shown < used:
        caption += f" Dots are a sample of {shown:,} of the {used:,} rows."
    caption = f"{caption} {marks.edge_note(observed, *ends)}".strip()
    alt = f"A scatter of the observed {name} against its left-out prediction, with the line where they are equal."
    return Chart("predictions", "Observed against predicted", alt, draw, caption)
