"""The same workload on a real BOINC server with real clients, and on the emulator.

It needs a new test project with <debug_send> and a trivial validator for the app `nap`, whose
output template has <report_immediately/>. The program runs under the wrapper. It waits for the
seconds in its first argument, not counting time suspended, and exits with its second. Three
clients must be attached, with the cores below, 4 GFLOPS a core and their default preferences.
Run each workload on a project of its own, and on a machine with time to spare: clients back off if
the first jobs are not ready within HEAD_START. The daemon takes no part.
"""

import argparse
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from assessment import Records
from boinc_bridge.project import Project as RealProject
from boinc_bridge.records import read_project
from emulator.application import Runs
from emulator.availability import Sessions
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import Settings
from emulator.volunteers import Volunteers
from generator.engine import StudyEngine
from generator.lengths.sizing import ConstantLength
from specs import parse_spec
from specs.arrays import Bools, Ints

SECONDS, SPEED, CORES, LIMIT = 900, 4e9, [1, 2, 4], 100
HEAD_START = 20  # for the transitioner and the feeder, before the clients call
STARTS = [0, 6, 12]  # so that one client's first request does not empty the feeder for the next
SPEC = parse_spec(f"@parameter x real [0 1]\n@metric m\n@goal m\n@reference_speed {SPEED}")
SETTINGS = Settings(attach_seconds=5, grace=0)
FIGURES = ("returned", "sent", "timed out", "requests", "without work", "median turnaround")


class Workload(NamedTuple):
    shortest: int  # seconds
    longest: int
    deadline: int
    jobs: int  # in each batch
    period: int = SECONDS  # between batches
    crashing: float = 0  # the share of jobs
    away: tuple[int, ...] = ()  # when the last client leaves, and when it comes back

    def batch(self, number: int) -> tuple[Ints, Bools]:
        """Each job's seconds, and whether it then crashes."""
        rng = np.random.default_rng(number)
        seconds = rng.integers(self.shortest, self.longest + 1, self.jobs)
        return seconds, rng.random(self.jobs) < self.crashing

    @property
    def estimate(self) -> float:
        return (self.shortest + self.longest) / 2 * SPEED


WORKLOADS = {
    "buffers": Workload(40, 160, 2 * 86400, 5000),
    "deadlines": Workload(20, 100, 420, 1000, away=(200, 700)),
    "crashes": Workload(10, 50, 420, 1000, crashing=0.1),
    "short": Workload(1, 5, 120, 3000),
    "scarce": Workload(20, 40, 420, 6, period=60),
}


def figures(records: Records, start: float) -> list[float]:
    end, requests, returned = start + SECONDS, records.requests, records.returned
    asked = (requests.times >= start) & (requests.times <= end) & (requests.requested_flops > 0)
    returned = returned[returned.collected <= end]
    return [
        len(returned),
        np.sum(records.sent.sent <= end),
        np.sum(records.timeouts.deadlines <= end),
        asked.sum(),
        np.sum(asked & (requests.assigned_jobs == 0)),
        float(np.median(returned.collected - returned.sent)),
    ]


def emulated(workload: Workload, seed: int) -> list[float]:
    last = np.reshape([STARTS[-1], *workload.away, np.inf], (-1, 2))
    periods = HEAD_START + np.vstack([*((at, np.inf) for at in STARTS[:-1]), last])
    hosts = np.minimum(np.arange(len(periods)), len(CORES) - 1)
    ones, zeros = np.ones(len(CORES)), np.zeros(len(CORES), np.int64)
    sessions = Sessions(hosts, *periods.T)
    volunteers = Volunteers(SPEED * ones, np.array(CORES), ones, 0 * ones, zeros, sessions, zeros)
    batches = map(workload.batch, range(SECONDS))

    def next_batch(*_: object) -> Runs:
        seconds, crashes = next(batches)
        # An emulated crash comes halfway on average, and these come at the end.
        return Runs(seconds * (1.0 + crashes), np.zeros((workload.jobs, 1)), crashes)

    fleet = EmulatedFleet(SPEC, next_batch, Project(volunteers, SETTINGS, seed))
    sizes = ConstantLength(workload.estimate, LIMIT, workload.deadline)
    study = StudyEngine(SPEC, "rnd", constant=sizes)
    for _ in range(0, SECONDS, workload.period):
        fleet.submit(study.ask(workload.jobs))
        fleet.advance(workload.period)
    fleet.advance(HEAD_START)
    return figures(fleet.records(0), HEAD_START)


def real(workload: Workload, project: Path, clients: list[Path], ports: list[int]) -> list[float]:
    def tell(client: int, *words: str) -> None:
        command = ["boinccmd", "--host", f"127.0.0.1:{ports[client]}", *words]
        subprocess.run(command, cwd=clients[client], check=True)

    def switch(client: int, mode: str) -> None:
        tell(client, "--set_run_mode", mode)
        tell(client, "--set_network_mode", mode)

    def begin(client: int) -> None:
        switch(client, "always")
        # It may have backed off before there was any work.
        tell(client, "--project", RealProject(project).setting("master_url"), "update")

    def create(number: int) -> None:
        options = {
            "appname": "nap",
            "rsc_fpops_est": workload.estimate,
            "rsc_fpops_bound": LIMIT * workload.estimate,
            "rsc_memory_bound": 1e7,
            "rsc_disk_bound": 1e7,
            "delay_bound": workload.deadline,
            "max_error_results": Settings.max_errors,
            "max_total_results": 1 + Settings.spare_copies,
            "max_success_results": 1 + Settings.spare_successes,
        }
        lines = "".join(
            f"--wu_name nap_{number}_{row} "
            f"--command_line '--passthrough_child {seconds} {int(crashes)}'\n"
            for row, (seconds, crashes) in enumerate(zip(*workload.batch(number), strict=True))
        )
        words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        command = ["bin/create_work", *words, "--stdin"]
        subprocess.run(command, cwd=project, input=lines, text=True, check=True)

    everyone = range(len(CORES))
    events = [(-HEAD_START, switch, client, "never") for client in everyone]
    for number, at in enumerate(range(0, SECONDS, workload.period)):
        events.append((at - HEAD_START, create, number))
    events += [(at, begin, client) for client, at in enumerate(STARTS)]
    for at, mode in zip(workload.away, ("never", "always"), strict=False):
        events.append((at, switch, everyone[-1], mode))
    events += [(SECONDS, switch, client, "never") for client in everyone]
    start = time.time() + HEAD_START
    for at, action, *arguments in sorted(events, key=lambda event: event[0]):
        time.sleep(max(start + at - time.time(), 0))
        action(*arguments)
    time.sleep(HEAD_START)
    return figures(read_project(RealProject(project), "nap", start - 1, SPEED), start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--project", type=Path, help="without it, only the emulator runs")
    parser.add_argument("--clients", type=Path, nargs=len(CORES), help="their data directories")
    parser.add_argument("--ports", type=int, nargs=len(CORES), help="their GUI RPC ports")
    arguments = parser.parse_args()
    workload = WORKLOADS[arguments.workload]
    print(", ".join(FIGURES))
    if arguments.project:
        found = real(workload, arguments.project, arguments.clients, arguments.ports)
        print("real server:", ", ".join(f"{figure:.0f}" for figure in found), flush=True)
    runs = np.array([emulated(workload, seed) for seed in range(1, 41)], dtype=np.float64)
    spreads = zip(runs.mean(axis=0), runs.std(axis=0), strict=True)
    print("emulator, 40 seeds:", ", ".join(f"{mean:.0f} ± {std:.0f}" for mean, std in spreads))


if __name__ == "__main__":
    main()
