"""BOINC's client, event by event: when it contacts the server, and what it asks for."""

import math

from emulator.scheduler import schedule
from emulator.state import DAY, MOST_HELD, NONE, SUCCEEDS, Record, World, available, kernel, random
from emulator.tasks import (
    SOON,
    UPLOAD_ENDS,
    UPLOAD_STARTS,
    deadline_misses,
    drop_overdue,
    end_copies,
    least_buffer,
    remaining,
    start_copies,
    waiting_seconds,
)
from emulator.transitioner import receive, time_out

_ON_FRACTION_MEMORY = 10 * DAY
_BUFFER_CHECK_SECONDS = 60.0
_REQUEST_POLLS = 2


@kernel
def pass_time(w: World, index: int) -> None:
    host = w.hosts[index]
    passed = w.server[0].now - host.updated
    if host.on_fraction != host.on:
        kept = math.exp(-passed / _ON_FRACTION_MEMORY)
        host.on_fraction = kept * host.on_fraction + (1 - kept) * host.on
    host.updated += passed
    if host.on:
        host.on_clock += passed
        for kind in range(host.kinds):
            row = w.processors[index, kind].running
            while row != NONE:
                copy = w.copies[row]
                w.owners[copy.owner].busy_cpu += passed * copy.cpu
                row = copy.next


@kernel
def _toggle(w: World, host: Record) -> None:
    host.on = not host.on
    if host.on:
        host.next_toggle = w.sessions[host.session, 1]
    else:
        host.session += 1
        more = host.session <= host.last_session
        host.next_toggle = w.sessions[host.session, 0] if more else math.inf


@kernel
def _look_ahead(w: World, index: int, kind: int) -> tuple[float, float]:
    """Works out what a processor would ask for. Returns when it must ask, and when a copy ends."""
    server, host, processor = w.server[0], w.hosts[index], w.processors[index, kind]
    least, share = least_buffer(server), available(host)
    most = least + server.extra_buffer
    waiting = buffered = waiting_seconds(w, index, kind) / share
    soonest, first_end, row = math.inf, math.inf, processor.running
    while row != NONE:
        copy = w.copies[row]
        left = copy.ends - host.on_clock
        seconds = remaining(w, index, copy, left) / share
        buffered += min(seconds, most) * copy.width
        soonest, first_end = min(soonest, seconds), min(first_end, left)
        row = copy.next
    processor.idle = processor.count - processor.busy if processor.waiting == NONE else 0
    # Until then, every core has work.
    spread = max(buffered / processor.count, soonest + waiting / processor.count)
    saturated = 0.0 if processor.idle else min(spread, soonest + waiting)
    wants = saturated < most and host.held - host.unreported <= MOST_HELD
    processor.seconds = max(most * processor.count - buffered, SOON) if wants else 0.0
    if saturated < least:
        asks = processor.backed_off_until if wants else math.inf
    else:
        asks = server.now + max((saturated - least) * share, _BUFFER_CHECK_SECONDS)
    return asks, server.now + first_end


@kernel
def _contact_server(w: World, index: int) -> None:
    """Reports what has finished. Whatever its reason, it also asks to fill the whole buffer."""
    server, host = w.server[0], w.hosts[index]
    asks = False
    for kind in range(host.kinds):
        processor = w.processors[index, kind]
        if processor.seconds:
            asks, processor.delay = True, deadline_misses(w, index, kind)[1]
    while host.finished != NONE:
        row = host.finished
        host.finished = w.copies[row].next
        receive(w, index, w.copies[row])
        w.free_copies[server.free_copies] = row
        server.free_copies += 1
    host.held -= host.unreported
    host.unreported, host.report_by, host.failures = 0, math.inf, 0
    host.contacted = server.now + _REQUEST_POLLS * server.client_poll
    host.paused_until = host.contacted + server.request_pause
    if not asks:
        return
    served = schedule(w, index)
    for kind in range(host.kinds):
        processor = w.processors[index, kind]
        if served >> kind & 1:
            processor.backoff = processor.backed_off_until = 0.0
        elif processor.seconds and server.now >= processor.backed_off_until:
            processor.backoff = min(max(2 * processor.backoff, server.first_backoff), DAY)
            processor.backed_off_until = server.now + processor.backoff * (0.5 + random(host))


@kernel
def _next_look(server: Record, host: Record, time: float) -> float:
    """The client looks at whether to contact the server only so often."""
    time = max(time, host.paused_until, server.now)
    if server.client_pause and time < math.inf:
        looks = math.ceil((time - host.contacted - SOON) / server.client_pause)
        time = host.contacted + looks * server.client_pause
    return time


@kernel
def _is_uploading(w: World, host: Record) -> bool:
    """It does not contact the server meanwhile."""
    poll, row = w.server[0].client_poll, host.finished
    while row != NONE:
        copy = w.copies[row]
        if copy.ending == SUCCEEDS and host.on_clock - copy.ends >= UPLOAD_STARTS * poll:
            return bool(host.on_clock - copy.ends < UPLOAD_ENDS * poll - SOON)
        row = copy.next
    return False


@kernel
def step(w: World, index: int) -> float:
    """Brings a host up to now, and returns the time of its next event."""
    server, host = w.server[0], w.hosts[index]
    pass_time(w, index)
    changed = False
    for kind in range(host.kinds if host.on else 0):
        changed |= end_copies(w, index, kind)
    if server.now >= host.next_toggle:
        _toggle(w, host)
        changed = True
    if server.now >= host.next_deadline:
        time_out(w, index)
    if not host.on:
        return float(min(host.next_toggle, host.next_deadline))
    if host.has_overdue:
        for kind in range(host.kinds):
            drop_overdue(w, index, kind)
        host.has_overdue, changed = False, True
    has_contacted = False
    while True:
        contact, upcoming = host.report_by, min(host.next_toggle, host.next_deadline)
        for kind in range(host.kinds):
            if changed:
                start_copies(w, index, kind)
            asks, ends = _look_ahead(w, index, kind)
            contact, upcoming = min(contact, asks), min(upcoming, ends)
        contact = _next_look(server, host, contact)
        if contact <= server.now + SOON and _is_uploading(w, host):
            contact = _next_look(server, host, server.now + server.client_poll)
        if has_contacted or contact > server.now + SOON:
            return float(min(upcoming, max(contact, server.now + SOON)))
        _contact_server(w, index)
        has_contacted = changed = True
