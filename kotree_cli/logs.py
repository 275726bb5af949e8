"""One line an event, on standard error."""

import logging
import sys
from contextlib import suppress


class _StandardError(logging.Handler):
    """Writes to whatever `sys.stderr` is now, since the progress bar replaces it for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        from specs.errors import printable

        # A log on a full disk must not stop the daemon.
        with suppress(OSError):
            print(printable(self.format(record)), file=sys.stderr, flush=True)


def start_logging() -> None:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        handlers=[_StandardError()],
    )
    for package in ("kotree", "generator", "boinc_bridge", "kotree_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
    # It warns whenever a tick outlasts the interval, which is harmless.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
