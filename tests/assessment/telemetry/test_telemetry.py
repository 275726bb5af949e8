import numpy as np
import pytest

from assessment.telemetry.reader import read_telemetry
from specs import InputError
from specs.tables import parse_table
from tests.support.telemetry import START, table_of


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("timestamp", [START, START + 30, START + 60], START),
        ("Time", [1000 * START, 1000 * (START + 30), 1000 * (START + 60)], START),
        ("date", ["2023-11-14 22:13:20", "2023-11-14 22:13:50", "2023-11-14 22:14:20"], START),
        ("t", [0, 30, 60], 0),
        ("timestamp", [30_000, 60_000, 90_000], 30),
        ("time_ms", [500, 30_500, 60_500], 0.5),
        ("Time (ms)", [1000 * START, 1000 * (START + 30), 1000 * (START + 60)], START),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_times_become_seconds_in_order(name, cells, first, order):
    telemetry = read_telemetry(table_of(**{"watts": [1, 2, 3][::order], name: cells[::order]}))
    assert telemetry.times.tolist() == [first, first + 30, first + 60]
    assert telemetry.step == 30
    assert telemetry.column("watts").tolist() == [1, 2, 3]


def test_a_name_a_unit_or_a_known_step_settles_what_a_counter_counts():
    thousands, hundreds = [0, 2000, 4000], [0, 500, 1000]
    assert read_telemetry(table_of(time_s=thousands, w=thousands)).step == 2000
    assert read_telemetry(table_of(time=thousands, w=thousands), unit="s").step == 2000
    assert read_telemetry(table_of(time=hundreds, w=hundreds)).step == 500
    assert read_telemetry(table_of(time=hundreds, w=hundreds), unit="ms").step == 0.5
    late = table_of(time=[2_000_000_000, 2_000_030_000], w=[1, 2])
    assert read_telemetry(late, step=30).times.tolist() == [2_000_000, 2_000_030]


def test_repeats_are_averaged_and_rows_with_no_time_dropped():
    telemetry = read_telemetry(table_of(time=[0, 10, 10, "", 20, 20], w=[1, 2, 4, 9, "NA", ""]))
    np.testing.assert_array_equal(telemetry.column("w"), [1, 3, np.nan])


def test_jitter_is_no_gap_but_a_missed_row_is():
    telemetry = read_telemetry(table_of(time=[0, 10, 21, 30, 50, 60, 70], w=range(7)))
    assert np.flatnonzero(~telemetry.follows()).tolist() == [0, 4]


def test_a_database_export():
    text = (
        "name\ttimestamp\tpower\nb\t2025-10-20 14:00:00.000\t50.5\nb\t2025-10-20 13:00:00.000\t49\n"
        "\n(2 rows affected)\n\n\nCompletion time: 2025-10-20T15:47:02.0811460-04:00\n"
    )
    telemetry = read_telemetry(parse_table(text, "t.tsv"))
    assert telemetry.numeric_columns() == ["power"]
    assert (telemetry.step, telemetry.column("power").tolist()) == (3600, [49, 50.5])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1], "b": [2]}, r"--time which column holds the time \(a, b\)"),
        ({"date": ["2026-01-31"], "time": [1830]}, "join them in one column"),
        ({"time": [1, "soon"], "w": [1, 2]}, "line 3, column time"),
    ],
)
def test_unclear_times_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read_telemetry(table_of(**columns))


@pytest.mark.parametrize("known", [{"step": 30}, {"unit": "s"}], ids=["step", "unit"])
def test_seconds_of_a_known_kind_are_not_taken_for_day_numbers(known):
    table = table_of(t=[45_000, 45_030, 45_060], watts=[1, 2, 3])
    assert read_telemetry(table, **known).times.tolist() == [45_000, 45_030, 45_060]
    with pytest.raises(InputError, match="day numbers"):
        read_telemetry(table)
