"""Problems with several goals: the 55 of bbob-biobj, and DTLZ 1 to 7 with three goals."""

import contextlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cocoex
import moocore
import numpy as np
from pymoo.problems import get_problem

from specs import Spec, parse_spec
from specs.arrays import Floats

_DTLZ_SIZES = {1: 7, 7: 22}  # the others have 12 parameters
_DTLZ_CORNER, _GRID = 1.1, 400
_SUITES: list[cocoex.Suite] = []


class FrontProblem(NamedTuple):
    """Its goals are scaled so that the hypervolume is measured from 0 up to 1 in each."""

    low: Floats
    high: Floats
    function: Callable[[Floats], Floats]
    ideal: Floats
    corner: Floats
    best_volume: float

    @property
    def spec(self) -> Spec:
        ranges = enumerate(zip(self.low, self.high, strict=True))
        lines = [f"@parameter x{index} real [{low} {high}]" for index, (low, high) in ranges]
        lines += [f"@metric f{index}\n@goal f{index}" for index in range(len(self.ideal))]
        return parse_spec("\n".join(lines))

    def volume(self, goals: Floats) -> float:
        scaled = (goals - self.ideal) / (self.corner - self.ideal)
        return float(moocore.hypervolume(scaled, ref=np.ones(len(self.ideal))))

    def shortfall(self, goals: Floats) -> float:
        """The share of the reference front's hypervolume that these lack."""
        return 1 - self.volume(goals) / self.best_volume


def biobj(dimensions: int, function: int, instance: int) -> FrontProblem:
    """The reference is the best hypervolume that COCO knows, which it tells only in a log."""
    which = f"instances:{instance}", f"dimensions:{dimensions} function_indices:{function}"
    # COCO crashes if a suite or an observer is freed before its problem.
    _SUITES.append(suite := cocoex.Suite("bbob-biobj", *which))
    logged, problem = suite.get_problem(0), suite.get_problem(0)
    cocoex.log_level("error")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        observer = cocoex.Observer("bbob-biobj", "result_folder: log")
        logged.observe_with(observer)(np.ones(dimensions))
        logged.free()
        log = next(Path().rglob("*_hyp.dat")).read_text()
    parts = re.findall(r"bbob_f(\d+)_i(\d+)", problem.name)
    return FrontProblem(
        *np.full((2, dimensions), [[-5.0], [5.0]]),
        lambda points: np.array([problem(point) for point in points]),
        np.array(
            [cocoex.BareProblem("bbob", int(f), dimensions, int(i)).best_value() for f, i in parts]
        ),
        problem.largest_fvalues_of_interest,
        float(re.findall(r"reference value = (\S+)", log)[0]),
    )


def dtlz(number: int, instance: int, *, shifted: bool) -> FrontProblem:
    """The first four have their front at the centre of all ranges but two, where `auto` starts.

    `shifted` moves those ranges by up to 0.3, so that the centre is no help.
    """
    size = _DTLZ_SIZES.get(number, 12)
    function = get_problem(f"dtlz{number}", n_var=size, n_obj=3).evaluate
    steps = np.linspace(0, 1, _GRID) ** (0.01 if number == 4 else 1)
    optimal = np.full((_GRID**2, size), 0.5 if number < 6 else 0.0)
    optimal[:, :2] = np.reshape(np.meshgrid(steps, steps), (2, -1)).T
    front = moocore.filter_dominated(function(optimal))
    low = np.zeros(size)
    if shifted and number < 6:
        low[2:] = np.random.default_rng([number, instance]).uniform(-0.3, 0.3, size - 2).round(3)
    ideal = front.min(axis=0)
    corner = ideal + _DTLZ_CORNER * np.ptp(front, axis=0)
    problem = FrontProblem(low, low + 1, function, ideal, corner, 1.0)
    return problem._replace(best_volume=problem.volume(front))
