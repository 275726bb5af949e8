"""A Slurm cluster's own queue, as the log that a model of waits reads."""

import re
import time
from contextlib import suppress

import numpy as np
from tzlocal import get_localzone_name

from assessment.forecast.wait.log import JOB, UNKNOWN, Log
from generator import slurm
from generator.fleet import FleetError
from specs import InputError

_FIELDS = (
    "JobArrayID State SubmitTime StartTime EndTime NumCPUs TimeLimit tres-alloc UserID GroupID"
)
_KB = {"K": 1, "M": 2**10, "G": 2**20, "T": 2**30, "P": 2**40}
_SWF_STATUS = {"COMPLETED": 1, "CANCELLED": 5}  # any other end is 0
_REMEMBERED_SECONDS, _MOST_ENDED = 14 * 86400, 100_000


class SlurmQueue:
    """Slurm lists a job for only minutes after its end, so those that were seen are remembered."""

    def __init__(self) -> None:
        self._ended: dict[str, dict[str, float]] = {}

    def read(self) -> Log:
        layout = ",".join(f"{field}:|" for field in _FIELDS.split())
        every = "--all", "--states=all", "--array", "--noheader"
        try:
            lines = slurm.call("squeue", *every, f"--Format={layout}")
        except FleetError as error:
            raise InputError(str(error)) from error
        listed = {}
        for line in lines:
            with suppress(ValueError):  # a job that is being changed may have no figures
                id, *fields, _ = line.split("|")
                listed[id] = _job(*fields)
        self._ended |= {id: job for id, job in listed.items() if job["end"] < np.inf}
        since, newest = time.time() - _REMEMBERED_SECONDS, list(self._ended.items())[-_MOST_ENDED:]
        self._ended = {id: job for id, job in newest if job["end"] > since}
        rows = sorted((self._ended | listed).values(), key=lambda job: job["submit"])
        jobs = np.full(len(rows), UNKNOWN, JOB)
        for name in rows[0] if rows else ():
            jobs[name] = [row[name] for row in rows]
        jobs["number"] = np.arange(1, len(rows) + 1)
        log = Log("Slurm's queue", jobs, 0.0, get_localzone_name() or "UTC")
        log.date(jobs)
        return log


def _job(*fields: str) -> dict[str, float]:
    """The start of a job that waits, and the end of one that runs, are only Slurm's guesses."""
    state, submit, start, end, cores, limit, resources, user, group = fields
    has_ended, is_waiting = slurm.has_ended(state), state == "PENDING"
    memory, seconds = re.search(r"\bmem=([\d.]+)([KMGTP])", resources), slurm.seconds_of(limit)
    return {
        "submit": float(submit),
        "start": np.inf if is_waiting else float(start if start.isdecimal() else end),
        "end": float(end) if has_ended else np.inf,
        "cores": float(cores),
        "allocated": UNKNOWN if is_waiting else float(cores),
        "request_time": seconds if seconds < np.inf else UNKNOWN,
        "memory": float(memory[1]) * _KB[memory[2]] / max(int(cores), 1) if memory else UNKNOWN,
        "user": float(user),
        "group": float(group),
        "status": _SWF_STATUS.get(state, 0) if has_ended else UNKNOWN,
    }
