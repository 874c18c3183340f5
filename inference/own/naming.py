"""Flat names for the elements of a model's arrays, as ArviZ writes them."""

from collections.abc import Iterable, Sequence
from itertools import product

import pandas as pd

from ..posterior import Draws


def element_names(name: str, shape: Sequence[int], labels: Sequence[Sequence[object] | None]) -> list[str]:
    """`w[age]`, `w[0, 1]`, or the name itself for a scalar."""
    axes = [
        range(size) if each is None or len(each) != size or len(set(each)) != size else each
        for size, each in zip(shape, [*labels, *[None] * len(shape)], strict=False)
    ]
    return [f"{name}[{', '.join(map(str, key))}]" for key in product(*axes)] if axes else [name]


def flattened(draws: Draws, names: Iterable[str]) -> pd.DataFrame:
    """Draws x the elements of some variables."""
    parts = [pd.DataFrame(index=range(len(draws)))]
    for name in names:
        values, labels = draws.values[name], [draws.coords.get(dim) for dim in draws.dims.get(name, ())]
        columns = element_names(name, values.shape[1:], labels)
        parts.append(pd.DataFrame(values.reshape(len(values), -1), columns=columns, dtype=float))
    return pd.concat(parts, axis=1)
