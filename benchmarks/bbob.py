"""The 24 BBOB functions as problems for the wide fleet, and the variants that they are run in."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import cocoex
import numpy as np

from benchmarks.rivals import Maker
from benchmarks.wide_fleet import Conditions, run, score
from specs import parse_spec
from specs.arrays import Floats

FUNCTIONS = range(1, 25)


@dataclass(frozen=True)
class Variant:
    dimensions: int
    conditions: Conditions = Conditions()  # noqa: RUF009 (it is frozen)
    mixed: bool = False  # four fifths of the parameters are integers


VARIANTS = {
    **{f"{dimensions}-D": Variant(dimensions) for dimensions in (3, 6, 10, 2, 20)},
    "50 out": Variant(6, Conditions(in_flight=50)),
    "10,000 out": Variant(6, Conditions(in_flight=10_000)),
    "noise": Variant(6, Conditions(noise=1.0)),
    "latency": Variant(6, Conditions(slowness=lambda points: 30 ** (points[:, 0] / 10))),
    "mixint": Variant(10, mixed=True),
}


def run_problem(maker: Maker, variant: Variant, function: int, instance: int) -> float:
    load = _mixed if variant.mixed else _continuous
    domains, evaluate, optimum = load(function, variant.dimensions, instance)
    lines = [f"@parameter x{index} {domain}" for index, domain in enumerate(domains)]
    spec = parse_spec("\n".join([*lines, "@metric f", "@goal f"]))
    seed = 100 * instance + function
    searcher = maker(spec, variant.conditions.in_flight, seed)
    return score(run(searcher, evaluate, variant.conditions, seed) - optimum)


Problem = tuple[list[str], Callable[[Floats], Floats], float]


def _continuous(function: int, dimensions: int, instance: int) -> Problem:
    problem = cocoex.BareProblem("bbob", function, dimensions, instance)
    return ["real [-5 5]"] * dimensions, problem, problem.best_value()


def _mixed(function: int, dimensions: int, instance: int) -> Problem:
    which = f"dimensions:{dimensions} function_indices:{function}"
    problem = cocoex.Suite("bbob-mixint", f"instances:{instance}", which).get_problem(0)
    # This suite tells its optimum only by writing it to a file.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")
        optimum = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
    bounds = zip(problem.lower_bounds, problem.upper_bounds, strict=True)
    domains = [
        f"{'integer' if index < problem.number_of_integer_variables else 'real'} [{low} {high}]"
        for index, (low, high) in enumerate(bounds)
    ]
    return domains, lambda points: np.array([problem(point) for point in points]), optimum
