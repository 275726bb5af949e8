"""Jobs until the optimum of three measured grids, where each job takes its recorded time.

A point that was never measured fails at once and is not counted. TPE is cut off at the number of
results that random order needs.
"""

import argparse
import gzip
import heapq
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.ablation import ABLATIONS, ablated
from generator import Study
from specs import parse_spec
from specs.arrays import Floats

Point = tuple[int, ...]


class Grid(NamedTuple):
    """Each parameter's values are numbered in order. A loss of NaN is a failure."""

    sizes: list[int]
    runs: dict[Point, tuple[float, float]]  # the loss and the time

    @classmethod
    def of(cls, settings: pd.DataFrame, losses: Floats, times: Floats) -> "Grid":
        ranks = settings.loc[:, settings.nunique() > 1].rank(method="dense").astype(int) - 1
        points = map(tuple, ranks.to_numpy().tolist())
        runs = dict(zip(points, zip(losses, times, strict=True), strict=True))
        return cls((ranks.max() + 1).tolist(), runs)

    @property
    def optimum(self) -> float:
        return float(np.nanmin([loss for loss, _ in self.runs.values()]))


def read_grids(directory: Path) -> dict[str, Grid]:
    svm = pd.read_csv(directory / "svm_grid.csv.gz", header=None)
    hyps, evals = (
        pd.read_csv(directory / f"nmt_sw-en.{part}.gz", sep="\t", header=None)
        for part in ("hyps", "evals")
    )
    cache = json.loads(gzip.decompress((directory / "convolution_A100_cache.json.gz").read_bytes()))
    kernels = pd.DataFrame(cache["cache"].values())
    return {
        "svm": Grid.of(svm[[0, 1, 2]], svm[3].to_numpy(), svm[4].to_numpy()),
        "nmt": Grid.of(hyps, -evals[0].to_numpy(), evals[3].to_numpy()),
        "convolution": Grid.of(
            kernels[cache["tune_params_keys"]],
            pd.to_numeric(kernels["time"], errors="coerce").to_numpy(),
            (kernels["compile_time"] + kernels["benchmark_time"].fillna(0)).to_numpy(),
        ),
    }


# Gives a point, and the function to call with its loss and its time.
Ask = Callable[[], tuple[Point, Callable[[float, float], object]]]


def our_policy(name: str, grid: Grid, seed: int) -> Ask:
    lines = [f"@parameter x{i} integer [0 {size - 1}]" for i, size in enumerate(grid.sizes)]
    spec = parse_spec("\n".join([*lines, "@metric m", "@goal m"]))
    study = Study(spec, "auto" if name in ABLATIONS else name, seed)

    def ask() -> tuple[Point, Callable[[float, float], object]]:
        jobs = study.ask(1)
        point = tuple(jobs.params[0].astype(int).tolist())
        return point, lambda loss, time: study.tell(jobs.ids, [loss], cpu_time=time)

    return ask


def tpe(name: str, grid: Grid, seed: int) -> Ask:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    # TPE ignores failed trials and would repeat them, so they get the worst loss instead.
    worst = float(np.nanmax([loss for loss, _ in grid.runs.values()]))

    def ask() -> tuple[Point, Callable[[float, float], object]]:
        trial = study.ask()
        point = tuple(trial.suggest_int(f"x{i}", 0, size - 1) for i, size in enumerate(grid.sizes))
        return point, lambda loss, time: study.tell(trial, float(np.nan_to_num(loss, nan=worst)))

    return ask


def jobs_to_optimum(ask: Ask, grid: Grid, in_flight: int, most: int) -> int:
    """Results until the optimum is among them, or `most`.

    A point that was never measured fails at once, and is free, as it is to random order.
    """
    out: list[tuple[float, int, float, float, Callable[[float, float], object]]] = []
    now, optimum = 0.0, grid.optimum
    for results in range(1, most):
        while len(out) < in_flight:
            point, tell = ask()
            if point in grid.runs:
                loss, time = grid.runs[point]
                heapq.heappush(out, (now + time, results + len(out), loss, time, tell))
            else:
                tell(np.nan, 0.0)
        now, _, loss, time, tell = heapq.heappop(out)
        if loss == optimum:
            return results
        tell(loss, time)
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with the grids' files")
    parser.add_argument("--methods", nargs="*", default=["auto", "tpe"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[1, 10], metavar=("FIRST", "LAST"))
    parser.add_argument("--in-flight", type=int, default=20)
    given = parser.parse_args()
    for name, grid in read_grids(given.directory).items():
        optima = sum(loss == grid.optimum for loss, _ in grid.runs.values())
        at_random = round((len(grid.runs) + 1) / (optima + 1))
        for method in given.methods:
            make = tpe if method == "tpe" else our_policy
            with ablated(method):
                jobs = [
                    jobs_to_optimum(make(method, grid, seed), grid, given.in_flight, at_random)
                    for seed in range(given.seeds[0], given.seeds[1] + 1)
                ]
            print(
                f"{name}, {method}: mean {np.mean(jobs):.0f} ± {pd.Series(jobs).sem():.0f} jobs, "
                f"median {np.median(jobs):.0f}, against {at_random} in random order; "
                f"{jobs.count(at_random)} of {len(jobs)} runs were cut off there",
                flush=True,
            )


if __name__ == "__main__":
    main()
