"""One side's operations on one problem, in the order an analyst would run them, in a process of their own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from timing import measure

from .problems import LINEAR, SAMPLED_PREDICTIONS, SIZES, Problem

_WARM_SECONDS = 0.3
# Away from the three sizes a sampler may never finish. It is stopped, and its time is known only to be longer.
PATIENCE = 30.0
_ONCE_PAST = {"commands": 0.0, "ours": 3.0, "classical": 3.0, "mcmc": PATIENCE / 2.5}  # A longer call is not repeated.

Session = dict[str, dict[str, float]]


def sides(problem: Problem) -> list[str]:
    """The sides that have work on a problem."""
    if problem.size in SIZES:
        return ["ours", "commands", "classical", *["mcmc"] * (problem.model != "discriminant")]
    if problem.shape.new_rows:  # A million rows by 4,000 draws would take Bambi 32 GB.
        sampled = problem.shape.new_rows == 1 and problem.model in SAMPLED_PREDICTIONS
    else:
        sampled = problem.model in LINEAR and problem.shape.rows <= 5000
    return ["ours", "classical", *["mcmc"] * sampled]


def run(problem: Problem, side: str) -> Session:
    """Each operation's figures. `start` is the time from launching the process to the end of its imports."""
    impatient = side == "mcmc" and problem.size not in SIZES and not problem.shape.new_rows
    with tempfile.TemporaryDirectory() as folder:
        problem.frame().to_csv(Path(folder) / "rows.csv", index=False)
        problem.frame(new=True).to_parquet(Path(folder) / "new.parquet")
        command = [sys.executable, "-m", __name__, problem.model, problem.size, side, folder, str(time.time())]
        try:
            done = subprocess.run(
                command, cwd=Path(__file__).parent.parent, capture_output=True, timeout=PATIENCE if impatient else None
            )
        except subprocess.TimeoutExpired as stopped:
            found = _parsed(stopped.stdout or b"")
            waited = PATIENCE - found["start"]["cold"]
            return {"fit": {"cold": waited, "warm": waited, "stopped": 1}} | found
    if done.returncode:
        raise RuntimeError(f"{problem} ({side}) failed:\n{done.stderr.decode()[-2000:]}")
    return _parsed(done.stdout)


def _parsed(output: bytes) -> Session:
    return dict(json.loads(line) for line in output.splitlines() if line.startswith(b'["'))


def _child(model: str, size: str, side: str, folder: str, launched: str) -> None:
    problem, module = Problem(model, size), import_module(f"grid.{side}")
    os.chdir(folder)
    operations = module.operations(problem)
    print(json.dumps(["start", {"cold": time.time() - float(launched)}]), flush=True)
    once_past = _ONCE_PAST[side] if side == "commands" or size not in SIZES else float("inf")
    for name in problem.shape.operations:
        if name in operations:
            print(json.dumps([name, measure(operations[name], _WARM_SECONDS, once_past)[0]]), flush=True)


if __name__ == "__main__":
    _child(*sys.argv[1:])
