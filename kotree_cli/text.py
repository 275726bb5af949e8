"""Results as text, JSON and spreadsheet cells."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

    from generator.views.status import Status
    from specs import Spec
    from specs.space import Value


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False)


def print_json(document: object) -> None:
    print(json.dumps(without_nan(document), indent=2))


def write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def write_json_rows(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    out.write("[")
    for position, row in enumerate(rows):
        out.write(f"{',' if position else ''}\n{json.dumps(dict(zip(columns, row, strict=True)))}")
    out.write("\n]\n")


def without_nan(value: Any) -> Any:
    """JSON has no NaN, so what is unknown becomes null."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def cell(value: object) -> object:
    """The value for a CSV file. Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(value, str) and re.match(r"[-+=@\t\r]", value):
        is_number = re.fullmatch(r"[-+][0-9.]+(?:[eE][-+]?[0-9]+)?", value)
        return value if is_number else f"'{value}"
    return value


def number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if math.isfinite(value) else "unknown"
    return str(value)


def digits_for(value: float, interval: tuple[float, float] | None, least: int = 4) -> int:
    """How many significant digits show an estimate to a tenth of its interval's width."""
    width = interval[1] - interval[0] if interval else 0
    size = max(abs(end) for end in (value, *(interval or ())))
    if not 0 < width < math.inf:
        return least
    return min(max(math.floor(math.log10(size)) - math.floor(math.log10(width)) + 2, least), 17)


def exactly(value: float) -> str:
    """With every digit, short of those that arithmetic on floats adds."""
    return f"{value:.15g}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} seconds"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def settings(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in params.items())


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Rows in indented columns. Control characters are escaped, as cells may be a user's text."""
    # A rich.table.Table takes half a minute over 50,000 rows.
    from rich.cells import cell_len, set_cell_size

    from specs.errors import printable

    lines = [[printable(number(value)) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  " + "  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


def tabulated(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return aligned([header, *rows])


def shown_setting(spec: "Spec", params: "Mapping[str, Value]") -> dict[str, str]:
    """Each parameter's value as text, with on or off for a flag."""
    active = spec.active(spec.space.row(params)[None])[0]
    shown = {}
    for parameter, is_active in zip(spec.space, active, strict=True):
        value = params[parameter.name]
        text = ("on" if value else "off") if parameter.flag else number(value)
        shown[parameter.name] = text if is_active else "(inactive)"
    return shown


def pressed_text(ends: Mapping[str, object], spec: "Spec") -> str:
    """A line for each parameter whose best values lie at an end of its range."""
    lines = []
    for parameter in spec.space:
        if parameter.name in ends:
            advice = "" if parameter.limits else " Widen the range, or write expand after it."
            lines.append(
                f"The best values of {parameter.name} press against the edge of its range, "
                f"at {number(ends[parameter.name])}.{advice}\n"
            )
    return "".join(lines)


def constant_warnings(constant: Mapping[str, float]) -> list[str]:
    return [
        f"{name} has been {number(value)} at every setting. "
        "To see where it is read from: kotree check SPEC --output FILE"
        for name, value in constant.items()
    ]


def _moment(seconds: float) -> str:
    from specs.tables.dates import YEAR_2001

    if seconds < YEAR_2001:
        return f"after {duration(seconds)} of emulation"
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def status_text(status: "Status") -> str:
    rows: list[tuple[str, object]] = [
        ("jobs", status.jobs),
        ("open", status.open),
        ("succeeded", status.succeeded),
        ("failed", status.failed),
        ("set aside", status.set_aside),
        ("abandoned", status.abandoned),
    ]
    if_any = {
        "forgotten": status.forgotten,
        "waiting to be tried": status.requested,
        "checks run": status.checked,
        "held": status.held,
        "from bad hosts": status.withdrawn,
        "copies stopped": status.stops,
        "app version": status.version,
    }
    rows += [(label, value) for label, value in if_any.items() if value]
    rows.append(("CPU time", duration(3600 * status.cpu_hours)))
    if status.last_outcome:
        rows.append(("last outcome", _moment(status.last_outcome)))
    lines = [f"Study {status.study}, policy {status.policy}:", aligned(rows)]
    if status.reasons:
        lines.append("Recent jobs that did not succeed:")
        lines.append(aligned((f"{count:,}", reason) for reason, count in status.reasons.items()))
    if lengths := status.lengths:
        lines.append(
            f"Recent lengths were off by a factor of {lengths.error:.2f}, and one estimate for all "
            f"by {lengths.error_of_a_constant:.2f}. {lengths.over_upper_length:.0%} outran their "
            "upper length, against 5% predicted."
        )
    if status.past_deadline is not None:
        lines.append(f"{status.past_deadline:.1%} of recent copies missed their deadline.")
    if status.spec_changes:
        lines += ["The spec's latest edit:", *(f"  {change}" for change in status.spec_changes)]
    if status.closed:
        lines.append("It is closed, and makes no more jobs.")
    elif status.paused:
        lines.append("It is paused, until: kotree resume")
    lines += [f"It needs a person: {problem}" for problem in status.problems]
    return "\n".join(lines)
