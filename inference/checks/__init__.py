"""How far to trust a fit: findings, each with a verdict and a remedy."""

from .findings import Checks, Finding
from .run import check

__all__ = ["Checks", "Finding", "check"]
