"""The peers that give a posterior: Bambi or PyMC on nutpie, with ArviZ after them."""

import io
from functools import cache, partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from harness import NUTPIE, Side, hush, of_degree, with_powers

from .problems import COMPONENTS, DEGREE, LINEAR, SAMPLED_PREDICTIONS, SIZES, Problem

DRAWS = ("chain", "draw")


class ByBambi:
    def __init__(self, problem, rows):
        import bambi

        family = {"robust": "t", "logistic": "bernoulli"}
        self.problem, self.numeric = problem, problem.kind == "number"
        formula = problem.formula()
        if problem.model == "polynomial":
            formula, rows = of_degree("y", DEGREE), with_powers(rows, "x0", DEGREE, (-3, 3))
        self.model = bambi.Model(formula, rows, family=family.get(problem.model, "gaussian"))
        self.tree = self.model.fit(inference_method="nutpie", **NUTPIE)

    def scored(self):
        return self.model.compute_log_likelihood(self.tree, inplace=False)

    def replicated(self):
        tree = self.scored()
        self.model.predict(tree, kind="response")
        self.model.compute_log_prior(tree)
        return tree

    def _at(self, new, kind, name):
        tree = self.model.predict(self.tree, kind=kind, data=new, inplace=False)
        groups = (tree[group] for group in ("predictions", "posterior_predictive", "posterior") if group in tree)
        return next(group[name] for group in groups if name in group)

    def predict(self, new):
        return self._at(new, "response_params", "mu" if self.numeric else "p").mean(DRAWS)

    def interval(self, new):
        return self._at(new, "response", "y").quantile([0.05, 0.95], DRAWS)

    def decide(self, new):
        if self.numeric:
            return self._at(new, "response", "y").quantile(0.9, DRAWS)
        p = self.predict(new).to_numpy()
        return (np.column_stack([1 - p, p]) @ self.problem.loss().to_numpy()).argmin(axis=1)


class ByPyMC:
    numeric = False

    def __init__(self, problem, rows):
        import pymc_peers

        self.problem = problem
        self.model = self._built(rows)
        self.tree = pymc_peers.sample(self.model)

    def _built(self, rows):
        import pymc_peers

        name, x = self.problem.model, rows[self.problem.numbers].to_numpy()
        if name in LINEAR:
            y = pd.factorize(rows["y"])[0] if name == "logistic" else rows["y"].to_numpy()
            return pymc_peers.linear(x, y, pd.factorize(rows["g"])[0] if "g" in rows else None, name)
        if name == "categorical":
            return pymc_peers.table(rows)
        if name == "mixture":
            return pymc_peers.mixture(x, COMPONENTS)
        classes = pd.factorize(rows["y"])[0] if "y" in rows else np.zeros(len(rows), int)
        return pymc_peers.gaussians(x, classes, {"qda": "full", "naive-bayes": "diagonal"}.get(name, "shared"))

    def scored(self):
        """With one score for each row, however the model splits them between its variables."""
        import pymc as pm

        scores = pm.compute_log_likelihood(self.tree, model=self.model, extend_inferencedata=False, progressbar=False)
        parts = [each.to_numpy() for each in scores.data_vars.values()]
        joined = np.concatenate([part.sum(axis=3) if part.ndim == 4 else part for part in parts], axis=2)
        tree = self.tree.copy()
        tree["log_likelihood"] = xr.Dataset({"y": ((*DRAWS, "row"), joined)}, {name: scores[name] for name in DRAWS})
        return tree

    def replicated(self):
        import pymc as pm

        tree = self.scored()
        pm.sample_posterior_predictive(tree, self.model, extend_inferencedata=True, progressbar=False)
        pm.stats.compute_log_prior(tree, model=self.model, progressbar=False)
        return tree

    def predict(self, new):
        """The mixture's density, averaged over 1,000 draws as ours is. In NumPy, which spares PyMC's compilation."""
        draws = az.extract(self.tree, num_samples=1000).transpose("sample", ...)
        density, x = np.zeros(len(new)), new.to_numpy()
        for k in range(COMPONENTS):
            a, b, c = draws[f"root{k}"].to_numpy().T[:, :, None]
            u = (x[:, 0] - draws["first"].to_numpy()[:, k, None]) / a
            v = (x[:, 1] - draws["rest"].to_numpy()[:, k] - b * u) / c
            density += (draws["weight"].to_numpy()[:, k] / (a * c)[:, 0]) @ np.exp(-0.5 * (u * u + v * v))
        return np.log(density / (2000 * np.pi))


def check(peer):
    """Convergence, influence, sensitivity to the prior, replicated data and, for a number, calibration."""
    tree, names = peer.replicated(), list(peer.tree["posterior"].data_vars)
    found = [az.diagnose(peer.tree, show_diagnostics=False), az.psense(tree, var_names=names)]
    return tree, [*found, az.loo_pit(tree) if peer.numeric else az.loo(tree)]


def report(peer):
    """The checks, the summary and two figures on a page. Ours has more figures."""
    import matplotlib.pyplot as plt

    tree, found = check(peer)
    az.plot_forest(peer.tree, var_names=[name for name in peer.tree["posterior"].data_vars if "|" not in name])
    discrete = peer.problem.model in ("logistic", "categorical")
    (az.plot_ppc_rootogram if discrete else az.plot_ppc_dist)(tree)
    parts = [az.summary(peer.tree).to_html(), *map(str, found)]
    for number in plt.get_fignums():
        plt.figure(number).savefig(svg := io.StringIO(), format="svg")
        parts.append(svg.getvalue())
    plt.close("all")
    Path("peer.html").write_text("\n".join(parts))


def operations(problem: Problem) -> dict[str, Side]:
    """All of them at the three sizes. At other shapes only a linear model's fit, since the rest would take hours."""
    __import__("bambi" if problem.suits_bambi else "pymc")  # Part of a script's start.
    hush()
    rows, new = cache(partial(pd.read_csv, "rows.csv")), cache(partial(pd.read_parquet, "new.parquet"))
    peer, fitted = ByBambi if problem.suits_bambi else ByPyMC, []

    def fit():
        fitted[:] = [peer(problem, rows())]

    def kept():
        return fitted[0] if fitted else (fit(), fitted[0])[1]

    def predicting(name):
        use, at = getattr(kept(), name), new()
        return lambda: [use(at) for _ in range(problem.shape.calls)]

    uses = {"number": ["predict", "interval", "decide"], "class": ["predict", "decide"], "density": ["predict"]}
    names = uses[problem.kind] * (problem.model in SAMPLED_PREDICTIONS)
    predictions = {name: partial(predicting, name) for name in names}
    fitting = {"fit": lambda: (rows(), fit)[1]}
    if problem.size not in SIZES:
        return predictions if problem.shape.new_rows else fitting
    return {
        **fitting,
        **predictions,
        "LOO": lambda: lambda: az.loo(kept().scored()),
        "compare": lambda: lambda: az.compare({"one": kept().scored(), "other": kept().scored()}),
        "check": lambda: partial(check, kept()),
        "report": lambda: partial(report, kept()),
        "save": lambda: partial(kept().tree.to_netcdf, "peer.nc"),
        "load": lambda: partial(xr.load_datatree, "peer.nc"),
    }
