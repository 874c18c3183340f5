"""From probabilities to actions (Bishop, section 1.5)."""

from .choice import decide
from .exploration import Choices, thompson
from .numeric import AsymmetricLinear, Minkowski

__all__ = ["AsymmetricLinear", "Choices", "Minkowski", "decide", "thompson"]
