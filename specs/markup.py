"""XML as BOINC writes it: with or without a root element, and with no entities of its own."""

import re

from lxml import etree

from specs import limits
from specs.errors import InputError

_DECLARATION = re.compile(r"\A\ufeff?(\s*)<\?xml[^>]*\?>")


def xml_parser(*, recover: bool = False) -> etree.XMLParser:
    """A parser that resolves no entities, and keeps libxml2's limits, such as 256 levels."""
    return etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_blank_text=True,
        recover=recover,
    )


def refuse_doctype(text: str, source: str) -> None:
    if found := re.search("<!(?:DOCTYPE|ENTITY)", text, re.IGNORECASE):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{source} has a DOCTYPE or an entity on line {line}; remove it")


def parse_xml(text: str, source: str) -> etree._Element:
    """The text's elements, under a root of ours."""
    if len(text) > limits.XML_BYTES:
        raise limits.too_large(source, limits.XML_BYTES)
    body = _DECLARATION.sub(r"\1", text)
    parser = xml_parser()
    try:
        return etree.fromstring(f"<_>{body}</_>".encode(errors="replace"), parser)
    except etree.XMLSyntaxError:
        refuse_doctype(text, source)
        # libxml2's own message quotes the text, which in config.xml may be a password.
        first = parser.error_log.filter_from_errors()[0]
        cause = first.type_name.removeprefix("ERR_").replace("_", " ").lower()
        if "depth" in first.message:
            cause = "elements nested more than 256 deep"
        raise InputError(
            f"{source} is not well-formed XML: {cause} on line {first.line}; "
            "close every element, and write & as &amp; and < as &lt;"
        ) from None
