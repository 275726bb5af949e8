"""How many jobs the fleet needs now."""

import math
from dataclasses import replace

import numpy as np

from assessment import Assessment, Queue, Records
from assessment.assessor import DEFAULT_WINDOW, Assessor
from generator.batches import Jobs
from generator.engine import StudyEngine
from generator.fleet import Fleet
from specs import InputError
from specs.errors import suggest

_LEAST_UNSENT, _FIRST_UNSENT = 4, 100
# Hosts take most of a day's work at once. Sized by a guess, that could be weeks of it, so the jobs
# out are limited until results have shown how long they are.
_COLD_JOBS, _RESULTS_PER_STEP = 2000, 10
_SETTLED_RESULTS = 1000
_SAMPLE_JOBS = 100
_OVERFULL = 3
_MOST_SWING = 4
# The records hold old estimates. If new jobs are far shorter, CPU_t alone would ask for a flood.
_MOST_QUEUED_PER_SENT, _MOST_TIMES_JOBS_T = 3, 2


class Supply:
    """Keeps `unsent` jobs waiting, or else the work that the assessment asks for."""

    def __init__(
        self, study: StudyEngine, fleet: Fleet, unsent: int | None, ahead_of: str | None = None
    ) -> None:
        if ahead_of and ahead_of not in (series := study.forecasts.shared):
            raise InputError(
                f"--ahead-of needs a @forecast of a time series, and '{ahead_of}' is none"
                f"{suggest(ahead_of, series)}"
            )
        self._ahead_of = ahead_of
        self._study, self._fleet, self._unsent = study, fleet, unsent
        self._assessor = Assessor(study.spec.reference_speed)
        self._since = fleet.now() - DEFAULT_WINDOW
        self._recent_params = np.empty((0, len(study.spec.space)))
        self._job_flops = 0.0
        self.assessment: Assessment | None = None
        self.records = Records()  # the latest

    @property
    def queue(self) -> Queue:
        return self.records.queue or Queue(0, 0.0)

    def wanted(self, open_jobs: int) -> int:
        """How many jobs to add. Below zero if the queue is so overfull that some should go."""
        self.records = records = self._fleet.records(self._since)
        self._since = self._fleet.now()
        queue = self.queue
        if self._unsent is not None:
            return max(self._unsent - queue.jobs, 0)
        self.assessment = self._assessor.assess(records, self._since)
        study, queued = self._study, queue.flops
        if self._ahead_of:
            swing = min(study.forecasts.swing(self._ahead_of), _MOST_SWING)
            cpu_t, jobs_t = swing * self.assessment.cpu_t, swing * self.assessment.jobs_t
            self.assessment = replace(self.assessment, cpu_t=cpu_t, jobs_t=jobs_t)
        # After a restart, the jobs that are out say how large ours are.
        sent_flops = self.assessment.p85_distributed_flops or 0
        self._job_flops = self._job_flops or study.spec.quorum * sent_flops
        if not self._job_flops:
            return max(_FIRST_UNSENT - queue.jobs, 0)
        if study.known_lengths < _SETTLED_RESULTS and len(self._recent_params):
            # The queue's own estimates may still date from the first guess.
            self._job_flops = study.spec.quorum * study.lengths(self._recent_params)[0].mean()
            queued = queue.jobs * self._job_flops
        target = max(
            self.assessment.cpu_t * study.spec.reference_speed, _LEAST_UNSENT * self._job_flops
        )
        wanted = math.ceil((target - queued) / self._job_flops)
        if queued > _OVERFULL * target and self.assessment.finished_flops_per_second:
            return -int(queue.jobs * (1 - target / queued))
        steps = 1 + study.known_lengths / _RESULTS_PER_STEP
        most_queued = _FIRST_UNSENT + min(
            _MOST_QUEUED_PER_SENT * self.assessment.recently_distributed,
            _MOST_TIMES_JOBS_T * self.assessment.jobs_t,
        )
        return int(max(min(wanted, _COLD_JOBS * steps**2 - open_jobs, most_queued - queue.jobs), 0))

    def finish(self, jobs: Jobs, max_deadline: float) -> Jobs:
        """Gives new jobs their final deadlines, and notes their size for the next tick."""
        self._recent_params = np.vstack([jobs.params[:_SAMPLE_JOBS], self._recent_params])[
            :_SAMPLE_JOBS
        ]
        mean = float(jobs.expected_flops @ jobs.quorums) / len(jobs)
        weight = min(len(jobs) / _SAMPLE_JOBS, 1)
        self._job_flops = weight * mean + (1 - weight) * (self._job_flops or mean)
        factor = self.assessment.deadline_factor if self.assessment else 1
        return replace(jobs, deadlines=np.ceil(np.minimum(factor * jobs.deadlines, max_deadline)))
