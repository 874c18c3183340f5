"""What `fit.check()` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from ...tables.errors import choices

Verdict = Literal["pass", "warning", "skipped"]


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One check's verdict, what it saw, and what to do about it.

    `data` holds the numbers behind its figure (docs/checking.md lists the keys), and may be empty. A departure that
    an earlier warning accounts for is `skipped`, and `follows` names that warning.
    """

    name: str
    verdict: Verdict
    message: str
    remedy: str = "Nothing to do."
    data: Mapping[str, Any] = field(default_factory=dict)
    follows: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", MappingProxyType({key: _frozen(value) for key, value in self.data.items()}))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Finding, (self.name, self.verdict, self.message, self.remedy, dict(self.data), self.follows)

    def __repr__(self) -> str:
        return f"{self.name} ({self.verdict}): {self.message}" + f" {self.remedy}" * (self.verdict != "pass")


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Sequence[Finding]):
    """Findings by position or by name: warnings first, and causes before their effects.

    `note` says so if the checks looked at only a sample of the rows.
    """

    findings: tuple[Finding, ...]
    note: str = ""

    @overload
    def __getitem__(self, key: int | str) -> Finding: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Finding, ...]: ...
    def __getitem__(self, key: int | str | slice) -> Finding | tuple[Finding, ...]:
        if not isinstance(key, str):
            return self.findings[key]
        if key not in self:
            raise KeyError(f"There is no finding {key!r}. {choices(key, (each.name for each in self))}")
        return next(each for each in self if each.name == key)

    def __contains__(self, item: object) -> bool:
        return any(item is each or item == each.name for each in self)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(each for each in self if each.verdict == "warning")

    @property
    def passed(self) -> bool:
        """Whether there is no warning."""
        return not self.warnings

    def to_frame(self) -> pd.DataFrame:
        """`verdict`, `message` and `remedy`, indexed by name."""
        rows = [(each.name, each.verdict, each.message, each.remedy) for each in self]
        return pd.DataFrame(rows, columns=["name", "verdict", "message", "remedy"]).set_index("name")

    def __repr__(self) -> str:
        from ...reports.text import checks_text

        return checks_text(self)

    def _repr_html_(self) -> str:
        from ...reports.notebook import checks_html

        return checks_html(self)


def skipped(name: str, reason: object) -> Finding:
    return Finding(name, "skipped", str(reason), "Rely on the other checks.")


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    return tuple(value) if isinstance(value, list) else value
