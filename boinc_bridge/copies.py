"""Queries for the copies of work units, which BOINC calls results. Each uses an index."""

from collections.abc import Sequence
from typing import NamedTuple

from boinc_bridge.connection import Connection

UNSENT, IN_PROGRESS = 2, 4  # result.server_state
SUCCESS, CLIENT_ERROR, NO_REPLY, VALIDATE_ERROR = 1, 3, 4, 6  # result.outcome


class Copy(NamedTuple):
    """A result, as the assessment sees it."""

    id: int
    workunitid: int
    server_state: int
    outcome: int
    sent_time: int
    received_time: int
    report_deadline: int
    cpu_time: float
    rsc_fpops_est: float
    elapsed_time: float = 0
    create_time: int = 0
    unit_name: str = ""


_COPIES = (
    "SELECT r.id, r.workunitid, r.server_state, r.outcome, r.sent_time, r.received_time,"
    " r.report_deadline, r.cpu_time, w.rsc_fpops_est, r.elapsed_time,"
    " r.create_time, w.name"
    " FROM result r STRAIGHT_JOIN workunit w ON w.id = r.workunitid WHERE LOCATE(%s, r.name)"
)


def newest_id(database: Connection) -> int:
    return int(database.execute("SELECT MAX(id) FROM result")[0][0] or 0)


def open_states(database: Connection, app: int | None) -> dict[int, int]:
    """The state of each copy that is unsent or in progress. The index alone answers this."""
    query = f"SELECT id, server_state FROM result WHERE server_state IN ({UNSENT}, {IN_PROGRESS})"
    if app is None:
        return dict(database.execute(query))
    return dict(database.execute(f"{query} AND appid = %s", app))


def with_ids(database: Connection, ids: Sequence[int], mark: str) -> list[Copy]:
    return [Copy(*row) for row in database.for_keys(f"{_COPIES} AND r.id IN %s", ids, mark)]


def between(database: Connection, after: int, last: int, app: int | None, mark: str) -> list[Copy]:
    # The plus keeps the index on appid, which holds all of history, from being chosen.
    query = f"{_COPIES} AND r.id > %s AND r.id <= %s AND (%s IS NULL OR r.appid + 0 = %s)"
    return [Copy(*row) for row in database.execute(query, mark, after, last, app, app)]


def app_name(database: Connection, app: int) -> str:
    return "".join(name for (name,) in database.execute("SELECT name FROM app WHERE id = %s", app))


def plan_classes(database: Connection, app: int) -> list[str]:
    """The plan classes of the builds that hosts can get. A deprecated app has none."""
    query = (
        "SELECT DISTINCT v.plan_class FROM app a JOIN app_version v ON v.appid = a.id"
        " WHERE a.id = %s AND NOT a.deprecated AND NOT v.deprecated"
    )
    return [name or "" for (name,) in database.execute(query, app)]


def earliest_transition(database: Connection) -> float:
    """The earliest time that any unit is due at the transitioner, leaving out times of 0."""
    query = "SELECT MIN(transition_time) FROM workunit WHERE transition_time > 0"
    return float(database.execute(query)[0][0] or "inf")
