"""What an app and kotree's daemon need in config.xml."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from boinc_bridge.project import (
    OTHER_ORDERS,
    PRIORITY_ORDERS,
    Command,
    Project,
    daemon_xml,
    this_host,
)
from boinc_bridge.release import sorts_by_priority
from boinc_bridge.setup.daemon_line import DaemonLine, DaemonRequest, parse_line
from boinc_bridge.setup.xml_edit import Document, Element
from specs import InputError, Spec

_OUR_STEM = "kotree"
_APART, _GRACE, _GRACE_SECONDS = "one_result_per_user_per_wu", "report_grace_period", 3600
_ORDERS = (*PRIORITY_ORDERS, *OTHER_ORDERS, "batch_accel")


class Config:
    """Changes a copy of config.xml, and notes which running daemons must then start again."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.document = Document(project.config_path)
        self.restarts: list[Path] = []  # their pid files
        self.warnings: list[str] = []

    def fit_settings(self) -> list[str]:
        """Adds the settings that we need. Returns the new ones that affect every app's jobs."""
        self._turn_on("debug_send")
        changed = [_APART] * self._turn_on(_APART)
        # A young study's deadlines are short, and a result that is just late would be sent again.
        config = self.document.section("config")
        if not config.all(_GRACE) and not config.all("grace_period_hours"):
            self.document.append(config, f"<{_GRACE}>{_GRACE_SECONDS}</{_GRACE}>")
            changed.append(_GRACE)
        return changed

    def fit_feeders(self, *, several_apps: bool, adds_app: bool) -> None:
        for index in range(len(self._entries())):
            entry = self._entries()[index]
            feeder = _command(entry)
            if Path(feeder.program).name != "feeder" or not _is_enabled(entry):
                continue
            added = ["--allapps"] if several_apps and not feeder.has("allapps") else []
            if not any(map(feeder.has, _ORDERS)) and not sorts_by_priority(self._project):
                added.append("--priority_order_create_time")
            # With --allapps it divides its slots among the apps once, at its start.
            if added or (adds_app and feeder.has("allapps")):
                self._restart(entry)
            if added:
                self._set_command(entry, " ".join([entry.text_of("cmd"), *added]))

    def ensure_validator(self, app: str) -> None:
        if not self._project.commands_for("validat", app):
            self._add(["sample_trivial_validator", "-d", "2", "--app", app], f"{app}_validator")

    def other_specs(self, spec: Spec, request: DaemonRequest) -> Iterator[Path]:
        """Those that kotree's daemons run in this project."""
        for _, line in self._kotree_entries(request):
            yield from (self._path(word) for word in line.specs if not self._is(word, spec))

    def join_daemon(self, spec: Spec, request: DaemonRequest, *, must_restart: bool) -> DaemonLine:
        """Puts the spec and its options into one of kotree's entries, and returns that command.

        It takes the entry that has this spec already, or else the one that setup made, or adds one.
        """
        entries = list(self._kotree_entries(request))
        running = [pair for pair in entries if any(self._is(w, spec) for w in pair[1].specs)]
        ours = [pair for pair in entries if pair[0].text_of("output") == f"{_OUR_STEM}.log"]
        if not running and not ours:
            self._add(request.line.words, _OUR_STEM)
            return request.line
        entry, old = (running or ours)[0]
        place = next((i for i, word in enumerate(old.specs) if self._is(word, spec)), None)
        is_taken = spec.application in old.options.get("study", [])
        assert spec.path
        line = request.joined(old, place, spec.path.stem if is_taken else spec.application)
        if not _is_enabled(entry):
            self.warnings.append("kotree's <daemon> is disabled, so no job is made until it is not")
        if len(line.specs) > 1 and any(
            line.options[name] != old.options.get(name, []) for name in request.given - {"study"}
        ):
            self.warnings.append("the daemon's options hold for its other studies too")
        if must_restart or line.words != old.words:
            self._restart(entry)
        if line.words != old.words:
            self._set_command(entry, shlex.join(line.words))
        return line

    def _entries(self) -> list[Element]:
        return self.document.section("daemons").all("daemon")

    def _kotree_entries(self, request: DaemonRequest) -> Iterator[tuple[Element, DaemonLine]]:
        for entry in self._entries():
            if line := parse_line(_command(entry).words, request.flags):
                yield entry, line

    def _path(self, word: str) -> Path:
        """The path that a daemon's argument names. It runs in tmp_<host>, which may not exist."""
        return Path(os.path.normpath(self._project.directory / "tmp" / word))

    def _is(self, word: str, spec: Spec) -> bool:
        return spec.path is not None and self._path(word).resolve() == spec.path.resolve()

    def _turn_on(self, setting: str) -> bool:
        """Turns a setting on, and says whether it was off."""
        before = self.document.content
        if not self.document.section("config").all(setting):
            self.document.append(self.document.section("config"), f"<{setting}>1</{setting}>")
        # Of two, BOINC's programs go by the last and its web pages by the first.
        for index in range(len(self.document.section("config").all(setting))):
            element = self.document.section("config").all(setting)[index]
            if not element.is_bare and element.text.strip() != "1":
                self.document.set_text(element, "1")
        return self.document.content != before

    def _set_command(self, entry: Element, text: str) -> None:
        if entry.text_of("use_shell") not in ("", "0"):
            self.warnings.append(f"this runs in a shell, so see that it is still right: {text}")
        self.document.set_text(entry.all("cmd")[-1], text)

    def _add(self, words: list[str], stem: str) -> None:
        """Adds a <daemon>. Its files' names must be free, or bin/start would skip it."""
        taken = {entry.text_of(tag) for entry in self._entries() for tag in ("output", "pid_file")}
        for name in taken & {f"{stem}.log", f"{stem}.pid"}:
            raise InputError(
                f"a <daemon> in {self.document.path} has the file name {name}, which the entry "
                f"for {shlex.join(words)} needs; enable, rename or remove that <daemon>"
            )
        self.document.append(self.document.section("daemons"), daemon_xml(words, stem))

    def _restart(self, entry: Element) -> None:
        program, output = Path(_command(entry).program).name, entry.text_of("output")
        has_own_output = output and not output.startswith("/dev/")
        lock = entry.text_of("lock_file") or f"{output if has_own_output else program}.lock"
        host = entry.text_of("host") or self._project.setting("host") or this_host()
        folder = self._project.directory / f"pid_{host}"
        if _is_locked(folder / lock):
            self.restarts.append(folder / (entry.text_of("pid_file") or f"{program}.pid"))


def _command(entry: Element) -> Command:
    return Command(entry.text_of("cmd").replace("\\\n", " "))


def _is_enabled(entry: Element) -> bool:
    """As bin/start sees it, to which <disabled/> means nothing."""
    return entry.text_of("disabled") in ("", "0")


def _is_locked(path: Path) -> bool:
    """Whether a running daemon holds this lock. Its pid file would not tell, as that stays."""
    try:
        with path.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except OSError:
                return True
    except OSError:
        pass
    return False
