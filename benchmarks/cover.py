"""The error of a map made under `@goal cover`, against a Sobol sample of the same size."""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from generator import Study
from specs import parse_spec
from specs.arrays import Floats

JOBS, BATCH, TESTED = 4096, 128, 20_000


def _bump(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-np.square(x - centre).sum(axis=1) / (2 * width**2))


SURFACES: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
    "a narrow peak": (2, lambda x: _bump(x, 0.7, 0.05) + 0.1 * x[:, 0]),
    "a curved front": (2, lambda x: np.tanh(40 * (x[:, 1] - 0.3 - 0.5 * x[:, 0] ** 2))),
    "ripples in a corner": (3, lambda x: _bump(x, 0.1, 0.25) * np.sin(20 * x.sum(axis=1))),
    "two peaks": (4, lambda x: _bump(x, 0.25, 0.12) - _bump(x, 0.7, 0.15)),
    "waves, with no local detail": (2, lambda x: np.sin(9 * x[:, 0]) + np.cos(7 * x[:, 1])),
}


def error_ratios(dimensions: int, surface: Callable[[Floats], Floats], seed: int) -> Floats:
    """Our RMS error over Sobol's, for `Study.predict` and for the nearest result."""
    lines = [f"@parameter x{index} real [0 1]" for index in range(dimensions)]
    spec = parse_spec("\n".join([*lines, "@metric m", "@goal cover m"]))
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
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3, 4, 5])
    seeds = parser.parse_args().seeds
    for name, (dimensions, surface) in SURFACES.items():
        tree, nearest = np.mean([error_ratios(dimensions, surface, seed) for seed in seeds], axis=0)
        print(
            f"{name}, {dimensions}-D: {tree:.2f} by the tree, {nearest:.2f} by the nearest result"
        )


if __name__ == "__main__":
    main()
