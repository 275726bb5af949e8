"""Carrying out a plan. What a failed step leaves is harmless, and the next run goes on from it."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from boinc_bridge.project import Project
from boinc_bridge.setup.builds import Build
from boinc_bridge.setup.installed import read_installed
from boinc_bridge.setup.plan import HOME, Edit, Plan, content_of, element, sources_path
from boinc_bridge.setup.tools import SetupError, project_without_apps, run_tool
from generator.store import versions
from specs.files import replacing


@contextmanager
def alone_in(project: Project) -> Iterator[None]:
    """Locks the project against a second `kotree setup`, which would undo our edits."""
    folder = os.open(project.directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError("another `kotree setup` is at work on this project") from None
        except OSError:
            pass  # NFS cannot lock a folder
        yield
    finally:
        os.close(folder)


def apply(plan: Plan) -> Path | None:
    """Returns the folder with the earlier copies of the files that it changed, if any."""
    try:
        _remember(plan)
        if plan.builds:
            _release(plan, _signatures(plan))
        # config.xml comes last, so that no daemon starts for an app that is not whole.
        return _edit(plan)
    except OSError as error:
        raise SetupError(
            f"cannot write {error.filename or 'a file'}: {error.strerror}; config.xml is as it "
            "was, so mend that and run this command again"
        ) from error


def _remember(plan: Plan) -> None:
    path, content = sources_path(plan.project, plan.app), plan.sources.as_json()
    if content_of(path) != content:
        path.parent.mkdir(exist_ok=True)
        with replacing(path, durable=True) as file:
            file.write(content)


def _signatures(plan: Plan) -> dict[str, str]:
    files = list({file.physical: file for build in plan.builds for file in build.files}.values())
    signatures = plan.signer.found(files)
    unsigned = [file for file in files if file.physical not in signatures]
    if unsigned and not plan.signer.has_key:
        raise SetupError(plan.signer.ask_for(unsigned))
    return signatures | {file.physical: plan.signer.sign(file) for file in unsigned}


def _release(plan: Plan, signatures: Mapping[str, str]) -> None:
    """Adds the builds, and checks the database, since BOINC's tools exit 0 after most errors."""
    project = plan.project
    version = Path("apps", plan.app, versions.name(plan.number))
    with project_without_apps(project) as view:
        if plan.adds_app or plan.new_platforms:
            _add_names(plan, view)
        (view / version).mkdir(parents=True)
        try:
            for build in plan.builds:
                folder = project.directory / version / str(build.target)
                _lay_out(project, build, folder, signatures)
                (view / version / folder.name).symlink_to(folder)
            said = run_tool(project, "update_versions", "--noconfirm", folder=view)[1]
        finally:
            failed = _clear_unreleased(plan, project.directory / version)
    if len(failed) < len(plan.builds):
        (project.directory / "reread_db").touch()
    if failed:
        raise SetupError(f"bin/update_versions did not add {', '.join(failed)}. It said:\n{said}")
    plan.signer.clear()


def _add_names(plan: Plan, view: Path) -> None:
    elements = [element("platform", *names) for names in plan.new_platforms.items()]
    elements += [element("app", plan.app, plan.app)] * plan.adds_app
    (view / "project.xml").write_text("\n".join(["<boinc>", *elements, "</boinc>"]), "utf-8")
    said = run_tool(plan.project, "xadd", folder=view)[1]
    installed = read_installed(plan.project, plan.app)
    for name in (plan.app, *(build.target.platform for build in plan.builds)):
        if name not in (installed.name, *installed.platforms):
            raise SetupError(f"bin/xadd did not add {name}. It said:\n{said}")


def _lay_out(project: Project, build: Build, folder: Path, signatures: Mapping[str, str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for file in sorted(build.files, key=lambda file: file.logical != "job.xml"):
        content = file.read()
        (folder / file.physical).write_bytes(content)
        (folder / file.physical).chmod(0o755 if file.is_executable else 0o644)
        (folder / f"{file.physical}.sig").write_text(signatures[file.physical])
        # update_versions would copy it too, but takes no notice of a full disk, and leaves the
        # web server no way to read it under a strict umask.
        staged = project.download_dir / file.physical
        if content_of(staged) != content:
            with replacing(staged, 0o644, durable=True) as copy:
                copy.write(content)
    (folder / "version.xml").write_bytes(build.version_xml())


def _clear_unreleased(plan: Plan, version: Path) -> list[str]:
    """Removes the folders that the database lacks, which update_versions would stumble over."""
    current = read_installed(plan.project, plan.app).current
    failed = []
    for build in plan.builds:
        if build.target not in current or current[build.target].files != build.names:
            failed.append(str(build.target))
            shutil.rmtree(version / str(build.target), ignore_errors=True)
    with suppress(OSError):
        version.rmdir()
        version.parent.rmdir()
    return failed


def _edit(plan: Plan) -> Path | None:
    """All of the files change, or none."""
    for edit in plan.edits:
        if content_of(edit.path) != edit.old:
            raise SetupError(f"{edit.path} was changed meanwhile; run this command again")
    backup = _back_up(plan.project, [edit for edit in plan.edits if edit.old is not None])
    with ExitStack() as undo:
        for edit in plan.edits:
            _write(edit.path, edit.new)
            if edit.old is None:
                undo.callback(edit.path.unlink)
            else:
                undo.callback(_write, edit.path, edit.old)
        undo.pop_all()
    return backup


def _back_up(project: Project, edits: list[Edit]) -> Path | None:
    if not edits:
        return None
    # Only its owner may read such a folder, and config.xml has the database's password.
    prefix = time.strftime("backup_%Y-%m-%d_%H%M%S_")
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=project.directory / HOME))
    for edit in edits:
        shutil.copy2(edit.path, folder)
    return folder


def _write(path: Path, content: bytes) -> None:
    """Replaces a file in one step and keeps its access, since the scheduler may be reading it."""
    path = path.resolve()
    old = path.stat() if path.exists() else None
    with replacing(path, durable=True) as file:
        os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode) if old else 0o664)
        if old and old.st_gid != os.fstat(file.fileno()).st_gid:
            os.fchown(file.fileno(), -1, old.st_gid)
        if old and os.geteuid() == 0:
            os.fchown(file.fileno(), old.st_uid, -1)
        file.write(content)
