"""A search in memory: ask it for jobs, and tell it what became of them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from generator.batches import Jobs, Outcomes, State, job_ids, named_matrix, parameter_matrix
from generator.engine import StudyEngine
from generator.model.best import Best
from generator.model.model import Prediction
from generator.policies import DEFAULT_POLICY
from kotree.tree import DEFAULT_MEMORY
from specs import InputError, Spec
from specs.arrays import Floats
from specs.spec import NO_CASE


class Study:
    """Chooses and sizes jobs for one spec. The same seed and the same calls give the same jobs.

    >>> from specs import parse_spec
    >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"), seed=1)
    >>> for _ in range(10):
    ...     jobs = study.ask(100)
    ...     study.tell(jobs.ids, (jobs.params - 7) ** 2)
    >>> round(study.best().params["x"], 1)
    7.0
    """

    def __init__(
        self,
        spec: Spec,
        policy: str = DEFAULT_POLICY,
        seed: int = 1,
        forecasts: Mapping[str, Callable[[Jobs], Floats]] | None = None,
        *,
        sampler: str | None = None,
        max_bytes: int = DEFAULT_MEMORY,
    ) -> None:
        self._arguments = {"spec": spec, "policy": policy, "sampler": sampler, "seed": seed}
        self._engine = StudyEngine(
            spec, policy, seed, forecasts, sampler=sampler, max_bytes=max_bytes
        )

    @property
    def spec(self) -> Spec:
        return self._engine.spec

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        """`n` new jobs, none expected to be longer than `max_flops` if such jobs can be found.

        There are fewer only when a finite space is used up and repeats gave identical results.
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"cannot ask for {n} jobs; give an integer from 0 up")
        if max_flops is not None and not max_flops > 0:
            raise InputError(f"max_flops must be above 0, not {max_flops}")
        return self._engine.ask(n, max_flops)

    def tell(
        self,
        ids: ArrayLike,
        metrics: ArrayLike,
        *,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        host: ArrayLike | None = None,
        host_speed: ArrayLike | None = None,
    ) -> None:
        """Results, with the declared metrics in spec order. NaN or infinity makes a failure."""
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        self._report(
            ids,
            State.SUCCEEDED,
            metrics=named_matrix(metrics, np.size(ids), self.spec.metric_names, "metrics"),
            cpu_time=cpu_time,
            elapsed=elapsed,
            hosts=host,
            host_speeds=host_speed,
        )

    def fail(
        self,
        ids: ArrayLike,
        *,
        host: ArrayLike | None = None,
        at_least_flops: ArrayLike | None = None,
    ) -> None:
        """These jobs crashed, or were stopped after `at_least_flops`."""
        self._report(ids, State.FAILED, hosts=host, at_least_flops=at_least_flops)

    def abandon(self, ids: ArrayLike) -> None:
        """These jobs were lost, which says nothing of their parameters."""
        self._report(ids, State.ABANDONED)

    def observe(
        self,
        params: ArrayLike,
        metrics: ArrayLike,
        *,
        cases: ArrayLike = NO_CASE,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
    ) -> None:
        """Results that we never asked for. Outside the ranges, they expand the tree."""
        params = parameter_matrix(params, self.spec.space)
        metrics = named_matrix(metrics, len(params), self.spec.metric_names, "metrics")
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        # Whatever is refused must be refused before the jobs are made.
        Outcomes.of(np.arange(len(params)), State.OPEN, 0, cpu_time=cpu_time, elapsed=elapsed)
        ids = self._engine.assign(params, cases).ids
        self.tell(ids, metrics, cpu_time=cpu_time, elapsed=elapsed)

    def predict(self, params: ArrayLike) -> Prediction:
        """Each declared metric, from the deepest cell with enough results."""
        return self._engine.model.predict(parameter_matrix(params, self.spec.space))

    def lengths(self, params: ArrayLike) -> tuple[Floats, Floats]:
        """The expected and the upper length of jobs at these points, in flops."""
        return self._engine.model.lengths(parameter_matrix(params, self.spec.space))

    def best(self) -> Best:
        """Raises `NoBestError` while no result keeps the constraints."""
        return self._engine.best()

    def _report(self, ids: ArrayLike, state: State, **known: ArrayLike | None) -> None:
        engine = self._engine
        outcomes = Outcomes.of(job_ids(ids), state, len(self.spec.metrics), **known)
        unknown = outcomes.ids[(outcomes.ids < 0) | (outcomes.ids >= engine.model.jobs.next_id)]
        if len(unknown):
            raise InputError(f"this study never made a job with the id {unknown[0]}")
        engine.learn(engine.model.screen(outcomes))

    def _check_measured(self, **given: ArrayLike | None) -> None:
        constrained = [r for constraint in self.spec.constraints for r in constraint.references]
        for name in {r.name for r in self.spec.goal.references + constrained} & given.keys():
            if given[name] is None and name not in self.spec.metric_names:
                raise InputError(f"the spec uses {name}, so pass {name}= with the results")


def arguments_of(study: Study) -> dict[str, Any]:
    """Those of its arguments that a store keeps."""
    return study._arguments


def engine_of(study: Study) -> StudyEngine:
    return study._engine
