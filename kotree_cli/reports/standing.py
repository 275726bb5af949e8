"""How a study stands, in the words that its own page and the front page share."""

from datetime import UTC, datetime

from generator import Best
from generator.views.status import StudyState
from kotree_cli import text
from kotree_cli.reports.quantities import number
from specs.tables.dates import YEAR_2001

_HOSTS_NAMED = 5
_EXACT_DIGITS, _MOST_DIGITS = 6, 15
_RESUME = "A person has paused it, until: kotree resume"
_STOPPED = "Nothing is running it now, and it left {jobs} out.{last}"
_ACTIVITIES = {
    "Paused and stopped": f"{_STOPPED} {_RESUME}",
    "Stopped": _STOPPED,
    "Paused": _RESUME,
    "Needs a person": "It needs a person, for the reasons at the top of this page.",
    "Ended": "The search has ended, since {reason}.",
    "Running": "It is running, and has {jobs} out.",
    "Waiting": "It has {jobs} out, whose results go to: kotree tell",
    "Idle": "Nothing is running it, and it has no job out.",
    "Not started": "It has made no job yet.",
}


def has_stopped(state: StudyState) -> bool:
    """Whether nothing is running it, though its last loop had not finished."""
    # A loop that ends by itself clears the heartbeat, and its last tick has no job out.
    left_jobs = _jobs_out(state) and not state.awaits_tell
    return not state.is_running and bool(state.orders.heartbeat_due or left_jobs)


def activity(state: StudyState) -> str:
    """A key of `_ACTIVITIES`."""
    signs = (
        has_stopped(state) and state.orders.paused,
        has_stopped(state),
        state.orders.paused,
        state.problems,
        state.latest and state.latest.stopped_because,
        state.is_running,
        state.awaits_tell,
        state.latest or state.outcomes,
        True,
    )
    return next(word for word, sign in zip(_ACTIVITIES, signs, strict=True) if sign)


def activity_sentence(state: StudyState) -> str:
    when = last_result(state)
    return _ACTIVITIES[activity(state)].format(
        jobs=text.counted(min(_jobs_out(state), state.open_jobs), "job"),
        last=f" Last result: {when}." if when else "",
        reason=state.latest and state.latest.stopped_because,
    )


def last_result(state: StudyState) -> str:
    """When the last result came, or nothing if none has."""
    if state.last_result is None:
        return ""
    if state.last_result < YEAR_2001:
        return f"{text.duration(state.last_result)} into the emulation"
    return f"{datetime.fromtimestamp(state.last_result, UTC):%Y-%m-%d %H:%M:%S} UTC"


def warnings(state: StudyState) -> list[str]:
    found = [f"It needs a person: {problem}." for problem in state.problems]
    if hosts := state.doubted_hosts:
        named = ", ".join(map(str, hosts[:_HOSTS_NAMED])) + "…" * (len(hosts) > _HOSTS_NAMED)
        are = "is" if len(hosts) == 1 else "are"
        found.append(f"{text.counted(len(hosts), 'host')} {are} doubted ({named}): kotree hosts")
    return found


def best_goal(best: Best | None) -> tuple[str, str]:
    """The value with as many digits as it needs, and how sure it is."""
    if not best:
        return "none yet", ""
    doubt = "" if best.confirmed else "unconfirmed"
    if not best.interval or best.interval[0] == best.interval[1]:
        return number(best.goal, _exact_digits(best.goal)), doubt
    digits = text.digits_for(best.goal, best.interval)
    low, high = (number(end, digits) for end in best.interval)
    return number(best.goal, digits), ", ".join(filter(None, [f"95%: {low} to {high}", doubt]))


def _exact_digits(value: float) -> int:
    """Enough that it does not pass for a round number, as 0.9999997 would for 1."""
    for digits in range(_EXACT_DIGITS, _MOST_DIGITS):
        if float(f"{value:.{digits}g}") != float(f"{value:.{_EXACT_DIGITS // 2}g}"):
            return digits
    return _EXACT_DIGITS


def _jobs_out(state: StudyState) -> int:
    """The jobs out at the latest tick, without those that an earlier fleet left open."""
    return state.latest.in_flight if state.latest else state.open_jobs
