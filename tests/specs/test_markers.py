import json
from dataclasses import asdict

import pytest

from specs import SpecError, parse_spec
from specs.markers import Marker


def marker(text):
    return parse_spec(f"@parameter x real [0 1]\n@metric m {text}\n@goal m").metrics[0].marker


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('from log first after "E ="', Marker("log", "E =", first=True)),
        ('from log column "Total Energy"', Marker("log", "Total Energy", kind="column")),
        ('from log column "P" first', Marker("log", "P", True, "column")),
        ('from "my log" column "P" mean', Marker("my log", "P", False, "column", "mean")),
        ("from r.json key a.b[-1].c", Marker("r.json", "a.b[-1].c", kind="key")),
        ('from r.json key "val loss"', Marker("r.json", "val loss", kind="key")),
        (
            r"""from stdout first match '"t": (\d+)'""",
            Marker("stdout", r'"t": (\d+)', True, "match"),
        ),
        ("""from stdout after "it's "'"'"x" """.strip(), Marker("stdout", "it's \"x")),
        ("from out.zst size", Marker("out.zst", "", kind="size")),
    ],
)
def test_a_marker_is_parsed_stored_and_written_back(text, expected):
    assert marker(text) == expected
    assert Marker(**json.loads(json.dumps(asdict(expected)))) == expected
    assert expected.syntax() == text
    assert expected.source in expected.meaning()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (r'match "\d+"', "in parentheses"),
        ('match "(a"', "not a regular expression"),
        ('match "([[:digit:]]+)"', "not a regular expression"),
        ('match "(a{99999999999})"', "not a regular expression"),
        (f'match "{"(" * 2000}{")" * 2000}"', "not a regular expression"),
        ("key a..b", "joined by dots"),
        ("key a[x]", "joined by dots"),
        ('column " "', "is empty"),
        ('first column "P"', 'column "P.*" first'),
        ('colum "P"', "did you mean 'column'"),
        ("first size", "after or match"),
        ("size in seconds", "in bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_marker_is_refused(text, reason):
    with pytest.raises(SpecError, match=reason):
        marker(f"from log {text}")
