"""Nested state as JSON, with its arrays set aside. Decoding builds plain data and priors, and nothing else."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...models.priors import Prior
from ...tables.errors import NotAvailable
from ...tables.spiked import Spiked

_PLAIN = type(None), bool, int, float, str


class Packing:
    """Arrays laid end to end, in one run for each type, since a netCDF variable costs far more than its numbers."""

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._lengths: Counter[str] = Counter()

    def add(self, array: np.ndarray) -> int:
        """Where it starts in its run."""
        self._parts[array.dtype.name].append(array.ravel())
        self._lengths[array.dtype.name] += array.size
        return self._lengths[array.dtype.name] - array.size

    def runs(self) -> dict[str, np.ndarray]:
        return {dtype: np.concatenate(parts) for dtype, parts in self._parts.items()}


def encode(value: Any, arrays: Packing, draws: Mapping[str, np.ndarray]) -> Any:
    """JSON values. An array goes to `arrays`, unless it is one of the `draws`, which are saved anyway."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Prior):
        return {"$prior": value.state()}
    if isinstance(value, Spiked):
        return {"$spiked": encode([value.entries, value.left, value.right], arrays, draws)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        for name, drawn in draws.items():
            if drawn is value:
                return {"$draws": name}
        return {"$array": arrays.add(value), "shape": list(value.shape), "dtype": value.dtype.name}
    if isinstance(value, Mapping | pd.Series):
        items = [(encode(key, arrays, draws), encode(each, arrays, draws)) for key, each in value.items()]
        plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in items)
        return dict(items) if plain else {"$items": items}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return [encode(each, arrays, draws) for each in value]
    raise NotAvailable(f"This fit holds a {type(value).__name__}, which cannot be saved. Give plain numbers instead.")


def decode(value: Any, array: Callable[[str], np.ndarray], draws: Mapping[str, np.ndarray]) -> Any:
    """What `encode` was given, with lists for its sequences. `array` reads a variable by its name."""
    match value:
        case {"$prior": state}:
            return Prior.restore(state)
        case {"$spiked": parts}:
            return Spiked(*decode(parts, array, draws))
        case {"$draws": name}:
            return draws[name]
        case {"$array": int(start), "shape": shape, "dtype": dtype}:
            return array(dtype)[start : start + math.prod(shape)].reshape(shape)
        case {"$array": name, "shape": shape, "dtype": dtype}:  # Format 1 gave each array a variable.
            return array(name).astype(dtype, copy=False).reshape(shape)
        case {"$items": items}:
            return {tuple(k) if isinstance(k, list) else k: decode(each, array, draws) for k, each in items}
        case dict():
            return {key: decode(each, array, draws) for key, each in value.items()}
        case list():
            return [decode(each, array, draws) for each in value]
    return value
