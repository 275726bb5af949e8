"""Why no copy of a work unit succeeded, and whether the job's parameters are to blame."""

import re
import signal
from collections.abc import Callable
from typing import NamedTuple

from boinc_bridge import runner
from boinc_bridge.bounds import OVER_ITS_BOUND
from boinc_bridge.copies import CLIENT_ERROR, VALIDATE_ERROR
from boinc_bridge.database import CANCELLED, Result, WorkUnit
from boinc_bridge.options import jobs_in
from boinc_bridge.uploads import program_stderr
from generator import State
from generator.programs.processes import with_complaint

STOPPED = "stopped at its time limit"
_TIME_LIMIT, _CHILD_FAILED = 197, 195
_TOO_MANY_SUCCESSES = 4
# Dropped as overdue, or aborted by the server or the volunteer.
_SAYS_NOTHING = (200, 202, 203, 209)
_NOT_THE_JOBS_FAULT = {
    -185: "the program could not be started",
    -186: "a download failed",
    -187: "an upload failed",
    201: "the host's GPU was missing",
}
_MEANINGS = {196: "over its disk bound", 198: "over its memory bound"}
# A transfer's failure has exit status 0, and its own code in the client's message.
_TRANSFER_CODE = re.compile(rb"<error_code>\s*(-\d+)")
_TOO_BIG, _NOT_FOUND = b"-131", b"-161"
_WRAPPERS_LINE = re.compile(
    r"^.*(wrapper|\(\d+\)):? (\(|running|created|app exit|called|.* exited).*$", re.MULTILINE
)
_SIGNALLED = 128


class Failure(NamedTuple):
    state: State
    reason: str
    blamed: Result | None = None  # the copy whose host and times are recorded


def was_stopped(result: Result) -> bool:
    return result.outcome == CLIENT_ERROR and result.exit_status == _TIME_LIMIT


def of_runner_job(status: int, stderr: str) -> tuple[State, str]:
    """The state and the reason for a job that ended under the runner with this shell status."""
    state = State.ABANDONED if status in runner.CANNOT_START else State.FAILED
    cause = f"exit status {status}"
    if status - _SIGNALLED in range(1, 32):
        cause += f" (killed: {signal.strsignal(status - _SIGNALLED)})"
    return state, with_complaint(cause, stderr)


def explain(
    unit: WorkUnit, attempts: list[Result], was_too_low: Callable[[WorkUnit, str], bool]
) -> Failure:
    """Tells a job that failed from one that was lost, or that a host or the server let down."""
    if unit.error_mask & CANCELLED:
        return Failure(State.ABANDONED, "cancelled")
    errors = (
        r for r in attempts if r.outcome == CLIENT_ERROR and r.exit_status not in _SAYS_NOTHING
    )
    failures = [_client_error(unit, result, was_too_low) for result in errors]
    failures += (
        Failure(State.FAILED, "the validator rejected its output", result)
        for result in attempts
        if result.outcome == VALIDATE_ERROR
    )
    if unit.error_mask & _TOO_MANY_SUCCESSES:
        failures.append(Failure(State.FAILED, "its replicas never agreed"))
    if not failures:
        return Failure(State.ABANDONED, "no host returned it in time")

    def weight(failure: Failure) -> tuple[int, bool, bool, float]:
        result = failure.blamed
        is_crash = result is not None and result.outcome == CLIENT_ERROR
        used = result.elapsed_time * result.flops_estimate if result else 0
        return failure.state, failure.reason == STOPPED, is_crash, used

    failure = max(reversed(failures), key=weight)
    is_every_job = failure.blamed and runner.last_failure(_said(failure.blamed))
    if len(jobs_in(unit.name)) > 1 and failure.state == State.FAILED and not is_every_job:
        # There is no telling which of its jobs was the cause.
        return Failure(State.ABANDONED, f"its bundle failed: {failure.reason}", failure.blamed)
    return failure


def _client_error(
    unit: WorkUnit, result: Result, was_too_low: Callable[[WorkUnit, str], bool]
) -> Failure:
    status, said = result.exit_status, _said(result)
    if status == _TIME_LIMIT:
        return Failure(State.FAILED, STOPPED, result)
    if status in _NOT_THE_JOBS_FAULT:
        return Failure(State.ABANDONED, _NOT_THE_JOBS_FAULT[status], result)
    if status in OVER_ITS_BOUND:
        if was_too_low(unit, OVER_ITS_BOUND[status]):
            return Failure(State.ABANDONED, f"{_MEANINGS[status]}, which is higher now", result)
        return Failure(State.FAILED, _MEANINGS[status], result)
    if status == _CHILD_FAILED and (last := runner.last_failure(said)):
        return Failure(*of_runner_job(*last), result)
    if status:
        return Failure(State.FAILED, with_complaint(f"exit status {status}", said), result)
    codes = set(_TRANSFER_CODE.findall(result.stderr_out or b""))
    if _TOO_BIG in codes:
        reason = "an output is larger than <max_nbytes> in the output template"
        return Failure(State.SET_ASIDE, reason, result)
    if codes - {_NOT_FOUND}:
        return Failure(State.ABANDONED, "an upload failed", result)
    return Failure(State.FAILED, "an output file is missing", result)


def _said(result: Result) -> str:
    """Its standard error, without the wrapper's own lines."""
    return _WRAPPERS_LINE.sub("", program_stderr(result))
