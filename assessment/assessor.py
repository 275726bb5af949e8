"""How much work to queue, how long a job may be, and how much time to allow it.

The inputs are those of the SC12 slides. They print no formula, so these are ours.
"""

import math
from dataclasses import dataclass

import numpy as np

from assessment.records import Records
from assessment.window import FadingCounts, MovingSample, MovingSums
from specs import Spec

HOUR = 3600.0
DEFAULT_WINDOW = 24 * HOUR
_SAMPLE_SIZE = 2048
# The queue holds this much of what the fleet finishes, or this much of what it has lately taken.
_FINISHED_COVER, _FINISHED_HORIZON = 1.7 * HOUR, 6 * HOUR
_TAKEN_COVER, _TAKEN_HORIZON = 0.4 * HOUR, 0.5 * HOUR
_UNSATISFIED_HORIZON = 0.25 * HOUR
_RECENT = 3 * HOUR
# A queue below this share of its last target is taken to have run dry.
_DRY = 0.05
_TOLERATED_TIME_OUTS, _MOST_DEADLINE_FACTOR = 0.05, 3.0
_PERCENTILE = 85
# A time-out comes days after the jobs that left with it and returned, so this outlasts the window.
_SIZE_MEMORY = 7 * 24 * HOUR

(
    _REQUESTS,
    _UNSATISFIED,
    _INFERRED,
    _SATISFIED,
    _ASSIGNED_FLOPS,
    _JOBS_OF_UNKNOWN_SIZE,
    _SENT,
    _SENT_FLOPS,
    _RETURNED,
    _RETURNED_FLOPS,
    _TIMED_OUT,
    _CHANNELS,
) = range(12)


@dataclass(frozen=True)
class Assessment:
    """How much work to queue and how long jobs may be, with the counts that this rests on.

    `assess` returns it, and `kotree assess --json` prints the same fields. Counts cover the window
    that was assessed. A job counts once for each copy that went to a host.

    Attributes:
        cpu_t: The work that the queue should hold now, in seconds on the reference core.
        jobs_t: A like target in jobs. It rests on counts of jobs, so wrong estimates of their
            lengths do not change it.
        max_job_flops: The longest sensible job, in flops, or `None` if no job timed out.
        deadline_factor: What to multiply deadlines by, from 1 to 3. It rises with the share of
            jobs that timed out.
        requests: How many requests hosts made.
        unsatisfied_requests: How many of them got no work, not counting those known to have
            asked for none.
        inferred_unsatisfied_requests: How many of those are uncertain, because the log does not
            say whether the host asked for work.
        mean_assigned_flops: The mean work given to a request that got any, or `None` if none did.
        distributed: How many jobs were sent.
        recently_distributed: How many were sent in the last three hours.
        returned: How many came back before their deadline.
        timed_out: How many did not.
        p85_distributed_flops: The 85th percentile of the estimates of the jobs sent, or `None`
            if there were none.
        p85_timed_out_flops: The same for the jobs that timed out.
        finished_flops_per_second: The rate at which work came back over the last six hours.

    Examples:
        A job of 1e13 flops came back after an hour, and another timed out.

        >>> from assessment import Distributed, Records, TimeOuts, assess
        >>> nan = float("nan")
        >>> sent = Distributed.of([(1, 1e13, 3500, 0, 3600), (2, 1e13, nan, 0, nan)])
        >>> late = TimeOuts.of([(2, 1e13, 0, 7200)])
        >>> found = assess(Records(sent=sent, returned=sent[:1], timeouts=late))
        >>> found.returned, found.timed_out, found.p85_timed_out_flops
        (1, 1, 10000000000000.0)
        >>> round(found.cpu_t), found.deadline_factor
        (7400, 1)
    """

    cpu_t: float
    jobs_t: float
    max_job_flops: float | None
    deadline_factor: float
    requests: int
    unsatisfied_requests: int
    inferred_unsatisfied_requests: int
    mean_assigned_flops: float | None
    distributed: int
    recently_distributed: int
    returned: int
    timed_out: int
    p85_distributed_flops: float | None
    p85_timed_out_flops: float | None
    finished_flops_per_second: float


class Assessor:
    """Keeps a moving window of records. Its cost follows the new records, not the history.

    Percentiles come from the latest `sample_size` jobs in the window, or from all if that is None.
    """

    def __init__(
        self,
        reference_speed: float,
        window: float = DEFAULT_WINDOW,
        sample_size: int | None = _SAMPLE_SIZE,
    ) -> None:
        self._reference_speed, self._window = reference_speed, window
        self._sums = MovingSums(window, _CHANNELS)
        self._sent, self._timed_out = (MovingSample(window, sample_size) for _ in range(2))
        self._sizes_on_time, self._sizes_late = (FadingCounts(_SIZE_MEMORY) for _ in range(2))
        self._first_event = math.inf
        self._last_target = 0.0

    def assess(self, records: Records, now: float) -> Assessment:
        """Takes in records that it has not seen before."""
        self._add(records, now)
        totals = self._sums.total()
        p85_distributed = self._sent.percentile(_PERCENTILE)
        p85_timed_out = self._timed_out.percentile(_PERCENTILE)
        mean_assigned = _mean_assigned(totals)
        finished = self._rate(_RETURNED_FLOPS, _FINISHED_HORIZON, now)
        target = self._cover(_RETURNED_FLOPS, _SENT_FLOPS, now) + (p85_distributed or 0)
        jobs = self._cover(_RETURNED, _SENT, now)
        # While there is work in the queue, more of it would not have helped those who got none.
        if records.queue is None or records.queue.flops <= _DRY * self._last_target:
            unsatisfied = self._sums.total(_UNSATISFIED_HORIZON)[_UNSATISFIED]
            target += unsatisfied * (mean_assigned or 0)
            jobs += unsatisfied * totals[_SENT] / max(totals[_SATISFIED], 1)
        self._last_target = target
        late_share = totals[_TIMED_OUT] / (
            totals[_TIMED_OUT] + totals[_RETURNED] + 1 / _TOLERATED_TIME_OUTS
        )
        return Assessment(
            cpu_t=target / self._reference_speed,
            jobs_t=jobs,
            max_job_flops=self._longest_job(p85_timed_out),
            deadline_factor=min(
                max(math.sqrt(late_share / _TOLERATED_TIME_OUTS), 1), _MOST_DEADLINE_FACTOR
            ),
            requests=round(totals[_REQUESTS]),
            unsatisfied_requests=round(totals[_UNSATISFIED]),
            inferred_unsatisfied_requests=round(totals[_INFERRED]),
            mean_assigned_flops=mean_assigned,
            distributed=round(totals[_SENT]),
            recently_distributed=round(self._sums.total(_RECENT)[_SENT]),
            returned=round(totals[_RETURNED]),
            timed_out=round(totals[_TIMED_OUT]),
            p85_distributed_flops=p85_distributed,
            p85_timed_out_flops=p85_timed_out,
            finished_flops_per_second=finished,
        )

    def _add(self, records: Records, now: float) -> None:
        requests, sent, returned, timeouts = (
            records.requests,
            records.sent,
            records.returned,
            records.timeouts,
        )
        if self._first_event == math.inf:
            self._first_event = records.times.min(initial=math.inf)
        self._sums.advance(now)
        satisfied, unsatisfied = requests.satisfied, requests.unsatisfied
        sized = ~np.isnan(requests.assigned_flops)
        self._sums.add(
            _REQUESTS,
            requests.times,
            np.ones(len(requests)),
            unsatisfied,
            unsatisfied & np.isnan(requests.requested_flops),
            satisfied,
            np.where(sized, requests.assigned_flops, 0),
            np.where(sized | ~satisfied, 0, requests.assigned_jobs),
        )
        self._sums.add(_SENT, sent.sent, np.ones(len(sent)), sent.flops)
        self._sums.add(_RETURNED, returned.collected, np.ones(len(returned)), returned.flops)
        self._sent.add(sent.sent, sent.flops, now)
        self._sizes_on_time.add(returned.flops, now)
        self._sizes_late.add(timeouts.flops, now)
        self._sums.add(_TIMED_OUT, timeouts.deadlines, np.ones(len(timeouts)))
        self._timed_out.add(timeouts.deadlines, timeouts.flops, now)

    def _cover(self, returned: int, sent: int, now: float) -> float:
        return max(
            self._rate(returned, _FINISHED_HORIZON, now) * _FINISHED_COVER,
            self._rate(sent, _TAKEN_HORIZON, now) * _TAKEN_COVER,
        )

    def _rate(self, channel: int, horizon: float, now: float) -> float:
        seconds = max(min(horizon, self._window, now - self._first_event), _UNSATISFIED_HORIZON)
        return self._sums.total(horizon)[channel] / seconds

    def _longest_job(self, p85_timed_out: float | None) -> float | None:
        """The longest sensible job, in flops.

        It is `p85_timed_out` if jobs of that size mostly time out, and far more if they mostly come
        back. Some hosts vanish whatever they were given, so a few time-outs say nothing of length.
        """
        if p85_timed_out is None:
            return None
        late = self._sizes_late.at_least(p85_timed_out)
        on_time = self._sizes_on_time.at_least(p85_timed_out)
        odds = (on_time + 1 / _TOLERATED_TIME_OUTS) / max(late, 1)
        return p85_timed_out * max(odds, 1) ** 2


def _mean_assigned(totals: list[float]) -> float | None:
    if not totals[_SATISFIED]:
        return None
    mean_job = totals[_SENT_FLOPS] / max(totals[_SENT], 1)
    # Replies count other apps' jobs too, but no more can have been ours than we sent.
    unsized = min(totals[_JOBS_OF_UNKNOWN_SIZE], totals[_SENT])
    return (totals[_ASSIGNED_FLOPS] + unsized * mean_job) / totals[_SATISFIED]


def assess(
    records: Records, reference_speed: float = Spec.reference_speed, window: float | None = None
) -> Assessment:
    """Works out how much work a server should have queued, as of the last event in its records.

    The manual's page "How much work to queue" has the formulas.

    Args:
        records: What the server did.
        reference_speed: The speed of the core whose seconds `cpu_t` counts, in flops a second.
            The default is 2.5e9.
        window: How far to look back, in seconds. By default all the records count.

    Returns:
        The work to queue, the longest sensible job and a factor for deadlines.

    Examples:
        For six hours, a job of 9e12 flops left every minute and came back an hour later. That
        is the work of 60 reference cores, and the queue should hold about 1.7 hours of it.

        >>> from assessment import Distributed, Records, assess
        >>> sent = Distributed.of([(n, 9e12, 3600, 60 * n, 60 * n + 3600) for n in range(360)])
        >>> found = assess(Records(sent=sent, returned=sent))
        >>> round(found.cpu_t / 3600 / 60, 1)
        1.7
    """
    times = records.times if len(records.times) else np.zeros(1)
    window = window or max(float(np.ptp(times)), HOUR)
    return Assessor(reference_speed, window, None).assess(records, float(times.max()))
