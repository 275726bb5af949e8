"""Slurm's commands, and the forms in which they answer. None of these needs accounting."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from generator.fleet import FleetError
from specs import InputError
from specs.limits import MB
from specs.slurm import seconds_of

# A user's defaults for these would hide jobs, or change the layout.
_HABITS = ("SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_")
# At the cluster's own limit on jobs, sbatch would go on trying for two minutes.
_RETRYING = "sleeping and retrying"


class Limits(NamedTuple):
    """The most that one job, and one array, may ask for."""

    seconds: float
    cores: int
    bytes: float  # 0 where memory is not handed out
    array: int


def require() -> None:
    if not shutil.which("sbatch"):
        raise InputError("there is no sbatch on PATH; run this on a login node of the cluster")


def call(*words: str) -> list[str]:
    """The lines that a command prints. Raises `FleetError` with its complaint if it fails."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith(_HABITS)}
    if words[0] != "sbatch":  # whose environment the jobs get
        environment["SLURM_TIME_FORMAT"] = "%s"
    lines = []
    try:
        with subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            start_new_session=True,  # out of reach of Ctrl-C
        ) as process:
            for line in process.stdout or ():
                lines.append(line.rstrip("\n"))
                if _RETRYING in line:
                    process.kill()
    except OSError as error:
        raise FleetError(f"cannot run {words[0]}: {error.strerror}") from error
    if process.returncode:
        said = (line.removeprefix(f"{words[0]}: ").removeprefix("error: ") for line in lines[-5:])
        raise FleetError(f"{words[0]} failed: {'; '.join(said)}")
    return [line for line in lines if not line.startswith(f"{words[0]}: ")]


def rows(lines: list[str], fields: int) -> list[list[str]]:
    """The lines that have so many fields between bars. A site may print notices among them."""
    return [line.split("|", fields - 1) for line in lines if line.count("|") >= fields - 1]


def limits(partitions: str | None) -> Limits:
    """The widest limits among these comma-separated partitions, or those of the default one."""
    lines = (line.partition("=") for line in call("scontrol", "show", "config"))
    config = {key.strip(): value.strip() for key, _, value in lines}
    tasks = re.search(r"max_array_tasks=(\d+)", config["SchedulerParameters"])
    array = min(int(config["MaxArraySize"]), int(tasks[1]) if tasks else 2**31)
    listed = call("sinfo", "--all", "--noheader", "--exact", "--format=%P|%l|%c|%m")
    every = rows(listed, 4)
    if partitions:
        ours = [row for row in every if row[0].rstrip("*") in partitions.split(",")]
    else:
        ours = [row for row in every if row[0].endswith("*")]
    # Some sites choose the partition for a job. For an unknown one, sbatch has the best words.
    if not (ours := ours or every):
        raise InputError("Slurm has no partition that you may use")
    _, times, cores, megabytes = zip(*ours, strict=True)
    counts_memory = "MEMORY" in config["SelectTypeParameters"].upper()
    return Limits(
        max(map(seconds_of, times)),
        max(int(count.rstrip("+")) for count in cores),
        max(int(size.rstrip("+")) for size in megabytes) * MB * counts_memory,
        array,
    )
