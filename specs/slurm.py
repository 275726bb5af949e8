"""Slurm's states, time limits and names, as both its queue and its accounting give them."""

import math
import re
import zlib

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "TIMEOUT"),
}
_FIRST_ID, _IDS = 2**16, 2**24 - 2**16  # above a log's own small numbers, and exact in float32


def has_ended(state: str) -> bool:
    return state in _ENDED


def id_of(name: str) -> float:
    """The number that stands for a user, account, QOS or partition, the same in every file.

    A whole number stands for itself, as in the Standard Workload Format.
    """
    if re.fullmatch("[0-9]{1,15}", name):
        return float(name)
    return float(_FIRST_ID + zlib.crc32(name.encode(errors="replace")) % _IDS)


def seconds_of(time: str) -> float:
    """M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. A word, such as UNLIMITED, or 0 gives infinity."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)):
        return math.inf
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    rest = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 86400 * int(found[1] or 0) + rest or math.inf
