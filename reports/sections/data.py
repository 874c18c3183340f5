"""The rows used and dropped, and what the variables span."""

from collections import Counter
from collections.abc import Iterator

from ...inference.effects import as_values
from ...tables.errors import counted
from ...tables.survey import Input, label_text
from ..blocks import Block, Callout, Facts, Grid, Section
from ..digits import number
from ..subject import Subject
from ..tabulate import cut_note, folded, joined

_MOST_COLUMNS = 40
_MOST_NOTES = 20


def sections(subject: Subject) -> Iterator[Section]:
    account, predictors = subject.account, subject.fit.posterior.predictors
    counts = {"Rows read": account.read, "Rows used": account.used, "Rows dropped": account.dropped}
    blocks: list[Block] = [Facts([(term, f"{count:,}") for term, count in counts.items()])]
    if account.dropped:
        gaps = joined((f"{name} in {count:,}" for name, count in Counter(account.gaps).most_common()), most=12)
        verb = "was" if account.dropped == 1 else "were"
        shared = " Every model is fitted to the same rows." if subject.comparison else ""
        blocks.append(f"{counted(account.dropped, 'row')} {verb} dropped for missing values: {gaps}.{shared}")
    blocks += [Callout("note", "Reading", note) for note in account.notes[:_MOST_NOTES]]
    if len(account.notes) > _MOST_NOTES:
        blocks.append(cut_note(_MOST_NOTES, len(account.notes), "notes", "fit.notes"))
    rows = [[each.label, span(each)] for each in predictors[:_MOST_COLUMNS]]
    caption = cut_note(len(rows), len(predictors), "predictors", "fit.posterior.predictors")
    if subject.outcome and not subject.is_updated:
        rows.insert(0, [f"{subject.outcome.label} (the response)", span(subject.outcome)])
    if rows:
        blocks.append(folded(Grid(["Variable", "Values in the rows used"], rows, caption, prose=[1]), "The variables"))
    yield Section("Data", blocks)


def span(predictor: Input) -> str:
    """A predictor's range, or its levels with their counts."""
    if predictor.levels is None:
        return " to ".join(value_text(predictor, end) for end in (predictor.low, predictor.high))
    shares = zip(predictor.levels, predictor.means, strict=True)
    return joined((f"{label_text(label)} ({round(share * predictor.count):,})" for label, share in shares), most=8)


def value_text(predictor: Input, value: float) -> str:
    """A value of a numeric predictor, to a thousandth of its range or better."""
    if predictor.is_date:
        return str(as_values(predictor, value).astype("datetime64[s]")).removesuffix("T00:00:00").replace("T", " ")
    text = number(value, min((predictor.high - predictor.low) / 100, 10))
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text
