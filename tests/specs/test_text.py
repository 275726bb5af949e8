import codecs
import time

import pytest

from specs import InputError
from specs.files import as_text
from specs.text import decode

LATIN = [
    "",
    "1",
    "µ=1",
    "µ=12",
    "25°C",
    "Müller",
    "a „Maß“ 5 €",
    "«\u00a0café\u00a0»",
    "a+b-c ~{ x ~}\n",
    "\x1b[1;31me=1\x1b[0m é",
    "\b\b50%\a\x01",
    '<?xml version="1.0" encoding="koi8-r"?>é',
    "e=1.5\n" * 50_000 + "Müller\n",
]
WIDER = ["e ΔE = 1.5", "e 能量=1.5 🚀", "e ┌─┬─┐\n│█│░│"]
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_with_and_without_a_mark(encoding):
    for text in LATIN + WIDER:
        assert decode(text.encode(encoding)) == decode(f"\ufeff{text}".encode(encoding)) == text
    assert decode("\ufeff能量".encode(encoding)) == "能量"


def test_windows_latin_1():
    for text in LATIN:
        assert decode(text.encode("cp1252")) == text
    assert decode(codecs.BOM_UTF8 + b"\xb5=1") == "µ=1"
    assert decode(b"\x81 \xb5=1") == "\ufffd µ=1"


def test_a_stray_byte_does_not_change_how_other_lines_are_read():
    assert decode(b"h\xf4te\r\n" + "ΔE = 1.5\rMüller\n".encode() + b"\xe9") == (
        "hôte\nΔE = 1.5\nMüller\né"
    )


def test_millions_of_stray_bytes_take_little_time():
    start = time.process_time()
    assert decode(b"\xff\n" * 20_000_000) == "ÿ\n" * 20_000_000
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        b"\0\0\0 ftypisom\0\0\2\0",
        bytes(160) + b"a,b\n1,2\n",
        "ΔE,b\n1,2\n".encode("utf-16-le"),
    ],
)
def test_what_is_not_known_to_be_text_is_refused(data):
    with pytest.raises(InputError, match=r"f is not a text file .* as UTF-8"):
        as_text(data, "f")
