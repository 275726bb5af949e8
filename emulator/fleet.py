"""An emulated BOINC project as a fleet."""

from dataclasses import dataclass

import numpy as np

from assessment import Distributed, Queue, Records, Requests, TimeOuts
from emulator import core, state
from emulator.application import Application
from emulator.load import Load
from emulator.project import Project
from emulator.state import LOG, Settings, Table
from emulator.volunteers import HONEST, RANDOM, TOO_BAD, Volunteers
from generator import Conditions, Jobs, Outcomes, State
from specs import Spec
from specs.arrays import Batch, Floats, Ints
from specs.model import uniform

_HOUR = 3600
_UNSUCCESSFUL = {
    state.CRASHED: (State.FAILED, "crashed"),
    state.STOPPED: (State.FAILED, "stopped at its time limit"),
    state.LOST: (State.ABANDONED, "withdrawn, or no host returned it in time"),
}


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


class EmulatedFleet:
    """Time passes only in `advance`."""

    name = "emulator"

    def __init__(
        self,
        spec: Spec,
        application: Application,
        volunteers: Volunteers,
        settings: Settings,
        seed: int,
    ) -> None:
        self._spec, self._application, self._volunteers = spec, application, volunteers
        self._project = Project(volunteers, settings, seed)
        self._metrics = np.empty((0, len(spec.metrics)))  # by unit's row
        self._known = np.zeros(0, dtype=bool)  # by job
        self._submitted = self._validated = 0
        self._no_outcomes = self._outcomes = Outcomes.of([], State.OPEN, len(spec.metrics))
        self.load = Load(int(volunteers.cores.sum()))
        self._logs: list[Table] = []
        self._limit_ratios: list[Floats] = []  # of one job in a hundred

    def advance(self, seconds: float) -> None:
        log = self._project.run(self.now() + seconds)
        self._logs.append(log)
        hosts = self._project.world.hosts
        self.load.note(self.now(), int(hosts["busy"][hosts["on"]].sum()))
        self._take_outcomes(log)

    def submit(self, jobs: Jobs) -> None:
        if not len(jobs):
            return
        if jobs.ids.max() >= len(self._known):
            self._known = np.pad(self._known, (0, jobs.ids.max() + 1))
        if self._known[jobs.ids].any():
            jobs = jobs[~self._known[jobs.ids]]
        self._known[jobs.ids] = True
        self._submitted += len(jobs)
        self._limit_ratios.append((jobs.bound_flops / jobs.expected_flops)[jobs.ids % 100 == 0])
        runs = self._application(jobs.params, jobs.cases, jobs.seeds)
        rows = self._project.create(jobs, runs.seconds * self._spec.reference_speed, runs.crashes)
        if lacking := len(self._project.world.units) - len(self._metrics):
            self._metrics = np.pad(self._metrics, ((0, lacking), (0, 0)))
        self._metrics[rows] = runs.metrics

    def resume(self, jobs: Jobs) -> None:
        self.submit(jobs)

    def collect(self) -> Outcomes:
        return self._outcomes

    def acknowledge(self, ids: Ints) -> None:
        everything = np.array_equal(ids, self._outcomes.ids)
        self._outcomes = (
            self._no_outcomes if everything else self._outcomes[~np.isin(self._outcomes.ids, ids)]
        )

    def withdraw(self, ids: Ints) -> None:
        self._take_outcomes(self._project.cancel(ids))

    def records(self, since: float) -> Records:
        log = (
            self._logs[0]
            if len(self._logs) == 1
            else np.concatenate([np.empty(0, LOG), *self._logs])
        )
        self._logs = []

        def columns(kind: int, *names: str) -> list[Floats]:
            rows = np.flatnonzero(log["kind"] == kind)
            return [log[name][rows].astype(np.float64, copy=False) for name in names]

        server = self._project.server
        return Records(
            Requests(*columns(state.REQUESTED, "time", "flops", "value", "job")),
            Distributed(*columns(state.SENT, "job", "flops", "value", "sent", "value")),
            Distributed(*columns(state.RETURNED, "job", "flops", "value", "sent", "time")),
            TimeOuts(*columns(state.TIMED_OUT, "job", "flops", "sent", "time")),
            Queue(
                int(server["queued_jobs"]),
                float(server["queued_flops"]) if server["queued_jobs"] else 0.0,
            ),
        )

    def conditions(self) -> Conditions:
        """Each host has a user of its own."""
        return Conditions(several_users=len(self._volunteers) > 1)

    def now(self) -> float:
        return float(self._project.server["now"])

    def supply(self) -> SupplyLog:
        """One row, for the present."""
        names = "now", "requests", "requests_without_work", "queued_flops", "sent_flops"
        return SupplyLog(*(np.array([self._project.server[name]], np.float64) for name in names))

    def liars(self) -> set[int]:
        return set(np.flatnonzero(self._volunteers.honesty != HONEST).tolist())

    def median_limit_ratio(self) -> float:
        ratios = np.concatenate([[], *self._limit_ratios])
        return float(np.median(ratios)) if len(ratios) else np.nan

    def totals(self) -> Totals:
        in_time, overdue = core.cpu_on_hosts(self._project.world)
        server = self._project.server
        unchecked = self._project.world.units["unchecked_cpu"].sum()
        wasted = [server["aborted_cpu"], server["failed_cpu"], server["redundant_cpu"], overdue]
        seconds = [
            server["busy_cpu"],
            server["useful_cpu"],
            sum(wasted),
            *wasted,
            in_time + unchecked,
        ]
        return Totals(
            len(self._volunteers),
            self.now() / _HOUR,
            self._submitted,
            self._validated,
            int(server["requests"]),
            int(server["requests_without_work"]),
            int(server["copies_sent"]),
            int(server["copies_timed_out"]),
            int(server["copies_stopped"]),
            *(float(value) / _HOUR for value in seconds),
        )

    def _take_outcomes(self, log: Table) -> None:
        entries = np.flatnonzero(log["kind"] >= state.VALIDATED)
        if not len(entries):
            return
        kinds, rows, hosts, cpu = (log[name][entries] for name in ("kind", "job", "host", "value"))
        outcomes = Outcomes.of(
            self._project.world.units["job"][rows],
            State.SUCCEEDED,
            len(self._spec.metrics),
            metrics=self._metrics[rows],
            cpu_time=cpu,
            elapsed=cpu,
            hosts=hosts,
            users=hosts,
            host_speeds=np.where(hosts >= 0, self._volunteers.speeds[hosts], np.nan),
        )
        validated = kinds == state.VALIDATED
        self._validated += int(validated.sum())
        if not validated.all():
            outcomes.metrics[~validated] = np.nan
            outcomes.at_least_flops[:] = np.where(
                kinds == state.STOPPED, log["flops"][entries], np.nan
            )
            for kind, (outcome, reason) in _UNSUCCESSFUL.items():
                outcomes.mark(kinds == kind, outcome, reason)
        self._falsify(outcomes)
        self._outcomes = (
            Outcomes.join([self._outcomes, outcomes]) if len(self._outcomes) else outcomes
        )

    def _falsify(self, outcomes: Outcomes) -> None:
        """A liar moves every metric by up to its own size: the goal's way, the other, or either."""
        honesty = np.where(outcomes.hosts >= 0, self._volunteers.honesty[outcomes.hosts], HONEST)
        rows = np.flatnonzero(honesty)
        if not len(rows):
            return
        size = uniform(outcomes.ids[rows], "lie")
        better = 1 if self._spec.maximize else -1
        shift = np.select(
            [honesty[rows] == RANDOM, honesty[rows] == TOO_BAD],
            [2 * size - 1, -better * size],
            better * size,
        )
        outcomes.metrics[rows] += shift[:, None] * np.abs(outcomes.metrics[rows])
