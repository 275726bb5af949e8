"""An energy forecast in the goal: what it saves on x264's measured grid, and what it costs."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np

from assessment.forecast.energy.model import train
from assessment.forecast.energy.runs import read_runs
from generator import Study
from specs import Spec, Table, parse_spec, read_table
from specs.arrays import Floats

SWITCHES = "8x8dct cabac deblock fast_pskip mbtree mixed_refs weightb"
# Each parameter's one-hot columns.
LEVELS = {
    "lookahead": ["rc_lookahead_20", "rc_lookahead_40", "rc_lookahead_60"],
    "references": ["ref_1", "ref_5", "ref_9"],
    "cores": ["core1", "core2", "core3", "core4"],
}
FLAGS = [f"no_{name}" for name in SWITCHES.split()]
FEATURES = [*FLAGS, *(column for columns in LEVELS.values() for column in columns)]
HEAD = "\n".join(
    [
        *(f"@parameter {flag} integer [0 1]" for flag in FLAGS),
        *(f"@parameter {name} integer [0 {len(hot) - 1}]" for name, hot in LEVELS.items()),
        *(
            f"@let {column} = 1 - least(1, abs({name} - {level}))"
            for name, hot in LEVELS.items()
            for level, column in enumerate(hot)
        ),
        "@metric seconds\n",
    ]
)
TRAINING_SHARE, ROUNDS, BATCH = 0.1, 20, 20


class Grid:
    def __init__(self, table: Table) -> None:
        hot = [np.column_stack([table.numbers(c) for c in each]) for each in LEVELS.values()]
        points = np.column_stack([*map(table.numbers, FLAGS), *(h.argmax(axis=1) for h in hot)])
        self._rows = {tuple(point): row for row, point in enumerate(points.tolist())}
        self.measured = np.column_stack([table.numbers("performance"), table.numbers("energy")])

    def __call__(self, params: Floats) -> Floats:
        """Seconds and kilojoules. The search is told only the seconds."""
        return self.measured[[self._rows[tuple(point)] for point in params.tolist()]]


def recommended(spec: Spec, grid: Grid, seed: int) -> Floats:
    study = Study(spec, seed=seed)
    for _ in range(ROUNDS):
        jobs = study.ask(BATCH)
        study.tell(jobs.ids, grid(jobs.params)[:, 0])
    return grid(spec.space.row(study.best().params)[None])[0]


def steering(table: Table, model: Path, seeds: list[int]) -> None:
    """Both goals must find a setting that takes a given time, to within 5%."""
    grid = Grid(table)
    times = np.percentile(grid.measured[:, 0], [10, 30, 50, 70, 90])
    found = np.zeros((len(seeds), len(times), 2, 2))
    for index, seed in enumerate(seeds):
        known = np.random.default_rng(seed).random(len(table)) < TRAINING_SHARE
        train(read_runs(table.where(known), target="energy", features=FEATURES))[0].save(model)
        for column, seconds in enumerate(times):
            miss = f"abs(seconds/{seconds} - 1)"
            aware = f"@forecast joules {model}\n@constraint {miss} <= 0.05\n@goal joules"
            for row, goal in enumerate((f"@goal {miss}", aware)):
                found[index, column, row] = recommended(parse_spec(HEAD + goal), grid, seed)
    for seconds, (blind, thrifty) in zip(times, found.mean(axis=0), strict=True):
        least = grid.measured[np.abs(grid.measured[:, 0] / seconds - 1) <= 0.05, 1].min()
        print(
            f"{seconds:.0f} s: without the forecast {blind[0]:.1f} s and {blind[1]:.2f} kJ; with "
            f"it {thrifty[0]:.1f} s and {thrifty[1]:.2f} kJ; the grid's least is {least:.2f} kJ",
            flush=True,
        )


def speed(table: Table, model: Path) -> None:
    """On the same columns made continuous, so that no job is a repeat. In turns, by CPU time."""
    train(read_runs(table, target="energy", features=FEATURES))[0].save(model)
    head = HEAD.replace("integer", "real")
    goals = ("@goal seconds", f"@forecast joules {model}\n@goal seconds*joules")
    for policy in ("auto", "koe"):
        studies = [Study(parse_spec(head + goal), policy) for goal in goals]
        seconds = np.zeros((40, 2, 2))
        for turn, index in np.ndindex(40, 2):
            started = time.process_time()
            jobs = studies[index].ask(1000)
            asked = time.process_time()
            studies[index].tell(jobs.ids, 1 + ((jobs.params - 0.3) ** 2).sum(axis=1))
            seconds[turn, index] = asked - started, time.process_time() - started
        plain, forecast = np.median(seconds, axis=0)
        ask, both = plain / forecast
        print(f"{policy} with a forecast: ask at {ask:.2f} of its rate, with tell {both:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with energy/x264_config_energy.csv.gz")
    parser.add_argument("--seeds", type=int, nargs="*", default=[11, 12, 13, 14, 15])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    table = read_table(arguments.data / "energy" / "x264_config_energy.csv.gz")
    with tempfile.TemporaryDirectory() as directory:
        speed(table, Path(directory, "model"))
        steering(table, Path(directory, "model"), arguments.seeds)


if __name__ == "__main__":
    main()
