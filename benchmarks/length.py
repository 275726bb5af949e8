"""Learned lengths against river's Hoeffding tree, and how often the 95% quantile holds.

The error is the RMS of log(estimate / true mean), so the noise of 20% is not counted. river's is
the best in hindsight of four settings. The surfaces are those that our model was developed on, with
another seed. Our gain is least where the detail is finer than the results resolve, as in the 160
swings of SC12's p1 or along the edge of a step.
"""

import argparse
from collections.abc import Callable

import numpy as np

from generator import Study
from specs import parse_spec
from specs.arrays import Floats

NOISE, TESTED, BATCH = 0.2, 4000, 500


def _campaign(x: Floats) -> Floats:
    p1, p2, p3, p4 = 10 * x[:, 0], 1000 * x[:, 1], 0.2 + 1.8 * x[:, 2], np.ceil(12 * x[:, 3])
    return 3 + np.sin(p1**3) + 0.006 * p2 + 0.2 / p3**3 + 0.08 * (p4 - 4) ** 2


# Each has its number of parameters, a length in hours, and the share of jobs that end early.
Surface = tuple[int, Callable[[Floats], Floats], Callable[[Floats], Floats] | None]
SURFACES: dict[str, Surface] = {
    "a thousandfold": (2, lambda x: 0.05 * 1000 ** x[:, 0], None),
    "the SC12 blocks": (4, _campaign, None),
    "set-up plus a product": (6, lambda x: 0.2 + (1 + 9 * x[:, 0]) ** 2 * (0.1 + x[:, 1]), None),
    "a ridge": (3, lambda x: 1 + 20 * np.exp(-30 * (x[:, 0] - x[:, 1]) ** 2), None),
    "a step": (5, lambda x: (1 + x[:, 2]) * np.where(x[:, 0] + x[:, 1] > 1, 8, 1), None),
    "two modes": (3, lambda x: 1 + 9 * x[:, 1], lambda x: np.where(x[:, 0] > 0.5, 0.4, 0)),
}
EARLY = 0.02


def measure(surface: Surface, results: int, seed: int) -> tuple[float, float, float]:
    """Our error, river's, and our coverage. An error is the RMS of log(estimate / true mean)."""
    dimensions, hours, early_share = surface
    rng = np.random.default_rng(seed)
    points = rng.random((results + TESTED, dimensions))
    early = early_share(points) if early_share else np.zeros(len(points))
    lengths = hours(points) * rng.lognormal(-(NOISE**2) / 2, NOISE, len(points))
    lengths *= np.where(rng.random(len(points)) < early, EARLY, 1)
    truth = (hours(points) * (1 - early * (1 - EARLY)))[results:]
    lines = [f"@parameter x{index} real [0 1]" for index in range(dimensions)]
    study = Study(parse_spec("\n".join([*lines, "@metric m", "@goal m"])), "rnd")
    for rows in np.array_split(np.arange(results), results // BATCH):
        study.observe(points[rows], np.zeros(len(rows)), cpu_time=3600 * lengths[rows])
    mean, upper = np.array(study.lengths(points[results:])) / 3600 / study.spec.reference_speed

    def error(estimates: Floats) -> float:
        return float(np.sqrt(np.mean(np.log(estimates.clip(1e-3) / truth) ** 2)))

    theirs = min(map(error, _river(points, lengths[:results])))
    return error(mean), theirs, float(np.mean(lengths[results:] <= upper))


def _river(points: Floats, lengths: Floats) -> list[Floats]:
    """Its estimates under several settings, of which the best in hindsight counts."""
    from river.tree import HoeffdingTreeRegressor

    rows = [dict(enumerate(point)) for point in ((points - 0.5) * 12**0.5).tolist()]
    estimates = []
    for there, back in ((np.log, np.exp), (np.asarray, np.asarray)):
        for eager in ({}, {"grace_period": 50, "delta": 0.01}):
            model = HoeffdingTreeRegressor(**eager)
            for row, target in zip(rows, there(lengths).tolist(), strict=False):
                model.learn_one(row, target)
            estimates.append(back([model.predict_one(row) for row in rows[len(lengths) :]]))
    return estimates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--results", type=int, nargs="*", default=[2000, 30_000])
    given = parser.parse_args()
    for results in given.results:
        for name, surface in SURFACES.items():
            ours, theirs, covered = measure(surface, results, given.seed)
            print(
                f"{name}, {results:,} results: {ours:.3f} against {theirs:.3f}, "
                f"{ours / theirs:.2f} times; the quantile covers {covered:.1%}"
            )


if __name__ == "__main__":
    main()
