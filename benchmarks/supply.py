"""CPU_t against fixed queues, on fleets of every size with no setting changed."""

import argparse
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np

from benchmarks import resuming
from emulator.application import load_application
from emulator.campaign_file import read_campaign
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet
from emulator.hosts import published_hosts, read_hosts
from emulator.project import Project
from emulator.state import Settings
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.loop.plan import Plan

EXAMPLE = Path(str(resources.files("specs") / "examples" / "campaign"))
SPEC = read_campaign(EXAMPLE / "campaign.toml").spec("p1p2p3p4", "convergence", EXAMPLE)


def run(count: int, unsent: int | None, seed: int, arguments: argparse.Namespace) -> list[float]:
    kinds = read_hosts(arguments.hosts) if arguments.hosts else published_hosts()
    seconds = 3600 * arguments.hours
    project = Project(Population(count, kinds).draw(seconds, seed), Settings(), seed)
    fleet = EmulatedFleet(SPEC, load_application(SPEC), project)
    plan = Plan(unsent=unsent, max_deadline=3600 * arguments.max_deadline)
    result = emulate(StudyEngine(SPEC, "koe", seed), fleet, seconds, plan, tick=arguments.tick)
    return [result.starved_share, result.queue_hours, result.totals.useful_cpu_hours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, help=resuming.HELP)
    parser.add_argument("--hosts", type=Path, help="a host file; by default, the published fit")
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 1000, 10_000, 100_000])
    parser.add_argument("--hours", type=float, default=96)
    parser.add_argument("--tick", type=float, default=600)
    parser.add_argument("--max-deadline", type=float, default=np.inf, help="hours")
    parser.add_argument("--seeds", type=int, nargs="+", default=[11])
    parser.add_argument("--fixed", type=int, nargs="*", default=[500, 100_000])
    arguments = parser.parse_args()
    finished = resuming.Finished(arguments.results)
    common = [arguments.hosts, arguments.hours, arguments.tick, arguments.max_deadline]
    print("hosts, queue: requests with no work, hours of work queued, useful CPU hours")
    for count in arguments.counts:
        for unsent in (None, *arguments.fixed):
            results = [
                finished.figures(
                    [*common, count, unsent, seed], partial(run, count, unsent, seed, arguments)
                )
                for seed in arguments.seeds
            ]
            starved, queue, useful = np.mean(results, axis=0)
            print(
                f"{count}, {unsent or 'CPU_t'}: {starved:.1%}, {queue:.2f}, {useful:,.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
