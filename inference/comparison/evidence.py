"""Bayes factors and posterior model probabilities."""

from collections.abc import Mapping

import numpy as np

from ..distributions import log_sum_exp
from .criteria import Scorecard


def weigh_evidence(cards: Mapping[str, Scorecard]) -> tuple[str, ...]:
    """Record them among the evidences that are densities of the same data, and give any note for the reader."""
    having = [name for name, card in cards.items() if "log_evidence" in card.values]
    if len({cards[name].scope for name in having}) > 1:
        reason = "Its evidence is a density of its features too, so it cannot be set against the other models'."
        for name in having:
            if cards[name].scope:
                cards[name].withhold(("log_evidence",), reason)
        having = [name for name in having if not cards[name].scope]
    evidences = np.array([cards[name].values["log_evidence"] for name in having])
    for name, card in cards.items():
        if name not in having or (len(having) == 1 < len(cards)):
            card.withhold(
                ("bayes_factor", "probability"),
                card.reasons.get("log_evidence", "No other model has an evidence to set against it."),
            )
            continue
        value, method = card.values["log_evidence"], card.methods["log_evidence"]
        card.record("bayes_factor", np.exp(value - evidences.max()), method)
        card.record("probability", np.exp(value - log_sum_exp(evidences)), method)
    if any(cards[name].scope for name in having):
        return (
            "The evidences are of the features and the classes together; the other scores are of the classes alone.",
        )
    return ()
