import gzip
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specs import InputError, SpecError, load_spec, parse_spec
from specs.inputs import InputFiles
from specs.markers import Marker

SLIDES = """@application replica_exchange
@parameter num_replicas integer [512 1024]
@parameter init_temp integer [1000 10000]
@metric specific_heat real
@metric total_time integer
@metric expected_flops
@goal var(specific_heat)*exp(total_time)
@predict exp(expected_flops)
"""
HEAD = "@parameter x real [0 1]\n@parameter mode choice [a b]\n@metric error\n"


def test_the_slides_spec():
    spec = parse_spec(SLIDES)
    assert spec.application == "replica_exchange"
    assert [(p.name, p.kind, p.low, p.high) for p in spec.space] == [
        ("num_replicas", "integer", 512, 1024),
        ("init_temp", "integer", 1000, 10000),
    ]
    assert spec.metric_names == ("specific_heat", "total_time", "expected_flops")
    assert [(r.statistic, r.name) for r in spec.goal.references] == [
        ("var", "specific_heat"),
        ("exp", "total_time"),
    ]
    assert (spec.maximize, spec.predict.in_seconds) == (False, False)
    assert (spec.height, spec.quorum, spec.reference_speed) == (6, 1, 2.5e9)


def test_the_other_directives():
    spec = parse_spec(
        HEAD + '@metric e from out.log first after "E # total:"  # a comment\n'
        "@goal maximize e/cpu_time\n@predict 60*x seconds\n@initial_length 1e9\n@constraint x < "
        "0.5\n"
        "@fail e == -1\n@height 8\n@quorum 3\n@reference_speed 1e9\n@memory 1e6*x\n@disk 5\n"
    )
    assert spec.metrics[1].marker == Marker("out.log", "E # total:", first=True)
    assert (spec.maximize, spec.predict.in_seconds, spec.initial_length.in_seconds) == (
        True,
        True,
        False,
    )
    assert [c.text for c in (*spec.constraints, *spec.failures)] == ["x < 0.5", "e == -1"]
    assert (spec.height, spec.quorum, spec.reference_speed) == (8, 3, 1e9)
    assert (spec.memory.text, spec.disk.text) == ("1e6*x", "5")


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("@paramter y real [0 1]", 1, "did you mean '@parameter'"),
        ("goal error", 1, "did you mean '@goal'"),
        ("@parameter y rael [0 1]", 14, "did you mean 'real'"),
        ("@parameter y real [2 1]", 19, "runs backwards"),
        ("@parameter y real [0 1] log", 19, "above 0"),
        ("@parameter y real [0 1] lgo", 25, "did you mean 'log'"),
        ("@parameter y integer [0 1.5]", 22, "whole numbers"),
        ("@parameter y real [0,5 1,5]", 24, "write numbers as"),
        ("@parameter y real [0 1e999]", 22, "too large"),
        ("@parameter y choice [a a]", 24, "listed twice"),
        ("@parameter y choice []", 22, "expected a choice"),
        ("@parameter x real [0 1]", 12, "already given on line 1"),
        ("@parameter seed real [0 1]", 12, "supplies 'seed'"),
        ("@parameter a-b real [0 1]", 12, "letters, digits and underscores"),
        ("@constraint exp(eror) < 1", 17, "did you mean 'error'"),
        ("@constraint (1 + (x) < 1", 22, "expected ')'"),
        ("@predict 2*(1 + x", 12, "never closed"),
        ("@predict exp(x)", 14, "the expected value"),
        ("@predict min(x, 1)", 10, "least(a, b)"),
        ("@predict sqr(x)", 10, "did you mean 'sqrt'"),
        ("@predict x^2", 11, "**"),
        ("@predict mode", 10, "are words"),
        ("@predict __import__('os')", 10, "unknown function"),
        ("@predict " + "(" * 500, 60, "nested"),
        ("@constraint 0 < x < 1", 19, "join two comparisons with 'and'"),
        ("@constraint x = 1", 15, "write a comparison as =="),
        ("@let a = error", 10, "cannot use a metric"),
        ("@let a = a + 1", 10, "before its @let"),
        ("@fail std(error) > 1", 11, "one result"),
        ("@command p {xx}", 13, "did you mean 'x'"),
        ("@command p {error}", 13, "is a metric"),
        ("@command p {x:q}", 13, "not a format"),
        ("@command p {mode:.2f}", 13, "are words"),
        ("@command p > out", 12, "no shell"),
        ('@command p "a', 12, "never closed"),
        ("@input ../a file b", 8, "inside the job's own directory"),
        ("@input a file {x}", 16, "columns of the @cases"),
        ("@cases missing.csv", 8, "missing.csv"),
        ("@height 0", 9, "from 1 to 30"),
    ],
)
def test_errors_give_the_place(line, column, message):
    with pytest.raises(SpecError) as caught:
        parse_spec(f"{HEAD}{line}\n@goal error")
    assert (caught.value.line, caught.value.column) == (4, column)
    assert message in caught.value.reason


def test_an_error_shows_the_file_and_the_line():
    Path("s.kotree").write_text(HEAD + "@goal eror")
    with pytest.raises(SpecError) as caught:
        load_spec("s.kotree")
    expected = (
        "s.kotree, line 4, column 7: unknown name 'eror'; "
        "did you mean 'error'?\n    @goal eror\n          ^"
    )
    assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == expected


@pytest.mark.parametrize(("text", "missing"), [("", "@parameter"), (HEAD, "@goal")])
def test_what_is_missing_is_named(text, missing):
    with pytest.raises(SpecError, match=f"there is no {missing}"):
        parse_spec(text)


@given(
    st.integers(0, len(SLIDES)), st.integers(0, 5), st.text("@[](){}\"'#*=,.-e1 \nx", max_size=5)
)
def test_a_damaged_spec_parses_or_gets_our_error(position, cut, inserted):
    text = SLIDES[:position] + inserted + SLIDES[position + cut :]
    with suppress(SpecError):
        assert len(parse_spec(text).space) >= 1


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 + 2*3 - 4/8", 6.5),
        ("-x**2", -9),
        ("2**3**2", 512),
        ("2**-1", 0.5),
        ("8/2/2 - 1 - 1", 0),
        ("least(x, 5, 2) + greatest(x, 1)", 5),
        ("round(sqrt(abs(-x))) + log(1)", 2),
        ("1.5D+01 + size", 15 + 64),
        ("+".join(["1"] * 3000), 3000),
    ],
)
def test_arithmetic(formula, value):
    spec = parse_spec(f"@parameter x real [0 9]\n@parameter size choice [32 64]\n@goal {formula}")
    lookup = spec.lookup(np.array([[3.0, 1]]), np.array([-1]))
    assert spec.goal.evaluate(lookup, 1) == pytest.approx([value])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("[0 1]", "[0, 1]").replace("@metric", "@Metric").encode(),
        lambda text: text.replace('"é =', "\u201cé =").replace('="', "=\u201d").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_however_it_was_saved(save):
    Path("s").write_bytes(save(HEAD + '@metric e from stdout after "é ="\n@goal e\n'))
    spec = load_spec("s")
    assert (spec.space.parameters[0].high, spec.metrics[1].marker.text) == (1, "é =")


def test_a_missing_spec_is_named():
    with pytest.raises(InputError, match=r"cannot read nowhere\.kotree"):
        load_spec("nowhere.kotree")


def test_commands_and_inputs_are_filled_in():
    Path("in").mkdir()
    Path("in/cases.csv").write_text("Name;weight\n007;1,5\nb c;2\n")
    Path("in/007.dat").touch()
    Path("in/b c.dat").touch()
    Path("in/t.json").write_text('{"a": {"n": {n}}, "w": {twice}, "keep": "{{n}}"}\n')
    Path("in/s").write_text(
        "@cases cases.csv\n@parameter n integer [1 9]\n@parameter x real [0 1]\n"
        "@parameter mode choice [-O2 'very fast']\n@let twice = 2*weight\n@goal cpu_time\n"
        "@command p -n{n} {n:03d} {x} {x:.2e} {mode} 'a {name}' {weight} {seed} $HOME\n"
        "@input conf template t.json\n@input data file {name}.dat\n"
    )
    spec = load_spec("in/s")
    inputs = InputFiles(spec)
    params = np.array([[7, 0.125, 1]])
    (values,) = spec.job_values(params, np.array([0]), np.array([42]), inputs.names_used)
    words = ["p", "-n7", "007", "0.125", "1.25e-01", "very fast", "a 007", "1.5", "42", "$HOME"]
    assert [word.fill(values) for word in spec.command] == words
    assert inputs.for_job(values) == {
        "conf": b'{"a": {"n": 7}, "w": 3, "keep": "{n}"}\n',
        "data": Path("in/007.dat"),
    }

    Path("in/t.json").write_text("first\n  {twise}\n")
    with pytest.raises(SpecError, match=r"t.json, line 2, column 4: .* did you mean 'twice'"):
        load_spec("in/s")
    Path("in/t.json").write_text("")
    Path("in/b c.dat").unlink()
    with pytest.raises(SpecError, match=r"line 9, column 18: there is no file in/b c\.dat"):
        load_spec("in/s")
