import pytest

from assessment.characterize import characterize
from assessment.telemetry.columns import read_columns
from specs.tables import parse_table
from tests.support.telemetry import table_of


def test_a_saved_index_is_an_input_only_if_it_is_asked_for():
    table = parse_table("Unnamed: 0,cores\n0,4\n1,8\n2,2\n", "t")
    columns, _, left_out = read_columns(table, table.columns, [])
    assert (list(columns), left_out) == (["cores"], {"Unnamed: 0": "it numbers the rows"})
    assert "Unnamed: 0" in read_columns(table, table.columns, ["Unnamed: 0"])[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [("lfd", range(1, 13)), ("X", range(12)), ("Run ID", [*range(20, 26), *range(6)])],
)
def test_row_numbers_beside_a_grid_whatever_they_are_called(name, values):
    table = table_of(**{name: values, "cores": [1, 2] * 6}).take([0, 1, 2, *range(4, 12)])
    assert read_columns(table, table.columns, [])[2] == {name: "it numbers the rows"}


@pytest.mark.parametrize(
    ("columns", "is_doubted"),
    [
        ({"threads": range(1, 13), "mode": ["a", "b"] * 6}, False),
        ({"sample": range(100, 1300, 100)}, False),
        ({"unroll": range(1, 13), "size": range(10, 130, 10), "time": [5, 6] * 6}, True),
    ],
)
def test_a_swept_setting_stays(columns, is_doubted, caplog):
    table = table_of(**columns)
    assert read_columns(table, table.columns, [])[2] == {}
    assert ("taken for a swept setting" in caplog.text) == is_doubted


def test_telemetry_is_not_correlated_with_its_row_numbers():
    rows = range(1, 13)
    table = table_of(lfd=rows, time=range(0, 120, 10), id=rows, unroll=rows, w=[1, 5, 2] * 4)
    summary = characterize(table)
    assert list(summary.distributions) == ["unroll", "w"]
    assert "Row numbers or labels, so left out: lfd, id." in summary.notes
    assert "lfd" in characterize(table, features=["lfd", "w"]).distributions
