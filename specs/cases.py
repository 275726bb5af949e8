"""The data items of a study, one to a job."""

from collections.abc import Sequence

import numpy as np

from specs.arrays import Floats, Ints
from specs.errors import InputError
from specs.tables import parse_table


class Cases:
    """A case is its row's index. A negative index stands for the average case."""

    def __init__(self, content: str, source: str, expect: Sequence[str] = ()) -> None:
        self.content = content
        self.table = parse_table(content, source, expect=expect)
        if not len(self.table):
            raise InputError(f"{source} has a header but no cases")
        self._text: dict[str, list[str]] = {}
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.table)

    def text(self, name: str, cases: Ints) -> list[str]:
        """A column that is read as numbers too is spelled as a program would read it."""
        if name not in self._text:
            self._text[name] = self.table.plain_text(name)
        column = self._text[name]
        return [column[case] if case >= 0 else "" for case in cases.tolist()]

    def numbers(self, name: str, cases: Ints) -> Floats:
        if name not in self._numbers:
            column = self.table.numbers(name)
            self._text[name] = self.table.number_text(name)
            with np.errstate(all="ignore"):
                self._numbers[name] = np.append(column, column.mean())
        return self._numbers[name][cases]
