"""Tables that are laid out with spaces, where only its place says which column a cell is in."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

_CELL = re.compile(r'"(?:[^"]|"")*+"|\S+')


def spans(line: str) -> list[tuple[int, int]]:
    """Where each cell starts and ends."""
    return [cell.span() for cell in _CELL.finditer(line.expandtabs())]


class Alignment:
    """The stretch of the line that each column takes, as the full rows show it."""

    def __init__(self, lines: Iterable[str], width: int) -> None:
        rows = [row for row in map(spans, lines) if len(row) == width]
        self._width = width
        self._spacing = _spacing(rows[0]) if rows else None
        self._starts = [min(start for start, _ in cells) for cells in zip(*rows, strict=True)]
        self._ends = [max(end for _, end in cells) for cells in zip(*rows, strict=True)]
        self._is_aligned = bool(rows) and all(
            end <= start for end, start in zip(self._ends, self._starts[1:], strict=False)
        )

    def filled(self, cells: list[str], line: str) -> list[str] | None:
        """A short row with its blanks in their places, or None if the line does not show them."""
        row = spans(line)
        if self._leaves_no_room(row):
            return cells + [""] * (self._width - len(cells))
        if not self._is_aligned or len(row) != len(cells):
            return None
        full = [""] * self._width
        for cell, (start, end) in zip(cells, row, strict=True):
            column = bisect_right(self._ends, start)
            reached = [at for at in self._starts[column : column + 2] if at < end]
            if len(reached) != 1 or full[column]:
                return None
            full[column] = cell
        return full

    def _leaves_no_room(self, row: list[tuple[int, int]]) -> bool:
        """Whether the cells follow each other so closely that only the last ones can be missing."""
        indent, gaps = _spacing(row)
        if indent == 0 and gaps <= {1}:
            return True
        if self._spacing is None or len(self._spacing[1]) != 1:
            return False
        return indent == self._spacing[0] and gaps <= self._spacing[1]


def _spacing(row: list[tuple[int, int]]) -> tuple[int, set[int]]:
    """The indent, and the widths of the gaps."""
    return row[0][0] if row else 0, {start - end for (_, end), (start, _) in pairwise(row)}
