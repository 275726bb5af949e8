"""A Slurm cluster's own queue, as the log that a model of waits reads."""

import time
from contextlib import suppress

import numpy as np
from tzlocal import get_localzone_name

from assessment.forecast.wait.log import JOB, REQUEST, UNKNOWN, Log
from assessment.forecast.wait.sacct import kilobytes_in, known_id, status_of
from assessment.forecast.wait.usual import Usual
from generator import slurm
from generator.fleet import FleetError
from specs import InputError
from specs.slurm import has_ended, seconds_of

_FIELDS = (
    "JobArrayID State SubmitTime EligibleTime StartTime EndTime NumCPUs TimeLimit tres-alloc "
    "UserName Account QOS Partition"
)
_REMEMBERED_SECONDS, _MOST_ENDED = 14 * 86400, 100_000


class SlurmQueue:
    """Slurm lists a job for only minutes after its end, so those that were seen are remembered."""

    def __init__(self, usual: Usual | None = None) -> None:
        """`usual` is the model's. If its log named no QOS, or no partition, nor will this one."""
        self._unnamed = [
            name
            for name in ("queue", "partition")
            if usual and (usual.table[:, REQUEST.index(name)] == UNKNOWN).all()
        ]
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
                if job := _job(*fields):
                    listed[id] = job | dict.fromkeys(self._unnamed, UNKNOWN)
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


def _job(*fields: str) -> dict[str, float] | None:
    """As sacct's reader has it. None for a job that is not yet eligible to run, or never was."""
    state, submit, eligible, start, end, cores, limit, resources, *names = fields
    is_over, is_waiting = has_ended(state), state == "PENDING"
    # The start of a job that waits, and the end of one that runs, are only Slurm's guesses.
    started = np.inf if is_waiting else float(start if start.isdecimal() else end)
    if not (eligible.isdecimal() and float(eligible) <= min(started, time.time())):
        if is_waiting or (is_over and started == float(end)):
            return None
        eligible = submit
    memory, seconds = kilobytes_in(resources), seconds_of(limit)
    return {
        "submit": max(float(submit), float(eligible)),
        "start": started,
        "end": float(end) if is_over else np.inf,
        "cores": float(cores),
        "allocated": UNKNOWN if is_waiting else float(cores),
        "request_time": seconds if seconds < np.inf else UNKNOWN,
        "memory": memory / max(int(cores), 1) if memory > 0 else UNKNOWN,
        "status": status_of(state) if is_over else UNKNOWN,
        **dict(zip(("user", "group", "queue", "partition"), map(known_id, names), strict=True)),
    }
