"""Running the kotree command, in this process or as a real one."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from kotree_cli import main
from tests.support.servers import wait_until

# Without its capabilities, root obeys file modes like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


class Finished(NamedTuple):
    code: int
    out: str
    err: str


def kotree(*arguments):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            return Finished(ended.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def kotree_json(*arguments):
    finished = kotree(*arguments, "--json")
    assert finished.code == 0, finished.err
    return json.loads(finished.out)


@contextmanager
def started(*arguments):
    """A real process, whose standard error is appended to ./log."""
    with open("log", "a") as log:
        command = [sys.executable, "-m", "kotree_cli", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def logged(text):
    return wait_until(lambda: text in Path("log").read_text())
