"""Changing an XML file in a few places, and leaving every other byte as its author wrote it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat
from xml.sax.saxutils import escape

from specs import InputError

_START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")


@dataclass
class Element:
    """Its offsets are in bytes, and hold until the document is next changed."""

    tag: str
    start: int
    content_start: int
    content_end: int
    text: str = ""
    children: list["Element"] = field(default_factory=list)
    is_bare: bool = False  # written as <tag/>

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def text_of(self, tag: str) -> str:
        return "".join(child.text.strip() for child in self.all(tag)[-1:])


class Document:
    """A file whose root is <boinc>. lxml would write it anew, so expat finds the places."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.content = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if b"\0" in self.content:
            raise InputError(f"{path} holds a zero byte, as UTF-16 does; save it as UTF-8")
        self._newline = next(iter(re.findall(rb"\r\n|\r|\n", self.content)), b"\n")
        self.root = self._parse()
        if self.root.tag != "boinc":
            raise InputError(f"{path} starts with <{self.root.tag}>, and not with <boinc>")

    def section(self, tag: str) -> Element:
        """The root's first child of that name, which is made if there is none."""
        if not self.root.all(tag):
            self.append(self.root, f"<{tag}>\n</{tag}>")
        return self.root.all(tag)[0]

    def set_text(self, element: Element, text: str) -> None:
        self._replace(element, element.content_start, _encoded(escape(text)))

    def append(self, parent: Element, xml: str) -> None:
        """Adds a last child. `xml` is indented by fours, and gets the document's own indent."""
        first = self.root.children[0] if self.root.children else self.root
        step = self._indent(first).removeprefix(self._indent(self.root))
        own = self._indent(parent)
        indent = self._indent(parent.children[-1]) if parent.children else own + step
        lines = _encoded(xml).replace(b"\n    ", b"\n" + step).split(b"\n")
        added = b"".join(self._newline + indent + line for line in lines)
        content = self.content[parent.content_start : parent.content_end]
        kept = content.rstrip()
        closing = content[len(kept) :] or self._newline + own
        self._replace(parent, parent.content_start + len(kept), added + closing)

    def _replace(self, element: Element, start: int, new: bytes) -> None:
        """From `start` to the end of the element's content."""
        before, after = self.content[:start], self.content[element.content_end :]
        if element.is_bare:
            before, new = before[:-2].rstrip() + b">", new + f"</{element.tag}>".encode()
        self.content = before + new + after
        self.root = self._parse()

    def _indent(self, element: Element) -> bytes:
        before = self.content[: element.start]
        text = before.rstrip(b" \t")
        return before[len(text) :] if text.endswith((b"\n", b"\r")) else b""

    def _parse(self) -> Element:
        parser, path = expat.ParserCreate(), [Element("", 0, 0, 0)]

        def opened(name: str, _: object) -> None:
            tag = _START_TAG.match(self.content, parser.CurrentByteIndex)
            assert tag
            element = Element(name, *tag.span(), tag.end(), is_bare=tag[0].endswith(b"/>"))
            path[-1].children.append(element)
            path.append(element)

        def closed(_: str) -> None:
            if not (element := path.pop()).is_bare:
                element.content_end = parser.CurrentByteIndex

        def add_text(text: str) -> None:
            path[-1].text += text

        def refuse_doctype(*_: object) -> None:
            line = parser.CurrentLineNumber
            raise InputError(f"{self.path} has a DOCTYPE on line {line}; remove it")

        parser.StartElementHandler, parser.EndElementHandler = opened, closed
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = add_text, refuse_doctype
        try:
            parser.Parse(self.content, True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InputError(f"{self.path} is not XML that BOINC can read: {error}") from None
        return path[0].children[0]


def _encoded(text: str) -> bytes:
    """ASCII suits whichever encoding the document has."""
    return text.encode("ascii", "xmlcharrefreplace")
