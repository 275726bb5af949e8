"""The emulated project as arrays of records. Times are seconds, and links are row numbers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]
NONE = -1
FEEDER_SLOTS = 100
# A client holds at most this many jobs, which bounds what one event can add to any array.
MOST_HELD = 1000
HEADROOM = 4 * MOST_HELD

# Kinds of log entry. The last four are a job's outcome.
REQUESTED, SENT, RETURNED, TIMED_OUT, VALIDATED, CRASHED, STOPPED, LOST = range(8)
# How a copy ends.
SUCCEEDS, CRASHES, HITS_LIMIT, DROPPED = range(4)


def _record(**kinds: str) -> np.dtype[Any]:
    return np.dtype(
        [(name, kind) for kind, names in kinds.items() for name in names.split()], align=True
    )


HOST = _record(
    # on_clock counts only the time that the host is on; copies end by it.
    f8="speed error_rate on_fraction updated on_clock next_toggle next_deadline report_by "
    "backed_off_until backoff paused_until waiting_flops seen_speed elapsed_per_flop",
    u8="random",
    i4="cores session last_session running busy waiting last_waiting held finished unreported "
    "samples quota sent_today day",
    b1="on lies",
)
UNIT = _record(
    f8="true_flops estimate bound delay unchecked_cpu",
    i8="job",
    i4="quorum target unsent in_progress honest lies errors total references",
    b1="crashes hit_limit had_crash closed validated",
)
COPY = _record(
    f8="sent deadline cpu_needed ends",
    i4="unit next",
    i1="ending",
    b1="timed_out",
)
# For a request, `flops` is what was asked for, `value` what was assigned, and `job` how many.
# For a copy, `value` is its CPU time. For an outcome, `job` is the unit's row.
LOG = _record(f8="time flops value sent", i8="job", i4="host", i1="kind")
HEAP = _record(f8="time", i8="host")
SERVER = _record(
    f8="now queued_flops sent_flops speed_ratio "
    "busy_cpu useful_cpu redundant_cpu aborted_cpu failed_cpu "
    "min_buffer extra_buffer report_delay request_pause first_backoff attach_seconds",
    i8="queued_jobs queue_head queue_tail retries free_units free_copies logged speed_samples "
    "jobs_per_request daily_quota max_errors spare_copies spare_successes "
    "requests requests_without_work copies_sent copies_timed_out copies_stopped",
)


class World(NamedTuple):
    server: Table  # one record
    hosts: Table
    heap: Table  # each host once, by the time of its next event
    sessions: Table  # [sessions, 2]: when hosts are on, host by host
    units: Table
    free_units: Table
    copies: Table
    free_copies: Table
    queue: Table  # a unit's row for each unsent copy
    retries: Table  # the same, for copies that go first
    slots: Table  # the feeder's
    log: Table


@dataclass(frozen=True)
class Settings:
    """The server's and the clients' settings, with a new project's defaults."""

    jobs_per_request: int = 50  # max_wus_to_send, for each core
    daily_quota: int = 500  # daily_result_quota, for each core
    min_buffer: float = 0.1 * 86400
    extra_buffer: float = 0.5 * 86400
    report_delay: float = 3600
    request_pause: float = 7
    first_backoff: float = 600
    attach_seconds: float = 600  # clients that are on at the start first ask within this time
    # The daemon's retry limits: errors, and copies and successes beyond the quorum.
    max_errors: int = 2
    spare_copies: int = 6
    spare_successes: int = 3
