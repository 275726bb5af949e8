"""One study on one project: what the doctor examines."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from lxml import etree

from boinc_bridge import runner
from boinc_bridge.doctor.tables import App, Tables
from boinc_bridge.options import Options
from boinc_bridge.project import Command, Project, read_xml, this_host
from specs import InputError, Spec


class Process(NamedTuple):
    """A daemon that bin/start has started on this machine, and that runs now."""

    command: Command
    pid_file: Path
    started: float


@dataclass
class Deployment:
    spec: Spec
    project: Project
    options: Options
    confirm: bool  # whether the daemon sends checks
    tables: Tables | None = None  # None if the database is out of reach

    @property
    def app(self) -> App | None:
        return self.tables.app if self.tables else None

    def own_commands(self, kind: str) -> list[Command]:
        """The entries of config.xml that run this kind of daemon for the study's app."""
        return self.project.commands_for(kind, self.spec.application)

    @cached_property
    def input_template(self) -> etree._Element:
        return self._template("in")

    @cached_property
    def output_template(self) -> etree._Element:
        return self._template("out")

    @property
    def output_names(self) -> list[str]:
        return [(each.text or "").strip() for each in self.output_template.iter("open_name")]

    @property
    def has_runner(self) -> bool:
        """Whether kotree's runner starts the program, and returns its outputs in one file."""
        return runner.OUTPUT in self.output_names

    @property
    def sizes_bundles(self) -> bool:
        """Whether the daemon chooses how many jobs a work unit holds."""
        return self.has_runner and self.spec.bundle in (None, "auto")

    @property
    def batch(self) -> int:
        if self.options.batch is not None:
            return self.options.batch
        written = (self.input_template.findtext(".//batch") or "").strip()
        return int(written) if written.isdecimal() else 0

    @cached_property
    def processes(self) -> list[Process]:
        """The daemons that run now, whatever config.xml says. It needs Linux's /proc."""
        found = []
        folder = self.project.directory / f"pid_{this_host()}"
        working = self.project.directory / f"tmp_{this_host()}"
        for pid_file in sorted(folder.glob("*.pid")):
            with suppress(OSError, ValueError):
                process = Path("/proc", str(int(pid_file.read_text())))
                # A pid file outlives its process, whose number may have been used again.
                if (process / "cwd").samefile(working):
                    words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
                    command = Command(" ".join(words).strip())
                    found.append(Process(command, pid_file, pid_file.stat().st_mtime))
        return found

    def _template(self, kind: Literal["in", "out"]) -> etree._Element:
        """Empty if it is missing or broken. Building the sample of jobs reports that."""
        try:
            return read_xml(self.project.template_path(self.spec.application, kind))
        except InputError:
            return etree.Element("template")
