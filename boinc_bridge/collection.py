"""From finished work units to outcomes."""

import logging
import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boinc_bridge import failures, runner
from boinc_bridge.archive import Archive
from boinc_bridge.bounds import Bounds
from boinc_bridge.copies import SUCCESS, VALIDATE_ERROR
from boinc_bridge.database import Result, WorkUnit
from boinc_bridge.options import jobs_in
from boinc_bridge.project import Project
from boinc_bridge.scores import Scores
from boinc_bridge.uploads import Bundled, Outputs, Uploaded, output_names
from generator import FleetError, Outcomes, State
from generator.batches import NO_HOST, Replicas
from generator.model.revisions import Revisions, rearranged
from generator.programs.outputs import UnreadableError, output_text
from generator.programs.results import parse_result
from generator.programs.scoring import SCORE, ScoreError
from generator.store.database import StoreError
from specs import Spec

_INVALID = 2  # result.validate_state
_SCORING_SECONDS = 60
# A host reports exactly 1e9 until it has run its benchmark.
_UNMEASURED_SPEED, _PLAUSIBLE_SPEEDS = 1e9, (1e7, 1e12)
_TOO_SHORT_TO_WARN = 10
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Row:
    """One job's outcome, with the names that `Outcomes` has for its fields."""

    ids: int
    states: State = State.SUCCEEDED
    reasons: str = ""
    metrics: Any = math.nan
    echoes: dict[str, str] | None = None
    cpu_time: float = math.nan
    elapsed: float = math.nan
    hosts: int = NO_HOST
    users: int = NO_HOST
    host_speeds: float = math.nan
    at_least_flops: float = math.nan
    versions: int = -1
    builds: int = -1
    peak_speeds: float = math.nan
    stops: int = 0
    may_be_readable_later: bool = False
    can_be_opened: bool = True

    @classmethod
    def of(cls, job: int, result: Result) -> "_Row":
        row = cls(job, cpu_time=result.cpu_time, elapsed=result.elapsed_time)
        row.hosts, row.users = result.hostid, result.userid
        row.versions, row.builds = result.app_version_num or -1, result.app_version_id or -1
        row.peak_speeds = result.flops_estimate or math.nan
        speed = result.p_fpops or 0
        if speed != _UNMEASURED_SPEED and _PLAUSIBLE_SPEEDS[0] < speed < _PLAUSIBLE_SPEEDS[1]:
            row.host_speeds = speed
        return row

    def mark(self, state: State, reason: str) -> "_Row":
        self.states, self.reasons = state, reason
        return self


class Collected(NamedTuple):
    outcomes: Outcomes
    replicas: Replicas | None
    unread: set[int]  # units whose files may be readable later


class Collector:
    """Reads and archives the outputs of finished work units, or explains why there are none.

    `packed` names the outputs that clients gzip, and `units` has the metrics' units of measure.
    """

    def __init__(
        self,
        spec: Spec,
        revisions: Revisions,
        project: Project,
        *,
        archive: Archive | None,
        bounds: Bounds,
        packed: Collection[str],
        scores: Scores | None,
        units: dict[str, str],
    ) -> None:
        self._spec, self._revisions, self._project = spec, revisions, project
        self._archive, self._bounds, self._packed = archive, bounds, packed
        self._scores, self._units = scores, units
        self._moved = project.moved_outputs(spec.application)
        self._without_cpu_time = 0

    def collect(
        self, units: list[WorkUnit], results: dict[int, list[Result]], scale: float
    ) -> Collected:
        """The units' outcomes. If `@score` is slow, the later units wait for the next call."""
        if units and not self._project.upload_dir.is_dir():
            # Reading on would take every output for lost.
            raise FleetError(f"the upload directory {self._project.upload_dir} is not there")
        deadline = math.inf
        if scores := self._scores:
            deadline = time.monotonic() + _SCORING_SECONDS
            units = sorted(units, key=lambda unit: any(map(scores.has_failed, jobs_in(unit.name))))
        self._bounds.learn(units, results)
        rows, copies, rejected, unread = [], [], [], set()
        for unit in units:
            attempts = results.get(unit.id, [])
            # A unit that failed and then got a late result keeps its error mask.
            canonical = next((r for r in attempts if r.id == unit.canonical_resultid), None)
            returned = [r for r in attempts if r.outcome in (SUCCESS, VALIDATE_ERROR)]
            if canonical:
                uploads = self._uploads(canonical)
                own = self._read(unit, canonical, uploads)
            else:
                own = self._failed(unit, attempts, scale)
            for result in returned if canonical and len(returned) > 1 else ():
                replica = (
                    own if result is canonical else self._read(unit, result, self._uploads(result))
                )
                copies += replica
                is_rejected = result.validate_state == _INVALID or result.outcome != SUCCESS
                rejected += [is_rejected] * len(replica)
            own[0].stops += sum(map(failures.was_stopped, attempts))
            rows += own
            if any(row.may_be_readable_later for row in own):
                unread.add(unit.id)
            if canonical and self._archive and own[0].can_be_opened:
                self._archive.keep(own[0].ids, unit.name, uploads)
            if time.monotonic() > deadline:
                break
        if self._archive:
            self._archive.sync()
        replicas = None
        if copies:
            replicas = Replicas(**vars(self._outcomes(copies)), rejected=np.array(rejected))
        return Collected(self._outcomes(rows), replicas, unread)

    def _outcomes(self, rows: list[_Row]) -> Outcomes:
        outcomes = Outcomes.of([row.ids for row in rows], State.OPEN, len(self._spec.metrics))
        for name, column in vars(outcomes).items():
            for position, row in enumerate(rows):
                column[position] = getattr(row, name)
        return outcomes

    def _failed(self, unit: WorkUnit, attempts: list[Result], scale: float) -> list[_Row]:
        state, reason, blamed = failures.explain(unit, attempts, self._bounds.was_too_low)
        jobs = jobs_in(unit.name)
        rows = [(_Row.of(job, blamed) if blamed else _Row(job)).mark(state, reason) for job in jobs]
        for row in rows:
            row.cpu_time, row.elapsed = row.cpu_time / len(jobs), row.elapsed / len(jobs)
            if reason == failures.STOPPED:
                used = row.elapsed * row.peak_speeds
                row.at_least_flops = used if used > 0 else unit.rsc_fpops_bound / scale
        return rows

    def _uploads(self, result: Result) -> dict[str, Path]:
        return {key: self._project.upload_path(name) for key, name in output_names(result).items()}

    def _read(self, unit: WorkUnit, result: Result, paths: dict[str, Path]) -> list[_Row]:
        """A row for each job of a result. One that cannot be read is set aside, with the cause."""
        rows = [_Row.of(job, result) for job in jobs_in(unit.name)]
        try:
            for path in filter(Path.is_file, paths.values()):
                path.open("rb", buffering=0).close()
            find = partial(self._find, unit, result, paths)
            if runner.OUTPUT in paths:
                self._read_bundle(rows, find(runner.OUTPUT), result)
            else:
                self._warn_if_too_short(result)
                self._parse(rows[0], Uploaded(result, paths, find, self._packed))
        except UnreadableError as error:
            for row in rows:
                row.mark(State.SET_ASIDE, str(error))
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            for row in rows:
                row.mark(State.SET_ASIDE, f"cannot read its output: {cause}")
                row.may_be_readable_later, row.can_be_opened = True, False
        return rows

    def _read_bundle(self, rows: list[_Row], path: Path | None, result: Result) -> None:
        for row in rows:
            row.cpu_time = row.elapsed = math.nan
        if not path:
            raise UnreadableError(f"the output {runner.OUTPUT} is not on the server")
        runs = runner.unpack(path, result.elapsed_time)
        for row in rows:
            if not (run := runs.get(row.ids)):
                row.mark(State.SET_ASIDE, f"{runner.OUTPUT} lacks this job")
                continue
            row.cpu_time, row.elapsed = run.cpu_time, run.elapsed
            if run.was_stopped:
                row.mark(State.FAILED, failures.STOPPED).stops = 1
                speed = row.peak_speeds if row.peak_speeds > 0 else self._spec.reference_speed
                row.at_least_flops = run.limit * speed
            elif run.status not in self._revisions.spec_of(row.ids).success:
                row.mark(*failures.of_runner_job(run.status, output_text(run.complaint)))
            elif run.had_no_room:
                reason = "its outputs are over their share of <max_nbytes> in the output template"
                row.mark(State.SET_ASIDE, f"{reason}; raise that, or lower @bundle")
            else:
                self._parse(row, Bundled(run))

    def _parse(self, row: _Row, outputs: Outputs) -> None:
        """Reads the metrics into `row`, by the spec that the job was made under or else today's."""
        scored = [SCORE] if self._scores else []
        try:
            score = self._scores.of(row.ids, outputs.folder()) if self._scores else ("", 0)
        except ScoreError as error:
            row.mark(State.SET_ASIDE, str(error)).may_be_readable_later = True
            return
        except UnreadableError as error:
            row.mark(State.SET_ASIDE, _why_unread(outputs, error))
            return

        def text(name: str) -> str | None:
            return score[0] if name in scored else outputs.text(name)

        def size(name: str) -> int | None:
            return score[1] if name in scored else outputs.size(name)

        own, sources = self._revisions.spec_of(row.ids), [*scored, *outputs.sources]
        for spec in [own] if own is self._spec else [own, self._spec]:
            try:
                metrics, echo = parse_result(spec, text, sources, sizes=size, units=self._units)
            except UnreadableError as error:
                complaint = error
            else:
                if spec is not self._spec:
                    names = spec.metric_names, self._spec.metric_names
                    metrics = rearranged(np.array([metrics]), *names)[0].tolist()
                row.metrics, row.echoes = metrics, echo
                return
        row.mark(State.SET_ASIDE, _why_unread(outputs, complaint))

    def _find(
        self, unit: WorkUnit, result: Result, uploads: dict[str, Path], name: str
    ) -> Path | None:
        if name not in uploads:
            return None
        if uploads[name].is_file():
            return uploads[name]
        others = self._other_places(unit, name) if result.id == unit.canonical_resultid else ()
        return next(filter(Path.is_file, others), None)

    def _other_places(self, unit: WorkUnit, open_name: str) -> Iterator[Path]:
        # BOINC's sample assimilator moves the canonical copy's files here, whatever the delay.
        yield self._moved / f"{unit.batch}/{unit.name}__file_{open_name}"
        if self._archive:
            # We have read it before, if our database was restored from a backup.
            yield self._archive.path(jobs_in(unit.name)[0], unit.name, open_name)

    def _warn_if_too_short(self, result: Result) -> None:
        if result.cpu_time <= 0 < result.elapsed_time:
            self._without_cpu_time += 1
            if self._without_cpu_time == _TOO_SHORT_TO_WARN:
                _log.warning(
                    "jobs end before BOINC can measure their CPU time, so hosts mostly wait "
                    "between them; an app that `kotree setup` makes runs such jobs in bundles"
                )


def _why_unread(outputs: Outputs, error: UnreadableError) -> str:
    lost = outputs.lost()
    return f"the output {lost[0]} is not on the server" if lost else str(error)
