import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generator import (
    Outcomes,
    State,
    Study,
    UnreadableError,
    invocations,
    parse_job_file,
    parse_result,
    read_output,
    results,
)
from specs import InputError, InputFiles, parse_spec

SPEC = parse_spec(
    "@parameter replicas integer [1 1024]\n@parameter temp real [1000 10000]\n"
    "@metric heat\n@metric time integer\n@metric flops\n@goal heat\n@quorum 3\n@predict 2155683199"
)
MARKED = parse_spec(
    '@parameter x real [0 1]\n@metric last from stderr after "E ="\n'
    '@metric first from log first after "step"\n@goal last'
)


def parse(text):
    return parse_result(SPEC, {"out": text}.get, ["out"])


def test_the_slides_result_file():
    reading = parse('<out params="64, 3000"> 3456.78, 986, 24563</out>')
    assert reading == ([3456.78, 986, 24563], {"replicas": "64", "temp": "3000"})


def test_the_slides_job_file_and_ours():
    slides = (
        "<params> 64, 3000 </params> <expected_flops> 2155683199 </expected_flops> <quorum> 3 "
        "</quorum>"
    )
    assert parse_job_file(slides) == (["64", "3000"], 2155683199, 3)
    (ours,) = invocations(SPEC, InputFiles(SPEC), Study(SPEC).assign([[64, 3000.5]]))
    assert ours.job_file.startswith(b"<job>")
    assert parse_job_file(ours.job_file.decode()) == (["64", "3000.5"], 2155683199, 3)
    with pytest.raises(InputError, match="not a job file"):
        parse_job_file("<params> 1")


@pytest.mark.parametrize(
    "text",
    [
        "<out>9 9 9</out> and then <out>\n1.5 2 3e0\n</out> done",
        '{"heat": 1.5, "time": 2, "flops": "3"}',
        '{not json} {"i": 1}\n{\n "metrics": {"flops": 3, "time": 2, "heat": 1.5}\n}\n{"z": 1}',
        "heat=9\nstarting\nheat = 1.5\ntime=2\nflops=0.3D+01\nmax_heat=7\n",
        "final: heat=1.5, time=2; flops=3",
    ],
)
def test_each_form_alone_or_among_other_output(text):
    assert parse(text) == ([1.5, 2, 3], None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "found no <out>"),
        ("<out>1, 2</out>", "2 values, for 3"),
        ("<out>1, 2, three</out>", "flops is 'three'"),
        ('<out params="1">1, 2, 3</out>', "for 2 parameters"),
        ("heat=1\ntime=2", "no value for flops"),
        ("heat=1,5\ntime=2\nflops=3", "heat is '1,5'"),
        ('{"heat": true, "time": 2, "flops": 3}', "heat is 'True'"),
        ("heat=\x1b[2J\ntime=2\nflops=3", r"\\x1b"),
        ('<!DOCTYPE x [<!ENTITY e SYSTEM "file:///secret">]><out>&e;, 2, 3</out>', "heat is '&e;'"),
        pytest.param('{"a":' * 200_000, "found no", id="deep"),
        pytest.param("<out " * 200_000, "found no", id="unclosed"),
    ],
)
def test_unreadable_results_say_why(text, reason):
    with pytest.raises(UnreadableError, match=reason):
        parse(text)


@given(
    st.lists(
        st.sampled_from(
            [
                "<out",
                ">",
                "</out>",
                'params="',
                '"',
                "{",
                "}",
                ":",
                "heat",
                "=",
                "1",
                ",",
                " ",
                "nan",
            ]
        )
    )
)
def test_any_output_is_read_or_refused(pieces):
    with suppress(UnreadableError):
        assert len(parse("".join(pieces)).metrics) == 3


def test_markers():
    outputs = {"stderr": "E = 1\nE =  -2.5e-1 kcal", "log": "step: 7, step: 8"}
    assert parse_result(MARKED, outputs.get, []).metrics == [-0.25, 7]
    with pytest.raises(UnreadableError, match="left no log"):
        parse_result(MARKED, {"stderr": "E = 1"}.get, [])
    with pytest.raises(UnreadableError, match="not a number"):
        parse_result(MARKED, {**outputs, "stderr": "E = 1\nE = ****\n5"}.get, [])


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ('<out params="64, 3000.123456">1, 2, 3</out>', State.SUCCEEDED),
        ('<out params="64.0 3.00e3">1, 2, 3</out>', State.SUCCEEDED),
        ('<out params="65, 3000.12">1, 2, 3</out>', State.SET_ASIDE),
        ('<out params="64, 3000.2">1, 2, 3</out>', State.SET_ASIDE),
        ('{"replicas": 63, "heat": 1, "time": 2, "flops": 3}', State.SET_ASIDE),
        ("temp=7\nheat=1\ntime=2\nflops=3", State.SET_ASIDE),
        ("step 5 temp=7\nheat=1\ntime=2\nflops=3", State.SUCCEEDED),
        ("heat=NaN\ntime=2\nflops=3", State.FAILED),
    ],
)
def test_the_stored_parameters_are_authoritative(text, state):
    study, reading = Study(SPEC), parse(text)
    jobs = study.assign([[64, 3000.123456]])
    echoes = np.array([reading.echo])
    screened = study.screen(
        Outcomes.of(jobs.ids, State.SUCCEEDED, 3, metrics=reading.metrics, echoes=echoes)
    )
    assert screened.states.tolist() == [state]
    assert ("but the job had" in screened.reasons[0]) == (state == State.SET_ASIDE)


def test_a_huge_output_is_read_at_both_ends_and_a_pipe_not_at_all(monkeypatch):
    monkeypatch.setattr(results, "MAX_OUTPUT_BYTES", 100)
    Path("out").write_text("heat=1\n" + "noise\n" * 1000 + "time=2\nflops=3\n")
    text = read_output(Path("out"))
    assert (len(text) <= 101, parse(text).metrics) == (True, [1, 2, 3])
    os.mkfifo("pipe")
    assert read_output(Path("pipe")) is None
