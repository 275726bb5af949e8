"""A few jobs out at a time, and the methods that are made for that."""

import contextlib
import heapq
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from benchmarks.rivals import AUTO, SLOW_RIVALS, Maker
from benchmarks.wide_fleet import Conditions, Problem
from specs import Spec
from specs.arrays import Floats, Ints

OUT = 4


class Trial(NamedTuple):
    problem: Problem
    stops: Sequence[int]  # the numbers of results at which it is scored
    seed: int
    noise: float = 0.0
    hours: float = np.nan  # the CPU time that each job reports


# Gives the true goal of its answer at each stop, or infinity if it has none.
Method = Callable[[Trial], list[float]]


def _true_goals(problem: Problem, points: Floats) -> Floats:
    values = np.reshape(problem.function(points), (len(points), -1))
    return np.where((values[:, 1:] <= 0).all(axis=1), values[:, 0], np.inf)


def _with_jobs_out(maker: Maker, trial: Trial) -> list[float]:
    """Latency is log-normal. The answer is the best result, unless there is noise or a limit."""
    problem, rng = trial.problem, np.random.default_rng([trial.seed, 7])
    conditions = Conditions(OUT, trial.noise, budget=max(trial.stops))
    searcher = maker(problem.spec, conditions, trial.seed)
    out: list[tuple[float, int, Floats]] = []
    now, least, goals = 0.0, np.inf, []
    for results in range(max(trial.stops)):
        for point in searcher.ask(OUT - len(out), results / max(trial.stops)):
            heapq.heappush(out, (now + rng.lognormal(), results + len(out), point[None]))
        now, job, point = heapq.heappop(out)
        values = np.array(problem.function(point))
        least = min(least, values.flat[0])
        values += trial.noise * rng.standard_normal()
        searcher.tell(np.array([job]), point, values, np.array([trial.hours]))
        if results + 1 in trial.stops and not (trial.noise or problem.limits):
            goals.append(float(least))
        elif results + 1 in trial.stops:
            answer = searcher.recommend()
            goals.append(np.inf if answer is None else _true_goals(problem, answer[None]).item())
            if answer is not None and goals[-1] == np.inf:
                raise ValueError(f"the answer {answer} breaks a limit")
    return goals


class Optuna:
    def __init__(self, sampler: str, spec: Spec, conditions: Conditions, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        exact = {"deterministic_objective": not conditions.noise} if sampler == "GPSampler" else {}
        chosen = getattr(optuna.samplers, sampler)(seed=seed, **exact)
        self._study, self._space = optuna.create_study(sampler=chosen), spec.space
        self._trials: list[optuna.Trial] = []

    def ask(self, count: int, share_of_run: float) -> Floats:
        rows = []
        for _ in range(count):
            self._trials.append(trial := self._study.ask())
            rows.append([trial.suggest_float(p.name, p.low, p.high) for p in self._space])
        return np.array(rows)

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        for job, (goal, *limits) in zip(ids, values.reshape(len(ids), -1).tolist(), strict=True):
            for index, value in enumerate(limits):
                self._trials[job].set_constraint(f"g{index}", value)
            self._study.tell(self._trials[job], goal)

    def abandon(self, ids: Ints) -> None:
        pass

    def recommend(self) -> Floats | None:
        with contextlib.suppress(ValueError):  # no result keeps the limits
            return self._space.row(self._study.best_params)
        return None


class _Spent(Exception):
    pass


def _one_at_a_time(minimize: Callable[..., object], trial: Trial) -> list[float]:
    """From the centre, and again from elsewhere whenever it ends. Its answer is its best result."""
    problem, rng = trial.problem, np.random.default_rng([trial.seed, 7])
    space, seen = problem.spec.space, dict[bytes, tuple[Floats, Floats]]()

    def values_at(unit: Floats) -> Floats:
        if (key := np.array(unit).tobytes()) not in seen:
            if len(seen) == max(trial.stops):
                raise _Spent
            point = space.from_unit(np.array([unit]))
            seen[key] = point, np.ravel(problem.function(point)) + trial.noise * rng.normal()
        return seen[key][1]

    with contextlib.suppress(_Spent):
        while True:
            start = rng.uniform(0.1, 0.9, len(space)) if seen else np.full(len(space), 0.5)
            minimize(values_at, start, trial)
    points, values = (np.vstack(column) for column in zip(*seen.values(), strict=True))
    losses = np.where((values[:, 1:] <= 0).all(axis=1), values[:, 0], np.inf)
    return _true_goals(problem, points[[losses[:stop].argmin() for stop in trial.stops]]).tolist()


def _cobyqa(values_at: Callable[[Floats], Floats], start: Floats, trial: Trial) -> None:
    # It ends within a tolerance of its limits, so they are drawn in by that much.
    limits = scipy.optimize.NonlinearConstraint(lambda x: values_at(x)[1:], -np.inf, -1e-7)
    scipy.optimize.minimize(
        lambda x: values_at(x)[0],
        start,
        method="COBYQA",
        bounds=[(0, 1)] * len(start),
        constraints=[limits] * bool(trial.problem.limits),
        options={"initial_tr_radius": 0.1, "final_tr_radius": 1e-8},
    )


def _lq_cma(values_at: Callable[[Floats], Floats], start: Floats, trial: Trial) -> None:
    import cma

    options = {"bounds": [0, 1], "seed": trial.seed, "verbose": -9}
    cma.fmin_lq_surr2(lambda x: values_at(x)[0], start, 0.2, options)


METHODS: dict[str, Method] = {
    "auto": partial(_with_jobs_out, AUTO["auto"]),
    "TPE": partial(_with_jobs_out, partial(Optuna, "TPESampler")),
    "GP": partial(_with_jobs_out, partial(Optuna, "GPSampler")),
    "NGOpt": partial(_with_jobs_out, SLOW_RIVALS["NGOpt"]),
    "lq-CMA-ES": partial(_one_at_a_time, _lq_cma),
    "COBYQA": partial(_one_at_a_time, _cobyqa),
}
