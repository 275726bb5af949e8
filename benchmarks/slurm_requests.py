"""The time that the Slurm fleet asks for, on replayed jobs of 10 minutes to 16 hours.

`auto` searches while so many jobs are out, and each comes back when its length is up. One that
would time out is lost at its request and goes again with more, as on a cluster. The rival is the
one limit, of 16 hours, that would do for every job. The margin was set on seeds from 101 up.
"""

import argparse
import heapq
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from generator import Study
from generator.fleets.slurm.needs import NOTHING, Need, Needs, Use
from generator.programs.program import Task
from specs import parse_spec

SHORTEST, LONGEST = 600, 16 * 3600
SPEC = "".join(f"@parameter {name} real [0 1]\n" for name in "abcd") + "@metric m\n@goal m\n"
# Where a setting's length lies between the two ends, on a log scale.
SHAPES: dict[str, Callable[..., float]] = {
    "one parameter": lambda a, b, c, d: a,
    "three together": lambda a, b, c, d: 0.5 * a + 0.3 * b**2 + 0.2 * c * a,
    "a step": lambda a, b, c, d: 0.6 * a + 0.4 * (b > 0.6),
}
NOISE = 0.1  # of a length's logarithm


def replay(shape: str, policy: str, jobs: int, workers: int, seed: int) -> dict[str, float]:
    """The goal's optimum is drawn anywhere, so the search may settle on long jobs or short ones."""
    spec, rng = parse_spec(SPEC), np.random.default_rng(seed)
    study, optimum = Study(spec, policy, seed), rng.random(4)
    out: list[tuple[float, int, Task, float]] = []
    lengths, raised, shortages = {}, dict[int, Need](), Counter[int]()
    now = asked = 0.0
    with tempfile.TemporaryDirectory() as folder:
        needs = Needs(spec, Path(folder, "used"))

        def send(task: Task) -> None:
            nonlocal asked
            seconds = next(needs.requests([task], raised)).need.rounded().seconds
            asked += seconds
            heapq.heappush(out, (now + min(seconds, lengths[task.job]), task.job, task, seconds))

        while out or len(lengths) < jobs:
            while len(out) < workers and len(lengths) < jobs:
                row = study.ask(1)
                job, share = int(row.ids[0]), SHAPES[shape](*row.params[0])
                length = SHORTEST * (LONGEST / SHORTEST) ** share * rng.lognormal(0, NOISE)
                lengths[job] = float(np.clip(length, SHORTEST, LONGEST))
                send(Task(job, print, row.bound_flops[0] / spec.reference_speed, 1, row))
            now, job, task, seconds = heapq.heappop(out)
            if lengths[job] > seconds:
                shortages[job] += 1
                raised[job] = NOTHING._replace(seconds=2 ** shortages[job] * seconds)
                needs.learn(task.row, Use(seconds, is_cut_short=True))
                send(task)
            else:
                needs.learn(task.row, Use(lengths[job]))
                distance = np.sum((task.row.params - optimum) ** 2) + rng.normal(0, 0.02)
                study.tell([job], [distance], cpu_time=lengths[job])
    one_limit = jobs * LONGEST
    return {
        "timed out, %": 100 * len(shortages) / jobs,
        "asked / one limit": asked / one_limit,
        "used / one limit": sum(lengths.values()) / one_limit,
        "asked / used": asked / sum(lengths.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=50)
    parser.add_argument("--policies", nargs="*", default=["rnd", "auto"])
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    given = parser.parse_args()
    runs = pd.DataFrame(
        {"policy": policy, "lengths by": shape}
        | replay(shape, policy, given.jobs, given.workers, seed)
        for policy in given.policies
        for shape in SHAPES
        for seed in given.seeds
    )
    groups = runs.groupby(["policy", "lengths by"], sort=False)
    print("Means", groups.mean().round(3).to_string(), sep="\n")
    print("Greatest", groups.max().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
