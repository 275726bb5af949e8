"""Keeping a young study's jobs from waiting, so that they are made when they can be well chosen.

A job that waits, unsent or in a host's buffer, is chosen without the results that come meanwhile.
That matters in proportion to how few there are yet.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from assessment import Records
from generator.batches import Jobs
from generator.bundles import Bundling, WorkUnits, work_units
from generator.fleet import VolunteerFleet
from generator.loop.first_guess import FirstGuess
from generator.loop.plan import Plan
from generator.model.model import Model
from specs.arrays import Floats

_WAIT_SHARE = 1 / 8  # of the time that the results so far would take at today's rate
_MARK_GROWTH = 1.05
# A client runs a job at once, and tells the server that it is busy, only if the deadline is within
# its least buffer, which is 2.4 hours by default. A study that may wait this long is not paced.
LONGEST_WAIT = 2 * 3600
# The server fills a host up to the deadline, going by estimates, and the client drops what it has
# not started by then. So only a deadline of a few units' lengths leaves room for error.
_UNITS_AHEAD, _UNITS_PER_GUESS = 1.5, 1.9
_SHORTEST_PACED_UNIT = 12  # seconds; fetching one takes nearly as long
_MOST_SPREAD = 2.5  # of a unit's upper length over its expected one
_MOST_DEADLINE_FACTOR = 1.5
_SHORTEST_UNIT, _LONGEST_UNIT, _UNITS_PER_WAIT = 30, 600, 4
_UNITS_PER_PLAN = 30
_FIRST_UNITS_OUT, _OUT_PER_RESULT = 100, 0.5
_OUT_PER_IDLE_HOST = 50  # the units that a stock scheduler gives a core at one request
_BUNDLE_DEADLINE_FACTOR, _CHECK_DEADLINE_FACTOR = 24, 6
_SECONDS_TO_BEAR_OUT_A_GUESS, _PATIENCE = 600, 2 * 86400
_LONGEST_GUESS = LONGEST_WAIT / _UNITS_PER_GUESS
_RESULTS_BEYOND_A_GUESS = 10
_STARVED_SECONDS = 3600


class Pace:
    """Says how long a job may wait, and fits bundles, deadlines and the jobs out to that."""

    def __init__(self, model: Model, fleet: VolunteerFleet, plan: Plan) -> None:
        self._model, self._fleet, self._plan = model, fleet, plan
        self._age = _Age(model)
        self.first_guess = FirstGuess(model)
        self._units_made = self._idle_requests = 0
        self._first_taken, self._guess_stands = math.inf, True
        self._last_tick: float | None = None
        self._tick_gaps: deque[float] = deque(maxlen=3)  # a few, so that one slow tick is no matter
        self.wait = 0.0  # seconds
        self._has_short_deadlines, self._starved_at = True, -math.inf
        self.holds_back = True  # whether the queue and the jobs out are kept small
        fleet.patience = min(_PATIENCE, plan.max_deadline)

    @property
    def flops_per_second(self) -> float:
        return self._model.best_sizer.flops_per_second

    def update(self, now: float, records: Records) -> None:
        """Sets the fleet's bundling for this tick."""
        if self._last_tick is not None:
            self._tick_gaps.append(now - self._last_tick)
        self._last_tick = now
        self._first_taken = float(records.sent.sent.min(initial=self._first_taken))
        refused = int(np.count_nonzero(records.requests.assigned_jobs == 0))
        idle = refused if records.idle_requests is None else records.idle_requests
        self._idle_requests += idle
        # Without short deadlines, a few hosts can take all that there is and leave the rest idle.
        if idle and not self._has_short_deadlines:
            self._starved_at = now
        self._guess_stands = now < self._first_taken + _SECONDS_TO_BEAR_OUT_A_GUESS
        self.wait = _WAIT_SHARE * self._age.at(now)
        self.holds_back = self.wait < LONGEST_WAIT and now > self._starved_at + _STARVED_SECONDS
        fleet, speed = self._fleet, self.flops_per_second
        # Such estimates may be far too low, so the server must wait longer than hosts are told.
        fleet.is_guessing = self._model.best_sizer.evidence < _RESULTS_BEYOND_A_GUESS
        most, seconds = fleet.largest_bundle, math.inf
        if fleet.bundle != "auto":
            most = min(most, fleet.bundle)
        else:
            seconds = min(max(self.wait / _UNITS_PER_WAIT, _SHORTEST_UNIT), _LONGEST_UNIT)
            if self._plan.jobs:
                # A short search needs several rounds.
                most = min(most, max(self._plan.jobs // _UNITS_PER_PLAN, 1))
        fleet.bundling = Bundling(most, seconds * speed, fleet.overhead_seconds * speed)

    def queue_share(self, unit_flops: float) -> float:
        """The share of CPU_t to queue. No job can be chosen on results newer than its length."""
        if not self.holds_back:
            return 1
        return min(max(self.wait / 2, unit_flops / self.flops_per_second) / LONGEST_WAIT, 1)

    def most_open(self, unit_flops: float, jobs_per_unit: int) -> float:
        """The most jobs to have out. Long ones would take too many rounds to fill a fleet."""
        is_long = unit_flops > 2 * _LONGEST_UNIT * self.flops_per_second
        may_be_short = self.first_guess.is_in_use and self._guess_stands
        if not self.holds_back or (is_long and not may_be_short):
            return math.inf
        units = _FIRST_UNITS_OUT + _OUT_PER_IDLE_HOST * self._idle_requests
        return units * jobs_per_unit + _OUT_PER_RESULT * self._model.evidence.count

    def finish(self, jobs: Jobs, factor: float, *, are_checks: bool) -> Jobs:
        """Gives each job its unit's deadline. `factor` allows for a fleet that often runs late."""
        self.first_guess.note(jobs)
        overhead = self._fleet.bundling.overhead_flops
        bundling = Bundling(overhead_flops=overhead) if are_checks else self._fleet.bundling
        units = work_units(jobs, bundling)
        deadlines = usual = factor * self._usual_deadlines(units, are_checks=are_checks)
        # Behind a queue of a fixed size, jobs wait whatever their deadlines.
        is_paced = self.wait < LONGEST_WAIT and not self._plan.unsent
        if is_paced and factor <= _MOST_DEADLINE_FACTOR:
            deadlines = np.fmin(self._short_deadlines(units), deadlines)
        if not are_checks:
            self._has_short_deadlines = bool(np.median(deadlines) < np.median(usual))
        self._units_made += len(units)
        return replace(jobs, deadlines=np.repeat(deadlines, units.counts))

    def _usual_deadlines(self, units: WorkUnits, *, are_checks: bool) -> Floats:
        speed = self._model.spec.reference_speed
        # The jobs of a bundle do not all run long.
        excess = (units.upper_flops - units.expected_flops) / np.sqrt(units.counts)
        upper_seconds = (units.expected_flops + excess) / speed
        deadlines = units.deadlines + _BUNDLE_DEADLINE_FACTOR * upper_seconds * (units.counts > 1)
        if are_checks:
            prompt = np.fmax(_CHECK_DEADLINE_FACTOR * units.expected_flops / speed, LONGEST_WAIT)
            deadlines = np.minimum(deadlines, prompt)
        return deadlines

    def _short_deadlines(self, units: WorkUnits) -> Floats:
        """Those that keep hosts' buffers short, or NaN for a unit that cannot have one."""
        fleet = self._fleet
        # The scheduler would keep a slow device from a unit that was timed for a fast one.
        has_plain_build = any(build.is_plain for build in fleet.builds())
        speed = self._model.best_sizer.slowest_speed(has_plain_build=has_plain_build)
        seconds = units.expected_flops / speed
        if self.first_guess.is_in_use:
            is_early = self._units_made < _FIRST_UNITS_OUT and self._guess_stands
            fits = (seconds <= _LONGEST_GUESS) & (is_early and fleet.can_be_patient)
            return np.where(fits, _UNITS_PER_GUESS * np.fmax(seconds, _SHORTEST_UNIT), np.nan)
        is_steady = (units.upper_flops <= _MOST_SPREAD * units.expected_flops) | (units.counts > 1)
        is_steady |= fleet.is_guessing and fleet.can_be_patient
        # A short unit may have as much ahead of it as others, or a busy host would refuse it.
        usual = np.fmax(seconds, np.median(seconds))
        if fleet.bundle == "auto":
            is_steady |= seconds < (1 + _UNITS_AHEAD) * fleet.bundling.flops / speed
            usual = np.fmax(seconds, fleet.bundling.flops / speed)
        deadlines = seconds + _UNITS_AHEAD * usual
        fits = is_steady & (usual >= _SHORTEST_PACED_UNIT) & (usual <= 2 * _LONGEST_UNIT)
        # Hosts must be able to hold enough to last until the queue is next filled.
        fits &= deadlines.mean() >= min(self._tick_gaps, default=0)
        return np.where(fits, deadlines, np.nan)


class _Age:
    """How long a study's results so far would take, at the rate of the latest half of them."""

    def __init__(self, model: Model) -> None:
        self._model, self._at_start = model, model.evidence.count
        self._marks: deque[tuple[float, int]] = deque()  # times, and the results by then

    def at(self, now: float) -> float:
        results, marks = self._model.evidence.count, self._marks
        if marks and (results < marks[-1][1] or now < marks[-1][0]):
            marks.clear()  # results were taken back, or the clock was
        if results != self._at_start and (not marks or results > _MARK_GROWTH * marks[-1][1]):
            marks.append((now, results))
        while len(marks) > 1 and marks[1][1] <= results / 2:
            marks.popleft()
        since_first_job = self._model.clock.seconds or 0
        if not marks or results == marks[0][1]:  # no rate is known yet
            if self._at_start:
                return since_first_job
            return now - marks[0][0] if marks else 0
        then, before = marks[0]
        return min(results * (now - then) / (results - before), since_first_job)
