"""What a page is made of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from kotree_cli.pages.choices import Chart, Choice
from kotree_cli.pages.labels import shortened

_LONGEST_STEM = 50
_VEGA_LITE_HEIGHT = 300


@dataclass(frozen=True)
class Text:
    """A paragraph. A `lead` one answers its section's question."""

    text: str
    lead: bool = False


@dataclass(frozen=True)
class Notice:
    """Something that the reader should not miss."""

    text: str


@dataclass(frozen=True)
class Facts:
    """Headline figures: each a label, a value, and optionally a remark."""

    items: Sequence[tuple[str, str] | tuple[str, str, str]]


@dataclass(frozen=True)
class Link:
    """A table's cell that leads to another page of the same site."""

    text: str
    href: str


@dataclass(frozen=True)
class Remarked:
    """A table's cell with smaller lines under its text."""

    text: str
    remarks: Sequence[str | Notice]


TableCell = str | float | Link | Remarked | None


@dataclass(frozen=True)
class Table:
    """Numbers are formatted and aligned, and None is left blank.

    On a phone, one that `stacks` shows each row as a list under its first cell.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    title: str = ""
    caption: str = ""
    stacks: bool = False


@dataclass(frozen=True)
class Figure:
    """`name` is what its file is called, once that has been made safe and unique."""

    name: str
    title: str
    chart: Chart
    caption: str = ""
    choices: Sequence[Choice] = ()

    @property
    def height(self) -> int:
        """Of its plot, in pixels."""
        return int(self.chart.get("height", _VEGA_LITE_HEIGHT))


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, in at most so many columns (2, 3 or 6) as the screen allows."""

    figures: Sequence[Figure]
    title: str = ""
    caption: str = ""
    columns: int = 2


Block = Text | Notice | Facts | Table | Figure | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    top: Sequence[Block] = ()  # before the first section

    def figures(self) -> dict[str, Figure]:
        """All the page's figures, by the stems of their files' names."""
        named: dict[str, Figure] = {}
        figures = list(self._figures())
        names = [_slug(figure.name) for figure in figures]
        distinct = shortened(names, _LONGEST_STEM)
        for figure, name, short in zip(figures, names, distinct, strict=True):
            start = name[:_LONGEST_STEM]
            is_shared = any(other != name and other.startswith(start) for other in names)
            stem = _slug(short if is_shared else start).strip("-") or "figure"
            stems = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
            named[next(free for free in stems if free not in named)] = figure
        return named

    def _figures(self) -> Iterator[Figure]:
        for block in (*self.top, *(b for section in self.sections for b in section.blocks)):
            if isinstance(block, Gallery):
                yield from block.figures
            elif isinstance(block, Figure):
                yield block


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower())
