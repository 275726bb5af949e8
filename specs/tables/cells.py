"""What the readers of a table's layout, numbers and dates share."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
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
    """An apostrophe keeps a spreadsheet from running -O2 as a formula."""
    return re.sub(r"^'(?=[-+=@])", "", cell)
