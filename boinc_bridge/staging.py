"""Putting input files where volunteers download them."""

import gzip
import hashlib
import shutil
from pathlib import Path

from boinc_bridge.project import Project
from boinc_bridge.workspace import SHARED_PREFIX, Workspace
from specs.files import replacing

# The web server reads these as another user, whatever our umask is.
_FILE_MODE, _DIRECTORY_MODE = 0o664, 0o775


def size_of(content: Path | bytes) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


class Stager:
    def __init__(self, project: Project, workspace: Workspace) -> None:
        self._project, self._workspace = project, workspace
        self._shared_names: dict[tuple[Path, int, int], str] = {}

    def shared_name(self, source: Path) -> str:
        """The name under which a shared input is staged, made from a hash of its content.

        Clients never expect a name's content to change. Studies with one input share one copy.
        """
        status = source.stat()
        key = (source, status.st_mtime_ns, status.st_size)
        if key not in self._shared_names:
            with source.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            self._shared_names[key] = f"{SHARED_PREFIX}{digest[:32]}"
        return self._shared_names[key]

    def stage(self, name: str, content: Path | bytes, *, compressed_too: bool) -> None:
        target = self._project.download_path(name)
        if not target.parent.is_dir():
            target.parent.mkdir(exist_ok=True)
            target.parent.chmod(_DIRECTORY_MODE)
        if isinstance(content, bytes):
            # No work unit names this file yet, so nobody can meet it half written.
            target.write_bytes(content)
            target.chmod(_FILE_MODE)
        else:
            self._workspace.note_shared_input(name)
            if not target.exists():
                with content.open("rb") as source, replacing(target, _FILE_MODE) as file:
                    shutil.copyfileobj(source, file)
        packed = Path(f"{target}.gz")
        if compressed_too and (isinstance(content, bytes) or not packed.exists()):
            with (
                target.open("rb") as source,
                replacing(packed, _FILE_MODE) as file,
                gzip.open(file, "wb") as packer,
            ):
                shutil.copyfileobj(source, packer)
