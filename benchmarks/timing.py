"""How a job is timed, inside the process that runs it."""

import re
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness import Side

_MOST_CALLS = 200


def measure(side: Side, warm_seconds: float, once_past: float = float("inf")) -> tuple[dict[str, float], Any]:
    """The first call, the best of those that follow, and the peak memory; then the last call's result.

    `side` prepares each call, untimed. A first call longer than `once_past` is not repeated.
    """
    times: list[float] = []
    job = side()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # On Linux, forget the peaks of earlier jobs.
    deadline = float("inf")
    while True:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        if times[0] > once_past or time.perf_counter() > deadline or len(times) == _MOST_CALLS:
            break
        deadline = min(deadline, time.perf_counter() + warm_seconds)
        result = job = None  # The last result must not count towards the next call's memory.
        job = side()
    peak = getattr(result, "ru_maxrss", None) or _own_peak()
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cold": times[0], "warm": min(times[1:] or times), "mb": megabytes}, result


def _own_peak() -> int:
    """On Linux, `getrusage` would count the peak of the process that launched this one."""
    if sys.platform == "linux":
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
