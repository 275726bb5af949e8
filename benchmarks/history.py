"""A tick, a restart and a replay with ten million stored results, against a hundred thousand.

The loop runs on SQLite with 4 parameters and checks on. A restart is timed from the snapshot to the
end of its first tick. It may have to replay up to 200,000 outcomes.
"""

import argparse
import logging
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from assessment import Queue, Records
from generator import Conditions, Fleet, Jobs, Outcomes, State
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from generator.views.status import read_problems
from specs import parse_spec
from specs.arrays import Ints

SPEC = parse_spec(
    "".join(f"@parameter x{index} real [-5 5]\n" for index in range(4))
    + "@metric error\n@metric size\n@goal error"
)
SMALL, HOSTS, TICK, FILLING_TICK = 100_000, 10_000, 1000, 20_000


class InstantFleet(Fleet):
    """Returns every job at the next tick. One in twenty is lost, and one in twenty crashes."""

    name = "instant"

    def __init__(self) -> None:
        self._done = Outcomes.of([], State.OPEN, 2)
        self._rng = np.random.default_rng(0)

    def submit(self, jobs: Jobs) -> None:
        x = jobs.params
        error = (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=1) + jobs.seeds % 1000 / 1000
        hosts = self._rng.integers(HOSTS, size=len(jobs))
        known = {"cpu_time": 3600 * (6 + x[:, 0]), "hosts": hosts, "users": hosts}
        outcomes = Outcomes.of(
            jobs.ids, State.SUCCEEDED, 2, metrics=np.column_stack([error, x[:, 1]]), **known
        )
        outcomes.mark(jobs.ids % 20 == 0, State.ABANDONED, "lost")
        outcomes.mark(jobs.seeds % 20 == 0, State.FAILED, "crashed")
        self._done = Outcomes.join([self._done, outcomes])

    def collect(self) -> Outcomes:
        return self._done

    def acknowledge(self, ids: Ints) -> None:
        self._done = self._done[~np.isin(self._done.ids, ids)]

    def records(self, since: float) -> Records:
        return Records(queue=Queue(0, 0.0))

    def conditions(self) -> Conditions:
        return Conditions(several_users=True)


def start(store: StudyWriter, tick: int) -> Loop:
    return Loop(
        store.load(), InstantFleet(), Plan(unsent=tick, confirm=True, auto_pause=True), store
    )


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fill(path: str, results: int) -> str:
    """Goes on from where an earlier run stopped."""
    with StudyWriter.claim(path, SPEC) as store:
        study, peaks = store.load(), {}
        plan = Plan(unsent=min(FILLING_TICK, results // 5), confirm=True)
        loop = Loop(study, InstantFleet(), plan, store)
        while study.model.evidence.count < results:
            loop.tick()
            peaks[study.model.evidence.count * 10 // results] = peak_megabytes()
    return f"peak MB after each tenth: {' '.join(f'{peak:.0f}' for peak in peaks.values())}"


def restart(path: str) -> str:
    started = time.perf_counter()
    with StudyWriter.claim(path, SPEC) as store:
        start(store, TICK).tick()
        restarted = time.perf_counter()
        read_problems(store)
        checked = time.perf_counter()
    return (
        f"restart and first tick {restarted - started:.1f} s, with {store.unsaved:,} outcomes "
        f"after the snapshot, in {peak_megabytes():.0f} MB; check {checked - restarted:.3f} s"
    )


def replay(path: str) -> str:
    with StudyWriter.claim(path, SPEC) as store:
        study, started = store.load(), time.perf_counter()
        store.reload(study)
    seconds = time.perf_counter() - started
    count = study.model.evidence.count
    return f"replay of {count:,} results {seconds:.0f} s, in {peak_megabytes():.0f} MB"


def ticks(small: str, large: str) -> str:
    """In turns, so that both meet the same load on the machine."""
    with StudyWriter.claim(small, SPEC) as one, StudyWriter.claim(large, SPEC) as other:
        loops, seconds = (start(one, TICK), start(other, TICK)), np.zeros((20, 2))
        for turn, index in np.ndindex(seconds.shape):
            started = time.perf_counter()
            loops[index].tick()
            seconds[turn, index] = time.perf_counter() - started
    few, many = 1000 * np.median(seconds, axis=0)
    return f"a tick of {TICK} jobs: {few:.0f} ms and {many:.0f} ms, {many / few:.2f} times as long"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for two SQLite files, of 4 GB together")
    parser.add_argument("--results", type=int, default=10_000_000)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    small, large = (str(arguments.directory / name) for name in ("small.db", "large.db"))
    steps = [(fill, small, SMALL), (fill, large, arguments.results)]
    steps += [(step, path) for step in (restart, replay) for path in (small, large)]
    # Each in a process of its own, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for step, path, *rest in [*steps, (ticks, small, large)]:
            print(f"{Path(path).name}: {pool.submit(step, path, *rest).result()}", flush=True)


if __name__ == "__main__":
    main()
