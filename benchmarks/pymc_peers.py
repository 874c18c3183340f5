"""The models that Bambi lacks, or is slow to build, as an analyst would write them for PyMC and nutpie."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from harness import NUTPIE, hush
from pymc.distributions.transforms import ordered


def sample(model: pm.Model):
    hush()
    starts = {"first": 4.0 * np.arange(model["first"].type.shape[0])} if "first" in model else None
    return pm.sample(model=model, nuts_sampler="nutpie", initvals=starts, **NUTPIE)


def _root(name: str, x: np.ndarray):
    sd = pm.HalfNormal.dist(2.5 * x.std(), shape=x.shape[1])
    return pm.LKJCholeskyCov(name, eta=2, n=x.shape[1], sd_dist=sd, store_in_trace=False)[0]


def _means(name: str, x: np.ndarray, count: int):
    return pm.Normal(name, x.mean(axis=0), 2.5 * x.std(axis=0), shape=(count, x.shape[1]))


def linear(x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, model_name: str) -> pm.Model:
    """A regression, robust, multilevel or logistic model, on one matrix and with its levels indexed."""
    outputs = (y.max() + 1,) if model_name == "logistic" and y.max() > 1 else ()
    with pm.Model() as model:
        mu = pm.Normal("intercept", 0, 2.5, shape=outputs) + x @ pm.Normal("w", 0, 2.5, shape=(x.shape[1], *outputs))
        if groups is not None:
            sd = pm.HalfNormal("sd", 2.5) if model_name == "multilevel" else 2.5
            mu += sd * pm.Normal("effect", shape=int(groups.max()) + 1)[groups]
        if model_name == "logistic":
            (pm.Categorical if outputs else pm.Bernoulli)("y", logit_p=mu, observed=y)
        elif model_name == "robust":
            pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=mu, sigma=pm.HalfNormal("sigma", y.std()), observed=y)
        else:
            pm.Normal("y", mu, pm.HalfNormal("sigma", y.std()), observed=y)
    return model


def gaussians(x: np.ndarray, classes: np.ndarray, covariance: str) -> pm.Model:
    """A Gaussian for each class, with a `shared`, `full` or `diagonal` covariance. One class is a plain Gaussian."""
    count = classes.max() + 1
    with pm.Model() as model:
        mean = _means("mean", x, count)
        if covariance == "diagonal":
            sd = pm.HalfNormal("sd", 2.5 * x.std(), shape=mean.type.shape)
            pm.Normal("y", mean[classes], sd[classes], observed=x)
        elif covariance == "shared":
            pm.MvNormal("y", mean[classes], chol=_root("root", x), observed=x)
        else:
            for k in range(count):
                pm.MvNormal(f"y{k}", mean[k], chol=_root(f"root{k}", x), observed=x[classes == k])
    return model


def table(rows: pd.DataFrame) -> pm.Model:
    """A joint probability table."""
    cells = rows.groupby(list(rows)).ngroup().to_numpy()
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.full(cells.max() + 1, 2.0)), observed=cells)
    return model


def mixture(x: np.ndarray, components: int) -> pm.Model:
    """Ordered means keep the labels fixed, and `sample` starts them at the true centres, four apart."""
    with pm.Model() as model:
        weight = pm.Dirichlet("weight", np.full(components, 2.0))
        first = pm.Normal("first", x[:, 0].mean(), 2.5 * x[:, 0].std(), shape=components, transform=ordered)
        if x.shape[1] == 1:
            pm.NormalMixture("y", weight, first, pm.HalfNormal("sd", x.std(), shape=components), observed=x[:, 0])
        else:
            mean = pt.concatenate([first[:, None], _means("rest", x[:, 1:], components)], axis=1)
            parts = [pm.MvNormal.dist(mean[k], chol=_root(f"root{k}", x)) for k in range(components)]
            pm.Mixture("y", weight, parts, observed=x)
    return model
