"""The emulated project as arrays of records. Times are seconds, and links are row numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kotree.compiling import has_option

Table = NDArray[Any]
Record = Any
_Function = TypeVar("_Function", bound=Callable[..., object])

NONE = -1
DAY = 86400.0
FEEDER_SLOTS = 100
# A client that holds more units than this asks for none, which bounds what one event can add to
# any array.
MOST_HELD = 1000
HEADROOM = 6 * (MOST_HELD + FEEDER_SLOTS)
MOST_SHUNNED = 8  # hosts that one unit can be kept from

# Kinds of log entry. The last four are a unit's outcome.
REQUESTED, SENT, RETURNED, TIMED_OUT, REPLICA, VALIDATED, CRASHED, STOPPED, LOST = range(9)
# How a copy ends.
SUCCEEDS, CRASHES, HITS_LIMIT, DROPPED = range(4)
# A host's processors, and an app's two queues.
CPU, GPU = range(2)
URGENT, ORDINARY = range(2)


def kernel(function: _Function) -> _Function:
    """Compiles a function that allocates nothing, to be inlined in those of `emulator.core`.

    Only those are cached, since Numba would not notice a change to a callee in another file.
    """
    wanted = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options: dict[str, Any] = {name: value for name, value in wanted.items() if has_option(name)}
    return cast("_Function", njit(forceinline=True, error_model="numpy", **options)(function))


def _record(**kinds: str) -> np.dtype[Any]:
    return np.dtype(
        [(name, kind) for kind, names in kinds.items() for name in names.split()], align=True
    )


HOST = _record(
    # on_clock counts only the time that the host is on; copies end by it.
    f8="speed error_rate on_fraction updated on_clock next_toggle next_deadline report_by "
    "paused_until contacted",
    u8="random",
    i4="kinds session last_session held finished unreported failures",
    b1="on lies keeps_speeds has_overdue",
)
# A host's cores, or its GPUs. `running` and `waiting` are lists of copies.
PROCESSOR = _record(
    f8="backed_off_until backoff seconds delay idle",  # the last three are its request
    i4="count busy running waiting last_waiting",
)
BUILD = _record(
    # Speeds are multiples of one core's. `ratio` is BOINC's pfc_avg, and the scheduler goes by
    # `known_ratio`, its copy of that.
    f8="speed peak cpu_share ratio known_ratio",
    i4="app version processor samples known_samples",
    b1="all_cores offered",
)
# One build on one host. `seen_speed` is the projected speed as the client has it.
INSTALL = _record(f8="elapsed_per_flop seen_speed waiting_flops", i4="samples quota sent_today day")
QUEUE = _record(i4="first last")
# Whoever submits units: a study, or other work.
OWNER = _record(
    f8="queued_flops sent_flops busy_cpu useful_cpu redundant_cpu aborted_cpu failed_cpu "
    "host_seconds wall_seconds program_seconds",
    i8="queued_jobs partly_sent_jobs copies_sent copies_timed_out copies_stopped",
    i4="app",
    b1="reports_at_once has_runner",
)
UNIT = _record(
    # `flops` is the estimate as its owner made it, and `estimate` what the server was given.
    # `ready` is when its copies exist. `elapsed`, `host` and `build` describe its first
    # accepted result, or else the stopped copy that used the most. An `outlier` enters no average.
    # The server waits at least `patience` for a copy, whatever its `delay`.
    f8="true_flops flops estimate bound delay patience ready unchecked_cpu elapsed stopped_flops",
    i8="job serial first_part",
    i4="jobs owner next quorum target unsent queued in_progress honest lies errors total stops "
    "references shunned host build",
    b1="urgent outlier crashes had_crash closed validated",
)
# One job of a unit that goes through the runner. `true_flops` ends where it crashes, if it does.
PART = _record(f8="true_flops bound", b1="crashes")
COPY = _record(
    # `seconds` is its whole time on the host, `elapsed` what the client reports of that, and
    # `left` what remains while it is not running. `cpu` is the
    # cores that it keeps busy, and `width` the cores or GPUs that it reserves. It is `overdue` on
    # the client, and after the grace period `timed_out` on the server.
    f8="sent deadline estimate waiting_flops seconds elapsed left ends cpu crashed stopped",
    i4="unit next",
    i2="owner build width",
    i1="ending",
    b1="started overdue timed_out",
)
# For a request, `flops` is what was asked for, and `job` how many copies it got.
# Its `build` has a bit for each kind of processor that was idle.
# For a copy, `value` is its CPU time, or how long it waited if it has only just been sent.
# For a replica or an outcome, `job` is the unit's row, and `value` the elapsed time.
LOG = _record(f8="time flops value sent", i8="job", i4="host", i2="owner build", i1="kind")
HEAP = _record(f8="time", i8="host")
SERVER = _record(
    f8="now next_feed next_reread feeder_pause "
    "min_buffer extra_buffer report_delay request_pause first_backoff daemon_pause client_pause "
    "client_poll start_up grace",
    i8="free_units free_copies empty_slots urgent_slots queued logged serial "
    "jobs_per_request daily_quota max_errors spare_copies spare_successes "
    "requests requests_without_work",
    b1="all_apps one_result_per_user validator_compares reports_progress",
)


class World(NamedTuple):
    server: Table  # one record
    hosts: Table
    processors: Table  # [hosts, CPU and GPU]
    installs: Table  # [hosts, builds]
    builds: Table
    owners: Table
    heap: Table  # each host once, by the time of its next event
    sessions: Table  # [sessions, 2]: when hosts are on, host by host
    units: Table
    free_units: Table
    shunned: Table  # [units, MOST_SHUNNED]: hosts that must not get it
    parts: Table
    copies: Table
    free_copies: Table
    queues: Table  # [apps, URGENT and ORDINARY]: lists of units with copies for the feeder
    slots: Table  # the feeder's: a unit's row for each copy
    empty_slots: Table
    chosen: Table  # for each app, the build for the request at hand
    scratch: Table  # [2, most cores]
    log: Table


@dataclass(frozen=True)
class Settings:
    """The server's and the clients' settings, with a new project's defaults."""

    jobs_per_request: int = 50  # max_wus_to_send, for each core
    daily_quota: int = 500  # daily_result_quota, for each core
    all_apps: bool = False  # the feeder's --allapps, with equal weights
    one_result_per_user: bool = False  # one_result_per_user_per_wu
    grace: float = 3600  # report_grace_period, as `kotree setup` sets it
    validator_compares: bool = True  # or else it accepts anything, as the trivial one does
    daemon_pause: float = 5  # the sleep of the transitioner, the feeder and the validator
    min_buffer: float = 0.1 * DAY
    extra_buffer: float = 0.5 * DAY
    report_delay: float = 3600
    request_pause: float = 7
    first_backoff: float = 600
    client_pause: float = 5  # between its looks at whether to contact the server
    # It takes one turn of its main loop to start the next task, and two for a request. An upload
    # starts after two, and takes two more.
    client_poll: float = 1
    attach_seconds: float = 600  # clients that are on at the start first ask within this time
    fixed_speeds: float = 0  # the share of clients that keep a build's first speed: 8.2.0 to 8.2.8
    # The program runs under the wrapper.
    start_up: float = 2  # seconds that this adds to each unit
    reports_progress: bool = False  # a bundle does, whatever the program
    # The daemon's units: <report_immediately/>, and the limits on errors, and on copies and
    # successes beyond the quorum.
    report_immediately: bool = True
    max_errors: int = 2
    spare_copies: int = 6
    spare_successes: int = 3


@kernel
def random(host: Record) -> float:
    """Each host has its own stream, SplitMix64."""
    host.random += np.uint64(0x9E3779B97F4A7C15)
    mixed = (host.random ^ (host.random >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(mixed >> np.uint64(11)) / 2.0**53


@kernel
def available(host: Record) -> float:
    fraction: float = min(max(host.on_fraction, 0.1), 1.0)
    return fraction


@kernel
def width_of(build: Record, processor: Record) -> int:
    """The cores or GPUs that one of its copies reserves."""
    width: int = processor.count if build.all_cores else 1
    return width


@kernel
def new_entry(server: Record, log: Table, host: int) -> Record:
    entry = log[server.logged]
    entry.time, entry.host = server.now, host
    server.logged += 1
    return entry
