"""Small models, really trained, and telemetry for them to follow."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from assessment.forecast.energy import model as energy
from assessment.forecast.energy.runs import read_runs
from assessment.forecast.series import training as series
from specs.tables import parse_table

STEP = 30


def as_table(**columns):
    return parse_table(pd.DataFrame(columns).to_csv(index=False), "training")


def energy_model(path, joules_of, **more_inputs):
    x = np.random.default_rng(0).uniform(0, 10, 400)
    table = as_table(x=x, **more_inputs, joules=joules_of(x))
    energy.train(read_runs(table, target="joules"))[0].save(Path(path))


def series_model(path, kind, target, level, method="linear"):
    """Trained on noise around a level, so that it expects a return to that level."""
    values = np.random.default_rng(0).normal(level, level / 50, 3000)
    table = as_table(timestamp=1_700_000_000 + STEP * np.arange(3000), **{target: values})
    series.train(table, kind=kind, target=target, method=method).model.save(path)


def telemetry(path, name, values, age=0):
    times = int(time.time()) - age - STEP * np.arange(len(values))[::-1]
    pd.DataFrame({"timestamp": times, name: values}).to_csv(path, index=False)
