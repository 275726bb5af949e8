"""What a spec asks of its program that BOINC's client or wrapper cannot do."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Project
from boinc_bridge.submission import Submitter
from boinc_bridge.templates import STDIN
from generator import Jobs
from generator.programs.folders import find_program
from specs import InputError, Spec
from specs.spec import SLOT
from specs.text import decode

_PASSTHROUGH = "--passthrough_child"
# The client replaces a shorter limit by twelve hours. It scales ours by the host's speed first.
_LEAST_LIMIT_SECONDS, _FASTEST_HOST = 120, 5


def on_any_project(spec: Spec, jobs: Jobs) -> Iterator[Finding]:
    """What holds of an emulated project too. The jobs are a sample."""
    shortest = jobs.bound_flops.min(initial=np.inf) / spec.reference_speed
    if spec.time_limit and shortest < _FASTEST_HOST * _LEAST_LIMIT_SECONDS:
        faster = shortest / _LEAST_LIMIT_SECONDS
        hosts = "most hosts" if faster < 1 else f"hosts over {faster:.2g} times the reference speed"
        yield Finding(
            Severity.ERROR if faster < 1 else Severity.WARNING,
            f"@time_limit comes to {shortest:.3g} s, and a client replaces a limit under "
            f"{_LEAST_LIMIT_SECONDS} s by 12 hours, so {hosts} will not stop a job there",
            f"make it {_FASTEST_HOST * _LEAST_LIMIT_SECONDS} s or more, or give the limit to the "
            "program as an argument",
        )
    if spec.cores:
        yield Finding(
            Severity.WARNING,
            "@cores does not reach hosts, which give every job of an app version the same cores",
            "give the version a plan class with as many cores as the widest job needs",
        )


def on_project(spec: Spec, project: Project, submitter: Submitter, jobs: Jobs) -> Iterator[Finding]:
    yield from on_any_project(spec, jobs)
    yield from _arguments(spec, submitter)
    yield from _wrapper(spec, project, submitter, jobs)
    yield from _score(spec)
    if SLOT in submitter.inputs.names_used and not spec.declares(SLOT):
        yield Finding(
            Severity.FATAL,
            "{slot} has no value on BOINC, where the client chooses a job's GPU",
            "remove it, and use $GPU_DEVICE_NUM in the wrapper's job.xml, or read init_data.xml",
        )
    if others := sorted(spec.success - {0}):
        yield Finding(
            Severity.ERROR,
            f"@success accepts exit status {', '.join(map(str, others))}, but BOINC's client and "
            "wrapper fail a job on any status but 0",
            "let the app version start the program from a script that turns those statuses into "
            "0, and then remove @success",
        )
    if submitter.output_template.is_packed and (spec.score or _reads_a_size(spec)):
        yield Finding(
            Severity.WARNING,
            "hosts gzip an output, and @score or a metric's size would be given the packed file",
            f"if that is not meant, remove <gzip_when_done/> from {submitter.output_template.path}",
        )


def _reads_a_size(spec: Spec) -> bool:
    return any(metric.marker and metric.marker.kind == "size" for metric in spec.metrics)


def _score(spec: Spec) -> Iterator[Finding]:
    if spec.score and not spec.score[0].fields:
        try:
            find_program(spec, spec.score[0].fill({}), "@score")
        except InputError as error:
            fix = "install it on this server, since @score runs beside the daemon"
            yield Finding(Severity.FATAL, str(error), fix)


def _arguments(spec: Spec, submitter: Submitter) -> Iterator[Finding]:
    sent = {slot.open_name for slot in submitter.input_template.slots}
    sent |= set(submitter.output_template.open_names)
    for word in spec.command[1:]:
        if word.text not in sent and os.path.isfile(spec.directory / word.text):
            yield Finding(
                Severity.WARNING,
                f"@command names the file {word.text}, which hosts do not get from us",
                "unless the app version brings it, add: "
                f"@input {Path(word.text).name} file {word.text}",
            )


def _wrapper(spec: Spec, project: Project, submitter: Submitter, jobs: Jobs) -> Iterator[Finding]:
    files = _version_files(spec, project)
    template = submitter.input_template
    given = [template.command_line, *(word.text for word in spec.command)]
    # Older wrappers pass every argument on, and do not have the option.
    has_option = any(
        _PASSTHROUGH.encode() in path.read_bytes() for path in files if "wrapper" in path.name
    )
    if spec.command[1:] and has_option and not any(_PASSTHROUGH in text for text in given):
        yield Finding(
            Severity.ERROR,
            "BOINC's wrapper takes our arguments for its own, and fails with status 206",
            f"put <command_line>{_PASSTHROUGH}</command_line> in the <workunit> of {template.path}",
        )
    texts = {path: decode(path.read_bytes()) for path in files if path.suffix == ".xml"}
    job_files = {path: text for path, text in texts.items() if "<job_desc" in text}
    if job_files and (word := _first_split_word(submitter, jobs)):
        yield Finding(
            Severity.ERROR,
            f"BOINC's wrapper drops the quotation marks around an argument, and so breaks {word!r}",
            "pass that value in an @input template",
        )
    element = f"<stdin_filename>{STDIN}</stdin_filename>"
    if spec.stdin and not job_files:
        yield Finding(
            Severity.ERROR,
            f"hosts get @stdin as the file {STDIN}, and only BOINC's wrapper can make a file the "
            f"standard input; no job.xml is under apps/{spec.application}",
            f"run the program under the wrapper, with {element} in the <task> of its job.xml",
        )
    for path, text in job_files.items():
        if spec.stdin and not re.search(rf"<stdin_filename>\s*{STDIN}\s*<", text):
            problem = f"hosts get @stdin as the file {STDIN}, which {path} does not pass on"
            yield Finding(Severity.ERROR, problem, f"make a new version with {element} in <task>")
        if "<time_limit>" in text:
            yield Finding(
                Severity.WARNING,
                f"the wrapper reports a job that it stops at the <time_limit> of {path} as a "
                "success, so a value from the middle of a run may be learned",
                "use @time_limit, unless the program's output is sound whenever it is stopped",
            )


def _first_split_word(submitter: Submitter, jobs: Jobs) -> str | None:
    words = (word for call in submitter.calls(jobs) for word in call.words[1:])
    return next((word for word in words if re.search(r"""\s|^['"]""", word, re.ASCII)), None)


def _version_files(spec: Spec, project: Project) -> list[Path]:
    """The readable files of each platform's newest version, in apps/APP/VERSION/PLATFORM."""
    folders = sorted(
        filter(Path.is_dir, (project.directory / "apps" / spec.application).glob("*/*")),
        key=lambda folder: [int(part) for part in re.findall("[0-9]+", folder.parent.name)],
    )
    newest = {folder.name: folder for folder in folders}
    paths = sorted(path for folder in newest.values() for path in folder.glob("*"))
    return [path for path in paths if path.is_file() and os.access(path, os.R_OK)]
