"""Three kinds of learning: supervised, unsupervised and by reinforcement."""

# The examples are shown as they stand, so they carry nothing for the type checker.
# mypy: disable-error-code="var-annotated"

from typing import Any

import numpy as np
import pandas as pd

import posterity as po


def digits() -> dict[str, Any]:
    from sklearn.datasets import load_digits

    images = load_digits(as_frame=True).frame  # 8 x 8 pixels, and the target
    train, test = images[:1200], images[1200:]
    fit = po.fit(po.GaussianClassifier("target ~ .", covariance="full"), train, seed=1)
    read = fit.predict(test).label
    wrong = read != test["target"].to_numpy()
    return locals()


def clusters() -> dict[str, Any]:
    rng = np.random.default_rng(3)
    source = rng.choice(3, 240)  # never shown to the model
    centres = np.array([[-2.2, 0], [1.8, 1.6], [1.2, -2]])
    points = pd.DataFrame(rng.normal(centres[source], 0.7), columns=["a", "b"])

    fit = po.fit(po.Mixture("a + b", components=3), points, method="map", seed=1)
    cluster = fit.predict(points).label
    a, b = np.meshgrid(np.linspace(-5, 5, 50), np.linspace(-4.5, 4.5, 50))
    log_density = fit.predict({"a": a.ravel(), "b": b.ravel()}).log_density
    agreement = pd.crosstab(source, cluster).max(axis=1).sum() / len(points)
    return locals()


def bandit() -> dict[str, Any]:
    rng = np.random.default_rng(4)
    chance = {"A": 0.3, "B": 0.45, "C": 0.6}  # unknown to the player
    arms, wins = list(chance) * 4, []
    for turn in range(20):
        wins += [rng.random() < chance[arm] for arm in arms[len(wins) :]]
        fit = po.fit(po.Categorical("arm + win"), {"arm": arms, "win": wins}, seed=1)
        choices = po.thompson(fit, {"arm": list(chance)}, n=15, seed=turn)
        arms += list(choices.chosen["arm"])
    pulls = pd.get_dummies(pd.Series(arms)).cumsum()
    return locals()
