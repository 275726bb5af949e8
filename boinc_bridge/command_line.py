"""A job's arguments, written so that they reach the program as they are.

On the way they pass create_work's line splitter, an unescaped SQL statement, the scheduler's XML
reply and the client's word splitter. Only the client undoes XML's escapes, so those get them past
the first three.
"""

from collections.abc import Sequence

from specs import InputError

# The client keeps its words in an array of 100, with the program and a few of its own.
_MAX_WORDS = 90
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_ESCAPE_BYTE = {
    byte: _ESCAPES.get(chr(byte), f"&#{byte};")
    for byte in range(256)
    if chr(byte) in "&<>\"'\\" or not 32 <= byte < 127
}


def encode(arguments: Sequence[str], *, after: str = "") -> str:
    """The escaped command line. It starts with `after`, which is already quoted for a client."""
    if len(arguments) > _MAX_WORDS:
        raise InputError(
            f"a BOINC client takes {_MAX_WORDS} arguments, not {len(arguments)}; "
            "use an @input template"
        )
    line = " ".join([after, *map(_quoted, arguments)]).lstrip(" ")
    return line.encode().decode("latin-1").translate(_ESCAPE_BYTE)


def _quoted(word: str) -> str:
    """Quotes a word for the client, which has no escapes and ends it at the next such mark."""
    if word and word.split() == [word] and word[0] not in "\"'":
        return word
    for mark in "\"'":
        if word and mark not in word:
            return f"{mark}{word}{mark}"
    if not word:  # it would take the closing mark for the start of the word
        raise InputError(
            "a BOINC client cannot be given an empty argument; a flag parameter leaves its word out"
        )
    raise InputError(
        f"a BOINC client cannot be given the argument {word!r}, with both kinds of quotation mark"
    )
