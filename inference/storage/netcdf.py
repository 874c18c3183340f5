"""Groups of arrays in netCDF-4, which is HDF5 with named dimensions.

This goes straight to HDF5, because xarray and h5netcdf spend milliseconds on each variable and a fit has dozens.
It writes what they would, and reads what they write.
"""

import io
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5o, h5p, h5s, h5t

from ..datasets import Group

# netCDF's own words for a dimension that has no labels.
_UNLABELLED = b"This is a netCDF dimension but not a netCDF variable."
_NO_FILL = np.array([np.nan])


def file_image(attrs: Mapping[str, Any], groups: Mapping[str, Group]) -> memoryview:
    """A whole file. It is built in memory, because HDF5 cannot close a file cleanly once the disk under it is full."""
    content, dim_numbers = io.BytesIO(), count()
    with h5py.File(content, "w", track_order=True) as file:
        writer = f"version=2,hdf5={h5py.version.hdf5_version},h5py={h5py.__version__}"
        file.attrs.update(attrs, _NCProperties=np.bytes_(writer))
        for name, group in groups.items():
            _write_group(file.create_group(name, track_order=True), group, dim_numbers)
    return content.getbuffer()


def _write_group(node: h5py.Group, group: Group, dim_numbers: Iterator[int]) -> None:
    node.attrs.update(group.attrs)
    sizes = {
        dim: size for dims, values in group.variables.values() for dim, size in zip(dims, values.shape, strict=True)
    }
    numbers = {dim: next(dim_numbers) for dim in sizes}
    scales = {}
    for dim, size in sizes.items():
        if dim in group.coords:
            scales[dim] = _write_variable(node, dim, np.asarray(group.coords[dim]), [numbers[dim]])
            h5ds.set_scale(scales[dim], dim.encode())
        else:
            scales[dim] = _create(node, dim, np.dtype(">f4"), (size,))
            h5ds.set_scale(scales[dim], b"%s%10d" % (_UNLABELLED, size))
        _set_numbers(scales[dim], b"_Netcdf4Dimid", np.array(numbers[dim], np.int32))
    for name, (dims, values) in group.variables.items():
        variable = _write_variable(node, name, values, [numbers[dim] for dim in dims])
        for axis, dim in enumerate(dims):
            h5ds.attach_scale(variable, scales[dim], axis)


def _write_variable(node: h5py.Group, name: str, values: np.ndarray, dim_numbers: list[int]) -> h5d.DatasetID:
    kind = values.dtype.kind
    if kind in "OU":
        values = values.astype(str).astype(h5py.string_dtype())
    stored = np.ascontiguousarray(values, np.int8 if kind == "b" else values.dtype)
    variable = _create(node, name, stored.dtype, stored.shape)
    variable.write(h5s.ALL, h5s.ALL, stored)
    _set_numbers(variable, b"_Netcdf4Coordinates", np.array(dim_numbers, np.int32))
    if kind == "f":
        _set_numbers(variable, b"_FillValue", _NO_FILL.astype(stored.dtype))
    elif kind == "b":
        h5py.Dataset(variable).attrs["dtype"] = "bool"
    return variable


def _create(node: h5py.Group, name: str, dtype: np.dtype, shape: tuple[int, ...]) -> h5d.DatasetID:
    settings = h5p.create(h5p.DATASET_CREATE)
    settings.set_obj_track_times(False)
    settings.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
    if dtype.kind == "f":
        settings.set_fill_value(_NO_FILL)
    return h5d.create(node.id, name.encode(), h5t.py_create(dtype, logical=True), h5s.create_simple(shape), settings)


def _set_numbers(owner: h5d.DatasetID, name: bytes, values: np.ndarray) -> None:
    h5a.create(owner, name, h5t.py_create(values.dtype), h5s.create_simple(values.shape)).write(values)


def read_group(node: h5py.Group) -> Group:
    """A group's variables and labels, without its attributes."""
    members = {name: h5o.open(node.id, name.encode()) for name in node}
    scales = {member: name for name, member in members.items() if h5ds.is_scale(member)}
    labelled = [name for scale, name in scales.items() if not h5ds.get_scale_name(scale).startswith(_UNLABELLED)]
    variables = {
        name: (tuple(h5ds.iterate(member, axis, scales.get) for axis in range(member.rank)), read_array(node, name))
        for name, member in members.items()
        if member not in scales
    }
    return Group(variables, {name: read_array(node, name) for name in labelled}, {})


def read_array(node: h5py.Group, name: str) -> np.ndarray:
    """One variable's values."""
    variable = h5d.open(node.id, name.encode())
    if variable.dtype.kind == "O":
        return h5py.Dataset(variable).asstr()[...]
    values = np.empty(variable.shape, variable.dtype)
    variable.read(h5s.ALL, h5s.ALL, values)
    # netCDF has no booleans, so xarray marks the bytes that stand for them.
    return values.astype(bool) if h5a.exists(variable, b"dtype") else values
