"""The service, with a BOINC project as its fleet."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing

from boinc_bridge.doctor import preflight
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.workspace import has_run_in
from generator import FleetError, Jobs, State
from generator.loop.plan import Plan
from generator.loop.service import Health, Service
from generator.loop.timer import Timer
from generator.store import schema
from generator.store.database import StoreError
from generator.store.writer import NO_STORE, StudyWriter
from specs import InputError, Spec
from specs.arrays import Ints

_log = logging.getLogger(__name__)


def run_daemon(
    spec: Spec,
    claim: Callable[..., StudyWriter],
    project: Project,
    options: Options,
    plan: Plan,
    stop: threading.Event,
    interval: float | None,
) -> None:
    """Ticks until `stop` is set, the project is stopped, or the plan is done.

    `claim(create=...)` opens the store. Without an `interval`, it does one tick's work.
    """

    def open_store(*, create: bool) -> StudyWriter:
        if create:
            preflight(spec, project, options)
        return claim(create=create)

    def open_fleet(store: StudyWriter) -> BoincFleet:
        def find_jobs(ids: Ints) -> Jobs:
            return store.jobs(schema.jobs.c.id.in_(ids.tolist()))

        names = _names(store, options)
        return BoincFleet(store.spec, project, options, names, store.revisions, find_jobs)

    health = Health(interval)
    with closing(Service(open_store, open_fleet, plan, health=health)) as service:
        timer = Timer(service, lambda: stop.is_set() or project.stopped)
        if interval is None:
            timer.run_once()
            return
        try:
            service.open()
        except (FleetError, StoreError) as error:
            # In a new set-up, a database out of reach is a mistake. Later it is an outage.
            if not has_run_in(project):
                raise
            health.fail(str(error), NO_STORE)
        timer.run(interval)
    if project.stopped:
        _log.info("the project is stopped")
    _log.info("stopped")


def _names(store: StudyWriter, options: Options) -> Names:
    names = Names(options.name_prefix or store.name_prefix or store.spec.application, store.token)
    if names.prefix != store.name_prefix:
        if store.name_prefix and store.count(BoincFleet.name, state=State.OPEN):
            raise InputError(
                f"jobs named '{store.name_prefix}...' are still out, so keep that --name-prefix"
            )
        store.set_name_prefix(names.prefix)
    return names
