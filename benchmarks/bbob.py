"""The 24 BBOB functions as problems for the wide fleet, and the variants that they are run in."""

import contextlib
import tempfile
from dataclasses import dataclass

import cocoex
import numpy as np

from benchmarks.rivals import Maker
from benchmarks.wide_fleet import Conditions, Problem, run, score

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


def load(variant: Variant, function: int, instance: int) -> Problem:
    return (_mixed if variant.mixed else _continuous)(function, variant.dimensions, instance)


def run_problem(maker: Maker, variant: Variant, function: int, instance: int) -> float:
    problem, seed = load(variant, function, instance), 100 * instance + function
    searcher = maker(problem.spec, variant.conditions, seed)
    least = run(searcher, problem.function, variant.conditions, seed, problem.optimum + 1e-8)
    return score(least - problem.optimum)


def _continuous(function: int, dimensions: int, instance: int) -> Problem:
    problem = cocoex.BareProblem("bbob", function, dimensions, instance)
    return Problem(["real [-5 5]"] * dimensions, problem, problem.best_value())


def _mixed(function: int, dimensions: int, instance: int) -> Problem:
    which = f"dimensions:{dimensions} function_indices:{function}"
    problem = cocoex.Suite("bbob-mixint", f"instances:{instance}", which).get_problem(0)
    return Problem(
        domains_of(problem),
        lambda points: np.array([problem(point) for point in points]),
        optimum_of(problem),
    )


def optimum_of(problem: cocoex.Problem) -> float:
    # A suite tells its optimum only by writing it to a file.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")
        return float(problem(np.loadtxt("._bbob_problem_best_parameter.txt")))


def domains_of(problem: cocoex.Problem) -> list[str]:
    bounds = zip(problem.lower_bounds, problem.upper_bounds, strict=True)
    return [
        f"{'integer' if index < problem.number_of_integer_variables else 'real'} [{low} {high}]"
        for index, (low, high) in enumerate(bounds)
    ]
