"""Every check: the warnings first, each with its remedy and its figures, then the rest."""

from collections.abc import Iterator

from ..blocks import Block, Chart, Heading, Note, Section
from ..check_charts import finding_charts
from ..subject import Subject
from ..tabulate import callout


def sections(subject: Subject) -> Iterator[Section]:
    checks = subject.checks
    blocks: list[Block] = [Note(checks.note)] if checks.note else []
    concerns = [finding for finding in checks if finding.verdict == "warning" or finding.follows]
    others = [finding for finding in checks if finding not in concerns]
    # Skew has no figure of its own, but shows in that of the tails.
    borrowed = [each for each in others if each.name == "heavy tails" and any(c.name == "skew" for c in concerns)]
    drawn = [*concerns, *borrowed], [finding for finding in others if finding not in borrowed]
    for title, findings, shown in zip(
        ("What needs attention", "The other checks"), (concerns, others), drawn, strict=True
    ):
        if findings:
            blocks += [Heading(title)] if concerns else []
            blocks += map(callout, findings)
            # The posterior predictive check leads, as the one that most readers look for.
            ordered = sorted(shown, key=lambda finding: finding.name != "posterior predictive")
            charts: list[Chart] = [chart for finding in ordered for chart in finding_charts(finding)]
            blocks += sorted(charts, key=lambda chart: chart.small)
            if any(chart.small for chart in charts):
                blocks.append(
                    Note("Each histogram is of a statistic in simulated data. The line is its observed value.")
                )
    yield Section("Checks", blocks)
