import gzip
import re
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast.wait.swf import parse_swf, read_swf
from specs import InputError

HEADER = "; Computer: Müller's\n; UnixStartTime: 1700000000\n; TimeZoneString: Asia/Tokyo\n;\n"
JOBS = """\
1 0 10 100 4 95.5 -1 4 600 -1 1 7 2 -1 1 -1 -1 -1
2 5 0 20 8 -1 -1 6 900 1024 0 8 2 -1 2 -1 -1 -1
3 7200 50 -1 -1 -1 -1 16 900 -1 5 7 2 -1 1 -1 -1 -1
"""
CLEAN = HEADER + JOBS
NAMES = "job submit wait run a b c d e f g h i j k l m n\n"
SAVED = {
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bom-crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": CLEAN.encode("latin-1"),
    "tabs": (HEADER + JOBS.replace(" ", "\t")).encode(),
    "commas": (HEADER + JOBS.replace(" ", ",")).encode(),
    "commas and spaces": (HEADER + JOBS.replace(" ", ", ")).encode(),
    "semicolons": (HEADER + JOBS.replace(" ", ";").replace(".", ",")).encode(),
    "named fields": (HEADER + NAMES + JOBS).encode(),
    "typeset minus": CLEAN.replace("-1", "\u22121").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "newest first": (HEADER + "".join(reversed(JOBS.splitlines(keepends=True)))).encode(),
    "more numbers": (HEADER + JOBS.replace("\n", " 7 1.500\n")).encode(),
    "more words": (HEADER + JOBS.replace("\n", " {" + "7," * 30 + "7} a:b\n")).encode(),
    "comments after": CLEAN.replace("-1\n", "-1 ; seen\n").encode(),
}


def test_an_old_logs_offset_is_not_passed_over_in_silence(caplog):
    parse_swf("; TimeZone: 32400\n" + CLEAN, "with both")
    assert caplog.messages == []
    old = CLEAN.replace("TimeZoneString: Asia/Tokyo", "TimeZone: 32400")
    assert [parse_swf(old, "old log").zone for _ in range(2)] == ["UTC", "UTC"]
    assert ["hours are in UTC" in message for message in caplog.messages] == [True]


def test_an_unknown_start_or_zone_is_as_none(caplog):
    log = parse_swf("; UnixStartTime: UNKNOWN\n; TimeZoneString: UNKNOWN\n" + JOBS, "log")
    assert (log.origin, log.zone, len(log), caplog.messages) == (None, "UTC", 3, [])
    assert parse_swf(CLEAN.replace("Asia/Tokyo", "../Mars"), "log").zone == "UTC"
    assert "'../Mars', is no known time zone, so hours are in UTC" in caplog.text


def test_times_become_moments_on_the_clusters_own_clock():
    jobs = parse_swf(CLEAN, "log").jobs
    assert jobs[["start", "end", "cores", "allocated"]].tolist() == [
        (10, 110, 4, 4),
        (5, 25, 6, 8),
        (7250, 7250, 16, -1),
    ]
    # 1700000000 is Wednesday, 07:13 in Tokyo.
    assert jobs[["weekday", "hour"]].tolist() == [(2, 7), (2, 7), (2, 9)]


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved(how):
    Path("log").write_bytes(SAVED[how])
    assert read_swf(Path("log")).jobs.tolist() == parse_swf(CLEAN, "log").jobs.tolist()


def line(number, submit, wait, run, status, cores=4):
    return f"{number} {submit} {wait} {run} 4 -1 -1 {cores} 60 -1 {status} 1 1 1 1 1 -1 -1\n"


def test_a_live_log_has_open_jobs_and_the_last_line_of_each_holds():
    text = line(1, 0, -1, -1, -1) + line(2, 3, -1, -1, -1) + line(1, 0, 20, -1, -1)
    log = parse_swf(text + "3 40 -1", "log", is_live=True)
    assert log.jobs[["start", "end"]].tolist() == [(20, np.inf), (np.inf, np.inf)]
    assert log.present(clock=1e9) == 21
    dated = parse_swf("; UnixStartTime: 1000\n" + text, "log")
    assert (dated.present(clock=1500), dated.present(clock=1e9)) == (500, 21)


def test_a_queue_whose_jobs_have_all_ended_is_idle():
    log = parse_swf(line(1, 0, 5, 100, 1) + line(2, 3, 102, 50, 1), "log", is_live=True)
    assert log.present(clock=1e9) == 156


def test_a_live_log_may_be_cut_anywhere_in_its_last_line():
    last = line(2, 3, -1, -1, -1)
    for length in range(len(last) - 1):
        assert len(parse_swf(line(1, 0, 5, 100, 1) + last[:length], "log", is_live=True)) == 1


def test_a_complaint_under_the_header_is_no_empty_queue():
    assert not len(parse_swf(HEADER + NAMES, "log", is_live=True))
    with pytest.raises(InputError, match="holds no job"):
        parse_swf(HEADER + "squeue: error: Unable to contact controller\n", "log", is_live=True)


def test_the_parts_of_a_job_and_jobs_with_no_recorded_wait_are_left_out():
    text = line(1, 0, 5, 100, 1) + line(1, 0, 5, 30, 2) + line(1, 50, 9, 70, 3)
    assert parse_swf(text + line(2, 60, -1, 10, 1), "log").jobs["end"].tolist() == [105]


def test_allocations_stand_in_only_if_no_job_has_a_request():
    silent = line(1, 0, 5, 10, 1, cores=-1)
    assert parse_swf(silent, "log").jobs["cores"].tolist() == [4]
    assert parse_swf(silent + line(2, 1, 5, 10, 1), "log").jobs["cores"].tolist() == [-1, 4]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "holds no job"),
        (HEADER, "holds no job"),
        ("time,watts\n1,2\n", "line 2: a job in the Standard Workload Format has 18 fields"),
        (JOBS + "4 9000 1\n", "line 4: a job in the Standard Workload Format has 18 fields"),
        (JOBS.replace("600", "N/A"), "line 1: 'N/A' is not a number"),
        (JOBS.replace("7200", "7,200"), "line 3: '7,200' may be thousands"),
        (JOBS.replace("7200", "7.200").replace(" ", ";"), "line 3: '7.200' may be thousands"),
        (JOBS.replace("7200", "-1"), "line 3: field 2 (submit) cannot be -1"),
        (JOBS.replace("900 1024", "nan 1024"), "line 2: field 9 (request_time) cannot be nan"),
        (JOBS.replace("7200", "7 200"), "line 3: a job in the Standard Workload Format has 18"),
        (JOBS.replace("600", "3 600"), "line 2: a job in the Standard Workload Format has 18"),
        ("".join(f"{n} {line(n + 1, 9 * n, 1, 1, 1)}" for n in range(4)), "remove the row numbers"),
        (CLEAN.replace("1700000000", "today"), "'today', is not Unix seconds"),
    ],
)
def test_errors_name_the_cause_and_the_place(text, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        parse_swf(text, "log")
