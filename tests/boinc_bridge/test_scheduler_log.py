import math
import os
from contextlib import closing
from datetime import UTC
from pathlib import Path

import pytest

from boinc_bridge.scheduler_log import RequestParser, in_flops
from boinc_bridge.tail import Tail

LOG = Path("scheduler.log")


def request(jobs=1, start="2026-12-25 06:01:01", end=None, between=()):
    lines = [
        f"{start}.9441 [PID=7    ]   Request: [USER#1] [HOST#1]",
        *(f"{start}.9450 [PID=7    ]    [send] {message}" for message in between),
        f"{end or start}.9466 [PID=7    ]    Sending reply to [HOST#1]: {jobs} results, delay",
    ]
    return "\n".join(lines) + "\n"


def parse(text):
    return in_flops(RequestParser(UTC).parse(text.split("\n")), 1e9)


@pytest.fixture
def jobs_after():
    """Appends to the log, and gives the job counts of the requests that are new."""
    parser = RequestParser(UTC)
    with closing(Tail(LOG, backlog=2**30)) as tail:

        def follow(*pieces):
            for piece in pieces:
                with LOG.open("ab") as file:
                    file.write(piece if isinstance(piece, bytes) else piece.encode())
            return [request.count for request in parser.parse(tail.read())]

        yield follow


def test_a_request_that_spans_a_rename(jobs_after):
    first, second = request(2).splitlines(keepends=True)
    assert jobs_after(request(1), first) == [1]
    LOG.rename("old")
    assert jobs_after() == []
    assert jobs_after(second, request(3)) == [2, 3]


def test_copy_and_truncate(jobs_after):
    assert jobs_after(request(1)) == [1]
    LOG.write_text(request(2, "2026-12-25 06:01:02"))  # as long as it was
    assert jobs_after() == [2]
    # A writer that does not append keeps its place, and leaves a hole of zeros.
    LOG.write_bytes(bytes(500))
    assert jobs_after(request(3)) == [3]


def test_a_deleted_log_is_read_to_its_end_and_let_go(jobs_after):
    assert jobs_after(request(1)) == [1]
    with LOG.open("a") as file:
        file.write(request(2))
    LOG.unlink()
    descriptors = len(os.listdir("/proc/self/fd"))
    assert jobs_after() == [2]
    assert len(os.listdir("/proc/self/fd")) == descriptors - 1
    os.mkfifo(LOG)
    assert jobs_after() == []
    LOG.unlink()
    assert jobs_after(request(3)) == [3]


def test_huge_lines_binary_junk_and_other_line_ends(jobs_after):
    assert jobs_after(b"x" * 2**22) == []
    assert jobs_after(b"x" * 2**22, request(1), bytes(range(256)), request(2)) == [1, 2]
    assert jobs_after(request(3).replace("\n", "\r\n"), request(4).replace("\n", "\r")) == [3, 4]
    assert jobs_after("\ufeff", request(5).replace(" ", "\u00a0 ")) == [5]


def test_the_clock_may_step_back():
    log = request(1, "2026-10-25 02:59:59", "2026-10-25 02:00:00") + request(
        2, "2026-10-25 02:00:59"
    )
    first, second = parse(log).times
    assert first - second == 3540


@pytest.mark.parametrize(
    "absurd",
    [
        request(start="0001-01-01 00:00:00"),
        request(start="9999-12-31 23:59:59"),
        request(start="2026-02-30 25:61:61"),
        request(start="2096-12-25 06:01:01", end="2026-12-25 06:01:01"),
        request(jobs="9" * 400),
        request(jobs="\u0663"),
        request(jobs=-1),
    ],
    ids=range(7),
)
def test_a_request_with_an_absurd_date_or_count_is_passed_over(absurd):
    assert parse(request(1) + absurd + request(2)).assigned_jobs.tolist() == [1, 2]


@pytest.mark.parametrize("absurd", ["9" * 400, "inf", "nan", "-5.00", "1e308", "0,5"], ids=range(6))
def test_an_absurd_size_is_unknown(absurd):
    asked = parse(request(between=[f"CPU: req {absurd} sec, 1.00 instances"]))
    assert math.isnan(asked.requested_flops[0])
    lines = [
        "CPU: req 10.00 sec, 1.00 instances",
        f"on_frac 1.0 active_frac {absurd}",
        f"Sending app_version sweep 1 100 ; projected {absurd} GFLOPS",
        "Sending app_version sweep 1 100 ; projected 0.00 GFLOPS",
        f"[HOST#1] sending [RESULT#8 b] (est. dur. {absurd}s",
    ]
    sized = parse(request(between=lines))
    assert (sized.requested_flops[0], math.isnan(sized.assigned_flops[0])) == (1e10, True)
