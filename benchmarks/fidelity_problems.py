"""Problems whose cheap runs are biased. A run's cost is in proportion to its steps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from specs import Spec, parse_spec
from specs.arrays import Floats

# Hartmann's constants, as in Dixon and Szegő (1978).
_DEPTHS = np.array([1, 1.2, 3, 3.2])
_WIDTHS = {
    3: [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    6: [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
}
_CENTRES = {
    3: [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    6: [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
}
_LEAST = {3: -3.8627797873, 6: -3.3223680114}


class Problem(NamedTuple):
    low: Floats
    high: Floats
    function: Callable[[Floats, int], float]  # of one point, and the steps
    optimum: float
    steps: tuple[int, int] = 1, 100
    noise: float = 0.0

    def spec(self, *, has_fidelity: bool) -> Spec:
        ranges = enumerate(zip(self.low, self.high, strict=True))
        lines = [f"@parameter x{index} real [{low} {high}]" for index, (low, high) in ranges]
        fewest, most = self.steps
        lines += [f"@parameter steps integer [{fewest} {most}] log fidelity"] * has_fidelity
        return parse_spec("\n".join([*lines, "@metric f", "@goal f"]))

    def regret(self, point: Floats) -> float:
        return self.function(point, self.steps[1]) - self.optimum


def branin(rng: np.random.Generator) -> Problem:
    """With the bias of Wu and others (2019). As in the rest, the seed widens the ranges."""

    def function(x: Floats, steps: int) -> float:
        bend = 5.1 / (4 * np.pi**2) - 0.1 * (1 - steps / 100)
        valley = x[1] - bend * x[0] ** 2 + 5 / np.pi * x[0] - 6
        return float(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10)

    return Problem(*_widened([-5, 0], [10, 15], rng), function, 10 / (8 * np.pi))


def hartmann(size: int, rng: np.random.Generator) -> Problem:
    """Each dip is shallower at few steps, as in Kandasamy and others (2017), and lies aside."""
    shifts = rng.normal(0, 0.02, (4, size))

    def function(x: Floats, steps: int) -> float:
        bias = (100 / steps) ** 0.5 / 9 - 1 / 9
        offsets = x - 1e-4 * np.array(_CENTRES[size]) - bias * shifts
        return float(-(_DEPTHS - 0.1 * bias) @ np.exp(-(_WIDTHS[size] * offsets**2).sum(axis=1)))

    return Problem(*_widened([0] * size, [1] * size, rng), function, _LEAST[size])


def misleading(rng: np.random.Generator) -> Problem:
    """Hartmann's in 6-D, but any cheap run sees the space mirrored."""
    true = hartmann(6, rng)
    return true._replace(function=lambda x, n: true.function(x if n == 100 else 1 - x, 100))


def decay(rng: np.random.Generator) -> Problem:
    """The rate of y' = -ky from y(1), by Euler's method."""
    target = np.exp(-rng.uniform(1.5, 4.5))

    def function(x: Floats, steps: int) -> float:
        return float(((1 - x[0] / steps) ** steps - target) ** 2)

    return Problem(np.array([1.0]), np.array([5.0]), function, 0.0, (5, 200_000))


def predators(rng: np.random.Generator) -> Problem:
    """Lotka and Volterra's four rates from 20 counts of each kind, by Euler's method."""

    def counts(rates: Floats, steps: int) -> Floats:
        (a, b, c, d), prey, hunters, found = rates.tolist(), 0.5, -0.5, []
        step = 1 / steps
        for _ in range(20):
            for _ in range(steps):
                growths = a - b * 2.718281828**hunters, c * 2.718281828**prey - d
                prey = min(prey + step * growths[0], 9)
                hunters = min(hunters + step * growths[1], 9)
            found.append((prey, hunters))
        return np.array(found)

    target = counts(rng.uniform(0.4, 1.2, 4), 200)

    def function(x: Floats, steps: int) -> float:
        return float(np.log1p(np.mean((counts(x, steps) - target) ** 2)))

    return Problem(np.full(4, 0.2), np.full(4, 1.6), function, 0.0, (2, 200))


def _widened(low: list[int], high: list[int], rng: np.random.Generator) -> Floats:
    """So that the centre, where `auto` starts, is another place for each seed."""
    more = np.subtract(high, low) * rng.uniform(0, 0.2, (2, len(low))) * [[-1], [1]]
    return np.round(np.add([low, high], more), 3)


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "Branin": branin,
    "Hartmann 3": partial(hartmann, 3),
    "Hartmann 6": partial(hartmann, 6),
    "noisy Hartmann 6": lambda rng: hartmann(6, rng)._replace(noise=0.05),
    "decay": decay,
    "predators": predators,
    "misleading": misleading,
}
