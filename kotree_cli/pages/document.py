"""A page as HTML, with its style and scripts inside it."""

import base64
import hashlib
import math
import struct
import zlib
from functools import cache
from importlib import resources
from numbers import Integral, Real
from typing import Any

import jinja2
import vl_convert
from markupsafe import Markup

from kotree_cli.pages.blocks import Figure, Page, Table
from kotree_cli.pages.choices import Choice
from kotree_cli.pages.labels import shortened, with_wrapped_titles
from kotree_cli.pages.theme import CONFIG, DOTS_PER_INCH, dark_chart_style
from specs.errors import printable

_OPTION_LETTERS, _LONG_WORD = 40, 16
# The least width of a plot in pixels, on any screen, for each number of columns in a gallery.
_NARROWEST_PLOTS = {1: 240, 2: 240, 3: 200, 6: 90}
_INCH = 0.0254  # metres


def render_page(
    page: Page,
    *,
    home: str | None = None,
    refresh_from: str | None = None,
    is_late: bool = False,
) -> str:
    """The whole HTML file, with a link to `home` if that is given.

    A live page keeps fetching `render_content` from `refresh_from`. One that `is_late` says that it
    is not live, until a fetch shows otherwise.
    """
    return _template("page.html").render(
        page=page,
        content=Markup(render_content(page)),
        home=home,
        refresh_from=refresh_from,
        is_late=is_late,
        policy=content_policy(live=refresh_from is not None),
        style=Markup(_style()),
        scripts=[Markup(script) for script in _scripts()],
        config={
            "theme": CONFIG,
            "pngScale": DOTS_PER_INCH / 72,
            "pngResolution": _png_resolution(),
        },
    )


def render_content(page: Page) -> str:
    """The part of a page that changes."""
    stems = {id(figure): stem for stem, figure in page.figures().items()}
    return _template("content.html").render(page=page, stem=lambda figure: stems[id(figure)])


@cache
def content_policy(*, live: bool) -> str:
    """The Content-Security-Policy: only our scripts run, and only a live page asks its server."""
    scripts = " ".join(map(_hash, _scripts()))
    return (
        f"default-src 'none'; script-src {scripts}; style-src {_hash(_style())}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + live * "; connect-src 'self'"


def plain(part: Any) -> Any:
    """A copy with no control characters, which SVG cannot hold, and no NaN, which JSON cannot."""
    if isinstance(part, dict):
        return {key: plain(item) for key, item in part.items()}
    if isinstance(part, list | tuple):
        return [plain(item) for item in part]
    if isinstance(part, float) and not math.isfinite(part):
        return None
    return printable(part) if type(part) is str else part


def _definition(figure: Figure, columns: int) -> Any:
    options = {
        choice.name: [dict(slots) for _, slots in choice.options] for choice in figure.choices
    }
    size = _NARROWEST_PLOTS[columns], figure.height
    options = {name: with_wrapped_titles(own, *size) for name, own in options.items()}
    return plain({"chart": with_wrapped_titles(figure.chart, *size), "options": options})


def _option_labels(choice: Choice) -> list[str]:
    return shortened([label for label, _ in choice.options], _OPTION_LETTERS)


def _has_long_word(value: object) -> bool:
    """Whether a cell must be free to break anywhere, or it would be too wide for a phone."""
    text = getattr(value, "text", value)
    return isinstance(text, str) and any(len(word) > _LONG_WORD for word in text.split())


def _png_resolution() -> list[int]:
    """The bytes of a PNG's pHYs chunk, which a browser leaves out of what it draws."""
    per_metre = round(DOTS_PER_INCH / _INCH)
    chunk = b"pHYs" + struct.pack(">IIB", per_metre, per_metre, 1)
    return list(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))


def shown_cell(value: object) -> object:
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:,.6g}" if math.isfinite(value) else ""
    return "" if value is None else value


def _numeric_columns(table: Table) -> list[bool]:
    return [
        any(isinstance(row[column], Real) for row in table.rows)
        for column in range(len(table.columns))
    ]


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "definition": _definition,
        "cell": shown_cell,
        "numeric": _numeric_columns,
        "option_labels": _option_labels,
        "kind": lambda block: type(block).__name__,
    }
    environment.tests["long"] = _has_long_word
    return environment.get_template(name)


@cache
def _scripts() -> tuple[str, ...]:
    ours = map(_asset, ("figures.js", "patch.js", "live.js"))
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"), *ours


def _style() -> str:
    return _asset("page.css") + dark_chart_style()


def _asset(name: str) -> str:
    return (resources.files("kotree_cli.pages") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
