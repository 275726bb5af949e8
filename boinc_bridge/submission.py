"""From jobs to work units, through `create_work --stdin`."""

import math
import os
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boinc_bridge import command_line
from boinc_bridge.database import WorkUnit
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.staging import Stager
from boinc_bridge.templates import STDIN, InputTemplate, OutputTemplate
from boinc_bridge.workspace import Workspace
from generator import FleetError, Jobs
from generator.forecasts.loading import with_job_forecasts
from generator.programs.job_files import Invocation, invocations
from specs import InputError, Spec
from specs.inputs import InputFiles

# create_work refuses a line of 4,095 bytes. The rest is for the template's path and the newline.
_MAX_LINE_BYTES = 3800
_TIMEOUT_SECONDS = 600
_COMPLAINT_CHARACTERS = 300


class Order(NamedTuple):
    """One job as create_work takes it."""

    job: int
    line: str
    template: str
    files: list[tuple[str, Path | bytes, bool]]  # physical name, content, whether also gzipped


class Refusal(NamedTuple):
    job: int
    reason: str


class Submitter:
    def __init__(self, spec: Spec, project: Project, options: Options, names: Names) -> None:
        self._project, self._options, self._names = project, options, names
        self.inputs = InputFiles(spec)
        in_sizes = {r.name for size in (spec.memory, spec.disk) if size for r in size.references}
        self._spec = with_job_forecasts(spec, self.inputs.names_used | in_sizes)
        self.workspace = Workspace(project, names.token)
        self._stager = Stager(project, self.workspace)
        # What only `@score` is told does not reach the program.
        for_program = InputFiles(replace(spec, score=())) if spec.score else self.inputs
        self.input_template = InputTemplate(project, spec, for_program.names_used)
        self.output_template = OutputTemplate(project, spec.application, self.workspace.stem)

    def command(self) -> list[str]:
        words = [str(self._project.create_work), "--appname", self._spec.application, "--stdin"]
        words += ["--result_template", self.output_template.copy_name]
        for flag, value in (
            ("--batch", self._options.batch),
            ("--priority", self._options.priority),
        ):
            if value is not None:
                words += [flag, str(value)]
        return words

    def calls(self, jobs: Jobs) -> Iterator[Invocation]:
        return invocations(self._spec, self.inputs, jobs)

    def orders(self, jobs: Jobs) -> Iterator[Order | Refusal]:
        details = zip(self.calls(jobs), self._settings(jobs), jobs.urgent.tolist(), strict=True)
        for job, (call, settings, urgent) in zip(jobs.ids.tolist(), details, strict=True):
            try:
                yield self._order(job, call, settings, urgent)
            except InputError as error:
                yield Refusal(job, str(error))

    def create(self, orders: list[Order], lock: int) -> str:
        """Runs create_work and returns its complaint. Only the database knows what it created."""
        self.output_template.ensure_copy()
        scratch, lines = self.workspace.scratch, []
        relative = scratch.relative_to(self._project.directory)
        for order in orders:
            for name, content, compressed_too in order.files:
                self._stager.stage(name, content, compressed_too=compressed_too)
            (scratch / str(order.job)).write_text(order.template, encoding="utf-8")
            lines.append(f'--wu_template "{relative}/{order.job}" {order.line}\n')
        # create_work accepts a line that was cut off, as a pipe's would be if we died.
        listing = scratch / "jobs"
        listing.write_text("".join(lines), encoding="utf-8")
        return self._run(listing, lock)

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
            *(f'--wu_template "TEMPLATES/{order.job}" {order.line}' for order in orders),
            "EOF",
        ]
        for order in orders[:1]:
            text += ["", f"TEMPLATES/{order.job}:", order.template]
        return "\n".join(text)

    def _run(self, listing: Path, lock: int) -> str:
        # With this variable set, create_work would ignore its working directory.
        environment = {k: v for k, v in os.environ.items() if k != "BOINC_PROJECT_DIR"}
        try:
            with listing.open("rb") as lines:
                finished = subprocess.run(
                    self.command(),
                    cwd=self._project.directory,
                    env=environment,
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

    def _settings(self, jobs: Jobs) -> Iterator[dict[str, object]]:
        spec = self._spec
        lookup = spec.lookup(jobs.params, jobs.cases)
        sizes = {"rsc_memory_bound": spec.memory, "rsc_disk_bound": spec.disk}
        columns = {
            "rsc_fpops_est": jobs.expected_flops,
            "rsc_fpops_bound": jobs.bound_flops,
            "delay_bound": jobs.deadlines.astype(np.int64),  # BOINC reads 1e5 as 1
            "min_quorum": jobs.quorums,
            "target_nresults": jobs.quorums,
            **{name: size.evaluate(lookup, len(jobs)) for name, size in sizes.items() if size},
        }
        # The template's <batch> would override the option.
        batch = {} if self._options.batch is None else {"batch": self._options.batch}
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            settings = dict(zip(columns, row, strict=True))
            yield settings | self.input_template.retry_limits(settings["min_quorum"]) | batch

    def _order(
        self, job: int, call: Invocation, settings: dict[str, object], urgent: bool
    ) -> Order:
        for size, directive in (("rsc_memory_bound", "@memory"), ("rsc_disk_bound", "@disk")):
            value = settings.get(size, 1.0)
            if not (isinstance(value, float) and 1 <= value < math.inf):
                raise InputError(f"{directive} comes to {value} bytes")
        name = self._names.of(job)
        inputs = call.files if call.stdin is None else {**call.files, STDIN: call.stdin}
        files = []
        for position, slot in enumerate(self.input_template.slots):
            content = call.job_file if slot.is_job_file else inputs[slot.open_name]
            physical = f"{name}_in{position}"
            if isinstance(content, Path):
                physical = self._stager.shared_name(content)
            files.append((physical, content, slot.gzip))
        words = ["--wu_name", name]
        if urgent:
            words += ["--priority", str((self._options.priority or 0) + 1)]
        if arguments := command_line.encode(call.words[1:], after=self.input_template.command_line):
            words += ["--command_line", f'"{arguments}"']
        line = " ".join([*words, *(physical for physical, _, _ in files)])
        if len(line) > _MAX_LINE_BYTES:
            raise InputError(
                f"the job's line for create_work has {len(line)} bytes, over {_MAX_LINE_BYTES}; "
                "pass the values in an @input template"
            )
        return Order(job, line, self.input_template.render(settings), files)


def check_arrived(jobs: Jobs, units: dict[int, WorkUnit]) -> None:
    """Confirms that the work units hold our values, since jobs sized otherwise get aborted."""
    sent = {
        "rsc_fpops_est": jobs.expected_flops,
        "rsc_fpops_bound": jobs.bound_flops,
        "delay_bound": jobs.deadlines,
        "min_quorum": jobs.quorums,
    }
    for column, values in sent.items():
        for job, ours in zip(jobs.ids.tolist(), values.tolist(), strict=True):
            if job in units and not math.isclose(getattr(units[job], column), ours, rel_tol=1e-6):
                raise InputError(
                    f"work unit {units[job].name} has {column} = {getattr(units[job], column):g}, "
                    f"but we gave it {ours:g}. Sending stops here: check that bin/create_work is "
                    "BOINC's own, and that this database is not an older copy of the study's"
                )
