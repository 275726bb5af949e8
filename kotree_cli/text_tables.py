"""Rows of text and numbers in aligned columns."""

from collections.abc import Iterable, Sequence

from kotree_cli.render import number
from specs.errors import printable


def tabulated(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Control characters are escaped, since the cells may come from a user's file."""
    lines = [[printable(number(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
