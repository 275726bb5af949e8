"""One workload on a real BOINC server with real clients, and on the emulator.

It needs a test project with a validator for the app `nap`, whose program waits for the seconds in
its one argument (not counting time suspended) and writes `time=<seconds>` to its output. Five
clients must be attached with the cores below, no work buffer, `leave_apps_in_memory` and
`--skip_cpu_benchmarks`, so that each reports 1e9 flops a second.

Jobs take 20 to 240 seconds and have a 7-minute deadline. Two of the clients go away for a while,
and most time-outs fall on them, both for real and in the emulator. The emulator leaves out
transfers and start-up, which weigh on jobs this short. Back-off and day-long buffers are not
tested, and neither is the scaling of CPU time by a host's speed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from assessment import Records
from boinc_bridge.project import Project as RealProject
from boinc_bridge.records import read_project
from emulator.application import load_application
from emulator.availability import Sessions
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import Settings
from emulator.volunteers import Volunteers
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.reader import StudyReader
from generator.views.status import read_status
from specs import parse_spec

SPEC = """@application nap
@parameter seconds integer [20 240] log
    $time=$seconds;
@parameter unused real [0 1]
@metric time
@command nap {seconds}
@goal time
@predict 90 seconds
@reference_speed 1e9
"""
SECONDS, DEADLINE, UNSENT, TICK = 1800, 420, 40, 10
CORES = [4, 2, 1, 4, 2]
# The first three are always on. The fourth is away past the deadline, and the fifth twice.
OFF = {3: [(400, 900)], 4: [(200, 500), (900, 1500)]}


def figures(records: Records, start: float, validated: int) -> list[float]:
    """Jobs validated, copies sent, time-outs, and those in each third of the run."""
    sent = records.sent.sent <= start + SECONDS
    thirds = np.histogram(records.timeouts.deadlines - start, 3, (0, SECONDS))[0]
    return [validated, sent.sum(), thirds.sum(), *thirds]


def emulated(seed: int) -> list[float]:
    rows = []
    for host in range(len(CORES)):
        edges = [0, *np.ravel(OFF.get(host, [])), 2 * SECONDS]
        rows += [(host, start, end) for start, end in np.reshape(edges, (-1, 2))]
    hosts, starts, ends = np.array(rows, dtype=np.float64).T
    ones, zeros = np.ones(len(CORES)), np.zeros(len(CORES), np.int64)
    sessions = Sessions(hosts.astype(np.int64), starts, ends)
    volunteers = Volunteers(1e9 * ones, np.array(CORES), ones, 0 * ones, zeros, sessions, zeros)
    spec = parse_spec(SPEC)
    settings = Settings(jobs_per_request=4, min_buffer=0, extra_buffer=0, attach_seconds=TICK)
    fleet = EmulatedFleet(spec, load_application(spec), Project(volunteers, settings, seed))
    seen: list[Records] = []
    hand_over = fleet.records
    fleet.records = lambda since: seen.append(hand_over(since)) or seen[-1]
    loop = Loop(StudyEngine(spec, "rnd", seed), fleet, Plan(unsent=UNSENT, max_deadline=DEADLINE))
    while loop.tick() and fleet.now() < SECONDS:
        fleet.advance(TICK)
    logs = (
        type(logs[0]).join(logs)
        for logs in zip(*((r.requests, r.sent, r.returned, r.timeouts) for r in seen), strict=True)
    )
    return figures(Records(*logs), 0, fleet.totals().validated_jobs)


def real(project: Path, clients: list[Path], ports: list[int]) -> list[float]:
    def switch(host: int, mode: str) -> None:
        for what in ("--set_run_mode", "--set_network_mode"):
            command = ["boinccmd", "--host", f"127.0.0.1:{ports[host]}", what, mode]
            subprocess.run(command, cwd=clients[host], check=True)

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "nap.kotree").write_text(SPEC)
        kotree = [sys.executable, "-m", "kotree_cli"]
        options = [
            "--policy",
            "rnd",
            "--unsent",
            str(UNSENT),
            "--max-deadline",
            str(DEADLINE / 3600),
        ]
        daemon = [*kotree, "daemon", "nap.kotree", "--project", str(project), *options]
        subprocess.run([*daemon, "--once"], cwd=scratch, check=True)
        with subprocess.Popen(daemon, cwd=scratch, stderr=subprocess.DEVNULL) as process:
            time.sleep(20)  # for the transitioner and the feeder
            start = time.time()
            events = [(0, host, "always") for host in range(len(CORES))]
            for host, periods in OFF.items():
                events += [
                    e for off, on in periods for e in ((off, host, "never"), (on, host, "always"))
                ]
            for at, host, mode in [
                *sorted(events),
                *((SECONDS, h, "never") for h in range(len(CORES))),
            ]:
                time.sleep(max(start + at - time.time(), 0))
                switch(host, mode)
            time.sleep(30)  # for the validator and the daemon
            process.terminate()
        with StudyReader.open(f"{scratch}/kotree.db") as stored:
            validated = read_status(stored).succeeded
    return figures(read_project(RealProject(project), "nap", start - 1, 1e9), start, validated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, help="without it, only the emulator runs")
    parser.add_argument("--clients", type=Path, nargs=len(CORES), help="their data directories")
    parser.add_argument("--ports", type=int, nargs=len(CORES), help="their GUI RPC ports")
    arguments = parser.parse_args()
    print("validated, sent, timed out, and timed out in each third")
    if arguments.project:
        print(
            "real server:", *real(arguments.project, arguments.clients, arguments.ports), flush=True
        )
    runs = np.array([emulated(seed) for seed in range(1, 21)], dtype=np.float64)
    print("emulator, the same jobs:", *runs[0].astype(int))
    print(
        "emulator, 20 seeds:",
        *(f"{m:.1f}±{s:.1f}" for m, s in zip(runs.mean(0), runs.std(0), strict=True)),
    )


if __name__ == "__main__":
    main()
