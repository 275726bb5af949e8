"""What only an emulation can know: the application's true lengths and goal."""

import math
from dataclasses import replace

import numpy as np

from emulator.application import Application
from generator import Outcomes, State, Study
from generator.model.goal import Goal
from generator.model.screening import result_values
from specs import Spec
from specs.arrays import Floats
from specs.expression import Reference
from specs.space import Value
from specs.spec import MEASURED, NO_CASE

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
    return true_goals(spec, application, params)[0]


def true_goals(spec: Spec, application: Application, params: dict[str, Value]) -> list[float]:
    """Each goal at these settings, from many runs with other seeds."""
    points = np.tile(spec.space.row(params), (_SAMPLE, 1))
    cases = np.arange(_SAMPLE) % len(spec.cases) if spec.cases else np.full(_SAMPLE, NO_CASE)
    runs = application(points, cases, 1 + np.arange(_SAMPLE))
    failed = runs.crashes.copy()
    if spec.time_limit:
        failed |= runs.seconds > spec.time_limit.evaluate(spec.lookup(points, cases), _SAMPLE)
    if failed.all():
        return [math.nan] * len(spec.goals)
    goal, times = Goal(spec), dict.fromkeys(MEASURED, runs.seconds)
    outcomes = Outcomes.of(
        np.arange(_SAMPLE), State.SUCCEEDED, len(spec.metrics), metrics=runs.metrics, **times
    )
    outcomes.mark(failed, State.FAILED, "")
    columns = result_values(outcomes, goal, points, cases)

    def statistic(reference: Reference) -> Floats:
        values = columns[:, goal.columns.index(reference.name)]
        values = values[~failed | ~np.isnan(values)]
        name = reference.statistic or "exp"
        return np.atleast_1d(getattr(values, "mean" if name == "exp" else name)())

    lookup = spec.lookup(points[:1], np.array([NO_CASE]), statistic)
    return [float(formula.evaluate(lookup, 1)[0]) for formula in spec.goal_formulas]
