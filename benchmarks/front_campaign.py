"""One study of time and error on the campaign's four blocks, beside the three with one goal.

Those have a week each. The front's study makes a third of their jobs in all, for which it has two.
Each figure is the true goal at the front's best setting for it, over that at the setting which its
own study recommends.
"""

import argparse
from importlib import resources
from pathlib import Path

import numpy as np

from emulator.application import load_application
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet
from emulator.hosts import read_hosts
from emulator.project import Project
from emulator.state import Settings
from emulator.truth import true_goals
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.loop.plan import Plan
from specs import parse_spec

HOSTS, HOURS = 12_470, 168
GOALS = {"time": [1, 0], "error": [0, 1], "time*error": [1, 1]}  # as powers of the two


def study(goals: list[str], population: Population, seed: int, jobs: int | None) -> StudyEngine:
    folder = resources.files("specs") / "examples" / "campaign"
    parts = [(folder / f"{name}.part").read_text() for name in ("p1", "p2", "p3", "p4", "common")]
    spec = parse_spec("\n".join([*parts, *(f"@goal {goal}" for goal in goals)]))
    seconds = 3600 * HOURS * (2 if jobs else 1)
    project = Project(population.draw(seconds, seed), Settings(), seed)
    engine, fleet = (
        StudyEngine(spec, seed=seed),
        EmulatedFleet(spec, load_application(spec, ()), project),
    )
    emulate(engine, fleet, seconds, Plan(jobs=jobs, max_deadline=3 * 86400))
    return engine


def compare(population: Population, seed: int) -> str:
    singles = [study([goal], population, seed, None) for goal in GOALS]
    total = sum(each.model.jobs.next_id for each in singles)
    both = study(["time", "error"], population, seed, total // 3)
    spec, front = both.spec, both.front()
    application, powers = load_application(spec, ()), np.array([*GOALS.values()])

    def truths(points: list) -> np.ndarray:
        each = np.array([true_goals(spec, application, point.params) for point in points])
        return np.prod(each[:, None] ** powers, axis=2)

    theirs, ours = truths([each.best() for each in singles]).diagonal(), truths(front)
    stated = np.prod(np.array([point.goals for point in front])[:, None] ** powers, axis=2)
    picked = ours[stated.argmin(axis=0), np.arange(len(GOALS))]
    return (
        f"seed {seed}: {len(front)} points from {both.model.jobs.next_id / total:.0%} of "
        f"{total:,} jobs; it holds {(ours.min(axis=0) / theirs).round(3)}, and picking by its own "
        f"figures gives {(picked / theirs).round(3)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=Path, help="a BOINC project's export of its hosts")
    parser.add_argument("--seeds", nargs="*", type=int, default=range(21, 26))
    given = parser.parse_args()
    population = Population(HOSTS, read_hosts(given.hosts))
    print("goals:", *GOALS)
    for seed in given.seeds:
        print(compare(population, seed), flush=True)


if __name__ == "__main__":
    main()
