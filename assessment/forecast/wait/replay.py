"""Rebuilds the scheduler's state at each submission, in one pass over the log.

A job is seen only by those after it, and a start or an end only at a later second. The kernels
share a file because Numba's cache does not follow imports.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from assessment.forecast.wait.log import Records
from kotree.compiling import cached_njit
from specs.arrays import Floats, Ints

# Other jobs are summed up in circles: by what they have in common with the target.
CIRCLES = ("all", "queue", "smaller", "larger", "similar", "group", "user", "twin")
_OWN_CIRCLES = 0b11000000
MEASURES = (
    *("waiting", "waiting_cores", "waiting_work", "oldest_age", "newest_age"),
    *("running", "running_cores", "running_work", "next_end"),
    *("last_wait", "since_start", "recent_wait", "start_rate", "recent_run"),
    *("short_wait", "quick_share"),
)
(
    _WAITING, _WAITING_CORES, _WAITING_WORK, _OLDEST_AGE, _NEWEST_AGE,
    _RUNNING, _RUNNING_CORES, _RUNNING_WORK, _NEXT_END,
    _LAST_WAIT, _SINCE_START, _RECENT_WAIT, _START_RATE, _RECENT_RUN,
    _SHORT_WAIT, _QUICK_SHARE,
) = range(len(MEASURES))  # fmt: skip
HORIZONS = (60.0, 600.0, 3600.0, 36000.0)
TOTALS = (
    *("user_time", "peak_cores", "expected_run"),
    *(f"freed_{by}_{seconds:.0f}" for by in ("surely", "likely") for seconds in HORIZONS),
)
_USER_TIME, _PEAK_CORES, _EXPECTED_RUN, _FREED = range(4)
# How many jobs the target is linked to: waiting, running and finished, its user's and the others'.
_LINKS = (6, 14, 4, 12, 4, 8)
NEIGHBOURS = sum(_LINKS)
NO_JOB = -1

USER_SECONDS = 5 * 86400.0
_MOST_SCANNED = 512  # of a longer queue, every so many stand for the rest
_RECENT, _OWN_RECENT = 96, 16
_RECENT_FOR_SHORT, _SHORT_WAITS = 512, 40
_MEMORY = 0.8  # the weight of a job in a recent mean, beside the next newer one
_PEAK_HALF_LIFE = 7 * 86400.0
_RATE_SECONDS = 3600.0

Singles = NDArray[np.float32]


class States(NamedTuple):
    """What each of some targets found when it was submitted. A measure of no job is -1."""

    jobs: Records  # the log's
    targets: Records
    measures: Singles  # [targets, CIRCLES, MEASURES]
    totals: Singles  # [targets, TOTALS]
    neighbours: NDArray[np.int32]  # [targets, NEIGHBOURS], into `jobs`, or NO_JOB
    user_times: Singles  # [targets, NEIGHBOURS]

    def measure(self, circle: str, name: str, rows: Ints) -> Singles:
        return self.measures[:, CIRCLES.index(circle), MEASURES.index(name)][rows]

    def total(self, name: str, rows: Ints) -> Singles:
        return self.totals[:, TOTALS.index(name)][rows]


class _Events(NamedTuple):
    """Starts or ends in the order of time, with each user's own as a chain from the newest."""

    times: Floats  # by job
    order: Ints
    done: Ints  # [2]: how many have come by now, and how many by USER_SECONDS ago
    newest: Ints  # by user
    earlier: Ints  # by job
    cores: Floats  # [2, users]: the sum of cores over those that have come
    moments: Floats  # [2, users]: the same, each times its time


class _Scheduler(NamedTuple):
    jobs: Records
    users: Ints  # by job, counted from 0
    expected_runs: Floats  # by job, as guessed at its submission
    starts: _Events
    ends: _Events


def replay(jobs: Records, rows: Ints | None = None) -> States:
    """Each of a log's jobs as a target, or those in these ascending rows."""
    if rows is None:
        return _states(jobs, jobs, np.arange(len(jobs)))
    return _states(jobs, jobs[rows], rows)


def states_after(jobs: Records, targets: Records) -> States:
    """For targets that come after the log's jobs, at one moment, and do not see each other."""
    return _states(jobs, targets, np.full(len(targets), len(jobs)))


def _states(jobs: Records, targets: Records, seen: Ints) -> States:
    names, users = np.unique(np.append(jobs["user"], targets["user"]), return_inverse=True)
    starts, ends = (_events(jobs[time], len(names)) for time in ("start", "end"))
    scheduler = _Scheduler(jobs, users[: len(jobs)], np.zeros(len(jobs)), starts, ends)
    states = States(
        jobs,
        targets,
        np.empty((len(targets), len(CIRCLES), len(MEASURES)), np.float32),
        np.zeros((len(targets), len(TOTALS)), np.float32),
        np.full((len(targets), NEIGHBOURS), NO_JOB, np.int32),
        np.zeros((len(targets), NEIGHBOURS), np.float32),
    )
    _replay(scheduler, states, users[len(jobs) :], seen)
    return states


def _events(times: Floats, users: int) -> _Events:
    chain = np.full(users, NO_JOB), np.full(len(times), NO_JOB)
    sums = np.zeros((2, users)), np.zeros((2, users))
    order = np.argsort(times, kind="stable")
    return _Events(np.ascontiguousarray(times), order, np.zeros(2, np.int64), *chain, *sums)


@cached_njit(nogil=True)
def _replay(scheduler: _Scheduler, states: States, users: Ints, seen: Ints) -> None:
    """`seen` is how many of the log's jobs came before each target."""
    jobs = scheduler.jobs
    waiting, running = np.empty(len(jobs), np.int64), np.empty(len(jobs), np.int64)
    waiting_count = running_count = admitted = row = 0
    busy = peak = peak_time = 0.0
    while row < len(seen):
        is_target = seen[row] == admitted
        now = states.targets[row].submit if is_target else jobs[admitted].submit
        started, ended = scheduler.starts.done[0], scheduler.ends.done[0]
        busy += _advance(scheduler, scheduler.starts, now)
        busy -= _advance(scheduler, scheduler.ends, now)
        peak, peak_time = max(busy, peak * 0.5 ** ((now - peak_time) / _PEAK_HALF_LIFE)), now
        for job in scheduler.starts.order[started : scheduler.starts.done[0]]:
            running[running_count] = job
            running_count += 1
        if scheduler.starts.done[0] > started:
            waiting_count = _keep_pending(waiting[:waiting_count], scheduler.starts.times, now)
        if scheduler.ends.done[0] > ended:
            running_count = _keep_pending(running[:running_count], scheduler.ends.times, now)
        if is_target:
            states.totals[row, _PEAK_CORES] = peak
            present = waiting[:waiting_count], running[:running_count]
            _sum_up(scheduler, states, row, users[row], *present)
            _link(scheduler, states, row, users[row], *present)
            row += 1
        else:
            user = scheduler.users[admitted]
            scheduler.expected_runs[admitted] = _expected_run(scheduler, jobs[admitted], user)
            waiting[waiting_count] = admitted
            waiting_count += 1
            admitted += 1


@cached_njit()
def _advance(scheduler: _Scheduler, events: _Events, now: float) -> float:
    """Lets the events before `now` come, and gives their cores."""
    total = 0.0
    for lag in range(2):
        while events.done[lag] < len(events.order):
            job = events.order[events.done[lag]]
            if events.times[job] >= now - lag * USER_SECONDS:
                break
            user, cores = scheduler.users[job], _cores_held(scheduler.jobs[job])
            events.done[lag] += 1
            events.cores[lag, user] += cores
            events.moments[lag, user] += cores * events.times[job]
            if lag == 0:
                events.earlier[job], events.newest[user] = events.newest[user], job
                total += cores
    return total


@cached_njit()
def _keep_pending(jobs: Ints, times: Floats, now: float) -> int:
    kept = 0
    for job in jobs:
        jobs[kept] = job
        kept += times[job] >= now
    return kept


@cached_njit()
def _cores_held(job: Any) -> float:
    return float(job.allocated if job.allocated > 0 else max(job.cores, 0))


@cached_njit()
def _user_time(scheduler: _Scheduler, user: int, now: float) -> float:
    """Core-seconds held lately: what was held up to now, less what was up to USER_SECONDS ago."""
    starts, ends = scheduler.starts, scheduler.ends
    held = 0.0
    for lag in range(2):
        cores = starts.cores[lag, user] - ends.cores[lag, user]
        moments = starts.moments[lag, user] - ends.moments[lag, user]
        held += (1 - 2 * lag) * (cores * (now - lag * USER_SECONDS) - moments)
    return max(held, 0.0)


@cached_njit()
def _expected_run(scheduler: _Scheduler, job: Any, user: int) -> float:
    """Users ask for far more time than they need, so their last two runs are a better guess."""
    total, count, other = 0.0, 0, scheduler.ends.newest[user]
    for _ in range(_OWN_RECENT):
        if other == NO_JOB or count == 2:
            break
        if scheduler.jobs[other].request_time == job.request_time:
            total += scheduler.jobs[other].end - scheduler.jobs[other].start
            count += 1
        other = scheduler.ends.earlier[other]
    return total / count if count else max(job.request_time, 0.0) / 2


@cached_njit()
def _circles(target: Any, job: Any) -> int:
    """A bit for each of CIRCLES."""
    queue = job.queue == target.queue and job.partition == target.partition
    smaller = job.cores <= target.cores and job.request_time <= target.request_time
    larger = job.cores >= target.cores and job.request_time >= target.request_time
    similar = queue and _are_near(job.cores, target.cores)
    similar = similar and _are_near(job.request_time, target.request_time)
    group, user = job.group == target.group, job.user == target.user
    twin = user and queue and smaller and larger
    shared = 1 | queue << 1 | smaller << 2 | larger << 3 | similar << 4 | group << 5
    return int(shared | user << 6 | twin << 7)


@cached_njit()
def _are_near(one: float, other: float) -> bool:
    return max(one, other) <= 2 * max(min(one, other), 0.5)


@cached_njit()
def _sum_up(
    scheduler: _Scheduler, states: States, row: int, user: int, waiting: Ints, running: Ints
) -> None:
    target, measures, totals = states.targets[row], states.measures[row], states.totals[row]
    measures[:] = 0
    for measure in (_OLDEST_AGE, _NEWEST_AGE, _NEXT_END, _LAST_WAIT, _SINCE_START):
        measures[:, measure] = -1
    totals[_USER_TIME] = _user_time(scheduler, user, target.submit)
    totals[_EXPECTED_RUN] = _expected_run(scheduler, target, user)
    _sum_up_waiting(scheduler, target, waiting, measures)
    _sum_up_running(scheduler, target, running, measures, totals[_FREED:])
    _sum_up_recent(scheduler, scheduler.starts, target, user, measures, _RECENT_WAIT)
    _sum_up_short_waits(scheduler, target, measures)
    _sum_up_recent(scheduler, scheduler.ends, target, user, measures, _RECENT_RUN)


@cached_njit()
def _sum_up_waiting(scheduler: _Scheduler, target: Any, waiting: Ints, measures: Singles) -> None:
    scanned = min(len(waiting), _MOST_SCANNED)
    weight = len(waiting) / max(scanned, 1)
    for position in range(scanned):
        index = waiting[position * (len(waiting) - 1) // max(scanned - 1, 1)]
        job = scheduler.jobs[index]
        circles, cores = _circles(target, job), weight * max(job.cores, 0.0)
        for circle in range(len(CIRCLES)):
            if circles >> circle & 1:
                measures[circle, _WAITING] += weight
                measures[circle, _WAITING_CORES] += cores
                measures[circle, _WAITING_WORK] += cores * scheduler.expected_runs[index]
                measures[circle, _NEWEST_AGE] = target.submit - job.submit
                if measures[circle, _OLDEST_AGE] < 0:
                    measures[circle, _OLDEST_AGE] = target.submit - job.submit


@cached_njit()
def _sum_up_running(
    scheduler: _Scheduler, target: Any, running: Ints, measures: Singles, freed: Singles
) -> None:
    scanned = min(len(running), _MOST_SCANNED)
    weight = len(running) / max(scanned, 1)
    for position in range(scanned):
        index = running[position * (len(running) - 1) // max(scanned - 1, 1)]
        job = scheduler.jobs[index]
        circles, cores = _circles(target, job), weight * _cores_held(job)
        elapsed = target.submit - job.start
        at_most = max(job.request_time - elapsed, 0.0)
        likely = scheduler.expected_runs[index] - elapsed
        if likely < 0:  # it has outrun the guess
            likely = min(elapsed, at_most) if job.request_time > 0 else elapsed
        for step, horizon in enumerate(HORIZONS):
            freed[step] += cores * (at_most <= horizon)
            freed[len(HORIZONS) + step] += cores * (likely <= horizon)
        for circle in range(len(CIRCLES)):
            if circles >> circle & 1:
                measures[circle, _RUNNING] += weight
                measures[circle, _RUNNING_CORES] += cores
                measures[circle, _RUNNING_WORK] += cores * likely
                if not 0 <= measures[circle, _NEXT_END] <= likely:
                    measures[circle, _NEXT_END] = likely


@cached_njit()
def _sum_up_recent(
    scheduler: _Scheduler, events: _Events, target: Any, user: int, measures: Singles, mean: int
) -> None:
    """`mean` is the measure: a geometric mean of waits for starts, and of run times for ends."""
    weights = np.ones(len(CIRCLES))
    own, done = events.newest[user], events.done[0]
    for step in range(min(done, _RECENT) + _OWN_RECENT):
        if step < _OWN_RECENT:
            if own == NO_JOB:
                continue
            job, own, wanted = scheduler.jobs[own], events.earlier[own], _OWN_CIRCLES
        else:
            job, wanted = scheduler.jobs[events.order[done - 1 + _OWN_RECENT - step]], ~_OWN_CIRCLES
        circles, since = _circles(target, job) & wanted, target.submit - job.start
        seconds = job.start - job.submit if mean == _RECENT_WAIT else job.end - job.start
        logarithm = np.log1p(seconds)
        for circle in range(len(CIRCLES)):
            if circles >> circle & 1:
                measures[circle, mean] += weights[circle] * (1 - _MEMORY) * logarithm
                weights[circle] *= _MEMORY
                if mean == _RECENT_WAIT:
                    measures[circle, _START_RATE] += _RATE_SECONDS / (_RATE_SECONDS + since)
                    if measures[circle, _LAST_WAIT] < 0:
                        measures[circle, _LAST_WAIT] = seconds
                        measures[circle, _SINCE_START] = since
    for circle, left in enumerate(weights):
        measures[circle, mean] = np.expm1(measures[circle, mean] / (1 - left)) if left < 1 else -1


@cached_njit()
def _sum_up_short_waits(scheduler: _Scheduler, target: Any, measures: Singles) -> None:
    """How long a job waits even if there is room. It drifts with the scheduler's own cycle."""
    starts, counts = scheduler.starts, np.zeros(len(CIRCLES))
    for index in starts.order[max(starts.done[0] - _RECENT_FOR_SHORT, 0) : starts.done[0]][::-1]:
        job = scheduler.jobs[index]
        wait = job.start - job.submit
        if wait < HORIZONS[1]:
            circles = _circles(target, job)
            for circle in range(len(CIRCLES)):
                if circles >> circle & 1 and counts[circle] < _SHORT_WAITS:
                    counts[circle] += 1
                    measures[circle, _SHORT_WAIT] += wait
                    measures[circle, _QUICK_SHARE] += wait < HORIZONS[0]
    for circle, count in enumerate(counts):
        for measure in (_SHORT_WAIT, _QUICK_SHARE):
            measures[circle, measure] = measures[circle, measure] / count if count else -1


@cached_njit()
def _link(
    scheduler: _Scheduler, states: States, row: int, user: int, waiting: Ints, running: Ints
) -> None:
    ends, links = scheduler.ends, states.neighbours[row]
    places = np.split(links, np.cumsum(np.array(_LINKS[:-1])))
    for kind, jobs in enumerate((waiting, running)):
        scanned = jobs[:: -max(len(jobs) // _MOST_SCANNED, 1)]
        is_own = scheduler.users[scanned] == user
        _spread(scanned[is_own], places[2 * kind])
        _spread(scanned[~is_own], places[2 * kind + 1])
    job = ends.newest[user]
    for place in range(len(places[4])):
        if job != NO_JOB:
            places[4][place], job = job, ends.earlier[job]
    finished = ends.order[max(ends.done[0] - _RECENT, 0) : ends.done[0]][::-1]
    _spread(finished[scheduler.users[finished] != user][: len(places[5])], places[5])
    for place, job in enumerate(links):
        if job != NO_JOB:
            owner = scheduler.users[job]
            states.user_times[row, place] = _user_time(scheduler, owner, states.targets[row].submit)


@cached_njit()
def _spread(jobs: Ints, places: NDArray[np.int32]) -> None:
    """Half of the places go to the first jobs, and the rest evenly to the others, to the last."""
    half = len(places) // 2
    for place in range(min(len(jobs), len(places))):
        if place < half or len(jobs) <= len(places):
            places[place] = jobs[place]
        else:
            step = (place + 1 - half) * (len(jobs) - half) // (len(places) - half)
            places[place] = jobs[half - 1 + step]
