"""Running a command so that nothing of it outlives its time limit, or kotree."""

import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, NamedTuple

from generator.fleet import FleetError
from generator.programs.outputs import read_output
from specs import InputError

_SCRIPT = Path(__file__).with_name("supervisor.py")
_LINES_SEARCHED = 200
_ERROR = re.compile(
    r"error\b|exception\b|fatal|invalid|illegal|incorrect|unrecogni|unknown|cannot"
    r"|no such|not found",
    re.IGNORECASE,
)
_LONGEST_MESSAGE = 200


class Ending(NamedTuple):
    """How a command ended."""

    code: int | None  # its exit status, minus the signal that killed it, or None at its limit
    cpu_time: float  # of every process that it started
    elapsed: float
    disk_error: str  # why its disk could not be written to at some time while it ran, if so

    def cause(self, stderr: Path) -> str:
        """For one that ended by itself: its status, and a line of its standard error."""
        code = self.code or 0
        cause = f"exit status {code}" if code >= 0 else f"killed: {signal.strsignal(-code)}"
        return with_complaint(cause, read_output(stderr) or "")


def with_complaint(cause: str, stderr: str) -> str:
    """Adds the last line to speak of an error, since advice or a page of usage often follows it."""
    lines = stderr.strip().splitlines()
    lines = [line for line in lines[-_LINES_SEARCHED:] if _ERROR.search(line)] or lines
    return f"{cause}: {lines[-1][:_LONGEST_MESSAGE]!r}" if lines else cause


class Supervisor:
    """Runs one command at a time, through a `supervisor.py` that starts at the first use."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket
        self._scratch: str | None = None
        self._is_stopped = False
        self._lock = threading.Lock()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, which is removed afterwards even if kotree is killed."""
        if not self._process:
            self._start()
        with TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def run(
        self,
        words: list[str],
        folder: Path,
        seconds: float,
        *,
        stdin: Path | None = None,
        stdout: Path,
        stderr: Path,
    ) -> Ending:
        """Call it within `folder()`. The first word is the program's absolute path."""
        streams = (str(stdin or os.devnull), str(stdout), str(stderr))
        reply = self._ask((words, str(folder), streams, float(seconds)))
        if isinstance(reply, OSError) and reply.filename != words[0]:
            raise reply
        if isinstance(reply, Exception):
            cause = reply.strerror if isinstance(reply, OSError) else reply
            raise InputError(
                f"cannot start {words[0]}: {cause}; if it is a script, check its #! line"
            )
        return Ending(*reply)

    def stop(self) -> None:
        """Ends the command that runs, and refuses others. Any thread may call it."""
        with self._lock:
            self._is_stopped = True
            if self._process:
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Waits until its processes and folders are gone."""
        with self._lock:
            process, self._process = self._process, None
        if process:
            self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()
            process.wait()
        if self._scratch:  # still there if the script itself was killed
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self) -> None:
        with self._lock:
            if self._is_stopped:
                raise FleetError("the fleet is closed")
            words = [sys.executable, "-I", "-S", str(_SCRIPT), os.path.abspath(gettempdir())]
            self._socket, its_end = socket.socketpair()
            with its_end:
                self._process = subprocess.Popen(
                    words,
                    stdin=its_end.fileno(),
                    stdout=its_end.fileno(),
                    start_new_session=True,  # out of reach of Ctrl-C and Ctrl-Z
                )
        reply = self._ask(None)
        if isinstance(reply, OSError):
            self.close()
            raise reply
        self._scratch = reply

    def _ask(self, request: object) -> Any:
        try:
            if request:
                self._socket.sendall(pickle.dumps(request))
            with self._socket.makefile("rb") as replies:
                return pickle.load(replies)
        except (EOFError, ConnectionError) as error:
            self.close()
            raise FleetError("the process that supervises a command was killed") from error
