"""A BOINC project as a fleet."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from assessment import Queue, Records
from boinc_bridge.archive import Archive
from boinc_bridge.checks import CheckBars
from boinc_bridge.collection import Collected, Collector
from boinc_bridge.database import BoincDatabase, WorkUnit
from boinc_bridge.options import Names, Options, jobs_in
from boinc_bridge.project import Project
from boinc_bridge.records import Recorder
from boinc_bridge.scores import Scores
from boinc_bridge.submission import Order, Submitter, check_arrived
from boinc_bridge.traffic import Traffic
from boinc_bridge.workspace import SHARED_PREFIX
from generator import Conditions, FleetError, Jobs, Outcomes, State
from generator.batches import Replicas
from generator.bundles import work_units
from generator.fleet import Build, ManagedFleet, VolunteerFleet
from generator.model.revisions import Revisions
from generator.store import versions
from specs import Spec
from specs.arrays import Ints
from specs.text import decode

_MOST_COLLECTED = 5000  # jobs, at one tick
_FILES_DELETED = 2
_ACTIVE_SECONDS = 3 * 86400
_USERS_SECONDS, _REREAD_SECONDS, _CLEANING_SECONDS = 60, 600, 3600
_ENOUGH_USERS = 20
# The wrapper looks at its task once a second, and so does the client.
_OVERHEAD_SECONDS = 2.0
_SHARED_INPUT = re.compile(rf"{SHARED_PREFIX}\w+")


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
        traffic: Traffic | None = None,
    ) -> None:
        self._spec, self._names, self._watch = spec, names, options.watch
        self._database = BoincDatabase(project)
        self._submitter = submitter = Submitter(spec, project, options, names)
        if submitter.has_runner:
            self.bundle, self.largest_bundle = spec.bundle or "auto", submitter.largest_bundle
            self.overhead_seconds = _OVERHEAD_SECONDS
        folder = archive_directory(project, options) / f"{names.prefix}_{names.token}"
        self._archive = None if options.watch else Archive(folder, options.archive_bytes)
        self.units, self._scores = {}, None
        if spec.score:
            assert find_jobs
            returned = submitter.output_template.open_names
            self._scores = Scores(spec, returned, find_jobs, submitter.calls)
        self._collector = Collector(
            spec,
            revisions or Revisions(spec),
            project,
            archive=self._archive,
            bounds=submitter.bounds,
            packed=submitter.output_template.packed_names,
            scores=self._scores,
            units=self.units,
        )
        self._app = self._database.app_id(spec.application)
        self._recorder = Recorder(
            project, self._database, spec.reference_speed, self._app, names.mark, traffic
        )
        self._uses_statistics = not (
            project.flag("rte_no_stats") or submitter.input_template.is_buda
        )
        self.can_be_patient = not options.watch
        self._can_bar = project.flag("one_result_per_user_per_wu") and not options.watch
        self._checks: Mapping[int, Collection[int]] = {}  # the users to avoid, by job
        self._bars = CheckBars(self._database, self._app)
        self._unexpanded: dict[int, Queue] = {}  # units that may have no results yet
        self._guessed: set[int] = set()  # open units that a guess sized
        self._watched: dict[int, range] = {}  # each unit's jobs
        self._awaiting_late_result: set[int] = set()
        self._without_unit: dict[int, tuple[State, str]] = {}  # by job
        self._delivered: list[WorkUnit] = []
        self._collected: Collected | None = None
        self._unread: set[int] = set()  # units that stay with BOINC until we can read them
        self._users: set[int] = set()
        self._builds: Sequence[Build] = ()
        self._counting_users = _Every(_USERS_SECONDS)
        self._rereading, self._cleaning = _Every(_REREAD_SECONDS), _Every(_CLEANING_SECONDS)

    def close(self) -> None:
        if self._scores:
            self._scores.close()
        self._recorder.close()
        self._database.close()

    def avoid(self, users: Mapping[int, Collection[int]]) -> None:
        self._checks = users

    def submit(self, jobs: Jobs) -> None:
        complaint, orders = "", {}
        with _files_explained(), self._submitter.workspace.locked() as lock:
            units = self._find(jobs.ids)
            self._check_earlier(jobs, units)
            new = jobs[~np.isin(jobs.ids, _jobs_of(units))]
            planned = work_units(new, self.bundling, alone=self._checks)
            for order in self._submitter.orders(new, planned, self.scale):
                if isinstance(order, Order):
                    orders[order.name] = order
                else:
                    refusal = State.SET_ASIDE, f"not sent: {order.reason}"
                    self._without_unit |= dict.fromkeys(order.jobs, refusal)
            if orders:
                complaint = self._submitter.create(list(orders.values()), lock)
        # create_work can keep part of a failed batch, and can exit 0 having made nothing.
        created = self._database.work_units_named(orders)
        if self._can_bar and self._checks:
            self._bars.add(units + created, self._checks, self._users)
        for unit in created:
            check_arrived(unit, orders[unit.name].settings)
        self._track(units + created)
        if self.is_guessing and not self._watch:
            self._guessed.update(unit.id for unit in created)
        if len(created) < len(orders):
            raise FleetError(
                f"create_work made {len(created)} of {len(orders)} work units; {complaint}"
            )

    def resume(self, jobs: Jobs) -> None:
        units = self._find(jobs.ids)
        self._track(units)
        self._lose(np.setdiff1d(jobs.ids, _jobs_of(units)).tolist())
        if self._can_bar:
            urgent = set(jobs.ids[jobs.urgent].tolist())
            self._bars.resume(unit for unit in units if jobs_in(unit.name)[0] in urgent)

    def collect(self) -> Outcomes:
        with _files_explained():
            self._submitter.output_template.ensure_copy()
            if self._rereading.is_due():
                self._unread.clear()
            finished = {unit.id: unit for unit in self._finished_watched() + self._ready()}
            self._delivered = _first_few(finished.values())
            results = self._database.results([unit.id for unit in self._delivered])
            self._collected = self._collector.collect(self._delivered, results, self.scale)
        batches = [self._collected.outcomes]
        for job, (state, reason) in self._without_unit.items():
            batches.append(Outcomes.of([job], state, len(self._spec.metrics), reasons=reason))
        return Outcomes.join(batches)

    def replicas(self) -> Replicas | None:
        return self._collected.replicas if self._collected else None

    def acknowledge(self, ids: Ints) -> None:
        stored = set(ids.tolist())
        units = [unit for unit in self._delivered if stored.issuperset(jobs_in(unit.name))]
        if self._collected:
            self._unread |= self._collected.unread.intersection(unit.id for unit in units)
        units = [unit for unit in units if unit.id not in self._unread]
        if not self._watch:
            self._database.mark_assimilated(units)
        for job in stored & self._without_unit.keys():
            del self._without_unit[job]
        for unit in units:
            self._unexpanded.pop(unit.id, None)
            self._bars.forget(unit)
            self._guessed.discard(unit.id)
            if self._watch and not unit.canonical_resultid:
                self._awaiting_late_result.add(unit.id)
            else:
                self._unwatch(unit.id)

    def withdraw(self, ids: Ints) -> None:
        """Cancels unsent units whose jobs are all among `ids`, except under `watch`."""
        if not self._watch:
            unwanted = set(ids.tolist())
            units = (unit for unit in self._find(ids) if unwanted.issuperset(jobs_in(unit.name)))
            self._database.cancel_unsent([unit.id for unit in units])

    def records(self, since: float) -> Records:
        """Units that await the transitioner count as queued, or its stall would cause a flood."""
        self._database.allow_for_guess(self._guessed, int(self.patience))
        for unit in self._database.expanded(self._unexpanded):
            del self._unexpanded[unit]
        records = self._recorder.records(since)
        parts = [records.queue or Queue(0, 0), *self._unexpanded.values()]
        queue = Queue(sum(part.jobs for part in parts), sum(part.flops for part in parts))
        return _unscaled(replace(records, queue=queue), self.scale)

    def partly_sent(self) -> int:
        return self._recorder.partly_sent(self._spec.quorum)

    def conditions(self) -> Conditions:
        if self._counting_users.is_due() or len(self._users) < 2:
            since = self.now() - _ACTIVE_SECONDS
            self._users = self._database.some_users_since(since, _ENOUGH_USERS)
            app = self._database.app(self._spec.application)
            self.replicates = bool(app and app.target_nresults > 1)
        self._builds = self._database.builds(self._app)
        if not self._uses_statistics:
            self._builds = [build._replace(results=0) for build in self._builds]
        version = max((build.version for build in self._builds), default=None)
        return Conditions(len(self._users) > 1, None if version is None else versions.name(version))

    def builds(self) -> Sequence[Build]:
        """As of the last `conditions`."""
        return self._builds

    def first_unused_job(self) -> int:
        highest = self._database.highest_number_after(self._names.prefix + self._names.mark)
        return 0 if highest is None else highest + 1

    def clean_up(self, *, for_good: bool) -> None:
        """Deletes our shared inputs and output templates that no open unit names."""
        self._bars.lift_expired()
        if self._archive:
            with _files_explained():
                self._archive.prune()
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
            if for_good:
                workspace.bounds.unlink(missing_ok=True)
            workspace.remove_if_empty()

    def _find(self, ids: Ints) -> list[WorkUnit]:
        """The units that hold any of these jobs."""
        if not (jobs := set(ids.tolist())):
            return []
        around = self._database.names_between(*self._names.bundles_around(min(jobs), max(jobs)))
        bundles = [name for name in around if not jobs.isdisjoint(jobs_in(name))]
        singles = map(self._names.of, jobs.difference(*map(jobs_in, bundles)))
        return self._database.work_units_named([*bundles, *singles])

    def _check_earlier(self, jobs: Jobs, units: list[WorkUnit]) -> None:
        """Checks units made before a crash, but not their estimates, whose scale may differ."""
        rows = {job: row for row, job in enumerate(jobs.ids.tolist())} if units else {}
        for unit in units:
            if all(job in rows for job in jobs_in(unit.name)):
                own = [rows[job] for job in jobs_in(unit.name)]
                deadline, quorum = jobs.deadlines[own].max(), jobs.quorums[own[0]]
                check_arrived(unit, {"delay_bound": deadline, "min_quorum": quorum})

    def _track(self, units: list[WorkUnit]) -> None:
        for unit in units:
            jobs = jobs_in(unit.name)
            if not unit.assimilate_state:
                self._unexpanded[unit.id] = Queue(len(jobs), unit.rsc_fpops_est * unit.min_quorum)
            # A unit that another assimilator has taken will never be ready again.
            if self._watch or unit.assimilate_state > 1:
                self._watched[unit.id] = jobs

    def _ready(self) -> list[WorkUnit]:
        if self._watch:
            return []
        units = self._database.ready_work_units(
            self._app, self._names.mark, _MOST_COLLECTED, self._unread
        )
        return [unit for unit in units if jobs_in(unit.name)]

    def _finished_watched(self) -> list[WorkUnit]:
        units = {unit.id: unit for unit in self._database.work_units(self._watched)}
        finished = []
        for unit_id, jobs in list(self._watched.items()):
            unit = units.get(unit_id)
            if unit_id not in self._awaiting_late_result:
                if unit is None:
                    self._lose(jobs)
                    self._unexpanded.pop(unit_id, None)
                    self._unwatch(unit_id)
                elif unit.assimilate_state:
                    finished.append(unit)
            elif unit and unit.canonical_resultid:
                finished.append(unit)
            elif unit is None or unit.file_delete_state >= _FILES_DELETED:
                self._unwatch(unit_id)
        return [unit for unit in finished if unit.id not in self._unread]

    def _lose(self, jobs: Iterable[int]) -> None:
        fate = State.ABANDONED, "its work unit was never made, or was purged"
        self._without_unit |= dict.fromkeys(jobs, fate)

    def _unwatch(self, unit: int) -> None:
        self._watched.pop(unit, None)
        self._awaiting_late_result.discard(unit)


def _jobs_of(units: Iterable[WorkUnit]) -> list[int]:
    return [job for unit in units for job in jobs_in(unit.name)]


def _first_few(units: Iterable[WorkUnit]) -> list[WorkUnit]:
    """The first units, up to as many jobs as one tick collects."""
    first, jobs = [], 0
    for unit in units:
        first.append(unit)
        if (jobs := jobs + len(jobs_in(unit.name))) >= _MOST_COLLECTED:
            break
    return first


def _unscaled(records: Records, scale: float) -> Records:
    """The records in the study's own flops, without the factor that BOINC's estimates have."""
    if scale == 1:
        return records
    requests, queue = records.requests, records.queue or Queue(0, 0)
    return replace(
        records,
        requests=replace(
            requests,
            requested_flops=requests.requested_flops / scale,
            assigned_flops=requests.assigned_flops / scale,
        ),
        sent=replace(records.sent, flops=records.sent.flops / scale),
        returned=replace(records.returned, flops=records.returned.flops / scale),
        timeouts=replace(records.timeouts, flops=records.timeouts.flops / scale),
        queue=Queue(queue.jobs, queue.flops / scale),
    )


@contextmanager
def _files_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Of a copy's two files, it is the target that fills up.
        name = error.filename2 or error.filename or "a file"
        raise FleetError(f"cannot use {name}: {error.strerror}") from error
