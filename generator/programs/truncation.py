"""Whether a value may be a part of the result, or an earlier one, because output is missing."""

import re

from generator.programs.outputs import PartialText, Reading, UnreadableError, quoted

_NUMBERS = re.compile(r"[-+]?[0-9][0-9.]*+(?:[eE][-+]?[0-9]++)?")
_DECIMALS = re.compile(r"[-+]?[0-9]*+(?P<all>\.?(?P<digits>[0-9]*+)(?:[eE][-+]?[0-9]*+)?)")
_LOOKED_BACK = 4000  # characters
_MOST_FIXED_DECIMALS = 12


def check_complete(text: str, reading: Reading, *, first: bool = False) -> None:
    """Raises if the text lacks a part in which the value that counts could stand."""
    if isinstance(text, PartialText) and (
        reading.end > text.gap if first else reading.since < text.gap
    ):
        raise UnreadableError(text.reason)
    if first or text.endswith("\n"):
        return
    *lines, last = text[-_LOOKED_BACK:].split("\n")
    if not lines:
        return
    column = reading.start - (len(text) - len(last))
    if column < 0:
        lead = text[max(reading.start - _LOOKED_BACK, 0) : reading.start].rpartition("\n")[2]
        is_cut = re.search(r"[^\W\d]", last) and _outline(lead).startswith(_outline(last))
    else:
        is_cut = reading.end == len(text) and _is_short(lines, last, column)
    if is_cut:
        raise UnreadableError(
            f"the last line, {quoted(last)}, seems cut off; let the program end it"
        )


def _is_short(lines: list[str], last: str, column: int) -> bool:
    """Whether the last line's number has fewer decimals than the fixed format of lines like it."""
    lead, own = _outline(last[:column]), _DECIMALS.fullmatch(last, column)
    place = len(_NUMBERS.findall(last[:column]))
    earlier: list[re.Match[str]] = []
    for line in lines:
        numbers = list(_NUMBERS.finditer(line))[place : place + 1]
        if numbers and _outline(line[: numbers[0].start()]) == lead:
            earlier += filter(None, [_DECIMALS.match(numbers[0][0])])
    lengths = {len(number["all"]) for number in earlier}
    if not own or len(lengths) != 1 or len(earlier[0]["digits"]) > _MOST_FIXED_DECIMALS:
        return False
    lacking = lengths.pop() - len(own["all"])
    # Only a fixed format prints a zero last. Any other drops a digit from one number in ten.
    if any(len(number["digits"]) > 1 and number["digits"][-1] == "0" for number in earlier):
        return lacking > 0
    if all(_is_round(number["digits"]) and number["all"][1:].isdigit() for number in earlier):
        return False
    return lacking > 1 and len(earlier) > 1 and len(earlier[0]["digits"]) > 1


def _is_round(decimals: str) -> bool:
    """Whether they end of themselves, as those of 0.0002 and of 3/8 do, and were not rounded."""
    return len(decimals.lstrip("0")) < 2 or int(decimals) % 5 ** len(decimals) == 0


def _outline(line: str) -> str:
    return " ".join(_NUMBERS.sub("0", line).split())
