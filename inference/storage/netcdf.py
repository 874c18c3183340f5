"""Groups of arrays in netCDF-4, as xarray stores them.

xarray takes longer to import than a fit takes to load. So h5netcdf writes the file, and h5py reads just what is asked.
"""

import io
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from ..datasets import Group


def file_image(attrs: Mapping[str, Any], groups: Mapping[str, Group]) -> memoryview:
    """A whole file. It is built in memory, because HDF5 cannot close a file cleanly once the disk under it is full."""
    import h5netcdf

    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(attrs)
        for name, group in groups.items():
            _write_group(file.create_group(name), group)
    return content.getbuffer()


def _write_group(node: Any, group: Group) -> None:
    node.attrs.update(group.attrs)
    variables = {**group.variables, **{dim: ((dim,), np.asarray(labels)) for dim, labels in group.coords.items()}}
    node.dimensions = {
        dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)
    }
    # Labels go first, or every variable would have to be tied to its dimensions a second time.
    for name in (*group.coords, *group.variables):
        dims, values = variables[name]
        if values.dtype.kind in "OU":
            node.create_variable(name, dims, data=values.astype(str).astype(h5py.string_dtype()))
        elif values.dtype.kind == "b":
            # netCDF has no booleans, so xarray marks the bytes that stand for them.
            node.create_variable(name, dims, data=values.astype(np.int8)).attrs["dtype"] = "bool"
        else:
            node.create_variable(name, dims, data=values, fillvalue=np.nan if values.dtype.kind == "f" else None)


def read_group(node: h5py.Group) -> Group:
    """A group's variables and labels, without its attributes."""
    members = dict(node.items())
    dims = {member: name for name, member in members.items() if member.is_scale}
    variables = {
        name: (tuple(dims[axis[0]] for axis in member.dims), values_of(member))
        for name, member in members.items()
        if member not in dims
    }
    # A dimension without labels is a scale too, under another name than its own.
    coords = {name: values_of(scale) for scale, name in dims.items() if scale.attrs["NAME"] == name.encode()}
    return Group(variables, coords, {})


def values_of(variable: h5py.Dataset) -> np.ndarray:
    if variable.dtype.kind == "O":
        return variable.asstr()[...]
    return variable[...].astype(bool) if "dtype" in variable.attrs else variable[...]
