"""For a class response: how its decisions turn out on left-out rows, and which rows stand out."""

from collections.abc import Iterator

import numpy as np

from ...inference.decisions.assessment import Assessment, Mean
from ...inference.outliers import FALSE_ALARM
from ...tables.errors import PosterityError, counted
from ...tables.survey import label_text
from ..blocks import Block, Grid, Heading, Note, Section
from ..decision_charts import loss_chart, regions_chart, reject_chart
from ..digits import level, number, percent
from ..subject import Subject

_MOST_CLASSES = 15  # Past this many, the confusion table gives way to a list of the commonest mistakes.
_MOST_ROWS, _MOST_COLUMNS = 8, 3
_THRESHOLDS = (0.6, 0.8, 0.9, 0.99)


def sections(subject: Subject) -> Iterator[Section]:
    if not subject.fit.posterior.target.classes:
        if subject.loss is not None or subject.reject_below is not None:
            raise PosterityError("A report takes a loss or a reject threshold only for a class response. Leave it out.")
        return
    assessment = subject.assessment
    blocks: list[Block] = [_outcome(assessment, subject.loss is not None)]
    if assessment.has_probabilities:
        blocks.append(_calibration(assessment))
    blocks += [Note(f"Each row is decided by the fit to all the others. {subject.sample_note}"), _confusion(assessment)]
    if subject.regions:
        blocks.append(regions_chart(assessment, subject.regions, subject.sample_note))
    blocks.append(loss_chart(assessment))
    if assessment.has_probabilities:
        blocks += [reject_chart(assessment), _thresholds(assessment)]
    if subject.loss is not None:
        blocks.append(_losses(assessment))
    yield Section("Decisions", blocks)
    if unusual := [*_surprising(assessment), *_outlying(assessment)]:
        yield Section("Unusual rows", [*unusual, *([Note(subject.sample_note)] if subject.sample_note else [])])


def _outcome(assessment: Assessment, has_loss: bool) -> str:
    def shown(mean: Mean) -> str:
        value, error = (number(each, mean.error) if has_loss else _share(each) for each in (mean.value, mean.error))
        return f"{value} ± {error}" if mean.error > 0 else value

    constant, saving = label_text(assessment.matrix.actions[assessment.constant]), assessment.saving
    measure, below = "mean loss" if has_loss else "error", assessment.rejection.below
    verdict = "These rows do not show that the model does any better."
    if saving.is_clear:
        verdict = "The model does clearly better." if saving.value > 0 else "The model does worse."
    text = (
        f"The {measure} is {shown(assessment.loss())}, against {shown(assessment.loss(assessment.constant))} for the "
        f"best constant decision, which is always {constant}. {verdict}"
    )
    if below is None:
        return text
    rejected = f"{counted(int((~assessment.accepted).sum()), 'row')} ({percent(assessment.operating_point[0])})"
    rest = (
        f"the {measure} on the rest is {shown(assessment.accepted_loss)}"
        if assessment.accepted.any()
        else "none is left"
    )
    return f"{text} Rejecting when the largest probability is at or below {below:g} sets aside {rejected}, and {rest}."


def _calibration(assessment: Assessment) -> str:
    error, claimed = assessment.error, assessment.claimed_error
    return (
        f"By its own probabilities the most probable class should be wrong in {_share(claimed)} of rows, and it is "
        f"wrong in {_share(error.value)}. The calibration curve is under Checks."
    )


def _confusion(assessment: Assessment) -> Grid:
    counts, has_rejects = assessment.confusion, assessment.rejection.below is not None
    classes, actions = (list(map(label_text, labels)) for labels in (assessment.classes, assessment.matrix.actions))
    if max(len(classes), len(actions)) <= _MOST_CLASSES:
        headers = ["True class", *actions, *["Rejected"] * has_rejects]
        rows = [[name, *(f"{n:,}" for n in row[: len(headers) - 1])] for name, row in zip(classes, counts, strict=True)]
        hints = ["", *["decided"] * len(actions), *[""] * has_rejects]
        return Grid(headers, rows, "The confusion table: rows of each class, by decision.", hints=hints)
    names, filled = [*actions, "Rejected"], np.argwhere(counts > 0)
    cells = sorted((cell for cell in filled if classes[cell[0]] != names[cell[1]]), key=lambda cell: -counts[*cell])
    rows = [[classes[a], names[b], f"{counts[a, b]:,}", percent(counts[a, b] / counts[a].sum())] for a, b in cells[:12]]
    caption = (
        f"The largest {len(rows)} of the {len(cells):,} cells of the confusion table that are not right decisions."
    )
    return Grid(["True class", "Decision", "Rows", "Share of the class"], rows, caption, prose=[1])


def _thresholds(assessment: Assessment) -> Grid:
    chosen = assessment.rejection.below
    levels = sorted({0.0, *_THRESHOLDS, *([] if chosen is None else [chosen])})
    rates, errors = assessment.rejecting(np.array(levels))
    rows = [[f"{at:g}", _share(rate), _share(error)] for at, rate, error in zip(levels, rates, errors, strict=True)]
    marked = [] if chosen is None else [levels.index(chosen)]
    caption = "The error is that of the most probable class."
    return Grid(["Reject at or below", "Rows rejected", "Error among the rest"], rows, caption, marked=marked)


def _losses(assessment: Assessment) -> Block:
    matrix = assessment.matrix
    if max(matrix.values.shape) > _MOST_CLASSES:
        return Note(f"The loss matrix has {len(matrix.actions)} decisions for {len(assessment.classes)} classes.")
    rows = [[label_text(name), *map(number, row)] for name, row in zip(assessment.classes, matrix.values, strict=True)]
    hints = ["", *["decided"] * len(matrix.actions)]
    return Grid(["True class", *map(label_text, matrix.actions)], rows, "The loss matrix.", hints=hints)


def _surprising(assessment: Assessment) -> list[Block]:
    if not assessment.has_probabilities or not len(rows := assessment.surprising(_MOST_ROWS)):
        return []
    columns = {
        "Its probability": [number(assessment.proba[row, assessment.truth[row]]) for row in rows],
        "Most probable": [label_text(assessment.classes[at]) for at in assessment.proba[rows].argmax(axis=1)],
    }
    caption = "The rows whose own class is least probable when they are left out. Check their labels."
    return [Heading("Least like their class"), _rows(assessment, rows, columns, caption)]


def _outlying(assessment: Assessment) -> list[Block]:
    if (found := assessment.outlying(FALSE_ALARM)) is None:
        return []
    log_density, threshold = found
    rows, flagged = np.argsort(log_density, kind="stable")[:_MOST_ROWS], log_density < threshold
    text = (
        f"At a false-alarm rate of {level(FALSE_ALARM)}, a row is an outlier when ln p(x) is below "
        f"{number(threshold, 0.1)}. That flags {flagged.sum():,} of these {counted(len(flagged), 'row')}, where chance "
        f"would flag about {number(FALSE_ALARM * len(flagged), 10)}."
    )
    columns = {
        "ln p(x)": [number(log_density[row], 0.1) for row in rows],
        "Outlier": ["yes" if flagged[row] else "no" for row in rows],
    }
    caption = "The rows whose features are least probable under every class, when they are left out."
    return [Heading("Least like any class"), text, _rows(assessment, rows, columns, caption)]


def _rows(assessment: Assessment, positions: np.ndarray, columns: dict[str, list[str]], caption: str) -> Grid:
    """Rows by the number that their owner sees, with their class, some findings and their first few features."""
    table = assessment.fit.sampled_rows
    names = [each.label for each in assessment.fit.posterior.predictors][:_MOST_COLUMNS]
    features = [table.frame[name].iloc[positions].tolist() for name in names]
    cells = [
        [f"{table.numbers[row]}" for row in positions],
        [label_text(assessment.classes[at]) for at in assessment.truth[positions]],
        *columns.values(),
        *([number(value) if isinstance(value, float) else str(value) for value in each] for each in features),
    ]
    place = "Line" if table.files and table.files[0].unit == "line" else "Row"
    if len(table.files) > 1:
        place, cells[0] = "Row", [table.where(row) for row in positions]
    return Grid([place, "Class", *columns, *names], list(zip(*cells, strict=True)), caption, prose=[1, 3])


def _share(share: float) -> str:
    """With a digit more than `percent`, as errors are often small and close together."""
    return "" if np.isnan(share) else f"{share:.1%}" if share >= 0.001 or not share else percent(share)
