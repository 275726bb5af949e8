"""Formulas and conditions."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from specs import SpecError, parse_spec
from specs.conditions import edges

HEAD = """
@parameter a integer [0 9]
@parameter b integer [0 9]
@parameter norm choice [l1 l2 "l-inf" 3d]
@parameter cost choice [plain l1]
@parameter fast flag "--fast"
@metric m
@goal m
"""


def every_setting(spec):
    return spec.space.from_grid(np.array(list(product(*map(range, spec.space.shape)))))


def kept(spec, params, cases=-1):
    lookup = spec.lookup(params, np.full(len(params), cases))
    return np.all([c.holds(lookup, len(params)) for c in spec.constraints], axis=0)


def value_of(formula, head="@parameter x integer [3 3]\n"):
    spec = parse_spec(f"{head}@let v = {formula}\n@goal cpu_time")
    return next(spec.job_values(spec.space.low[None], np.array([-1]), np.array([1]), {"v"}))["v"]


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("a == b", None),
        ("a != b and a + b < 7", None),
        ("a < 2 or a > 7 and b == 3", None),
        ("(a < 2 or a > 7) and b == 3", None),
        ("not a < 2 or b < 2", None),
        ("not (a < 2 or b >= 2 and not a == 5)", None),
        ("(a + b) % 3 == 0 or ((a) > (b))", None),
        ("-a % 4 == 1", None),
        ('norm != "l1" or cost != "plain"', None),
        ("norm != l1 or cost != plain", 'norm != "l1" or cost != "plain"'),
        ("norm == l-inf or 3d == norm", 'norm in ("l-inf", "3d")'),
        ("not (norm=='l2' and a>3)", None),
        ("norm == cost", None),
        ("fast", None),
        ("not fast or (a > 4)", None),
        ("(fast) and a > 4", None),
        ("fast == off OR a + fast == 3", "fast == 0 or a + fast == 3"),
    ],
)
def test_conditions_mean_what_they_do_in_python(written, in_python):
    spec = parse_spec(f"{HEAD}@constraint {written}")
    params = every_setting(spec)
    code = compile(in_python or written, "", "eval")
    expected = [bool(eval(code, {}, spec.space.describe(row))) for row in params]
    assert 0 < sum(expected) < len(expected)
    assert kept(spec, params).tolist() == expected


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("norm == l3", "norm is never 'l3'"),
        ("norm < 2", "the choices of 'norm' are words"),
        ('a == "l1"', "only a choice of words"),
        ("a", "expected a comparison"),
        ("a < 2 && b < 2", "'and' and 'or'"),
        ("a < 5%", "write 5% as 0.05"),
        ("(a < 2 or b < 2", r"expected '\)'"),
        ("not " * 60 + "fast", "nested"),
        ("(" * 60 + "fast" + ")" * 60, "nested"),
    ],
)
def test_a_faulty_condition_is_refused_with_the_cause(written, reason):
    with pytest.raises(SpecError, match=reason):
        parse_spec(f"{HEAD}@constraint {written}")


@pytest.mark.parametrize(
    ("written", "margins"),
    [
        ("a <= b", [-5]),
        ("a > b", [5]),
        ("a <= 3 and b <= 3", [-1, 4]),
        ("a >= 3 or b <= 3", [1]),
        ("a >= 9 or (a <= 3 and b <= 9)", [-1]),
        ("abs(a - b) <= 1", [-6, 4]),
        ("abs(a - b) >= 1", [-4]),
        ("a == b", [5]),
        ("a != b", [0]),
    ],
)
def test_a_margin_is_how_far_each_edge_is_crossed(written, margins):
    spec = parse_spec(f"{HEAD}@constraint {written}")
    lookup = spec.lookup(np.array([[2.0, 7, 0, 0, 0]]), np.array([-1]))
    each = [edge for constraint in spec.constraints for edge in edges(constraint)]
    assert [edge.margin(lookup, 1).item() for edge in each] == margins


def test_a_case_column_of_words_can_be_compared():
    text = f"{HEAD}@cases c.csv\n@constraint family != hard or a > 4"
    spec = parse_spec(text, cases="name,family\np,easy\nq,hard\n")
    params = every_setting(spec)
    assert kept(spec, params, 0).all()
    assert (kept(spec, params, 1) == (params[:, 0] > 4)).all()


@pytest.mark.parametrize(
    "condition",
    [
        "a + b <= {0.3}",
        "a + b < {0.8}",
        "a - b - {0.1} == 0",
        "a*b >= {0.07}",
        "a*3 != b",
        "a / b > 3 or a / b < 3",
        "a % b == 0",
        "1 - a - b >= 0",
    ],
)
@pytest.mark.parametrize("domain", ["choice [0.1 0.2 0.3 0.6 0.7 0.9]", "real [0.1 1] step 0.1"])
def test_decimals_compare_as_they_were_written(condition, domain):
    plain = condition.replace("{", "").replace("}", "")
    spec = parse_spec(
        f"@parameter a {domain}\n@parameter b {domain}\n@goal cpu_time\n@constraint {plain}"
    )
    params, exact = every_setting(spec), condition.replace("{", "F('").replace("}", "')")
    settings = (spec.space.describe(row).items() for row in params)
    expected = [eval(exact, {"F": Fraction}, {k: Fraction(str(v)) for k, v in s}) for s in settings]
    assert kept(spec, params).tolist() == expected


def test_real_numbers_get_no_tolerance_in_an_inequality():
    spec = parse_spec("@parameter a real [0 1]\n@goal cpu_time\n@constraint a + 0.5 <= 1")
    assert kept(spec, np.array([[0.5], [0.5 + 2**-52]])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("17 % x", 2),
        ("2 + 7 % x * 2", 4),
        ("floor(x/2) + 10*ceil(x/2)", 21),
        ("log10(1000)", 3),
        ("cos(pi*x) + sin(pi/2)", 0),
        ("pi", math.pi),
        ("19*x*0.01", 0.57),
        ("floor(0.19*x*100)", 57),
    ],
)
def test_functions_and_values_without_rounding_noise(formula, value):
    assert value_of(formula) == value


@pytest.mark.parametrize("name", ["pi", "mean", "slot", "or", "not", "score", "on", "step", "if"])
def test_a_declared_name_keeps_its_meaning(name):
    assert value_of(f"{name}*2", f"@parameter {name} integer [3 3]\n") == 6
    assert value_of(f"{name} + 1", f"@parameter x real [0 1]\n@let {name} = 4\n") == 5
    column = f"@parameter x real [0 1]\n@cases c.csv\n@goal cpu_time\n@constraint {name} > x"
    spec = parse_spec(f"{column}\n@command p {{{name}}}", cases=f"id,{name}\na,0.5\n")
    assert kept(spec, np.array([[0.4], [0.6]]), 0).tolist() == [True, False]
    values = next(spec.job_values(np.zeros((1, 1)), np.array([0]), np.array([1]), {name}))
    assert spec.words(spec.command, values) == ["p", "0.5"]
    metric = parse_spec(f"@parameter x real [0 1]\n@goal {name}\n@metric {name}\n@fail 0 > {name}")
    assert [r.name for r in metric.goal.references + metric.failures[0].references] == [name] * 2


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("@constraint mean(a*2) < 1", "uses no metric"),
        ("@constraint mean(m - mean(m)) < 1", "one result"),
        ("@constraint exp(-m) < 1", r"as mean\(\) is"),
        ("@constraint median(m) < 1", r"mean\(log\(m\)\)"),
        ("@metric r = s + 1\n@metric s = m", "used before its @metric"),
        ("@metric r = r + m", "used before its @metric"),
        ("@let v = mean(m*2)", "cannot use a metric"),
        ("@penalty n = 1", "no metric 'n'"),
        ("@penalty m = 2*m", "has no metrics"),
        ("@penalty m = 1\n@penalty m = 2", "already given"),
        ("@success exit 256", "from 0 to 255"),
        ("@time_limit m", "before a job runs"),
    ],
)
def test_misused_formulas_are_refused(lines, reason):
    with pytest.raises(SpecError, match=reason):
        parse_spec(HEAD + lines)
