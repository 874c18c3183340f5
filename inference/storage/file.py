"""Write a fit to one netCDF file, and read it back without running anything that the file holds."""

import json
import os
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ...models.base import Model
from ...models.catalog import CATALOG
from ...tables.errors import NotAvailable, PosterityError
from ...tables.imprint import Imprint
from ...tables.rows import Account, Rows
from ...tables.write import PathLike, atomic, refuse_overwrite
from ..datasets import Group, bare_groups, holds_observations
from ..fit import Fit
from ..posterior import Draws, Request
from ..solvers import solver_for
from ..updating import imprint_of
from .codec import Packing, decode, encode
from .netcdf import file_image, read_group, values_of
from .rows import restore_table, table_state

FORMAT = 3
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
    packing = Packing()
    encoded = json.dumps(encode(state, packing, draws.values)).encode()
    arrays = {**packing.runs(), "state": np.frombuffer(encoded, dtype=np.uint8)}
    groups = bare_groups(fit, with_observed=with_rows and holds_observations(fit))
    groups["posterity"] = Group({name: ((f"{name}_index",), each) for name, each in arrays.items()}, {}, {})
    content = file_image({"posterity_format": [FORMAT]}, groups)
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def load(path: PathLike) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run, and the file is not kept open."""
    with _opened(path) as content:
        if content.read(len(_HDF5)) != _HDF5:
            raise PosterityError(f"{path} is not a saved fit. Make one with fit.save(path) or `posterity fit --save`.")
        try:
            with h5py.File(content) as file:
                version = np.squeeze(file.attrs.get("posterity_format")).tolist()
                if version in range(1, FORMAT + 1):
                    return _restored(file)
        except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            cause = f"{path} is damaged or cut short ({str(error)[:200]})"
            raise PosterityError(f"{cause}. Copy it or save the fit again.") from None
    if version is None:
        raise PosterityError(
            f"{path} is a netCDF file, but not a fit saved by Posterity. "
            "For draws from PyMC or Bambi, use po.adopt(arviz.from_netcdf(path))."
        )
    raise PosterityError(
        f"{path} has format version {version}, from a newer Posterity; this one reads up to {FORMAT}. Upgrade it."
    )


def _opened(path: PathLike) -> IO[bytes]:
    if not isinstance(path, str | os.PathLike):
        raise PosterityError(f"po.load takes the path of a saved fit, not {type(path).__name__}.")
    try:
        return Path(path).expanduser().open("rb")
    except OSError as error:
        raise PosterityError(f"Cannot read {path}: {error.strerror}. Give the path of a saved fit.") from None


def _restored(file: h5py.File) -> Fit:
    array, draws = cache(lambda name: values_of(file["posterity"][name])), _draws(file)
    state = decode(json.loads(array("state").tobytes()), array, draws.values)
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


def _draws(file: h5py.File) -> Draws:
    def flat(group: Group) -> dict[str, np.ndarray]:
        return {name: values.reshape(-1, *values.shape[2:]) for name, (_, values) in group.variables.items()}

    posterior = read_group(file["posterior"])
    dims = {name: list(dims[2:]) for name, (dims, _) in posterior.variables.items()}
    coords = {dim: labels.tolist() for dim, labels in posterior.coords.items() if dim not in ("chain", "draw")}
    stats = flat(read_group(file["sample_stats"])) if "sample_stats" in file else {}
    return Draws(flat(posterior), dims, coords, len(posterior.coords["chain"]), stats)
