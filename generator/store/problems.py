"""Whether a study needs a person. It reads a few rows, however large the study is."""

import time
from collections.abc import Iterator

import sqlalchemy as sa

from generator.batches import State
from generator.store import controls
from generator.store.schema import outcomes
from generator.store.stored import StoredStudy

_LATEST_OUTCOMES, _FEW = 500, 5
_TOLERATED_SET_ASIDE = 0.2


def read_problems(stored: StoredStudy) -> list[str]:
    return [*_of_daemon(controls.read(stored)), *_of_results(stored)]


def _of_daemon(orders: controls.Controls) -> Iterator[str]:
    if orders.alarm:
        yield f"it paused itself, since {orders.alarm}"
    if orders.trouble:
        yield f"its daemon cannot work: {orders.trouble}"
    late = time.time() - orders.heartbeat_due if orders.heartbeat_due else 0
    if late > 0 and not orders.paused:
        yield f"its daemon is not running, or is stuck: it is {late / 60:,.0f} minutes overdue"


def _of_results(stored: StoredStudy) -> Iterator[str]:
    query = sa.select(outcomes.c.state, outcomes.c.reason).where(outcomes.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        latest = connection.execute(
            query.order_by(outcomes.c.number.desc()).limit(_LATEST_OUTCOMES)
        ).all()
    back = [row for row in latest if State.ABANDONED < row.state < State.CHECKED]
    aside = [row for row in back if row.state == State.SET_ASIDE]
    if len(aside) > max(_TOLERATED_SET_ASIDE * len(back), _FEW):
        yield f"{len(aside)} of the last {len(back)} results were set aside: {aside[0].reason}"
    elif len(back) > _FEW and all(row.state < State.SUCCEEDED for row in back):
        yield f"none of the last {len(back)} jobs succeeded: {back[0].reason}"
