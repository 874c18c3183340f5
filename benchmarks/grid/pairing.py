"""Each of our figures in the grid, beside its fastest peer and its target."""

from rows import Figures, Row

from .commands import has_rival
from .problems import SAMPLED, Problem
from .session import Session


def paired(problem: Problem, sessions: dict[str, Session]) -> dict[str, Row]:
    """By operation; a command's name starts with `posterity`."""
    found = {}
    for name, ours in sessions.get("ours", {}).items():
        if name != "start":
            side = "classical" if name in sessions.get("classical", {}) else "mcmc"
            target = 100 if name == "fit" and side == "mcmc" and problem.model not in SAMPLED else 2
            found[name] = _row(problem, name, ours, sessions.get(side, {}).get(name), side, target)
    for name, ours in sessions.get("commands", {}).items():
        if name != "start":
            side = "classical" if name in sessions.get("classical", {}) else "mcmc"
            script = _script(problem, name, sessions.get(side, {}))
            target = 5 if name == "fit" and side == "mcmc" else 2
            found[f"posterity {name}"] = _row(problem, f"`posterity {name}`", ours, script, side, target)
    return found


def _row(problem: Problem, name: str, ours: Figures, peer: Figures | None, side: str, target: float) -> Row:
    title = f"{problem.model}, {problem.size}: {name}"
    return Row(title, ours, peer, _peer_name(problem, name, side), target) if peer else Row(title, ours)


def _peer_name(problem: Problem, operation: str, side: str) -> str:
    if side == "mcmc":
        sampler = "Bambi" if problem.suits_bambi else "PyMC"
        after = operation in ("LOO", "compare", "check", "report")
        return "xarray" if operation in ("save", "load") else f"{sampler}, ArviZ" if after else sampler
    if operation == "read" or problem.model == "categorical":
        return "pandas"
    return "statsmodels" if problem.kind == "number" else "scikit-learn"


def _script(problem: Problem, command: str, peer: Session) -> Figures | None:
    """What the peer's script would take: its imports, and the first call of each step.

    Reading, writing and exiting are left out, as is whatever an earlier step had already imported or compiled. All of
    that favours the peer.
    """
    steps = {
        "fit": ["fit", *["save"] * ("save" in peer)],
        "predict": ["interval" if "interval" in peer else "decide" if "decide" in peer else "predict"],
        "compare": ["fit", "compare" if has_rival(problem) else "LOO"],
        "report": ["fit", "report"],
    }[command]
    if not all(step in peer for step in steps):
        return None
    total = peer["start"]["cold"] + sum(peer[step]["cold"] for step in steps)
    total += peer["fit"]["warm"] if command == "compare" and has_rival(problem) else 0
    return {"cold": total, "warm": total, "mb": max(peer[step]["mb"] for step in steps)}
