"""What only an emulation can know: the application's true lengths and goal."""

import math
from dataclasses import replace

import numpy as np

from emulator.application import Application
from generator import Study
from specs import Spec
from specs.arrays import Floats
from specs.expression import Reference
from specs.space import Value
from specs.spec import NO_CASE

_SAMPLE = 20_000


def mean_flops(spec: Spec, application: Application) -> float:
    """The true mean length over the space: the best that one constant estimate can be."""
    kept = tuple(c for c in spec.constraints if not spec.uses_forecasts(c))
    unsized = replace(spec, constraints=kept, predict=None, initial_length=None, forecasts=())
    jobs = Study(unsized, "rnd").ask(_SAMPLE)
    return (
        float(application(jobs.params, jobs.cases, jobs.seeds).seconds.mean())
        * spec.reference_speed
    )


def true_goal(spec: Spec, application: Application, params: dict[str, Value]) -> float:
    """The goal at these settings, from many runs with other seeds."""
    points = np.tile(spec.space.row(params), (_SAMPLE, 1))
    cases = np.arange(_SAMPLE) % len(spec.cases) if spec.cases else np.full(_SAMPLE, NO_CASE)
    runs = application(points, cases, 1 + np.arange(_SAMPLE))
    if runs.crashes.all():
        return math.nan

    def statistic(reference: Reference) -> Floats:
        declared = reference.name in spec.metric_names
        values = (
            runs.metrics[:, spec.metric_names.index(reference.name)] if declared else runs.seconds
        )
        name = reference.statistic or "exp"
        return np.atleast_1d(getattr(values[~runs.crashes], "mean" if name == "exp" else name)())

    return float(spec.goal.evaluate(spec.lookup(points[:1], np.array([NO_CASE]), statistic), 1)[0])
