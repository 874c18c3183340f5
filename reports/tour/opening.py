"""Three kinds of learning."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..digits import percent
from ..marks import BLUE, MARKERS, MUTED, RED, SERIES, dots, lines
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_DIGITS = (
    "Reading handwritten digits",
    "Supervised learning starts from inputs whose answers are known. Here a model sees 1,200 small images with their "
    "digits, and is judged on images that it has never met.",
)


def digits(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        shown = [*np.flatnonzero(~v.wrong)[:16], *np.flatnonzero(v.wrong)[:8]]
        pixels, sheet = v.test.drop(columns="target").to_numpy(), np.zeros((39, 80))
        for place, row in enumerate(shown):
            top, left = 13 * (place // 8), 10 * (place % 8) + 1
            sheet[top : top + 8, left : left + 8] = pixels[row].reshape(8, 8)
            text = f"{v.read[row]}, not {v.test['target'].iloc[row]}" if v.wrong[row] else str(v.read[row])
            ax.text(left + 3.5, top + 10.4, text, ha="center", color=RED if v.wrong[row] else BLUE, size=8)
        ax.imshow(sheet, cmap="gray_r", interpolation="none", aspect="auto")
        ax.set_axis_off()

    alt = "Sixteen images of digits that were read correctly, above eight that were misread."
    return Stop(
        *_DIGITS,
        [panel("New images, each above what the model read", alt, draw, 2.6, xticks=[], yticks=[])],
        f"One Gaussian for each digit reads {percent(1 - v.wrong.mean())} of {len(v.test)} new images correctly. The "
        "bottom row shows some that it misread. The images are Alpaydin and Kaynak's, from the UCI repository, as "
        "scikit-learn ships them in the digits extra.",
    )


def without_digits() -> Stop:
    return Stop(*_DIGITS, [], "Install Posterity's digits extra, posterity[digits], which supplies the images.")


def clusters(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        heights = v.log_density.reshape(v.a.shape)
        ax.contour(v.a, v.b, heights, [-7, -5, -3.5], colors=MUTED, linewidths=0.7, linestyles="-")
        for k in range(3):
            rows = v.points[v.cluster == k]
            dots(ax, rows["a"], rows["b"], color=SERIES[k], marker=MARKERS[k], alpha=0.8, label=f"cluster {k}")
        ax.grid(False)

    alt = "Three groups of points, each in its own colour, inside contours of the fitted density."
    return Stop(
        "Clustering and density estimation",
        "Unsupervised learning has no answers to copy. It can still say which points belong together, and where new "
        "ones are likely to fall.",
        [panel("The clusters, and contours of the density", alt, draw, 3.3, xlabel="a", ylabel="b")],
        f"One mixture does both jobs. Though it saw no labels, it puts {round(v.agreement * len(v.points))} of the "
        f"{len(v.points)} points with the group that generated them.",
    )


def bandit(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.pulls.index + 1, {f"{arm} wins {percent(p)}": v.pulls[arm] for arm, p in v.chance.items()})

    alt = "Pulls of each of three arms over time. The best arm's count climbs while the others level off."
    return Stop(
        "Exploring and exploiting",
        "In reinforcement learning, the learner's own choices decide what it sees. Facing three slot machines, it must "
        "weigh playing the best so far against finding out more about the others.",
        [panel("Pulls of each arm", alt, draw, xlabel="turn", ylabel="pulls so far")],
        "Thompson sampling plays each arm as often as the posterior believes it to be the best. The best arm, C, gets "
        f"{v.arms[:60].count('C')} of the first 60 pulls and {v.arms[-60:].count('C')} of the last 60: exploring fades "
        "as doubt does.",
    )
