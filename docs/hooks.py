"""What MkDocs needs in order to show the pages as other Markdown viewers do."""


def on_page_content(html: str, **_: object) -> str:
    """A bar in a table's cell is escaped, and within code MkDocs would show the backslash."""
    return html.replace("\\|", "|")
