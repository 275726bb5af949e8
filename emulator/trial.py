"""Every method on one scenario, goal and seed. This is what a worker is given."""

import gc
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from emulator.application import Application
from emulator.campaign_file import Method
from emulator.controls import CAMPAIGN_POLICIES
from emulator.emulation import Emulation, emulate
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import Settings
from emulator.truth import mean_flops, true_goal
from emulator.volunteers import Population, Volunteers
from generator import NoBestError
from generator.engine import StudyEngine
from generator.forecasts.loading import load_forecasts
from generator.lengths.sizing import ConstantLength
from generator.loop.plan import Plan
from generator.model.goal import INFEASIBLE
from specs import Spec
from specs.arrays import Floats

PERCENTILES = np.arange(0.5, 100)
Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Trial:
    """One scenario, goal and seed. All methods run in it, so their results need not be stored."""

    scenario: str
    goal: str
    seed: int
    spec: Spec
    application: Application
    population: Population
    methods: dict[str, Method]
    references: list[str]
    seconds: float
    tick: float
    max_deadline: float
    key: str  # changes with anything that the results depend on


def run_trial(trial: Trial) -> dict[str, Rows]:
    """Rows for the tables `runs`, `tests` and `distributions`."""
    volunteers = trial.population.draw(trial.seconds, trial.seed)
    labels = {"goal": trial.goal, "scenario": trial.scenario, "seed": trial.seed}
    sign = -1 if trial.spec.maximize else 1
    tables: dict[str, Rows] = {"runs": [], "tests": [], "distributions": []}
    losses = {}
    for name, method in trial.methods.items():
        started = time.perf_counter()
        study, emulation = _run(trial, method, volunteers)
        losses[name] = np.sort(emulation.losses)
        percentiles = sign * _percentiles(losses[name])
        tables["runs"].append(
            labels
            | {"method": name, "recommended_goal": _recommended_goal(trial, study)}
            | {"mean_goal": sign * _finite_mean(losses[name])}
            | emulation.summary()
            | {"wall_seconds": time.perf_counter() - started}
        )
        tables["distributions"] += [
            labels | {"method": name, "percent": percent, "value": value}
            for percent, value in zip(PERCENTILES.tolist(), percentiles.tolist(), strict=True)
        ]
        # A project and its fleet refer to each other. Python's collector counts objects and not
        # bytes, so by itself it lets gigabytes of finished runs pile up in a worker.
        del study, emulation
        gc.collect()
    for reference in trial.references:
        for name in (other for other in losses if other != reference):
            test = ks_test(losses[name], losses[reference])
            tables["tests"].append(labels | {"method": name, "reference": reference} | test)
    return tables


def ks_test(losses: Floats, reference: Floats) -> dict[str, float]:
    """D+ is how far the losses' distribution function rises above the reference's: lower losses."""
    if not len(losses) or not len(reference):
        return {"d_plus": math.nan, "d_minus": math.nan, "p_value": math.nan}
    better, worse = (
        ks_2samp(losses, reference, side, method="asymp") for side in ("greater", "less")
    )
    return {
        "d_plus": float(better.statistic),
        "d_minus": float(worse.statistic),
        "p_value": float(better.pvalue),
    }


def _run(trial: Trial, method: Method, volunteers: Volunteers) -> tuple[StudyEngine, Emulation]:
    spec, constant = trial.spec, None
    if method.constant_limit:
        constant = ConstantLength(
            mean_flops(spec, trial.application), method.constant_limit, trial.max_deadline
        )
    fleet = EmulatedFleet(spec, trial.application, Project(volunteers, Settings(), trial.seed))
    policy, seed = CAMPAIGN_POLICIES[method.policy], trial.seed + method.seed_offset
    study = StudyEngine(spec, policy, seed, load_forecasts(spec, fleet.load), constant=constant)
    plan = Plan(
        unsent=method.unsent or None,
        max_deadline=trial.max_deadline,
        hold_back_long_jobs=not method.send_every_job,
    )
    return study, emulate(study, fleet, trial.seconds, plan, tick=trial.tick)


def _recommended_goal(trial: Trial, study: StudyEngine) -> float:
    try:
        return true_goal(study.spec, trial.application, study.best().params)
    except NoBestError:
        return math.nan


def _finite_mean(losses: Floats) -> float:
    usable = losses[np.abs(losses) < INFEASIBLE]
    return float(usable.mean()) if len(usable) else math.nan


def _percentiles(ordered: Floats) -> Floats:
    if not len(ordered):
        return np.full(len(PERCENTILES), np.nan)
    return ordered[(PERCENTILES / 100 * len(ordered)).astype(np.int64)]
