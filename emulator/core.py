"""The event core: BOINC's scheduler, transitioner and validator, and its clients.

Only a host's own events change that host, so the heap needs one entry a host, and each step
replaces the top. It is one file because Numba's cache does not follow imports.
"""

import math
from typing import Any

import numpy as np

from emulator.state import (
    CRASHED,
    CRASHES,
    DROPPED,
    FEEDER_SLOTS,
    HEADROOM,
    HITS_LIMIT,
    LOST,
    MOST_HELD,
    NONE,
    REQUESTED,
    RETURNED,
    SENT,
    STOPPED,
    SUCCEEDS,
    TIMED_OUT,
    UNIT,
    VALIDATED,
    Table,
    World,
)
from kotree.compiling import cached_njit, compiled_helper
from specs.arrays import Bools, Floats, Ints

Record = Any
DAY = 86400.0
_ON_FRACTION_MEMORY = 10 * DAY
_LEAST_BUFFER = 180.0
_MOST_UNREPORTED = 64
_LEAST_TIME_LIMIT, _REPLACEMENT_TIME_LIMIT = 120.0, 12 * 3600.0
_HOST_SAMPLES, _VERSION_SAMPLES, _MOST_SPEED_UP = 10, 100, 250.0
_SOON = 1e-6


@compiled_helper
def _random(host: Record) -> float:
    """Each host has its own stream, SplitMix64."""
    host.random += np.uint64(0x9E3779B97F4A7C15)
    mixed = (host.random ^ (host.random >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(mixed >> np.uint64(11)) / 2.0**53


@compiled_helper
def _log(w: World, kind: int, job: int, host: int, flops: float, value: float, sent: float) -> None:
    server = w.server[0]
    entry = w.log[server.logged]
    entry.kind, entry.job, entry.host, entry.time = kind, job, host, server.now
    entry.flops, entry.value, entry.sent = flops, value, sent
    server.logged += 1


# The transitioner and the validator


@compiled_helper
def _set_unsent(server: Record, unit: Record, unsent: int) -> None:
    server.queued_flops += (unsent - unit.unsent) * unit.estimate
    server.queued_jobs += int(unsent > 0) - int(unit.unsent > 0)
    unit.unsent = unsent


@compiled_helper
def _release(w: World, row: int) -> None:
    """Drops a reference from a copy or from the queue. After the last, the row is free."""
    server, unit = w.server[0], w.units[row]
    unit.references -= 1
    if unit.references == 0:
        server.redundant_cpu += unit.unchecked_cpu
        unit.unchecked_cpu = 0
        w.free_units[server.free_units] = row
        server.free_units += 1


@compiled_helper
def _give_up(w: World, row: int) -> None:
    unit = w.units[row]
    unit.closed = True
    _set_unsent(w.server[0], unit, 0)
    disagreed = unit.honest + unit.lies > unit.quorum
    kind = STOPPED if unit.hit_limit else CRASHED if unit.had_crash or disagreed else LOST
    _log(w, kind, row, NONE, unit.bound, math.nan, math.nan)


@compiled_helper
def _transition(w: World, row: int) -> None:
    """Makes the copies that the unit now lacks, unless it has had too many."""
    server, unit = w.server[0], w.units[row]
    if unit.closed:
        return
    successes = unit.honest + unit.lies
    lacking = unit.target - unit.unsent - unit.in_progress - successes
    room = unit.quorum + server.spare_copies - unit.total
    too_many = unit.errors > server.max_errors or successes > unit.quorum + server.spare_successes
    if too_many or (lacking > 0 and room <= 0):
        _give_up(w, row)
        return
    for _ in range(min(lacking, room)):
        w.retries[server.retries] = row
        server.retries += 1
        unit.total += 1
        unit.references += 1
        _set_unsent(server, unit, unit.unsent + 1)


@compiled_helper
def _averaged(mean: float, samples: int, sample: float) -> float:
    """BOINC's running average, given the number of samples with this one."""
    if samples > 1:
        sample = min(sample, 10 * mean)
    return mean + (sample - mean) * (1 / samples if samples <= 20 else 0.01)


@compiled_helper
def _credit(server: Record, host: Record, unit: Record, cpu: float) -> None:
    """A valid result raises the quota, and teaches the server how fast the host is."""
    host.quota += 1
    host.samples += 1
    host.elapsed_per_flop = _averaged(host.elapsed_per_flop, host.samples, cpu / unit.estimate)
    server.speed_samples += 1
    ratio = cpu * host.speed / unit.estimate
    server.speed_ratio = _averaged(server.speed_ratio, server.speed_samples, ratio)


@compiled_helper
def _validate(w: World, row: int, index: int, cpu: float) -> None:
    """Honest results agree with each other, and a lie agrees with nothing."""
    server, unit, host = w.server[0], w.units[row], w.hosts[index]
    accepted = not host.lies or (unit.quorum == 1 and not unit.validated)
    if accepted:
        _credit(server, host, unit, cpu)
    if accepted and not unit.validated:
        unit.honest += 1
        unit.unchecked_cpu += cpu
    else:
        unit.lies += not unit.validated
        server.redundant_cpu += cpu
    if unit.validated or unit.honest + unit.lies < unit.quorum:
        return
    if unit.honest <= unit.quorum // 2:
        unit.target = max(unit.target, unit.honest + unit.lies + 1)
        return
    unit.validated = unit.closed = True
    _set_unsent(server, unit, 0)
    server.useful_cpu += unit.unchecked_cpu
    unit.unchecked_cpu = 0
    witness = index if accepted else NONE
    _log(w, VALIDATED, row, witness, unit.estimate, cpu if accepted else math.nan, math.nan)


@compiled_helper
def _receive(w: World, index: int, copy: Record) -> None:
    server, host, unit = w.server[0], w.hosts[index], w.units[copy.unit]
    if not copy.timed_out:
        unit.in_progress -= 1
    if copy.ending == SUCCEEDS:
        if not copy.timed_out:
            _log(w, RETURNED, unit.job, index, unit.estimate, copy.cpu_needed, copy.sent)
        if host.quota < server.daily_quota:
            host.quota = min(2 * host.quota, server.daily_quota)
        _validate(w, copy.unit, index, copy.cpu_needed)
    elif copy.ending == HITS_LIMIT:
        unit.hit_limit = True
        server.aborted_cpu += copy.cpu_needed
        server.copies_stopped += 1
    elif copy.ending == CRASHES:
        unit.had_crash = True
        server.failed_cpu += copy.cpu_needed
    if copy.ending != SUCCEEDS:
        unit.errors += 1
        host.quota = max(host.quota - 1, 1)
    _transition(w, copy.unit)
    _release(w, copy.unit)


@compiled_helper
def _time_out(w: World, index: int) -> None:
    """Happens on the server, whether or not the host is on."""
    server, host = w.server[0], w.hosts[index]
    host.next_deadline = math.inf
    for first in (host.running, host.waiting, host.finished):
        row = first
        while row != NONE:
            copy = w.copies[row]
            if not copy.timed_out and copy.deadline <= server.now:
                unit = w.units[copy.unit]
                copy.timed_out = True
                unit.in_progress -= 1
                host.quota = max(host.quota - 1, 1)
                server.copies_timed_out += 1
                _log(w, TIMED_OUT, unit.job, index, unit.estimate, math.nan, copy.sent)
                _transition(w, copy.unit)
            elif not copy.timed_out:
                host.next_deadline = min(host.next_deadline, copy.deadline)
            row = copy.next


# The feeder and the scheduler


@compiled_helper
def _fill_slot(w: World, slot: int) -> None:
    """Leaves the slot with a unit that still needs a copy sent, or empty if there is none."""
    server = w.server[0]
    while w.slots[slot] == NONE or w.units[w.slots[slot]].unsent == 0:
        if w.slots[slot] != NONE:
            _release(w, w.slots[slot])
        if server.retries > 0:
            server.retries -= 1
            w.slots[slot] = w.retries[server.retries]
        elif server.queue_head < server.queue_tail:
            w.slots[slot] = w.queue[server.queue_head]
            server.queue_head += 1
        else:
            w.slots[slot] = NONE
            return


@compiled_helper
def _projected_speed(server: Record, host: Record) -> float:
    speed: float = host.speed
    if host.samples > _HOST_SAMPLES:
        speed = min(1 / host.elapsed_per_flop, _MOST_SPEED_UP * host.speed)
    elif server.speed_samples > _VERSION_SAMPLES:
        speed = host.speed / server.speed_ratio
    return speed


@compiled_helper
def _available(host: Record) -> float:
    fraction: float = min(max(host.on_fraction, 0.1), 1.0)
    return fraction


@compiled_helper
def _send(w: World, index: int, unit_row: int) -> None:
    """The copy takes over the queue's reference to the unit. How it will end is settled here."""
    server, host, unit = w.server[0], w.hosts[index], w.units[unit_row]
    server.free_copies -= 1
    row = w.free_copies[server.free_copies]
    copy = w.copies[row]
    copy.unit, copy.next, copy.timed_out = unit_row, NONE, False
    copy.sent, copy.deadline = server.now, server.now + unit.delay
    copy.cpu_needed, copy.ending = unit.true_flops / host.speed, SUCCEEDS
    if unit.crashes or (host.error_rate > 0 and _random(host) < host.error_rate):
        copy.cpu_needed, copy.ending = copy.cpu_needed * _random(host), CRASHES
    limit = unit.bound / host.seen_speed
    limit = _REPLACEMENT_TIME_LIMIT if limit < _LEAST_TIME_LIMIT else limit
    if copy.cpu_needed > limit:
        copy.cpu_needed, copy.ending = limit, HITS_LIMIT
    if host.waiting == NONE:
        host.waiting = row
    else:
        w.copies[host.last_waiting].next = row
    host.last_waiting = row
    host.held += 1
    host.sent_today += 1
    host.waiting_flops += unit.estimate
    host.next_deadline = min(host.next_deadline, copy.deadline)
    _set_unsent(server, unit, unit.unsent - 1)
    unit.in_progress += 1
    server.copies_sent += 1
    server.sent_flops += unit.estimate
    _log(w, SENT, unit.job, index, unit.estimate, math.nan, server.now)


@compiled_helper
def _schedule(w: World, index: int, seconds: float, delay: float) -> int:
    """Fills a request from the feeder's slots, starting at a random one. Returns the jobs sent."""
    server, host = w.server[0], w.hosts[index]
    if host.day != int(server.now / DAY):
        host.day, host.sent_today = int(server.now / DAY), 0
    host.seen_speed = _projected_speed(server, host)
    flops_per_second = host.seen_speed * _available(host)
    requested, idle = seconds * flops_per_second, host.cores - host.busy
    most = min(
        server.jobs_per_request * host.cores,
        host.quota * host.cores - host.sent_today,
        MOST_HELD - host.held,
    )
    sent, assigned = 0, 0.0
    start = int(_random(host) * FEEDER_SLOTS)
    for step in range(FEEDER_SLOTS):
        if sent >= most or (seconds <= 0 and idle <= 0) or server.queued_jobs == 0:
            break
        slot = (start + step) % FEEDER_SLOTS
        _fill_slot(w, slot)
        if w.slots[slot] == NONE:
            continue
        unit = w.units[w.slots[slot]]
        duration = unit.estimate / flops_per_second
        # An idle host takes one job, however hopeless.
        if delay > 0 and delay + duration > unit.delay:
            continue
        _send(w, index, w.slots[slot])
        w.slots[slot] = NONE
        sent, assigned, idle = sent + 1, assigned + unit.estimate, idle - 1
        seconds, delay = seconds - duration, delay + duration / host.cores
    server.requests += 1
    server.requests_without_work += sent == 0
    _log(w, REQUESTED, sent, index, requested, assigned, math.nan)
    return sent


# The client


@compiled_helper
def _pass_time(w: World, host: Record) -> None:
    server = w.server[0]
    passed = server.now - host.updated
    kept = math.exp(-passed / _ON_FRACTION_MEMORY)
    host.on_fraction = kept * host.on_fraction + (1 - kept) * host.on
    host.updated = server.now
    if host.on:
        host.on_clock += passed
        server.busy_cpu += passed * host.busy


@compiled_helper
def _toggle(w: World, host: Record) -> None:
    host.on = not host.on
    if host.on:
        host.next_toggle = w.sessions[host.session, 1]
    else:
        host.session += 1
        more = host.session <= host.last_session
        host.next_toggle = w.sessions[host.session, 0] if more else math.inf


@compiled_helper
def _finish(w: World, host: Record, row: int) -> None:
    server, copy = w.server[0], w.copies[row]
    copy.next, host.finished = host.finished, row
    host.unreported += 1
    due = server.now if host.unreported >= _MOST_UNREPORTED else server.now + server.report_delay
    host.report_by = min(host.report_by, due, max(copy.deadline - DAY, server.now))


@compiled_helper
def _end_copies(w: World, host: Record) -> None:
    row, host.running = host.running, NONE
    while row != NONE:
        copy = w.copies[row]
        following = copy.next
        if copy.ends <= host.on_clock + _SOON:
            host.busy -= 1
            _finish(w, host, row)
        else:
            copy.next, host.running = host.running, row
        row = following


@compiled_helper
def _start_copies(w: World, host: Record) -> None:
    """In order of arrival. A copy that is overdue before it has started is dropped."""
    while host.waiting != NONE:
        row = host.waiting
        copy = w.copies[row]
        if host.busy == host.cores and not copy.timed_out:
            return
        host.waiting = copy.next
        left = host.waiting_flops - w.units[copy.unit].estimate
        host.waiting_flops = 0.0 if host.waiting == NONE else left
        if copy.timed_out:
            copy.ending, copy.cpu_needed = DROPPED, 0.0
            _finish(w, host, row)
        else:
            copy.ends = host.on_clock + copy.cpu_needed
            copy.next, host.running = host.running, row
            host.busy += 1


@compiled_helper
def _shortfall(w: World, host: Record) -> tuple[float, float]:
    """The seconds to ask for (0 while the buffer is above its minimum), and the host's delay."""
    server = w.server[0]
    least = max(server.min_buffer, _LEAST_BUFFER)
    most, available = least + server.extra_buffer, _available(host)
    buffered = host.waiting_flops / host.seen_speed / available
    soonest = math.inf
    row = host.running
    while row != NONE:
        copy = w.copies[row]
        left = copy.ends - host.on_clock
        done = 1 - left / copy.cpu_needed
        # The client trusts the program's own progress more as it advances.
        by_estimate = (1 - done) * w.units[copy.unit].estimate / host.seen_speed
        remaining = (done**2 * left + (1 - done**2) * by_estimate) / available
        buffered += min(remaining, most)
        soonest = min(soonest, remaining)
        row = copy.next
    if host.busy < host.cores:
        return max(most * host.cores - buffered, _SOON), 0.0
    saturated = min(
        buffered / host.cores, soonest + host.waiting_flops / host.seen_speed / available
    )
    return (max(most * host.cores - buffered, _SOON) if saturated < least else 0.0), saturated


@compiled_helper
def _contact_server(w: World, index: int, seconds: float, delay: float) -> None:
    server, host = w.server[0], w.hosts[index]
    while host.finished != NONE:
        row = host.finished
        host.finished = w.copies[row].next
        _receive(w, index, w.copies[row])
        w.free_copies[server.free_copies] = row
        server.free_copies += 1
    host.held -= host.unreported
    host.unreported, host.report_by = 0, math.inf
    host.paused_until = server.now + server.request_pause
    if seconds == 0:
        return
    if _schedule(w, index, seconds, delay):
        host.backoff = 0.0
        _start_copies(w, host)
    else:
        host.backoff = min(2 * host.backoff, DAY) if host.backoff else server.first_backoff
        host.backed_off_until = server.now + host.backoff * (0.5 + _random(host))


@compiled_helper
def _step(w: World, index: int) -> float:
    """Brings a host up to now, and returns the time of its next event."""
    now, host = w.server[0].now, w.hosts[index]
    _pass_time(w, host)
    if host.on:
        _end_copies(w, host)
    if now >= host.next_toggle:
        _toggle(w, host)
    if now >= host.next_deadline:
        _time_out(w, index)
    upcoming: float = min(host.next_toggle, host.next_deadline)
    if not host.on:
        return upcoming
    _start_copies(w, host)
    seconds, delay = _shortfall(w, host)
    asks = seconds > 0 and now >= host.backed_off_until
    if now >= host.paused_until and (asks or now >= host.report_by):
        _contact_server(w, index, seconds if asks else 0.0, delay)
        seconds = _shortfall(w, host)[0] if asks else seconds
    contact = min(host.report_by, host.backed_off_until if seconds > 0 else math.inf)
    upcoming = min(upcoming, host.next_deadline, max(contact, host.paused_until, now + _SOON))
    row = host.running
    while row != NONE:
        upcoming = min(upcoming, now + w.copies[row].ends - host.on_clock)
        row = w.copies[row].next
    return upcoming


@compiled_helper
def _replace_top(heap: Table, time: float) -> None:
    """Ties go to the lower host, so that a run repeats exactly."""
    host = heap[0].host
    position = np.int64(0)
    while 2 * position + 1 < len(heap):
        child = 2 * position + 1
        if child + 1 < len(heap):
            left, right = heap[child], heap[child + 1]
            child += (right.time < left.time) | (
                (right.time == left.time) & (right.host < left.host)
            )
        if time < heap[child].time or (time == heap[child].time and host < heap[child].host):
            break
        heap[position] = heap[child]
        position = child
    heap[position].time, heap[position].host = time, host


@compiled_helper
def run(w: World, until: float) -> bool:
    """Runs to `until`, or returns False early because an array is nearly full."""
    server = w.server[0]
    while w.heap[0].time <= until:
        room = min(len(w.log) - server.logged, len(w.retries) - server.retries, server.free_copies)
        if room < HEADROOM:
            return False
        server.now = w.heap[0].time
        _replace_top(w.heap, _step(w, w.heap[0].host))
    server.now = until
    return True


@cached_njit()
def create(
    units: Table,
    rows: Ints,
    ids: Ints,
    quorums: Ints,
    estimates: Floats,
    bounds: Floats,
    delays: Floats,
    true_flops: Floats,
    crashes: Bools,
) -> Table:
    """Writes a new unit into each of these rows, and returns their entries for the queue."""
    blank = np.zeros(1, UNIT)  # a record alone would not keep its array alive
    queue, queued = np.empty(quorums.sum(), np.int32), 0
    for i, row in enumerate(rows):
        units[row] = blank[0]
        unit = units[row]
        unit.job, unit.true_flops, unit.crashes = ids[i], true_flops[i], crashes[i]
        unit.estimate, unit.bound, unit.delay = estimates[i], bounds[i], delays[i]
        unit.quorum = unit.target = unit.unsent = unit.total = unit.references = quorums[i]
        for _ in range(unit.quorum):
            queue[queued] = row
            queued += 1
    return queue


@cached_njit()
def cancel(w: World, rows: Table) -> None:
    """The log must have room for an entry a row."""
    for row in rows:
        _give_up(w, row)


@cached_njit()
def cpu_on_hosts(w: World) -> tuple[float, float]:
    """CPU seconds not yet reported: on copies still in time, and on overdue ones."""
    in_time = overdue = 0.0
    for host in w.hosts:
        _pass_time(w, host)
        for running, first in ((True, host.running), (False, host.finished)):
            row = first
            while row != NONE:
                copy = w.copies[row]
                spent = copy.cpu_needed - (copy.ends - host.on_clock if running else 0.0)
                in_time += 0.0 if copy.timed_out else spent
                overdue += spent if copy.timed_out else 0.0
                row = copy.next
    return in_time, overdue
