"""A search in memory: ask it for jobs, and tell it what became of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from generator import given
from generator.batches import (
    Jobs,
    Outcomes,
    Prediction,
    Settings,
    State,
    named_matrix,
    parameter_matrix,
    whole_numbers,
)
from generator.model.best import Best
from generator.model.revisions import rearranged
from generator.model.surrogate.sensitivity import importance
from kotree.tree import DEFAULT_MEMORY
from specs import InputError, Spec
from specs.arrays import Floats
from specs.spec import NO_CASE

if TYPE_CHECKING:
    from generator.engine import StudyEngine

Rows = ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
_MOST_ASKED = 10_000_000


class Study:
    """A search in memory: ask it for jobs, run them however you like, and tell it the results.

    The same seed and the same calls give the same jobs. In every array, parameters and metrics are
    in the spec's order, and a choice is its index. In place of such an array, you may give a list
    of dicts, with the values by name.

    Args:
        spec: What to vary, and what to aim for.
        policy: How jobs are chosen: `auto`, `koe`, `kom`, `rnd`, `san`, `san-slow` or `de`.
        seed: An integer from 0 to 2**63 - 1.
        forecasts: For the name of a `@forecast`, a function to use in place of its model file. It
            takes `Jobs`, and gives a value for each or one for all.
        sampler: For `koe` and `kom`, the only sampler to use: `top`, `uniform` or `chebyshev`.
        max_bytes: The most memory that its trees may take. Past that, they drop their emptiest
            cells.

    Raises:
        InputError: The policy or the sampler is unknown, or the seed is out of range.

    Examples:
        >>> from specs import parse_spec
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
        >>> for _ in range(10):
        ...     jobs = study.ask(100)
        ...     study.tell(jobs.ids, (jobs.params - 7) ** 2)
        >>> round(study.best().params["x"], 1)
        7.0
    """

    def __init__(
        self,
        spec: Spec,
        policy: str = "auto",
        seed: int = 1,
        forecasts: Mapping[str, Callable[[Jobs], Floats]] | None = None,
        *,
        sampler: str | None = None,
        max_bytes: int = DEFAULT_MEMORY,
    ) -> None:
        # Here, so that a command that only reads a summary does not load the search.
        from generator.engine import StudyEngine

        self._arguments = {"spec": spec, "policy": policy, "sampler": sampler, "seed": seed}
        self._engine = StudyEngine(
            spec, policy, seed, forecasts, sampler=sampler, max_bytes=max_bytes
        )

    @property
    def spec(self) -> Spec:
        """The `Spec` that it searches."""
        return self._engine.spec

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        """Makes new jobs, each with its parameters and its size. Earlier ones need not be back.

        Settings from `enqueue` come first, then the spec's default setting, then the policy's.

        Args:
            n: How many, up to 10,000,000.
            max_flops: No job of the policy's is expected to be longer than this, if such jobs can
                be found.

        Returns:
            `n` jobs. There are fewer when a finite space is used up and repeats gave identical
                results.

        Raises:
            InputError: `n` is out of range, or no parameters could be found that keep the
                constraints.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.ask(3).ids.tolist(), study.ask(2).ids.tolist()
            ([0, 1, 2], [3, 4])
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"cannot ask for {n} jobs; give an integer from 0 up")
        if n > _MOST_ASKED:
            raise InputError(f"cannot ask for {n:,} jobs at once; the limit is {_MOST_ASKED:,}")
        if max_flops is not None and not max_flops > 0:
            raise InputError(f"max_flops must be above 0, not {max_flops}")
        engine = self._engine
        if not engine.enqueued and not engine.defaults:
            return engine.ask(n, max_flops)
        enqueued = engine.enqueued.take(n)
        first = Settings.join([enqueued, engine.defaults.take(n - len(enqueued))])
        jobs = engine.assign(first.params, first.cases)
        return Jobs.join([jobs, engine.ask(n - len(jobs), max_flops)])

    def settings(self, jobs: Jobs) -> list[dict[str, Any]]:
        """Gives each job's parameters by name.

        Args:
            jobs: From `ask`.

        Returns:
            A dict for each. A choice is its own value, such as `4`, `None` or `"adam"`, and a flag
                is a bool. A parameter that is inactive and has no default is left out.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter n choice [4 8 all]\\n@metric y\\n@goal y"))
            >>> jobs = study.ask(1)
            >>> study.settings(jobs)
            [{'n': 8}]
            >>> study.tell(jobs.ids, [{"y": 0.5}])
        """
        named = given.named_settings(self.spec, jobs.params)
        return [self.spec.space.own_values(setting) for setting in named]

    def enqueue(
        self, settings: Iterable[Mapping[str, object]], *, cases: ArrayLike | None = None
    ) -> None:
        """Puts settings of your choosing ahead of the search. `ask` or `run_loop` gives each once.

        Args:
            settings: For each job, values by parameter. A choice is its word. A parameter that is
                left out takes its default.
            cases: The rows of `@cases` to run each setting on, counted from 0. By default these are
                the cases that the default setting runs on: all, or 30 of them.

        Raises:
            InputError: A name is unknown, a value is missing or outside its range, or a setting
                breaks a constraint. Nothing is added then.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.enqueue([{"x": 1.0}, {"x": 7.5}])
            >>> study.ask(3).params[:2].tolist()
            [[1.0], [7.5]]
        """
        listed = list(settings) if isinstance(settings, Iterable) else [settings]
        if isinstance(settings, Mapping) or not all(isinstance(s, Mapping) for s in listed):
            raise InputError("give the settings as a list of dicts, such as [{'x': 1.0}]")
        rows = None if cases is None else whole_numbers(cases, "cases")
        count = len(self.spec.cases or ())
        if rows is not None and (not len(rows) or rows.min() < 0 or rows.max() >= count):
            raise InputError(f"cases must be rows of the spec's {count} cases")
        params = given.named_values(self.spec.space, listed)
        self._engine.enqueued.add(given.given_settings(self._engine.model.goal, params, rows))

    def tell(
        self,
        ids: ArrayLike,
        metrics: Rows,
        *,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        host: ArrayLike | None = None,
        host_speed: ArrayLike | None = None,
    ) -> None:
        """Learns the results of any jobs, in any order.

        A result that is told twice counts once, and it replaces a failure or a loss. Each keyword
        takes a value for each job, or one for all.

        Args:
            ids: The jobs.
            metrics: A row for each job, with the declared metrics. A flat list will do for one
                metric or one job. NaN or infinity makes the job a failure.
            cpu_time: Seconds of CPU on the host. The lengths of jobs are learned from this.
            elapsed: Seconds by the clock.
            host: The id of the host, an integer from 0 up.
            host_speed: The host's flops a second. By default, the spec's reference speed.

        Raises:
            InputError: An id is unknown, an array has the wrong shape, or the spec uses
                `cpu_time` or `elapsed` and it is not given. Nothing is learned then.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.tell(study.ask(3).ids, [5.0, 2.0, 9.0], cpu_time=60)
            >>> study.best().observed_goal
            2.0
        """
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        self._report(
            ids,
            State.SUCCEEDED,
            metrics=self._metric_matrix(metrics, np.size(ids)),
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
        """Learns that jobs crashed or were stopped, which counts against their parameters.

        Args:
            ids: The jobs.
            host: The id of the host, for each job or for all.
            at_least_flops: For a job that was stopped at its limit, the flops that it had used.

        Raises:
            InputError: An id is unknown, or an array has the wrong length.
        """
        self._report(ids, State.FAILED, hosts=host, at_least_flops=at_least_flops)

    def abandon(self, ids: ArrayLike) -> None:
        """Gives up on jobs that were lost, which says nothing of their parameters.

        Args:
            ids: The jobs. A result that comes for one later still counts.

        Raises:
            InputError: An id is unknown.
        """
        self._report(ids, State.ABANDONED)

    def observe(
        self,
        params: Rows,
        metrics: Rows,
        *,
        cases: ArrayLike = NO_CASE,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
    ) -> None:
        """Learns results that it never asked for, such as those of an earlier experiment.

        Args:
            params: A row for each result. One outside the ranges is learned from, and is never
                recommended.
            metrics: A row for each result, as for `tell`.
            cases: Each one's row of `@cases`, counted from 0, or -1 for none.
            cpu_time: Seconds of CPU on the reference core.
            elapsed: Seconds by the clock.

        Raises:
            InputError: A value does not suit its parameter, or an array has the wrong shape.
                Nothing is learned then.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.observe([1, 7, 9], [36, 0, 4])
            >>> study.best().observed_params
            {'x': 7.0}
        """
        params = self._parameter_matrix(params)
        metrics = self._metric_matrix(metrics, len(params))
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        # Whatever is refused must be refused before the jobs are made.
        Outcomes.of(np.arange(len(params)), State.OPEN, 0, cpu_time=cpu_time, elapsed=elapsed)
        ids = self._engine.assign(params, cases).ids
        self.tell(ids, metrics, cpu_time=cpu_time, elapsed=elapsed)

    def predict(self, params: Rows) -> Prediction:
        """Predicts each declared metric, and the chance of failure.

        The first call after new results fits a model, which takes up to seconds for each metric.

        Args:
            params: A row for each point.

        Returns:
            The mean and the spread of a result there, and how far they can be trusted.

        Raises:
            InputError: A value does not suit its parameter, or the array has the wrong shape.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.observe(range(11), [(x - 7) ** 2 for x in range(11)])
            >>> study.predict([2.5, 9]).mean.round().tolist()
            [[20.0], [4.0]]
        """
        self._engine.objective.follow_forecasts()
        return self._engine.model.predict(self._parameter_matrix(params))

    def importance(self) -> dict[str, float]:
        """Estimates how much each parameter moves the goal, over the ranges that were tried.

        Returns:
            For each parameter, its total effect: the share of the goal's variance that it has a
                part in, alone or with others. What two do together counts for both, so the shares
                may add up to more than 1. All are NaN while the results show no clear effect.

        Examples:
            >>> from specs import parse_spec
            >>> lines = "@parameter x real [0 1]\\n@parameter y real [0 1]\\n@metric m\\n@goal m"
            >>> study = Study(parse_spec(lines))
            >>> jobs = study.ask(100)
            >>> study.tell(jobs.ids, jobs.params @ [3, 1])
            >>> {name: round(share, 1) for name, share in study.importance().items()}
            {'x': 0.9, 'y': 0.1}
        """
        self._engine.objective.follow_forecasts()
        return importance(self._engine.model.surrogate)

    def lengths(self, params: Rows) -> tuple[Floats, Floats]:
        """Predicts how long jobs would take.

        Args:
            params: A row for each point.

        Returns:
            expected: The mean length at each, in flops.
            upper: The length that 19 jobs in 20 stay under, in flops.

        Examples:
            >>> from specs import parse_spec
            >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
            >>> study.observe(range(10), range(10), cpu_time=60)
            >>> expected, upper = study.lengths([5])
            >>> round(expected[0] / study.spec.reference_speed)
            60
        """
        return self._engine.model.lengths(self._parameter_matrix(params))

    def best(self) -> Best:
        """Recommends a setting. With several goals, it is the knee of the front.

        Returns:
            The setting, and the goal that can be expected there.

        Raises:
            NoBestError: There is no result yet, or none that keeps the constraints.
        """
        return self._engine.best()

    def front(self) -> list[Best]:
        """Lists the settings that no other beats on every goal.

        Returns:
            At most 1,000 settings, from the best in the first goal to the worst. With one goal,
                there is only the best setting.

        Raises:
            NoBestError: There is no result yet, or none that keeps the constraints.

        Examples:
            >>> from specs import parse_spec
            >>> lines = "@parameter x real [0 9]\\n@metric a\\n@metric b\\n@goal a\\n@goal b"
            >>> study = Study(parse_spec(lines))
            >>> study.observe([1, 2, 3, 4], [[1, 9], [2, 2], [3, 3], [9, 1]])
            >>> [point.goals for point in study.front()]
            [(1.0, 9.0), (2.0, 2.0), (9.0, 1.0)]
            >>> study.best().params
            {'x': 2.0}
        """
        return self._engine.front()

    def _report(self, ids: ArrayLike, state: State, **known: ArrayLike | None) -> None:
        engine = self._engine
        outcomes = Outcomes.of(whole_numbers(ids, "ids"), state, len(self.spec.metrics), **known)
        unknown = outcomes.ids[(outcomes.ids < 0) | (outcomes.ids >= engine.model.jobs.next_id)]
        if len(unknown):
            raise InputError(f"this study never made a job with the id {unknown[0]}")
        engine.learn(engine.model.screen(outcomes))

    def _parameter_matrix(self, params: Rows) -> Floats:
        spec = self.spec
        if (named := _by_name(params)) is not None:
            params = given.filled_in(spec, given.named_values(spec.space, named))
        return parameter_matrix(cast(ArrayLike, params), spec)

    def _metric_matrix(self, given_rows: Rows, rows: int) -> Floats:
        """A column for each metric. Those for derived ones may be left out, and are not used."""
        names, reported = self.spec.metric_names, [m.name for m in self.spec.reported_metrics]
        metrics = cast(ArrayLike, given_rows)
        if (named := _by_name(given_rows)) is not None:
            for name in (name for result in named for name in reported if name not in result):
                raise InputError(f"a result has no value for {name}")
            metrics = [[result[name] for name in reported] for result in named]
        if len(reported) == len(names):
            return named_matrix(metrics, rows, names, "metrics")
        with suppress(InputError):
            return named_matrix(metrics, rows, names, "metrics")
        return rearranged(named_matrix(metrics, rows, (*reported,), "metrics"), reported, names)

    def _check_measured(self, **times: ArrayLike | None) -> None:
        for name in self.spec.needed_times:
            if times[name] is None:
                raise InputError(f"the spec uses {name}, so pass {name}= with the results")


def _by_name(rows: Any) -> list[Mapping[str, Any]] | None:
    """None for an array."""
    if isinstance(rows, Mapping):
        return [rows]
    is_list = isinstance(rows, list | tuple) and rows and all(isinstance(r, Mapping) for r in rows)
    return list(rows) if is_list else None


def arguments_of(study: Study) -> dict[str, Any]:
    """Those of its arguments that a store keeps."""
    return study._arguments


def engine_of(study: Study) -> "StudyEngine":
    return study._engine
