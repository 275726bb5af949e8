"""The tree, `koe` and `auto` against river and Nevergrad, with 6 parameters and 3 metrics.

Jobs are asked and told in batches of 1,000. `rnd` puts results everywhere, so it fills the tree's
memory cap. The tree waits on memory, so a busy machine slows it more than it slows river.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable

import numpy as np

from generator import Study
from generator.study import engine_of
from kotree import KOTree
from specs import Spec, parse_spec
from specs.arrays import Floats

DIMENSIONS, BATCH, REPEATS = 6, 1000, 3
_LINES = (
    "@application sweep\n"
    + "".join(f"@parameter x{i} real [0 1]\n" for i in range(DIMENSIONS))
    + "@metric error\n@metric time\n@metric size\n@goal mean(error)\n@predict mean(time) seconds\n"
)
SPEC, THREE_GOALS = parse_spec(_LINES), parse_spec(f"{_LINES}@goal time\n@goal size")


def metrics(points: Floats, rng: np.random.Generator, noise: float = 0.1) -> Floats:
    """A noisy sum of sines, a time and a size."""
    error = np.sin(6 * points).sum(axis=1) + rng.normal(0, noise, len(points))
    return np.column_stack([error, 1 + 9 * points[:, 0], points[:, 1]])


def rate(count: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def tree_rate(count: int) -> float:
    rng = np.random.default_rng(1)
    points = rng.random((count, DIMENSIONS))
    values, tree = metrics(points, rng), KOTree(DIMENSIONS, 3)
    batches = [slice(start, start + BATCH) for start in range(0, count, BATCH)]
    return rate(count, lambda: [tree.learn(points[b], values[b], values[b, 0]) for b in batches])


def river_rate(count: int) -> float:
    """river learns one metric where the tree learns three, and its rows are made beforehand."""
    from river.tree import HoeffdingTreeRegressor

    rng = np.random.default_rng(1)
    points = rng.random((count, DIMENSIONS))
    rows = [dict(enumerate(point)) for point in points.tolist()]
    targets = metrics(points, rng)[:, 0].tolist()
    model = HoeffdingTreeRegressor(leaf_prediction="mean")  # its fastest setting
    return rate(count, lambda: list(map(model.learn_one, rows, targets)))


def run_study(study: Study, count: int, noise: float = 0.1) -> float:
    rng = np.random.default_rng(engine_of(study).model.jobs.next_id)

    def work() -> None:
        for _ in range(count // BATCH):
            jobs = study.ask(BATCH)
            values = metrics(jobs.params, rng, noise)
            study.tell(jobs.ids, values, cpu_time=values[:, 1])

    return rate(count, work)


def nevergrad_rate(count: int) -> float:
    import nevergrad as ng

    rng = np.random.default_rng(1)
    space = ng.p.Array(shape=(DIMENSIONS,), lower=0, upper=1)
    optimizer = ng.optimizers.TwoPointsDE(space, budget=count, num_workers=BATCH)

    def work() -> None:
        for _ in range(count // BATCH):
            candidates = [optimizer.ask() for _ in range(BATCH)]
            values = metrics(np.array([candidate.value for candidate in candidates]), rng)
            for candidate, error in zip(candidates, values[:, 0], strict=True):
                optimizer.tell(candidate, error)

    return rate(count, work)


def compare(title: str, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    # Our runs are so short that one moment's noise would decide them.
    pairs = [(statistics.median(ours() for _ in range(9)), theirs()) for _ in range(REPEATS)]
    our_rate, their_rate = (statistics.median(rates) for rates in zip(*pairs, strict=True))
    print(
        f"{title}: {our_rate:,.0f}/s against {their_rate:,.0f}/s, {our_rate / their_rate:.0f} times"
    )


def history(policy: str, results: int, spec: Spec = SPEC) -> None:
    """The late window is long enough to include the tree's coarsening."""
    study = Study(spec, policy)
    run_study(study, 50_000)
    early = run_study(study, 100_000)
    run_study(study, results - 150_000 - results // 5)
    late = run_study(study, results // 5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{policy}: {1e6 / early:.2f} µs a job around 1e5 results and {1e6 / late:.2f} µs up to "
        f"{results:.0e}, {early / late:.2f} times; the process has peaked at {peak:.2f} GB"
    )


def compare_fronts(results: int) -> None:
    run_study(Study(THREE_GOALS), 5 * BATCH)
    for noise in (0.1, 0.0):
        rates = [
            [run_study(Study(spec), 200_000, noise) for spec in (THREE_GOALS, SPEC)]
            for _ in range(REPEATS)
        ]
        three, one = np.median(rates, axis=0)
        print(
            f"noise {noise}: three goals {three:,.0f}/s, one {one:,.0f}/s, {three / one:.2f} times"
        )
    history("auto", results, THREE_GOALS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=10**7)
    parser.add_argument("--front", action="store_true", help="only three goals against one")
    given = parser.parse_args()
    results = given.results
    run_study(Study(SPEC), 2 * BATCH)  # compiles the kernels
    if given.front:
        compare_fronts(results)
        return
    history("auto", results)
    history("koe", results)
    history("rnd", results)  # results everywhere: the worst case for memory
    compare(
        "tree against river, 200,000 rows", lambda: tree_rate(200_000), lambda: river_rate(200_000)
    )
    for policy in ("koe", "auto"):
        compare(
            f"{policy} against TwoPointsDE",
            lambda policy=policy: run_study(Study(SPEC, policy), 200_000),
            lambda: nevergrad_rate(10_000),
        )


if __name__ == "__main__":
    main()
