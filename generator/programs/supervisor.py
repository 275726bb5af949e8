"""The script that runs one worker's commands, and ends all that each of them started.

It is a process of its own, so it keeps time while kotree is suspended, and tidies up when kotree
is killed. Linux hands it every orphan among its descendants, whatever group or session they have
moved to. Requests and replies are pickled, on a socket at standard input and output. It
runs without site-packages, so it imports only the standard library.
"""

import ctypes
import fcntl
import os
import pickle
import resource
import select
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from types import FrameType

_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PROBE_BYTES, _PROBE_SECONDS = 2**14, 0.5


class Run:
    """One command. It prints into pipes, so that we see it if its words do not reach the disk."""

    def __init__(self, scratch: str, wakeup: int) -> None:
        self._scratch, self._wakeup = scratch, wakeup
        self._files: dict[int, int] = {}  # by the pipe that fills each
        self._leader = 0
        self._code: int | None = None
        self._disk_error = ""
        self._awake_at, self._paused = time.monotonic(), 0.0
        self.was_continued = False
        signal.signal(signal.SIGCONT, self._go_on)

    def __call__(
        self, words: list[str], folder: str, streams: tuple[str, str, str], seconds: float
    ) -> tuple[int | None, float, float, str]:
        """Returns the fields of `processes.Ending`."""
        cpu_before = _cpu_time()
        with ExitStack() as descriptors:
            try:
                started = self._clock()
                self._start(words, folder, streams, descriptors)
                self._wait(started + seconds)
                elapsed, code = self._clock() - started, self._code
                self._probe_disk()
            finally:
                self._end_descendants()
            for pipe in self._files:
                with suppress(BlockingIOError):
                    self._copy(pipe)
        return code, _cpu_time() - cpu_before, elapsed, self._disk_error

    def _clock(self) -> float:
        """It stands still while a scheduler has the whole job suspended."""
        self._awake_at = time.monotonic()
        return self._awake_at - self._paused

    def _go_on(self, number: int, frame: FrameType | None) -> None:
        self.was_continued = True
        self._paused += max(time.monotonic() - self._awake_at - _PROBE_SECONDS, 0)
        self._awake_at = time.monotonic()

    def _start(
        self, words: list[str], folder: str, streams: tuple[str, str, str], descriptors: ExitStack
    ) -> None:
        given = [descriptors.enter_context(open(streams[0], "rb")).fileno()]  # noqa: SIM115
        for path in streams[1:]:
            pipe, inlet = os.pipe()
            descriptors.callback(os.close, pipe)
            # We hold the inlet too, so a pipe never ends, and is ready only when it has content.
            descriptors.callback(os.close, inlet)
            os.set_blocking(pipe, False)
            self._files[pipe] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            descriptors.callback(os.close, self._files[pipe])
            given.append(inlet)
        os.chdir(folder)
        self._leader = os.posix_spawn(
            words[0],
            words,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in enumerate(given)],
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )

    def _wait(self, deadline: float) -> None:
        next_probe = self._clock() + _PROBE_SECONDS
        while self._reap() and self._code is None and (now := self._clock()) < deadline:
            if now >= next_probe:
                self._probe_disk()
                next_probe = now + _PROBE_SECONDS
            watched = [sys.stdin.fileno(), self._wakeup, *self._files]
            for ready in select.select(watched, [], [], min(deadline, next_probe) - now)[0]:
                if ready == self._wakeup:
                    os.read(ready, select.PIPE_BUF)
                elif ready in self._files:
                    self._copy(ready)
                else:  # kotree says nothing while a command runs, so this is the end of it
                    raise EOFError

    def _copy(self, pipe: int) -> None:
        data = os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        try:
            while data:
                data = data[os.write(self._files[pipe], data) :]
        except OSError as error:
            self._disk_error = str(error.strerror)

    def _probe_disk(self) -> None:
        """A program may ignore a write to its own files that failed."""
        try:
            with tempfile.TemporaryFile(dir=self._scratch) as probe:
                probe.write(bytes(_PROBE_BYTES))
        except OSError as error:
            self._disk_error = str(error.strerror)

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._leader and self._code is None:
                    self._code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _end_descendants(self) -> None:
        """A generation at a time. Until we reap a child, its ids cannot pass to a stranger."""
        while self._reap() and (killed := list(filter(_kill, _children()))):
            for child in killed:
                os.waitpid(child, 0)


def processes() -> Iterator[tuple[int, int, int]]:
    """The id, the parent and the resident bytes of each process on this computer."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            yield int(name), int(fields[1]), int(fields[21]) * resource.getpagesize()


def _children() -> list[int]:
    return [child for child, parent, _ in processes() if parent == os.getpid()]


def _kill(child: int) -> bool:
    """Kills its group too. False for one that has become another user's, as under sudo."""
    try:
        os.kill(child, signal.SIGKILL)
    except PermissionError:
        return False
    with suppress(ProcessLookupError):
        os.killpg(os.getpgid(child), signal.SIGKILL)
    return True


def _cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _reply(message: object) -> None:
    os.write(sys.stdout.fileno(), pickle.dumps(message))


def _hang_up(number: int, frame: FrameType | None) -> None:
    """Ends standard input, as kotree's death would. An exception could cut the tidying short."""
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())


def _serve(scratch: str, wakeup: int) -> None:
    _reply(scratch)
    while True:
        request = pickle.load(sys.stdin.buffer)
        try:
            _reply(Run(scratch, wakeup)(*request))
        except (OSError, ValueError) as error:
            _reply(error)


def take_charge() -> int:
    """Makes this process adopt orphans and obey stop signals. Gives the `wakeup` of a `Run`."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    wakeup, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    for number in _STOP_SIGNALS:
        signal.signal(number, _hang_up)
    return wakeup


def main(temporary: str) -> None:
    wakeup = take_charge()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        try:
            folder = tempfile.TemporaryDirectory(
                prefix="kotree-", dir=temporary, ignore_cleanup_errors=True
            )
        except OSError as error:
            _reply(error)
        else:
            with folder as scratch:
                _serve(scratch, wakeup)


if __name__ == "__main__":
    main(sys.argv[1])
