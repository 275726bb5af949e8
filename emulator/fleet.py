"""One study's view of an emulated BOINC project, as a fleet."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from assessment import Queue, Records
from emulator import core, state
from emulator.application import Application
from emulator.log import read_outcomes, read_records
from emulator.project import Project
from emulator.state import LOG, PART, UNIT, Table
from emulator.volunteers import HONEST
from generator import Conditions, Jobs, Outcomes, State
from generator.batches import Replicas
from generator.bundles import work_units
from generator.fleet import Build, VolunteerFleet
from generator.store import versions
from specs import Spec
from specs.arrays import Batch, Floats, Ints
from specs.model import uniform

_HOUR = 3600


@dataclass(frozen=True)
class Totals:
    """What an emulated project did, as `rehearse` returns it.

    `kotree emulate --json` prints the same names. CPU hours are those of the hosts' own cores, not
    of the reference core. A *copy* is one replica of a job, sent to one host.

    Attributes:
        hosts: How many hosts were emulated.
        hours: The emulated time, in hours.
        submitted_jobs: The jobs that were given to the project.
        validated_jobs: Those that got a validated result.
        requests: The requests for work that hosts made.
        requests_without_work: Those that got none.
        copies_sent: The copies that went to hosts.
        copies_past_deadline: Those that were not reported by their deadline.
        copies_stopped_at_limit: Those that were stopped at their time limit.
        total_cpu_hours: The sum of the useful, wasted and unfinished hours.
        useful_cpu_hours: Hours spent on validated results, including late ones.
        wasted_cpu_hours: The sum of the aborted, crashed, redundant and overdue hours.
        aborted_cpu_hours: Hours spent on copies that were stopped at their time limit.
        crashed_cpu_hours: Hours spent on copies that crashed.
        redundant_cpu_hours: Hours spent on results that turned out not to be needed.
        overdue_cpu_hours: Hours spent on copies that are past their deadline and unreported.
        unfinished_cpu_hours: Hours spent on copies that are still in time, or await their quorum.

    Examples:
        >>> from emulator import rehearse
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> spec = parse_spec('''
        ... @parameter x real [0 1]
        ...     $time = 3600 * (1 + $x); $error = ($x - 0.3)**2;
        ... @metric error
        ... @goal error
        ... ''')
        >>> totals = rehearse(Study(spec), host_count=20, hours=24)
        >>> totals.hosts, totals.hours
        (20, 24.0)
        >>> parts = totals.useful_cpu_hours + totals.wasted_cpu_hours + totals.unfinished_cpu_hours
        >>> round(parts / totals.total_cpu_hours, 6)
        1.0
    """

    hosts: int
    hours: float
    submitted_jobs: int
    validated_jobs: int
    requests: int
    requests_without_work: int
    copies_sent: int
    copies_past_deadline: int
    copies_stopped_at_limit: int
    total_cpu_hours: float
    useful_cpu_hours: float
    wasted_cpu_hours: float
    aborted_cpu_hours: float
    crashed_cpu_hours: float
    redundant_cpu_hours: float
    overdue_cpu_hours: float
    unfinished_cpu_hours: float


@dataclass(frozen=True, eq=False)
class SupplyLog(Batch):
    """How the queue stood at some times. The requests and what was sent count from the start."""

    times: Floats
    requests: Floats  # for work
    requests_without_work: Floats
    queued_flops: Floats
    sent_flops: Floats


class EmulatedFleet(VolunteerFleet):
    """Its jobs go to the spec's app, through the runner if the spec has a `@bundle`.

    Several may share a project, whose `advance` serves them all.
    """

    name = "emulator"

    def __init__(self, spec: Spec, application: Application, project: Project) -> None:
        self._spec, self._application, self.project = spec, application, project
        self.bundle = spec.bundle or 1
        self._has_runner, at_once = self.bundle != 1, project.settings.report_immediately
        self.overhead_seconds = project.settings.start_up if self._has_runner else 0.0
        self._row = project.add_owner(
            self, spec.application, reports_at_once=at_once, has_runner=self._has_runner
        )
        self.load = project.load
        self._metrics = np.empty((0, len(spec.metrics)))  # by job
        self._known = np.zeros(0, dtype=bool)  # by job
        self._submitted = self._validated = 0
        self._host_seconds = 0.0  # at the last `records`
        self._avoided: Mapping[int, Collection[int]] = {}
        self._no_outcomes = Outcomes.of([], State.OPEN, len(spec.metrics))
        self._outcomes = self._replicas = self._no_outcomes
        # Those that the validator has yet to get to, and when it will.
        self._pending, self._due = self._no_outcomes, np.empty(0)
        self._logs: list[Table] = []
        self._limit_ratios: list[Floats] = []  # of one job in a hundred

    def advance(self, seconds: float) -> None:
        self.project.advance(seconds)

    def submit(self, jobs: Jobs) -> None:
        if not len(jobs):
            return
        if jobs.ids.max() >= len(self._known):
            self._known = np.pad(self._known, (0, jobs.ids.max() + 1))
            self._metrics = np.pad(self._metrics, ((0, jobs.ids.max() + 1), (0, 0)))
        if self._known[jobs.ids].any() and not len(jobs := jobs[~self._known[jobs.ids]]):
            return
        self._known[jobs.ids] = True
        self._submitted += len(jobs)
        self._limit_ratios.append((jobs.bound_flops / jobs.expected_flops)[jobs.ids % 100 == 0])
        runs = self._application(jobs.params, jobs.cases, jobs.seeds)
        self._metrics[jobs.ids] = runs.metrics
        units = self._units(jobs, runs.seconds * self._spec.reference_speed, runs.crashes)
        checks = np.flatnonzero(np.isin(units["job"], list(self._avoided))).tolist()
        self.project.create(units, {row: self._avoided[units["job"][row]] for row in checks})

    def collect(self) -> Outcomes:
        return self._outcomes

    def replicas(self) -> Replicas | None:
        ids, counts = np.unique(self._replicas.ids, return_counts=True)
        own = self._replicas[
            np.isin(self._replicas.ids, np.intersect1d(ids[counts > 1], self._outcomes.ids))
        ]
        if not len(own):
            return None
        # A copy is rejected only once others have agreed.
        agreed = np.isin(own.ids, self._outcomes.ids[self._outcomes.states == State.SUCCEEDED])
        lied = self.project.volunteers.honesty[own.hosts] != HONEST
        rejected = agreed & lied & self.project.settings.validator_compares
        return Replicas(**vars(own), rejected=rejected)

    def acknowledge(self, ids: Ints) -> None:
        everything = np.array_equal(ids, self._outcomes.ids)
        self._outcomes = (
            self._no_outcomes if everything else self._outcomes[~np.isin(self._outcomes.ids, ids)]
        )
        if len(self._replicas):
            self._replicas = self._replicas[~np.isin(self._replicas.ids, ids)]

    def withdraw(self, ids: Ints) -> None:
        self.project.cancel(self._row, ids)

    def avoid(self, users: Mapping[int, Collection[int]]) -> None:
        self._avoided = users

    def builds(self) -> list[Build]:
        project = self.project
        return [
            Build(
                row + 1,
                project.builds[row].version,
                not project.builds[row].plan_class,
                int(project.world.builds["samples"][row]),
                float(project.world.builds["ratio"][row]),
            )
            for row in project.current_builds(self._spec.application)
        ]

    def records(self, since: float) -> Records:
        log = (
            self._logs[0]
            if len(self._logs) == 1
            else np.concatenate([np.empty(0, LOG), *self._logs])
        )
        self._logs = []
        own, world = self._counts, self.project.world
        builds = world.builds[world.builds["offered"] & (world.builds["app"] == own["app"])]
        reported, self._host_seconds = self._host_seconds, float(own["host_seconds"])
        jobs = int(own["queued_jobs"])
        return replace(
            read_records(log, self._row, set(builds["processor"].tolist())),
            queue=Queue(jobs, float(own["queued_flops"]) if jobs else 0.0),
            host_seconds=self._host_seconds - reported,
        )

    def partly_sent(self) -> int:
        return int(self._counts["partly_sent_jobs"])

    def conditions(self) -> Conditions:
        version = max(build.version for build in self.builds())
        return Conditions(len(self.project.volunteers) > 1, versions.name(version))

    def now(self) -> float:
        return self.project.now()

    def supply(self) -> SupplyLog:
        """One row, for the present."""
        server, own = self.project.server, self._counts
        row = [server[name] for name in ("now", "requests", "requests_without_work")]
        return SupplyLog(*np.array([[*row, own["queued_flops"], own["sent_flops"]]], np.float64).T)

    def liars(self) -> set[int]:
        return set(np.flatnonzero(self.project.volunteers.honesty != HONEST).tolist())

    def median_limit_ratio(self) -> float:
        ratios = np.concatenate([[], *self._limit_ratios])
        return float(np.median(ratios)) if len(ratios) else np.nan

    def program_share(self) -> float:
        """The share of hosts' time on reported copies that was spent in the program itself."""
        whole = self._counts["wall_seconds"]
        return float(self._counts["program_seconds"] / whole) if whole else np.nan

    def totals(self) -> Totals:
        world, server = self.project.world, self.project.server
        in_time, overdue = core.cpu_on_hosts(world, self._row)
        own = self._counts
        unchecked = world.units["unchecked_cpu"][world.units["owner"] == self._row].sum()
        wasted = [own["aborted_cpu"], own["failed_cpu"], own["redundant_cpu"], overdue]
        seconds = [own["busy_cpu"], own["useful_cpu"], sum(wasted), *wasted, in_time + unchecked]
        return Totals(
            len(world.hosts),
            self.now() / _HOUR,
            self._submitted,
            self._validated,
            int(server["requests"]),
            int(server["requests_without_work"]),
            int(own["copies_sent"]),
            int(own["copies_timed_out"]),
            int(own["copies_stopped"]),
            *(float(value) / _HOUR for value in seconds),
        )

    def take(self, log: Table) -> None:
        """Called by the project, with what has just happened."""
        self._logs.append(log)
        entries = np.flatnonzero((log["kind"] >= state.REPLICA) & (log["owner"] == self._row))
        is_replica = log["kind"][entries] == state.REPLICA
        if is_replica.any():
            replicas = self._read(log, entries[is_replica])[0]
            self._replicas = _joined(self._replicas, replicas)
        if not is_replica.all():
            outcomes, times = self._read(log, entries[~is_replica])
            self._validated += int((outcomes.states == State.SUCCEEDED).sum())
            pause = np.where(outcomes.hosts >= 0, self.project.settings.daemon_pause, 0)
            self._pending = _joined(self._pending, outcomes)
            self._due = np.append(self._due, times + pause)
        is_due = self._due <= self.now()
        if is_due.all():
            ready, self._pending = self._pending, self._no_outcomes
        else:
            ready, self._pending = self._pending[is_due], self._pending[~is_due]
        self._outcomes, self._due = _joined(self._outcomes, ready), self._due[~is_due]

    @property
    def _counts(self) -> state.Record:
        return self.project.world.owners[self._row]

    def _read(self, log: Table, entries: Ints) -> tuple[Outcomes, Floats]:
        maximize = self._spec.maximize
        return read_outcomes(self.project, log, entries, self._metrics, maximize=maximize)

    def _units(self, jobs: Jobs, true_flops: Floats, crashes: Table) -> Table:
        most = self.bundling.most_jobs
        bundling = self.bundling._replace(
            most_jobs=most if self.bundle == "auto" else min(most, self.bundle)
        )
        made = work_units(jobs, bundling, self._avoided)
        units, first = np.zeros(len(made), UNIT), made.first_rows
        units["owner"], units["job"], units["jobs"] = self._row, jobs.ids[first], made.counts
        units["quorum"], units["urgent"], units["delay"] = made.quorums, made.urgent, made.deadlines
        units["flops"], units["true_flops"] = made.expected_flops, true_flops[first]
        units["outlier"], units["patience"] = self.is_guessing, self.is_guessing * self.patience
        units["estimate"] = self.scale * made.expected_flops
        units["bound"] = self.scale * made.bound_flops
        units["crashes"] = crashes[first] & (not self._has_runner)
        if self._has_runner:
            parts = np.zeros(len(jobs), PART)
            parts["true_flops"] = true_flops * np.where(crashes, uniform(jobs.seeds, "crash"), 1)
            parts["bound"], parts["crashes"] = jobs.bound_flops, crashes
            units["first_part"] = self.project.add_parts(parts) + first
        return units


def _joined(first: Outcomes, second: Outcomes) -> Outcomes:
    if len(first) and len(second):
        return Outcomes.join([first, second])
    return first if len(first) else second
