import gzip
from pathlib import Path

import numpy as np
import pytest

from specs import InputError, parse_spec, read_table
from specs.space import Parameter

CLEAN = "name,mass,atoms\nwater,18.02,3\nbenzène,78.11,12\nurea,1060.5,8\n"


def read(content, **options):
    Path("t").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table("t", **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1060", "1.060"),
        CLEAN.replace("1060.5", '"1,060.5"'),
        CLEAN.replace("1060.5", "1.0605D+03"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Molecules, as measured\n\n" + CLEAN,
        "Molecules,,\n,,\n" + CLEAN,
        "# made by hand, in a hurry, today\n" + CLEAN,
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN + ",,\n\nCompletion time: noon\n",
        CLEAN.replace("urea", "name,mass,atoms\nurea"),
        CLEAN.replace("name,mass", "Name, MASS"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("urea", "\ufeffname,mass,atoms\nurea"),
        CLEAN + "Total,1156.63,23\n",
        CLEAN.replace("water", "\u201cwater\u201d"),
        CLEAN.replace("urea", '# the 5,"inch one\nurea'),
        CLEAN.replace(",", "|").replace("water", "---|---:|---\nwater"),
        ",name,mass,atoms\n0,water,18.02,3\n1,benzène,78.11,12\n2,urea,1060.5,8",
    ],
)
def test_however_it_was_saved(content):
    table = read(content)
    assert table.text("name") == ["water", "benzène", "urea"]
    assert table.numbers("mass").tolist() == [18.02, 78.11, 1060.5]
    assert table.numbers("atoms").tolist() == [3, 12, 8]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1;4.000\n2;1.200.000\n", [4000, 1_200_000]),
        ("a;b\n0,5;4.000\n1;0.125\n", [4, 0.125]),
        ("a,b\n1,4.000\n2,12\n", [4, 12]),
        ('a,b\n"0,5",4.000\n2,12\n', [4, 12]),
        ("a\tb\n0.5\t4.000\n1\t12\n", [4, 12]),
        ("a;b\n0,5;4,000\n1;12\n", [4, 12]),
    ],
)
def test_its_column_or_the_separator_says_whether_a_mark_is_for_thousands(content, expected):
    assert read(content).numbers("b").tolist() == expected
    assert read(content).times("b").tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        "a;b\n0,5;4.000\n1;12\n",
        "a;b\n0.5;4.000\n1;12\n",
        "a;b\n0.5;4,000\n1;12\n",
        "gpus\tb\n0,1\t1.250\n2,3\t2.500\n",
        "b gpus\n1.250 0,1\n2.500 2,3\n",
        "a\tb\n0,5\t4,000\n1\t12\n",
        'a,b\n"0,5","4,000"\n1,12\n',
    ],
)
def test_one_column_never_sets_the_decimal_mark_of_another(content):
    with pytest.raises(InputError, match=r"line 2, column b: .* decimals or thousands; write"):
        read(content).numbers("b")


def test_a_last_case_may_be_called_total():
    assert read("name,n\nmean,1\nmedian,2\ntotal,4\n").text("name")[-1] == "total"


def test_a_program_is_given_a_spreadsheets_numbers_with_points():
    table = read("a;b;c\n1.060,5;007;1,2-diol\n2,5;012;x\n")
    assert [table.plain_text(name)[0] for name in "abc"] == ["1060.5", "007", "1,2-diol"]


@pytest.mark.parametrize("cases", ['a,w\nx,"1,060.5"', "a\tw\nx\t1060,5", "a;w\nx;1\u00a0060.5"])
def test_a_case_column_that_serves_as_a_number_reaches_the_program_as_one(cases):
    text = "@cases c\n@parameter x real [0 1]\n@command run {w:.2f} {w}\n@goal x"
    spec = parse_spec(text, cases=cases)
    (values,) = spec.job_values(np.zeros((1, 1)), np.array([0]), np.array([1]), {"w"})
    assert [word.fill(values) for word in spec.command] == ["run", "1060.50", "1060.5"]


def test_accents_match_however_they_are_stored():
    table = read("cafe\u0301,n\nrose\u0301,1\n")
    wine = Parameter("café", "choice", 0, 1, choices=("red", "rosé"))
    assert table.values_of(wine).tolist() == [1]


def test_one_column_may_hold_spaces_and_commas():
    assert read('name\nacetic acid\n"1,2-diol"\nurea\n').text("name") == [
        "acetic acid",
        "1,2-diol",
        "urea",
    ]


def test_expected_names_settle_the_header():
    assert read("Run 7,May\nx,y\n1,2\n", expect=["x", "y"]).numbers("y").tolist() == [2]


def test_missing_cells_are_nan_only_if_allowed():
    table = read("a,b\n1,\n2,NA\n3,4\n")
    np.testing.assert_array_equal(table.numbers("b", allow_missing=True), [np.nan, np.nan, 4])
    with pytest.raises(InputError, match="line 2, column b: it is empty"):
        table.numbers("b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('Title\n\na,b\n"x\ny",1\n\nz,twelve\n', "line 7, column b: 'twelve' is not a number"),
        ("a,bb\n1,2\n", "did you mean 'bb'"),
        ("a,b,b\n1,2,3\n", "two columns are named 'b'"),
        ("a,b\n1,2\n1,2,5\n3,4\n", "line 3: cell 3 has no name"),
        ("a\tb\n1\t1,234\n", "decimals or thousands"),
        ("a;b\n1;7\n2;1.234\n", "line 3, column b: the point in '1.234' could mark decimals"),
        ('a,b\n1,2\n3,4\n5,"6\n', "line 4: a quotation mark is never closed"),
        ("a;b\n1;1,5\n2;2.5\n3;1.234\n", "line 4, column b: .* write 1.2340 or 1234"),
        ("a,b\n1,1_000\n", "'1_000' is not a number"),
        ("a,b\n1,\u0131nf\n", "is not a number"),
        (b"PK\x03\x04\x00\x00abc", "save it as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
    ],
)
def test_errors_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content).numbers("b")


@pytest.mark.parametrize("title", ["", '"Runs,\nin May"\n\n', '# about 5, "or so\n'])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("header", ['"Power\n(W)",n,m', 'n,"Power\n(W)",m', 'n,"m\n","Power\n(W)"'])
def test_a_header_may_wrap_inside_quotation_marks(title, separator, header):
    table = read(title + f"{header}\n1,1,1\n2,2,2\n3,3,x\n".replace(",", separator))
    assert sorted(table.columns) == ["Power\n(W)", "m", "n"]
    assert table.text("power_w")[:2] == ["1", "2"]
    last_line = (title + header).count("\n") + 4
    with pytest.raises(InputError, match=f"line {last_line}, "):
        table.numbers(table.columns[-1])


def test_the_only_row_may_hold_a_cell_of_many_lines():
    assert read('a,b\n1,"x\ny\nz\nw"\n').text("b") == ["x\ny\nz\nw"]
