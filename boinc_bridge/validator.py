"""The scripts that BOINC's script_validator runs for an app, and its <daemon> entry."""

import json
import re
import shlex
import sys
from pathlib import Path

from boinc_bridge import release, validator_main
from boinc_bridge.project import Project
from boinc_bridge.replicas import Rule
from boinc_bridge.templates import OutputTemplate
from boinc_bridge.uploads import STDOUT_NAMES
from generator.programs.scoring import SCORE
from specs import InputError, Spec
from specs.files import replacing
from specs.spec import MEASURED, Tolerance

_SCRIPT = """#!/bin/sh
# Written by `kotree validator`. Run that again after changing the spec's metrics.
{command} "$@"
case $? in
    0) exit 0 ;;
    {refused}) exit 1 ;;
{others}
esac
# Any answer would cost honest volunteers their credit, so wait until the fault is mended.
echo "kotree: no verdict; trying again in 30 s" >&2
sleep 30
exec "$0" "$@"
"""
TRY_LATER = "*) exit 3 ;;"
# Under status 3 BOINC sends a job out again, until it gives up. That suits one bad file, but not a
# fault that meets every result: a missing disk, or a missing kotree (2) or Python (126, 127).
_OTHER_STATUSES = {
    True: f"    {validator_main.NO_UPLOADS} | 2 | 126 | 127) ;;\n    {TRY_LATER}",
    False: "    *) ;;  # this server takes every status but 0 for a rejection",
    None: f"    {TRY_LATER}",
}


class Validator:
    def __init__(self, spec: Spec, project: Project, *, reject_unreadable: bool = False) -> None:
        self._app, self._project = spec.application, project
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", self._app):
            raise InputError(f"BOINC passes '{self._app}' to a shell; use letters, digits and ._-")
        self._template = OutputTemplate(project, self._app)
        trivial = f"use: sample_trivial_validator --app {self._app}"
        if self._template.has_runner:
            raise InputError(
                f"'{self._app}' returns many jobs in one file, and the daemon compares them one by "
                f"one; {trivial}"
            )
        self._actions = {"--compare_script": "compare"}
        if reject_unreadable:
            self._actions["--init_script"] = "check"
        self.rules = rules_of(spec, self._template.open_names)
        seen = {rule.name for rule in self.rules}
        reported = [metric.name for metric in spec.reported_metrics]
        self.unseen = [name for name in reported if name not in {*seen, *MEASURED}]
        self.compared = compared = [rule for rule in self.rules if not rule.measured]
        # The daemon takes these from what @score prints, if it prints them all.
        self.maybe_scored = [rule.name for rule in compared if spec.score and rule.is_plain]
        self.maybe_in_stderr = [rule.name for rule in compared if rule.is_plain and not spec.score]
        if not self._template.open_names or not compared:
            raise InputError(
                f"no metric is in a file of {self._template.path}, and a validator's script sees "
                f"nothing else, while the daemon also compares standard error; {trivial}"
            )
        if len(self.maybe_scored) == len(compared):
            raise InputError(
                "a validator cannot run @score, so it could reject every result; add a @metric "
                f"that is read `from` an output file, or leave it to the daemon and {trivial}"
            )

    @property
    def scripts(self) -> dict[Path, str]:
        return {self._path(action): self._script(action) for action in self._actions.values()}

    def outdated_scripts(self) -> list[str]:
        """The text of each installed one that differs from what would be written now."""
        actions = [action for action in ("compare", "check") if self._path(action).exists()]
        texts = {action: self._path(action).read_text("utf-8", "replace") for action in actions}
        return [text for action, text in texts.items() if text != self._script(action)]

    @property
    def words(self) -> list[str]:
        """The daemon's command. The scripts' names are bare, since keywords after them break."""
        scripts = ((option, self._path(action).name) for option, action in self._actions.items())
        options = [word for pair in scripts for word in pair]
        return ["script_validator", "-d", "2", "--app", self._app, *options]

    def install(self) -> None:
        for path, text in self.scripts.items():
            try:
                with replacing(path, 0o755, durable=True) as file:
                    file.write(text.encode())
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from error

    def _script(self, action: str) -> str:
        names, packed = self._template.open_names, self._template.packed_names
        settings = {
            "rules": [rule._asdict() for rule in self.rules],
            "file_count": len(names),
            "upload_dir": str(self._project.upload_dir),
            "open_names": names,
            "packed": [place for place, name in enumerate(names) if name in packed],
            "moved_dir": str(self._project.moved_outputs(self._app)),
            "needs_same_metrics": True,
        }
        # Without site-packages and the environment, Python starts in half the time.
        python = [sys.executable, "-I", "-S", validator_main.__file__]
        return _SCRIPT.format(
            command=shlex.join([*python, action, json.dumps(settings)]),
            refused=validator_main.REFUSED,
            others=_OTHER_STATUSES[release.can_postpone(self._project)],
        )

    def _path(self, action: str) -> Path:
        return self._project.directory / "bin" / f"kotree_{action}_{self._app}"


def rules_of(spec: Spec, open_names: list[str]) -> list[Rule]:
    """For the metrics that may be in these output files."""
    rules = []
    for metric in spec.reported_metrics:
        measured = metric.name in MEASURED
        tolerance = metric.tolerance or Tolerance()
        rule = Rule(metric.name, tolerance.absolute, tolerance.relative, measured)
        rule = rule._replace(unit=metric.unit, integer=metric.integer)
        if marker := metric.marker:
            spellings = STDOUT_NAMES if marker.source == "stdout" else (marker.source,)
            places = [open_names.index(name) for name in spellings if name in open_names]
            if not places or (spec.score and marker.source == SCORE):
                continue
            rule = rule._replace(file=places[0], after=marker.text, first=marker.first)
            rule = rule._replace(kind=marker.kind, summary=marker.summary)
        rules.append(rule)
    return rules
