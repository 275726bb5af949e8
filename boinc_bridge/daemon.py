"""The studies of one daemon, with a BOINC project as their fleet."""

import logging
import threading
import time
from contextlib import closing
from pathlib import Path

from boinc_bridge.doctor import preflight
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.traffic import Traffic
from boinc_bridge.workspace import has_run_in
from generator import FleetError, Jobs, State
from generator.loop.group import Group
from generator.loop.plan import Plan
from generator.loop.service import Health, Service
from generator.loop.timer import Timer
from generator.store import schema
from generator.store.database import StoreError
from generator.store.spec_files import SpecFiles
from generator.store.writer import NO_STORE, StudyWriter
from specs import InputError
from specs.arrays import Ints

_log = logging.getLogger(__name__)


def run_daemon(
    files: SpecFiles,
    project: Project,
    options: Options,
    plan: Plan,
    stop: threading.Event,
    interval: float | None,
) -> None:
    """Ticks until `stop` is set, the project is stopped, or every study has done the plan.

    Without an `interval`, it does one tick's work.
    """
    is_new, traffic = not has_run_in(project), Traffic(project)

    def open_fleet(store: StudyWriter) -> BoincFleet:
        def find_jobs(ids: Ints) -> Jobs:
            return store.jobs(schema.jobs.c.id.in_(ids.tolist()))

        names = _names(store, options)
        return BoincFleet(store.spec, project, options, names, store.revisions, find_jobs, traffic)

    def start(path: Path) -> Service:
        spec = files.load(path)

        def open_store(*, create: bool) -> StudyWriter:
            if create:
                preflight(spec, project, options, confirm=plan.confirm)
            return files.claim(path, create=create)

        def why_unsent(waiting: int) -> str | None:
            assert service.store
            mark = _names(service.store, options).mark
            return traffic.why_unsent[mark](waiting, time.time())

        health = Health(interval, why_unsent)
        service = Service(open_store, open_fleet, plan, health=health)
        try:
            service.open()
        except (FleetError, StoreError) as error:
            # In a new set-up, a database out of reach is a mistake. Later it is an outage.
            if is_new or interval is None:
                raise
            health.fail(str(error), NO_STORE)
        return service

    with closing(traffic), closing(Group(files, start)) as group:
        timer = Timer(group, lambda: stop.is_set() or project.stopped)
        if interval is None:
            timer.run_once()
            if group.error:
                raise group.error
            return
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
