"""Reading the value that a metric's marker points at. The daemon and the validator share this."""

from generator.programs.json_values import value_at_key
from generator.programs.labels import number_after
from generator.programs.outputs import PartialText, Reading, UnreadableError, quoted
from generator.programs.quantities import NumberError, quantity
from generator.programs.truncation import check_complete
from generator.programs.units import Label


def read_marked(
    text: str,
    kind: str,
    marker: str,
    *,
    first: bool = False,
    summary: str = "",
    unit: str | None = None,
    integer: bool = False,
) -> Reading:
    """The arguments are the fields of a `Marker` and of its `Metric`."""
    try:
        if kind == "after":
            reading = number_after(text, marker, first, unit)
        elif kind == "key":
            reading = _number_at_key(text, marker, unit, integer)
        # The validator starts anew for each verdict, and most specs need neither of these.
        elif kind == "column":
            from generator.programs.columns import number_under

            reading = number_under(text, marker, summary or first * "first", unit, integer=integer)
        else:
            from generator.programs.patterns import number_matching

            reading = number_matching(text, marker, first, unit, integer=integer)
    except UnreadableError as error:
        if isinstance(text, PartialText):
            raise UnreadableError(f"{error}; {text.reason}") from None
        raise
    check_complete(text, reading._replace(since=-1) if summary else reading, first=first)
    return reading


def _number_at_key(text: str, path: str, unit: str | None, integer: bool) -> Reading:
    value = value_at_key(text, path)
    try:
        found = quantity(value.written, unit, Label(value.names or (path,)), integer=integer)
    except NumberError as error:
        raise UnreadableError(f"{path} is {quoted(value.written)}, {error}") from None
    return Reading(found.value, found.unit, value.start, value.until, value.since)
