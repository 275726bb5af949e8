"""A page as plain text, without its figures."""

import textwrap
from collections.abc import Iterator, Sequence

from kotree_cli.pages.blocks import Block, Page, Table, Text
from kotree_cli.pages.document import shown_cell
from kotree_cli.text import tabulated
from specs.errors import printable

_WIDTH = 100


def page_text(page: Page) -> str:
    """The page's text and tables. Notices are left out, as warnings go to standard error."""
    groups = [[_wrapped(page.title), _wrapped(page.subtitle)]]
    for section in page.sections:
        if lines := list(_lines(section.blocks)):
            groups.append([_wrapped(section.title), *lines])
    return "\n\n".join("\n".join(filter(None, group)) for group in groups)


def _lines(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Text):
            yield _wrapped(block.text)
        elif isinstance(block, Table):
            cells = ([shown_cell(cell) or "-" for cell in row] for row in block.rows)
            yield from (_wrapped(block.title), tabulated(block.columns, cells))
            yield _wrapped(block.caption)


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
