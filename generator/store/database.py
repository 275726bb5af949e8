"""One connection to our database: opening, migrating, locking and explaining its errors."""

import fcntl
import hashlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from generator.store import schema
from specs import InputError

REVISION = "0003"
# As Alembic makes it.
_VERSION = sa.Table(
    "kotree_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="kotree_version_pkc"),
)
# These lack some columns, which read as unknown, and tables, whose readers ask `has_table`.
_READABLE_AS_THEY_ARE = ("0001", "0002")
_IS_OLDER = "kotree: older revision"
_SQLITE_WAIT_SECONDS = 60
# Without the last two, a server that vanishes from the network is waited for for hours.
_POSTGRES_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 60, "tcp_user_timeout": 120_000}
# PostgreSQL lists the two halves of an advisory lock's key as classid and objid.
_IS_LOCKED = sa.text(
    "SELECT count(*) > 0 FROM pg_locks JOIN pg_database ON pg_database.oid = database "
    "WHERE datname = current_database() AND locktype = 'advisory' AND granted "
    "AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :key"
)


class StoreError(InputError):
    """Our database cannot be used just now."""


def database_url(text: str) -> sa.URL:
    """A full URL. A bare path means a SQLite file."""
    # The text itself may hold a password, so no message quotes it.
    unclear = InputError(
        "the database address is not a URL, such as sqlite:///kotree.db or "
        "postgresql://user@host/name; in a password, write @ as %40"
    )
    try:
        url = sa.make_url(text) if "://" in text else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise unclear from None
    misplaced = "://" not in text or "@" in f"{url.host}{url.database}"
    if misplaced and not text.startswith("sqlite") and re.search(r":.*@|password=", text):
        raise unclear
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise InputError(f"kotree keeps its studies in SQLite or PostgreSQL, not in {backend}")
    if url.host or url.database in (None, "", ":memory:"):
        raise InputError("name a SQLite file as sqlite:///relative.db or sqlite:////absolute.db")
    return sa.URL.create("sqlite", database=str(Path(url.database or "").expanduser().resolve()))


def without_password(url: sa.URL) -> sa.URL:
    return url.difference_update_query(["password"])._replace(password=None)


def shown_url(url: sa.URL) -> str:
    if url.drivername == "sqlite":
        return url.database or ""
    return str(without_password(url).difference_update_query(["sslpassword"]))


class Database:
    """One connection to SQLite or PostgreSQL. Opening it migrates it, unless it is `read_only`.

    On PostgreSQL, the connection that writes also holds the locks, so a lost lock is noticed.
    """

    def __init__(self, address: str, *, create: bool, read_only: bool = False) -> None:
        self.url = database_url(address)
        self._file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self._is_archived = self._file is not None and _is_archived(self._file)
        self._read_only = read_only or self._is_archived
        if self._file and not create and not self._file.exists():
            raise InputError(f"there is no database {self._file}; name one with --db")
        if self._file and not self._file.parent.is_dir():
            raise InputError(f"cannot create {self._file}: its folder does not exist")
        self._file_status: os.stat_result | None = None
        with ExitStack() as resources, self._explained():
            engine = self._engine()
            resources.callback(engine.dispose)
            self._connection = resources.enter_context(engine.connect())
            self._migrate(create)
            self._resources = resources.pop_all()
        self._file_status = self._file.stat() if self._file else None

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self._resources.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        if self._connection.invalidated:
            raise StoreError(f"the connection to {shown_url(self.url)} was lost")
        if write and not self._is_in_place():
            raise StoreError(f"the database {self._file} was moved, deleted or replaced")
        with self._explained(), self._connection.begin():
            if self._file:
                # A reader that later writes would fail at once, without waiting its turn.
                self._connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._connection

    def lock(self, name: str) -> bool:
        """Takes a lock that lasts until we close or die, and says whether it was free."""
        if not self._file:
            with self.transaction() as connection:
                return bool(connection.scalar(sa.func.pg_try_advisory_lock(_lock_key(name))))
        path = self._lock_file(name)
        try:
            return _take_lock(self._resources.enter_context(path.open("a")))
        except OSError as error:
            raise StoreError(f"cannot lock {path}: {error.strerror}") from error

    def is_locked(self, name: str) -> bool:
        """Whether that lock is held. Asking needs no right to write, and denies it to nobody."""
        if not self._file:
            with self.transaction() as connection:
                return bool(connection.scalar(_IS_LOCKED, {"key": _lock_key(name)}))
        try:
            with self._lock_file(name).open() as file:
                return not _flock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False
        except OSError:
            return not self._is_archived  # for all that we may know

    def _lock_file(self, name: str) -> Path:
        return Path(f"{self._file}.{_lock_key(name):x}.lock")

    def _is_in_place(self) -> bool:
        """Whether the path still names the file that we opened. SQLite would not notice."""
        if not self._file or not self._file_status:
            return True
        try:
            return os.path.samestat(self._file_status, self._file.stat())
        except OSError:
            return False

    def _engine(self) -> sa.Engine:
        if self._file:
            options = {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None}
            if self._read_only:
                uri = f"{self._file.as_uri()}?mode=ro{'&immutable=1' * self._is_archived}"
                return sa.create_engine(
                    self.url,
                    creator=lambda: sqlite3.connect(
                        uri, timeout=_SQLITE_WAIT_SECONDS, isolation_level=None, uri=True
                    ),
                )
            engine = sa.create_engine(self.url, connect_args=options)
            sa.event.listen(engine, "connect", _configure_sqlite)
            return engine
        try:
            mode = {"postgresql_readonly": True} if self._read_only else {}
            return sa.create_engine(
                self.url, connect_args=_POSTGRES_OPTIONS, execution_options=mode
            )
        except ImportError as error:
            raise InputError(
                "PostgreSQL needs psycopg: install kotree's 'postgres' extra"
            ) from error
        except sa.exc.ArgumentError as error:
            raise InputError(f"cannot use the address {shown_url(self.url)}: {error}") from error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise StoreError(f"cannot use the database {shown_url(self.url)}: {cause}") from error

    def _migrate(self, create: bool) -> None:
        with self.transaction() as connection:
            revision = _revision(connection)
        if revision == REVISION:
            return
        if revision is None and not create:
            raise InputError(f"{shown_url(self.url)} holds no study")
        if revision is not None and not (revision.isdigit() and revision < REVISION):
            raise InputError(
                f"{shown_url(self.url)} was written by a newer kotree; upgrade this one"
            )
        if self._read_only and revision in _READABLE_AS_THEY_ARE:
            self._connection.info[_IS_OLDER] = True
            sa.event.listen(self._connection, "before_execute", _without_added_columns, retval=True)
            return
        if self._read_only:
            raise InputError(
                f"{shown_url(self.url)} was written by an older kotree; "
                "kotree status brings it up to date"
            )
        with self.transaction(write=True) as connection:
            if not self._file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_lock_key(""))))
            # Another process may have made it since we looked.
            if _revision(connection):
                upgrade(connection)
            else:
                schema.metadata.create_all(connection, checkfirst=False)
                _VERSION.create(connection)
                connection.execute(_VERSION.insert(), {"version_num": REVISION})


def upgrade(connection: sa.Connection) -> None:
    """Runs the migrations that a database has not had."""
    # Alembic takes a while to import, and is seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "generator.store:migrations")
    command.upgrade(config, "head")


def has_table(connection: sa.Connection, table: sa.Table) -> bool:
    """An older database that is only being read has not been migrated, and may lack it."""
    return _IS_OLDER not in connection.info or sa.inspect(connection).has_table(table.name)


def _without_added_columns(
    connection: sa.Connection, statement: Any, many: object, one: object, options: object
) -> tuple[Any, object, object]:
    def stand_in(element: Any, **kw: Any) -> Any:
        if isinstance(element, sa.Column) and "unknown" in element.info:
            return sa.cast(element.info["unknown"], element.type).label(element.name)
        return None

    return sa.sql.visitors.replacement_traverse(statement, {}, stand_in), many, one


def _is_archived(file: Path) -> bool:
    """Whether we may not write to it, and nobody has it open.

    SQLite would try to make a log beside it, and fail, or leave one that a writer cannot use.
    """
    may_write = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return file.exists() and not may_write and not Path(f"{file}-wal").exists()


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION.c.version_num))
    return revision


def _lock_key(name: str) -> int:
    return int(hashlib.sha256(f"kotree {name}".encode()).hexdigest()[:15], 16)


def _take_lock(file: IO[str]) -> bool:
    """Takes the lock unless another holds it. It waits for `is_locked`, which shares it briefly."""
    deadline = time.monotonic() + _SQLITE_WAIT_SECONDS
    while not _flock(file, fcntl.LOCK_EX):
        if time.monotonic() > deadline or not _flock(file, fcntl.LOCK_SH):
            return False
        fcntl.flock(file, fcntl.LOCK_UN)
        time.sleep(0.01)
    return True


def _flock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Readers then never block the daemon. BOINC deletes a result once we acknowledge it, so a
    # commit must survive a power cut.
    with suppress(sqlite3.OperationalError):  # read-only, or another process is switching it
        connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
