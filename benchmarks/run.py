"""Time Posterity beside its fastest peers, and print every figure.

    uv run python benchmarks/run.py [--only TEXT]... [--side ours|peers] [--list]

Each side runs in a fresh process, one at a time, so use a quiet machine. Figures are kept in benchmarks/results.json:
a run of one side is set beside the last run of the other.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from grid import session
from grid.pairing import paired
from grid.problems import PROBLEMS
from harness import Case
from rows import HEADINGS, Figures, Row, table
from timing import measure

RESULTS = Path(__file__).parent / "results.json"
_WARM_SECONDS = 1.0
_ONCE_PAST = 60.0
_OUR_SIDES = ("ours", "commands")

GRID = {f"grid: {problem.model}, {problem.size}": problem for problem in PROBLEMS}
CASES: dict[str, Case] = {
    f"{path.stem}: {case.name}": case
    for path in sorted(Path(__file__).parent.glob("cases/*.py"))
    for case in import_module(f"cases.{path.stem}").CASES
}


def results() -> dict[str, dict]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def rows(name: str, sides: dict) -> dict[str, Row]:
    if name in GRID:
        return paired(GRID[name], sides)
    case = CASES[name]
    if "ours" not in sides:
        return {}
    return {case.name: Row(case.name, sides["ours"], sides.get("peer"), case.peer_name, case.target, case.memory_mb)}


def _jobs(name: str) -> dict:
    if name in GRID:
        return {side: partial(session.run, GRID[name], side) for side in session.sides(GRID[name])}
    return {side: partial(_in_child, name, side) for side in ("ours", "peer") if getattr(CASES[name], side)}


def _in_child(name: str, side: str) -> Figures:
    done = subprocess.run([sys.executable, __file__, "--child", name, side], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} ({side}) failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _child(case: Case, side: str) -> None:
    job = getattr(case, side)()
    figures, result = measure(lambda: job, _WARM_SECONDS, _ONCE_PAST)
    if case.ess:
        from arviz_stats import ess

        sizes = ess(result["posterior"].to_dataset(), method="bulk")
        figures["ess"] = min(float(values.min()) for values in sizes.data_vars.values())
    print(json.dumps(figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", help="run the benchmarks whose name holds this text")
    parser.add_argument("--side", choices=["ours", "peers"], help="run one side only")
    parser.add_argument("--list", action="store_true", help="name the benchmarks")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return _child(CASES[arguments.child[0]], arguments.child[1])
    names = [name for name in (*GRID, *CASES) if any(text in name for text in arguments.only or [""])]
    if arguments.list:
        return print(*names, sep="\n")
    print(table(HEADINGS, []))
    failed = False
    for name in names:
        sides = results().get(name, {})
        for side, job in _jobs(name).items():
            if arguments.side in (None, "ours" if side in _OUR_SIDES else "peers"):
                try:
                    sides[side] = job()
                except RuntimeError as error:
                    failed = True
                    sides.pop(side, None)
                    print(error, file=sys.stderr)
        RESULTS.write_text(json.dumps(results() | {name: sides}))
        for row in rows(name, sides).values():
            print(table(row.cells(), []).splitlines()[0], flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
