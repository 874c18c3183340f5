"""A result: our figures beside a peer's, and how they print."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Figures = dict[str, float]
HEADINGS = ("Work", "Cold", "Warm", "MB", "Peer", "Cold", "Warm", "MB", "Ratio", "Target")


@dataclass(frozen=True)
class Row:
    name: str
    ours: Figures
    peer: Figures | None = None
    peer_name: str = ""
    target: float | None = None
    memory_mb: float | None = None

    @property
    def ratio(self) -> float | None:
        """The peer's warm time over ours or, where both count their draws, our ESS per second over the peer's."""
        if self.peer is None:
            return None
        return self.peer["warm"] / self.ours["warm"] * self.ours.get("ess", 1) / self.peer.get("ess", 1)

    @property
    def missed(self) -> bool:
        slow = self.ratio is not None and self.ratio < (self.target or 0)
        return slow or self.ours["mb"] > (self.memory_mb or float("inf"))

    def shown_ratio(self) -> str:
        if self.ratio is None:
            return ""
        text = f"{self.ratio:,.0f}x" if self.ratio >= 9.95 else f"{self.ratio:.2g}x"
        text = f">{text}" if "stopped" in self.peer else text
        return f"**{text}**" if self.missed else text

    def cells(self) -> list[str]:
        targets = [self.target and f"{self.target:.3g}x", self.memory_mb and f"{self.memory_mb:,.0f} MB"]
        wanted = ", ".join(filter(None, targets))
        return [self.name, *_cells(self.ours), self.peer_name, *_cells(self.peer), self.shown_ratio(), wanted]


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def _cells(figures: Figures | None) -> list[str]:
    if figures is None:
        return ["", "", ""]
    if "stopped" in figures:
        return [f">{seconds(figures['cold'])}", "", ""]
    rate = f", {figures['ess'] / figures['warm']:,.0f} ESS/s" if "ess" in figures else ""
    return [seconds(figures["cold"]), seconds(figures["warm"]) + rate, f"{figures['mb']:,.0f}" * bool(figures["mb"])]


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    every = [headings, ["---"] * len(headings), *lines]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in every)
