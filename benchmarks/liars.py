"""What lying hosts do to a search at quorum 1, with and without checks, in the same time."""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks import resuming
from benchmarks.supply import EXAMPLE
from emulator.application import load_application
from emulator.campaign_file import read_campaign
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet
from emulator.hosts import published_hosts, read_hosts
from emulator.project import Project
from emulator.state import Settings
from emulator.truth import true_goal
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.loop.plan import Plan
from generator.store.writer import NO_STORE, Store, StudyWriter
from specs import Spec, parse_spec

CAMPAIGN = read_campaign(EXAMPLE / "campaign.toml")
# Rosenbrock's valley, without noise. Its minimum is 1, so that a lie always has a size.
VALLEY = "\n".join(
    [
        *(f"@parameter x{index} real [-2 2]" for index in range(6)),
        "@metric error\n@goal error\n@model\n$time=3600*4*lognormal(0, 0.2); $error=1;",
        *(f"$error=100*($x{i + 1}-$x{i}**2)**2 + (1-$x{i})**2;" for i in range(5)),
    ]
)
SPECS = {goal: CAMPAIGN.spec("p1p2p3p4", goal, EXAMPLE) for goal in CAMPAIGN.goals}
SPECS["valley"] = parse_spec(VALLEY)
ARMS = {
    "no liars, no checks": (0.0, False),
    "no liars, checks": (0.0, True),
    "liars, no checks": (0.05, False),
    "liars, checks": (0.05, True),
}


def run(spec: Spec, arm: str, seed: int, arguments: argparse.Namespace) -> dict[str, float]:
    liars, confirm = ARMS[arm]
    kinds = read_hosts(arguments.hosts) if arguments.hosts else published_hosts()
    seconds, application = 3600 * arguments.hours, load_application(spec)
    volunteers = Population(arguments.host_count, kinds, liars=liars).draw(seconds, seed)
    fleet = EmulatedFleet(spec, application, Project(volunteers, Settings(), seed))
    study = StudyEngine(spec, arguments.policy, seed)
    with ExitStack() as stack:
        store: Store = NO_STORE
        if liars and confirm:
            address = f"{stack.enter_context(tempfile.TemporaryDirectory())}/kotree.db"
            store = stack.enter_context(StudyWriter.claim(address, spec, seed=seed))
        plan = Plan(max_deadline=3 * 86400, confirm=confirm)
        result = emulate(study, fleet, seconds, plan, store=store, tick=1800)
    trust, totals = result.trust, result.totals
    return {
        "true goal": true_goal(spec, application, study.best().params),
        "CPU on checks": trust.check_cpu_hours / totals.useful_cpu_hours,
        "jobs not learned": 1 - study.model.evidence.count / totals.validated_jobs,
        "liars doubted": trust.doubted_liars / max(trust.liars, 1),
        "honest doubted": trust.doubted_honest_hosts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help=resuming.HELP)
    parser.add_argument("--hosts", type=Path, help="a host file; by default, the published fit")
    parser.add_argument("--host-count", type=int, default=2000)
    parser.add_argument("--hours", type=float, default=168)
    parser.add_argument("--policy", default="auto")
    parser.add_argument("--specs", nargs="+", choices=SPECS, default=list(SPECS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23, 24, 25])
    arguments = parser.parse_args()
    finished, rows = resuming.Finished(arguments.results), []
    common = [arguments.hosts, arguments.host_count, arguments.hours, arguments.policy]
    for seed, name, arm in product(arguments.seeds, arguments.specs, ARMS):
        job = partial(run, SPECS[name], arm, seed, arguments)
        rows.append({"spec": name, "arm": arm} | finished.figures([*common, name, arm, seed], job))
    groups = pd.DataFrame(rows).groupby(["spec", "arm"], sort=False)
    table = groups.mean().join(groups["true goal"].agg(["min", "max"]))
    print(table.to_string(float_format="{:.5g}".format))


if __name__ == "__main__":
    main()
