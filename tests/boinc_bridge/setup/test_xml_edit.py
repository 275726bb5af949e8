from pathlib import Path

import pytest

from boinc_bridge.setup.xml_edit import Document
from specs import InputError

ENTRY = "<d>\n    <c>é</c>\n</d>"


def document(content):
    Path("c.xml").write_bytes(content)
    return Document(Path("c.xml"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            b"<boinc>\r\n\t<s>\r\n\t\t<a/> <!-- </s> -->\r\n\r\n\t</s>\r\n</boinc>",
            b"<boinc>\r\n\t<s>\r\n\t\t<a/> <!-- </s> -->\r\n\t\t<d>\r\n\t\t\t<c>&#233;</c>\r\n"
            b"\t\t</d>\r\n\r\n\t</s>\r\n</boinc>",
        ),
        (
            b"\xef\xbb\xbf<boinc>\n  <s a='>' />\n</boinc>\n",
            b"\xef\xbb\xbf<boinc>\n  <s a='>'>\n    <d>\n      <c>&#233;</c>\n    </d>\n  </s>\n"
            b"</boinc>\n",
        ),
        (
            b'<?xml version="1.0" encoding="latin-1"?>\n<boinc>\n <t>\xe9</t>\n</boinc>',
            b'<?xml version="1.0" encoding="latin-1"?>\n<boinc>\n <t>\xe9</t>\n <s>\n  <d>\n'
            b"   <c>&#233;</c>\n  </d>\n </s>\n</boinc>",
        ),
    ],
)
def test_a_new_element_takes_the_files_style_and_all_else_stays(before, after):
    edited = document(before)
    edited.append(edited.section("s"), ENTRY)
    assert edited.content == after
    assert edited.section("s").all("d")[0].text_of("c") == "é"


def test_text_stays_text():
    edited = document("<boinc><!-- é --><a>0</a><b/></boinc>".encode())
    for tag in "ab":
        edited.set_text(edited.section(tag), "<&")
    assert edited.content.decode() == "<boinc><!-- é --><a>&lt;&amp;</a><b>&lt;&amp;</b></boinc>"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<boinc>\n<a></boinc>", "line 2"),
        ("<boinc/>".encode("utf-16"), "save it as UTF-8"),
        (b"<!DOCTYPE boinc><boinc/>", "DOCTYPE on line 1"),
        (b"<config/>", "not with <boinc>"),
    ],
)
def test_what_boinc_cannot_read_is_refused(content, words):
    with pytest.raises(InputError, match=words):
        document(content)
