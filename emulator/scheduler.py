"""BOINC's feeder and scheduler: which copies a host gets when it asks for work."""

import math

from emulator.state import (
    CPU,
    DAY,
    FEEDER_SLOTS,
    GPU,
    MOST_SHUNNED,
    NONE,
    ORDINARY,
    REQUESTED,
    SENT,
    SUCCEEDS,
    URGENT,
    Record,
    World,
    available,
    kernel,
    new_entry,
    random,
    width_of,
)
from emulator.transitioner import log_copy, release, set_unsent

_HOST_SAMPLES, _BUILD_SAMPLES = 10, 100  # more than this many are believed
_MOST_SPEED_UP, _GUESSED_GPU_SPEED = 250.0, 10.0
_CHOICE_NOISE = 0.1
_REREAD_SECONDS = 600.0


@kernel
def _next_unit(w: World, slot: int, when: float) -> int:
    """The unit that is next for this slot: an urgent one, or else the oldest."""
    apps, best = len(w.queues), NONE
    first, count = (slot % apps, 1) if w.server[0].all_apps else (0, apps)
    for lane in (URGENT, ORDINARY):
        for app in range(first, first + count):
            row = w.queues[app, lane].first
            # Retries that the transitioner has yet to make are passed over, but not new units.
            while row != NONE and w.units[row].ready > when:
                row = w.units[row].next if w.units[row].total > w.units[row].quorum else NONE
            if row != NONE and (best == NONE or w.units[row].serial < w.units[best].serial):
                best = row
        if best != NONE:
            break
    return best


@kernel
def _dequeue(w: World, row: int) -> None:
    unit = w.units[row]
    unit.queued -= 1
    w.server[0].queued -= 1
    if unit.queued:
        return
    queue = w.queues[w.owners[unit.owner].app, URGENT if unit.urgent else ORDINARY]
    if queue.first == row:
        queue.first = unit.next
        return
    before = queue.first
    while w.units[before].next != row:
        before = w.units[before].next
    w.units[before].next = unit.next
    if queue.last == row:
        queue.last = before


@kernel
def feed(w: World) -> None:
    """Makes the feeder's latest pass, if no request has come since. It fills the empty slots."""
    server = w.server[0]
    if server.now < server.next_feed:
        return
    when = server.now
    if server.feeder_pause:
        when -= server.now % server.feeder_pause
        server.next_feed = when + server.feeder_pause
    if server.now >= server.next_reread:
        for build in w.builds:
            build.known_ratio, build.known_samples = build.ratio, build.samples
        server.next_reread = server.now + _REREAD_SECONDS
    for position in range(server.empty_slots - 1, -1, -1):
        if not server.queued:
            break
        slot = w.empty_slots[position]
        while w.slots[slot] == NONE:
            row = _next_unit(w, slot, when)
            if row == NONE:
                break
            _dequeue(w, row)
            if w.units[row].unsent == 0:
                release(w, row)
                continue
            w.slots[slot] = row
            server.urgent_slots += w.units[row].urgent
            server.empty_slots -= 1
            w.empty_slots[position] = w.empty_slots[server.empty_slots]


@kernel
def empty_slot(w: World, slot: int) -> None:
    server = w.server[0]
    server.urgent_slots -= w.units[w.slots[slot]].urgent
    w.slots[slot], w.empty_slots[server.empty_slots] = NONE, slot
    server.empty_slots += 1


@kernel
def projected_speed(host: Record, build: Record, install: Record, width: int) -> float:
    peak = host.speed * build.peak * width
    cores = build.cpu_share + _GUESSED_GPU_SPEED if build.processor == GPU else width
    speed: float = host.speed * cores
    if install.samples > _HOST_SAMPLES:
        speed = min(1 / install.elapsed_per_flop, _MOST_SPEED_UP * peak)
    elif build.known_samples > _BUILD_SAMPLES:
        speed = peak / build.known_ratio
    return speed


@kernel
def _has_quota(install: Record, processor: Record) -> bool:
    """A quota of 1 is for the whole host. Any other is for each core or GPU."""
    most = install.quota * (processor.count if install.quota > 1 else 1)
    return bool(install.sent_today < most)


@kernel
def _choose_build(w: World, index: int, kind: int, app: int) -> int:
    """The one that seems fastest on this host, with some noise while little is known of it."""
    host, processor = w.hosts[index], w.processors[index, kind]
    best, best_speed, today = NONE, 0.0, int(w.server[0].now / DAY)
    for row in range(len(w.builds)):
        build, install = w.builds[row], w.installs[index, row]
        if not build.offered or build.app != app or build.processor != kind:
            continue
        if install.day != today:
            install.day, install.sent_today = today, 0
        if not _has_quota(install, processor) or (build.all_cores and processor.count == 1):
            continue
        width, samples = width_of(build, processor), max(install.samples, 1)
        learned = projected_speed(host, build, install, width)
        speed = (learned * (samples - 1) + host.speed * build.peak * width) / samples
        noise = 0.0
        if best != NONE:
            radius = math.sqrt(-2 * math.log(1 - random(host)))
            noise = _CHOICE_NOISE * radius * math.cos(2 * math.pi * random(host)) / samples
        if speed * (1 + noise) > best_speed:
            best, best_speed = row, speed
    return best


@kernel
def _shuns(w: World, row: int, index: int) -> bool:
    found = False
    for position in range(min(w.units[row].shunned, MOST_SHUNNED)):
        found |= w.shunned[row, position] == index
    return found


@kernel
def _send(w: World, index: int, unit_row: int, build_row: int, speed: float) -> None:
    """The copy takes over the slot's reference to the unit."""
    server, host, unit = w.server[0], w.hosts[index], w.units[unit_row]
    build, install, owner = w.builds[build_row], w.installs[index, build_row], w.owners[unit.owner]
    processor = w.processors[index, build.processor]
    server.free_copies -= 1
    row = w.free_copies[server.free_copies]
    copy = w.copies[row]
    copy.unit, copy.owner, copy.build, copy.next = unit_row, unit.owner, build_row, NONE
    copy.sent, copy.deadline = server.now, server.now + unit.delay
    copy.estimate = copy.waiting_flops = unit.estimate
    copy.width = width_of(build, processor)
    copy.cpu, copy.ending = copy.width * build.cpu_share, SUCCEEDS
    copy.seconds = copy.elapsed = copy.left = copy.crashed = copy.stopped = 0.0
    copy.started = copy.overdue = copy.timed_out = False
    if processor.waiting == NONE:
        processor.waiting = row
    else:
        w.copies[processor.last_waiting].next = row
    processor.last_waiting = row
    host.held += 1
    host.next_deadline = min(host.next_deadline, copy.deadline)
    if not (host.keeps_speeds and install.seen_speed):
        install.seen_speed = speed
    install.sent_today += 1
    install.waiting_flops += unit.estimate
    if server.one_result_per_user:
        w.shunned[unit_row, unit.shunned % MOST_SHUNNED] = index
        unit.shunned += 1
    set_unsent(owner, unit, unit.unsent - 1)
    unit.in_progress += 1
    owner.copies_sent += 1
    owner.sent_flops += unit.flops
    log_copy(w, index, copy, server.now - unit.ready + server.daemon_pause / 2).kind = SENT


@kernel
def _fill(w: World, index: int, kind: int, most: int) -> int:
    """Serves one processor's request from the slots, starting at a random one, urgent units first.

    Returns how many copies were sent.
    """
    server, host, asked = w.server[0], w.hosts[index], w.processors[index, kind]
    for app in range(len(w.chosen)):
        w.chosen[app] = _choose_build(w, index, kind, app)
    seconds, idle, delay = asked.seconds, asked.idle, asked.delay
    sent, start = 0, int(random(host) * FEEDER_SLOTS)
    for step in range(0 if server.urgent_slots else FEEDER_SLOTS, 2 * FEEDER_SLOTS):
        if sent >= most or (seconds <= 0 and idle <= 0) or server.empty_slots == FEEDER_SLOTS:
            break
        slot = (start + step) % FEEDER_SLOTS
        row = w.slots[slot]
        if row == NONE or w.units[row].urgent != (step < FEEDER_SLOTS):
            continue
        unit = w.units[row]
        build_row = w.chosen[w.owners[unit.owner].app]
        if build_row == NONE:
            continue
        build, install = w.builds[build_row], w.installs[index, build_row]
        if not _has_quota(install, asked):
            break
        width = width_of(build, asked)
        speed = projected_speed(host, build, install, width)
        duration = unit.estimate / speed / available(host)
        # A host that reports no delay takes one copy, however hopeless.
        if (delay > 0 and delay + duration > unit.delay) or _shuns(w, row, index):
            continue
        empty_slot(w, slot)
        if unit.unsent == 0:  # it was cancelled while it sat there
            release(w, row)
            continue
        _send(w, index, row, build_row, speed)
        sent, idle = sent + 1, idle - width
        seconds, delay = seconds - duration * width, delay + duration * width / asked.count
    return sent


@kernel
def schedule(w: World, index: int) -> int:
    """Answers the requests of a host's processors. Returns a bit for each that got work."""
    server, host = w.server[0], w.hosts[index]
    feed(w)
    most = server.jobs_per_request * w.processors[index, CPU].count
    served, idle, sent, requested = 0, 0, 0, 0.0
    for kind in range(host.kinds - 1, -1, -1):
        seconds = w.processors[index, kind].seconds
        if seconds:
            count = _fill(w, index, kind, most - sent)
            served, sent = served | (count > 0) << kind, sent + count
            idle |= (w.processors[index, kind].idle > 0) << kind
            speed = host.speed * (_GUESSED_GPU_SPEED if kind == GPU else 1)
            requested += seconds * speed * available(host)
    server.requests += 1
    server.requests_without_work += sent == 0
    entry = new_entry(server, w.log, index)
    entry.kind, entry.job, entry.owner, entry.build = REQUESTED, sent, NONE, idle
    entry.flops = requested
    return served
