"""The largest inputs that Posterity accepts. Past one, it refuses before building anything."""

from .errors import PosterityError

DESIGN_COLUMNS = 5_000
LEVELS = 2_000
GROUPS = 1_000_000
VARYING_TERMS = 30
CROSSED_EFFECTS = 1_500
CLASSES = 500
DEGREE = 30
DRAWS = 1_000_000
DRAWN_VALUES = 200_000_000
FORMULA_LENGTH = 50_000
CANDIDATES = 500
TABLE_CELLS = 1_000_000


def require(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse `count` of `what` when it is over `limit`."""
    if count > limit:
        shown = f"{count:,}" if count < 10**15 else "over 10^15"
        raise PosterityError(f"Too many {what}: {shown}, where the limit is {limit:,}. {remedy}")
