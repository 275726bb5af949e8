"""The loop, for a program that brings a study and a fleet of its own."""

import logging
import time

from generator.fleet import Fleet, FleetError
from generator.loop import Loop
from generator.plan import Plan
from generator.study import Study, engine_of
from specs import InputError

_log = logging.getLogger(__name__)


def run_loop(
    study: Study, fleet: Fleet, *, jobs: int, unsent: int | None = None, interval: float = 10
) -> None:
    """Has the fleet run `jobs` more jobs, looking in on it every `interval` seconds.

    `unsent` jobs are kept waiting, or else as many as the fleet's records call for.
    """
    if unsent is not None and unsent < 1:
        raise InputError(f"unsent must be at least 1, not {unsent}")
    engine = engine_of(study)
    # An interrupted call leaves jobs open, whose results would be counted among this call's.
    study.abandon(engine.newest_open(engine.open_jobs))
    loop = Loop(engine, fleet, Plan(unsent=unsent, jobs=jobs))
    while True:
        try:
            loop.tick()
        except FleetError as error:
            _log.warning("%s; trying again", error)
        if loop.remaining == 0:
            return
        time.sleep(interval)
