"""Whether hosts can run a spec's jobs with these builds: refusals, and then warnings."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from boinc_bridge import plan_classes
from boinc_bridge.doctor.jobs import sample_jobs
from boinc_bridge.program_checks import is_broken_by_wrapper, of_any_app_with_runner, unknown_class
from boinc_bridge.project import Project
from boinc_bridge.setup import platforms
from boinc_bridge.setup.builds import Build, is_binary
from boinc_bridge.setup.job_templates import plain_outputs
from boinc_bridge.setup.launch import Launch
from boinc_bridge.version_folders import PASSTHROUGH
from generator.forecasts.loading import with_job_forecasts
from generator.programs.job_files import invocations
from specs import InputError, Spec
from specs.inputs import InputFiles
from specs.spec import SLOT

_OUTPUT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+/-]*")


def check_plain(spec: Spec, launch: Launch, lacking: Sequence[str]) -> None:
    """Refuses a spec that needs the runner, which the `lacking` platforms cannot run."""
    if reasons := list(_needs_of_runner(spec, launch)):
        raise InputError(
            f"{' and '.join(lacking)} cannot run this spec, having no POSIX shell for the runner:\n"
            + "".join(f"  {reason}\n" for reason in reasons)
            + "change the spec, or leave that platform out"
        )


def check_runner(spec: Spec) -> None:
    for finding in of_any_app_with_runner(spec, InputFiles(spec)):
        raise InputError(f"{finding.problem}; {finding.fix}")


def check_files(spec: Spec, launch: Launch, builds: Sequence[Build]) -> None:
    """Refuses a command that names a file which `kotree run` copies and hosts would lack."""
    known = {os.path.normpath(launch.program), *(item.name for item in spec.inputs)}
    known |= {metric.marker.source for metric in spec.metrics if metric.marker}
    for build in builds:
        sent = {*known, *build.names, *plain_outputs(spec)}
        for word in spec.command[1:]:
            name = os.path.normpath(word.text)
            is_beside = not os.path.isabs(name) and os.path.isfile(spec.directory / name)
            if is_beside and name not in sent:
                raise InputError(
                    f"@command names the file {word.text}, which hosts would not get; add "
                    f"`@input {name} file {name}` to the spec, or delete it if it is an old output"
                )


def passes_through(spec: Spec, project: Project, builds: Sequence[Build], *, plain: bool) -> bool:
    """Whether jobs must tell the wrapper to pass their arguments on. Refuses what cannot work."""
    is_new = {build.target: PASSTHROUGH.encode() in build.wrapper.read() for build in builds}
    has_arguments = plain and bool(spec.command[1:])
    for target in is_new:
        options = plan_classes.appended(project, target.plan_class)
        if options and has_arguments:
            raise InputError(
                f"the plan class {target.plan_class} adds {options[0]} to each job's arguments, "
                "and without the runner the program would get it; leave out that class, or the "
                "platform that has no POSIX shell"
            )
        if is_new[target] and "--memory_size_mb" in options:
            raise InputError(
                f"the plan class {target.plan_class} adds --memory_size_mb, at which BOINC's "
                "wrapper gives up; use a class without <mem_usage_per_cpu_mb>"
            )
    if has_arguments and len(set(is_new.values())) > 1:
        old = next(target.platform for target in is_new if not is_new[target])
        raise InputError(
            f"the wrapper for {old} is too old to know {PASSTHROUGH}, which the others need; "
            "use wrappers of one release"
        )
    return has_arguments and all(is_new.values())


def host_warnings(project: Project, launch: Launch, build: Build) -> Iterator[str]:
    """What hosts need that they may lack."""
    platform, plan_class = build.target
    if plan_class and not plan_classes.is_known(project, plan_class):
        finding = unknown_class(plan_class)
        yield f"{finding.problem}; {finding.fix}"
    if interpreter := _interpreter(launch, build):
        yield f"{build.program.logical} fails on hosts that lack {interpreter}"
    brought = {name.casefold() for name in build.names}
    glibcs = {}
    for file in filter(is_binary, [build.wrapper, build.program, *build.extras]):
        assert isinstance(file.content, Path)
        name = "the wrapper" if file is build.wrapper else file.logical
        if not (needs := platforms.needs(file.content)):
            yield f"objdump could not tell which libraries {name} for {platform} needs"
            continue
        libraries, glibcs[name] = needs
        # The client starts the wrapper, before any script of ours can point it to a library.
        lacking = [x for x in libraries if file is build.wrapper or x.casefold() not in brought]
        if lacking:
            fix = "link it statically" + ", or add each with --file" * (file is not build.wrapper)
            yield f"{name} needs {', '.join(lacking)}, which {platform} hosts may lack; {fix}"
    if any(glibcs.values()):
        name = max(glibcs, key=glibcs.__getitem__)
        version = ".".join(map(str, glibcs[name]))
        yield f"{name} fails on {platform} hosts whose glibc is older than {version}"


def _interpreter(launch: Launch, build: Build) -> str:
    """What runs the program, if that is a script and needs more than a POSIX shell."""
    assert isinstance(build.program.content, Path)
    if is_binary(build.program) or not platforms.has_shell(build.target.platform):
        return ""
    line = platforms.first_line(build.program.content).decode(errors="replace")
    words = launch.interpreter or line.removeprefix("#!").split()
    name = next((w for w in words if Path(w).name != "env" and not w.startswith("-")), "sh")
    return "" if name in ("sh", "/bin/sh") else name


def _needs_of_runner(spec: Spec, launch: Launch) -> Iterator[str]:
    inputs = InputFiles(spec)
    if others := sorted(spec.success - {0}):
        yield f"@success accepts status {others[0]}, and the wrapper fails a job on any but 0"
    if spec.bundle not in (None, 1):
        yield "@bundle puts several jobs in a work unit, and the wrapper runs one"
    if SLOT in inputs.names_used and not spec.declares(SLOT):
        yield "{slot} is filled in by the runner"
    if not launch.is_direct:
        yield f"@command must start with the program itself, {launch.program}"
    calls = invocations(with_job_forecasts(spec, inputs.names_used), inputs, sample_jobs(spec))
    words = (word for call in calls for word in call.words[1:])
    for word in words:
        if not word or is_broken_by_wrapper(word):
            yield f"the wrapper cannot pass on the argument {word!r}"
            break
    for name in plain_outputs(spec):
        if not _OUTPUT_NAME.fullmatch(name) or ".." in name:
            yield f"BOINC cannot return a file named {name!r}"
