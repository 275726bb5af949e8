import numpy as np
import pytest

from specs import SpecError, parse_spec
from specs.spec import Tolerance


def parsed(domain="real [0 1]", goal="m"):
    return parse_spec(f"@parameter x {domain}\n@metric m\n@metric cover\n@goal {goal}")


@pytest.mark.parametrize(
    ("domain", "limits"),
    [
        ("real [0 1]", None),
        ("real [0 1] expand", (-1e300, 1e300)),
        ("real [0 1] EXPAND [-2, 5]", (-2, 5)),
        ("integer [1 8] expand [1 inf]", (1, 1e15)),
        ("integer [2 8] log expand", (1, 1e15)),
        ("real [1 8] expand [0 100] log", (1e-300, 100)),
    ],
)
def test_limits(domain, limits):
    space = parsed(domain).space
    assert space.parameters[0].limits == limits
    ends = space.from_unit(np.array([[-1e305], [1e305]]))[:, 0]
    assert ends == pytest.approx(limits or (0, 1))
    faces = space.from_unit(np.array([[0.0], [1.0]]))[:, 0]
    assert faces == pytest.approx([*space.low, *space.high])


@pytest.mark.parametrize(
    ("domain", "column", "message"),
    [
        ("real [0 1] expand [0.5 2]", 32, "must hold the range"),
        ("real [1 2] log expand [-1 9]", 36, "above 0"),
        ("integer [1 2] expand [0.5 9]", 35, "whole numbers"),
        ("real [2 2] expand", 19, "one value"),
        ("real [0 inf] expand", 22, "the highest value"),
        ("real [0 1] expnd", 25, "did you mean 'expand'"),
    ],
)
def test_bad_limits(domain, column, message):
    with pytest.raises(SpecError, match=message) as raised:
        parsed(domain)
    assert (raised.value.line, raised.value.column) == (1, column)


@pytest.mark.parametrize(
    ("goal", "covers"),
    [("cover m", True), ("cover cover", True), ("cover", False), ("cover*m", False)],
)
def test_cover_is_a_keyword_only_before_a_name(goal, covers):
    assert parsed(goal=goal).cover == covers


@pytest.mark.parametrize("goal", ["cover x", "cover m + 1", "cover var(m)", "cover 3"])
def test_cover_takes_one_metric(goal):
    with pytest.raises(SpecError, match="one metric"):
        parsed(goal=goal)


@pytest.mark.parametrize(
    ("domain", "was"),
    [("real [1 9] log was 20", 20), ("integer [1 9] expand was 3", 3), ("choice [a b] WAS b", 1)],
)
def test_a_parameter_can_say_what_it_used_to_be(domain, was):
    (parameter,) = parse_spec(f"@parameter x {domain}\n@goal cpu_time").space
    assert parameter.was == was


@pytest.mark.parametrize(
    "domain", ["integer [1 9] was 2.5", "choice [a b] was c", "real [1 9] was"]
)
def test_a_former_value_must_fit_the_type(domain):
    with pytest.raises(SpecError, match="line 1"):
        parse_spec(f"@parameter x {domain}\n@goal cpu_time")


@pytest.mark.parametrize(
    ("words", "tolerance"),
    [("0.5", Tolerance(0.5, 0)), ("5 %", Tolerance(0, 0.05)), ("any", Tolerance(float("inf"), 0))],
)
def test_a_metric_can_say_how_closely_replicas_agree(words, tolerance):
    spec = parse_spec(
        f'@parameter x real [0 1]\n@metric m from out after "m" within {words}\n@goal m'
    )
    assert spec.metrics[0].tolerance == tolerance


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("@goal m\n@goal maximize m", "already given on line 3"),
        ("@goal m\n@goal cover m", "must be the only goal"),
        ("@goal cover m\n@goal x", "must be the only goal"),
        ("\n".join(f"@goal m + {n}*x" for n in range(5)), "the limit is 4 goals"),
        ("@goal m\n@goal n", "unknown name 'n'"),
        ("@goal m\n@parameter n integer [1 9] fidelity expand", "cannot expand"),
        ("@goal m\n@parameter n integer [1 9] fidelity if x > 0", "cannot have an 'if'"),
        ("@goal m\n@parameter n integer [1 9] fidelty", "did you mean 'fidelity'"),
        ("@goal cover m\n@parameter n integer [1 9] fidelity", "leave out 'fidelity'"),
    ],
)
def test_mistakes_in_goals_and_fidelities(lines, words):
    with pytest.raises(SpecError, match=words):
        parse_spec(f"@parameter x real [0 1]\n@metric m\n{lines}")


def test_a_fidelity_needs_something_to_seek():
    with pytest.raises(SpecError, match="none is left to seek"):
        parsed("real [0 1] fidelity")
