"""How many jobs the fleet needs now, and which of those in its queue are stale."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from assessment import Assessment, Queue, Records
from assessment.assessor import DEFAULT_WINDOW, Assessor
from generator.batches import Jobs
from generator.fleet import Fleet
from generator.loop.plan import Plan
from generator.model.model import Model
from specs import InputError
from specs.arrays import Ints
from specs.errors import suggest

_LEAST_UNSENT, _FIRST_UNSENT = 4, 100
# Hosts take most of a day's work at once. Sized by a guess, that could be weeks of it, so the jobs
# out are limited until results have shown how long they are.
_COLD_JOBS, _RESULTS_PER_STEP = 2000, 10
_SETTLED_RESULTS = 1000
_SAMPLE_JOBS = 100
_OVERFULL = 3
_GROWTH = 1.25
_MOST_SWING = 4
# The records hold old estimates. If new jobs are far shorter, CPU_t alone would ask for a flood.
_MOST_QUEUED_PER_SENT, _MOST_TIMES_JOBS_T = 3, 2
_STALE_SECONDS, _CHECK_SECONDS = 24 * 3600, 3600


class Supply:
    """Keeps the plan's `unsent` jobs waiting, or the fleet's capacity, or else what is assessed."""

    def __init__(self, model: Model, fleet: Fleet, plan: Plan) -> None:
        if (ahead_of := plan.ahead_of) and ahead_of not in (series := model.forecasts.shared):
            raise InputError(
                f"--ahead-of needs a @forecast of a time series, and '{ahead_of}' is none"
                f"{suggest(ahead_of, series)}"
            )
        self._model, self._fleet, self._plan = model, fleet, plan
        self._assessor = Assessor(model.spec.reference_speed)
        self._since: float | None = None
        self._left_waiting = 0  # by the last tick
        self._recent_params = np.empty((0, len(model.spec.space)))
        self._job_flops = 0.0
        self.assessment: Assessment | None = None
        self.records = Records()  # the latest
        # Where studies share a fleet: the most work that the next tick may add, and all so far.
        self.most_flops, self.made_flops = math.inf, 0.0

    @property
    def queue(self) -> Queue:
        return self.records.queue or Queue(0, 0.0)

    def wanted(self, open_jobs: int, in_flight: int, capacity: int | None, now: float) -> int:
        """How many jobs to add. Below zero if the queue is so overfull that some should go."""
        wanted = self._lacking(open_jobs, in_flight, capacity, now)
        if self.most_flops < wanted * self._job_flops or self.most_flops <= 0:
            return min(wanted, math.ceil(max(self.most_flops, 0) / (self._job_flops or 1)))
        return wanted

    def _lacking(self, open_jobs: int, in_flight: int, capacity: int | None, now: float) -> int:
        records = self._fleet.records(now - DEFAULT_WINDOW if self._since is None else self._since)
        self._since, waiting = now, self._plan.unsent or capacity
        if records is None or (capacity is not None and records.queue is None):
            # The queue is unknown, so what the fleet has no room for is taken to wait.
            excess = in_flight - (capacity or 0)
            self.records = replace(records or Records(), queue=Queue(max(excess, 0), 0.0))
            return max((_FIRST_UNSENT if waiting is None else waiting) - excess, 0)
        self.records = records
        if waiting is not None:
            return max(waiting - self.queue.jobs, 0)
        return self._assessed(open_jobs, now)

    def _assessed(self, open_jobs: int, now: float) -> int:
        """How many jobs would fill the queue to CPU_t, within the limits on a flood."""
        queue = self.queue
        taken, self._left_waiting = self._left_waiting - queue.jobs, queue.jobs
        self.assessment = self._assessor.assess(self.records, now)
        model, queued = self._model, queue.flops
        if self._plan.ahead_of:
            swing = min(model.forecasts.swing(self._plan.ahead_of), _MOST_SWING)
            cpu_t, jobs_t = swing * self.assessment.cpu_t, swing * self.assessment.jobs_t
            self.assessment = replace(self.assessment, cpu_t=cpu_t, jobs_t=jobs_t)
        # After a restart, the jobs that are out say how large ours are.
        sent_flops = self.assessment.p85_distributed_flops or 0
        self._job_flops = self._job_flops or model.spec.quorum * sent_flops
        if not self._job_flops:
            return max(_FIRST_UNSENT - queue.jobs, 0)
        if model.sizer.evidence < _SETTLED_RESULTS and len(self._recent_params):
            # The queue's own estimates may still date from the first guess.
            self._job_flops = model.spec.quorum * model.lengths(self._recent_params)[0].mean()
            queued = queue.jobs * self._job_flops
        least = _LEAST_UNSENT
        if not self.assessment.cpu_t:
            # The records show no demand, so how fast the queue drains must tell it.
            drained = _GROWTH * taken if self.records.queue else _FIRST_UNSENT - open_jobs
            least = max(least, math.ceil(drained))
        target = max(self.assessment.cpu_t * model.spec.reference_speed, least * self._job_flops)
        wanted = math.ceil((target - queued) / self._job_flops)
        if queued > _OVERFULL * target and self.assessment.finished_flops_per_second:
            return -int(queue.jobs * (1 - target / queued))
        steps = 1 + model.sizer.evidence / _RESULTS_PER_STEP
        most_queued = _FIRST_UNSENT + min(
            _MOST_QUEUED_PER_SENT * self.assessment.recently_distributed,
            _MOST_TIMES_JOBS_T * self.assessment.jobs_t,
        )
        room = max(most_queued, least) - queue.jobs
        return int(max(min(wanted, _COLD_JOBS * steps**2 - open_jobs, room), 0))

    def finish(self, jobs: Jobs) -> Jobs:
        """Gives new jobs their final deadlines, and notes their size for the next tick."""
        recent = np.vstack([jobs.params[:_SAMPLE_JOBS], self._recent_params])
        self._recent_params = recent[:_SAMPLE_JOBS]
        self._left_waiting += len(jobs)
        mean = float(jobs.expected_flops @ jobs.quorums) / len(jobs)
        self.made_flops += mean * len(jobs)
        weight = min(len(jobs) / _SAMPLE_JOBS, 1)
        self._job_flops = weight * mean + (1 - weight) * (self._job_flops or mean)
        factor = self.assessment.deadline_factor if self.assessment else 1
        deadlines = np.minimum(factor * jobs.deadlines, self._plan.max_deadline)
        return replace(jobs, deadlines=np.ceil(deadlines))


class Staleness:
    """A job is stale after a day, if results have come that a new one could draw on."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._marks: deque[tuple[float, int, int]] = deque()  # time, next id, results
        self._checked = 0  # ids below this were named before

    def newly_stale(self, now: float) -> Ints:
        model, marks = self._model, self._marks
        if not marks or now >= marks[-1][0] + _CHECK_SECONDS:
            marks.append((now, model.jobs.next_id, model.evidence.count))
        first = self._checked
        while marks[0][0] <= now - _STALE_SECONDS and marks[0][2] < model.evidence.count:
            self._checked = marks.popleft()[1]
        if self._checked == first:
            return np.empty(0, np.int64)
        ids = model.jobs.newest_open()
        return ids[(ids >= first) & (ids < self._checked)]
