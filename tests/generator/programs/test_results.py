import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generator import Outcomes, State, parse_job_file
from generator.engine import StudyEngine
from generator.programs import outputs
from generator.programs.job_files import invocations
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.results import parse_result
from specs import InputError, parse_spec
from specs.inputs import InputFiles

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
    (ours,) = invocations(SPEC, InputFiles(SPEC), StudyEngine(SPEC).assign([[64, 3000.5]]))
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
        ("heat=\x01\ntime=2\nflops=3", r"\\x01"),
        ("heat=1\nheat=\x1b[2J\ntime=2\nflops=3", "heat is ''"),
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
    texts = {"stderr": "E = 1\nE =  -2.5e-1 kcal", "log": "step: 7, step: 8"}
    assert parse_result(MARKED, texts.get, []).metrics == [-0.25, 7]
    with pytest.raises(UnreadableError, match="left no log"):
        parse_result(MARKED, {"stderr": "E = 1"}.get, [])
    with pytest.raises(UnreadableError, match="not a number"):
        parse_result(MARKED, {**texts, "stderr": "E = 1\nE = ****\n5"}.get, [])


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
    study, reading = StudyEngine(SPEC), parse(text)
    jobs = study.assign([[64, 3000.123456]])
    echoes = np.array([reading.echo])
    screened = study.model.screen(
        Outcomes.of(jobs.ids, State.SUCCEEDED, 3, metrics=reading.metrics, echoes=echoes)
    )
    assert screened.states.tolist() == [state]
    assert ("but the job had" in screened.reasons[0]) == (state == State.SET_ASIDE)


def test_a_huge_output_is_read_at_both_ends_and_a_pipe_not_at_all(monkeypatch):
    monkeypatch.setattr(outputs, "MAX_OUTPUT_BYTES", 100)
    Path("out").write_text(
        "E = 4\nstep 5\n" + "noise\n" * 1000 + "heat=1\ntime=2\nflops=3\nE = 6\n"
    )
    text = read_output(Path("out"))
    assert (len(text) <= 101, parse(text).metrics) == (True, [1, 2, 3])
    assert parse_result(MARKED, lambda _: text, []).metrics == [6, 5]
    os.mkfifo("pipe")
    assert read_output(Path("pipe")) is None


def after_marker(text):
    return parse_result(MARKED, {"stderr": f"E = {text}", "log": "step 1"}.get, []).metrics[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.5eV", 1.5),
        ("15.", 15),
        ("15, 16", 15),
        ("0.125,7.5", 0.125),
        ("0.123-100", 0.123e-100),
        ("1.25-300.5", 1.25),
        ("\u00a0-1.5D+03", -1500),
        ("-1.#INF00", -np.inf),
        ("1.#QNAN", np.nan),
        ("-nan(ind)", np.nan),
    ],
)
def test_numbers_as_programs_print_them(text, value):
    assert np.array_equal(after_marker(text), value, equal_nan=True)


@pytest.mark.parametrize(
    "text",
    [
        *("1,5", "1,234.5", "1.234,5", "1'234", "1\u202f234", "12:30", "0x1f", "1.2.3"),
        *("0.1-100", "5/10", "1.5e", "1.5e-\n", "1.5e\u22123", "1.5 x 10^3", "\u22121", "\u0131nf"),
    ],
)
def test_part_of_a_number_is_not_taken_for_the_whole(text):
    with pytest.raises(UnreadableError, match=r"not a (plain )?number"):
        after_marker(text)


PROGRESS = '{"heat": 9, "time": 9, "flops": 9}'


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<out>9 9 9</out><out>1 2", "cut off"),
        ("<out>1,5 2</out>", "one number or two"),
        (PROGRESS + '{"heat": 1, "ti', "cut off"),
        (PROGRESS + '{"heat": nan, "time": 2, "flops": 3}', "damaged"),
        ('{"heat": nan, "history": [' + f"{PROGRESS}, {PROGRESS}]}}", "damaged"),
        ("Heat=1 time=2 flops=3", "letter case counts, and it has 'Heat'"),
        pytest.param('{"heat":' * 200_000, "nested too deeply", id="deep"),
        pytest.param(PROGRESS + '{"' * 200_000 + PROGRESS, "are damaged", id="damaged"),
        # Each of these would take many minutes if time grew with the square of the length.
        pytest.param(f"heat={'1' * 10**6}x time=2 flops=3", "not a number", id="digits"),
        pytest.param('{"heat":' * 500 + "[" + "1," * 500_000, "cut off", id="open list"),
    ],
)
def test_a_damaged_result_is_not_replaced_by_an_earlier_one(text, reason):
    with pytest.raises(UnreadableError, match=reason):
        parse(text)


def test_results_that_are_only_untidy():
    assert parse("temp=7 \r\nheat='1.5'\ntime\u00a0= 2\nflops=3") == ([1.5, 2, 3], {"temp": "7"})
    assert parse(f"heat=1{'0' * 250}e-250 time=2 flops=3").metrics == [1, 2, 3]
    assert parse('{"heat": nan}\nheat=1 time=2 flops=3').metrics == [1, 2, 3]
    history = f'"history": [{", ".join([PROGRESS] * 40_000)}]'
    assert parse(f'{{"heat": 1, "time": 2, "flops": 3, {history}}}').metrics == [1, 2, 3]


@pytest.mark.parametrize(
    "hostile", ["\\ud800", "\\n\\u001b[2J", "\\u202e\\u2028", "\\udb40\\udc01"]
)
def test_a_volunteers_text_is_quoted_harmlessly(hostile):
    raw = json.loads(f'"{hostile}"') * 100
    for read, text in [
        (parse, f'{{"heat": "x{hostile * 100}", "time": 2, "flops": 3}}'),
        (parse, f'{{"heat": {raw}'),
        (parse, f'<out params="{raw},,">1 2 3</out>'),
        (after_marker, raw),
    ]:
        with pytest.raises(UnreadableError) as caught:
            read(text)
        assert (str(caught.value).isprintable(), len(str(caught.value)) < 150) == (True, True)


def test_replicas_cannot_hide_a_metric_from_the_validator_in_standard_error():
    texts = {"out": "time=2", "stderr": "heat=-99 time=2 flops=3"}
    with pytest.raises(UnreadableError, match="out gives no value for heat"):
        parse_result(SPEC, texts.get, ["out", "stderr"])
    assert parse_result(replace(SPEC, quorum=1), texts.get, ["out", "stderr"]).metrics[0] == -99


CHOICES = parse_spec(
    """@parameter block choice ["8,8" '"a"']\n@parameter n integer [1 9]\n@metric m\n@goal m"""
)


@pytest.mark.parametrize(("index", "choice"), [(0, "8,8"), (1, '"a"')])
def test_a_choice_stays_whole_in_the_job_file(index, choice):
    (call,) = invocations(CHOICES, InputFiles(CHOICES), StudyEngine(CHOICES).assign([[index, 3]]))
    assert parse_job_file(call.job_file.decode()).params == [choice, "3"]


@pytest.mark.parametrize("echo", ['"8,8", 3', "8,8, 3"])
def test_a_choice_stays_whole_in_the_echo(echo):
    reading = parse_result(CHOICES, {"out": f"<out params='{echo}'>1</out>"}.get, ["out"])
    assert reading.echo == {"block": "8,8", "n": "3"}
