"""Write a fit to one netCDF file, and read it back without running anything that the file holds."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...models.base import Model
from ...models.catalog import CATALOG
from ...tables.errors import NotAvailable, PosterityError
from ...tables.imprint import Imprint
from ...tables.rows import Account, Rows
from ...tables.write import PathLike, atomic, refuse_overwrite
from ..fit import Fit
from ..posterior import Draws, Request
from ..solvers import solver_for
from ..trees import tree_with
from ..updating import imprint_of
from .codec import decode, encode
from .rows import restore_table, table_state

FORMAT = 1
_HDF5 = b"\x89HDF\r\n\x1a\n"


def save(fit: Fit, path: PathLike, with_rows: bool) -> None:
    entry = next((each for each in CATALOG.values() if each.class_name == type(fit.model).__name__), None)
    if entry is None or entry.load() is not type(fit.model):
        raise NotAvailable(
            "Only a catalog model can be saved whole, because loading any other would mean running its code. "
            "Save the draws with fit.idata.to_netcdf(path), and bring them back with po.adopt."
        )
    if fit.held_rows is not None:
        refuse_overwrite(path, [fit.rows.source.name])
    with_rows = with_rows and fit.held_rows is not None and fit.rows.in_memory
    imprint, draws = imprint_of(fit), fit.draws
    state = {
        "model": {"class": entry.class_name, "formula": fit.model.formula, "settings": fit.model.settings()},
        "request": asdict(fit.request),
        "account": asdict(fit.account),
        "imprint": {"names": imprint.names, "labels": sorted(imprint.labels), "digest": f"{imprint.digest:016x}"},
        "rows": table_state(fit.rows.table) if with_rows else None,
        "posterior": fit.posterior.state(),
    }
    arrays: dict[str, np.ndarray] = {}
    encoded = encode(state, arrays, draws.values)
    groups = {name: node.to_dataset() for name, node in tree_with(fit, ()).children.items()}
    if not with_rows:
        groups.pop("observed_data", None)
    groups["/"] = xr.Dataset(attrs={"posterity_format": FORMAT})
    arrays["state"] = np.frombuffer(json.dumps(encoded).encode(), dtype=np.uint8)
    groups["posterity"] = xr.Dataset({name: (f"{name}_index", values.ravel()) for name, values in arrays.items()})
    # Built in memory, because HDF5 cannot close a file cleanly once the disk under it is full.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def load(path: PathLike) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run, and the file is not kept open."""
    tree = _read(path)
    version = tree.attrs.get("posterity_format")
    if version is None:
        raise PosterityError(
            f"{path} is a netCDF file, but not a fit saved by Posterity. "
            "For draws from PyMC or Bambi, use po.adopt(arviz.from_netcdf(path))."
        )
    if not np.array_equal(version, FORMAT):
        raise PosterityError(
            f"{path} has format version {version}, from a newer Posterity; this one reads version {FORMAT}. Upgrade it."
        )
    try:
        return _restored(tree)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise _damaged(path, error) from None


def _damaged(path: PathLike, error: Exception) -> PosterityError:
    return PosterityError(f"{path} is damaged or cut short ({str(error)[:200]}). Copy it or save the fit again.")


def _read(path: PathLike) -> xr.DataTree:
    if not isinstance(path, str | os.PathLike):
        raise PosterityError(f"po.load takes the path of a saved fit, not {type(path).__name__}.")
    try:
        content = Path(path).expanduser().open("rb")
    except OSError as error:
        raise PosterityError(f"Cannot read {path}: {error.strerror}. Give the path of a saved fit.") from None
    with content:
        if content.read(len(_HDF5)) != _HDF5:
            raise PosterityError(f"{path} is not a saved fit. Make one with fit.save(path) or `posterity fit --save`.")
        content.seek(0)
        try:
            return xr.load_datatree(content, engine="h5netcdf", decode_times=False, decode_timedelta=False)
        except (OSError, LookupError, ValueError, RuntimeError) as error:
            raise _damaged(path, error) from None


def _restored(tree: xr.DataTree) -> Fit:
    arrays = {str(name): variable.values for name, variable in tree["posterity"].variables.items()}
    draws = _draws(tree)
    state = decode(json.loads(arrays["state"].tobytes()), arrays, draws.values)
    model = _model(state["model"])
    account = Account(**{**state["account"], "notes": tuple(state["account"]["notes"])})
    names, labels, digest = (state["imprint"][key] for key in ("names", "labels", "digest"))
    rows = Rows.of(restore_table(state["rows"]), account, labels) if state["rows"] else None
    imprint = None if rows is not None else Imprint(tuple(names), frozenset(labels), int(digest, 16))
    fit = Fit(
        model,
        solver_for(model).restore(model, state["posterior"], rows),
        Request(**state["request"]),
        account,
        rows,
        imprint,
    )
    vars(fit)["draws"] = draws  # The saved draws, which another NumPy might not make again from the seed.
    return fit


def _model(state: dict[str, Any]) -> Model:
    classes = {each.class_name: each for each in CATALOG.values()}
    if state["class"] not in classes:
        raise ValueError(f"this Posterity has no model {state['class']!r}")
    return classes[state["class"]].load()(state["formula"], **state["settings"])


def _draws(tree: xr.DataTree) -> Draws:
    def flat(group: str) -> dict[str, np.ndarray]:
        variables = tree[group].data_vars.items() if group in tree.children else ()
        return {str(name): each.values.reshape(-1, *each.shape[2:]) for name, each in variables}

    posterior = tree["posterior"]
    dims = {str(name): list(map(str, each.dims[2:])) for name, each in posterior.data_vars.items()}
    coords = {
        str(name): each.values.tolist() for name, each in posterior.coords.items() if name not in ("chain", "draw")
    }
    return Draws(flat("posterior"), dims, coords, posterior.sizes["chain"], flat("sample_stats"))
