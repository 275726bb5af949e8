"""The event loop, and the other compiled functions that Python calls.

Only a host's own events change that host, so the heap needs one entry a host, and each step
replaces the top.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from emulator.client import pass_time, step
from emulator.scheduler import empty_slot, feed
from emulator.state import FEEDER_SLOTS, HEADROOM, NONE, Table, World, kernel
from emulator.transitioner import add_copies, give_up, release
from kotree.compiling import cached_njit, compiled_helper

_INLINED = ("state", "transitioner", "scheduler", "tasks", "client")


@kernel
def _replace_top(heap: Table, time: float) -> None:
    """Ties go to the lower host, so that a run repeats exactly."""
    host = heap[0].host
    position = np.int64(0)
    while 2 * position + 1 < len(heap):
        child = 2 * position + 1
        if child + 1 < len(heap):
            left, right = heap[child], heap[child + 1]
            child += (right.time < left.time) | (
                (right.time == left.time) & (right.host < left.host)
            )
        if time < heap[child].time or (time == heap[child].time and host < heap[child].host):
            break
        heap[position] = heap[child]
        position = child
    heap[position].time, heap[position].host = time, host


def _compile(sources: int) -> tuple[Any, ...]:
    """Numba's cache follows no imports, but it does follow the values in a closure.

    So each of these names `sources`, a checksum of the files whose functions it inlines.
    """

    @compiled_helper
    def run(w: World, until: float) -> bool:
        """Runs to `until`, or returns False early because an array is nearly full."""
        _ = sources
        server = w.server[0]
        while w.heap[0].time <= until:
            if min(len(w.log) - server.logged, server.free_copies) < HEADROOM:
                return False
            server.now = w.heap[0].time
            _replace_top(w.heap, step(w, w.heap[0].host))
        server.now = until
        if server.feeder_pause:
            feed(w)
        return True

    @cached_njit()
    def create(w: World, rows: Table, units: Table) -> None:
        """Writes new units into these rows, and queues their copies."""
        _ = sources
        server = w.server[0]
        for position, row in enumerate(rows):
            w.units[row] = units[position]
            unit = w.units[row]
            unit.target, unit.serial, unit.host, unit.build = unit.quorum, server.serial, NONE, NONE
            server.serial += 1
            add_copies(w, row, unit.quorum)

    @cached_njit()
    def cancel(w: World, rows: Table) -> None:
        """The log must have room for an entry a row."""
        _ = sources
        for row in rows:
            give_up(w, row)
        # A real feeder's slots keep cancelled copies until the scheduler tries to send them.
        for slot in range(0 if w.server[0].feeder_pause else FEEDER_SLOTS):
            row = w.slots[slot]
            if row != NONE and w.units[row].unsent == 0:
                empty_slot(w, slot)
                release(w, row)

    @cached_njit()
    def cpu_on_hosts(w: World, owner: int) -> tuple[float, float]:
        """An owner's CPU seconds not yet reported: on copies still in time, and on overdue ones."""
        _ = sources
        spent = np.zeros(2)
        for index, host in enumerate(w.hosts):
            pass_time(w, index)
            cpu, gpu = w.processors[index, 0], w.processors[index, 1]
            lists = (cpu.running, gpu.running, cpu.waiting, gpu.waiting, host.finished)
            for position, first in enumerate(lists):
                row = first
                while row != NONE:
                    copy = w.copies[row]
                    left = (copy.ends - host.on_clock, copy.left, 0.0)[position // 2]
                    if copy.owner == owner:
                        spent[int(copy.timed_out)] += (copy.seconds - left) * copy.cpu
                    row = copy.next
        return spent[0], spent[1]

    return run, create, cancel, cpu_on_hosts


run, create, cancel, cpu_on_hosts = _compile(
    zlib.crc32(b"".join(Path(__file__).with_stem(name).read_bytes() for name in _INLINED))
)
