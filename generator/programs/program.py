"""A spec's program as `kotree run` sees it: what each job is given, and what became of it.

A job's root folder holds `job/`, in which it runs, and what it and `@score` printed.
"""

import logging
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs, Outcomes, State
from generator.forecasts.loading import with_job_forecasts
from generator.programs.folders import fill, find_program, hint_at_input, locate
from generator.programs.job_files import JOB_FILE, Invocation, invocation
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.processes import Ending, Supervisor
from generator.programs.results import RESULT_SOURCES, ParsedResult, parse_result
from generator.programs.scoring import SCORE, Scorer
from specs import InputError, Spec
from specs.inputs import InputFiles

STREAMS = ("stdout", "stderr")
_SHELLS_OWN_STATUS = 126  # and those above it: not executable, not found, or a signal
_log = logging.getLogger(__name__)


class Task(NamedTuple):
    """One job, ready to run."""

    job: int
    call: Callable[[int], Invocation]  # of the worker's slot
    seconds: float  # its time limit
    cores: int
    row: Jobs


class Program:
    """Turns jobs into commands, and ended commands into outcomes. Several threads may use it.

    Without a `time_limit` in seconds, a job is stopped at its own bound. With `keep`, each job's
    root folder is copied there, under its id.
    """

    def __init__(
        self, spec: Spec, *, time_limit: float | None = None, keep: Path | None = None
    ) -> None:
        if not spec.command:
            raise InputError("the spec has no @command, so there is nothing to run")
        self.inputs, self._time_limit, self._keep = InputFiles(spec), time_limit, keep
        sizes = {r.name for size in (spec.cores, spec.memory) if size for r in size.references}
        self.spec = spec = with_job_forecasts(spec, self.inputs.names_used | sizes)
        self.units: dict[str, str] = {}
        self.outputs = {*RESULT_SOURCES, *(m.marker.source for m in spec.metrics if m.marker)}
        self._scorer = Scorer(spec, self.outputs) if spec.score else None
        if keep:
            try:
                keep.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=keep).close()
            except OSError as error:
                raise InputError(f"cannot keep files in {keep}: {error.strerror}") from error

    @property
    def needs_whole_folder(self) -> bool:
        return bool(self._scorer or self._keep)

    def check_it_is_here(self) -> None:
        if not self.spec.command[0].fields:
            find_program(self.spec, self.spec.command[0].fill({}), "@command")

    def tasks(self, jobs: Jobs) -> Iterator[Task]:
        spec, cores = self.spec, np.ones(len(jobs))
        if spec.cores:
            cores = np.fmax(spec.cores.evaluate(spec.lookup(jobs.params, jobs.cases), len(jobs)), 1)
        all_values = spec.job_values(jobs.params, jobs.cases, jobs.seeds, self.inputs.names_used)
        for row, (job, values) in enumerate(zip(jobs.ids.tolist(), all_values, strict=True)):
            sizes = jobs.expected_flops[row], jobs.quorums[row]
            yield Task(
                job,
                partial(invocation, spec, self.inputs, values, *sizes),
                self._time_limit or float(jobs.bound_flops[row]) / spec.reference_speed,
                # Rounded first, since 0.1 * 30 is a little over 3.
                math.ceil(round(min(cores[row], 1e9), 6)),
                jobs[row : row + 1],
            )

    def located(self, call: Invocation) -> tuple[list[str], dict[str, Path | bytes]]:
        """The command and the files of its folder, for a computer that sees our disk."""
        files: dict[str, Path | bytes] = {JOB_FILE: call.job_file, **call.files}
        words, copies = locate(self.spec, call.words, "@command", {*files, *self.outputs})
        return words, {**files, **copies}

    def without_result(self, job: int, state: State, reason: str) -> Outcomes:
        return Outcomes.of([job], state, len(self.spec.metrics), reasons=reason)

    def outcome(
        self, task: Task, call: Invocation, ending: Ending, root: Path, supervisor: Supervisor
    ) -> Outcomes:
        """Judges a job that has ended, by the files in its root folder."""
        spec, times = self.spec, {"cpu_time": ending.cpu_time, "elapsed": ending.elapsed}
        outcome = Outcomes.of([task.job], State.SUCCEEDED, len(spec.metrics), **times)
        if ending.code is None:
            outcome.mark(0, State.FAILED, f"stopped at its time limit of {task.seconds:.3g} s")
            outcome.at_least_flops[0] = task.seconds * spec.reference_speed
        elif ending.disk_error:
            outcome.mark(0, State.SET_ASIDE, ending.disk_error)
        elif ending.code not in spec.success:
            outcome.mark(0, State.FAILED, self._why_it_failed(call, ending, root))
        else:
            self._read(outcome, call, root, supervisor)
        if self._keep:
            _copy_folder(root, self._keep / str(task.job))
        return outcome

    def _read(
        self, outcome: Outcomes, call: Invocation, root: Path, supervisor: Supervisor
    ) -> None:
        try:
            if self._scorer:
                for name in STREAMS:
                    if not os.path.lexists(root / "job" / name):
                        fill(root / "job", {name: root / name})
                self._scorer.score(supervisor, call.score, root / "job")
            outcome.metrics[0], outcome.echoes[0] = self._parse(root, self.units)
        except UnreadableError as error:
            outcome.mark(0, State.SET_ASIDE, str(error))

    def _parse(self, root: Path, units: dict[str, str]) -> ParsedResult:
        scored = (SCORE,) if self._scorer else ()

        def path(name: str) -> Path:
            return root / name if name in (*scored, *STREAMS) else root / "job" / name

        return parse_result(
            self.spec,
            lambda name: read_output(path(name)),
            (*scored, *RESULT_SOURCES),
            sizes=lambda name: path(name).stat().st_size if path(name).is_file() else None,
            units=units,
        )

    def _why_it_failed(self, call: Invocation, ending: Ending, root: Path) -> str:
        cause, code = ending.cause(root / "stderr"), ending.code or 0
        if hint := hint_at_input(self.spec, call.words, root / "job", cause):
            return cause + hint
        if not 0 <= code < _SHELLS_OWN_STATUS or not self._may_have_succeeded(root):
            return cause
        statuses = " ".join(map(str, sorted({*self.spec.success, code})))
        return f"{cause}; if that is a success, write: @success exit {statuses}"

    def _may_have_succeeded(self, root: Path) -> bool:
        """Whether it gave its metrics, or at least made no complaint."""
        try:
            self._parse(root, {})
        except UnreadableError:
            return not (root / "stderr").stat().st_size
        return True


def no_room(folder: str, error: str) -> str:
    return (
        f"its output may be cut short, since {folder} was full while it ran "
        f"({error}); make room there, or set TMPDIR"
    )


def _copy_folder(source: Path, target: Path) -> None:
    """Leaves out pipes and sockets. A failure costs the copy, and not the job's result."""

    def copy(file: str, to: str) -> None:
        if os.path.isfile(file):
            shutil.copy2(file, to)

    try:
        shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    except OSError as error:
        _log.warning("cannot keep all of the files in %s: %.300s", target, error)
