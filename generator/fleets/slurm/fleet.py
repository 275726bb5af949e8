"""Sending jobs to Slurm, and deciding what to do about each that does not come back."""

import logging
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError
from generator.fleets.remote import MOST_LOSSES, RemoteFleet, report_in
from generator.fleets.slurm.arrays import Arrays, End, Options, RefusedError
from generator.fleets.slurm.needs import NOTHING, Need, Needs, Use, bundled, total
from generator.fleets.slurm.spool import DONE, WITHDRAWN, Element, Spool
from generator.programs.processes import with_complaint
from generator.programs.program import Program, Task
from generator.programs.worker import Report
from specs import InputError
from specs.arrays import Ints
from specs.limits import MB

FOLDER = "kotree-jobs"  # beside the spec
# Between two calls of squeue, and between two rounds of sbatch.
LOOK_SECONDS, SEND_SECONDS = 30.0, 5.0
_BUNDLE_SECONDS, _LEAST_BUNDLES = 120, 4
_KILLED = -9, 137  # as we see it, and as a shell reports it
_STUCK = re.compile("Partition|Invalid|[Hh]eld|PerJob|PerNode|BadConstraints|NeverSatisfied")
_log = logging.getLogger(__name__)


class SlurmFleet(RemoteFleet):
    """Has up to `workers` jobs out. The study's `token` names its spool and its Slurm jobs.

    A job is submitted whenever no live element holds it. That may be once too often, after a
    crash, and then its claim in the spool keeps it from running twice.
    """

    name = "slurm"

    def __init__(self, program: Program, workers: int, options: Options, token: str) -> None:
        folder = program.spec.directory.resolve() / FOLDER / token
        try:
            self._spool = Spool(folder)
            self._needs = Needs(program.spec, folder / "used.jsonl")
        except OSError as error:
            raise InputError(f"cannot keep jobs in {folder}: {error.strerror}") from error
        self._arrays = Arrays(f"kotree-{token}", self._spool, options)
        super().__init__(program)
        self._workers = workers
        self._holders = {
            job: Element(number, index)
            for number, array in self._spool.arrays.items()
            for index, jobs in enumerate(array.jobs)
            for job in jobs
        }
        self._raised: dict[int, Need] = {}  # the least to ask for, after too little
        self._shortages, self._losses = Counter[int](), Counter[int]()
        self._looked_at = self._sent_at = self._refused_at = -math.inf
        self._has_started_any = False

    def left_running(self) -> str:
        return f". The jobs that are out run on; to end them: scancel --name {self._arrays.name}"

    def first_unused_job(self) -> int:
        return max(self._holders, default=-1) + 1

    def conditions(self) -> Conditions:
        return Conditions(capacity=self._workers)

    def submit(self, jobs: Jobs) -> None:
        self.resume(jobs)
        with self._at_work():
            self._send_if_due()

    def collect(self) -> Outcomes:
        with self._at_work():
            if time.monotonic() >= self._looked_at + LOOK_SECONDS:
                self._look()
            self._take_results()
            self._send_if_due()
        return self._collected()

    def acknowledge(self, ids: Ints) -> None:
        super().acknowledge(ids)
        with self._at_work():
            for job in ids.tolist():
                self._spool.finish(job)
                for table in (self._holders, self._raised, self._shortages, self._losses):
                    table.pop(job, None)

    def clean_up(self, *, for_good: bool) -> None:
        if for_good and self._spool.arrays:
            with self._at_work():
                self._look()
                self._spool.clear()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        try:
            yield
        except FleetError:
            self._looked_at = -math.inf  # only a look can show that Slurm is back
            raise
        except OSError as error:
            raise FleetError(f"cannot use {self._spool.folder}: {error}") from error

    # Coming back

    def _take_results(self) -> set[int]:
        """Takes in results and withdraws unwanted jobs. Gives the jobs that have a claim."""
        claimed, results = self._spool.listing()
        for job in sorted(self._out.keys() & results):
            self._take_result(job)
        for job in self._unwanted & self._out.keys():
            if self._spool.withdraw(job):
                self._give_up(job, State.ABANDONED, "withdrawn")
            self._unwanted.discard(job)
        self._started = claimed & self._out.keys()
        self._has_started_any |= bool(self._started or results)
        return claimed

    def _take_result(self, job: int) -> None:
        report, task = report_in(path := self._spool.result(job)), self._out[job]
        if report.code in self._program.spec.success:
            self._needs.learn(task.row, Use(report.elapsed, report.memory))
        elif report.code is None and not report.problem:
            self._needs.learn(task.row, Use(report.elapsed, is_cut_short=True))
        elif self._was_killed_for_memory(job, report) and self._can_raise(job, End.MEMORY):
            self._raise_request(job, End.MEMORY)
            return
        self._read_later(job, path, report)

    def _was_killed_for_memory(self, job: int, report: Report) -> bool:
        """Under cgroups the kernel kills only the program. It counts kills for the whole node."""
        was_near = report.code in _KILLED or report.memory > self._asked_for(job)[0].bytes / 2
        return report.was_short_of_memory and was_near

    def _look(self) -> None:
        """Asks Slurm for its queue, and deals with each job that Slurm has lost or ended.

        A claim that appears while Slurm is being asked is left to the next look.
        """
        arrays, spool = self._arrays, self._spool
        before = spool.listing()[0]
        arrays.look()
        self._looked_at, after = time.monotonic(), self._take_results()
        waiting = {each for each, listed in arrays.listed.items() if listed.state == "PENDING"}
        too_long = set(filter(arrays.is_too_long, waiting))
        spent = {each for each in waiting if self._out.keys().isdisjoint(spool.jobs_of(each))}
        arrays.cancel(too_long | spent)
        for job in list(self._out):
            if job in before and job in after:
                self._follow_claimed(job)
            elif job not in after and job in self._holders:
                self._follow_unclaimed(job, self._holders[job])
        spool.tidy({element.array for element in arrays.listed if arrays.is_live(element)})

    def _follow_claimed(self, job: int) -> None:
        if job not in self._started:
            return  # it has just been released
        claimant = self._spool.claimant(job)
        if claimant == WITHDRAWN:
            self._give_up(job, State.ABANDONED, "withdrawn")
        elif claimant == DONE:  # so the database is an older copy
            self._send_again(job)
        elif isinstance(claimant, Element):
            self._holders[job] = claimant
            if not self._arrays.is_live(claimant):
                self._explain_loss(job, claimant)

    def _follow_unclaimed(self, job: int, holder: Element) -> None:
        arrays = self._arrays
        if arrays.is_live(holder):
            if _STUCK.search(reason := arrays.listed[holder].reason):
                self._warn_once(f"Slurm will not start some jobs as things stand: {reason}")
        elif arrays.end_of(holder) == End.CANCELLED:
            self._give_up(job, State.ABANDONED, "cancelled in Slurm")
        else:
            del self._holders[job]
            if holder in arrays.listed and arrays.listed[holder].state == "FAILED":
                self._note_false_start(job, holder)

    def _note_false_start(self, job: int, element: Element) -> None:
        if self._arrays.end_of(element) != End.UNKNOWN:
            return
        cause = with_complaint(
            "a Slurm job failed before it began our work", self._spool.log(element)
        )
        self._losses[job] += 1
        if self._losses[job] >= MOST_LOSSES and not self._has_started_any:
            raise InputError(f"{cause}; the nodes must see {self._spool.folder}, and our Python")
        self._warn_once(cause)

    def _explain_loss(self, job: int, element: Element) -> None:
        end = self._arrays.end_of(element)
        if end in (End.TIME, End.MEMORY):
            if self._can_raise(job, end):
                self._raise_request(job, end)
            else:
                self._fail(job, end)
        elif end == End.CANCELLED:
            self._give_up(job, State.ABANDONED, "cancelled in Slurm")
        else:
            self._losses[job] += end == End.UNKNOWN
            if self._losses[job] < MOST_LOSSES:
                _log.info("job %d was pre-empted or lost with its node, and goes again", job)
                self._send_again(job)
            else:
                cause = with_complaint(f"lost {MOST_LOSSES} times", self._spool.log(element))
                self._give_up(job, State.SET_ASIDE, cause)

    def _asked_for(self, job: int) -> tuple[Need, bool]:
        """What the job's element had, and whether it had that to itself."""
        holder = self._holders.get(job)
        if not holder or not (jobs := self._spool.jobs_of(holder)):
            return NOTHING, False
        return self._spool.arrays[holder.array].need, len(jobs) == 1

    def _can_raise(self, job: int, end: End) -> bool:
        (need, was_alone), limits = self._asked_for(job), self._arrays.limits
        if end == End.MEMORY:
            return need.bytes < limits.bytes and self._shortages[job] <= MOST_LOSSES
        return need.seconds < limits.seconds or not was_alone

    def _raise_request(self, job: int, end: End) -> None:
        """Sends the job again with more. Asking for too little was no fault of its setting."""
        need, was_alone = self._asked_for(job)
        self._shortages[job] += 1
        factor, least = 2 ** self._shortages[job], self._raised.get(job, NOTHING)
        if end == End.MEMORY:
            self._raised[job] = least._replace(bytes=factor * need.bytes)
            use = Use(bytes=need.bytes, is_cut_short=True)
        else:
            self._raised[job] = least._replace(seconds=factor * need.seconds)
            use = Use(need.seconds if was_alone else math.nan, is_cut_short=True)
        _log.info("job %d ran out of %s, and goes again with more", job, end.name.lower())
        self._needs.learn(self._out[job].row, use)
        self._send_again(job)

    def _fail(self, job: int, end: End) -> None:
        need, program = self._asked_for(job)[0], self._program
        if end == End.MEMORY:
            most = f" at {need.bytes / MB:,.0f} MB" * bool(need.bytes)
            outcome = program.without_result(job, State.FAILED, f"ran out of memory{most}")
        else:
            cause = f"stopped at Slurm's time limit of {need.seconds:,.0f} s"
            outcome = program.without_result(job, State.FAILED, cause)
            outcome.elapsed[0] = need.seconds
            outcome.at_least_flops[0] = need.seconds * program.spec.reference_speed
        self._settle(job, outcome)

    def _send_again(self, job: int) -> None:
        self._spool.release(job)
        self._holders.pop(job, None)
        self._started.discard(job)

    # Going out

    def _send_if_due(self) -> None:
        """While others are in Slurm, new jobs gather for a moment, to share arrays and bundles."""
        if self._looked_at == -math.inf:
            self._look()
        unsent = sorted(self._out.keys() - self._holders.keys() - self._started - self._unwanted)
        is_due = len(unsent) == len(self._out) or time.monotonic() >= self._sent_at + SEND_SECONDS
        if not unsent or not is_due or self._refused_at > self._looked_at:
            return
        self._sent_at = time.monotonic()
        for need, bundles in sorted(self._by_need([self._out[job] for job in unsent]).items()):
            try:
                self._send(need, bundles)
            except RefusedError as error:
                self._refused_at = time.monotonic()
                self._warn_once(f"{error}; those jobs wait here")
        if not self._arrays.room:
            self._warn_once("Slurm takes no more jobs for now, so the rest wait here")

    def _send(self, need: Need, bundles: list[list[Task]]) -> None:
        arrays = self._arrays
        while bundles and arrays.allows(need):
            taken = bundles[: arrays.room]
            array = arrays.submit(need, [[*map(self._orders, own)] for own in taken])
            if array is not None:
                bundles = bundles[len(taken) :]
                for index, own in enumerate(taken):
                    self._holders |= {task.job: Element(array, index) for task in own}

    def _by_need(self, tasks: list[Task]) -> dict[Need, list[list[Task]]]:
        """Bundles of jobs, each under what it asks for."""
        given, arrays = self._program.spec.bundle, self._arrays
        most = given if isinstance(given, int) else max(self._workers // _LEAST_BUNDLES, 1)
        seconds = math.inf if isinstance(given, int) else _BUNDLE_SECONDS
        requests = self._needs.requests(tasks, self._raised)
        grouped = defaultdict(list)
        for bundle in bundled(requests, most, seconds, arrays.limits.seconds):
            grouped[arrays.within_limits(total(bundle))].append([each.task for each in bundle])
        return grouped

    def _orders(self, task: Task) -> dict[str, Any]:
        call = task.call(0)
        words, files = self._program.located(call)
        on_disk = {n: str(f.absolute()) if isinstance(f, Path) else f for n, f in files.items()}
        return self._order(task, words, on_disk, call.stdin)
