"""Reaching a BOINC project's database, as its config.xml says."""

import os
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pymysql

from boinc_bridge.project import Project
from generator import FleetError
from specs import InputError

_TIMEOUT_SECONDS = 120
_KEYS_PER_QUERY = 1000
# Where the client libraries of Debian, Red Hat and MySQL's own builds look.
_DEFAULT_SOCKETS = ("/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock")


class BoincDatabaseError(FleetError, InputError):
    """The project's database is down, or refuses us."""


class Connection:
    """Connects when first used, and again after any error."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._connection: pymysql.Connection[Any] | None = None

    def close(self) -> None:
        if self._connection:
            with suppress(pymysql.Error):
                self._connection.close()
        self._connection = None

    def execute(self, query: str, *values: object) -> tuple[tuple[Any, ...], ...]:
        try:
            self._connection = self._connection or self._connect()
            with self._connection.cursor() as cursor:
                cursor.execute(query, values or None)
                return tuple(cursor.fetchall())
        except (pymysql.Error, RuntimeError) as error:
            self.close()
            project, cause = self._project, error.args[-1] or "connection lost"
            if isinstance(error, RuntimeError):  # PyMySQL lacks a package for this kind of password
                cause = f"{cause}; install it beside kotree: pip install 'pymysql[rsa,ed25519]'"
            raise BoincDatabaseError(
                f"cannot use the project's database '{project.setting('db_name')}' on "
                f"{project.setting('db_host') or 'localhost'}: {cause}"
            ) from error

    def for_keys(self, query: str, keys: Collection[Any], *before: object) -> list[tuple[Any, ...]]:
        """Runs a query once for each chunk of `keys`. Its values are `before` and the chunk."""
        return [row for chunk in chunks(keys) for row in self.execute(query, *before, chunk)]

    def _connect(self) -> "pymysql.Connection[Any]":
        project = self._project
        host, _, port = project.setting("db_host").partition(":")
        if port and not port.isdigit():
            raise InputError(f"<db_host> in {project.config_path} must be HOST or HOST:PORT")
        # As BOINC's own tools do, reach "localhost" and this machine's name through the socket.
        socket_path = None
        if host in ("", "localhost") or project.setting("db_host") == socket.gethostname():
            host = "localhost"
            default = next((path for path in _DEFAULT_SOCKETS if Path(path).exists()), None)
            socket_path = os.environ.get("MYSQL_UNIX_PORT", default)
        return pymysql.connect(
            host=host,
            port=int(port or 3306),
            unix_socket=socket_path,
            user=project.setting("db_user") or None,
            password=project.setting("db_passwd").encode(),
            database=project.required("db_name"),
            autocommit=True,
            read_timeout=_TIMEOUT_SECONDS,
            write_timeout=_TIMEOUT_SECONDS,
        )


def chunks(keys: Collection[Any]) -> Iterator[list[Any]]:
    listed = list(keys)
    for start in range(0, len(listed), _KEYS_PER_QUERY):
        yield listed[start : start + _KEYS_PER_QUERY]
