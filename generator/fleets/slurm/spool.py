"""The folder through which kotree and a cluster's nodes exchange jobs and results.

    <array>/array.json       what the array asks for, and the jobs of each of its elements
    <array>/<index>.orders   one element's jobs, for `worker.py`
    <array>/<index>.log      what Slurm said of that element
    <job>.claim              a link to the orders that took the job, or to "withdrawn" or "done"
    <job>.zip                its result

All that matters is here, so kotree may be killed at any moment.
"""

import json
import os
import pickle
import shutil
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from generator.fleets.remote import worker_archive
from generator.fleets.slurm.needs import Need

WITHDRAWN, DONE = "withdrawn", "done"
WORKER = "worker.pyz"
_LOG_BYTES = 2**14


class Element(NamedTuple):
    """One Slurm job of an array."""

    array: int
    number: int

    @property
    def orders(self) -> str:
        return f"{self.array}/{self.number}.orders"


class Array(NamedTuple):
    need: Need
    jobs: list[list[int]]  # of each element


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.arrays: dict[int, Array] = {}
        numbers = sorted(int(name) for name in os.listdir(folder) if name.isdecimal())
        self._next_array = max(numbers, default=-1) + 1
        for number in numbers:
            # It is written last, so an array without it was never submitted.
            with suppress(FileNotFoundError, ValueError):
                need, jobs = json.loads((folder / f"{number}/array.json").read_bytes())
                self.arrays[number] = Array(Need(*need), jobs)

    def add(self, need: Need, orders: Sequence[list[dict[str, Any]]]) -> int:
        number, self._next_array = self._next_array, self._next_array + 1
        (self.folder / str(number)).mkdir()
        (self.folder / str(number) / WORKER).write_bytes(worker_archive())
        for index, own in enumerate(orders):
            (self.folder / Element(number, index).orders).write_bytes(pickle.dumps(own))
        array = Array(need, [[order["job"] for order in own] for own in orders])
        (self.folder / f"{number}/array.json").write_text(json.dumps(array))
        self.arrays[number] = array
        return number

    def jobs_of(self, element: Element) -> list[int]:
        array = self.arrays.get(element.array)
        return array.jobs[element.number] if array else []

    def listing(self) -> tuple[set[int], set[int]]:
        """The jobs that are claimed, and those with a result. NFS lists a folder afresh."""
        parts = [name.partition(".") for name in os.listdir(self.folder)]
        claimed, results = (
            {int(job) for job, _, suffix in parts if suffix == wanted and job.isdecimal()}
            for wanted in ("claim", "zip")
        )
        return claimed, results

    def result(self, job: int) -> Path:
        return self.folder / f"{job}.zip"

    def claimant(self, job: int) -> Element | str:
        target = self._claim(job).readlink()
        is_ours = target.name in (WITHDRAWN, DONE)
        return target.name if is_ours else Element(int(target.parent.name), int(target.stem))

    def withdraw(self, job: int) -> bool:
        """Claims the job so that no node runs it. False if a node has taken it already."""
        with suppress(FileExistsError):
            self._claim(job).symlink_to(WITHDRAWN)
        return self.claimant(job) == WITHDRAWN

    def release(self, job: int) -> None:
        """Lets the job run again."""
        self.result(job).unlink(missing_ok=True)
        self._claim(job).unlink(missing_ok=True)

    def finish(self, job: int) -> None:
        """Marks the job as done and deletes its result. `tidy` removes the claim later."""
        (new := self.folder / "new").unlink(missing_ok=True)
        new.symlink_to(DONE)
        new.replace(self._claim(job))
        self.result(job).unlink(missing_ok=True)

    def log(self, element: Element) -> str:
        """The end of what Slurm wrote for this element, or nothing."""
        path = (self.folder / element.orders).with_suffix(".log")
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_BYTES, 0))
            return file.read().decode(errors="replace")
        return ""

    def remove(self, array: int) -> None:
        del self.arrays[array]
        shutil.rmtree(self.folder / str(array), ignore_errors=True)

    def tidy(self, live: Container[int]) -> None:
        """Removes each array that is not `live` and whose jobs are done, and then their claims."""
        done = {job for job in self.listing()[0] if self.claimant(job) == DONE}
        for number, array in list(self.arrays.items()):
            if number not in live and all(map(done.issuperset, array.jobs)):
                self.remove(number)
        for job in done.difference(*(own for array in self.arrays.values() for own in array.jobs)):
            self.release(job)

    def clear(self) -> None:
        for number in list(self.arrays):
            self.remove(number)
        for job in set.union(*self.listing()):
            self.release(job)

    def _claim(self, job: int) -> Path:
        return self.folder / f"{job}.claim"
