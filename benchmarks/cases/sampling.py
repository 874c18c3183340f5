"""Models without a closed form, as minimum bulk ESS per second beside Bambi on nutpie."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from harness import Case, additive, bambi_fit, linear_frame

_MODELS = {"bernoulli": "Logistic", "t": "RobustRegression", "gaussian": "Regression"}


def frame_for(family: str, rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    frame = linear_frame(rows, columns, seed)
    if family == "bernoulli":
        return frame.assign(y=(frame.y > 0).astype(int))
    return frame.assign(y=frame.y + (family == "t") * np.random.default_rng(seed + 1).standard_t(3, rows))


def ours(family: str, rows: int, columns: int, method: str = "auto", reuse: bool = True) -> Callable[[], Any]:
    """Each call has new rows. Without `reuse` it starts with no compiled model in memory, as a first fit does."""
    import posterity as po

    model = getattr(po, _MODELS[family])(additive(columns))
    frames, calls = [frame_for(family, rows, columns, seed) for seed in range(4)], count()

    def job() -> Any:
        if not reuse:
            from posterity.inference.sampling.programs import _compiled

            _compiled.clear()
        return po.fit(model, frames[next(calls) % 4], method=method, seed=1).idata

    return job


def bambi(family: str, rows: int, columns: int) -> Callable[[], Any]:
    frames, calls = [frame_for(family, rows, columns, seed) for seed in range(4)], count()
    return lambda: bambi_fit(additive(columns), frames[next(calls) % 4], family=family)


def with_loo(family: str) -> Callable[[], Any]:
    import posterity as po

    model, frame = getattr(po, _MODELS[family])(additive(20)), frame_for(family, 100_000, 20)
    return lambda: po.fit(model, frame, seed=1).loo()


def against_bambi(name: str, target: float, *problem: Any, **options: Any) -> Case:
    return Case(name, partial(ours, *problem, **options), partial(bambi, *problem), "Bambi", target, ess=True)


CASES = [
    against_bambi("Logistic, 10,000 x 20", 30, "bernoulli", 10_000, 20),
    against_bambi("Student-t, 10,000 x 20", 10, "t", 10_000, 20),
    against_bambi("Logistic by NUTS, 200 x 3", 2, "bernoulli", 200, 3, method="nuts", reuse=False),
    against_bambi("Logistic by NUTS, 200 x 3, refit", 10, "bernoulli", 200, 3, method="nuts"),
    against_bambi("Regression by NUTS, 200 x 3", 2, "gaussian", 200, 3, method="nuts", reuse=False),
    against_bambi("Regression by NUTS, 200 x 3, refit", 10, "gaussian", 200, 3, method="nuts"),
    Case("Logistic and LOO, 100,000 x 20", partial(with_loo, "bernoulli"), memory_mb=1000),
    Case("Student-t and LOO, 100,000 x 20", partial(with_loo, "t"), memory_mb=1000),
]
