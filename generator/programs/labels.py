"""The number after a text, as `after "energy ="` asks for it."""

import re
from collections import deque

from generator.programs.outputs import Reading, UnreadableError, quoted
from generator.programs.quantities import SPREAD, NumberError, quantity_at
from generator.programs.units import label_at

_BETWEEN = re.compile(r"[\s:=]{0,200}+")
_NUMBER = re.compile(r"(?<![\w.^/-])[-+]?\.?[0-9]")
_REST_OF_NAME = re.compile(r"[0-9]++(?:[^\S\n]*+[:=]|[._][^\W\d])")


def number_after(text: str, label: str, first: bool, unit: str | None = None) -> Reading:
    since = _find(text, label, first)
    if since < 0:
        raise UnreadableError(f'there is no "{label}"')
    end = since + len(label)
    between = _BETWEEN.match(text, end)
    assert between
    start = between.end()
    lead = text[max(since - 200, 0) : since].rpartition("\n")[2]
    try:
        if label[-1].isalnum() and _REST_OF_NAME.match(text, end):
            raise NumberError("the rest of a longer name")
        found = quantity_at(text, start, unit, label_at(text, start))
        if "\n" in between[0]:
            spread = SPREAD.match(text, found.end)
            beyond = spread.end() if spread else found.end
            rest = text[beyond : beyond + 1000].partition("\n")[0].strip()
            is_label = not lead.strip() or re.search("[:=]", label[-2:] + between[0])
            if _NUMBER.search(rest) or (rest.strip(".") and not is_label):
                raise NumberError("a row of a table; use column")
    except NumberError as error:
        raise UnreadableError(_complaint(label, text[end : end + 200], error)) from None
    return Reading(found.value, found.unit, start, found.end, since)


def _find(text: str, label: str, first: bool) -> int:
    """Where the label is a whole name, if it ever is: `loss` and not `val_loss` or `test/loss`."""
    whole = written = re.escape(label)
    # With the label first, `re` searches for it as quickly as `str.find` does.
    if re.match(r"\w", label):
        whole += rf"(?<!\w{written})(?<!\w[./-]{written})"
    if re.match(r"\w", label[-1]):
        whole += r"(?!\w|[./-][^\W\d])"
    is_ever_a_label = re.search(whole + r"(?![^\S\n]++(?!(?i:nan|inf)\b)[^\W\d])", text)
    if not is_ever_a_label:
        return text.find(label) if first else text.rfind(label)
    matches = re.finditer(whole, text)
    return (next(matches) if first else deque(matches, maxlen=1)[0]).start()


def _complaint(label: str, following: str, error: NumberError) -> str:
    complaint = f'"{label}" is followed by {quoted(following[:30])}, {error}'
    if ";" in str(error):
        return complaint
    line, _, below = following.partition("\n")
    if re.search("[0-9]", line):
        return f"{complaint}; use match"
    return complaint + "; for a table, use column" * bool(_NUMBER.search(below))
