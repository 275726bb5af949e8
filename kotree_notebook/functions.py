"""A Python function as a fleet, called in this process or in several others."""

import inspect
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from joblib.externals import loky

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, ManagedFleet
from generator.given import named_settings
from kotree_notebook.spaces import Choices, own_values
from specs import InputError, Spec
from specs.arrays import Ints
from specs.space import literal

Function = Callable[..., Any]
_function: Function  # in a worker, which gets it once, with all the data that it refers to


class _Call(NamedTuple):
    result: Any = None
    error: str = ""  # with its traceback
    cpu_time: float | None = None
    elapsed: float | None = None


class FunctionFleet(ManagedFleet):
    """Calls the function for each job: in this process, or with several `workers` in others.

    Each worker is a pool of its own, so that a crash is known to be one job's.
    """

    name = "function"

    def __init__(self, spec: Spec, choices: Choices, function: Function, workers: int) -> None:
        if spec.time_limit:
            raise InputError("a Python function cannot be stopped, so leave out @time_limit")
        self._spec, self._choices, self._function, self._workers = spec, choices, function, workers
        self._extras = _further_arguments(spec, function)
        self.units, self.first_error = {}, ""
        self._waiting: deque[tuple[int, dict[str, Any]]] = deque()
        self._running: dict[int, tuple[Future[_Call], Any]] = {}
        self._idle_pools: list[Any] = []
        self._outcomes: dict[int, Outcomes] = {}
        self._news = threading.Event()

    def close(self) -> None:
        for pool in (*self._idle_pools, *(pool for _, pool in self._running.values())):
            pool.shutdown(kill_workers=True)

    def submit(self, jobs: Jobs) -> None:
        self._waiting += zip(jobs.ids.tolist(), self._arguments(jobs), strict=True)

    def collect(self) -> Outcomes:
        for job, (future, pool) in list(self._running.items()):
            if not future.done():
                continue
            del self._running[job]
            if isinstance(future.exception(), loky.process_executor.TerminatedWorkerError):
                pool.shutdown()
                self._settle(job, _Call(error="its process died, perhaps for lack of memory"))
            else:
                self._idle_pools.append(pool)
                self._settle(job, future.result())
        nothing = Outcomes.of([], State.OPEN, len(self._spec.metrics))
        return Outcomes.join([nothing, *self._outcomes.values()])

    def acknowledge(self, ids: Ints) -> None:
        for job in ids.tolist():
            del self._outcomes[job]

    def records(self, since: float) -> Records:
        return Records(queue=Queue(len(self._waiting), 0.0))

    def conditions(self) -> Conditions:
        return Conditions(capacity=self._workers)

    def wait(self, seconds: float) -> None:
        """Starts the waiting jobs, and waits for one to end. One worker runs a job right here."""
        if self._workers == 1 and self._waiting:
            job, arguments = self._waiting.popleft()
            self._settle(job, _timed(self._function, arguments))
            return
        while self._waiting and len(self._running) < self._workers:
            job, arguments = self._waiting.popleft()
            pool = self._idle_pools.pop() if self._idle_pools else self._new_pool()
            self._running[job] = (future := pool.submit(_call_in_worker, arguments)), pool
            future.add_done_callback(lambda _: self._news.set())
        self._news.wait(seconds)
        self._news.clear()

    def _new_pool(self) -> Any:
        """One worker, with its share of the threads. NumPy would otherwise take every core."""
        threads = os.environ.get("OMP_NUM_THREADS", str(max(loky.cpu_count() // self._workers, 1)))
        return loky.ProcessPoolExecutor(
            1, initializer=_install, initargs=(self._function,), env={"OMP_NUM_THREADS": threads}
        )

    def _arguments(self, jobs: Jobs) -> Iterator[dict[str, Any]]:
        spec = self._spec
        others = spec.job_values(jobs.params, jobs.cases, jobs.seeds, self._extras)
        for setting, values in zip(named_settings(spec, jobs.params), others, strict=True):
            extras = {name: literal(str(values[name])) for name in self._extras}
            yield own_values(spec, self._choices, setting) | extras

    def _settle(self, job: int, call: _Call) -> None:
        times = {"cpu_time": call.cpu_time, "elapsed": call.elapsed}
        outcome = Outcomes.of([job], State.SUCCEEDED, len(self._spec.metrics), **times)
        if call.error:
            self.first_error = self.first_error or call.error
            outcome.mark(0, State.FAILED, call.error.strip().rpartition("\n")[2])
        else:
            outcome.metrics[0] = _metrics(self._spec, call.result)
        self._outcomes[job] = outcome


def _further_arguments(spec: Spec, function: Function) -> set[str]:
    """Those of `seed`, the `@let`s and the case columns that the function names."""
    signature = inspect.signature(function)
    offered = {"seed", *spec.lets, *(spec.cases.table.columns if spec.cases else ())}
    extras = (offered & signature.parameters.keys()) - set(spec.space.names)
    try:
        signature.bind(**dict.fromkeys([*spec.space.names, *extras]))
    except TypeError as error:
        names = ", ".join(spec.space.names)
        raise InputError(f"the function must take {names} by name: {error}") from None
    return extras


def _metrics(spec: Spec, result: Any) -> list[float]:
    names = [metric.name for metric in spec.reported_metrics]
    try:
        listed = [result[name] for name in names] if isinstance(result, Mapping) else result
        values = dict(zip(names, map(float, np.ravel(listed) if names else ()), strict=True))
    except (KeyError, TypeError, ValueError):
        wanted = (
            f"a number for {names[0]}" if len(names) == 1 else f"a dict with {', '.join(names)}"
        )
        raise InputError(f"the function must return {wanted}, not {result!r:.200}") from None
    return [values.get(name, np.nan) for name in spec.metric_names]


def _timed(function: Function, arguments: dict[str, Any]) -> _Call:
    cpu, clock, result, error = _cpu_time(), time.perf_counter(), None, ""
    try:
        result = function(**arguments)
    except Exception:  # noqa: BLE001
        error = traceback.format_exc()
    return _Call(result, error, _cpu_time() - cpu, time.perf_counter() - clock)


def _cpu_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _install(function: Function) -> None:
    global _function
    _function = function


def _call_in_worker(arguments: dict[str, Any]) -> _Call:
    return _timed(_function, arguments)
