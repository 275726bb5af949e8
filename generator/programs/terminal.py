"""A program's output as a terminal shows it: no colours, and each line as it was last drawn.

One thing differs. A terminal leaves the end of a longer line standing, so that `0.5` over `0.125`
shows `0.525`. Here the new text replaces the old.
"""

import io
import re

RETURN = "\x1b[G"  # means the same as \r
_CURSOR = r"(?:\[[0-9;]{0,9}+[A-HJKfsu]|[78])"
# Colours and modes, titles and links, character sets, and the bell.
_INVISIBLE = re.compile(
    rf"\x1b(?!{_CURSOR})(?:\[[0-?]{{0,64}}+[ -/]?+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)"
    r"|[()][0-B]|[=>])|\x07"
)
_MOVE = re.compile(rf"(\r++|\x08++|\x1b{_CURSOR})")
_NOT_LETTERS = re.compile(r"[\W\d]+")
_SCREEN_ROWS = 100
_SCREEN_COLUMNS = 1000
_MOST_PADDING = 2**20  # spaces in all, since a few bytes can ask for a thousand


def as_shown(text: str) -> str:
    text = text.replace("\r\n", "\n")
    if "\n" not in text:  # the line ends of old Macs
        text = text.replace("\r", "\n")
    if "\x1b" in text or "\x07" in text:
        text = _INVISIBLE.sub("", text).replace(RETURN, "\r")
    if not any(control in text for control in "\r\x08\x1b"):
        return text
    screen, position = _Screen(), 0
    for move in _MOVE.finditer(text):
        screen.write(text[position : move.start()])
        screen.move(move[0])
        position = move.end()
    screen.write(text[position:])
    # What is left of a broken code must not join up with other text if this runs again.
    return screen.text().replace("\x1b", "\u241b")


class _Screen:
    def __init__(self) -> None:
        self._rows = [""]
        self._row = 0
        self._draft = io.StringIO()  # what was written since the cursor was last at the margin
        self._backspaces = 0
        self._saved: tuple[int, int] | None = None  # a row and a column
        self._addressed = ("", -1)  # the last row that was named, and which of ours it is
        self._padding = 0

    def text(self) -> str:
        self._return()
        return "\n".join(self._rows)

    def write(self, text: str) -> None:
        line, *others = text.split("\n")
        if line:
            rest = self._rest(len(line))
            self._take_back()
            self._draft.write(line + rest)
            self._backspaces = len(rest)
        for line in others:
            self._down(1)
            self._draft.write(line)

    def move(self, code: str) -> None:
        action, argument = code[-1], code[2:-1]
        if action == "\r":
            self._return()
        elif action == "G":
            self._to_column(_count(argument) - 1)
        elif action in "CD":
            self._to_column(self._column() + _count(argument) * (1 if action == "C" else -1))
        elif action in "7s":
            self._saved = self._row, self._column()
        elif action in "8u":
            row, column = self._saved or (self._row, self._column())
            if row != self._row:
                self._to_row(row)
            self._to_column(column)
        elif action == "\x08":
            self._backspaces += len(code)
        elif action in "KJ":
            self._erase(whole_line=argument == "2" and action == "K", below=action == "J")
        elif action in "AF":
            self._return()
            self._to_row(self._row - _count(argument))
        elif action in "Hf":
            self._address(*argument.partition(";")[::2])
        else:
            self._skip(_count(argument))

    def _address(self, row: str, column: str) -> None:
        """Where the screen's top is cannot be known, so only a move within a line is followed."""
        if self._addressed == (row, self._row) and _count(column) > 1:
            self._to_column(_count(column) - 1)
        else:
            self._skip(1)
        self._addressed = row, self._row

    def _skip(self, rows: int) -> None:
        self._down(min(rows, max(len(self._rows) - 1 - self._row, 1)))

    def _column(self) -> int:
        return max(self._draft.tell() - self._backspaces, 0)

    def _to_row(self, row: int) -> None:
        self._return()
        self._row = min(max(row, len(self._rows) - _SCREEN_ROWS, 0), len(self._rows) - 1)

    def _to_column(self, column: int) -> None:
        if column <= 0:
            self._return()
            return
        if not self._draft.tell() and len(self._rows[self._row]) <= _SCREEN_COLUMNS:
            self._draft.write(self._rows[self._row])
        if (gap := column - self._draft.tell()) > 0:
            spaces = min(gap, _SCREEN_COLUMNS) if self._padding < _MOST_PADDING else 1
            self._padding += self._draft.write(" " * spaces)
        self._backspaces = max(-gap, 0)

    def _erase(self, *, whole_line: bool, below: bool) -> None:
        self._take_back()
        self._rows[self._row] = ""
        if whole_line:
            self._draft = io.StringIO()
        if below:
            del self._rows[self._row + 1 :]

    def _rest(self, written: int) -> str:
        """The words to the right of one that is redrawn in mid-line."""
        if not (self._column() and written < self._backspaces <= _SCREEN_COLUMNS):
            return ""
        self._draft.seek(self._column() + written)
        _, space, words = self._draft.read().partition(" ")
        return space + words

    def _take_back(self) -> None:
        if self._backspaces:
            self._draft.truncate(self._draft.seek(max(self._draft.tell() - self._backspaces, 0)))
            self._backspaces = 0

    def _down(self, rows: int) -> None:
        self._return()
        self._row += rows
        if self._row == len(self._rows):
            self._rows.append("")

    def _return(self) -> None:
        self._backspaces = 0
        if not (new := self._draft.getvalue()):
            return
        self._draft = io.StringIO()
        old = self._rows[self._row]
        self._rows[self._row] = new
        if len(new) < len(old) and old[len(new) :].strip() and _letters(new) != _letters(old):
            # It is neither covered nor redrawn, so it is still there to be read.
            self._rows.insert(self._row, old)
            self._row += 1


def _count(argument: str) -> int:
    return max(int(argument), 1) if argument.isdigit() else 1


def _letters(line: str) -> str:
    return _NOT_LETTERS.sub("", line[:200])[:4]
