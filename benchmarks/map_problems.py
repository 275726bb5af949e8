"""Functions to map: the usual tests of surrogates, some with local detail, and measured grids."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from scipy.stats import qmc

from benchmarks.grids import Grid, read_grids
from specs import Spec, parse_spec
from specs.arrays import Floats, Ints


class Problem(NamedTuple):
    """A result is the function, times its case's size, plus its case's level and the noise."""

    domains: list[str]
    function: Callable[[Floats], Floats]  # NaN for a failure
    noise: float = 0
    sizes: Floats = np.ones(1)
    levels: Floats = np.zeros(1)

    @property
    def case_count(self) -> int:
        return max(len(self.sizes), len(self.levels))

    def spec(self, goal: str = "m") -> Spec:
        lines = [f"@parameter x{index} {domain}" for index, domain in enumerate(self.domains)]
        text = "\n".join([*lines, "@metric m", f"@goal {goal}"])
        if self.case_count == 1:
            return parse_spec(text)
        cases = "item\n" + "".join(f"c{case}\n" for case in range(self.case_count))
        return parse_spec(f"{text}\n@cases cases.csv", cases=cases)

    def mean(self, params: Floats) -> Floats:
        return self.function(params) * self.sizes.mean() + self.levels.mean()

    def results(self, params: Floats, cases: Ints, rng: np.random.Generator) -> Floats:
        sizes, levels = (each.take(cases, mode="wrap") for each in (self.sizes, self.levels))
        return self.function(params) * sizes + levels + rng.normal(0, self.noise, len(params))

    def total_effects(self, points: int = 2**13) -> Floats:
        """Sobol's total indices, by Jansen's estimator on the function itself."""
        size, spec = len(self.domains), self.spec()
        first, second = np.hsplit(qmc.Sobol(2 * size, seed=0).random(points), 2)
        units = [first, *(np.where(mask, second, first) for mask in np.eye(size, dtype=bool))]
        values, *moved = (self.function(spec.settings(unit)) for unit in units)
        return np.nanmean((moved - values) ** 2, axis=1) / (2 * np.nanvar(values))


def _reals(function: Callable[..., Floats], *ranges: tuple[float, float]) -> Problem:
    return Problem([f"real [{low} {high}]" for low, high in ranges], lambda x: function(*x.T))


def _cube(size: int, function: Callable[[Floats], Floats]) -> Problem:
    return Problem(["real [0 1]"] * size, function)


def _friedman(x: Floats) -> Floats:
    a, b, c, d, e = x.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _borehole(*x: Floats) -> Floats:
    rw, r, tu, hu, tl, hl, length, kw = x
    ratio = np.log(r / rw)
    return (
        2 * np.pi * tu * (hu - hl) / ratio / (1 + 2 * length * tu / (ratio * rw**2 * kw) + tu / tl)
    )


def _circuit(*x: Floats) -> Floats:
    rb1, rb2, rf, rc1, rc2, beta = x
    base, gain = 12 * rb2 / (rb1 + rb2), beta * (rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def _wing(*x: Floats) -> Floats:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    loads = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loads + area * paint


def _sobol_g(x: Floats) -> Floats:
    a = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    return ((np.abs(4 * x - 2) + a) / (1 + a)).prod(axis=1)


def _bump(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-np.square(x - centre).sum(axis=1) / (2 * width**2))


def _mixed(x: Floats) -> Floats:
    rate, depth, method, is_fast, damping = x.T
    by_method = np.choose(method.astype(np.int64), [2, 0.5, 4 * (damping - 0.3) ** 2, 1.5])
    value = 0.5 * (np.log10(rate) + 2.5) ** 2 + by_method + 3 / depth - 0.5 * is_fast
    return np.where(rate * depth > 4, np.nan, value)


@cache
@numba.njit
def _sweeps(omega: float, order: int) -> float:
    """As specs/examples/sor/sor.py, which takes a hundred times as long."""
    side = 50
    inner = np.array([r * side + c for r in range(1, side - 1) for c in range(1, side - 1)])
    if order == 1:
        inner = inner[np.argsort((inner // side + inner % side) % 2, kind="mergesort")]
    np.random.seed(int(omega * 1e9))  # noqa: NPY002 (Numba's own, and not NumPy's)
    charge, field = np.random.random(side**2) / side**2, np.zeros(side**2)  # noqa: NPY002
    for sweep in range(20_000):
        largest = 0.0
        for cell in inner[::-1] if order == 2 and sweep % 2 else inner[::1]:
            around = field[cell - 1] + field[cell + 1] + field[cell - side] + field[cell + side]
            residual = (around + charge[cell]) / 4 - field[cell]
            field[cell] += omega * residual
            largest = max(largest, abs(residual))
        if largest < 1e-7:
            return sweep + 1
    return np.nan


@cache
@numba.njit
def _steps(rate: float, momentum: float) -> float:
    """As descend.py in docs/tutorial.md."""
    curvatures = np.arange(1, 101, 3)
    x, v = np.ones(len(curvatures)), np.zeros(len(curvatures))
    for step in range(1, 100_000):
        v = momentum * v - rate * curvatures * x
        x += v
        distance = np.abs(x).max()
        if distance < 1e-6:
            return step
        if distance > 1e6:
            break
    return np.nan


_BOREHOLE = [(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110), (63.1, 116), (700, 820)]
_WING = [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6)]
FUNCTIONS = {
    "friedman": _cube(10, _friedman),
    "borehole": _reals(_borehole, *_BOREHOLE, (1120, 1680), (9855, 12_045)),
    "circuit": _reals(_circuit, (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)),
    "wing": _reals(_wing, *_WING, (1700, 2500), (0.025, 0.08)),
    "sobol-g": _cube(8, _sobol_g),
    "step": _cube(6, lambda x: 3.0 * (x[:, 0] > 0.6) + 2 * (x[:, 1] > 0.3) * (x[:, 2] > 0.5)),
}
_MIXED = ["real [1e-4 1] log", "integer [1 12]", "choice [a b c d]", 'flag "--fast"']
_COST = _cube(4, lambda x: 1 + 4 * (x[:, 0] - 0.3) ** 2 + x[:, 1] * x[:, 2])
OTHER_KINDS = {
    "mixed": Problem([*_MIXED, "real [0 1] if x2 == c"], _mixed),
    "noisy": FUNCTIONS["friedman"]._replace(noise=1),
    "cases-add": _COST._replace(noise=0.05, levels=np.linspace(0, 20, 12)),
    "cases-multiply": _COST._replace(sizes=np.geomspace(1, 100, 12)),
}
# Each with the number of jobs that the manual runs.
EXAMPLES = {
    "demo": (
        Problem(
            ["real [1 1.99]", "choice [rows red_black symmetric]"],
            lambda x: np.array([_sweeps(omega, int(order)) for omega, order in x]),
        ),
        300,
    ),
    "tutorial": (
        Problem(
            ["real [0.001 0.1] log", "real [0 0.99]"],
            lambda x: np.array([_steps(rate, momentum) for rate, momentum in x]),
        ),
        200,
    ),
}
# For comparing the jobs of `cover` with an even sample.
DETAILED = {
    "peak": _cube(2, lambda x: _bump(x, 0.7, 0.05) + 0.1 * x[:, 0]),
    "front": _cube(2, lambda x: np.tanh(40 * (x[:, 1] - 0.3 - 0.5 * x[:, 0] ** 2))),
    "ripples": _cube(3, lambda x: _bump(x, 0.1, 0.25) * np.sin(20 * x.sum(axis=1))),
    "two-peaks": _cube(4, lambda x: _bump(x, 0.25, 0.12) - _bump(x, 0.7, 0.15)),
    "waves": _cube(2, lambda x: np.sin(9 * x[:, 0]) + np.cos(7 * x[:, 1])),
}


def grid_problems(directory: Path) -> dict[str, Problem]:
    """A point that was never measured fails."""
    return {name: _of_grid(grid) for name, grid in read_grids(directory).items()}


def _of_grid(grid: Grid) -> Problem:
    losses = np.full(grid.sizes, np.nan)
    for point, (loss, _) in grid.runs.items():
        losses[point] = loss
    domains = [f"integer [0 {size - 1}]" for size in grid.sizes]
    return Problem(domains, lambda x: losses[tuple(x.astype(np.int64).T)])
