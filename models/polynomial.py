"""Polynomial curve fitting (Bishop, section 1.1)."""

from dataclasses import dataclass

from ..tables import limits
from ..tables.design import Design
from ..tables.errors import check_count
from ..tables.rows import Rows
from .regression import Regression


@dataclass(frozen=True, repr=False)
class Polynomial(Regression):
    """Regression on every monomial of the numeric inputs up to a total degree M.

        t ~ Normal(w_0 + w_1 x + ... + w_M x^M, 1 / beta)

    Categories are not raised to powers: `y ~ x + g` shifts the curve by level, and `y ~ x * g` gives each level a curve
    of its own. The other arguments are those of `Regression`.

    Args:
        degree: M. Degree 0 is a constant.
    """

    degree: int

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "degree", check_count("degree", self.degree, 0))
        limits.require(
            self.degree, limits.DEGREE, "powers (the degree)", "For more flexibility use a spline, bs(x, df=)."
        )

    def design(self, rows: Rows) -> Design:
        return Design.learn(self.parsed(rows), rows, "numeric", self.degree)
