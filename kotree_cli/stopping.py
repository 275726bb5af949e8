"""The options that end a search."""

import math
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from generator import Stop

_PANEL = "Stopping"
UntilGoal = Annotated[
    float | None,
    Option(metavar="VALUE", help="Stop when the goal is this good.", rich_help_panel=_PANEL),
]
CpuHours = Annotated[
    float | None,
    Option(min=0, help="Stop when the study has used this much CPU.", rich_help_panel=_PANEL),
]
Until = Annotated[
    str | None,
    Option(
        metavar="DATE", help="Stop at this time, such as 2027-01-31T18:00.", rich_help_panel=_PANEL
    ),
]
Patience = Annotated[
    int | None,
    Option(
        metavar="N", min=1, help="Stop after N results with no new best.", rich_help_panel=_PANEL
    ),
]


def read_stop(
    goal: float | None, cpu_hours: float | None, until: str | None, patience: int | None
) -> "Stop":
    from generator import Stop
    from specs import InputError

    for flag, value in (("--until-goal", goal), ("--cpu-hours", cpu_hours)):
        if value is not None and not math.isfinite(value):
            raise InputError(f"{flag} must be a finite number, not {value}")
    try:
        time = None if until is None else datetime.fromisoformat(until).timestamp()
    except (ValueError, OverflowError):
        raise InputError(
            f"write --until as 2027-01-31 or 2027-01-31T18:00, not as {until!r}"
        ) from None
    return Stop(goal, cpu_hours, time, patience)
