"""From finished work units to outcomes."""

import math
import re
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from boinc_bridge.archive import Archive
from boinc_bridge.database import CANCELLED, Result, WorkUnit
from boinc_bridge.project import Project
from boinc_bridge.scores import Scores
from generator import FleetError, Outcomes, State
from generator.model.revisions import Revisions, rearranged
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.results import parse_result
from generator.programs.scoring import SCORE, ScoreError
from generator.store.database import StoreError
from specs import Spec
from specs.arrays import Floats
from specs.text import decode

STDOUT_NAMES = ("stdout", "stdout.txt")
_CLIENT_ERROR, _VALIDATE_ERROR = 3, 6
_TIME_LIMIT = 197
# Not started by the deadline, aborted by the server, aborted by the volunteer.
_SAYS_NOTHING = (200, 202, 203)
_TOO_MANY_SUCCESSES = 4
_SCORING_SECONDS = 60
_EXIT_MEANINGS = {
    0: "an output file is missing",
    196: "over its disk bound",
    198: "over its memory bound",
}
# A host reports exactly 1e9 until it has run its benchmark.
_UNMEASURED_SPEED, _PLAUSIBLE_SPEEDS = 1e9, (1e7, 1e12)
_ESCAPED_BYTE = re.compile(rb"&#(12[89]|1[3-9][0-9]|2[0-4][0-9]|25[0-5]);")
_FILE_REF = re.compile(r"<file_ref>(.*?)</file_ref>", re.DOTALL)


def output_names(result: Result) -> dict[str, str]:
    """Each output's name on the server, by the name that the job gave it."""
    names = {}
    for reference in _FILE_REF.findall(decode(result.xml_doc_in or b"")):
        fields = dict(re.findall(r"<(file_name|open_name)>\s*([^<]*?)\s*<", reference))
        if "file_name" in fields:
            names[fields.get("open_name", fields["file_name"])] = Path(fields["file_name"]).name
    return names


def program_stderr(result: Result) -> str:
    """Without the client's wrapping, and without its escapes for bytes above ASCII."""
    escaped = result.stderr_out or b""
    text = decode(_ESCAPED_BYTE.sub(lambda match: bytes([int(match[1])]), escaped))
    _, opened, rest = text.partition("<stderr_txt>")
    return rest.rsplit("</stderr_txt>", 1)[0] if opened else text


class Collector:
    def __init__(
        self,
        spec: Spec,
        revisions: Revisions,
        project: Project,
        archive: Archive | None,
        scores: Scores | None = None,
        units: dict[str, str] | None = None,
    ) -> None:
        self._spec, self._revisions = spec, revisions
        self._project, self._archive = project, archive
        self._scores, self._units = scores, units
        self.unread: set[int] = set()  # jobs of the last call whose files may be readable later

    def outcomes(self, units: dict[int, WorkUnit], results: dict[int, list[Result]]) -> Outcomes:
        """If `@score` is slow, only those of the first units. The rest wait for the next call."""
        deadline = math.inf
        if scores := self._scores:
            deadline = time.monotonic() + _SCORING_SECONDS
            units = {job: units[job] for job in sorted(units, key=scores.has_failed)}
        outcomes = Outcomes.of(list(units), State.SUCCEEDED, len(self._spec.metrics))
        self.unread = set()
        if units and not self._project.upload_dir.is_dir():
            # Reading on would take every output for lost.
            raise FleetError(f"the upload directory {self._project.upload_dir} is not there")
        for row, (job, unit) in enumerate(units.items()):
            if row and time.monotonic() > deadline:
                outcomes = outcomes[:row]
                break
            attempts = results.get(unit.id, [])
            # A unit that failed and then got a late result keeps its error mask.
            canonical = next((r for r in attempts if r.id == unit.canonical_resultid), None)
            if not canonical:
                _explain(outcomes, row, unit, attempts)
                continue
            _note_host(outcomes, row, canonical)
            paths = self._read(outcomes, row, unit, canonical)
            if self._archive:
                self._archive.keep(job, unit.name, paths)
        if self._archive:
            self._archive.sync()
        return outcomes

    def _read(
        self, outcomes: Outcomes, row: int, unit: WorkUnit, result: Result
    ) -> dict[str, Path]:
        """Returns the outputs to keep. No one result, whatever is wrong with it, stops the rest."""
        job, paths = int(outcomes.ids[row]), {}
        try:
            paths = {key: self._project.upload_path(n) for key, n in output_names(result).items()}
            for path in filter(Path.is_file, paths.values()):
                path.open("rb").close()
            outcomes.metrics[row], outcomes.echoes[row] = self._parse(job, unit, result, paths)
        except UnreadableError as error:
            outcomes.mark(row, State.SET_ASIDE, str(error))
            if isinstance(error, ScoreError):
                self.unread.add(job)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            outcomes.mark(row, State.SET_ASIDE, f"cannot read its output: {cause}")
            self.unread.add(job)
            return {}
        return paths

    def _parse(
        self, job: int, unit: WorkUnit, result: Result, paths: dict[str, Path]
    ) -> tuple[Floats, dict[str, str] | None]:
        """By the spec that the job was made under, and failing that by today's."""

        @cache
        def file(name: str) -> Path | None:
            if name == "stdout":
                name = next((known for known in STDOUT_NAMES if known in paths), name)
            places = self._places(job, unit, name, paths[name]) if name in paths else ()
            return next(filter(Path.is_file, places), None)

        @cache
        def score() -> tuple[str, int]:
            assert self._scores
            files = {name: path for name in (*paths, "stdout") if (path := file(name))}
            return self._scores.of(job, {"stderr": program_stderr(result).encode(), **files})

        @cache
        def output(name: str) -> str | None:
            if name in scored:
                return score()[0]
            if name == "stderr" and name not in paths:
                return program_stderr(result)
            return read_output(path) if (path := file(name)) else None

        def size(name: str) -> int | None:
            """Standard error has none, since the client cuts it short and adds to it."""
            if name in scored:
                return score()[1]
            return path.stat().st_size if (path := file(name)) else None

        scored = [SCORE] if self._scores else []
        if scored:
            score()
        own = self._revisions.spec_of(job)
        for spec in [own] if own is self._spec else [own, self._spec]:
            try:
                metrics, echo = parse_result(
                    spec, output, [*scored, *paths, "stderr"], sizes=size, units=self._units
                )
            except UnreadableError as error:
                complaint = str(error)
            else:
                names = spec.metric_names, self._spec.metric_names
                return rearranged(np.array([metrics]), *names)[0], echo
        gone = [name for name in paths if not file(name)]
        raise UnreadableError(f"the output {gone[0]} is not on the server" if gone else complaint)

    def _places(self, job: int, unit: WorkUnit, open_name: str, uploaded: Path) -> Iterator[Path]:
        yield uploaded
        # BOINC's sample assimilator moves it here, whatever the delete delay.
        yield (
            self._project.directory / "results" / str(unit.batch) / f"{unit.name}__file_{open_name}"
        )
        if self._archive:
            # We have read it before, if our database was restored from a backup.
            yield self._archive.path(job, unit.name, open_name)


def _note_host(outcomes: Outcomes, row: int, result: Result) -> None:
    outcomes.hosts[row], outcomes.users[row] = result.hostid, result.userid
    # BOINC's wrapper reports no CPU time for a program that ends within its first second.
    outcomes.cpu_time[row] = result.cpu_time if result.cpu_time > 0 else result.elapsed_time
    outcomes.elapsed[row] = result.elapsed_time
    speed = result.p_fpops or 0
    if speed != _UNMEASURED_SPEED and _PLAUSIBLE_SPEEDS[0] < speed < _PLAUSIBLE_SPEEDS[1]:
        outcomes.host_speeds[row] = speed


def _explain(outcomes: Outcomes, row: int, unit: WorkUnit, attempts: list[Result]) -> None:
    """Tells a job that failed from one that merely never came back."""
    crashes = [
        r for r in attempts if r.outcome == _CLIENT_ERROR and r.exit_status not in _SAYS_NOTHING
    ]
    stopped = [r for r in crashes if r.exit_status == _TIME_LIMIT]
    rejected = [r for r in attempts if r.outcome == _VALIDATE_ERROR]
    if blamed := stopped or crashes or rejected:
        _note_host(outcomes, row, blamed[-1])
    if unit.error_mask & CANCELLED:
        outcomes.mark(row, State.ABANDONED, "cancelled")
    elif stopped:
        outcomes.mark(row, State.FAILED, "stopped at its time limit")
        outcomes.at_least_flops[row] = unit.rsc_fpops_bound
    elif crashes:
        status = crashes[-1].exit_status
        outcomes.mark(row, State.FAILED, _EXIT_MEANINGS.get(status, f"exit status {status}"))
    elif rejected:
        outcomes.mark(row, State.FAILED, "the validator rejected its output")
    elif unit.error_mask & _TOO_MANY_SUCCESSES:
        outcomes.mark(row, State.FAILED, "its replicas never agreed")
    else:
        outcomes.mark(row, State.ABANDONED, "no host returned it in time")
