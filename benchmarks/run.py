"""Time Posterity beside its fastest peers, and print the table in docs/benchmarks.md.

    uv run python benchmarks/run.py [--only TEXT]... [--ours] [--list]

Each side of each case runs in a fresh process, one at a time. Use a quiet machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import Case

_WARM_SECONDS = 2.0
_MOST_REPEATS = 200


def all_cases() -> dict[str, Case]:
    paths = sorted(Path(__file__).parent.glob("cases/*.py"))
    return {f"{path.stem}: {case.name}": case for path in paths for case in import_module(f"cases.{path.stem}").CASES}


def measure(case: Case, side: str) -> dict[str, Any]:
    """Runs in the child process."""
    job, times = getattr(case, side)(), []
    while len(times) < 2 or (sum(times[1:]) < _WARM_SECONDS and len(times) < _MOST_REPEATS):
        result = None  # The last result must not count towards the next call's memory.
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    measured = {"cold": times[0], "warm": min(times[1:]), "mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}
    if case.ess:
        from arviz_stats import ess

        sizes = ess(result["posterior"].to_dataset(), method="bulk")
        measured["ess"] = min(float(values.min()) for values in sizes.data_vars.values())
    return measured


def in_child(name: str, side: str) -> dict[str, Any]:
    done = subprocess.run([sys.executable, __file__, "--child", name, side], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} ({side}) failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def cells(measured: dict[str, Any] | None) -> list[str]:
    if measured is None:
        return ["", "", ""]
    rate = f", {measured['ess'] / measured['warm']:,.0f} ESS/s" if "ess" in measured else ""
    return [seconds(measured["cold"]), seconds(measured["warm"]) + rate, f"{measured['mb']:,.0f}"]


def row(name: str, case: Case, skip_peer: bool) -> str:
    ours = in_child(name, "ours")
    peer = in_child(name, "peer") if case.peer and not skip_peer else None
    ratio = peer["warm"] / ours["warm"] * ours.get("ess", 1) / peer.get("ess", 1) if peer else None
    targets = [f"{case.target or 0:.3g}x"] * bool(case.target) + [f"{case.memory_mb or 0:,.0f} MB"] * bool(
        case.memory_mb
    )
    missed = (ratio and case.target and ratio < case.target) or (case.memory_mb and ours["mb"] > case.memory_mb)
    shown = "" if ratio is None else f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
    parts = [name, *cells(ours), case.peer_name, *cells(peer), shown, ", ".join(targets) + " **missed**" * bool(missed)]
    return "| " + " | ".join(part.replace("|", "\\|") for part in parts) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="run the cases whose name holds this text")
    parser.add_argument("--ours", action="store_true", help="skip the peers")
    parser.add_argument("--list", action="store_true", help="name the cases")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments, cases = parser.parse_args(), all_cases()
    if arguments.child:
        print(json.dumps(measure(cases[arguments.child[0]], arguments.child[1])), flush=True)
        return
    names = [name for name in cases if any(text in name for text in arguments.only or [""])]
    if arguments.list:
        print(*names, sep=os.linesep)
        return
    print("| Work | Cold | Warm | MB | Peer | Cold | Warm | MB | Ratio | Target |\n|" + " --- |" * 10)
    failed = False
    for name in names:
        try:
            print(row(name, cases[name], arguments.ours), flush=True)
        except RuntimeError as error:
            failed = True
            print(error, file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()
