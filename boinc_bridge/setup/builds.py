"""The files of an app version, for one platform and plan class."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from boinc_bridge import runner
from boinc_bridge.project import Project
from boinc_bridge.setup import platforms
from boinc_bridge.setup.installed import JOB_XML, OUR_PREFIX, Target, Version
from boinc_bridge.setup.launch import Launch
from boinc_bridge.setup.sources import Sources
from boinc_bridge.templates import STDIN
from specs import InputError, Spec

RUNNER, WRAPPER, STARTER = "kotree_runner", "kotree_wrapper", "kotree_start"
STDOUT = "stdout"
# update_versions hands names to a shell and to SQL as they are.
_SAFE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+/-]{0,199}")
_TAKEN_NAME = re.compile(r"(boinc|kotree)_.*|job\.xml|init_data\.xml|stderr\.txt")
_MOST_FILES = 200  # BOINC has 256 KB for a version's description


@dataclass(frozen=True)
class File:
    logical: str  # its name in a task's folder
    content: Path | bytes
    is_executable: bool = False

    def read(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        try:
            return self.content.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.content}: {error.strerror}") from error

    @cached_property
    def physical(self) -> str:
        """Its name on the server. That has a hash, since a name may never get other content."""
        digest = hashlib.sha256(f"{self.logical} {self.is_executable}\n".encode() + self.read())
        stem = re.sub(r"\W", "_", Path(self.logical).name.removeprefix(OUR_PREFIX))[:40]
        # Windows needs the one ending. A web server might act on any other.
        is_windows_program = self.is_executable and self.read().startswith(b"MZ")
        return f"{OUR_PREFIX}{stem}_{digest.hexdigest()[:16]}{'.exe' * is_windows_program}"


@dataclass(frozen=True)
class Build:
    target: Target
    wrapper: File
    program: File
    extras: list[File]
    made: list[File]  # job.xml, and our scripts

    @property
    def files(self) -> list[File]:
        return [self.wrapper, *self.made, self.program, *self.extras]

    @property
    def names(self) -> dict[str, str]:
        return {file.logical: file.physical for file in self.files}

    def version_xml(self) -> bytes:
        lines = ["<version>"]
        for file in self.files:
            lines += ["    <file>", f"        <physical_name>{file.physical}</physical_name>"]
            lines.append(f"        <logical_name>{file.logical}</logical_name>")
            if file is self.wrapper:
                lines.append("        <main_program/>")
            elif file.logical not in (JOB_XML, RUNNER):
                # Otherwise it is a link that only BOINC's library can follow.
                lines.append("        <copy_file/>")
            lines.append("    </file>")
        # Clients need this to talk to the wrapper, and update_versions needs binutils to find it.
        if api := re.search(rb"API_VERSION_(\d+\.\d+\.\d+)", self.wrapper.read()):
            lines.append(f"    <api_version>{api[1].decode()}</api_version>")
        return "\n".join([*lines, "    <is_wrapper/>", "</version>", ""]).encode()


class Builder:
    def __init__(
        self, spec: Spec, project: Project, launch: Launch, sources: Sources, *, under_runner: bool
    ) -> None:
        self._spec, self._project, self._launch = spec, project, launch
        self._sources, self._under_runner = sources, under_runner

    def build(self, target: Target, last: Version | None) -> Build:
        """The target's files. One that is gone from its path is taken from the `last` version."""
        platform = target.platform
        if platform not in self._sources.wrappers:
            raise InputError(f"give BOINC's wrapper for {platform}: --wrapper {platform}=PATH")
        (wrapper,) = self._files(Path(self._sources.wrappers[platform]), WRAPPER, last)
        path = self._sources.program_for(target) or self._spec_program(target)
        program = File(path.name, self._files(path, path.name, last)[0].content, True)
        extras = [
            file
            for each in self._sources.files_for(platform)
            for file in self._files(each, each.name, last)
            if file.logical != program.logical
        ]
        _check_names([program, *extras])
        wrapper = File(WRAPPER, wrapper.content, True)
        for file in (wrapper, program, *extras):
            _check_platform(file, platform)
        self._check_starts(program, platform)
        made = []
        if platforms.has_shell(platform) and (extras or not self._launch.is_direct):
            script = self._launch.script(program.logical, is_binary=is_binary(program))
            made.append(File(STARTER, script.encode(), True))
        made.append(File(JOB_XML, self._job_xml(STARTER if made else program.logical)))
        if self._under_runner:
            made.append(File(RUNNER, runner.SCRIPT, True))
        return Build(target, wrapper, program, extras, made)

    def _spec_program(self, target: Target) -> Path:
        option = f"--program {target}=PATH"
        if not self._spec.command:
            raise InputError(f"the spec has no @command, so name the program: {option}")
        try:
            path = self._launch.default_path(self._spec)
        except InputError as error:
            raise InputError(f"{error}; or name it: {option}") from None
        if not platforms.may_run(path, target.platform):
            own = platforms.platform_of(path)
            raise InputError(f"{path} is for {own}, so name another for {target}: {option}")
        return path

    def _files(self, path: Path, name: str, last: Version | None) -> list[File]:
        if path.exists():
            found = {name: path} if path.is_file() else dict(_walk(path, name))
            return [File(each, at, bool(at.stat().st_mode & 0o100)) for each, at in found.items()]
        kept = []
        for logical, physical in last.files.items() if last else ():
            if name in (logical, logical.partition("/")[0]):
                file = File(logical, self._project.download_dir / physical)
                kept.append(File(logical, file.content, file.physical != physical))
        if not kept:
            raise InputError(f"{path}, which an earlier run of setup was given, is gone")
        return kept

    def _check_starts(self, program: File, platform: str) -> None:
        assert isinstance(program.content, Path)
        if is_binary(program):
            return
        line = platforms.first_line(program.content)
        if not platforms.has_shell(platform):
            if "windows" not in platform or not program.logical.endswith((".bat", ".cmd")):
                raise InputError(
                    f"{program.content} is a script, which {platform} cannot start; name a "
                    f"program for it: --program {platform}=PATH"
                )
        elif not self._launch.interpreter and not line.startswith(b"#!"):
            raise InputError(f"{program.content} is no program, and has no #! line as a script has")
        elif not self._launch.interpreter and line.endswith(b"\r"):
            raise InputError(f"{program.content} has Windows line ends, so hosts cannot start it")

    def _job_xml(self, start: str) -> bytes:
        task = [f"<application>{RUNNER if self._under_runner else start}</application>"]
        if self._under_runner:
            task.append(f"<command_line>{start} $NTHREADS $GPU_DEVICE_NUM</command_line>")
            for tag in ("fraction_done_filename", "checkpoint_filename"):
                task.append(f"<{tag}>{runner.PROGRESS}</{tag}>")
        else:
            task.append(f"<stdout_filename>{STDOUT}</stdout_filename>")
            if self._spec.stdin:
                task.append(f"<stdin_filename>{STDIN}</stdin_filename>")
            if self._spec.command[1:]:
                task.append("<append_cmdline_args/>")
        # So that suspending a task reaches the processes that it has started.
        task.append("<multi_process/>")
        body = "".join(f"        {line}\n" for line in task)
        return f"<job_desc>\n    <task>\n{body}    </task>\n</job_desc>\n".encode()


def is_binary(file: File) -> bool:
    return isinstance(file.content, Path) and platforms.is_binary(file.content)


def _walk(folder: Path, name: str) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
            yield os.path.join(name, *parts), path


def _check_names(files: list[File]) -> None:
    if len(files) > _MOST_FILES:
        raise InputError(
            f"a version can hold {_MOST_FILES} files, not {len(files)}; pack them into one"
        )
    for file in files:
        if not _SAFE_NAME.fullmatch(file.logical) or ".." in file.logical:
            raise InputError(
                f"BOINC cannot take the name of {file.content!s}; use letters, digits and ._+-"
            )
        if _TAKEN_NAME.fullmatch(file.logical):
            raise InputError(f"a task has its own use for the name {file.logical}; rename the file")


def _check_platform(file: File, platform: str) -> None:
    assert isinstance(file.content, Path)
    if not platforms.may_run(file.content, platform):
        own = platforms.platform_of(file.content)
        raise InputError(f"{file.content} is for {own}, and cannot run on {platform}")
