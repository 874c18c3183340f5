"""Change of variables."""

from typing import Any

from ...tables.errors import NotAvailable
from .laws import Elementwise, law_of, single


def transform(distribution: Any, function: Elementwise, inverse: Elementwise | None = None) -> Any:
    """The distribution of y = function(x), for a strictly monotone function of a continuous x.

    It is a SciPy distribution, with `pdf`, `cdf`, `ppf`, `rvs` and the rest, and also `jacobian(y)`, which is |dx/dy|.
    The derivative is found numerically, and so is the inverse unless it is given.
    """
    law = law_of(distribution)
    if law.rows == 1:
        law = single(law)
    if not (law.ppf and law.logpdf) or law.rows is not None:
        raise NotAvailable(
            "A change of variables needs one continuous distribution with quantiles, such as scipy.stats.norm() or a "
            "prediction at one row. For any other, use expectation(distribution, function)."
        )
    from .transformed import Transformed

    return Transformed(law, function, inverse)
