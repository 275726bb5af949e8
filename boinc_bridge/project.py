"""A BOINC project's directory, as its config.xml describes it."""

import hashlib
import math
import os
import shlex
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.sax.saxutils import escape

from lxml import etree

from specs import InputError, limits
from specs.files import read_text
from specs.markup import parse_xml

# The feeder's options that choose its order: those that put the highest priority first, and others.
PRIORITY_ORDERS = ("priority_order", "priority_order_create_time")
OTHER_ORDERS = ("priority_asc", "random_order", "random_order_db", "by_batch")


def read_xml(path: Path) -> etree._Element:
    return parse_xml(read_text(path, limits.XML_BYTES), str(path))


def is_on(element: etree._Element | None) -> bool:
    """BOINC writes a flag as <flag/> or <flag>1</flag>."""
    return element is not None and (element.text or "").strip() != "0"


def this_host() -> str:
    """This machine's name, as bin/start has it."""
    return socket.gethostname().partition(".")[0]


def tool_environment() -> dict[str, str]:
    """Our environment without BOINC_PROJECT_DIR, which would override a tool's working folder."""
    return {name: value for name, value in os.environ.items() if name != "BOINC_PROJECT_DIR"}


def daemon_xml(words: Sequence[str], stem: str) -> str:
    """A <daemon> entry for config.xml, whose log and pid file are named after `stem`."""
    return (
        f"<daemon>\n    <cmd>{escape(shlex.join(words))}</cmd>\n    <output>{stem}.log</output>\n"
        f"    <pid_file>{stem}.pid</pid_file>\n</daemon>"
    )


def stop_command(pid_file: Path) -> str:
    """A shell command that ends a daemon, and waits until it has gone."""
    pid = f"pid=$(cat {shlex.quote(str(pid_file))})"
    return f"{pid}; kill -HUP $pid; while kill -0 $pid; do sleep 1; done 2>&-"


@dataclass(frozen=True)
class Command:
    """A <daemon> or <task> that is not disabled."""

    text: str
    is_daemon: bool = True
    own_lock: str = ""  # from <lock_file> or <output>, if it has either
    host: str = ""  # the machine that runs it
    looks_disabled: bool = False  # it has <disabled/>, which bin/start ignores

    @property
    def program(self) -> str:
        return next(iter(self.words), "")

    @property
    def lock(self) -> tuple[str, str]:
        """Of two daemons with the same lock, bin/start runs only the first."""
        return self.host, self.own_lock or f"{Path(self.program).name}.lock"

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.text)
        except ValueError:
            return self.text.split()

    def runs(self, kind: str) -> bool:
        """Whether this is a daemon of that kind, which BOINC tells only by its name."""
        words = self.words
        first_option = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
        names = [Path(word).name.lower() for word in words[:first_option]]
        return not any(name.startswith("kotree") for name in names) and any(
            kind in name for name in names
        )

    def option(self, name: str) -> str | None:
        """An option's value. Where it is given twice, BOINC's programs take the last."""
        return next(reversed(self.options(name)), None)

    def options(self, name: str) -> list[str]:
        words = [*self.words, ""]
        return [words[i + 1] for i, word in enumerate(words) if word in (f"-{name}", f"--{name}")]

    def has(self, name: str) -> bool:
        return bool(self.options(name))

    def serves(self, app: str) -> bool:
        return (self.option("app") or "").casefold() == app.casefold()


class Project:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.config_path = self.directory / "config.xml"
        if not self.config_path.exists():
            raise InputError(f"{directory} is not a BOINC project: it has no config.xml")
        root = read_xml(self.config_path)
        config = root.find("*/config")
        if config is None:
            raise InputError(f"{self.config_path} has no <config> inside <boinc>")
        self._config = config
        self.commands = [
            self._command(entry)
            for entry in root.iter("daemon", "task")
            if _text(entry, "disabled") in ("", "0")
        ]
        self.download_dir = self.directory / self.required("download_dir")
        self.upload_dir = self.directory / self.required("upload_dir")
        self._fanout = int(self.number("uldl_dir_fanout"))
        self.create_work = self.directory / "bin" / "create_work"

    @property
    def stopped(self) -> bool:
        return (self.directory / "stop_daemons").exists()

    @property
    def scheduler_logs(self) -> list[Path]:
        """Those that exist now. A scheduler writes to log_<its host>, whatever <log_dir> says."""
        paths = sorted(self.directory.glob("log_*/scheduler.log"))
        return list({path.resolve(): path for path in paths if path.exists()}.values())

    def commands_for(self, kind: str, app: str | None = None) -> list[Command]:
        """Those that run a daemon of this kind, such as "feeder": all, or only one app's."""
        commands = (command for command in self.commands if command.runs(kind))
        return [command for command in commands if app is None or command.serves(app)]

    def template_path(self, app: str, kind: Literal["in", "out"]) -> Path:
        return self.directory / "templates" / f"{app}_{kind}"

    def moved_outputs(self, app: str) -> Path:
        """The folder to which 1.6's sample_assimilator moves the app's canonical outputs."""
        given = (command.option("outdir") for command in self.commands_for("assim", app))
        # Daemons run in tmp_<host>.
        folder = self.directory / f"tmp_{this_host()}" / next(filter(None, given), "../results")
        return Path(os.path.normpath(folder))

    def setting(self, name: str) -> str:
        return _text(self._config, name)

    def required(self, name: str) -> str:
        if not self.setting(name):
            raise InputError(f"{self.config_path} has no <{name}>")
        return self.setting(name)

    def number(self, name: str, default: float = 0) -> float:
        try:
            number = float(self.setting(name) or default)
        except ValueError:
            number = math.nan
        if self.setting(name) and not math.isfinite(number):
            raise InputError(f"<{name}> in {self.config_path} is not a number")
        return number

    def flag(self, name: str) -> bool:
        return is_on(_last(self._config, name))

    def download_path(self, name: str) -> Path:
        return self.download_dir / hashed_name(name, self._fanout)

    def upload_path(self, name: str) -> Path:
        return self.upload_dir / hashed_name(name, self._fanout)

    def _command(self, entry: etree._Element) -> Command:
        output = _text(entry, "output")
        by_output = f"{output}.lock" if output and not output.startswith("/dev/") else ""
        return Command(
            entry.findtext("cmd") or "",
            entry.tag == "daemon",
            _text(entry, "lock_file") or by_output,
            _text(entry, "host") or self.setting("host"),
            entry.find("disabled") is not None and not _text(entry, "disabled"),
        )


def _last(parent: etree._Element, tag: str) -> etree._Element | None:
    """Of an element that is given twice, BOINC keeps the last."""
    return next(reversed(parent.findall(tag)), None)


def _text(parent: etree._Element, tag: str) -> str:
    element = _last(parent, tag)
    return "" if element is None else (element.text or "").strip()


def hashed_name(name: str, fanout: int) -> str:
    """Where BOINC keeps a file below its download or upload directory."""
    if not fanout:
        return name
    digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
    return f"{int(digest[1:8], 16) % fanout:x}/{name}"
