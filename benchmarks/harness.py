"""What a benchmark is, and the data and peers that several of them share."""

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# Makes the data, untimed, and returns the job to time. Imports go inside, so that one side never loads the other's.
Side = Callable[[], Callable[[], Any]]

PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv"
POSTERITY = [sys.executable, "-m", "posterity"]
# 4,000 draws as two chains on two cores, which is nutpie's fastest layout here.
NUTPIE = {"draws": 2000, "chains": 2, "cores": 2, "progressbar": False, "random_seed": 1}


@dataclass(frozen=True)
class Case:
    """One job, done by Posterity and by the fastest peer, each in a process of its own.

    The first call is reported as cold, and the best of the following ones as warm. With `ess`, each job returns its
    draws as a DataTree and the ratio is of minimum bulk ESS per second.
    """

    name: str
    ours: Side
    peer: Side | None = None
    peer_name: str = ""
    target: float | None = None
    ess: bool = False
    memory_mb: float | None = None


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """A folder that goes when the process does."""
    return tempfile.TemporaryDirectory()


def scratch_path(name: str) -> str:
    return str(Path(scratch().name) / name)


def linear_frame(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    """Standard normal x0, x1, ..., and y linear in them with unit noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{k}": rng.normal(size=rows) for k in range(columns)})
    return frame.assign(y=frame.to_numpy() @ rng.normal(size=columns) / np.sqrt(columns) + rng.normal(size=rows))


def additive(columns: int) -> str:
    return "y ~ " + " + ".join(f"x{k}" for k in range(columns))


def with_powers(frame: pd.DataFrame, column: str, highest: int, ends: tuple[float, float]) -> pd.DataFrame:
    """With Legendre's polynomials p1, p2, ... of a column: nearly orthogonal, which NUTS samples fastest."""
    powers = np.polynomial.legendre.legvander(np.interp(frame[column], ends, (-1, 1)), highest)
    return frame.assign(**{f"p{k}": powers[:, k] for k in range(1, highest + 1)})


def of_degree(response: str, degree: int) -> str:
    return f"{response} ~ 1" + "".join(f" + p{k}" for k in range(1, degree + 1))


def hush() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")


def bambi_fit(formula: str, frame: pd.DataFrame, log_likelihood: bool = False, **model: Any) -> Any:
    import bambi

    hush()
    built = bambi.Model(formula, frame, **model)
    tree = built.fit(inference_method="nutpie", **NUTPIE)
    if log_likelihood:
        built.compute_log_likelihood(tree)
    return tree


def process(*command: str, cwd: str | None = None) -> Callable[[], Any]:
    """A whole process as a job, which gives the resources that it used."""

    def job() -> Any:
        with subprocess.Popen(
            command, cwd=cwd or scratch().name, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as child:
            errors = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise RuntimeError(errors.decode())
        return usage

    return job
