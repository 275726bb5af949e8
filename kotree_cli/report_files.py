"""Where a command puts its report and its figures."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from kotree_cli.flags import ImageFormat
from kotree_cli.output_files import check_outputs
from kotree_cli.text import counted
from specs import InputError

if TYPE_CHECKING:
    from kotree_cli.pages import Page


@dataclass(frozen=True)
class ReportFiles:
    html: Path | None
    figures: Path | None
    image_format: ImageFormat | None

    def prepare(self, others: Iterable[Path | None]) -> None:
        """Checks that the files can be written, and are none of the command's `others`."""
        if folder := self.figures:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                reason = "it is a file" if folder.is_file() else error.strerror
                raise InputError(f"cannot write figures in {folder}: {reason}") from error
            if not os.access(folder, os.W_OK):
                raise InputError(f"cannot write figures in {folder}: it is read-only")
        check_outputs([self.html], others)

    def write(self, page: "Page", *, say_on: TextIO | None = None) -> list[Path]:
        """Writes the files, names them on `say_on` or standard error, and returns the images."""
        from kotree_cli.pages import export_figures, write_page

        images, stream = [], say_on or sys.stderr
        if self.figures:
            images = export_figures(page, self.figures, self.image_format or ImageFormat.SVG)
            written = counted(len(images), "figure")
            print(f"Wrote {written} in {self.figures.absolute()}", file=stream)
        if self.html:
            write_page(page, self.html)
            print(f"Wrote the report {self.html.absolute()}", file=stream)
        return images
