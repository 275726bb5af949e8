"""The script that runs jobs on a cluster's node, and packs what each leaves into a zip file.

    worker.pyz ORDERS FOLDER    runs those orders, and only a signal stops it
    worker.pyz                  runs FOLDER/orders for each folder that standard input names

It imports only the standard library and the supervisor, and travels with its jobs, so a node needs
no kotree. It takes a job by making the link FOLDER/<job>.claim, which only one taker can do. So a
job runs once, however often it was submitted. The end of standard input ends the job too.
"""

import json
import os
import pickle
import resource
import select
import shutil
import socket
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from generator.programs.supervisor import Run, processes, take_charge

REPORT = "report.json"
IDLE_SECONDS = 60
_FIRST_SAMPLE_SECONDS, _MOST_SAMPLE_SECONDS = 0.5, 30
_SIGNAL_SECONDS = 1
_KILLED_IN_A_SHELL = 128


class Order(NamedTuple):
    """One job. It is pickled as a dict."""

    job: int
    words: list[str]
    files: dict[str, str | bytes]  # by their names in the job's folder: a path, or the content
    executables: list[str]
    stdin: bytes | None
    seconds: float
    outputs: list[str] | None  # the files to send back, or None for all
    sized: list[str]  # those of which only the size is wanted
    end_bytes: int  # of a named output, so much of each end is enough


class Report(NamedTuple):
    host: str
    problem: str = ""  # why it could not be started
    code: int | None = None
    cpu_time: float = 0
    elapsed: float = 0
    disk_error: str = ""
    memory: int = 0  # the most bytes that it held
    was_short_of_memory: bool = False  # the kernel killed some process for that while it ran
    sizes: dict[str, int] = {}  # noqa: RUF012 (it is never changed)


class _Memory(threading.Thread):
    """Samples the sum over our descendants. The kernel keeps the peak only of the largest."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._peak, self._has_ended, self._kills = 0, threading.Event(), _kills_for_memory()
        self.start()

    def run(self) -> None:
        seconds = _FIRST_SAMPLE_SECONDS
        while not self._has_ended.wait(seconds):
            every, parents, total = list(processes()), {os.getpid()}, 0
            while children := {pid: size for pid, parent, size in every if parent in parents}:
                parents, total = set(children), total + sum(children.values())
            self._peak, seconds = max(self._peak, total), min(1.2 * seconds, _MOST_SAMPLE_SECONDS)

    def end(self) -> tuple[int, bool]:
        self._has_ended.set()
        largest = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        return max(self._peak, largest), _kills_for_memory() != self._kills


def _kills_for_memory() -> list[str]:
    with suppress(OSError), open("/proc/vmstat") as counts:
        return [line for line in counts if line.startswith("oom_kill ")]
    return []


def _prepare(order: Order, root: Path) -> list[str]:
    """Fills the job's folder, and gives its command with the program's path on this node."""
    for name, content in order.files.items():
        target = root / "job" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            shutil.copy(content, target)
        if name in order.executables:
            target.chmod(0o755)
    if order.stdin is not None:
        (root / "stdin").write_bytes(order.stdin)
    first, *rest = order.words
    if not (program := shutil.which(root / "job" / first if "/" in first else first)):
        raise FileNotFoundError(f"there is no program '{first}'")
    return [os.path.abspath(program), *rest]


def _run(order: Order, root: Path, wakeup: int) -> Report:
    """Raises `EOFError` if it is told to stop."""
    stdin = os.devnull if order.stdin is None else str(root / "stdin")
    streams, host = (stdin, str(root / "stdout"), str(root / "stderr")), socket.gethostname()
    run, memory = Run(str(root), wakeup), _Memory()
    try:
        ending = run(_prepare(order, root), str(root / "job"), streams, order.seconds)
    except (OSError, ValueError) as error:
        return Report(host, problem=str(error))
    finally:
        used = memory.end()
    # A scheduler signals every process, and the job may die before our own signal comes.
    may_be_ending = run.was_continued or not 0 <= (ending[0] or 0) <= _KILLED_IN_A_SHELL
    if select.select([sys.stdin], [], [], _SIGNAL_SECONDS * may_be_ending)[0]:
        raise EOFError
    paths = {name: root / "job" / name for name in (*order.sized, *order.files)}
    sizes = {name: path.stat().st_size for name, path in paths.items() if path.is_file()}
    return Report(host, "", *ending, *used, sizes)


def _pack(order: Order, root: Path, report: Report, target: Path) -> None:
    named = [root / "job" / name for name in order.outputs or ()]
    paths = root.rglob("*") if order.outputs is None else [root / "stdout", root / "stderr", *named]
    with open(target, "wb") as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            archive.writestr(REPORT, json.dumps(report._asdict()))
            for path in filter(Path.is_file, paths):
                name = str(path.relative_to(root))
                is_cut = order.outputs is not None and name.removeprefix("job/") not in order.sized
                if is_cut and path.stat().st_size > 2 * order.end_bytes:
                    archive.writestr(name, _ends(path, order.end_bytes))
                else:
                    archive.write(path, name)
        file.flush()
        os.fsync(file.fileno())


def _ends(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        head = file.read(size)
        file.seek(-size, os.SEEK_END)
        return head + file.read()


def _work(orders: Path, folder: Path, wakeup: int) -> None:
    for order in (Order(**fields) for fields in pickle.loads(orders.read_bytes())):
        if select.select([sys.stdin], [], [], 0)[0]:
            raise EOFError
        try:
            (folder / f"{order.job}.claim").symlink_to(orders.relative_to(folder))
        except FileExistsError:
            continue
        with tempfile.TemporaryDirectory(prefix="kotree-", ignore_cleanup_errors=True) as root:
            unfinished = orders.with_suffix(".part")
            _pack(order, Path(root), _run(order, Path(root), wakeup), unfinished)
            unfinished.rename(folder / f"{order.job}.zip")
            os.chdir("/")


def main(paths: list[str]) -> None:
    if paths:
        os.dup2(os.pipe()[0], sys.stdin.fileno())  # an input that never ends
        _work(Path(paths[0]).resolve(), Path(paths[1]).resolve(), take_charge())
        return
    wakeup = take_charge()
    while select.select([sys.stdin], [], [], IDLE_SECONDS)[0]:
        folder = Path(input())
        _work(folder / "orders", folder, wakeup)
        print(flush=True)


if __name__ == "__main__":
    with suppress(EOFError):
        main(sys.argv[1:])
