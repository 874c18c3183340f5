"""Information theory, as `po.info`: on tables, distributions, observations and fits. `base=2` gives bits."""

from posterity.inference.information.codes import Code, optimal_code
from posterity.inference.information.fits import expected_gain, learnt
from posterity.inference.information.intervals import summary
from posterity.inference.information.maxent import maximum_entropy
from posterity.inference.information.observations import observed
from posterity.inference.information.pairs import conditional_entropy, joint_entropy, mutual_information
from posterity.inference.information.quantities import cross_entropy, differential_entropy, entropy, kl, surprise
from posterity.inference.information.ranking import Ranking, rank

__all__ = [
    "Code",
    "Ranking",
    "conditional_entropy",
    "cross_entropy",
    "differential_entropy",
    "entropy",
    "expected_gain",
    "joint_entropy",
    "kl",
    "learnt",
    "maximum_entropy",
    "mutual_information",
    "observed",
    "optimal_code",
    "rank",
    "summary",
    "surprise",
]
