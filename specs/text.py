"""Text and numbers, however they were saved."""

import codecs

# Includes Fortran's 1.0D+03.
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?"
_FORTRAN_EXPONENT = str.maketrans("dD", "ee")
_AS_TYPED = str.maketrans(
    "\u201c\u201d\u201e\u2018\u2019\u2212\u2013\u00a0\u202f\u200b\ufeff", '"""\'\'--    '
)
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def to_float(text: str) -> float:
    return float(text.translate(_FORTRAN_EXPONENT))


def as_typed(text: str) -> str:
    """Undoes a word processor's quotes, dashes and spaces, one character for one."""
    return text.translate(_AS_TYPED)


def decode(data: bytes) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16, UTF-32 or Windows' Latin-1."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Mostly-ASCII UTF-16 without a mark has a zero in every other byte.
    head = data[:200]
    if head[1::2].count(0) > len(head) / 3:
        return "utf-16-le"
    if head[0::2].count(0) > len(head) / 3:
        return "utf-16-be"
    return "utf-8-sig"
