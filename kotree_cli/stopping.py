"""The options that end a search."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags

if TYPE_CHECKING:
    from generator.stopping import Stop

_PANEL = "Stopping"
UntilGoal = Annotated[
    float | None,
    Option(
        metavar="VALUE",
        callback=flags.finite,
        help="Stop when the goal is this good.",
        rich_help_panel=_PANEL,
    ),
]
CpuHours = Annotated[
    float | None,
    Option(
        min=0,
        callback=flags.finite,
        help="Stop when the study has used this much CPU.",
        rich_help_panel=_PANEL,
    ),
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
    from generator.stopping import Stop
    from specs import InputError
    from specs.tables import parse_time

    try:
        time = None if until is None else parse_time(until)
    except InputError as error:
        raise InputError(f"--until: {error}") from None
    return Stop(goal, cpu_hours, time, patience)
