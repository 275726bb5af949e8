"""What sysstat's `sadf -d` writes: a table with restarts, comments and headers among its rows."""

import re
from collections import defaultdict

from specs.errors import InputError
from specs.tables.table import passed_over

# A spreadsheet may have saved it with other separators, and with quotation marks.
_GAP = '"?[;,\t] ?"?'
_HEADER = re.compile(f"# hostname{_GAP}interval{_GAP}timestamp{_GAP}")
_EVENT = re.compile(rf"[^;,\t]*{_GAP}-1{_GAP}[^;,\t]*{_GAP}(?:(LINUX-RESTART)|COM\b)")
_REPEATS = "[...]"  # under -h, the columns before this mark come once for each device


def as_plain_table(text: str, source: str) -> tuple[str, list[str]]:
    """The text with those lines blank, and notes of them. Any other text stays as it is."""
    if not _HEADER.search(text):
        return text, []
    lines, header, blanked = text.split("\n"), "", defaultdict(list)
    for number, line in enumerate(lines, start=1):
        is_header = _HEADER.match(line.removeprefix('"'))
        if is_header and not header:
            header, lines[number - 1] = line, line.replace("# ", "", 1).replace(_REPEATS, "")
        elif is_header and line != header:
            raise InputError(
                f"{source}, line {number}: another table begins, with other columns; "
                "give sadf one activity, such as -- -u, or put them side by side with -dh"
            )
        elif is_header:
            blanked["the header again"].append(number)
        elif event := _EVENT.match(line):
            blanked["a restart" if event[1] else "a comment"].append(number)
        elif _REPEATS in header and line.rstrip(";").count(";") > header.count(";"):
            raise InputError(
                f"{source}, line {number}: several devices share the header's names; "
                "give sadf one device, or leave out -h"
            )
    for numbers in blanked.values():
        for number in numbers:
            lines[number - 1] = ""
    return "\n".join(lines), [passed_over(source, at, what) for what, at in blanked.items()]
