"""The event core against a plain SimPy model, and its cost from 10,000 to a million hosts.

The SimPy model has only a queue and hosts, which are always on. The ratio moves by a third between
machines. The cost of a result is the CPU time of a whole emulation of 36 hours.
"""

import argparse
import random
import resource
import statistics
import time
from collections.abc import Iterator

import numpy as np

from emulator.application import load_application
from emulator.availability import Sessions
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import UNIT, VALIDATED, Settings, Table
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.loop.plan import Plan
from specs import parse_spec

HOUR, DAY = 3600, 86400
SPEC = parse_spec(
    "@parameter x real [0 1]\n@parameter y real [0 1]\n@metric m\n@goal m\n"
    "@model\n$time=7200*lognormal(0, 0.2); $m=($x-0.3)**2+$y;"
)
# The simple workload: one-core hosts that are always on fetch a job, run it and report it.
HOSTS, SECONDS, MEAN_LENGTH = 2000, 7 * DAY, 2 * HOUR


class Counter:
    done = 0

    def take(self, log: Table) -> None:
        self.done += int(np.count_nonzero(log["kind"] == VALIDATED))


def core_rate() -> tuple[float, int]:
    always = Sessions(np.array([0]), np.array([0.0]), np.array([2.0 * SECONDS]))
    volunteers = Population(HOSTS, trace=always).draw(SECONDS, 1)
    volunteers.speeds[:] = SPEC.reference_speed
    settings = Settings(
        min_buffer=0, extra_buffer=0, jobs_per_request=1, client_pause=0, client_poll=0
    )
    project, counter = Project(volunteers, settings, 1), Counter()
    units = np.zeros(10_000, UNIT)
    units["owner"] = project.add_owner(counter, "app", reports_at_once=True)
    units["flops"] = units["estimate"] = MEAN_LENGTH * SPEC.reference_speed
    units["bound"], units["delay"] = 100 * units["flops"], SECONDS
    units["jobs"] = units["quorum"] = 1
    rng = np.random.default_rng(1)
    started = time.process_time()
    while project.now() < SECONDS:
        new = units[project.world.owners["queued_jobs"][0] :]
        new["true_flops"] = rng.exponential(MEAN_LENGTH * SPEC.reference_speed, len(new))
        project.create(new, {})
        project.advance(6 * HOUR)
    return counter.done / (time.process_time() - started), counter.done


def simpy_rate() -> tuple[float, int]:
    """Only a queue and hosts. It has no deadlines, buffers, quotas, validation or log."""
    import simpy

    environment, rng, done = simpy.Environment(), random.Random(1), []
    queue = simpy.Store(environment)

    def host() -> Iterator[simpy.Event]:
        while True:
            length = yield queue.get()
            yield environment.timeout(length)
            done.append((environment.now, length))

    # SimPy's store is a list taken from the front, so a short one is its best case.
    def feeder() -> Iterator[simpy.Event]:
        while True:
            while len(queue.items) < 500:
                queue.put(rng.expovariate(1 / MEAN_LENGTH))
            yield environment.timeout(600)

    started = time.process_time()
    environment.process(feeder())
    for _ in range(HOSTS):
        environment.process(host())
    environment.run(SECONDS)
    return len(done) / (time.process_time() - started), len(done)


def cost_per_result(hosts: int, hours: float, *, quiet: bool = False) -> float:
    """Microseconds of CPU, for everything: drawing the hosts, the core, the loop and `koe`."""
    started = time.process_time()
    volunteers = Population(hosts).draw(hours * HOUR, 1)
    fleet = EmulatedFleet(SPEC, load_application(SPEC), Project(volunteers, Settings(), 1))
    results = emulate(StudyEngine(SPEC, "koe"), fleet, hours * HOUR, Plan()).totals.validated_jobs
    cost = 1e6 * (time.process_time() - started) / results
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if not quiet:
        print(
            f"{hosts:,} hosts: {results:,} results at {cost:.1f} µs each; peak {peak:.1f} GB",
            flush=True,
        )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1_000_000)
    parser.add_argument("--hours", type=float, default=36)
    arguments = parser.parse_args()
    core_rate()  # compiles the kernels
    runs = [(*core_rate(), *simpy_rate()) for _ in range(7)]
    core, core_jobs, simpy, simpy_jobs = (
        statistics.median(column) for column in zip(*runs, strict=True)
    )
    print(
        f"core: {core:,.0f} jobs/s ({core_jobs:,} jobs); SimPy: {simpy:,.0f}/s ({simpy_jobs:,}); "
        f"{core / simpy:.0f} times"
    )
    if arguments.hosts:
        cost_per_result(1000, 12, quiet=True)  # loads the loop's kernels
        small = cost_per_result(10_000, arguments.hours)
        print(f"{cost_per_result(arguments.hosts, arguments.hours) / small:.2f} times")


if __name__ == "__main__":
    main()
