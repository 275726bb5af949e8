"""A power cap, and CPU_t sized ahead, on an emulated fleet most of which is off at night.

The models learn from the load of a week without either, on other hosts.
"""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from assessment.forecast.series.training import train
from benchmarks import resuming
from emulator.application import load_application
from emulator.emulation import Emulation, emulate
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import Settings
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.forecasts.loading import load_forecasts
from generator.loop.plan import Plan
from specs import parse_spec
from specs.arrays import Floats
from specs.tables import parse_table

SPEC = """
@parameter x real [0 1]
@metric error
@goal error
@model
    $time=3600*(1 + 3*$x)*lognormal(0, 0.2); $error=($x-0.5)**2;
"""
WEEK, TICKS_AN_HOUR, TRAINING_SEED = 7 * 86400, 6, 1000


def run(
    lines: str, hosts: int, seed: int, ahead_of: str | None = None
) -> tuple[EmulatedFleet, Emulation]:
    spec = parse_spec(lines + SPEC)
    volunteers = Population(hosts, daily_cycle=0.7).draw(WEEK, seed)
    fleet = EmulatedFleet(spec, load_application(spec), Project(volunteers, Settings(), seed))
    study = StudyEngine(spec, "rnd", seed, load_forecasts(spec, fleet.load))
    return fleet, emulate(study, fleet, WEEK, Plan(ahead_of=ahead_of))


def hourly_watts(fleet: EmulatedFleet) -> Floats:
    return fleet.load.columns()["watts"][1:].reshape(-1, TICKS_AN_HOUR).mean(axis=1)


def measure(
    directory: Path, hosts: int, seeds: list[int], shares: list[float], results: Path | None
) -> None:
    fleet, _ = run("", hosts, TRAINING_SEED)
    telemetry, usual = parse_table(fleet.load.csv(), "the load"), hourly_watts(fleet).mean()
    train(telemetry, kind="power", target="watts", method="ridge").model.save(directory / "power")
    cpu = train(telemetry, kind="cpu", target="busy", method="ridge", steps=12, daily=True)
    cpu.model.save(directory / "cpu")

    def report(seed: int) -> list[str]:
        (free_fleet, free), found = run("", hosts, seed), []
        for share in shares:
            cap = share * usual
            lines = f"@forecast watts {directory / 'power'}\n@constraint watts <= {cap}"
            watts = hourly_watts(run(lines, hosts, seed)[0])
            found.append(
                f"seed {seed}, cap {share:.0%} of the mean: held in {np.mean(watts <= cap):.1%} of "
                f"the hours ({np.mean(hourly_watts(free_fleet) <= cap):.0%} unthrottled); "
                f"mean {watts.mean() / cap:.0%} of it, peak {watts.max() / cap:.0%}"
            )
        _, ahead = run(f"@forecast busy {directory / 'cpu'}", hosts, seed, "busy")
        return [
            *found,
            f"seed {seed}, sized ahead: {ahead.starved_share:.2%} of requests without work and "
            f"{ahead.queue_hours:.2f} hours queued; otherwise {free.starved_share:.2%} and "
            f"{free.queue_hours:.2f}",
        ]

    finished = resuming.Finished(results)
    for seed in seeds:
        print(*finished.figures([hosts, shares, seed], partial(report, seed)), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-count", type=int, default=2000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--caps", type=float, nargs="+", default=[0.5, 0.8, 1.1])
    parser.add_argument("--results", type=Path, help=resuming.HELP)
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as directory:
        measure(
            Path(directory),
            arguments.host_count,
            arguments.seeds,
            arguments.caps,
            arguments.results,
        )


if __name__ == "__main__":
    main()
