"""How BOINC's client runs its copies: their order, their time limits, and what it expects."""

import math

from emulator.state import (
    CRASHES,
    DAY,
    DROPPED,
    HITS_LIMIT,
    NONE,
    SUCCEEDS,
    Record,
    Table,
    World,
    available,
    kernel,
    random,
    width_of,
)

SOON = 1e-6
UPLOAD_STARTS, UPLOAD_ENDS = 2, 4  # in turns of the client's loop, from the end of the task
_LEAST_BUFFER = 180.0
_MOST_UNREPORTED = 64
_LEAST_TIME_LIMIT, _REPLACEMENT_TIME_LIMIT = 120.0, 12 * 3600.0
_FAILURE_PAUSE, _MOST_FAILURE_PAUSE, _MOST_FAILURES = 60.0, 4 * 3600.0, 10


@kernel
def least_buffer(server: Record) -> float:
    seconds: float = max(server.min_buffer, _LEAST_BUFFER)
    return seconds


@kernel
def remaining(w: World, index: int, copy: Record, left: float) -> float:
    """The running time that the client expects a copy to need, when it really needs `left`."""
    expected: float = copy.estimate / w.installs[index, copy.build].seen_speed
    spent = copy.elapsed - left  # below 0 until the client has started it
    if spent < SOON:
        return expected
    if not (w.server[0].reports_progress or w.units[copy.unit].jobs > 1):
        return float(spent / math.expm1(min(spent / expected, 50)))
    done = spent / copy.elapsed
    return left if spent > expected else float(done * copy.elapsed + (1 - done) * expected - spent)


@kernel
def waiting_seconds(w: World, index: int, kind: int) -> float:
    """The expected running time of the copies that wait, summed over the cores that each needs."""
    seconds = 0.0
    for row in range(len(w.builds)):
        build, install = w.builds[row], w.installs[index, row]
        if build.processor == kind and install.waiting_flops > 0:
            width = width_of(build, w.processors[index, kind])
            seconds += install.waiting_flops / install.seen_speed * width
    return seconds


@kernel
def _occupy(times: Table, count: int, width: int, seconds: float) -> float:
    """Adds a copy to the least busy of `count` cores and those after it, and returns its end."""
    first = 0
    for core in range(1, count):
        if times[core] < times[first]:
            first = core
    for core in range(first, first + width):
        times[core if core < count else core - count] += seconds
    end: float = times[first]
    return end


@kernel
def deadline_misses(w: World, index: int, kind: int) -> tuple[int, float]:
    """How many copies would be late if they ran in order, and how long those alone take.

    A copy counts as late unless it ends a whole minimum buffer before its deadline.
    """
    server, host, processor = w.server[0], w.hosts[index], w.processors[index, kind]
    start, share = server.now + least_buffer(server), available(host)
    earliest, longest, row = host.next_deadline, 0.0, processor.running
    while row != NONE:
        copy = w.copies[row]
        earliest = min(earliest, copy.deadline)
        longest = max(longest, remaining(w, index, copy, copy.ends - host.on_clock))
        row = copy.next
    if start + (longest + waiting_seconds(w, index, kind)) / share <= earliest:
        return 0, 0.0
    ends, busy, misses = w.scratch[0], w.scratch[1], 0
    for core in range(processor.count):
        ends[core] = busy[core] = 0.0
    for runs in (True, False):
        row = processor.running if runs else processor.waiting
        while row != NONE:
            copy = w.copies[row]
            left = copy.ends - host.on_clock if runs else copy.left
            seconds = remaining(w, index, copy, left) / share
            if start + _occupy(ends, processor.count, copy.width, seconds) > copy.deadline:
                misses += 1
                _occupy(busy, processor.count, copy.width, seconds)
            row = copy.next
    return misses, _occupy(busy, processor.count, 0, 0.0)


@kernel
def _run_jobs(w: World, host: Record, copy: Record) -> float:
    """The seconds that the runner's jobs take. It stops each at its bound on one plain core."""
    unit, times_a_core = w.units[copy.unit], w.builds[copy.build].speed * copy.width
    seconds, crashes = 0.0, 0
    for row in range(unit.first_part, unit.first_part + unit.jobs):
        part = w.parts[row]
        own = min(part.true_flops / times_a_core, part.bound) / host.speed
        if part.true_flops / times_a_core > part.bound:
            copy.stopped += own
        elif part.crashes:
            copy.crashed += own
            crashes += 1
        seconds += own
    if crashes == unit.jobs:  # the host may be at fault, so BOINC is to try another
        copy.ending = CRASHES
    return seconds


@kernel
def _settle(w: World, index: int, copy: Record) -> None:
    """Decides how a copy that starts now will end."""
    host, unit, seconds = w.hosts[index], w.units[copy.unit], w.server[0].start_up
    if w.owners[copy.owner].has_runner:
        seconds += _run_jobs(w, host, copy)
    else:
        seconds += unit.true_flops / (host.speed * w.builds[copy.build].speed * copy.width)
    if unit.crashes or (host.error_rate > 0 and random(host) < host.error_rate):
        seconds, copy.ending = seconds * random(host), CRASHES
    limit = unit.bound / w.installs[index, copy.build].seen_speed
    limit = _REPLACEMENT_TIME_LIMIT if limit < _LEAST_TIME_LIMIT else limit
    copy.elapsed = min(seconds, limit)
    copy.seconds = copy.left = copy.elapsed + w.server[0].client_poll
    if seconds > limit:
        copy.ending, copy.crashed, copy.stopped = HITS_LIMIT, 0.0, copy.seconds
    elif copy.ending == CRASHES:
        copy.crashed, copy.stopped = copy.seconds, 0.0
    copy.started = True


@kernel
def _finish(w: World, host: Record, row: int) -> None:
    server, copy = w.server[0], w.copies[row]
    copy.next, host.finished = host.finished, row
    host.unreported += 1
    at_once = w.owners[copy.owner].reports_at_once or host.unreported >= _MOST_UNREPORTED
    urgent = max(copy.deadline - max(DAY, least_buffer(server)), server.now)
    due = server.now if at_once else min(server.now + server.report_delay, urgent)
    host.report_by = min(host.report_by, due + UPLOAD_ENDS * server.client_poll)


@kernel
def end_copies(w: World, index: int, kind: int) -> bool:
    """An upload clears the back-off, and a failure keeps the client from the server for a while."""
    host, processor, any_ended = w.hosts[index], w.processors[index, kind], False
    row, processor.running = processor.running, NONE
    while row != NONE:
        copy = w.copies[row]
        following = copy.next
        if copy.ends > host.on_clock + SOON:
            copy.next, processor.running = processor.running, row
        else:
            any_ended = True
            processor.busy -= copy.width
            _finish(w, host, row)
            if copy.ending == SUCCEEDS:
                processor.backoff = processor.backed_off_until = 0.0
            else:
                if host.failures == _MOST_FAILURES:
                    host.failures, host.paused_until = 0, 0.0
                host.failures += 1
                pause = min(_FAILURE_PAUSE * (1 << host.failures), _MOST_FAILURE_PAUSE)
                until = w.server[0].now + pause * (1 + random(host)) / 2
                host.paused_until = max(host.paused_until, until)
        row = following
    return any_ended


@kernel
def _take_waiting(w: World, index: int, processor: Record, row: int, before: int) -> None:
    copy = w.copies[row]
    if before == NONE:
        processor.waiting = copy.next
    else:
        w.copies[before].next = copy.next
    if copy.next == NONE:
        processor.last_waiting = before
    install = w.installs[index, copy.build]
    left = install.waiting_flops - copy.waiting_flops
    install.waiting_flops = left if left > 1e-9 * copy.waiting_flops else 0.0


@kernel
def drop_overdue(w: World, index: int, kind: int) -> None:
    """Drops those that have not started."""
    processor = w.processors[index, kind]
    before, row = NONE, processor.waiting
    while row != NONE:
        copy = w.copies[row]
        following = copy.next
        if copy.overdue and not copy.started:
            _take_waiting(w, index, processor, row, before)
            copy.ending = DROPPED
            _finish(w, w.hosts[index], row)
        else:
            before = row
        row = following


@kernel
def _most_pressing(w: World, processor: Record) -> tuple[int, int]:
    """The waiting copy with the earliest deadline, and the one before it in the list."""
    best, before_best, before, row = processor.waiting, NONE, NONE, processor.waiting
    while row != NONE:
        copy, rival = w.copies[row], w.copies[best]
        if (copy.deadline, copy.waiting_flops) < (rival.deadline, rival.waiting_flops):
            best, before_best = row, before
        before, row = row, copy.next
    return best, before_best


@kernel
def _suspend_latest(w: World, index: int, processor: Record) -> None:
    """Puts the running copy with the latest deadline at the front of those that wait."""
    worst, before_worst, before, row = processor.running, NONE, NONE, processor.running
    while row != NONE:
        if w.copies[row].deadline > w.copies[worst].deadline:
            worst, before_worst = row, before
        before, row = row, w.copies[row].next
    copy = w.copies[worst]
    if before_worst == NONE:
        processor.running = copy.next
    else:
        w.copies[before_worst].next = copy.next
    processor.busy -= copy.width
    copy.left = copy.ends - w.hosts[index].on_clock
    copy.waiting_flops = copy.estimate * copy.left / copy.seconds
    w.installs[index, copy.build].waiting_flops += copy.waiting_flops
    if processor.waiting == NONE:
        processor.last_waiting = worst
    copy.next, processor.waiting = processor.waiting, worst


@kernel
def start_copies(w: World, index: int, kind: int) -> None:
    """For each copy that would be late, the earliest deadline runs. The rest run in order."""
    processor = w.processors[index, kind]
    misses = deadline_misses(w, index, kind)[0] if processor.waiting != NONE else 0
    while processor.waiting != NONE:
        row, before = _most_pressing(w, processor) if misses else (processor.waiting, NONE)
        copy = w.copies[row]
        if misses:
            ahead, kept, other = 0, 0, processor.running
            while other != NONE:
                if w.copies[other].deadline <= copy.deadline:
                    ahead, kept = ahead + 1, kept + w.copies[other].width
                other = w.copies[other].next
            if ahead >= misses or kept + copy.width > processor.count:
                misses = 0
                continue
        elif processor.busy + copy.width > processor.count:
            return
        _take_waiting(w, index, processor, row, before)
        while processor.busy + copy.width > processor.count:
            _suspend_latest(w, index, processor)
        if not copy.started:
            _settle(w, index, copy)
        copy.ends = w.hosts[index].on_clock + copy.left
        copy.next, processor.running = processor.running, row
        processor.busy += copy.width
