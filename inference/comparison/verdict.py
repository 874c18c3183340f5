"""A ranking in plain sentences."""

import math
import re

from .ranking import Ranking

_FEW_ROWS = 100


def verdict(ranking: Ranking, basis: str, unscored: list[str], evidence_favours: tuple[str, float] | None) -> str:
    """`basis` names the ranking score; `evidence_favours` is the most probable model and its probability."""
    shown = {
        name: f"'{name}'" if re.search("[~,]| and ", str(name)) else str(name)
        for name in (*ranking.frame.index, *unscored)
    }
    names, chosen, tied = (
        [shown[name] for name in ranking.frame.index],
        shown[ranking.recommended],
        [shown[name] for name in ranking.tied],
    )
    best, others = names[0], [name for name in tied if name != chosen]
    if len(names) == 1:
        sentences = [f"Only {best} has a {basis} score, so there is nothing to rank it against."]
    elif not others:
        sentences = [
            f"Use {best}: it predicts best by {basis}.",
            f"The next, {names[1]}, is {_gap(ranking, 1)} behind in log score.",
        ]
    elif chosen == best:
        sentences = [
            f"Use {best}: it scores best by {basis}. It ties with {_joined(others)}, which the data cannot tell from "
            f"it, but {'that is not' if len(others) == 1 else 'none of those is'} simpler."
        ]
    else:
        gap = _gap(ranking, names.index(chosen))
        rest = [name for name in others if name != best]
        sentences = [
            f"Use {chosen}, the simplest model that the data cannot tell from the best.",
            f"By {basis}, {best} comes first, but {chosen} is only {gap} behind in log score, which is a tie"
            + (f", as {'is' if len(rest) == 1 else 'are'} {_joined(rest)}." if rest else "."),
        ]
    if others and (worse := [name for name in names if name not in tied]):
        sentences.append(f"The data rule out {_joined(worse)}.")
    if evidence_favours and evidence_favours[0] != ranking.recommended and evidence_favours[1] > 0.75:
        sentences.append(f"The evidence, which also weighs the priors, favours {shown[evidence_favours[0]]}.")
    if unscored:
        sentences.append(
            f"There is no such score for {_joined([shown[name] for name in unscored])}; the table says why."
        )
    if ranking.rows < _FEW_ROWS and len(names) > 1:
        sentences.append(f"With only {ranking.rows} rows, the errors of these scores are themselves rough.")
    return " ".join(sentences)


def _gap(ranking: Ranking, place: int) -> str:
    gap, error = abs(ranking.frame["elpd_diff"].iloc[place]), ranking.frame["dse"].iloc[place]
    if not math.isfinite(gap):
        return "infinitely far"
    digits = 0 if error >= 10 else 1
    return f"{gap:,.{digits}f} ± {error:,.{digits}f}"


def _joined(names: list[str], most: int = 5) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} others"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"
