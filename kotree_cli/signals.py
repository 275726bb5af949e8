"""Stopping between ticks, and not in the middle of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signals(*, unless_nohup: bool = False) -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM and SIGHUP set the event."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        # The interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if not unless_nohup or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
