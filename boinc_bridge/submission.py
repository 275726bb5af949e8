"""From jobs to work units, through `create_work --stdin`."""

import math
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boinc_bridge import command_line, runner
from boinc_bridge.bounds import DISK, MEMORY, Bounds
from boinc_bridge.database import WorkUnit
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project, tool_environment
from boinc_bridge.staging import Stager
from boinc_bridge.templates import STDIN, InputTemplate, OutputTemplate, is_sticky
from boinc_bridge.workspace import Workspace
from generator import FleetError, Jobs
from generator.bundles import Bundling, WorkUnits, work_units
from generator.forecasts.loading import with_job_forecasts
from generator.programs.job_files import Invocation, invocations
from specs import InputError, Spec, limits
from specs.inputs import InputFiles

# create_work refuses a line of 4,095 bytes. The rest is for the template's path and the newline.
_MAX_LINE_BYTES = 3800
_MOST_FILES = 80  # whose names fit in that line, and whose XML fits in a work unit
_TIMEOUT_SECONDS = 600
_COMPLAINT_CHARACTERS = 300
_CHECKED_COLUMNS = {"rsc_fpops_est", "rsc_fpops_bound", "delay_bound", "min_quorum"}


class Order(NamedTuple):
    """One work unit as create_work takes it."""

    name: str
    jobs: range
    line: str
    template: str
    files: list[tuple[str, Path | bytes, bool]]  # physical name, content, whether also gzipped
    settings: dict[str, float]


class Refusal(NamedTuple):
    jobs: range
    reason: str


class Submitter:
    def __init__(self, spec: Spec, project: Project, options: Options, names: Names) -> None:
        self._project, self._options, self._names = project, options, names
        self.inputs = InputFiles(spec)
        in_sizes = {r.name for size in (spec.memory, spec.disk) if size for r in size.references}
        self._spec = with_job_forecasts(spec, self.inputs.names_used | in_sizes)
        self.workspace = Workspace(project, names.token)
        self._stager = Stager(project, self.workspace)
        self.output_template = OutputTemplate(project, spec.application, self.workspace.stem)
        self.has_runner = self.output_template.has_runner
        if spec.bundle not in (None, 1) and not self.has_runner:
            raise InputError(
                f"@bundle needs an app that `kotree setup` made for Linux or macOS, "
                f"and '{spec.application}' is none"
            )
        # What only `@score` is told does not reach the program.
        for_program = InputFiles(replace(spec, score=())) if spec.score else self.inputs
        self.input_template = InputTemplate(
            project, spec, for_program.names_used, has_runner=self.has_runner
        )
        self.bounds = Bounds(spec, self.input_template.own, self.workspace.bounds)
        self._shared = {item.name: item for item in spec.inputs if not item.is_template}

    @property
    def largest_bundle(self) -> int:
        """Jobs on different cases may each bring files of their own."""
        per_case = sum(bool(item.path.fields) for item in self._shared.values())
        room = _MOST_FILES - (len(self._shared) - per_case)
        if per_case * len(self._spec.cases or ()) <= room:
            return limits.JOBS_PER_BUNDLE
        return max(room // max(per_case, 1), 1)

    def command(self, jobs_per_unit: int = 1) -> list[str]:
        options = self._options
        words = [str(self._project.create_work), "--appname", self._spec.application, "--stdin"]
        words += ["--result_template", self.output_template.copy_name]
        for flag, value in (
            ("--batch", options.batch),
            ("--priority", options.priority),
            ("--credit", options.credit and options.credit * jobs_per_unit),
            ("--keywords", " ".join(map(str, options.keywords)) or None),
        ):
            if value is not None:
                words += [flag, str(value)]
        return words

    def calls(self, jobs: Jobs) -> Iterator[Invocation]:
        return invocations(self._spec, self.inputs, jobs)

    def orders(
        self, jobs: Jobs, units: WorkUnits | None = None, scale: float = 1
    ) -> Iterator[Order | Refusal]:
        """Each work unit's order, or why it cannot be sent. By default a unit has one job."""
        units = work_units(jobs, Bundling()) if units is None else units
        slot = runner.SLOT_MARK if self.has_runner else 0
        calls = invocations(self._spec, self.inputs, jobs, slot)
        tasks = list(map(runner.Task, jobs.ids.tolist(), calls, jobs.bound_flops.tolist()))
        rows = zip(units.first_rows.tolist(), units.counts.tolist(), strict=True)
        details = zip(rows, self._settings(jobs, units, scale), units.urgent.tolist(), strict=True)
        for (first, count), settings, urgent in details:
            own = tasks[first : first + count]
            ids = range(own[0].job, own[-1].job + 1)
            try:
                yield self._order(ids, own, settings, urgent)
            except InputError as error:
                yield Refusal(ids, str(error))

    def create(self, orders: list[Order], lock: int) -> str:
        """Runs create_work and returns its complaint. Only the database knows what it created."""
        self.output_template.ensure_copy()
        scratch = self.workspace.scratch
        relative = scratch.relative_to(self._project.directory)
        calls = defaultdict(list)
        for order in orders:
            for name, content, compressed_too in order.files:
                self._stager.stage(name, content, compressed_too=compressed_too)
            (scratch / str(order.jobs[0])).write_bytes(order.template.encode())
            # One call gives all its units the same credit.
            size = len(order.jobs) if self._options.credit else 1
            calls[size].append(f'--wu_template "{relative}/{order.jobs[0]}" {order.line}\n')
        complaints = []
        for size, lines in calls.items():
            # create_work accepts a line that was cut off, as a pipe's would be if we died.
            listing = scratch / "jobs"
            listing.write_text("".join(lines), encoding="utf-8")
            complaints.append(self._run(self.command(size), listing, lock))
        return max(complaints, key=len)

    def rehearse(self, jobs: Jobs) -> str:
        """What `create` would run, as text."""
        text = [
            f"cd {shlex.quote(str(self._project.directory))}",
            f"{shlex.join(self.command())} <<'EOF'",
        ]
        orders = []
        for order in self.orders(jobs):
            if isinstance(order, Refusal):
                raise InputError(order.reason)
            orders.append(order)
        text += [
            *(f'--wu_template "TEMPLATES/{order.jobs[0]}" {order.line}' for order in orders),
            "EOF",
        ]
        for order in orders[:1]:
            text += ["", f"TEMPLATES/{order.jobs[0]}:", order.template]
        if self.has_runner:
            text += [
                "On hosts, the runner starts:",
                *(shlex.join(c.words) for c in self.calls(jobs)),
            ]
        return "\n".join(text)

    def _run(self, command: list[str], listing: Path, lock: int) -> str:
        try:
            with listing.open("rb") as lines:
                finished = subprocess.run(
                    command,
                    cwd=self._project.directory,
                    env=tool_environment(),
                    stdin=lines,
                    pass_fds=[lock],
                    capture_output=True,
                    timeout=_TIMEOUT_SECONDS,
                    check=False,
                )
        except subprocess.TimeoutExpired as error:
            raise FleetError(f"create_work did not finish in {_TIMEOUT_SECONDS} s") from error
        # On an error it prints the whole statement, up to a megabyte.
        said = finished.stderr.decode(errors="replace").strip()[:_COMPLAINT_CHARACTERS]
        return f"exit status {finished.returncode}" + (f": {said!r}" if said else "")

    def _settings(self, jobs: Jobs, units: WorkUnits, scale: float) -> Iterator[dict[str, float]]:
        spec = self._spec
        lookup = spec.lookup(jobs.params, jobs.cases)
        sizes = {MEMORY: spec.memory, DISK: spec.disk}
        columns = {
            "rsc_fpops_est": units.expected_flops * scale,
            "rsc_fpops_bound": units.bound_flops * scale,
            "delay_bound": units.deadlines.astype(np.int64),  # BOINC reads 1e5 as 1
            "min_quorum": units.quorums,
            "target_nresults": units.quorums,
            **{
                name: np.maximum.reduceat(size.evaluate(lookup, len(jobs)), units.first_rows)
                for name, size in sizes.items()
                if size
            },
        }
        # The template's <batch> would override the option.
        batch = {} if self._options.batch is None else {"batch": self._options.batch}
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            settings = self.bounds.learned | dict(zip(columns, row, strict=True))
            yield settings | self.input_template.retry_limits(int(settings["min_quorum"])) | batch

    def _order(
        self, jobs: range, tasks: list[runner.Task], settings: dict[str, float], urgent: bool
    ) -> Order:
        for size, directive in ((MEMORY, "@memory"), (DISK, "@disk")):
            if not 1 <= (value := settings.get(size, 1)) < math.inf:
                raise InputError(f"{directive} comes to {value} bytes")
        name, call = self._names.of_jobs(jobs), tasks[0].call
        words = ["--wu_name", name]
        if urgent:
            words += ["--priority", str((self._options.priority or 0) + 1)]
        if self.has_runner:
            contents, sticky = self._for_runner(tasks)
        else:
            inputs = call.files if call.stdin is None else {**call.files, STDIN: call.stdin}
            slots, sticky = self.input_template.slots, {}
            contents = [call.job_file if s.is_job_file else inputs[s.open_name] for s in slots]
            own_words = self.input_template.command_line
            if arguments := command_line.encode(call.words[1:], after=own_words):
                words += ["--command_line", f'"{arguments}"']
        files = []
        for position, (content, slot) in enumerate(
            zip_longest(contents, self.input_template.slots)
        ):
            physical = f"{name}_in{position}"
            if isinstance(content, Path):
                physical = self._stager.shared_name(content)
            files.append((physical, content, bool(slot and slot.gzip)))
        line = " ".join([*words, *(physical for physical, _, _ in files)])
        if len(line) > _MAX_LINE_BYTES:
            raise InputError(
                f"the job's line for create_work has {len(line)} bytes, over {_MAX_LINE_BYTES}; "
                "pass the values in an @input template"
            )
        settings |= self.bounds.room_for([content for _, content, _ in files], settings)
        return Order(
            name, jobs, line, self.input_template.render(settings, sticky), files, settings
        )

    def _for_runner(self, tasks: list[runner.Task]) -> tuple[list[Path | bytes], dict[str, bool]]:
        """The unit's inputs, and for each shared one by its open name, whether it is sticky."""
        shared = {
            path: is_sticky(self._spec, self._shared[name])
            for task in tasks
            for name, path in task.call.files.items()
            if isinstance(path, Path)
        }
        # Two files with one content are one input.
        names = {path: self._stager.shared_name(path) for path in shared}
        paths = {name: path for path, name in names.items()}
        room = self.output_template.max_bytes(runner.OUTPUT)
        packed = runner.pack(self._spec, tasks, names, room)
        return [packed, *paths.values()], {name: shared[path] for name, path in paths.items()}


def check_arrived(unit: WorkUnit, settings: Mapping[str, float]) -> None:
    """Confirms that a work unit holds our values, since jobs sized otherwise get aborted."""
    for column in settings.keys() & _CHECKED_COLUMNS:
        ours, found = settings[column], getattr(unit, column)
        # Under adaptive replication, the scheduler raises a unit's quorum as it sends it.
        if not math.isclose(found, ours, rel_tol=1e-6) and (column != "min_quorum" or found < ours):
            raise InputError(
                f"work unit {unit.name} has {column} = {found:g}, "
                f"but we gave it {ours:g}. Sending stops here: check that bin/create_work is "
                "BOINC's own, and that this database is not an older copy of the study's"
            )
