"""The number that a user's own pattern finds, within a time limit.

A pattern can take years over a short text, and `re` cannot be interrupted in a thread. So one
child process does the searching, for as long as kotree runs. The kernel ends it at the limit.
"""

import atexit
import marshal
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from generator.programs.outputs import Reading, UnreadableError, quoted
from generator.programs.quantities import NumberError, Quantity, quantity, quantity_at, worked_out
from generator.programs.units import Label, label_at, unit_at, unit_name

# CPU seconds, so that a busy computer sets no result aside.
TIME_LIMIT = 5.0
_CHILD = """
import collections, marshal, re, signal, sys
signal.signal(signal.SIGPROF, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
while sys.stdin.buffer.peek(1):
    pattern, text, first, limit = marshal.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_PROF, limit)
    matches = re.finditer(pattern, text, re.MULTILINE)
    match = next(matches, None) if first else (collections.deque(matches, 1) or [None])[0]
    signal.setitimer(signal.ITIMER_PROF, 0)
    marshal.dump(match.span() + match.span(1) if match else (), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""
_DIGITS_BEFORE = re.compile(r"(?:[0-9]\.?|[0-9.][eE][-+]?|(?<![\w-])[-\u2212]|(?<![\w.])\.)\Z")
_DIGITS_AFTER = re.compile(
    r"\.[0-9]|(?:\.|\([0-9]++\))?[eEdD][-+]?[0-9]| [eED][-+][0-9]|,[0-9]{3}(?![0-9])"
)


class _Searcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def spans(self, pattern: str, text: str, first: bool) -> tuple[int, ...]:
        """Where the match starts and ends, and then its first group. Empty if there is none."""
        request = marshal.dumps((pattern, text[:], first, TIME_LIMIT))
        with self._lock:
            for _ in range(2):  # something else may have ended the child since its last search
                try:
                    return self._ask(request)
                except (EOFError, BrokenPipeError):
                    status = self._stop()
                except BaseException:
                    self._stop()  # or its answer would pass for that of the next search
                    raise
                if status == -signal.SIGPROF:
                    raise UnreadableError(
                        f"the pattern took over {TIME_LIMIT:g} s; start it with a fixed text, "
                        "and put no repetition inside another"
                    )
        raise OSError(f"the process that searches for patterns ended with status {status}")

    def _ask(self, request: bytes) -> tuple[int, ...]:
        # In a session of its own, Ctrl-C does not reach it. It ends when its input does.
        self._child = self._child or subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(request)
        self._child.stdin.flush()
        return tuple(marshal.load(self._child.stdout))

    def _stop(self) -> int | None:
        child, self._child = self._child, None
        if not child:
            return None
        with suppress(BrokenPipeError), child:
            child.kill()
        return child.wait()


_SEARCHER = _Searcher()


def number_matching(
    text: str, pattern: str, first: bool, unit: str | None, *, integer: bool
) -> Reading:
    spans = _SEARCHER.spans(pattern, text, first)
    if not spans:
        raise UnreadableError("nothing matches the pattern")
    since, until, start, end = spans
    written = text[start:end].strip()
    if not written:
        raise UnreadableError(f"the first group is empty in {quoted(text[since:until])}")
    before, after = text[max(start - 40, 0) : start], text[end : end + 40]
    try:
        # What the pattern spells out around its group was left out on purpose.
        lacks_head = before[-1:].isdigit() or (start == since and _DIGITS_BEFORE.search(before))
        lacks_tail = after[:1].isdigit() or (end == until and _DIGITS_AFTER.match(after))
        if (lacks_head and text[start] in "0123456789.") or (
            lacks_tail and text[end - 1] in "0123456789."
        ):
            whole = re.split(r"\s", before)[-1] + written + re.split(r"\s", after)[0]
            raise NumberError(f"only a part of {quoted(whole)}; try (\\S+)")
        found = _quantity(written, label_at(text, start), after, unit, integer=integer)
    except NumberError as error:
        raise UnreadableError(f"the pattern finds {quoted(written)}, {error}") from None
    return Reading(found.value, found.unit, start, end, since)


def _quantity(
    written: str, label: Label, after: str, unit: str | None, *, integer: bool
) -> Quantity:
    """A unit counts, whether it is in the group or follows it."""
    if not unit and (value := worked_out(written)) is not None:
        return Quantity(value, "", 0)
    following = unit_at(after, 0) if written[-1].isdigit() else None
    if unit and following:
        digits = (
            quantity(written, None, label, integer=integer).value if ":" not in written else None
        )
        if digits is not None:
            return quantity_at(f"{digits!r}{after}", 0, unit, label)
    found = quantity(written, unit, label, integer=integer)
    return found._replace(unit=unit_name(following)) if following and not unit else found
