"""Whether a front's figures can be believed under noise, on two bowls and on two ridges.

Luck is how much better the stated goals are than the true ones, in standard deviations of one run.
The rival is the front of the same study's single results. `auto` was tuned on seeds from 100 up.
"""

import argparse
from itertools import product

import moocore
import numpy as np
import pandas as pd

from generator import Study
from specs import parse_spec
from specs.arrays import Floats

SIZE, CORNER = 4, [1.2, 1.2]
SPEC = parse_spec(
    "".join(f"@parameter x{index} real [-0.6 1.3]\n" for index in range(SIZE))
    + "@metric a\n@metric b\n@goal a\n@goal b"
)
BUDGETS = {200: 4, 2000: 20, 20_000: 500}  # jobs, and how many are asked for at once


def bowls(points: Floats) -> Floats:
    return 0.1 + np.column_stack([np.square(points - end).mean(axis=1) for end in (0, 1)])


def ridges(points: Floats) -> Floats:
    return bowls(points) + 0.3 * np.abs(np.sin(9 * points[:, 1:3]))


def trial(function: str, kind: str, jobs: int, seed: int) -> dict[str, float]:
    truth, rng = {"bowls": bowls, "ridges": ridges}[function], np.random.default_rng(seed)
    study, told = Study(SPEC, seed=seed), []

    def sizes(values: Floats) -> Floats:
        return 0.05 + 0 * values if kind == "added" else 0.15 * values

    for _ in range(jobs // BUDGETS[jobs]):
        batch = study.ask(BUDGETS[jobs])
        true = truth(batch.params)
        told.append(np.hstack([true, true + sizes(true) * rng.standard_normal(true.shape)]))
        study.tell(batch.ids, told[-1][:, 2:])
    front, single = study.front(), np.vstack(told)
    true = truth(np.array([SPEC.space.row(point.params) for point in front]))
    low, high = np.array([point.goal_intervals for point in front]).transpose(2, 0, 1)
    raw_true, raw = np.hsplit(single[moocore.is_nondominated(single[:, 2:])], 2)
    return {
        "points": len(front),
        "luck": np.mean((true - [point.goals for point in front]) / sizes(true)),
        "luck of single results": np.mean((raw_true - raw) / sizes(raw_true)),
        "intervals hold": np.mean((low <= true) & (true <= high)),
        "true volume": moocore.hypervolume(true, ref=CORNER),
        "that of single results": moocore.hypervolume(raw_true, ref=CORNER),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 6))
    keys = product(
        ("bowls", "ridges"), ("added", "in proportion"), BUDGETS, parser.parse_args().seeds
    )
    runs = pd.DataFrame({key: trial(*key) for key in keys}).T
    print(runs.groupby(level=[2, 0]).mean().round(3).to_string())


if __name__ == "__main__":
    main()
