"""Running the project's own programs."""

import subprocess
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from boinc_bridge.project import Project, tool_environment
from specs import KotreeError

_TIMEOUT_SECONDS = 600


class SetupError(KotreeError):
    """A step failed, or waits for the administrator."""


def run_tool(
    project: Project, name: str, *arguments: str | Path, folder: Path | None = None
) -> tuple[int, str]:
    """Its exit status, and all that it printed."""
    try:
        finished = subprocess.run(
            [project.directory / "bin" / name, *arguments],
            cwd=folder or project.directory,
            env=tool_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"cannot run bin/{name}: {error}") from error
    return finished.returncode, finished.stdout.decode(errors="replace").strip()


@contextmanager
def project_without_apps(project: Project) -> Iterator[Path]:
    """A folder that looks like the project, but has no project.xml and no apps/.

    xadd and update_versions act on all that they find there. In the project itself they would
    reset other apps' least versions, and release versions that someone else is still preparing.
    """
    with tempfile.TemporaryDirectory(prefix="kotree_setup_") as name:
        folder = Path(name)
        # They change into html/inc and back up again, so those two cannot be links.
        _link_entries(project.directory, folder, ("apps", "project.xml", "html", "reread_db"))
        _link_entries(project.directory / "html", folder / "html", ("inc",))
        _link_entries(project.directory / "html/inc", folder / "html/inc", ())
        yield folder


def _link_entries(source: Path, folder: Path, but: Container[str]) -> None:
    folder.mkdir(exist_ok=True)
    for path in source.glob("*"):
        if path.name not in but:
            (folder / path.name).symlink_to(path)
