"""A progress bar on standard error, which appears only on a terminal and only once the work has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock, Timer

_PATIENCE = 1.5  # Seconds.
_SCREEN = Lock()  # Work inside other work, such as a refit, leaves the screen to whichever took it first.


@contextmanager
def progress(label: str, total: float | None, patience: float = _PATIENCE) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the amount done so far."""
    start = time.monotonic()
    bars: list[Callable[[float], None]] = []
    with ExitStack() as stack:

        def report(done: float) -> None:
            is_due = not bars and time.monotonic() - start >= patience and sys.stderr and sys.stderr.isatty()
            if is_due and _SCREEN.acquire(blocking=False):
                stack.callback(_SCREEN.release)
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import Progress

                # Standard output may be carrying results, which must not be drawn into the bar's stream.
                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                task = bar.add_task(escape(label), total=total)
                bars.append(lambda amount: bar.update(task, completed=amount))
            for show in bars:
                show(done)

        yield report


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """For work that cannot tell how far it has come, such as compiling."""
    with progress(label, None) as report:
        timer = Timer(_PATIENCE + 0.1, report, [0.0])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
