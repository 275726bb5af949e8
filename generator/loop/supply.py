"""How many jobs the fleet needs now, and which of those in its queue are stale."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from assessment import Assessment, Queue, Records
from assessment.assessor import DEFAULT_WINDOW, Assessor
from generator.batches import Jobs
from generator.bundles import Bundling
from generator.fleet import Fleet, VolunteerFleet
from generator.loop.pace import Pace
from generator.loop.plan import Plan
from generator.model.model import Model
from specs import InputError
from specs.arrays import Floats, Ints
from specs.errors import suggest
from specs.spec import NO_CASE

_LEAST_UNSENT, _FIRST_UNSENT = 4, 100  # work units
_FIRST_UNITS = 24  # on BOINC, which learns wrong speeds from units that were sized by a guess
# Hosts take most of a day's work at once. Sized by a guess, that could be weeks of it, so the jobs
# out are limited until results have shown how long they are.
_COLD_JOBS, _RESULTS_PER_STEP = 2000, 10
_SETTLED_RESULTS = 1000
_SAMPLE_JOBS = 100
_OVERFULL = 3
# After a restart, records may be missing, since BOINC purges them.
_WATCHED_BEFORE_WITHDRAWING = 6 * 3600
_GROWTH = 1.25
_QUEUED_PER_IDLE_HOST = 3  # work units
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
        self.pace = Pace(model, fleet, plan) if isinstance(fleet, VolunteerFleet) else None
        self._since: float | None = None
        self._may_withdraw_from = -math.inf
        self._left_waiting = 0  # by the last tick
        self._recent_params = np.empty((0, len(model.spec.space)))
        self.job_flops = 0.0  # of one job with all its copies
        self.assessment: Assessment | None = None
        self.records = Records()  # the latest
        # Where studies share a fleet: the most that a tick may add, and what the last lacked.
        self.most_jobs, self.lacking = math.inf, 0

    @property
    def queue(self) -> Queue:
        return self.records.queue or Queue(0, 0.0)

    @property
    def bundling(self) -> Bundling:
        return self._fleet.bundling if isinstance(self._fleet, VolunteerFleet) else Bundling()

    @property
    def jobs_per_unit(self) -> int:
        """How many jobs the next work units will probably hold."""
        most, flops, _ = self.bundling
        if most == 1 or flops == math.inf:
            return most
        job = self.job_flops / self._model.spec.quorum or self._guessed_flops()
        return min(max(round(flops / job), 1), most)

    @property
    def unit_cost(self) -> float:
        """What a further work unit costs hosts, in jobs, where jobs are bundled."""
        return self.bundling.overhead_flops / self.job_flops if self.job_flops else 0

    def wanted(self, open_jobs: int, in_flight: int, capacity: int | None, now: float) -> int:
        """How many jobs to add. Below zero if the queue is so overfull that some should go."""
        if self._since is None and open_jobs:
            self._may_withdraw_from = now + _WATCHED_BEFORE_WITHDRAWING
        self.lacking = self._lacking(open_jobs, in_flight, capacity, now)
        wanted, bundle = int(min(self.lacking, self.most_jobs)), self.jobs_per_unit
        return wanted if wanted <= 0 else math.ceil(wanted / bundle) * bundle

    def _guessed_flops(self) -> float:
        space = self._model.spec.space
        return self._mean_flops(space.from_unit(np.full((1, len(space)), 0.5)))

    def _mean_flops(self, params: Floats) -> float:
        cases = np.full(len(params), NO_CASE)
        return float(self._model.best_sizer.lengths(params, cases)[0].mean())

    def _lacking(self, open_jobs: int, in_flight: int, capacity: int | None, now: float) -> int:
        records = self._fleet.records(now - DEFAULT_WINDOW if self._since is None else self._since)
        self._since, waiting = now, self._plan.unsent or capacity
        if self.pace:
            self.pace.update(now, records or Records())
        if records is None or (capacity is not None and records.queue is None):
            # The queue is unknown, so what the fleet has no room for is taken to wait.
            excess = in_flight - (capacity or 0)
            self.records = replace(records or Records(), queue=Queue(max(excess, 0), 0.0))
            return max((_FIRST_UNSENT if waiting is None else waiting) - excess, 0)
        self.records = records
        if waiting is not None:
            return max(waiting - self.queue.jobs, 0)
        return self._assessed(open_jobs, in_flight, now)

    def _assessed(self, open_jobs: int, in_flight: int, now: float) -> int:
        """How many jobs would fill the queue to CPU_t, within the limits on a flood."""
        model, queue, pace = self._model, self.queue, self.pace
        assessment = self.assessment = self._assess(now)
        taken, self._left_waiting = self._left_waiting - queue.jobs, queue.jobs
        queued = queue.flops
        if model.best_sizer.evidence < _SETTLED_RESULTS and len(self._recent_params):
            # The queue's own estimates may still date from the first guess.
            self.job_flops = model.spec.quorum * self._mean_flops(self._recent_params)
            queued = queue.jobs * self.job_flops
        bundle = self.jobs_per_unit
        # After a restart, the jobs that are out say how large ours are.
        sent_flops = assessment.p85_distributed_flops or 0
        job = self.job_flops = self.job_flops or model.spec.quorum * sent_flops / bundle
        if not job:
            return max((_FIRST_UNITS if pace else _FIRST_UNSENT) * bundle - queue.jobs, 0)
        # Where the records show too little demand, how fast the queue drains must tell it.
        drained = _GROWTH * taken if self.records.queue else _FIRST_UNSENT - open_jobs
        least = self._least_queued(assessment, drained, bundle)
        cpu_t, share = assessment.cpu_t * model.spec.reference_speed, 1.0
        most_open = _COLD_JOBS * bundle * (1 + model.best_sizer.evidence / _RESULTS_PER_STEP) ** 2
        if pace:
            cpu_t = min(cpu_t, _MOST_TIMES_JOBS_T * assessment.jobs_t * bundle * job)
            share, held = pace.queue_share(bundle * job), open_jobs - in_flight
            paced = pace.most_open(bundle * job / model.spec.quorum, bundle)
            most_open = min(most_open, paced + held)
        full = max(cpu_t, least * job)
        wanted = math.ceil((max(share * cpu_t, least * job) - queued) / job)
        if isinstance(self._fleet, VolunteerFleet) and model.spec.quorum > 1:
            # Where users are few, those who had the first copies would find nothing, and back off.
            partly_sent = self._fleet.partly_sent()
            wanted, full = max(wanted, least - queue.jobs + partly_sent), full + partly_sent * job
        may_withdraw = assessment.finished_flops_per_second and now >= self._may_withdraw_from
        if queued > _OVERFULL * full and may_withdraw:
            return -int(queue.jobs * (1 - full / queued))
        room = max(_most_queued(assessment) * bundle, least) - queue.jobs
        return int(max(min(wanted, most_open - open_jobs, room), 0))

    def _assess(self, now: float) -> Assessment:
        assessment = self._assessor.assess(self.records, now)
        if not self._plan.ahead_of:
            return assessment
        swing = min(self._model.forecasts.swing(self._plan.ahead_of), _MOST_SWING)
        return replace(assessment, cpu_t=swing * assessment.cpu_t, jobs_t=swing * assessment.jobs_t)

    def _least_queued(self, assessment: Assessment, drained: float, bundle: int) -> int:
        """The jobs to keep waiting, however little CPU_t asks for."""
        is_first = self.pace and not assessment.distributed
        least = (_FIRST_UNITS if is_first else _LEAST_UNSENT) * bundle
        if not assessment.cpu_t:
            return max(least, math.ceil(drained))
        if self.pace:
            sent = len(self.records.sent) * bundle / self._model.spec.quorum
            least = max(least, math.ceil(min(drained, _GROWTH * sent)))
            if not self.queue.jobs:
                # Each host that was left idle will be back for as much as a short deadline allows.
                least += _QUEUED_PER_IDLE_HOST * bundle * (self.records.idle_requests or 0)
        return least

    def finish(self, jobs: Jobs, *, are_checks: bool = False) -> Jobs:
        """Gives new jobs their final deadlines, and notes their size for the next tick."""
        factor = self.assessment.deadline_factor if self.assessment else 1
        if self.pace:
            jobs, factor = self.pace.finish(jobs, factor, are_checks=are_checks), 1
        recent = np.vstack([jobs.params[:_SAMPLE_JOBS], self._recent_params])
        self._recent_params = recent[:_SAMPLE_JOBS]
        self._left_waiting += len(jobs)
        mean = float(jobs.expected_flops @ jobs.quorums) / len(jobs)
        weight = min(len(jobs) / _SAMPLE_JOBS, 1)
        self.job_flops = weight * mean + (1 - weight) * (self.job_flops or mean)
        deadlines = np.minimum(factor * jobs.deadlines, self._plan.max_deadline)
        return replace(jobs, deadlines=np.ceil(deadlines))


def _most_queued(assessment: Assessment) -> float:
    """The most work units to queue, going by how many hosts have lately taken."""
    return _FIRST_UNSENT + min(
        _MOST_QUEUED_PER_SENT * assessment.recently_distributed,
        _MOST_TIMES_JOBS_T * assessment.jobs_t,
    )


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
