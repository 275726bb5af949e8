"""A stored study keeps its case numbers, whatever a newer reader makes of its file."""

import numpy as np
import pytest

from specs.cases import Cases, stored_cases


def names(cases):
    return cases.text("name", np.arange(len(cases)))


@pytest.mark.parametrize(
    ("rows", "known", "missed"),
    [
        ("-,-\na,x\nb,y\n", ["a", "b"], ["-"]),
        ("a,x\n#,w\nb,y\n", ["a", "b"], ["#"]),
        ("a,x\nb,y\n\nc,\nd,\n", ["a", "b"], ["c", "d"]),
        ("1,min\n2,max\n3,sum\n", ["1", "2"], ["3"]),
        ("a,x\nb,y\n", ["a", "b"], []),
    ],
)
def test_rows_that_the_first_release_missed_come_last(rows, known, missed):
    text = f"name,flag\n{rows}"
    stored = Cases(stored_cases(text), "c")
    assert names(stored) == known
    for added, expected in (("", []), ("", []), ("new,z\n", ["new"])):
        cases = Cases(text + added, "c")
        cases.keep_numbers_of(stored)
        stored = Cases(stored_cases(cases.record), "c")
        assert names(cases) == names(stored) == known + missed + expected


def test_a_stored_table_keeps_what_is_now_refused_as_doubtful():
    stored = Cases(stored_cases("name;w (%);w (s)\n0,5;4.000;1\n1;12;2\n"), "c")
    assert stored.numbers("w", np.arange(2)).tolist() == [4000, 12]


def test_other_tables_are_not_put_in_another_order():
    cases = Cases("name\nb\na\n", "c")
    cases.keep_numbers_of(Cases(stored_cases("name\na\nb\n"), "c"))
    assert names(cases) == ["b", "a"]
