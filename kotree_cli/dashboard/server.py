"""Listening for browsers."""

import ipaddress
import logging
import os
import re
import socket
import threading

from waitress.server import create_server

from generator.store.reader import study_names
from kotree_cli.dashboard.site import create_site
from kotree_cli.signals import stop_on_signals
from specs import InputError

_NICENESS = 10
_log = logging.getLogger(__name__)


class SayOnce(logging.Filter):
    """Lets each warning through once. Two that differ only in their numbers count as one."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        kind = re.sub(r"\b[\d,.]+", "", record.getMessage())
        is_new = kind not in self._said
        self._said.add(kind)
        return is_new


def serve_until_stopped(address: str, host: str, port: int, host_names: list[str]) -> None:
    study_names(address, read_only=True)  # a wrong address is told now, not in a browser
    with _listen(host, port) as listener, stop_on_signals(unless_nohup=True) as stop:
        # Where it shares cores with the daemon, the daemon comes first.
        os.nice(_NICENESS)
        # It warns of every request that waits for a build.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        # Each build of a page loads the study's forecasts anew, and would repeat their warnings.
        for handler in logging.getLogger().handlers:
            handler.addFilter(SayOnce())
        site = create_site(address, [host, *host_names])
        server = create_server(site, sockets=[listener], max_request_body_size=1024)
        threading.Thread(target=server.run, daemon=True).start()
        bound, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(bound).is_loopback:
            _log.warning("there is no login: whoever can reach %s can read every study", bound)
        _log.info(
            "serving http://%s:%d/ until Ctrl-C", f"[{bound}]" if ":" in bound else bound, port
        )
        stop.wait()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {cause}; choose others with --host and --port"
        ) from error
