"""The peer of `posterity report`: what an analyst writes with Bambi and ArviZ for the same comparison and figures."""

import io
import sys
from pathlib import Path

import arviz as az
import bambi
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import of_degree, with_powers

path, response, predictor, highest = sys.argv[1:]
frame = pd.read_csv(path).dropna(subset=[response, predictor])
ends = frame[predictor].min(), frame[predictor].max()
frame = with_powers(frame, predictor, int(highest), ends)
models, trees = {}, {}
for degree in range(int(highest) + 1):
    name = f"degree {degree}"
    models[name] = bambi.Model(of_degree(response, degree), frame)
    trees[name] = models[name].fit(draws=2000, chains=2, cores=2, inference_method="nutpie", progressbar=False)
    models[name].compute_log_likelihood(trees[name])
table = az.compare(trees, round_to="none")
model, tree = models[table.index[0]], trees[table.index[0]]
az.plot_compare(table)
az.plot_dist(tree, var_names="~mu")
grid = with_powers(pd.DataFrame({predictor: np.linspace(*ends, 100)}), predictor, int(highest), ends)
predicted = model.predict(tree, kind="response", data=grid, inplace=False)
group = next(name for name in ("predictions", "posterior_predictive") if name in predicted.children)
axes = plt.figure().gca()
axes.fill_between(grid[predictor], *predicted[group][response].quantile([0.05, 0.95], ("chain", "draw")), alpha=0.3)
axes.scatter(frame[predictor], frame[response])
model.predict(tree, kind="response")
az.plot_ppc_dist(tree)
az.plot_loo_pit(tree)
parts = [table.to_html(), az.summary(tree, var_names="~mu").to_html()]
for number in plt.get_fignums():
    plt.figure(number).savefig(svg := io.StringIO(), format="svg")
    parts.append(svg.getvalue())
Path("peer.html").write_text("\n".join(parts))
