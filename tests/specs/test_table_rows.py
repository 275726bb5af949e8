"""No row is lost or invented, and what is passed over is reported."""

from pathlib import Path

import pandas as pd
import pytest

from specs import InputError, load_spec, parse_spec, read_table
from specs.tables import parse_table
from specs.tables.table import line_numbers


def rows(text, **options):
    table = parse_table(text, "t", **options)
    return [",".join(table.row(row)) for row in range(len(table))]


@pytest.mark.parametrize(
    "text",
    [
        "id,op\n1,min\n2,max\n3,sum",
        "op,id\nmin,1\nmax,2\nsum,3",
        "n,op\n2,min\n4,max\n6,sum",
        "file,extra\na.dat,x\nb.dat,y\n\nc.dat,\nd.dat,",
        "name,mass\nacetic acid,60\nurea,61\n\ncitric acid,",
        "n,flags\n1,-x\n2,-y\n\n3,\n4b,",
        "name,flags\na,-x\nb,-y\n\nc,\n\nd,",
        "flag,opt\n-,-\n-O2,-g",
        "strand,sign\n-,+\n+,+",
        "a,b\n--,--\n1,2",
        "a,b\n---,+++\n+,-",
        "a,b\n---,---\n1,---\n---,2",
        "mark,n\n#,3\n#ff0000,4",
        "id\n007\nid",
        "lr,reduction,batch,loss\n0.1,mean,64,0.52\n0.05,none,64,0.61\n0.02,sum,128,0.11",
        "lr,reduction,loss\n0.125,mean,0.5\n0.25,mean,0.7\n0.375,sum,0.2",
        "batch,reduction\n128,mean\n256,none\n384,sum",
        "query\nall\n(2 rows)",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
def test_every_row_of_data_is_kept(text, line_end):
    content = text.replace("\n", line_end).encode()
    assert rows(content) == [line for line in text.split("\n")[1:] if line]
    assert parse_table(content, "t").notes == ()


def test_sparse_rows_after_a_comment_or_a_cell_of_two_lines_are_kept():
    assert rows("name,flags\na,-x\nb,-y\n# these need none\nc,\nd\n")[2:] == ["c,", "d,"]
    assert rows('name,note\na,x\nb,"two\nlines"\nc,\nd,\n')[2:] == ["c,", "d,"]
    assert rows('name,n\na,1\n"# 2",2\n"# so, a remark",\n') == ["a,1", "# 2,2"]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Runs\nof May\n\na,b\nx,10\ny,25\n", "lines 1-2 (above the header)"),
        ("sep=;\na;b\nx;10\n# z;9\ny;25\n", "line 4 (a comment)"),
        ("a,b\nx,10\na,b\ny,25\n", "line 3 (the header again)"),
        ("a,b\n---,---\nx,10\ny,25\n", "line 2 (a rule)"),
        ("|a|b|\n|-|-|\n|x|10|\n|y|25|\n", "line 2 (a rule)"),
        ("a,b\nx,10\ny,25\n\nSource: the lab book,\n", "line 5 (a closing remark)"),
        ("a,b\nx,10\ny,25\n\n,unchecked\n", None),
        ("a,b\nx,10\ny,25\nTotal,35\n", "line 4 (a total)"),
        ("a,b,mean\nx,10,1\ny,25,2\nTotal,35,1.5\n", "line 4 (a total)"),
        ("a,b,c\nx,10.5,1\ny,25,7\nsum,35.5,\n", "line 4 (a total)"),
        ("a|b\nx|10\ny|25\n(2 rows)\n", "line 4 (a count of rows)"),
    ],
)
def test_what_is_passed_over_is_reported(text, note, caplog):
    Path("t").write_text(text)
    table = read_table("t")
    assert (table.text("a")[:2], len(table)) == (["x", "y"], 2 if note else 3)
    assert caplog.messages == ([f"t: passed over {note}"] if note else [])


@pytest.mark.parametrize(
    "text",
    [
        "| lr | loss |\n|-|-|\n| 1 | 2 |",
        "| lr | loss |\n|--|--|\n| 1 | 2 |",
        "| lr | loss |\n| - | - |\n| 1 | 2 |",
        "| lr | loss |\n|:-|-:|\n| 1 | 2 |",
        "lr | loss\n-- | --\n1 | 2",
        "lr | loss\n-|-\n1 | 2",
        " lr | loss \n----+------\n  1 |    2\n(1 row)\n",
        "+----+------+\n| lr | loss |\n+----+------+\n|  1 |    2 |\n+----+------+\n"
        "1 row in set (0.00 sec)",
    ],
)
def test_markdown_and_the_clients_of_databases_add_no_row(text):
    assert (parse_table(text, "t").columns, rows(text)) == (("lr", "loss"), ["1,2"])


def test_only_the_first_dashes_between_bars_are_a_rule():
    assert rows("| lr | loss |\n| - | - |\n| - | - |\n| 1 | 2 |") == ["-,-", "1,2"]


def test_a_single_column_from_psql():
    assert rows(" name \n------\n a\n b\n(2 rows)\n") == ["a", "b"]


@pytest.mark.parametrize("separator", "\t;,|")
@pytest.mark.parametrize("body", [["a,1,", "b,2,", "c,3,z"], ["a,,", "b,,", "c,,", "d,4,"]])
def test_rows_may_leave_out_their_empty_last_cells(separator, body):
    text = "\n".join(line.rstrip(",") for line in ["name,n,note", *body])
    assert rows(text.replace(",", separator)) == body


def test_doubt_between_semicolons_has_a_fix_for_the_whole_file():
    text = "name;mass;charge\nwater;18.015;0.5\nurea;60.056;1.25\n"
    with pytest.raises(InputError, match="save the file with commas between its cells"):
        parse_table(text, "t").numbers("mass")
    assert parse_table(text.replace(";", ","), "t").numbers("mass").tolist() == [18.015, 60.056]


def test_many_lines_are_counted():
    assert line_numbers(range(1, 100, 2)).endswith("17, 19 and 40 more")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("op,w\nmin,1\nmax,4\nsum,5\n", "line 4: 'sum' could be a row or the total"),
        ("op,w\nmin,128\nmax,128\nsum,256\n", "line 4: 'sum' could be a row or the total"),
        ("op,w,t\nmin,103,1\nmax,24,5\nsum,127,2\n", "line 4: 'sum' could be a row or the total"),
        ("strand|sign\n-|-\nup|down\n", "line 2: these dashes could be a row or a rule"),
        ("n,params,params\n,lr,opt\n0,1,a\n", "without multi_index=True"),
        ("name,flags\na,-x\nb,-y\n\nacetic acid,\n", "line 5: 'acetic acid' could be a row or a"),
        ("name,n\na,1\nb,2\n\nNotes\nAll runs were cold\n", "line 5: 'Notes' could be a row or a"),
        ('name,w\n"5 disk,1\n3" disk,2\nb,3\n', "line 2: a quotation mark is never closed"),
        ("x y m\n1 2 3\n4  6\n7 8 9\n", "line 3: a cell is missing, .* write NA"),
        ("x m\n1 5 1.5\n2 6 2.5\n", "line 1: the header has one name fewer"),
        ("x,m\n1,1,5\n2,2,5\n", "line 1: .* quote cells that hold the separator"),
    ],
)
def test_a_row_that_could_be_read_two_ways_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, "t")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x   y   m\n1   2   3\n4       6\n    8   9\n7   8\n1   1   1", ["4,,6", ",8,9", "7,8,"]),
        ("   x      y    m\n 1.5  200.5    3\n12.5           6\n   1      1    1", ["12.5,,6"]),
        ("name n flags\na 1 -x\nlonger 2\nb 3 -y", ["longer,2,"]),
    ],
)
def test_a_blank_among_spaces_stays_in_its_column(text, expected):
    assert rows(text)[1:-1] == expected


@pytest.mark.parametrize("expect", [(), ("name", "w")])
@pytest.mark.parametrize(
    "text",
    [
        '"name" "w"\n"1" "a" 1.5\n"2" "b" 2.5\n"3" "c" 3.5\n',
        '"name"\t"w"\n"r7"\t"a"\t1.5\n"r2"\t"b"\t2.5\n"r9"\t"c"\t3.5\n',
        pd.DataFrame({"name": list("abc"), "w": [1.5, 2.5, 3.5]}).to_string(),
        pd.DataFrame({"name": list("abc"), "w": [1.5, 2.5, 3.5]}, [17, 3, 250]).to_string(),
    ],
)
def test_row_labels_of_r_and_pandas_need_no_name(text, expect):
    table = parse_table(text, "t", expect=expect)
    assert (table.columns, table.notes) == (("name", "w"), ())
    assert rows(text, expect=expect) == ["a,1.5", "b,2.5", "c,3.5"]


def test_a_title_is_not_a_header_that_lacks_a_name():
    assert rows('"My runs"\n"name","w"\n"a",1\n"b",2\n') == ["a,1", "b,2"]


@pytest.mark.parametrize("header", ["m (%),m (s)", "m (s),m (%)", "M,M?"])
def test_a_name_that_fits_two_columns_is_refused(header):
    with pytest.raises(InputError, match="'m' could be the column"):
        parse_table(f"{header}\n1,2\n", "t").numbers("m")


def test_cases_are_reported_when_their_file_is_read_but_not_when_they_are_stored(caplog):
    Path("c.csv").write_text("name,flags\na,-x\n# these need none\nc,\nd,\n")
    Path("s").write_text("@cases c.csv\n@parameter x real [0 1]\n@goal x")
    spec = load_spec("s")
    assert caplog.messages == ["c.csv: passed over line 3 (a comment)"]
    caplog.clear()
    for stored in (spec.cases.content, spec.cases.record):
        assert parse_spec(spec.text, cases=stored).cases.table.text("name") == ["a", "c", "d"]
    assert caplog.messages == []
