"""What the folders under apps/ tell of how an app's versions start their program."""

import os
import re
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from boinc_bridge.connection import BoincDatabaseError, Connection
from boinc_bridge.project import Project
from specs.text import decode

PASSTHROUGH = "--passthrough_child"
_MOST_TEXT_BYTES = 2**20


class VersionFolder:
    """apps/APP/VERSION/PLATFORM[__CLASS]"""

    def __init__(self, path: Path) -> None:
        self.path, self.plan_class = path, path.name.partition("__")[2]
        whole, hundredths, *_ = (*map(int, re.findall("[0-9]+", path.parent.name)), 0, 0)
        self.number = 100 * whole + hundredths if "." in path.parent.name else whole
        self.files = [x for x in sorted(path.glob("*")) if x.is_file() and os.access(x, os.R_OK)]

    @cached_property
    def logical_names(self) -> dict[str, Path]:
        """Its files, by the names that a task sees."""
        names = {file.name: file for file in self.files if file.suffix != ".sig"}
        for entry in re.findall(r"(?s)<file>(.*?)</file>", _text(self.path / "version.xml")):
            physical, logical = (_field(entry, f"{kind}_name") for kind in ("physical", "logical"))
            if logical and physical in names:
                names[logical] = names.pop(physical)
        return names

    @cached_property
    def job_path(self) -> Path | None:
        """The wrapper's job.xml."""
        files = self.logical_names.items()
        xml = (file for name, file in files if name.endswith(".xml") and name != "version.xml")
        return next((file for file in xml if "<job_desc" in _text(file)), None)

    @property
    def job_text(self) -> str:
        return _text(self.job_path) if self.job_path else ""

    @property
    def wrappers(self) -> list[Path]:
        return [file for file in self.logical_names.values() if "wrapper" in file.name]

    @cached_property
    def knows_passthrough(self) -> bool:
        return any(PASSTHROUGH.encode() in file.read_bytes() for file in self.wrappers)

    @property
    def has_docker_wrapper(self) -> bool:
        return any("docker_wrapper" in file.name for file in self.wrappers)

    def mentions(self, option: str) -> bool:
        """Whether the program's own files hold this option's name, as they would if it took it."""
        own = {*self.logical_names.values()} - {*self.wrappers, self.job_path}
        return any(option.lstrip("-").encode() in file.read_bytes() for file in own)

    def text_of(self, logical: str) -> str | None:
        return _text(self.logical_names[logical]) if logical in self.logical_names else None


def current_folders(project: Project, app: str) -> list[VersionFolder]:
    """For each platform and plan class, the newest version that is not deprecated."""
    paths = sorted(filter(Path.is_dir, (project.directory / "apps" / app).glob("*/*")))
    rows: tuple[tuple[int, str, int, bytes | None], ...] = ()
    with suppress(BoincDatabaseError), closing(Connection(project)) as database:
        rows = database.execute(
            "SELECT v.version_num, v.plan_class, v.deprecated, v.xml_doc FROM app_version v"
            " JOIN app a ON a.id = v.appid WHERE a.name = %s",
            app,
        )

    def is_deprecated(folder: VersionFolder) -> bool:
        names = {os.fsencode(file.name) for file in folder.files}
        states = [
            deprecated
            for number, plan_class, deprecated, document in rows
            if (number, plan_class) == (folder.number, folder.plan_class)
            and names >= set(re.findall(rb"<name>([^</]*)</name>", document or b""))
        ]
        return bool(states) and all(states)

    folders = sorted(map(VersionFolder, paths), key=lambda folder: folder.number)
    return list({each.path.name: each for each in folders if not is_deprecated(each)}.values())


def _text(path: Path) -> str:
    """Without XML's comments. Empty if there is no such text file."""
    with suppress(OSError):
        if path.stat().st_size <= _MOST_TEXT_BYTES:
            return re.sub(r"(?s)<!--.*?-->", "", decode(path.read_bytes()))
    return ""


def _field(text: str, tag: str) -> str:
    found = re.search(rf"<{tag}>([^<]*)", text)
    return found[1].strip() if found else ""
