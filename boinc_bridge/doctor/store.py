"""Whether kotree's own database is in a place where its locks hold."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Project
from generator.store.database import database_url, shown_url, without_password

_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "afs"),
    *("fuse.glusterfs", "fuse.sshfs"),
)
_TRANSACTIONS = 5


def findings(address: str, project: Project) -> Iterator[Finding]:
    """The findings about the database at this address. It is neither made nor written to."""
    url = database_url(address)
    if url.drivername == "sqlite":
        yield from _sqlite(Path(url.database or ""), project)
        return
    if without_password(url) != url:
        problem = "the entry leaves out our database's password, which any process list would show"
        yield Finding(Severity.WARNING, problem, "put it in the ~/.pgpass of the project's owner")
    yield from _postgres(url.set(drivername="postgresql").render_as_string(False), shown_url(url))


def _sqlite(file: Path, project: Project) -> Iterator[Finding]:
    if not os.access(file.parent, os.W_OK | os.X_OK):
        problem = f"the folder of the database {file} is missing, or cannot be written to"
        yield Finding(Severity.FATAL, problem, "make it, or choose another with --db")
    fix = "give --db a file on a local disk, outside what is shared, or a PostgreSQL database"
    machines = {command.host for command in project.commands}
    if (kind := _file_system(file)) in _NETWORK_FILE_SYSTEMS:
        problem = f"{file} is on {kind}, and SQLite damages a file that two machines have open"
        yield Finding(Severity.ERROR, problem, fix)
    elif len(machines) > 1 and file.is_relative_to(project.directory.resolve()):
        yield Finding(
            Severity.WARNING,
            f"{file} is in a project that {len(machines)} machines share, and a kotree command on "
            "another of them could damage it",
            fix,
        )


def _file_system(file: Path) -> str | None:
    kinds: dict[Path, str] = {}
    with suppress(OSError):
        for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines():
            _, folder, kind, *_ = line.split(" ")
            kinds[Path(folder.replace(r"\040", " "))] = kind
    return next((kinds[folder] for folder in file.parents if folder in kinds), None)


def _postgres(address: str, shown: str) -> Iterator[Finding]:
    try:
        import psycopg
    except ImportError:
        yield Finding(Severity.FATAL, "PostgreSQL needs psycopg", "install kotree's postgres extra")
        return
    try:
        with (
            psycopg.connect(address, autocommit=True, connect_timeout=10) as one,
            psycopg.connect(address, autocommit=True, connect_timeout=10) as other,
        ):
            # Each must keep a server process to itself, from one transaction to the next.
            pairs = {
                tuple(
                    each.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
                    for each in (one, other)
                )
                for _ in range(_TRANSACTIONS)
            }
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        fix = "check that it is up, and the address that --db gives"
        yield Finding(Severity.FATAL, f"cannot use the database {shown}: {cause}", fix)
        return
    if len(pairs) > 1 or len(set(pairs.pop())) == 1:
        yield Finding(
            Severity.ERROR,
            f"a pooler in front of {shown} shares sessions between clients, so the lock that keeps "
            "a second daemon off a study does not hold",
            "connect to PostgreSQL directly, or give PgBouncer pool_mode = session",
        )
