from pathlib import Path

import numpy as np
import pytest

from specs import SpecError, load_spec, parse_spec

SPEC = '@parameter c choice [a "b c" 0.5]\n@parameter x real [-1 1000]\n@goal x\n'


@pytest.mark.parametrize(
    "text",
    [
        f"```text\n{SPEC}```",
        SPEC.replace("@goal", "\ufeff@goal"),
        SPEC.replace('"b c"', "\u201cb c\u201d").replace("-1 ", "\u22121\u202f"),
        SPEC.replace('a "b c" ', 'a; "b c"; ').replace(" 1000", "; 1.0D+03"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_however_it_was_saved(text, encoding):
    Path("s").write_text(text, encoding=encoding, newline="\r\n")
    assert load_spec("s").space.parameters == parse_spec(SPEC).space.parameters


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("@parameter d choice [0,5 1,25]", "could mark decimals"),
        ("@parameter d choice [0,5; 1,25]", "could mark decimals"),
        ("@let y = least(x, 0,5)", "write one number as 0.5"),
        ("@command run \u2013omega {x}", "column 14: this long dash"),
        (f"@input a file {'n' * 300}", "there is no file"),
        ("@input a template t", "t, line 3, column 6: unknown name 'y'"),
    ],
)
def test_mistakes_are_explained(line, message):
    Path("t").write_text("{x}\n\n{x} {y}\n")
    Path("s").write_text(SPEC + line)
    with pytest.raises(SpecError, match=message):
        load_spec("s")


def test_commas_alone_separate_choices():
    spec = parse_spec(SPEC + "@parameter d choice [1,2,4]\n@let y = greatest(0,1-x)")
    assert spec.space.parameters[-1].choices == ("1", "2", "4")


def test_an_infinite_choice_can_be_formatted_as_a_whole_number():
    spec = parse_spec("@parameter p choice [inf 2]\n@goal p\n@command {p:d}")
    two = np.arange(2)
    values = spec.job_values(two[:, None].astype(float), two, two, set())
    assert [spec.command[0].fill(job) for job in values] == ["inf", "2"]
