"""The error of a map made under `@goal cover`, against a Sobol sample of the same size."""

import argparse

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from benchmarks.map_problems import DETAILED, Problem
from generator import Study
from specs.arrays import Floats

JOBS, BATCH, TESTED = 2048, 128, 5000


def error_ratios(problem: Problem, seed: int) -> Floats:
    """Our RMS error over Sobol's, for `Study.predict` and for the nearest result."""
    spec, surface, dimensions = problem.spec("cover m"), problem.function, len(problem.domains)
    ours, even, batches = Study(spec, seed=seed), Study(spec), []
    for _ in range(JOBS // BATCH):
        jobs = ours.ask(BATCH)
        ours.tell(jobs.ids, surface(jobs.params))
        batches.append(jobs.params)
    sobol = qmc.Sobol(dimensions, seed=seed).random(JOBS)
    even.observe(sobol, surface(sobol))
    tested = np.random.default_rng(seed).random((TESTED, dimensions))
    errors = []
    for study, points in ((ours, np.vstack(batches)), (even, sobol)):
        guesses = study.predict(tested).mean[:, 0], surface(points)[KDTree(points).query(tested)[1]]
        errors.append(np.sqrt(np.square(guesses - surface(tested)).mean(axis=1)))
    return errors[0] / errors[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3])
    seeds = parser.parse_args().seeds
    for name, problem in DETAILED.items():
        model, nearest = np.mean([error_ratios(problem, seed) for seed in seeds], axis=0)
        print(f"{name}: {model:.2f} by `predict`, {nearest:.2f} by the nearest result", flush=True)


if __name__ == "__main__":
    main()
