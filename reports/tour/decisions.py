"""Section 1.5: decisions."""

from typing import TYPE_CHECKING, Any

from ..digits import percent
from ..marks import GREEN, INK, MARKERS, MUTED, ORANGE, RED, SERIES, dots, lines, upright
from .page import Stop, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _patients(ax: "Axes", rows: Any) -> None:
    for at, state in enumerate(("well", "ill")):
        part = rows[rows["state"] == state]
        dots(ax, part["x"], part["z"], color=SERIES[at], marker=MARKERS[at], alpha=0.7)
    ax.grid(False)


def regions(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        lines(ax, v.x, {f"p(x, {state})": v.joint[state] for state in ("well", "ill")})
        ax.axvspan(v.least_loss, v.fewest_errors, color=ORANGE, alpha=0.1, linewidth=0)
        upright(ax, v.fewest_errors, "fewest errors", "-")
        upright(ax, v.least_loss, "least loss", ":")

    alt = "Two overlapping densities. One boundary lies where they cross, and the least-loss one well to its left."
    return Stop(
        "Decision regions, and the cost of a mistake",
        "A test gives a reading x, and the patient must be called ill or well. Probabilities say what is likely. What "
        "to do also depends on what each kind of mistake costs.",
        [panel("Readings to the right of a boundary are called ill", alt, draw, xlabel="x")],
        f"Errors are fewest with the boundary where the curves cross, at x = {v.fewest_errors:.1f}. If a missed "
        f"illness costs ten false alarms, it moves to {v.least_loss:.1f}. Patients in the shaded strip are then "
        "treated although they are probably well. The model did not need refitting.",
    )


def rejection(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        ax.plot(100 * v.rates["rejected"], 100 * v.rates["wrong"], marker="o", markersize=4)
        for threshold, (rejected, wrong) in v.rates.iterrows():
            ax.text(100 * rejected + 1, 100 * wrong + 0.4, f"{threshold:g}", color=MUTED)

    alt = "The error rate among the decided cases falls as more cases are rejected."
    axes = {"xlabel": "cases rejected (%)", "ylabel": "errors in the rest (%)", "xlim": (-2, 72), "ylim": (0, 16)}
    return Stop(
        "Declining to decide",
        "Mistakes gather where neither class is much more probable than the other. Those cases can be passed to "
        "someone who knows more.",
        [panel("Each point is marked with its threshold", alt, draw, 3.0, False, **axes)],
        f"Deciding every case gets {percent(v.rates['wrong'][0.5])} wrong. Asking for a probability above 0.8 passes "
        f"on {percent(v.rates['rejected'][0.8])} of them, and gets {percent(v.rates['wrong'][0.8])} of the rest wrong.",
    )


def minkowski(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        dots(ax, v.x, v.t, color=MUTED, alpha=0.35)
        lines(ax, v.at, {"q = 2, the mean": v.best[2], "q = 1, the median": v.best[1], "q = 0.3": v.best[0.3]})

    alt = "Skewed points, with the best prediction under three losses. The curve is lower for smaller q."
    mean, median, low = (each.iloc[-1] for each in v.best.values())
    return Stop(
        "The regression function, and Minkowski loss",
        "Naming a number is a decision too. If a miss costs its size to the power q, the best number depends on q. "
        "Squared error gives the mean of t at each x, which is called the regression function.",
        [panel("The prediction of least expected loss", alt, draw, xlabel="x", ylabel="t", ylim=(0, 8))],
        f"The noise is skewed, so the answers part. At x = 1 they are {mean:.1f} for q = 2, {median:.1f} for q = 1 and "
        f"{low:.1f} for q = 0.3. The less a large miss matters, the nearer the answer moves to the mode.",
    )


def approaches(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        _patients(ax, v.train)
        for (name, ill), style, colour in zip(v.ill.items(), ("-", "--", ":"), (INK, GREEN, RED), strict=True):
            boundary = v.x[0, ill.reshape(v.x.shape).argmax(axis=1)]
            ax.plot(boundary, v.z[:, 0], style, color=colour, linewidth=1.5, label=name)

    alt = "Two classes of points, divided by three nearly identical straight boundaries."
    wrong = [f"{100 * share:.1f}%" for share in v.wrong.values()]
    return Stop(
        "Three ways to classify",
        "A generative model learns what each class looks like. A discriminative one learns only the probability of "
        "the class, given the inputs. A discriminant learns only the boundary.",
        [panel("Between the well (circles) and the ill (squares)", alt, draw, 3.4, xlabel="x", ylabel="z")],
        f"They get {wrong[0]}, {wrong[1]} and {wrong[2]} of new cases wrong, so accuracy hardly separates them here. "
        "But losses and rejection need probabilities, which the discriminant lacks, and only the generative model "
        "knows which inputs are unusual.",
    )


def outliers(v: Any) -> Stop:
    def draw(ax: "Axes") -> None:
        _patients(ax, v.train)
        ax.contour(v.x, v.z, v.margin.reshape(v.x.shape), [0], colors=MUTED, linewidths=1, linestyles="--")
        for rows, colour, marker, label in (
            (~v.flagged, INK, "D", "new, ordinary"),
            (v.flagged, RED, "X", "new, flagged"),
        ):
            dots(
                ax, v.new["x"][rows], v.new["z"][rows], color=colour, marker=marker, markersize=8, alpha=1, label=label
            )

    alt = "A dashed contour surrounds the training points. Two new cases lie inside it, and one far outside."
    return Stop(
        "Outliers",
        "Class probabilities always sum to 1, however strange the case. The density p(x) says whether the model has "
        "seen anything like it.",
        [panel("The contour that holds 99% of ordinary cases", alt, draw, 3.2, xlabel="x", ylabel="z")],
        f"The case on the right is called ill with probability {percent(v.predicted.proba['ill'].iloc[2])}, though it "
        f"resembles no patient in the data. Its ln p(x) is {v.predicted.log_density[2]:.0f}, against about "
        f"{v.predicted.log_density[:2].mean():.0f} for the other two, and it alone is flagged.".replace(" -", " −"),
    )
