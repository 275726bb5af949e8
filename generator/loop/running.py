"""The service, for a program that brings a study and a fleet of its own."""

import math
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from generator.batches import Jobs, Outcomes
from generator.fleet import Fleet, FleetError, ManagedFleet
from generator.loop.plan import Caps, Plan, Stop
from generator.study import Study, arguments_of, engine_of
from specs import InputError


def run_loop(
    study: Study,
    fleet: Fleet,
    *,
    jobs: int | None = None,
    unsent: int | None = None,
    interval: float = 10,
    db: str | os.PathLike[str] | None = None,
    name: str | None = None,
    until_goal: float | None = None,
    cpu_hours: float | None = None,
    until: float | None = None,
    patience: int | None = None,
    max_unsent: int | None = None,
    max_in_flight: int | None = None,
    max_daily: int | None = None,
    confirm: bool = False,
) -> None:
    """Has a fleet run a study's jobs, and returns when the search has ended and all are back.

    The search ends after `jobs`, or at the first of `until_goal`, `cpu_hours`, `until` and
    `patience` to be met. Give at least one of the five. After a `FleetError` it tries again.

    Without `db`, nothing is stored. Jobs that are open at the start are abandoned, though their
    results still count.

    With `db`, the study is stored as `kotree run` stores it, and every command works on it. The
    same call after a crash takes up the jobs that were out, and finishes the same search.

    Args:
        study: It learns every result. With `db` it must be new, and is filled from there. Settings
            from its `enqueue` run first, on top of `jobs`. With `db`, those that were asked for
            before do not run again.
        fleet: What runs the jobs. It is called from this thread only.
        jobs: How many more jobs to run. With `db`, this fleet's earlier runs count toward it.
        unsent: How many jobs to keep waiting. By default as many as the fleet's capacity, or else
            as its records call for. A fleet that has neither gets 100 at a time.
        interval: Seconds between two looks at the fleet.
        db: A SQLite file, or a `postgresql://` URL.
        name: The study's name in `db`. By default it is the spec's application.
        until_goal: Stop when the goal is this good.
        cpu_hours: Stop when the outcomes have reported this much CPU time, in hours. With `db`,
            earlier runs count.
        until: Stop at this time, in seconds on the fleet's clock.
        patience: Stop after this many results in a row with no new best.
        max_unsent: Never have more jobs waiting.
        max_in_flight: Never have more jobs waiting and running.
        max_daily: Never make more jobs in 24 hours.
        confirm: Run records, outliers and spot checks again before they are believed. The outcomes
            must name their `hosts` and `users`, and there must be several users.

    Raises:
        InputError: An argument is out of range, or `db` cannot be opened, or another process is
            running the study there.

    Examples:
        >>> from generator import Conditions, State
        >>> from specs import parse_spec
        >>> class Bench:
        ...     done = Outcomes.of([], State.SUCCEEDED, 1)
        ...
        ...     def submit(self, jobs):
        ...         metrics = (jobs.params - 7) ** 2
        ...         self.done = Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=metrics)
        ...
        ...     def collect(self):
        ...         return self.done
        ...
        ...     def conditions(self):
        ...         return Conditions(capacity=8)
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric m\\n@goal m"))
        >>> run_loop(study, Bench(), until_goal=1e-6, interval=0, db="kotree.db")
        >>> round(study.best().params["x"], 2)
        7.0
    """
    # Here, so that importing `generator` does not load SQLAlchemy.
    from generator.loop.service import Health, Service
    from generator.store.writer import NO_STORE, Store, StudyWriter

    counts = {"unsent": unsent, "patience": patience, "max_unsent": max_unsent}
    for word, count in (counts | {"max_in_flight": max_in_flight, "max_daily": max_daily}).items():
        if count is not None and count < 1:
            raise InputError(f"{word} must be at least 1, not {count}")
    for word, limit in {"until_goal": until_goal, "cpu_hours": cpu_hours, "until": until}.items():
        if limit is not None and not math.isfinite(limit):
            raise InputError(f"{word} must be a finite number, not {limit}")
    stop = Stop(until_goal, cpu_hours, until, patience)
    if jobs is None and not stop:
        raise InputError("say when to stop: give jobs, until_goal, cpu_hours, until or patience")
    caps = Caps(max_unsent, max_in_flight, max_daily)
    plan = Plan(unsent=unsent, jobs=jobs, stop=stop, caps=caps, confirm=confirm)
    engine = engine_of(study)
    open_store: Callable[..., Store] = lambda create: NO_STORE  # noqa: E731
    if db is None:
        # An interrupted call leaves jobs open, whose results would be counted among this call's.
        study.abandon(engine.model.jobs.newest_open())
    elif engine.model.jobs.next_id:
        raise InputError(
            "with db, give a new Study: it is filled from there, and would lose its jobs"
        )
    else:
        open_store = partial(StudyWriter.claim, os.fspath(db), name=name, **arguments_of(study))
    service = Service(
        open_store, lambda _: _Borrowed(fleet), plan, engine=engine, health=Health(interval)
    )
    with closing(service):
        # A database that cannot be opened at all is a mistake. A fleet may just be down.
        with suppress(FleetError):
            service.open()
        service.run(partial(time.sleep, interval))


class _Borrowed(ManagedFleet):
    """A caller's fleet, with defaults for the methods that it lacks. It is never closed."""

    def __init__(self, fleet: Fleet) -> None:
        for name in (name for name in vars(Fleet) if not name.startswith("_")):
            if hasattr(fleet, name):
                setattr(self, name, getattr(fleet, name))

    def submit(self, jobs: Jobs) -> None:
        raise InputError("the fleet needs a method submit(jobs)")

    def collect(self) -> Outcomes:
        raise InputError("the fleet needs a method collect()")
