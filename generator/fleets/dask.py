"""A Dask cluster as a fleet. Its workers need neither kotree nor our disk."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError
from generator.fleets.remote import MOST_LOSSES, RemoteFleet, report_in, worker_archive
from generator.programs.folders import portable
from generator.programs.job_files import JOB_FILE
from generator.programs.program import Program, Task
from generator.programs.worker import IDLE_SECONDS
from specs import InputError
from specs.arrays import Ints

if TYPE_CHECKING:
    from distributed import Client, Future

CORES = "cores"  # the resource that a worker declares
_CONNECT_SECONDS, _FETCH_SECONDS, _COUNT_SECONDS = 5, 60, 1
_SENT_ONCE_BYTES = 2**18  # a larger file stays on the cluster, for all the jobs that use it
_MOST_RETURNED_BYTES = 2**29
_log = logging.getLogger(__name__)


class Scheduler:
    """A connection to Dask's scheduler, which is made again after it is lost."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._workers: list[dict[str, Any]] = []
        self._counted_at, self._had_none = float("-inf"), False
        try:
            self._client: Client | None = self._connect()
        except ImportError as error:
            raise InputError("--scheduler needs Dask: install kotree's 'cluster' extra") from error
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from error

    @contextmanager
    def client(self) -> "Iterator[Client]":
        """Gives a live client. Raises `FleetError` if the scheduler is lost, even in the block."""
        try:
            self._client = client = self._client or self._connect()
            if client.status != "running":
                raise ConnectionError
            yield client
        except Exception as error:
            # What a closed client raises depends on Dask's version.
            is_up = self._client and self._client.status == "running"
            if is_up and not isinstance(error, CancelledError | OSError):
                raise
            self.close()
            raise FleetError(f"lost the Dask scheduler at {self.address}") from error

    def workers(self) -> list[dict[str, Any]]:
        """What each says of itself, as of the last second. It warns when there are none."""
        if time.monotonic() > self._counted_at + _COUNT_SECONDS:
            with self.client() as client:
                self._workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
            if not self._workers and not self._had_none:
                _log.warning("the Dask scheduler at %s has no workers yet; waiting", self.address)
            self._counted_at, self._had_none = time.monotonic(), not self._workers
        return self._workers

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(OSError):
                client.close(timeout=_CONNECT_SECONDS)

    def _connect(self) -> "Client":
        import distributed

        # It logs its own tracebacks for a lost scheduler, which we report in one line.
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        return distributed.Client(self.address, timeout=_CONNECT_SECONDS, set_as_default=False)


class DaskFleet(RemoteFleet):
    """Each job is a task that is published under the study's `token`, so that it outlives us."""

    name = "dask"

    def __init__(self, program: Program, scheduler: Scheduler, token: str) -> None:
        super().__init__(program)
        self._scheduler, self._prefix = scheduler, f"kotree-{token}-"
        self._joined: Client | None = None
        self._futures: dict[int, Future[Any]] = {}
        self._published: set[str] = set()
        self._files = WeakValueDictionary[tuple[Path, int], "Future[bytes]"]()
        self._files_in_use: dict[int, list[Future[bytes]]] = {}
        self._losses = Counter[int]()

    def close(self) -> None:
        super().close()
        self._scheduler.close()

    def left_running(self) -> str:
        return ". The jobs that are out run on."

    def first_unused_job(self) -> int:
        with self._client():
            return 1 + max((int(n.removeprefix(self._prefix)) for n in self._published), default=-1)

    def conditions(self) -> Conditions:
        """With no workers, one job waits, so that a cluster which adapts has a reason to grow."""
        return Conditions(capacity=sum(w["nthreads"] for w in self._scheduler.workers()) or 1)

    def submit(self, jobs: Jobs) -> None:
        self.resume(jobs)
        with self._client() as client:
            self._send(client)

    def collect(self) -> Outcomes:
        with self._client() as client:
            if any(future.cancelled() for future in self._futures.values()):
                raise CancelledError  # the client has quietly joined a scheduler that is new
            for job in (self._unwanted & self._out.keys()) - self._started:
                if future := self._futures.pop(job, None):
                    future.cancel(force=True)
                elif self._name(job) in self._published:
                    continue
                self._give_up(job, State.ABANDONED, "withdrawn")
            for job, future in list(self._futures.items()):
                if future.done():
                    self._fetch(job, future, client)
            self._send(client)
        return self._collected()

    def acknowledge(self, ids: Ints) -> None:
        super().acknowledge(ids)
        with self._client() as client:
            for job in ids.tolist():
                self._forget(job, client)

    def clean_up(self, *, for_good: bool) -> None:
        if for_good:
            with self._client() as client:
                for name in self._published:
                    client.unpublish_dataset(name)
            self._published.clear()

    @contextmanager
    def _client(self) -> "Iterator[Client]":
        with self._scheduler.client() as client:
            if client is not self._joined:
                self._futures, self._files_in_use = {}, {}
                self._files.clear()
                self._started.clear()
                client.subscribe_topic(self._prefix, lambda event: self._started.add(event[1]))
                names = map(str, client.list_datasets())
                self._published = {name for name in names if name.startswith(self._prefix)}
                self._joined = client
            yield client

    def _name(self, job: int) -> str:
        return f"{self._prefix}{job}"

    def _send(self, client: "Client") -> None:
        new = {}
        for job in sorted(self._out.keys() - self._futures.keys()):
            if self._name(job) in self._published:
                future = client.get_dataset(self._name(job))
                self._started.add(job)  # for all that we know
            else:
                future = new[self._name(job)] = self._start(self._out[job], client)
            future.add_done_callback(lambda _: self._news.set())
            self._futures[job] = future
        if new:
            client.publish_dataset(override=True, **new)
            self._published.update(new)

    def _start(self, task: Task, client: "Client") -> "Future[Any]":
        program, call = self._program, task.call(0)
        given: dict[str, Path | bytes] = {JOB_FILE: call.job_file, **call.files}
        words, beside = portable(program.spec, call.words, {*given, *program.outputs})
        paths = {n: path for n, path in {**beside, **given}.items() if isinstance(path, Path)}
        try:
            large = {n: path for n, path in paths.items() if path.stat().st_size > _SENT_ONCE_BYTES}
            small = {n: path.read_bytes() for n, path in paths.items() if n not in large}
            shared = [self._shared(path, client) for path in large.values()]
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        made = {name: content for name, content in given.items() if isinstance(content, bytes)}
        order = self._order(task, words, small | made, call.stdin)
        order["executables"] = [name for name, path in paths.items() if os.access(path, os.X_OK)]
        self._files_in_use[task.job] = shared
        # Pickled, since Dask would search a list or a dict for tasks of its own.
        packed = pickle.dumps((worker_archive(), order, list(large), self._prefix))
        future: Future[Any] = client.submit(
            _by_value(),
            packed,
            *shared,
            key=f"kotree-{uuid.uuid4().hex}",
            priority=int(task.row.urgent[0]),
            resources=self._resources(task),
        )
        return future

    def _shared(self, path: Path, client: "Client") -> "Future[bytes]":
        """Puts a file on the cluster as a task, since scattered data is lost with its worker."""
        version = path, path.stat().st_mtime_ns
        if (future := self._files.get(version)) is None:
            key = f"kotree_file-{uuid.uuid4().hex}"
            future = self._files[version] = client.submit(bytes, path.read_bytes(), key=key)
        return future

    def _resources(self, task: Task) -> dict[str, float] | None:
        if not self._program.spec.cores or not (workers := self._scheduler.workers()):
            return None
        if widest := max(worker["resources"].get(CORES, 0) for worker in workers):
            return {CORES: min(task.cores, widest)}
        self._warn_once(
            f"each job takes one thread of a worker, whatever its @cores; "
            f'to count them, start the workers with --resources "{CORES}=N"'
        )
        return None

    def _fetch(self, job: int, future: "Future[Any]", client: "Client") -> None:
        try:
            packed = future.result(_FETCH_SECONDS)
        except TimeoutError:
            return  # its worker died just now, and Dask runs it again
        except Exception as error:
            if future.status != "error":
                raise
            packed = f"{type(error).__name__}: {error}"
        del self._futures[job]
        if isinstance(packed, bytes):
            self._read_later(job, packed, report_in(packed))
            return
        if packed is None:
            cause = f"its outputs are over the limit of {_MOST_RETURNED_BYTES // 2**20} MB"
            self._give_up(job, State.SET_ASIDE, cause)
            return
        self._forget(job, client)
        self._started.discard(job)
        self._losses[job] += 1
        if self._losses[job] >= MOST_LOSSES:
            self._give_up(job, State.SET_ASIDE, f"lost {self._losses.pop(job)} times: {packed}")

    def _forget(self, job: int, client: "Client") -> None:
        self._files_in_use.pop(job, None)
        if self._name(job) in self._published:
            client.unpublish_dataset(self._name(job))
            self._published.remove(self._name(job))


def _by_value() -> Callable[..., bytes | str | None]:
    """The task. Inner functions are pickled whole, so that the cluster need not import them."""

    def take_process(idle: list[Any], script: bytes, folder: Path) -> "subprocess.Popen[str]":
        """An idle `worker.py`, or else a new one. Reuse saves the 0.1 s of Python's start."""
        with suppress(IndexError):
            while True:
                process, since = idle.pop()
                if process.poll() is None and time.monotonic() < since + IDLE_SECONDS / 2:
                    return cast("subprocess.Popen[str]", process)
                process.communicate()
        (folder / "worker.pyz").write_bytes(script)
        # Its input ends if the Dask worker dies, and then it ends its job.
        words, pipe = [sys.executable, "-I", "-S", f"{folder}/worker.pyz"], subprocess.PIPE
        return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)

    def run_job(packed: bytes, *contents: bytes) -> bytes | str | None:
        """Gives the job's zip file, or why there is none, or None if it is too large."""
        from distributed import get_worker

        worker, (script, order, names, topic) = get_worker(), pickle.loads(packed)
        order["files"] |= dict(zip(names, contents, strict=True))
        worker.log_event(topic, order["job"])
        idle = vars(worker).setdefault(f"kotree_{hash(script)}", [])
        with tempfile.TemporaryDirectory(dir=worker.local_directory) as name:
            folder = Path(name).absolute()
            (folder / "orders").write_bytes(pickle.dumps([order]))
            process = take_process(idle, script, folder)
            assert process.stdin
            assert process.stdout
            print(folder, file=process.stdin, flush=True)
            if (reply := process.stdout.readline()) != "\n":
                said = reply + process.stdout.read()
                process.communicate()
                return said.strip().rpartition("\n")[2] or "its worker was stopped"
            idle.append((process, time.monotonic()))
            result = folder / f"{order['job']}.zip"
            return result.read_bytes() if result.stat().st_size <= _MOST_RETURNED_BYTES else None

    return run_job
