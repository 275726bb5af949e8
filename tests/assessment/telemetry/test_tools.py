"""Tables as nvidia-smi, sadf, Grafana and ipmitool write them."""

import re

import numpy as np
import pytest

from assessment.characterize import characterize
from assessment.forecast.series.task import Task
from assessment.telemetry.columns import read_columns, read_inputs, read_numbers
from assessment.telemetry.quantities import units_in
from assessment.telemetry.reader import read_telemetry, usual_target
from specs import InputError
from specs.tables import parse_table
from tests.support.telemetry import table_of

NVIDIA = """\
timestamp, index, driver_version, fan.speed [%], memory.used [MiB], power.draw [W], power.limit [W]
2026/02/07 10:00:00.100, 0, 535.54.03, [N/A], 512 MiB, 100.50 W, 300.00 W
2026/02/07 10:00:00.104, 1, 535.54.03, [Not Supported], 0 MiB, 50.00 W, 300.00 W
2026/02/07 10:00:01.100, 0, 535.54.03, [N/A], 1024 MiB, 102.50 W, 300.00 W
2026/02/07 10:00:01.104, 1, 535.54.03, [Not Supported], 0 MiB, [Unknown Error], 300.00 W
"""
SADF_HEADER = "# hostname;interval;timestamp;CPU;%user;%idle\n"
SADF = f"""\
node;-1;2026-02-07 00:00:01 UTC;LINUX-RESTART\t(2 CPU)
{SADF_HEADER}node;600;2026-02-07 00:10:01 UTC;-1;20.00;80.00
node;-1;2026-02-07 00:12:00 UTC;COM a; b; c; "d
node;-1;2026-02-07 00:15:00 UTC;LINUX-RESTART\t(2 CPU)
{SADF_HEADER}node;600;2026-02-07 00:20:01 UTC;-1;22.00;78.00
"""


def task_for(target, **where):
    return Task(target, [], 1, False, 1, False, where)


def test_several_gpus_are_described_apart():
    summary = characterize(parse_table(NVIDIA + NVIDIA.partition("\n")[0], "t"))
    assert list(summary.distributions) == ["memory.used [MiB]", "power.draw [W]", "power.limit [W]"]
    means = {gpu: own["power.draw [W]"].mean for gpu, own in summary.groups["index"].items()}
    assert (means, summary.clock.step) == ({"0": 101.5, "1": 50}, 1)


def test_a_forecast_is_of_one_gpu():
    table = parse_table(NVIDIA, "t")
    target = usual_target("power", table)
    assert task_for(target, index="0").read(table, None, None, None).target.tolist() == [
        100.5,
        102.5,
    ]
    with pytest.raises(InputError, match="--where index=0"):
        task_for(target).read(table, None, None, None)


@pytest.mark.parametrize("row", ["2026/02/07 10:00:00.100, 0 %, 0 %", "1700000000, A100, 40, 9.5"])
def test_a_table_without_a_header_is_called_so(row):
    with pytest.raises(InputError, match="t has no header"):
        read_telemetry(parse_table(f"{row}\n{row}\n", "t"))


@pytest.mark.parametrize("separator", [";", ",", "\t"])
def test_sadf_has_restarts_and_comments_and_its_cpu_is_no_load(separator):
    table = parse_table(SADF.replace(";", separator), "t")
    assert (table.lines.tolist(), usual_target("cpu", table)) == ([3, 7], "%user")
    assert table.notes[0] == "t: passed over lines 1, 5 (a restart)"
    assert characterize(table).units == {"%user": "%", "%idle": "%"}


def test_a_second_activity_is_not_read_under_the_names_of_the_first():
    with pytest.raises(InputError, match="line 8: another table begins"):
        parse_table(SADF + "# hostname;interval;timestamp;proc/s;cswch/s\n", "t")


@pytest.mark.parametrize(
    ("name", "cells", "values", "unit"),
    [
        ("power", ["980 W", "1.02 kW", "0", "500mW"], [980, 1020, 0, 0.5], "W"),
        ("power", ["1 kW", "2 kW"], [1000, 2000], "W"),
        ("power (kW)", ["980 W", "1.5"], [0.98, 1.5], "kW"),
        ("Phase (A)", ["220 Watts", "no reading"], [220, np.nan], "W"),
        ("inlet", ["21 degrees C", "22.5 °C"], [21, 22.5], "°C"),
        ("used", ["512 MiB", "1.5 GiB"], [512, 1536], "MiB"),
        ("latency", ["250 ms", "2 mins"], [0.25, 120], "s"),
        ("power", ['"1,5 kW"', '"980,25 W"'], [1500, 980.25], "W"),
    ],
)
def test_cells_are_converted_to_one_unit(name, cells, values, unit):
    rows = "".join(f"{time},{cell}\n" for time, cell in enumerate(cells))
    table = parse_table(f'sep=,\n"Time","{name}"\n{rows}', "t")
    np.testing.assert_allclose(read_numbers(table, name), values)
    assert characterize(table).units == {name: unit}


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [("12 Volts", "cannot be converted"), ("1.02", "has no unit"), ("1.2 K", "is not a number")],
)
def test_a_cell_of_another_kind_is_refused(cell, complaint):
    with pytest.raises(InputError, match=re.escape(f"line 3, column p: '{cell}' {complaint}")):
        read_numbers(table_of(t=[0, 1], p=["980 W", cell]), "p")


def test_a_later_table_is_converted_to_the_models_unit_or_refused():
    def read(unit, **column):
        table = table_of(time=[0], **column)
        name = next(iter(column)).lower()
        return task_for(name).read(table, None, None, None, {name: unit}).target.tolist()

    assert (read("W", power=["2 kW"]), read("kW", power=["500 W"])) == ([2000], [0.5])
    assert read("mW", **{"power (MW)": [2]}) == [2e9]
    with pytest.raises(InputError, match="'2 kWh' cannot be converted to W"):
        read("W", power=["2 kWh"])
    with pytest.raises(InputError, match="the model's is unknown"):
        read("", power=["2 kW"])
    assert read_inputs(table_of(n=[1], e=["2 kJ"]), ["e"], {}, {"e": "kJ"}).tolist() == [[2]]


def test_a_settings_labels_stay_words_but_measurements_do_not():
    table = table_of(cache=["32KB", "64KB"] * 2, power=["220 Watts", "230 Watts"] * 2)
    columns, levels, _ = read_columns(table, table.columns, [])
    assert (list(levels), columns["power"].tolist()) == (["cache"], [220, 230] * 2)
    assert units_in(table, ["power", "time_8", "enp4s0"]) == {"power": "W"}


@pytest.mark.parametrize(
    ("names", "row"),
    [
        ("Date,Time", "2026-02-13,22:00:0{}"),
        ("Time (UTC),Date (UTC)", "10:00:0{} PM,13.02.2026"),
        ("day,clock", "20260213,22:00:0{}"),
        ("Date,Time", "2026-02-13,2026-02-13 22:00:0{}"),
    ],
)
def test_a_date_and_a_time_of_day_are_joined(names, row):
    table = parse_table(f"{names},w\n{row.format(0)},1\n{row.format(1)},2\n", "t")
    telemetry = read_telemetry(table)
    assert telemetry.times.tolist() == [1771020000, 1771020001]
    assert telemetry.numeric_columns() == ["w"]
    # A model remembers only this name.
    assert read_telemetry(table, telemetry.time_column).times[0] == 1771020000
