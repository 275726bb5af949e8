"""What the readers of a table's layout, numbers and dates share."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError, quoted
from specs.text import NUMBER

Cells = NDArray[np.object_]

# In place of a separator, for a file that stores numbers as such. Their decimal mark is the point.
TYPED = ""
MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "\\n"))
SIGNED_NUMBER = re.compile(rf"[-+]?(?:{NUMBER}|inf(?:inity)?)", re.IGNORECASE | re.ASCII)
TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum):?", re.IGNORECASE)
# What a database's client draws around a table, and prints under it.
BORDER = re.compile(r"\+[-=]{3}[-=+]*\+")
ROW_COUNT = re.compile(r"\([0-9]+ rows?(?: affected)?\)|[0-9]+ rows? in set \(.*\)")


class CellError(InputError):
    """A cell that cannot be read. The table knows its line."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def fold(name: str) -> str:
    """A column's name, whatever its case and spacing."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", name).casefold()).strip("_")


def without_apostrophe(cell: str) -> str:
    """Removes the apostrophe that keeps a spreadsheet from running -O2 as a formula."""
    return re.sub(r"^'(?=[-+=@])", "", cell)


def refuse_no_header(names: Sequence[str], source: str) -> None:
    """Raises an error if these column names look like a row of data."""
    is_number = [bool(re.match(r"[-+]?[0-9]", name)) for name in names]
    has_clock = any(re.search(r"[0-9]:[0-9]{2}:[0-9]{2}", name) for name in names)
    if has_clock or (len(names) > 1 and is_number[0] and 2 * sum(is_number) >= len(names)):
        raise InputError(
            f"{source} has no header: its first row, {quoted(', '.join(names))}, is data; "
            "add a line that names the columns, or save it without an option such as noheader"
        )
