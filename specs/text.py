"""Text and numbers, however they were saved.

The validator imports this without site-packages, so it uses only the standard library.
"""

import codecs
import json

# Includes Fortran's 1.0D+03.
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?"
_FORTRAN_EXPONENT = str.maketrans("dD", "ee")
_AS_TYPED = str.maketrans(
    "\u201c\u201d\u201e\u2018\u2019\u2212\u2013\u00a0\u202f\u200b\ufeff", '"""\'\'--    '
)


def to_float(text: str) -> float:
    return float(text.translate(_FORTRAN_EXPONENT))


def as_typed(text: str) -> str:
    """Undoes a word processor's quotes, dashes and spaces, one character for one."""
    return text.translate(_AS_TYPED)


def decode(data: bytes) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16, UTF-32 or Windows' Latin-1."""
    text = data.decode(json.detect_encoding(data), "kotree.cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _rest_of_line_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """The codecs error handler for a byte that is not Unicode. Other lines are not affected."""
    assert isinstance(error, UnicodeDecodeError)
    data = error.object
    # The stride keeps a huge file to 100,000 calls.
    end = data.find(b"\n", error.end + len(data) // 100_000)
    end = len(data) if end < 0 else end
    return data[error.start : end].decode("cp1252", "replace"), end


codecs.register_error("kotree.cp1252", _rest_of_line_as_cp1252)
