"""zstd's ratio against the logarithm of its speed, for real, with 200 jobs and 4 out.

Each method names its front, and those settings are then timed afresh, in turn with the others'.
The table has the shortfall from the hypervolume of all of them together, and by how much the
speeds that a method stated exceed the fresh ones.
"""

import argparse
import re
import subprocess
from functools import partial
from importlib import resources
from itertools import product
from pathlib import Path

import moocore
import numpy as np
import pandas as pd

from benchmarks import fronts
from benchmarks.front_problems import FrontProblem
from specs import Spec, parse_spec
from specs.arrays import Floats, Ints

EXAMPLE = (resources.files("specs") / "examples" / "zstd" / "speed.kotree").read_text()
PARAMETERS = re.findall(r"^(@parameter .*) default", EXAMPLE, re.MULTILINE)
SPEC = parse_spec("\n".join([*PARAMETERS, "@metric a", "@metric b", "@goal a", "@goal b"]))
OPTIONS, TIMINGS = "strat={},slog={},mml={},hlog={},clog={},tlen={}", 5


class Zstd(FrontProblem):
    @property
    def spec(self) -> Spec:
        return SPEC


class Optuna(fronts.Optuna):
    def ask(self, count: int, share_of_run: float) -> Floats:
        trial, space = self._study.ask(), SPEC.space
        return np.array([[trial.suggest_int(p.name, p.low, p.high, log=p.log) for p in space]])


class Pymoo(fronts.Pymoo):
    """It searches the unit cube, where the logarithmic range is even."""

    def ask(self, count: int, share_of_run: float) -> Floats:
        return SPEC.settings(super().ask(count, share_of_run))

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        super().tell(ids, SPEC.space.to_unit(points), values, costs)


METHODS = {
    "auto": fronts.Auto,
    "Optuna": Optuna,
    **{f"{name}/10": partial(Pymoo, name, 10) for name in ("NSGA-II", "SMS-EMOA")},
}


def losses(file: Path, params: Floats) -> Floats:
    """Minus the ratio, and minus the logarithm of the speed."""
    found = []
    for row in params.astype(np.int64).tolist():
        command = ["zstd", "-b3", "-i0", "--quiet", f"--zstd={OPTIONS.format(*row)}", file]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found.append(re.findall(r"\(([0-9.]+)\) +([0-9.]+) MB/s", printed)[0])
    ratios, speeds = np.array(found, dtype=np.float64).T
    return -np.column_stack([ratios, np.log(speeds)])


def named_front(file: Path, name: str, seed: int) -> tuple[Floats, Floats]:
    """Its settings, and the losses that it states for them."""
    tried, size = [], len(SPEC.space)

    def function(params: Floats) -> Floats:
        tried.append(params)
        return losses(file, params)

    problem = Zstd(np.zeros(size), np.ones(size), function, np.zeros(2), np.ones(2), 1)
    fronts.run_few(method := METHODS[name](problem, seed), problem, seed)
    if name == "auto":
        return np.array([SPEC.space.row(p.params) for p in method.study.front()]), method.front()
    rows = moocore.is_nondominated(method.front())
    return np.vstack(tried)[rows], method.front()[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="to compress")
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 6))
    given = parser.parse_args()
    named = {key: named_front(given.file, *key[::-1]) for key in product(given.seeds, METHODS)}
    params = np.vstack([params for params, _ in named.values()])
    fresh, rng = np.empty((TIMINGS, len(params), 2)), np.random.default_rng(0)
    for timing in fresh:
        order = rng.permutation(len(params))
        timing[order] = losses(given.file, params[order])
    true = np.median(fresh, axis=0)
    best = moocore.filter_dominated(true)
    corner = best.min(axis=0) + 1.1 * np.ptp(best, axis=0)
    whole, table = moocore.hypervolume(best, ref=corner), {}
    for key, (params, stated) in named.items():
        own, true = true[: len(params)], true[len(params) :]
        table[key] = {
            "points": len(own),
            "shortfall": 1 - moocore.hypervolume(own, ref=corner) / whole,
            "speed overstated": np.expm1(np.mean(own[:, 1] - stated[:, 1])),
        }
    print(pd.DataFrame(table).T.groupby(level=1, sort=False).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    main()
