"""What runner.sh is given for a work unit, and what it returns.

`kotree_jobs` is a gzipped tar file. It has a folder for each job with its files, `<job>.stdin`, and
`list`, whose lines each have a word and a value: first for the unit, then for each job up to `run`.
`kotree_results` is tar files end to end, which have `<job>.log` for each job, and the outputs that
were asked for. Installed versions keep their runner, so these formats may grow but not change.
"""

import gzip
import io
import math
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from generator.programs.job_files import JOB_FILE, Invocation
from generator.programs.outputs import MOST_UNPACKED_BYTES, UnreadableError
from generator.programs.results import RESULT_SOURCES
from generator.programs.scoring import SCORE
from specs import InputError, Spec

SCRIPT = Path(__file__).with_suffix(".sh")
INPUT, OUTPUT, PROGRESS = "kotree_jobs", "kotree_results", "kotree_progress"
# Stands for {slot} while a job's words are made, since only the host knows its GPU.
SLOT_MARK = 918273645
CANNOT_START = (126, 127)  # as a shell reports it
_MOST_FILES = 100_000
_LONGEST_LIMIT = 10**15  # in megaflops, within a shell's arithmetic
# Both clocks may tick only every 10 ms, and a job must have some length.
_SHORTEST_SECONDS = 0.005
_ESCAPES = {byte: f"\\0{byte:03o}" for byte in range(256) if not 32 < byte < 127 or byte in b"\\@"}
_CLOCK = re.compile(rb"clock ([0-9.]{1,20})\n.*\n" + rb"(\d{1,9})m([0-9.,]{1,20})s\s" * 2)
_STATUS = re.compile(rb"^limit (\d{1,18})\nstatus (stopped|\d{1,3})$", re.MULTILINE)
_SIZE = re.compile(rb"^size (\S+) +(\d{1,18})$", re.MULTILINE)
_LAST_FAILURE = re.compile(r"(.*)\nkotree: status (\d{1,3})\n", re.DOTALL)


class Task(NamedTuple):
    job: int
    call: Invocation
    bound_flops: float


@dataclass
class Run:
    """How one job of a unit ended on one host."""

    status: int = 0
    limit: float = math.inf  # seconds
    was_stopped: bool = False
    cpu_time: float = math.nan
    elapsed: float = math.nan
    had_no_room: bool = False  # for its outputs
    complaint: bytes = b""  # the end of its standard error, if it failed
    files: dict[str, bytes] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # by `escaped` name


def escaped(text: str) -> str:
    """The text as one word, which the shell's `printf %b` turns back."""
    return text.encode().decode("latin-1").translate(_ESCAPES)


def wanted_outputs(spec: Spec) -> tuple[list[str], list[str]]:
    """Those that hosts return, and those of which they return only the size."""
    kept = {".", "stdout", "stderr"} if spec.score else set()
    sized: set[str] = set()
    for metric in spec.reported_metrics:
        if not metric.marker:
            kept |= set(RESULT_SOURCES)
        elif not (spec.score and metric.marker.source == SCORE):
            (sized if metric.marker.kind == "size" else kept).add(metric.marker.source)
    return sorted(kept), sorted(sized)


def pack(spec: Spec, tasks: Sequence[Task], shared: Mapping[Path, str], room: int) -> bytes:
    """A unit's `kotree_jobs`. `shared` names its other inputs, and it may return `room` bytes."""
    kept, sized = wanted_outputs(spec)
    lines = [
        f"jobs {len(tasks)}",
        f"room {min(room, MOST_UNPACKED_BYTES) // len(tasks)}",
        f"speed {math.ceil(spec.reference_speed / 1e6)}",
        f"success {' '.join(map(str, sorted(spec.success)))}",
        *(f"keep {escaped(name)}" for name in kept),
        *(f"size {escaped(name)}" for name in sized),
    ]
    entries: dict[str, bytes | None] = {}
    for job, call, bound in tasks:
        lines += [f"job {job}", f"limit {min(math.ceil(bound / 1e6), _LONGEST_LIMIT)}"]
        lines += (f"arg {_argument(word)}" for word in call.words[1:])
        for name, content in {JOB_FILE: call.job_file, **call.files}.items():
            if isinstance(content, Path):
                lines.append(f"copy {shared[content]} {escaped(name)}")
                entries[str(PurePosixPath(str(job), name).parent)] = None
            else:
                entries[f"{job}/{name}"] = content
        if call.stdin is not None:
            entries[f"{job}.stdin"] = call.stdin
        lines.append("run")
    return _archive({"list": "".join(f"{line}\n" for line in lines).encode(), **entries})


def unpack(path: Path, elapsed: float) -> dict[int, Run]:
    """Each job's run. `elapsed` is the whole task's, without the time that it was suspended."""
    runs: dict[int, Run] = {}
    logs: dict[int, bytes] = {}
    for name, content in _members(path):
        if match := re.fullmatch(r"([0-9]{1,18})([./])(?:\./)?(.+)", name, re.DOTALL):
            run, is_ours = runs.setdefault(int(match[1]), Run()), match[2] == "."
            if is_ours and match[3] == "log":
                logs[int(match[1])] = content
            elif is_ours and match[3] == "complaint":
                run.complaint = content
            elif is_ours or match[3] not in ("stdout", "stderr"):
                run.files[match[3]] = content
    runs = {job: run for job, run in runs.items() if _read_log(run, logs.get(job, b""))}
    _even_out(list(runs.values()), elapsed, whole_seconds=not _has_fine_clock(logs.values()))
    return runs


def last_failure(stderr: str) -> tuple[int, str] | None:
    """The status and the last words of a job, from a task in which no job worked."""
    match = _LAST_FAILURE.match(stderr)
    return (int(match[2]), match[1]) if match else None


def _argument(word: str) -> str:
    if "\0" in word:
        raise InputError(f"a program cannot be given the argument {word!r}, which has a NUL")
    return escaped(word).replace(str(SLOT_MARK), "@")


def _archive(entries: Mapping[str, bytes | None]) -> bytes:
    """A gzipped tar file of these entries, in which None stands for a folder."""
    parts: list[bytes] = []
    for name, content in entries.items():
        entry = tarfile.TarInfo(name)
        if content is None:
            entry.type, entry.mode, content = tarfile.DIRTYPE, 0o755, b""
        entry.size, entry.mtime = len(content), 86400  # tar warns of a file from the epoch itself
        parts += entry.tobuf(), content, bytes(-len(content) % tarfile.BLOCKSIZE)
    return gzip.compress(b"".join(parts) + bytes(2 * tarfile.BLOCKSIZE), 1, mtime=0)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The plain files. A stranger wrote the archive, so nothing in it becomes a path here."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(
                MOST_UNPACKED_BYTES * 2
            )
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as archive:
            for count, entry in enumerate(archive):
                if count > _MOST_FILES:
                    raise UnreadableError(f"{OUTPUT} has over {_MOST_FILES:,} files")
                if entry.isreg():
                    yield entry.name, data[entry.offset_data : entry.offset_data + entry.size]
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise UnreadableError(f"{OUTPUT} is damaged or cut off") from error


def _read_log(run: Run, log: bytes) -> bool:
    """Fills in `run` from the job's log, and says whether the job had ended."""
    if not (status := _STATUS.search(log)):
        return False
    run.limit, run.was_stopped = int(status[1]) / 1000, status[2] == b"stopped"
    run.status = 0 if run.was_stopped else int(status[2])
    run.had_no_room = log.endswith(b"\nfull\n")
    run.sizes = {name.decode("latin-1"): int(size) for name, size in _SIZE.findall(log)}
    try:
        before, after = ([float(n.replace(b",", b".")) for n in m] for m in _CLOCK.findall(log))
    except ValueError:
        return True
    run.elapsed, *cpu = (end - start for start, end in zip(before, after, strict=True))
    run.cpu_time = max(60 * (cpu[0] + cpu[2]) + cpu[1] + cpu[3], 0)
    # The runner looks only once a second.
    run.was_stopped |= min(run.cpu_time, run.elapsed) > run.limit
    return True


def _has_fine_clock(logs: Iterable[bytes]) -> bool:
    return all(b"." in log.partition(b"\n")[0] for log in logs)


def _even_out(runs: list[Run], elapsed: float, *, whole_seconds: bool) -> None:
    """Mends jobs' elapsed times where the host's clock is coarse, or ran on during a suspension."""
    runs = [run for run in runs if run.elapsed >= 0]
    wall, cpu = sum(run.elapsed for run in runs), sum(run.cpu_time for run in runs)
    is_short = whole_seconds and wall < 10 * len(runs)
    if cpu > 0 and elapsed > 0 and (is_short or wall > 1.1 * elapsed + 1):
        for run in runs:
            run.elapsed = run.cpu_time * (min(wall, elapsed) or cpu) / cpu
    for run in runs:
        run.elapsed = max(run.elapsed, _SHORTEST_SECONDS)
