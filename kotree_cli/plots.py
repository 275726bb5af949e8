"""Figures."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#999999", "#E69F00", "#D55E00", "#CC79A7", "#009E73", "#56B4E9", "#0072B2", "#000000")
_DASHES = ("-", "--", ":")
_COLUMNS = 5


def plot_distributions(distributions: pd.DataFrame, directory: Path) -> None:
    """A file for each goal, with a panel for each scenario. Seeds are pooled."""
    for goal, of_goal in distributions.groupby("goal", sort=False):
        scenarios = of_goal.groupby("scenario", sort=False)
        columns, rows = min(len(scenarios), _COLUMNS), math.ceil(len(scenarios) / _COLUMNS)
        figure = Figure(figsize=(max(3.2 * columns, 6), 2.6 * rows + 1), layout="constrained")
        for position, (scenario, of_scenario) in enumerate(scenarios, start=1):
            axes = figure.add_subplot(rows, columns, position)
            axes.set_title(str(scenario), parse_math=False)
            for line, (method, own) in enumerate(of_scenario.groupby("method", sort=False)):
                values = np.sort(own["value"].to_numpy(dtype=np.float64))
                shares = (np.arange(len(values)) + 0.5) / len(values)
                colour, dashes = _COLOURS[line % len(_COLOURS)], _DASHES[line % len(_DASHES)]
                axes.plot(values, shares, color=colour, linestyle=dashes, label=method)
            if (of_scenario["value"] > 0).all():
                axes.set_xscale("log")
                axes.tick_params(which="minor", labelbottom=False)
        figure.supxlabel(f"a validated job's goal ({goal})", parse_math=False)
        figure.supylabel("share of jobs at or below")
        figure.legend(
            *axes.get_legend_handles_labels(),
            loc="outside upper center",
            ncols=min(2 * columns + 1, 8),
        )
        name = re.sub(r"\W+", "_", str(goal))
        figure.savefig(directory / f"distributions_{name}.png", dpi=110)
