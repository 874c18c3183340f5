"""Values, models and data as Python source. Text only ever appears through `repr`, so it cannot become code."""

import math
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np

from ..models.base import Model
from ..models.priors import Prior
from ..tables.table import Table
from .subject import Subject


def literal(value: Any) -> str:
    """Source that gives the value back exactly, where `np` and `po` are imported."""
    match value:
        case np.generic():
            return literal(value.item())
        case np.ndarray():
            return f"np.array({literal(value.tolist())})"
        case float() if not math.isfinite(value):
            return f"float({str(value)!r})"
        case Prior():
            return call("po.Prior", value.name, **dict(value.arguments))
        case Model():
            is_ours = type(value).__module__.startswith("posterity.")
            return call("po." * is_ours + type(value).__name__, value.formula, **value.settings())
        case Mapping():
            return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case _ if hasattr(value, "to_dict") and hasattr(value, "columns"):
            return f"pd.DataFrame({literal(value.to_dict())})"
    return repr(value)


def call(function: str, /, *arguments: Any, **keywords: Any) -> str:
    named = (
        f"{key}={literal(value)}" if key.isidentifier() else f"**{literal({key: value})}"
        for key, value in keywords.items()
    )
    return f"{function}({', '.join([*map(literal, arguments), *named])})"


def command_words(command: str | None) -> list[str]:
    with suppress(ValueError):
        return shlex.split(command or "")
    return []


def data_source(subject: Subject) -> str | None:
    """The call that reads the file again, to end a line. It has the path that the user typed, or else the name."""
    source = subject.source
    if source is None or source.name in ("standard input", "the stream") or not getattr(source, "files", True):
        return None
    typed = (word for word in command_words(subject.command)[1:] if PurePath(word).name == source.name)
    options = vars(source.options) if isinstance(source, Table) else vars(subject.fit.sampled_rows.options)
    reading = call("po.read", next(typed, source.name), **{k: v for k, v in options.items() if v is not None})
    return reading if subject.command else f"{reading}  # With any changes that you made before fitting."
