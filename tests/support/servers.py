"""Real database servers on private ports, each with a data directory of its own."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pymysql


def find_program(name):
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {condition}")
        time.sleep(0.05)
    return value


class Server:
    stop_signal, crash_signal = signal.SIGTERM, signal.SIGKILL

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="kotree-test-"))
        # Neither server will run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.databases = 0
        subprocess.run(
            self.installer(), user=self.user, cwd=self.directory, check=True, capture_output=True
        )
        self.start()

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(), user=self.user, cwd=self.directory, stdout=log, stderr=log
            )
        wait_until(self.answers)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def crash(self):
        self.process.send_signal(self.crash_signal)
        self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self.directory)

    def answers(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            self.connect().close()
        except (OSError, pymysql.Error, psycopg.Error):
            return False
        return True

    def new_database(self):
        self.databases += 1
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE DATABASE db{self.databases}")
        return f"db{self.databases}"


class MariaDb(Server):
    program = "mariadbd"

    @property
    def socket(self):
        return str(self.directory / "socket")

    def installer(self):
        options = ["--skip-test-db", "--auth-root-authentication-method=normal"]
        return [find_program("mariadb-install-db"), "--no-defaults", *self.folders(), *options]

    def command(self):
        network = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self.socket}"]
        return [find_program(self.program), "--no-defaults", *self.folders(), *network]

    def folders(self):
        # A server that starts deletes the temporary tables in its tmpdir, which can crash another.
        return [f"--datadir={self.directory / 'data'}", f"--tmpdir={self.directory}"]

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True
        )


class Postgres(Server):
    program = "postgres"
    stop_signal, crash_signal = signal.SIGINT, signal.SIGQUIT

    def installer(self):
        return [
            find_program("initdb"),
            "-D",
            "data",
            "-U",
            getpass.getuser(),
            "-A",
            "trust",
            "-N",
            "-E",
            "UTF8",
            "--locale=C",
        ]

    def command(self):
        return [
            find_program(self.program),
            "-D",
            "data",
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]

    def connect(self):
        return psycopg.connect(self.url("postgres"), autocommit=True)

    def url(self, database):
        return f"postgresql://{getpass.getuser()}@127.0.0.1:{self.port}/{database}"
