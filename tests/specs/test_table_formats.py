"""Workbooks, Parquet files and JSON lines."""

import gzip
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from emulator.hosts import read_hosts
from emulator.traces import read_traces
from specs import InputError, load_spec, parse_spec, read_table

FRAME = pd.DataFrame(
    {
        "id": ["007", "1e5", "NA"],
        "w": [1.125, 2.375, np.nan],
        "n": pd.array([1, None, 12345678901], dtype="Int64"),
        "gpus": ["0,1", "2,3", "0,1"],
    }
)
WRITERS = {
    "t.xlsx": lambda frame, name: frame.to_excel(name, index=False),
    "t.parquet": lambda frame, name: frame.to_parquet(name),
    "t.jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
}
each_format = pytest.mark.parametrize("name", WRITERS)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return book


@each_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_stays_text_and_numbers_stay_exact(name, pack):
    WRITERS[name](FRAME, name)
    Path(name).write_bytes(pack(Path(name).read_bytes()))
    table = read_table(name)
    assert (table.text("id"), table.text("n")) == (["007", "1e5", "NA"], ["1", "", "12345678901"])
    np.testing.assert_array_equal(table.numbers("w", allow_missing=True), FRAME["w"])


@each_format
def test_hosts_and_traces_come_from_any_format(name):
    WRITERS[name](pd.DataFrame({"gflops": [2.5, 4], "cores": [2, 8]}), name)
    assert read_hosts(Path(name)).cores.tolist() == [2, 8]
    WRITERS[name](pd.DataFrame({"host": ["a", "b"], "start": [0, 5], "end": [10, 20]}), name)
    assert read_traces([Path(name)]).ends.tolist() == [10, 20]


def test_a_host_list_says_what_it_assumes_and_leaves_out(caplog):
    Path("h").write_text("model,gflops,cores\na,2,4\nb,3,\nc,0,2\nTotal,,\n")
    assert read_hosts(Path("h")).cores.tolist() == [4, 1]
    assert caplog.messages == [
        "h: passed over line 5 (a total)",
        "h: passed over line 4 (no computers, or no plausible speed)",
        "h gives no number of cores on line 3, so 1 is assumed",
    ]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_file_is_refused(name):
    WRITERS[name](FRAME, name)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    with pytest.raises(InputError, match=f"cannot read {name} as .*; save it as CSV"):
        read_table(name)


def test_a_sheet_is_read_as_people_lay_it_out(caplog):
    rows = [["Runs of May"], [], ["id", "m"], [7, 10.5], [12, 25], ["Total", 35.5]]
    book = workbook([], rows, [["other"]])
    book.worksheets[1]["A4"].number_format = "000"
    book.save("t.xlsx")
    table = read_table("t.xlsx")
    assert (table.text("id"), table.numbers("m").tolist()) == (["007", "12"], [10.5, 25])
    assert caplog.messages == [
        "t.xlsx: read only the sheet 'Sheet1' of 3",
        "t.xlsx: passed over line 1 (above the header)",
        "t.xlsx: passed over line 6 (a total)",
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("=1+2", "formulas that were never worked out"),
        ("#DIV/0!", "line 3, column m: '#DIV/0!' is not a number"),
        ("1,234", "line 3, column m: .* decimals or thousands"),
    ],
)
def test_a_sheets_doubtful_cell_is_not_a_missing_one(cell, message):
    workbook([["x", "m"], [1, 2], [3, cell]]).save("t.xlsx")
    with pytest.raises(InputError, match=message):
        read_table("t.xlsx").numbers("m", allow_missing=True)


def test_small_files_that_unpack_hugely_are_refused():
    with zipfile.ZipFile("zeros", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(40 * 2**20))
    book = workbook([["x"]])
    book.active["XFD100000"] = 1
    book.save("corner")
    for name, cell, rows in (("texts", "x" * 10**6, 1000), ("rows", "x", 10**7 + 1)):
        column = pd.Categorical.from_codes(np.zeros(rows, np.int8), [cell])
        pd.DataFrame({"x": column}).to_parquet(name)
    for name in ("zeros", "corner", "texts", "rows"):
        assert Path(name).stat().st_size < 200_000
        with pytest.raises(InputError, match="the limit"):
            read_table(name)


def test_parquet_gives_its_index_and_single_precision_as_they_were_written(caplog):
    frame = pd.DataFrame({"w": np.float32([0.1, 0.7]), "all": [[1], [2]]})
    frame.set_axis(pd.Index(["a", "b"], name="id")).to_parquet("t")
    table = read_table("t")
    assert (table.text("id"), table.numbers("w").tolist()) == (["a", "b"], [0.1, 0.7])
    assert caplog.messages == ["t: passed over the nested column 'all'"]


def test_parquet_says_what_to_install(monkeypatch):
    FRAME.to_parquet("t")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="install kotree's 'parquet' extra"):
        read_table("t")


def test_json_lines_may_nest_and_differ():
    Path("t").write_text('# May\n{"config": {"lr": 1e-3}, "ok": true}\n\n{"m": NaN, "ok": null}\n')
    table = read_table("t")
    assert table.columns == ("config.lr", "ok", "m")
    assert [table.row(0), table.row(1)] == [["1e-3", "true", ""], ["", "", "NaN"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n "data": [[1, 0.25]],\n "configs": {"1": {"x": 2.0}}\n}', "is JSON, not a table"),
        ('{"data": [[1, 0.25]], "configs": {"1": {"x": 2.0}}}', "is JSON, not a table"),
        ('[{"x": 1}, {"x": 2}]', "is JSON, not a table"),
        ('{"x": 1}\n{"x": 2', "line 2 is not a row of JSON"),
        ('{"x": 1, "x": 2}', "line 1 .*'x' occurs twice"),
        ('{"x": "\\ud800"}', "not text"),
        ('{"x": 1}\n\n{"x": "high"}', "line 3, column x: 'high' is not a number"),
    ],
)
def test_json_errors_name_the_cause(text, message):
    Path("t").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table("t").numbers("x")


@each_format
def test_cases_come_from_any_format_and_can_be_stored(name):
    WRITERS[name](FRAME[:2], name)
    Path("s").write_text(f"@cases {name}\n@parameter x real [0 1]\n@let y = w * x\n@goal y")
    spec = load_spec("s")
    Path(name).unlink()
    for cases in (spec.cases, parse_spec(spec.text, cases=spec.cases.record).cases):
        assert cases.text("id", np.arange(2)) == ["007", "1e5"]
        assert cases.numbers("w", np.arange(2)).tolist() == [1.125, 2.375]
