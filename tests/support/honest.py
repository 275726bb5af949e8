"""Searches of goals whose truth is known, under each kind of awkward result."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from generator import Study
from specs import parse_spec

SHAPES = {
    "bowl": lambda offsets: 1 + 4 * (offsets**2).sum(axis=1),
    "cone": lambda offsets: 1 + np.abs(offsets).sum(axis=1),
    "flat": lambda offsets: np.ones(len(offsets)),
}
CASES = 12
EDGE = 0.1  # how far above the free optimum's first coordinate the allowed settings begin


def _lognormal(rng, sigma, count):
    return rng.lognormal(-(sigma**2) / 2, sigma, count)


def _chance(f):
    return 0.9 - 0.8 / f


def _mean_of_rounded(f):
    levels = np.arange(-2, 40)[:, None] / 2
    return (levels * (ndtr((levels + 0.25 - f) / 0.2) - ndtr((levels - 0.25 - f) / 0.2))).sum(0)


def _gaussian(f, rng):
    return f + rng.normal(0, 0.1, len(f))


def _exact(f, rng=None):
    return f


def _scattered(f, rng):
    return f * _lognormal(rng, 0.3, len(f))


class Kind(NamedTuple):
    """`result` and `mean` take the shape's values. `excess` takes the distance past the edge."""

    result: object
    mean: object = _exact
    sizes: object = None  # of the cases
    excess: object = None  # a metric that must average at most 0.05, as it does at the edge
    times_out: bool = False  # on the larger half of the cases, past the edge
    has_stray: bool = False


KINDS = {
    "gaussian": Kind(_gaussian),
    "student": Kind(lambda f, rng: f + 0.1 * rng.standard_t(3, len(f))),
    "log-normal": Kind(lambda f, rng: f * _lognormal(rng, 1, len(f))),
    "spike": Kind(lambda f, rng: f + 5 * (rng.random(len(f)) < 0.1), lambda f: f + 0.5),
    "0 or 1": Kind(lambda f, rng: 1.0 * (rng.random(len(f)) < _chance(f)), _chance),
    "rounded": Kind(lambda f, rng: np.round(2 * rng.normal(f, 0.2)) / 2, _mean_of_rounded),
    "stray": Kind(_gaussian, has_stray=True),
    "none": Kind(_exact),
    "alike cases": Kind(_scattered, sizes=np.ones(CASES)),
    "sized cases": Kind(_scattered, sizes=np.geomspace(1, 100, CASES)),
    "hard cases": Kind(_gaussian, sizes=np.repeat([1.0, 10.0], CASES // 2), times_out=True),
    "noisy limit": Kind(_exact, excess=lambda past, rng: rng.normal(0.05 + 0.1 * past, 0.01)),
    "0-or-1 limit": Kind(
        _exact, excess=lambda past, rng: 1.0 * (rng.random(len(past)) < 0.05 * np.exp(6 * past))
    ),
}


class Verdict(NamedTuple):
    holds: bool  # whether the interval holds the true goal
    width: float  # as a multiple of what 10 runs would give, or 30 in a search of over 200 jobs
    regret: float  # as a share of the cases' mean size; a broken limit earns no credit
    breaks: bool  # whether it lies past the edge
    repeats: int  # the jobs at a setting that an earlier job had
    confirmed: bool


def search(kind, shape, dimensions, jobs, out, seed, policy="auto"):
    """Half of the jobs that are out come back at a time, in random order."""
    kind, rng = KINDS[kind], np.random.default_rng([seed, 15])
    optimum = rng.uniform(0.2, 0.7, dimensions)
    study = Study(_spec(kind, dimensions), policy, seed)
    stray = rng.integers(jobs) if kind.has_stray else -1
    waiting, settings = study.ask(out), set()
    made = len(waiting)
    while len(waiting):
        order = rng.permutation(len(waiting))
        back, waiting = waiting[order[: out // 2]], waiting[order[out // 2 :]]
        settings.update(map(bytes, back.params))
        metrics, failed = _run(kind, SHAPES[shape], back.params - optimum, back.cases, rng)
        metrics[back.ids == stray] = 0
        study.tell(back.ids[~failed], metrics[~failed])
        if failed.any():
            study.fail(back.ids[failed])
        if count := min(len(back), jobs - made):
            waiting, made = type(back).join([waiting, study.ask(count)]), made + count
    best = study.best()
    offsets = study.spec.space.row(best.params)[None] - optimum
    return _judge(kind, SHAPES[shape], best, offsets, jobs, jobs - len(settings), rng)


def _spec(kind, dimensions):
    lines = [f"@parameter x{index} real [0 1]" for index in range(dimensions)]
    lines += ["@metric m", "@goal m"]
    if kind.excess:
        lines += ["@metric excess", "@constraint exp(excess) <= 0.05"]
    if kind.sizes is None:
        return parse_spec("\n".join(lines))
    cases = "\n".join(["name", *(f"case{index}" for index in range(CASES))])
    return parse_spec("\n".join([*lines, "@cases cases.csv"]), cases=cases)


def _run(kind, shape, offsets, cases, rng):
    past = EDGE - offsets[:, 0]
    columns = [kind.result(shape(offsets), rng) * (1 if kind.sizes is None else kind.sizes[cases])]
    if kind.excess:
        columns.append(kind.excess(past, rng))
    return np.column_stack(columns), kind.times_out & (past > 0) & (cases >= CASES // 2)


def _judge(kind, shape, best, offsets, jobs, repeats, rng):
    has_edge = bool(kind.excess or kind.times_out)
    ideal = np.zeros_like(offsets)
    ideal[0, 0] = EDGE * has_edge
    sizes = np.ones(1) if kind.sizes is None else kind.sizes
    true, least = kind.mean(shape(np.vstack([offsets, ideal])))
    low, high = best.interval or (np.nan, np.nan)
    slack = 1e-9 * true * sizes.mean()
    # Runs that are spread evenly over the cases do not suffer from the cases' differences.
    deviation = kind.result(shape(offsets).repeat(20_000), rng).std() * np.sqrt(np.mean(sizes**2))
    reference = 2 * 1.96 * deviation / np.sqrt(30 if jobs > 200 else 10)
    return Verdict(
        bool(low - slack <= true * sizes.mean() <= high + slack),
        float((high - low) / reference) if reference > slack else np.nan,
        float(abs(true - least)),
        has_edge and bool(offsets[0, 0] < EDGE),
        repeats,
        getattr(best, "confirmed", False),
    )
