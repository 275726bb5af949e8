"""What the doctor reports."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    FATAL = "fatal"  # the daemon refuses to start
    ERROR = "error"  # results will not come, or will be lost, unless this is seen to elsewhere
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    severity: Severity
    problem: str
    fix: str
    may_pass: bool = False  # by itself, as an outage does
