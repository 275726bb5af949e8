"""`report` and `predict` on a million results against ten thousand, and a tick under viewers.

It runs each whole command three times at each size, on the study of benchmarks.history. Most of a
report's file is the plotting library. The dashboard's viewers share their cores with the loop.
"""

import argparse
import logging
import resource
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.history import SPEC, TICK, fill, start
from generator.store.writer import StudyWriter

KOTREE = [sys.executable, "-m", "kotree_cli"]
SMALL, REPEATS, VIEWERS, SPELL = 10_000, 3, 10, 15


def timed(name: str, path: Path) -> tuple[float, float]:
    """The whole command's wall and CPU seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    setting = [f"{parameter}=1" for parameter in SPEC.space.names]
    rest = ["--out", str(path.with_suffix(".html"))] if name == "report" else setting
    command = [*KOTREE, name, "--db", str(path), *rest]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2])


def compare(name: str, small: Path, large: Path) -> None:
    """In turns, so that both meet the same load on the machine."""
    seconds = np.median([[timed(name, small), timed(name, large)] for _ in range(REPEATS)], axis=0)
    for path, (wall, cpu) in zip((small, large), seconds, strict=True):
        print(f"{name} on {path.name}: {wall:.1f} s, of which {cpu:.1f} s of CPU")
    wall, cpu = seconds[1] / seconds[0]
    print(f"the larger takes {wall:.2f} times as long, and {cpu:.2f} times the CPU", flush=True)


def view(url: str, watching: threading.Event, done: threading.Event) -> None:
    while not done.wait(2):
        if watching.is_set():
            with urllib.request.urlopen(url) as response:
                response.read()


def watched_ticks(path: Path) -> None:
    """Spells with viewers and without take turns. A tick comes every half second."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/study?name={SPEC.application}&content"
    watching, done, seconds = threading.Event(), threading.Event(), ([], [])
    with ExitStack() as stack:
        loop = start(stack.enter_context(StudyWriter.claim(str(path), SPEC)), TICK)
        server = subprocess.Popen([*KOTREE, "serve", "--db", str(path), "--port", str(port)])
        stack.enter_context(server)
        stack.callback(server.terminate)
        for _ in range(VIEWERS):
            viewer = threading.Thread(target=view, args=(url, watching, done))
            viewer.start()
            stack.callback(viewer.join)
        stack.callback(done.set)
        for spell in range(6):
            (watching.set if spell % 2 else watching.clear)()
            until = time.monotonic() + SPELL
            while (started := time.monotonic()) < until:
                loop.tick()
                seconds[spell % 2].append(time.monotonic() - started)
                time.sleep(0.5)
    alone, watched = (1000 * np.median(each) for each in seconds)
    print(f"a tick of {TICK} jobs: {alone:.0f} ms, and {watched:.0f} ms with {VIEWERS} viewers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for two SQLite files and their reports")
    parser.add_argument("--results", type=int, default=1_000_000)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.directory.mkdir(parents=True, exist_ok=True)
    small, large = (arguments.directory / name for name in ("small.db", "large.db"))
    fill(str(small), SMALL)
    fill(str(large), arguments.results)
    for name in ("predict", "report"):
        compare(name, small, large)
    for page in (path.with_suffix(".html") for path in (small, large)):
        print(f"{page.name}: {page.stat().st_size / 1e6:.2f} MB", flush=True)
    watched_ticks(large)


if __name__ == "__main__":
    main()
