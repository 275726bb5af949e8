"""One tick of the service that only hands jobs out, or only takes results in.

This is `kotree ask` and `kotree tell`. Their jobs belong to a fleet that is the user.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import ManagedFleet
from generator.given import MOST_JOBS
from generator.loop.loop import Loop, Tick
from generator.loop.plan import Caps, Plan
from generator.loop.service import Service
from generator.store import controls, schema
from generator.store.database import Database
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from specs import InputError, Spec

FLEET = schema.ASK_FLEET
_TURN_SECONDS = 0.05


class _User(ManagedFleet):
    name = FLEET

    def __init__(self, told: Outcomes) -> None:
        self.units, self.told, self.given = {}, told, list[Jobs]()

    def submit(self, jobs: Jobs) -> None:
        self.given.append(jobs)

    def resume(self, jobs: Jobs) -> None:
        return  # the user has them

    def collect(self) -> Outcomes:
        return self.told

    def records(self, since: float) -> Records:
        return Records(queue=Queue(sum(map(len, self.given)), 0.0))


def ask(address: str, spec: Spec, name: str, count: int, **options: Any) -> list[int]:
    """The ids of up to `count` new jobs. `options` are those of `StudyWriter.claim`."""
    if not 1 <= count <= MOST_JOBS:
        raise InputError(f"ask for 1 to {MOST_JOBS:,} jobs, not {count:,}")
    user = _User(Outcomes.of([], State.OPEN, len(spec.metrics)))
    claim = partial(StudyWriter.claim, address, spec, name, **options)
    plan = Plan(unsent=count, caps=Caps(per_tick=count))
    with _turn(address, name), closing(Service(claim, lambda _: user, plan)) as service:
        service.open()
        assert service.store
        controls.refuse_if_closed(service.store)
        if controls.read(service.store).paused:
            raise InputError(f"the study '{name}' is paused; go on with: kotree resume")
        _tick(service)
    return [job for jobs in user.given for job in jobs.ids.tolist()][:count]


def tell(address: str, name: str, outcomes: Outcomes) -> Outcomes:
    """Stores and learns them, all or none. Gives those that were news."""
    with _turn(address, name):
        with StudyReader.open(address, name) as stored:
            claim = partial(StudyWriter.claim, address, stored.spec, name)
        with closing(Service(claim, lambda _: _User(outcomes), Plan())) as service:
            service.open().end()
            return _tick(service).outcomes


def _tick(service: Service) -> Tick:
    ticks = []

    def tick(loop: Loop) -> None:
        ticks.append(loop.tick())
        assert service.store
        # A replay would not bring back where the search stood, and the next call goes on from it.
        service.store.snapshot(loop.engine)

    service.step(tick)
    return ticks[0]


@contextmanager
def _turn(address: str, name: str) -> Iterator[None]:
    """Waits for other asks and tells. So if the study is still busy, a loop is running it."""
    with closing(Database(address, create=True)) as database:
        while not database.lock(f"{name}\nturn"):
            time.sleep(_TURN_SECONDS)
        yield
