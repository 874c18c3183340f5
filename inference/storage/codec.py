"""Nested state as JSON, with its arrays set aside. Decoding builds plain data and priors, and nothing else."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...models.priors import Prior
from ...tables.errors import NotAvailable

_PLAIN = type(None), bool, int, float, str


def encode(value: Any, arrays: dict[str, np.ndarray], draws: Mapping[str, np.ndarray]) -> Any:
    """JSON values. An array is added to `arrays` and named, unless it is one of the `draws`, which are saved anyway."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Prior):
        return {"$prior": value.state()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        for name, drawn in draws.items():
            if drawn is value:
                return {"$draws": name}
        arrays[name := f"a{len(arrays)}"] = value
        return {"$array": name, "shape": list(value.shape), "dtype": value.dtype.name}
    if isinstance(value, Mapping | pd.Series):
        items = [(encode(key, arrays, draws), encode(each, arrays, draws)) for key, each in value.items()]
        plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in items)
        return dict(items) if plain else {"$items": items}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return [encode(each, arrays, draws) for each in value]
    raise NotAvailable(f"This fit holds a {type(value).__name__}, which cannot be saved. Give plain numbers instead.")


def decode(value: Any, array: Callable[[str], np.ndarray], draws: Mapping[str, np.ndarray]) -> Any:
    """What `encode` was given, with lists for its sequences. `array` reads an array by its name."""
    match value:
        case {"$prior": state}:
            return Prior.restore(state)
        case {"$draws": name}:
            return draws[name]
        case {"$array": name, "shape": shape, "dtype": dtype}:
            return array(name).astype(dtype, copy=False).reshape(shape)
        case {"$items": items}:
            return {tuple(k) if isinstance(k, list) else k: decode(each, array, draws) for k, each in items}
        case dict():
            return {key: decode(each, array, draws) for key, each in value.items()}
        case list():
            return [decode(each, array, draws) for each in value]
    return value
