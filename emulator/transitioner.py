"""BOINC's transitioner and validator: what becomes of a unit as its copies come back."""

import math

from emulator.state import (
    CRASHED,
    CRASHES,
    DROPPED,
    HITS_LIMIT,
    LOST,
    NONE,
    ORDINARY,
    REPLICA,
    RETURNED,
    STOPPED,
    SUCCEEDS,
    TIMED_OUT,
    URGENT,
    VALIDATED,
    Record,
    World,
    kernel,
    new_entry,
)

# Averages are plain means up to so many samples, and then give each new one this weight.
_HOST_SAMPLES, _HOST_WEIGHT = 20, 0.01
_BUILD_SAMPLES, _BUILD_WEIGHT = 100, 0.001
_MOST_RATIO = 1e4


@kernel
def set_unsent(owner: Record, unit: Record, unsent: int) -> None:
    owner.queued_flops += (unsent - unit.unsent) * unit.flops
    owner.queued_jobs += (int(unsent > 0) - int(unit.unsent > 0)) * unit.jobs
    was_partly, is_partly = 0 < unit.unsent < unit.quorum, 0 < unsent < unit.quorum
    owner.partly_sent_jobs += (int(is_partly) - int(was_partly)) * unit.jobs
    unit.unsent = unsent


@kernel
def release(w: World, row: int) -> None:
    """Drops a reference from a copy, a slot or a queue. After the last, the row is free."""
    server, unit = w.server[0], w.units[row]
    unit.references -= 1
    if unit.references == 0:
        w.owners[unit.owner].redundant_cpu += unit.unchecked_cpu
        unit.unchecked_cpu = 0
        w.free_units[server.free_units] = row
        server.free_units += 1


@kernel
def add_copies(w: World, row: int, count: int) -> None:
    """The feeder goes by a unit's age, so a retry joins its queue at the front."""
    server, unit = w.server[0], w.units[row]
    owner = w.owners[unit.owner]
    queue = w.queues[owner.app, URGENT if unit.urgent else ORDINARY]
    if unit.queued == 0:
        if queue.first == NONE:
            queue.first, queue.last, unit.next = row, row, NONE
        elif unit.total:
            queue.first, unit.next = row, queue.first
        else:
            w.units[queue.last].next = row
            queue.last, unit.next = row, NONE
    unit.ready = server.now + server.daemon_pause / 2
    unit.queued += count
    unit.total += count
    unit.references += count
    server.queued += count
    set_unsent(owner, unit, unit.unsent + count)


@kernel
def _close(w: World, row: int, kind: int) -> None:
    unit = w.units[row]
    unit.closed = True
    set_unsent(w.owners[unit.owner], unit, 0)
    entry = new_entry(w.server[0], w.log, unit.host)
    entry.kind, entry.job, entry.owner, entry.build = kind, row, unit.owner, unit.build
    entry.value = unit.elapsed


@kernel
def give_up(w: World, row: int) -> None:
    unit = w.units[row]
    disagreed = unit.honest + unit.lies > unit.quorum
    _close(w, row, STOPPED if unit.stops else CRASHED if unit.had_crash or disagreed else LOST)


@kernel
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
        give_up(w, row)
    elif lacking > 0:
        add_copies(w, row, min(lacking, room))


@kernel
def _averaged(mean: float, samples: int, sample: float, plain: int, weight: float) -> float:
    """BOINC's running average, given the number of samples with this one."""
    if samples > 1:
        sample = min(sample, 10 * mean)
    return mean + (sample - mean) * (1 / samples if samples < plain else weight)


@kernel
def _peak_flops(w: World, index: int, copy: Record) -> float:
    flops: float = copy.elapsed * w.hosts[index].speed * w.builds[copy.build].peak * copy.width
    return flops


@kernel
def _credit(w: World, index: int, copy: Record) -> None:
    """A valid result raises the quota, and teaches the server the speeds of host and build."""
    install, build = w.installs[index, copy.build], w.builds[copy.build]
    install.quota += 1
    if w.units[copy.unit].outlier:
        return
    install.samples += 1
    sample = copy.elapsed / copy.estimate
    install.elapsed_per_flop = _averaged(
        install.elapsed_per_flop, install.samples, sample, _HOST_SAMPLES, _HOST_WEIGHT
    )
    ratio = _peak_flops(w, index, copy) / copy.estimate
    if 1 / _MOST_RATIO <= ratio <= _MOST_RATIO:
        build.samples += 1
        build.ratio = _averaged(build.ratio, build.samples, ratio, _BUILD_SAMPLES, _BUILD_WEIGHT)


@kernel
def _witness(unit: Record, index: int, copy: Record) -> None:
    unit.host, unit.build, unit.elapsed = index, copy.build, copy.elapsed


@kernel
def _validate(w: World, index: int, copy: Record, cpu: float) -> None:
    """Honest results agree with each other, and a lie agrees with nothing."""
    server, unit, owner = w.server[0], w.units[copy.unit], w.owners[copy.owner]
    unchallenged = not server.validator_compares or (unit.quorum == 1 and not unit.validated)
    accepted = unchallenged or not w.hosts[index].lies
    if accepted:
        _credit(w, index, copy)
    if accepted and not unit.validated:
        if unit.honest == 0:
            _witness(unit, index, copy)
        unit.honest += 1
        unit.unchecked_cpu += cpu
    else:
        unit.lies += not unit.validated
        owner.redundant_cpu += cpu
    if unit.validated:
        return
    if unit.quorum > 1:
        entry = new_entry(server, w.log, index)
        entry.kind, entry.job, entry.owner, entry.build = REPLICA, copy.unit, copy.owner, copy.build
        entry.value = copy.elapsed
    if unit.honest + unit.lies < unit.quorum:
        return
    if unit.honest <= unit.quorum // 2:
        unit.target = max(unit.target, unit.honest + unit.lies + 1)
        return
    unit.validated = True
    owner.useful_cpu += unit.unchecked_cpu
    unit.unchecked_cpu = 0
    _close(w, copy.unit, VALIDATED)


@kernel
def log_copy(w: World, index: int, copy: Record, value: float) -> Record:
    unit, entry = w.units[copy.unit], new_entry(w.server[0], w.log, index)
    entry.job, entry.owner, entry.build = unit.job, copy.owner, copy.build
    entry.flops, entry.value, entry.sent = unit.flops, value, copy.sent
    return entry


@kernel
def receive(w: World, index: int, copy: Record) -> None:
    server, unit, owner = w.server[0], w.units[copy.unit], w.owners[copy.owner]
    install, cpu = w.installs[index, copy.build], copy.seconds * copy.cpu
    if not copy.timed_out:
        unit.in_progress -= 1
        owner.copies_timed_out += copy.ending == DROPPED
    owner.failed_cpu += copy.crashed * copy.cpu
    owner.aborted_cpu += copy.stopped * copy.cpu
    owner.copies_stopped += copy.stopped > 0
    owner.host_seconds += copy.elapsed * copy.width
    owner.wall_seconds += copy.seconds * copy.width
    owner.program_seconds += max(copy.elapsed - server.start_up, 0) * copy.width
    if copy.ending == SUCCEEDS:
        if not copy.timed_out:
            log_copy(w, index, copy, copy.elapsed * copy.cpu).kind = RETURNED
        if install.quota < server.daily_quota:
            install.quota = min(2 * install.quota, server.daily_quota)
        _validate(w, index, copy, cpu - (copy.crashed + copy.stopped) * copy.cpu)
    else:
        unit.errors += 1
        unit.had_crash |= copy.ending == CRASHES
        install.quota = max(install.quota - 1, 1)
    if copy.ending == HITS_LIMIT:
        unit.stops += 1
        used = _peak_flops(w, index, copy)
        if used > unit.stopped_flops:
            unit.stopped_flops = used
            if unit.honest == 0:
                _witness(unit, index, copy)
    _transition(w, copy.unit)
    release(w, copy.unit)


@kernel
def time_out(w: World, index: int) -> None:
    """Happens on the server, whether or not the host is on."""
    now, grace, host = w.server[0].now, w.server[0].grace, w.hosts[index]
    host.next_deadline = math.inf
    cpu, gpu = w.processors[index, 0], w.processors[index, 1]
    for first in (cpu.running, cpu.waiting, gpu.running, gpu.waiting, host.finished):
        row = first
        while row != NONE:
            copy = w.copies[row]
            if not copy.overdue and copy.deadline <= now:
                copy.overdue = host.has_overdue = True
            due = copy.deadline
            if copy.overdue:
                due = max(due + grace, copy.sent + w.units[copy.unit].patience)
            if not copy.timed_out and due <= now:
                install = w.installs[index, copy.build]
                copy.timed_out = True
                w.units[copy.unit].in_progress -= 1
                install.quota = max(install.quota - 1, 1)
                w.owners[copy.owner].copies_timed_out += 1
                log_copy(w, index, copy, math.nan).kind = TIMED_OUT
                _transition(w, copy.unit)
            elif not copy.timed_out:
                host.next_deadline = min(host.next_deadline, due)
            row = copy.next
