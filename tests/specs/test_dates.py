import time
from datetime import UTC, datetime

import numpy as np
import pytest

from specs import InputError
from specs.tables import parse_table, parse_time

EVENING = datetime(2026, 1, 31, 18, 30, tzinfo=UTC).timestamp()
MIDNIGHT, DAY = EVENING - 18.5 * 3600, 86400


def times(*cells, **options):
    text = "n\tt\n" + "".join(f"1\t{cell}\n" for cell in cells)
    return parse_table(text, "f", expect=["n", "t"]).times("t", **options).tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31T18:30:00Z",
        "2026/01/31 18:30",
        "2026-01-31 18:30:00,000",
        "2026-01-31 18:30:00 UTC",
        "2026-01-31 20:30 GMT+2",
        "2026-01-31 6:30 p.m.",
        "31/01/2026 18:30",
        "1/31/26 18:30",
        "01/31/2026 6:30 PM",
        "01/31/2026 1:30:00 PM EST",
        "31.01.2026, 18:30",
        "31-JAN-26 18:30:00.0",
        "Saturday, 31st January 2026 at 6:30pm",
        "Jan 31, 2026 18:30",
        "Jan 31,2026 18:30",
        "31stJan2026:18:30:00",
        "on Satur. 31st of January 2026 at 18:30",
        "Sat Jan 31 19:30:00 CET 2026",
        "Sun, 01 Feb 2026 00:00:00 +0530",
        "31/Jan/2026:10:30:00 -0800",
        "18:30 31 Jan 2026",
        "202601311830",
        "20260131183000",
        f"{EVENING:.0f}",
        f"{EVENING:.0f}000",
        f"{EVENING:.0f}000000",
        f"{EVENING:.0f}000000000",
    ],
)
def test_spellings(cell):
    assert times(cell) == [EVENING]


@pytest.mark.parametrize(
    "cells",
    [
        ("01/02/2026", "31/01/2026"),
        ("02/01/2026", "01/31/2026"),
        ("1.2.2026", "31.1.2026"),
        ("01.02.26", "31.01.26"),
        ("2026-02-01", "31 Jan 2026 12:00 AM"),
        ("20260201", "20260131"),
    ],
)
def test_the_whole_column_settles_the_order(cells):
    assert times(*cells) == [MIDNIGHT + DAY, MIDNIGHT]


def test_a_two_digit_year_does_not_depend_on_today():
    assert times("13.01.70") == [12 * DAY]


def test_a_missing_date_is_nan_only_if_allowed():
    np.testing.assert_equal(times("NA", "31 Jan 2026", allow_missing=True), [np.nan, MIDNIGHT])
    with pytest.raises(InputError, match="line 3, column t: it is empty"):
        times("31 Jan 2026", "")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/01/2026", "01/02/2026"), "line 3, .* could have its day or its month first"),
        (("31/01/2026", "01/31/2026"), "line 3, .* has its month first, but '31/01/2026' its day"),
        (("26/01/30", "26/01/31"), "could have its year first"),
        (("31/01/2026", "30/02/2026"), "line 3, .* is not a date"),
        (("2026-01-31 18:30 CST",), "write it as an offset"),
        (("2026-01-31", "now"), "'now' is not a date"),
        (("18:30:00",), "is not a date"),
        (("Jan 2026",), "is not a date"),
        (("Saturday 31 Jan",), "is not a date"),
        (("31 Januar 2026",), "is not a date"),
        (("2026-01-31 18 18:30",), "is not a date"),
        (("46053", "46056"), "day numbers"),
        (("1769884200000", "1769884200"), "line 3, .* larger unit"),
        (("1", "inf"), "'inf' is not a time"),
    ],
)
def test_what_could_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        times(*cells)


def test_a_single_time_is_local_unless_it_has_a_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-1")
        time.tzset()
        found = [parse_time(t) for t in ("31.01.2026 19:30", "31 Jan 2026 18:30 UTC")]
    time.tzset()
    assert found == [EVENING, EVENING]
