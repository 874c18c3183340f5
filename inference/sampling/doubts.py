"""Notes which say that an engine failed its own diagnostics.

A saved fit keeps its notes as plain text, so a doubt is known by a phrase. They are written and recognised only here,
and a phrase that saved fits hold must stay in `_PHRASES`.
"""

import warnings
from collections.abc import Sequence

from ..posterior import Posterior
from .convergence import SamplingWarning

_PHRASES = _UNRELIABLE, _SAMPLE_INSTEAD = "do not rely on", "Use method='auto' to sample"


def unreliable(what: str, faults: Sequence[str], advice: str) -> str:
    """For draws from a chain. `what` happened, and `faults` are the clauses of a `Convergence`."""
    listed = f": {'; '.join(faults)}" if faults else ""
    return f"{what}, so {_UNRELIABLE} these draws{listed}. {advice}"


def approximate_only(what: str) -> str:
    """For an approximation that misses the posterior."""
    return f"{what}. {_SAMPLE_INSTEAD} the posterior itself."


def warned(*notes: str) -> tuple[str, ...]:
    """The same notes, each raised as a Python warning too."""
    for note in notes:
        warnings.warn(note, SamplingWarning, stacklevel=3)
    return notes


def doubts_of(posterior: Posterior) -> tuple[str, ...]:
    """Those of its notes that are reasons not to rely on it."""
    return tuple(note for note in posterior.notes if any(phrase in note for phrase in _PHRASES))
