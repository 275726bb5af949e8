"""A BOINC project as a fleet."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from assessment import Queue, Records
from boinc_bridge.archive import Archive
from boinc_bridge.collection import Collector
from boinc_bridge.database import BoincDatabase, WorkUnit
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.records import Recorder
from boinc_bridge.scores import Scores
from boinc_bridge.submission import Order, Submitter, check_arrived
from generator import Conditions, FleetError, Jobs, Outcomes, State
from generator.fleet import ManagedFleet, VolunteerFleet
from generator.model.revisions import Revisions
from specs import Spec
from specs.arrays import Ints
from specs.text import decode

_MOST_COLLECTED = 2000
_FILES_DELETED = 2
_ACTIVE_SECONDS = 3 * 86400
_USERS_SECONDS, _REREAD_SECONDS, _CLEANING_SECONDS = 60, 600, 3600
_SHARED_INPUT = re.compile(r"kotree_\w+")


class _Every:
    """Due at once, and then every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, -math.inf

    def is_due(self) -> bool:
        if due := time.monotonic() >= self._next:
            self._next = time.monotonic() + self._seconds
        return due


def archive_directory(project: Project, options: Options) -> Path:
    return options.archive or project.directory / "kotree_archive"


class BoincFleet(ManagedFleet, VolunteerFleet):
    """As the app's assimilator, it takes the units that BOINC marks ready, and marks them done.

    Under `watch` it polls the units that it made instead, and writes to none of BOINC's tables.
    A spec with `@score` needs `find_jobs`, which looks jobs up by their ids.
    """

    name = "boinc"

    def __init__(
        self,
        spec: Spec,
        project: Project,
        options: Options,
        names: Names,
        revisions: Revisions | None = None,
        find_jobs: Callable[[Ints], Jobs] | None = None,
    ) -> None:
        self._spec, self._names, self._watch = spec, names, options.watch
        self._database = BoincDatabase(project)
        self._submitter = Submitter(spec, project, options, names)
        archive = Archive(archive_directory(project, options) / f"{names.prefix}_{names.token}")
        self.units, self._scores = {}, None
        if spec.score:
            assert find_jobs
            returned = self._submitter.output_template.open_names
            self._scores = Scores(spec, returned, find_jobs, self._submitter.calls)
        self._collector = Collector(
            spec,
            revisions or Revisions(spec),
            project,
            None if options.watch else archive,
            self._scores,
            self.units,
        )
        self._app = self._database.app_id(spec.application)
        self._recorder = Recorder(
            project, self._database, spec.reference_speed, self._app, names.mark
        )
        self._unexpanded: dict[int, float] = {}  # the flops of units that may have no results yet
        self._watched: dict[int, int] = {}  # unit by job
        self._awaiting_late_result: set[int] = set()
        self._without_unit: dict[int, tuple[State, str]] = {}
        self._delivered: dict[int, WorkUnit] = {}
        self._unread: set[int] = set()  # units that stay with BOINC until we can read them
        self._several_users = False
        self._counting_users = _Every(_USERS_SECONDS)
        self._rereading, self._cleaning = _Every(_REREAD_SECONDS), _Every(_CLEANING_SECONDS)

    def close(self) -> None:
        if self._scores:
            self._scores.close()
        self._recorder.close()
        self._database.close()

    def submit(self, jobs: Jobs) -> None:
        complaint = ""
        with _files_explained(), self._submitter.workspace.locked() as lock:
            units = self._find(jobs.ids.tolist())
            orders = []
            for order in self._submitter.orders(jobs[~np.isin(jobs.ids, list(units))]):
                if isinstance(order, Order):
                    orders.append(order)
                else:
                    self._without_unit[order.job] = (State.SET_ASIDE, f"not sent: {order.reason}")
            if orders:
                complaint = self._submitter.create(orders, lock)
        # create_work can keep part of a failed batch, and can exit 0 having made nothing.
        created = self._find(order.job for order in orders)
        check_arrived(jobs, units | created)
        self._track(units | created)
        if len(created) < len(orders):
            raise FleetError(
                f"create_work made {len(created)} of {len(orders)} work units; {complaint}"
            )

    def resume(self, jobs: Jobs) -> None:
        units = self._find(jobs.ids.tolist())
        self._track(units)
        for job in set(jobs.ids.tolist()) - units.keys():
            self._lose(job)

    def collect(self) -> Outcomes:
        with _files_explained():
            self._submitter.output_template.ensure_copy()
            if self._rereading.is_due():
                self._unread.clear()
            self._delivered = self._finished_watched() | self._ready()
            results = self._database.results([unit.id for unit in self._delivered.values()])
            batches = [self._collector.outcomes(self._delivered, results)]
        for job, (state, reason) in self._without_unit.items():
            batches.append(Outcomes.of([job], state, len(self._spec.metrics), reasons=reason))
        return Outcomes.join(batches)

    def acknowledge(self, ids: Ints) -> None:
        units = {job: self._delivered[job] for job in ids.tolist() if job in self._delivered}
        for job in units.keys() & self._collector.unread:
            self._unread.add(units.pop(job).id)
        if not self._watch:
            self._database.mark_assimilated(units.values())
        for job in ids.tolist():
            self._without_unit.pop(job, None)
        for job, unit in units.items():
            self._unexpanded.pop(unit.id, None)
            if self._watch and not unit.canonical_resultid:
                self._awaiting_late_result.add(job)
            else:
                self._unwatch(job)

    def withdraw(self, ids: Ints) -> None:
        """Does nothing under `watch`, since cancelling is a write."""
        if not self._watch:
            self._database.cancel_unsent([unit.id for unit in self._find(ids.tolist()).values()])

    def records(self, since: float) -> Records:
        """Units that await the transitioner count as queued, or its stall would cause a flood."""
        for unit in self._database.expanded(self._unexpanded):
            del self._unexpanded[unit]
        records = self._recorder.records(since)
        jobs, flops = records.queue or Queue(0, 0)
        return replace(
            records,
            queue=Queue(jobs + len(self._unexpanded), flops + sum(self._unexpanded.values())),
        )

    def conditions(self) -> Conditions:
        if self._counting_users.is_due():
            self._several_users = self._database.has_several_users_since(
                self.now() - _ACTIVE_SECONDS
            )
        version = self._database.newest_version(self._app)
        return Conditions(self._several_users, None if version is None else str(version))

    def first_unused_job(self) -> int:
        highest = self._database.highest_number_after(self._names.prefix + self._names.mark)
        return 0 if highest is None else highest + 1

    def clean_up(self, *, for_good: bool) -> None:
        """Deletes our shared inputs and output templates that no open unit names."""
        if not for_good and not self._cleaning.is_due():
            return
        workspace = self._submitter.workspace
        with _files_explained():
            with workspace.locked():
                inputs, templates = workspace.shared_inputs(), workspace.output_templates()
                if not for_good:
                    templates.discard(self._submitter.output_template.copy_name)
                if inputs or templates:
                    for template, xml in self._database.files_in_use(self._app, self._names.mark):
                        templates.discard(template)
                        inputs.difference_update(_SHARED_INPUT.findall(decode(xml or b"")))
                workspace.delete(inputs, templates)
            workspace.remove_if_empty()

    def _find(self, jobs: Iterable[int]) -> dict[int, WorkUnit]:
        return self._by_job(self._database.work_units_named([self._names.of(job) for job in jobs]))

    def _by_job(self, units: Iterable[WorkUnit]) -> dict[int, WorkUnit]:
        return {job: unit for unit in units if (job := self._names.job(unit.name)) is not None}

    def _track(self, units: dict[int, WorkUnit]) -> None:
        for job, unit in units.items():
            if not unit.assimilate_state:
                self._unexpanded[unit.id] = unit.rsc_fpops_est * unit.min_quorum
            # A unit that another assimilator has taken will never be ready again.
            if self._watch or unit.assimilate_state > 1:
                self._watched[job] = unit.id

    def _ready(self) -> dict[int, WorkUnit]:
        if self._watch:
            return {}
        return self._by_job(
            self._database.ready_work_units(
                self._app, self._names.mark, _MOST_COLLECTED, self._unread
            )
        )

    def _finished_watched(self) -> dict[int, WorkUnit]:
        units = self._by_job(self._database.work_units(self._watched.values()))
        finished = {}
        for job in list(self._watched):
            unit = units.get(job)
            if job not in self._awaiting_late_result:
                if unit is None:
                    self._lose(job)
                elif unit.assimilate_state:
                    finished[job] = unit
            elif unit and unit.canonical_resultid:
                finished[job] = unit
            elif unit is None or unit.file_delete_state >= _FILES_DELETED:
                self._unwatch(job)
        readable = (item for item in finished.items() if item[1].id not in self._unread)
        return dict(islice(readable, _MOST_COLLECTED))

    def _lose(self, job: int) -> None:
        self._without_unit[job] = (State.ABANDONED, "its work unit was never made, or was purged")
        self._unexpanded.pop(self._watched.get(job, 0), None)
        self._unwatch(job)

    def _unwatch(self, job: int) -> None:
        self._watched.pop(job, None)
        self._awaiting_late_result.discard(job)


@contextmanager
def _files_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Of a copy's two files, it is the target that fills up.
        name = error.filename2 or error.filename or "a file"
        raise FleetError(f"cannot use {name}: {error.strerror}") from error
