"""What a spec asks of its program that BOINC's client or wrapper cannot do."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from boinc_bridge import plan_classes
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Project
from boinc_bridge.setup.builds import RUNNER, STARTER
from boinc_bridge.setup.launch import launch_of
from boinc_bridge.submission import Submitter
from boinc_bridge.templates import STDIN
from boinc_bridge.version_folders import PASSTHROUGH, VersionFolder, current_folders
from generator import Jobs
from generator.programs.folders import find_program
from specs import InputError, Spec
from specs.inputs import InputFiles
from specs.spec import SLOT

_DOCKER_OPTIONS = ("--config", "--dockerfile", "--sporadic", "--verbose")
# Its whole command has 1,024 bytes, with the names of the image, the container and the mounts.
_MOST_DOCKER_BYTES = 700
_STDIN_ELEMENT = f"<stdin_filename>{STDIN}</stdin_filename>"
_USE_SETUP = "let `kotree setup` make an app with the runner, under a new @application"
# The client replaces a shorter limit by twelve hours. It scales ours by the host's speed first.
_LEAST_LIMIT_SECONDS, _FASTEST_HOST = 120, 5


def on_any_project(spec: Spec, jobs: Jobs, *, under_runner: bool = False) -> Iterator[Finding]:
    """The findings that apply to an emulated project too. The jobs are a sample."""
    shortest = jobs.bound_flops.min(initial=np.inf) / spec.reference_speed
    if spec.time_limit and not under_runner and shortest < _FASTEST_HOST * _LEAST_LIMIT_SECONDS:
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
    under_runner = submitter.has_runner
    folders = current_folders(project, spec.application)
    yield from on_any_project(spec, jobs, under_runner=under_runner)
    yield from _named_files(spec, submitter, folders)
    yield from _score(spec)
    for plan_class in sorted({folder.plan_class for folder in folders} - {""}):
        if not plan_classes.is_known(project, plan_class):
            yield unknown_class(plan_class)
    if under_runner:
        yield from of_any_app_with_runner(spec, submitter.inputs)
        for folder in folders:
            yield from _runner(spec, project, folder)
        return
    yield from _without_runner(spec, submitter, folders)
    lines = [call.words[1:] for call in submitter.calls(jobs)]
    words = [word for line in lines for word in line]
    is_buda = submitter.input_template.is_buda
    if is_buda or any(folder.has_docker_wrapper for folder in folders):
        yield from _docker(words, max((len(" ".join(line).encode()) for line in lines), default=0))
    if spec.application == "buda" and not is_buda:
        yield Finding(
            Severity.ERROR,
            f"{submitter.input_template.path} has no <buda_app_name>, so jobs get no Dockerfile",
            "copy buda_apps/NAME/template_in to it, and template_out to templates/buda_out",
        )
    wrapped = [folder for folder in folders if folder.job_path]
    if wrapped and (word := next(filter(is_broken_by_wrapper, words), None)):
        yield Finding(
            Severity.ERROR,
            f"BOINC's wrapper drops the quotation marks around an argument, and so breaks {word!r}",
            "pass that value in an @input template",
        )
    for folder in wrapped:
        yield from _job_file(spec, folder)
        yield from _passing_on(spec, project, submitter, folder)


def of_any_app_with_runner(spec: Spec, inputs: InputFiles) -> Iterator[Finding]:
    names = {field.name for template in inputs.templates for field in template.fields}
    if SLOT in names and not spec.declares(SLOT):
        yield Finding(
            Severity.FATAL,
            "only a host knows a job's {slot}, and it fills that in only in arguments",
            "take it out of the templates, and put it in @command",
        )


def unknown_class(plan_class: str) -> Finding:
    return Finding(
        Severity.WARNING,
        f"a stock scheduler knows no plan class {plan_class}, and never sends its versions",
        "describe that class in plan_class_spec.xml",
    )


def is_broken_by_wrapper(argument: str) -> bool:
    """Whether the wrapper changes it, by joining the arguments and splitting them again."""
    return bool(re.search(r"""\s|^['"]|boinc_resolve\(""", argument, re.ASCII))


def _score(spec: Spec) -> Iterator[Finding]:
    if spec.score and not spec.score[0].fields:
        try:
            find_program(spec, spec.score[0].fill({}), "@score")
        except InputError as error:
            fix = "install it on this server, since @score runs beside the daemon"
            yield Finding(Severity.FATAL, str(error), fix)


def _named_files(
    spec: Spec, submitter: Submitter, folders: list[VersionFolder]
) -> Iterator[Finding]:
    sent = {slot.open_name for slot in submitter.input_template.slots}
    sent |= {*submitter.output_template.open_names, *(item.name for item in spec.inputs)}
    sent |= {metric.marker.source for metric in spec.metrics if metric.marker}
    for word in spec.command[1:]:
        name = Path(word.text).name
        is_brought = folders and all(name in folder.logical_names for folder in folders)
        if word.text not in sent and not is_brought and os.path.isfile(spec.directory / word.text):
            yield Finding(
                Severity.WARNING,
                f"@command names the file {word.text}, which hosts do not get from us",
                f"unless the app version brings it, add: @input {name} file {word.text}",
            )


def _runner(spec: Spec, project: Project, folder: VersionFolder) -> Iterator[Finding]:
    if RUNNER not in folder.job_text:
        yield Finding(
            Severity.ERROR,
            f"the app's jobs are for kotree's runner, which {folder.path} does not start",
            "deprecate that version in the ops pages, and add the program with `kotree setup`",
        )
        return
    added = plan_classes.appended(project, folder.plan_class)
    if folder.knows_passthrough and "--memory_size_mb" in added:
        yield _unknown_to_wrapper(folder)
    try:
        is_same = launch_of(spec).is_done_by(folder.text_of(STARTER))
    except InputError:
        is_same = False
    if not is_same:
        yield Finding(
            Severity.ERROR,
            f"@command starts its program in another way than {folder.path} does",
            "run `kotree setup` for this spec",
        )


def _without_runner(
    spec: Spec, submitter: Submitter, folders: list[VersionFolder]
) -> Iterator[Finding]:
    if SLOT in submitter.inputs.names_used and not spec.declares(SLOT):
        yield Finding(
            Severity.FATAL,
            "{slot} has no value in this app, since the client chooses a job's GPU",
            f"use $GPU_DEVICE_NUM in the wrapper's job.xml, or read init_data.xml; or {_USE_SETUP}",
        )
    if others := sorted(spec.success - {0}):
        yield Finding(
            Severity.ERROR,
            f"@success accepts exit status {', '.join(map(str, others))}, but BOINC's client and "
            "wrapper fail a job on any status but 0",
            f"{_USE_SETUP}; or start the program from a script that turns those statuses into 0, "
            "and remove @success",
        )
    if spec.stdin and not any(folder.job_path for folder in folders):
        yield Finding(
            Severity.ERROR,
            f"hosts get @stdin as the file {STDIN}, and only BOINC's wrapper can make a file the "
            f"standard input; no job.xml is under apps/{spec.application}",
            f"run the program under the wrapper, with {_STDIN_ELEMENT} in its job.xml",
        )


def _job_file(spec: Spec, folder: VersionFolder) -> Iterator[Finding]:
    path, text = folder.job_path, folder.job_text
    if spec.stdin and not re.search(rf"<stdin_filename>\s*{STDIN}\s*<", text):
        problem = f"hosts get @stdin as the file {STDIN}, which {path} does not pass on"
        fix = f"make a new version with {_STDIN_ELEMENT} in <task>"
        yield Finding(Severity.ERROR, problem, fix)
    if "<time_limit>" in text:
        yield Finding(
            Severity.WARNING,
            f"the wrapper reports a job that it stops at the <time_limit> of {path} as a "
            "success, so a value from the middle of a run may be learned",
            "use @time_limit, unless the program's output is sound whenever it is stopped",
        )


def _passing_on(
    spec: Spec, project: Project, submitter: Submitter, folder: VersionFolder
) -> Iterator[Finding]:
    """Whether the program gets our arguments, and only those."""
    template = submitter.input_template
    given = [template.command_line, *(word.text for word in spec.command)]
    passes_through = any(PASSTHROUGH in text for text in given)
    appends = re.search(r"<append_cmdline_args(/>|>\s*[1-9])", folder.job_text)
    if spec.command[1:] and not appends:
        yield Finding(
            Severity.ERROR,
            f"{folder.job_path} does not hand the arguments of @command to the program",
            "make a new version with <append_cmdline_args/> in <task>",
        )
    added = plan_classes.appended(project, folder.plan_class)
    if folder.knows_passthrough and not passes_through:
        if spec.command[1:]:
            yield Finding(
                Severity.ERROR,
                "BOINC's wrapper takes our arguments for its own, and fails with status 206",
                f"put <command_line>{PASSTHROUGH}</command_line> in the <workunit> of "
                f"{template.path}",
            )
        elif "--memory_size_mb" in added:
            yield _unknown_to_wrapper(folder)
        return
    # An older wrapper passes every argument on.
    if appends and passes_through and folder.wrappers and not folder.knows_passthrough:
        yield Finding(
            Severity.ERROR,
            f"the wrapper in {folder.path} is too old to know {PASSTHROUGH}, and hands it to the "
            "program",
            f"remove it from {template.path}, or make a new version with a newer wrapper",
        )
    if appends and (unknown := [option for option in added if not folder.mentions(option)]):
        yield Finding(
            Severity.ERROR,
            f"clients put {unknown[0]} after our arguments for {folder.path}, and the wrapper "
            "hands it to the program, which does not seem to know it",
            f"{_USE_SETUP}; or pass the values in an @input template, and make a new version "
            "without <append_cmdline_args/>",
        )


def _unknown_to_wrapper(folder: VersionFolder) -> Finding:
    return Finding(
        Severity.ERROR,
        f"clients add --memory_size_mb for {folder.path}, at which the wrapper fails with "
        "status 206",
        "remove <mem_usage_per_cpu_mb> from that class in plan_class_spec.xml",
    )


def _docker(words: list[str], longest_line: int) -> Iterator[Finding]:
    if longest_line > _MOST_DOCKER_BYTES:
        yield Finding(
            Severity.ERROR,
            f"a job has {longest_line} bytes of arguments, and docker_wrapper has room for about "
            f"{_MOST_DOCKER_BYTES}",
            "pass the values in an @input template",
        )
    if option := next((word for word in words if word in _DOCKER_OPTIONS), None):
        yield Finding(
            Severity.ERROR,
            f"docker_wrapper takes {option} for its own, so the program never gets it",
            "use another spelling of that option, or put it in the container's script",
        )
    if word := next((word for word in words if re.search(r"""[\s"$`\\]""", word)), None):
        yield Finding(
            Severity.ERROR,
            f"docker_wrapper joins the arguments in a shell command, which breaks {word!r}",
            "pass that value in an @input template",
        )
