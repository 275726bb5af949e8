"""A page and its figures as files."""

from pathlib import Path

import vl_convert

from kotree_cli.output_files import writing, writing_bytes
from kotree_cli.pages.blocks import Figure, Page
from kotree_cli.pages.choices import filled
from kotree_cli.pages.document import plain, render_page
from kotree_cli.pages.labels import with_wrapped_titles
from kotree_cli.pages.theme import CONFIG, DOTS_PER_INCH
from specs import InputError

_WIDTH, _PLOT_WIDTH = 560, 460


def write_page(page: Page, path: Path) -> None:
    html = render_page(page)
    with writing(path) as file:
        file.write(html)


def export_figures(page: Page, directory: Path, image_format: str = "svg") -> list[Path]:
    """A file of `svg` or `png` for each figure, with its default choices."""
    paths = []
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for stem, figure in page.figures().items():
            paths.append(directory / f"{stem}.{image_format}")
            with writing_bytes(paths[-1]) as file:
                file.write(_image(figure, image_format))
    except OSError as error:
        raise InputError(f"cannot write figures in {directory}: {error.strerror}") from error
    return paths


def _image(figure: Figure, image_format: str) -> bytes:
    config = CONFIG | {"params": [{"name": "room", "value": _WIDTH}]}
    chart = with_wrapped_titles(filled(figure.chart, figure.choices), _PLOT_WIDTH, figure.height)
    chart = plain(chart | {"width": _WIDTH, "config": config})
    if image_format == "png":
        return vl_convert.vegalite_to_png(chart, ppi=DOTS_PER_INCH, allowed_base_urls=[])
    return vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]).encode()
