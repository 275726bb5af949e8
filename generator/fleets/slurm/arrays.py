"""Our arrays in Slurm's queue: submitting them within the cluster's limits, and following them."""

import argparse
import logging
import math
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from generator import slurm
from generator.fleet import FleetError
from generator.fleets.slurm.needs import Need
from generator.fleets.slurm.spool import WORKER, Element, Spool
from specs import InputError
from specs.limits import MB
from specs.slurm import has_ended, seconds_of

_OURS = (
    *("-a --array", "-J --job-name", "-D --chdir", "-o --output", "-e --error", "-M --clusters"),
    *("-W --wait", "--wrap", "--test-only", "--requeue"),
)
_TOO_MANY = re.compile("MaxSubmit|GrpSubmit|unable to accept job|temporarily unavailable")
_TOO_LONG = re.compile("MaxWall|time limit is invalid|PartitionTimeLimit")
_TOO_LARGE, _LEAST_BYTES = re.compile("Memory specification|MaxMem"), 100.0 * MB
_UNREACHABLE = re.compile("Unable to contact|timed out|Zero Bytes|Connection|standby|receive")
# A QOS does not tell its limit on time, so the usual ones are tried in turn.
_USUAL_HOURS = 336, 240, 168, 120, 96, 72, 48, 36, 24, 20, 16, 12, 8, 6, 4, 3, 2, 1, 0.5, 0.25
_log = logging.getLogger(__name__)


class RefusedError(FleetError):
    """Slurm will not take this array, though it took others."""


class End(Enum):
    """Why an element is no longer in the queue."""

    MEMORY = auto()
    TIME = auto()
    NOT_ITS_FAULT = auto()
    CANCELLED = auto()
    UNKNOWN = auto()


# Slurm's state, or else what it wrote in the log, which outlasts the state. The first match holds.
_ENDS = {
    End.MEMORY: r"OUT_OF_MEMORY|oom.kill event|Exceeded job memory limit",
    End.TIME: r"TIMEOUT|DUE TO TIME LIMIT",
    End.NOT_ITS_FAULT: r"PREEMPTED|NODE_FAIL|BOOT_FAIL|CANCELLED AT \S+ DUE TO",
    End.CANCELLED: r"CANCELLED",
}


class Listed(NamedTuple):
    """An element as squeue shows it."""

    id: str
    state: str
    reason: str


class Options(NamedTuple):
    """The user's own for sbatch. A time or a memory among them stands for every job."""

    words: Sequence[str]
    partitions: str | None
    seconds: float | None
    sets_memory: bool

    @classmethod
    def parse(cls, text: str) -> "Options":
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-p", "--partition", default=os.environ.get("SBATCH_PARTITION"))
        parser.add_argument("-t", "--time")
        parser.add_argument("--mem", "--mem-per-cpu", "--mem-per-gpu")
        for names in _OURS:
            parser.add_argument(*names.split(), nargs="?", const="", default=argparse.SUPPRESS)
        try:
            words = shlex.split(text)
            given = vars(parser.parse_known_args(words)[0])
        except (ValueError, argparse.ArgumentError) as error:
            raise InputError(f"--sbatch: {error}") from error
        partitions, time, memory = (given.pop(name) for name in ("partition", "time", "mem"))
        for name in given:
            raise InputError(f"--sbatch: leave out --{name.replace('_', '-')}, which kotree needs")
        return cls(words, partitions, time and seconds_of(time), bool(memory))


class Arrays:
    """Submits, lists and cancels one study's arrays.

    It knows them by their name and by their folder in the spool, and touches no other Slurm job.
    """

    def __init__(self, name: str, spool: Spool, options: Options) -> None:
        self.name, self._spool, self._options = name, spool, options
        self.listed: dict[Element, Listed] = {}
        self.room = 2**31  # elements to offer at once; at 0, none until the next look
        self._has_submitted = False
        self._taken_bytes = _LEAST_BYTES  # the most that Slurm has accepted

    @cached_property
    def limits(self) -> slurm.Limits:
        options = self._options
        found = slurm.limits(options.partitions)
        size = 0 if options.sets_memory else found.bytes
        return found._replace(seconds=options.seconds or found.seconds, bytes=size)

    def is_live(self, element: Element) -> bool:
        return element in self.listed and not has_ended(self.listed[element].state)

    def within_limits(self, need: Need) -> Need:
        need, limits = need.rounded(), self.limits
        seconds = self._options.seconds or min(need.seconds, limits.seconds)
        return Need(min(need.cores, limits.cores), seconds, min(need.bytes, limits.bytes))

    def look(self) -> None:
        ours = f"--user={os.getuid()}", f"--name={self.name}", "--all", "--states=all"
        lines = slurm.call("squeue", *ours, "--array", "--noheader", "--format=%i|%K|%T|%r|%Z")
        self.listed = {}
        for id, index, state, reason, folder in slurm.rows(lines, 5):
            # A copy of the database may be at work in another folder.
            if (path := Path(folder)).parent != self._spool.folder:
                continue
            listed, array = Listed(id, state, reason), int(path.name)
            if index.isdecimal():
                self.listed[Element(array, int(index))] = listed
            elif array in self._spool.arrays:  # it stands for all that ended before they began
                for number in range(len(self._spool.arrays[array].jobs)):
                    self.listed.setdefault(Element(array, number), listed)
        self.room = max(min(2 * self.room, self.limits.array), 1)

    def submit(self, need: Need, orders: Sequence[list[dict[str, Any]]]) -> int | None:
        """Gives the array's number, or None if it met a limit, which is now known better."""
        array = self._spool.add(need, orders)
        try:
            slurm.call("sbatch", *self._words(array, need, len(orders)))
        except FleetError as error:
            if _UNREACHABLE.search(complaint := str(error)):
                raise  # and it may have been taken all the same
            self._spool.remove(array)
            if _TOO_MANY.search(complaint):
                self.room = len(orders) // 2
            elif _TOO_LARGE.search(complaint) and need.bytes > self._taken_bytes:
                self.limits = self.limits._replace(bytes=max(0.75 * need.bytes, self._taken_bytes))
            elif not self._shorten(need, complaint):
                raise (RefusedError if self._has_submitted else InputError)(complaint) from error
            return None
        self._has_submitted, self._taken_bytes = True, max(self._taken_bytes, need.bytes)
        for number in range(len(orders)):
            self.listed[Element(array, number)] = Listed("", "PENDING", "")
        return array

    def allows(self, need: Need) -> bool:
        return (
            self.room > 0
            and need.seconds <= self.limits.seconds
            and need.bytes <= self.limits.bytes
        )

    def is_too_long(self, element: Element) -> bool:
        """Whether it would wait for ever, where one that asks for less time might not."""
        array = self._spool.arrays.get(element.array)
        return array is not None and self._shorten(array.need, self.listed[element].reason)

    def _shorten(self, need: Need, complaint: str) -> bool:
        """Lowers the longest time to ask for, if that is what Slurm objects to."""
        shorter = next((3600 * h for h in _USUAL_HOURS if 3600 * h < need.seconds), None)
        if self._options.seconds or not shorter or not _TOO_LONG.search(complaint):
            return False
        if shorter < self.limits.seconds:
            self.limits = self.limits._replace(seconds=shorter)
            _log.info("Slurm found a job too long, so none asks for over %g h", shorter / 3600)
        return True

    def cancel(self, elements: Iterable[Element]) -> None:
        """Call it just after `look`, so that the ids are still ours."""
        if ids := [self.listed.pop(element).id for element in elements]:
            # With a filter such as --state, Slurm 22.05 would cancel each one's whole array.
            slurm.call("scancel", "--quiet", *ids)

    def end_of(self, element: Element) -> End:
        listed = self.listed.get(element)
        said = f"{listed.state if listed else ''}\n{self._spool.log(element)}"
        return next((end for end, signs in _ENDS.items() if re.search(signs, said)), End.UNKNOWN)

    def _words(self, array: int, need: Need, count: int) -> list[str]:
        index = "${SLURM_ARRAY_TASK_ID:-0}" if self.limits.array else "0"
        command = f"exec {shlex.quote(sys.executable)} -I -S {WORKER} {index}.orders .."
        words = [f"--job-name={self.name}", f"--chdir={self._spool.folder / str(array)}"]
        words += (
            [f"--array=0-{count - 1}", "--output=%a.log"]
            if self.limits.array
            else ["--output=0.log"]
        )
        # We send a lost job again ourselves, with what its loss has taught.
        words += "--no-requeue", "--nodes=1", "--ntasks=1", f"--cpus-per-task={need.cores}"
        if not self._options.seconds:
            words.append(f"--time={math.ceil(need.seconds / 60)}")
        if need.bytes:
            words.append(f"--mem={need.bytes / MB:.0f}M")
        return [*words, *self._options.words, f"--wrap={command}"]
