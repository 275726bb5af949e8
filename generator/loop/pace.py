"""Keeping a young study's jobs from waiting, so that they are made when they can be well chosen.

A job that waits, unsent or in a host's buffer, is chosen without the results that come meanwhile.
That matters in proportion to how few there are yet.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from generator.batches import Jobs
from generator.bundles import Bundling, work_units
from generator.fleet import VolunteerFleet
from generator.loop.plan import Plan
from generator.model.model import Model
from specs.arrays import Floats

_HOUR = 3600
_WAIT_SHARE = 1 / 8  # of the time that the results so far would take at today's rate
_MARK_GROWTH = 1.05
# A client runs a job at once, and tells the server that it is busy, only if the deadline is within
# its least buffer. That is 2.4 hours by default, so a longer deadline keeps no buffer short.
LONGEST_WAIT = 2 * _HOUR
_SHORTEST_DEADLINE = 60
# A host that is on stays on for a short unit. For a long one, it may be on only now and then.
_SHORT_UNIT_FACTOR, _LONG_UNIT_FACTOR, _CHECK_FACTOR = 3, 24, 6
_SHORTEST_UNIT, _LONGEST_UNIT, _UNITS_PER_WAIT = 20, 600, 4
_SECONDS_TO_BEAR_OUT_A_GUESS = 600
_FIRST_BUNDLE, _UNITS_PER_PLAN = 32, 30


class Pace:
    """Says how long a job may wait, and fits bundles and deadlines to that."""

    def __init__(self, model: Model, fleet: VolunteerFleet, plan: Plan) -> None:
        self._model, self._fleet, self._plan = model, fleet, plan
        self._marks: deque[tuple[float, int]] = deque()  # times, and the results by then
        self._at_start = model.evidence.count
        self._first_taken, self._guess_stands = math.inf, True
        self.wait = 0.0  # seconds

    def update(self, now: float, *, hosts_took_jobs: bool) -> None:
        """Sets the fleet's bundling for this tick."""
        self._first_taken = min(self._first_taken, now if hosts_took_jobs else math.inf)
        self._guess_stands = now < self._first_taken + _SECONDS_TO_BEAR_OUT_A_GUESS
        self.wait = _WAIT_SHARE * self._age(now)
        fleet, speed = self._fleet, self._model.sizer.flops_per_second
        most, seconds = fleet.bundle, math.inf
        if most == "auto":
            # Lengths rest on few results at first, and a short search needs several rounds.
            most = max(_FIRST_BUNDLE, 2 * self._model.evidence.count)
            if self._plan.jobs:
                most = min(most, max(self._plan.jobs // _UNITS_PER_PLAN, 1))
            seconds = min(max(self.wait / _UNITS_PER_WAIT, _SHORTEST_UNIT), _LONGEST_UNIT)
        most = min(most, fleet.largest_bundle)
        fleet.bundling = Bundling(most, seconds * speed, fleet.overhead_seconds * speed)

    def with_deadlines(self, jobs: Jobs, factor: float, *, are_checks: bool) -> Jobs:
        """Gives each job its unit's deadline. `factor` allows for a fleet that often runs late.

        The server gives a host no more work than it can finish in time.
        """
        units = work_units(jobs, Bundling() if are_checks else self._fleet.bundling)
        # The jobs of a bundle do not all run long.
        excess = (units.upper_flops - units.expected_flops) / np.sqrt(units.counts)
        is_guess = not self._model.sizer.evidence
        flops = units.expected_flops if is_guess else units.expected_flops + excess
        speed = min(self._model.sizer.flops_per_second, self._model.spec.reference_speed)
        seconds = flops / speed
        usual = np.maximum(units.deadlines, _LONG_UNIT_FACTOR * seconds * (units.counts > 1))
        if are_checks:
            usual = np.minimum(usual, np.maximum(LONGEST_WAIT, _CHECK_FACTOR * seconds))
        paced = np.maximum(self._needed(seconds), self.wait + seconds)
        is_paced = paced < LONGEST_WAIT
        if is_guess:
            # If it is far too low, a short deadline has every job sent again and again.
            is_paced &= (seconds <= 2 * _SHORTEST_UNIT) & self._guess_stands
        deadlines = factor * np.where(is_paced, np.minimum(paced, usual), usual)
        return replace(jobs, deadlines=np.repeat(deadlines, units.counts))

    def _needed(self, seconds: Floats) -> Floats:
        factors = np.interp(seconds, [0, _HOUR], [_SHORT_UNIT_FACTOR, _LONG_UNIT_FACTOR])
        return np.maximum(factors * seconds, _SHORTEST_DEADLINE)

    def _age(self, now: float) -> float:
        """How long the results so far would take, at the rate of the latest half of them."""
        results, marks = self._model.evidence.count, self._marks
        if marks and (results < marks[-1][1] or now < marks[-1][0]):
            marks.clear()  # results were taken back, or the clock was
        if results != self._at_start and (not marks or results > _MARK_GROWTH * marks[-1][1]):
            marks.append((now, results))
        while len(marks) > 1 and marks[1][1] <= results / 2:
            marks.popleft()
        since_first_job = self._model.clock.seconds or 0
        if not marks or results == marks[0][1]:
            return since_first_job if self._at_start else now - marks[0][0] if marks else 0
        then, before = marks[0]
        return min(results * (now - then) / (results - before), since_first_job)
