"""What the doctor reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    FATAL = "fatal"  # the daemon refuses to start
    ERROR = "error"  # results will not come, or will be lost, unless this is seen to elsewhere
    WARNING = "warning"
    NOTE = "note"  # nothing is wrong, but something may surprise


@dataclass(frozen=True)
class Finding:
    severity: Severity
    problem: str
    fix: str
    may_pass: bool = False  # it may go away by itself, as an outage does

    @property
    def is_grave(self) -> bool:
        return self.severity in (Severity.FATAL, Severity.ERROR)


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorts by severity and drops repeats, since studies on one project share many findings."""
    return sorted(dict.fromkeys(findings), key=lambda each: list(Severity).index(each.severity))
