from assessment.telemetry.columns import read_columns
from specs.tables import parse_table


def test_a_saved_index_is_an_input_only_if_it_is_asked_for():
    table = parse_table("Unnamed: 0,cores\n0,4\n1,8\n2,2\n", "t")
    columns, _, left_out = read_columns(table, table.columns, [])
    assert (list(columns), left_out) == (["cores"], {"Unnamed: 0": "it numbers the rows"})
    assert "Unnamed: 0" in read_columns(table, table.columns, ["Unnamed: 0"])[0]
