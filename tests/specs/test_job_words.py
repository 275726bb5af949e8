"""What a program gets: steps, flags, conditional parameters and formats."""

from decimal import Decimal

import numpy as np
import pytest

from specs import SpecError, load_spec, parse_spec
from specs.inputs import InputFiles
from specs.warnings import spec_warnings

GOAL = "\n@metric m\n@goal m\n"
TREE = """
@parameter opt choice [sgd adam]
@parameter base real [0 1] if opt == sgd
@parameter rate real [0 1] if opt == sgd default 0.25
@parameter luby choice [-luby -no-luby] if opt == sgd
@parameter fast flag "--mode fast" if opt == sgd
@parameter depth integer [1 9] if rate < 0.5
@let twice = 2*base
"""


def words(spec, **given):
    row = spec.space.row(spec.space.describe(spec.space.high) | given)
    params, names = spec.canonical(row[None]), InputFiles(spec).names_used
    values = next(spec.job_values(params, np.array([-1]), np.array([1]), names))
    return spec.words(spec.command, values)


def loaded(folder, text, template=None):
    if template:
        (folder / "t").write_text(template)
        text += "\n@input in.txt template t"
    (folder / "s.kotree").write_text(text + GOAL)
    return load_spec(folder / "s.kotree")


@pytest.mark.parametrize(
    ("domain", "first", "step", "count"),
    [
        ("integer [25 200] step 25", "25", "25", 8),
        ("integer [-7 10] step 4", "-7", "4", 5),
        ("real [0.55 0.95] step 0.01", "0.55", "0.01", 41),
        ("real [-0.3 0.35] step 0.1", "-0.3", "0.1", 7),
        ("real [0.001 1] step 0.111 log", "0.001", "0.111", 10),
        ("integer [2 64] log step 8", "2", "8", 8),
        ("real [1e-30 5e-30] step 1e-30", "1e-30", "1e-30", 5),
    ],
)
def test_a_step_gives_exactly_the_values_on_its_grid(domain, first, step, count):
    space = parse_spec(f"@parameter x {domain}{GOAL}").space
    drawn = np.unique(space.from_unit(np.linspace(0, 1, 20_000)[:, None]))[:, None]
    assert drawn[:, 0].tolist() == [float(Decimal(first) + k * Decimal(step)) for k in range(count)]
    assert (space.size, space.contains(drawn).all()) == (count, True)
    assert (space.from_unit(space.to_unit(drawn)) == drawn).all()
    assert not space.contains(drawn[:-1] + float(step) / 2).any()


@pytest.mark.parametrize(
    ("command", "for_sgd", "for_adam"),
    [
        ("p --base {base} x", "p --base 1.0 x", "p x"),
        ("p -v --base={base} x", "p -v --base=1.0 x", "p -v x"),
        ("p in {base}", "p in 1.0", "p in"),
        ("p --n=1 {base} -1 {base}", "p --n=1 1.0 -1 1.0", "p --n=1 -1"),
        ("p --range {base} {twice} -q", "p --range 1.0 2 -q", "p -q"),
        ("p --rate {rate}", "p --rate 0.125", "p --rate 0.25"),
        ("p -v {luby}", "p -v -no-luby", "p -v"),
        ("p -v {fast} -f{fast:d}", "p -v --mode fast -f1", "p -v -f0"),
        ("p {{base}}", "p {base}", "p {base}"),
        ("p -d {depth}", "p -d 9", "p"),
    ],
)
def test_an_inactive_parameter_leaves_the_command_or_takes_its_default(command, for_sgd, for_adam):
    spec = parse_spec(f"{TREE}@command {command}{GOAL}")
    assert words(spec, opt="sgd", rate=0.125) == for_sgd.split()
    assert words(spec, opt="adam", rate=0.125) == for_adam.split()


def test_a_constraint_does_not_bind_a_parameter_that_is_not_there():
    spec = parse_spec(f"{TREE}@constraint twice > 1.5\n@fail m > base{GOAL}")
    params = spec.canonical(np.array([[0, 0.1, 0, 0, 0, 1], [1, 0.1, 0, 0, 0, 1]]))
    lookup = spec.lookup(params, np.array([-1, -1]), lambda _: np.array([5.0, 5.0]))
    assert spec.constraints[0].holds(lookup, 2).tolist() == [False, True]
    assert spec.failures[0].holds(lookup, 2).tolist() == [True, False]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("@parameter x real [0 1] step 0", "above 0"),
        ("@parameter x real [0 1] step 2", "longer than the range"),
        ("@parameter x integer [0 9] step 0.5", "whole number"),
        ("@parameter x real [0 1e9] step 1e-9", "12 digits"),
        ("@parameter x real [0 1] default 2", "0 to 1"),
        ("@parameter x integer [25 200] default 60 step 25", "in steps of 25"),
        ("@parameter x choice [a b] default c", "no choice 'c'"),
        ("@parameter x real [0 1] default 0 default 1", "twice"),
        ("@parameter x flag", "the text that the flag gives"),
        ("@parameter x flag -x default maybe", "on or off"),
        ("@parameter x real [0 1] if x > 0.5", "x itself"),
        ("@parameter x real [0 1] if y > 0.5\n@parameter y real [0 1] if x > 0.5", "itself"),
        ("@parameter x real [0 1] if m > 0.5", "cannot use a metric"),
        ("@parameter x real [0 1] if opt == rms", "never 'rms'"),
        ('@command sh -c "p {base}"', "give base a default"),
        ("@command p {opt},{base}", "give base a default"),
    ],
)
def test_faulty_parameters_are_refused(lines, reason):
    with pytest.raises(SpecError, match=reason):
        parse_spec(TREE + lines + GOAL)


@pytest.mark.parametrize("field", ["{x}", "{x:g}", "{y}"])
def test_a_small_negative_number_does_not_look_like_an_option(field):
    spec = parse_spec(f"@parameter x real [-1 1]\n@let y = x\n@command p --x {field}{GOAL}")
    assert words(spec, x=-6.1e-05) == ["p", "--x", "-0.000061"]
    assert words(spec, x=6.1e-05) == ["p", "--x", "6.1e-05"]


@pytest.mark.parametrize("style", [".1f", "8.3f", ".2e", ".2g", ".2", "g", "d", "+.0f"])
@pytest.mark.parametrize("domain", ["[0.151 9.949]", "[-3.27 -0.0123]", "[1e-5 12.345] log"])
def test_a_job_is_made_at_the_value_that_its_format_prints(tmp_path, style, domain):
    spec = loaded(tmp_path, f"@parameter x real {domain}", f"x = {{x:{style}}}")
    values = spec.settings(np.linspace(0, 1, 2001)[:, None])
    field = InputFiles(spec).templates[0].fields[0]
    assert [float(field.render(x)) for x in values[:, 0].tolist()] == values[:, 0].tolist()
    assert spec.space.contains(values).all()
    assert len(np.unique(values)) > 2


@pytest.mark.parametrize(
    ("domain", "reason"),
    [
        ("real [0.01 0.04]", "can print no value"),
        ("choice [0.1 0.25]", "would print 0.25 as 0.2"),
        ("real [0 1] step 0.05", "would print 0.05 as 0.1"),
    ],
)
def test_a_format_that_must_misprint_is_refused(tmp_path, domain, reason):
    with pytest.raises(SpecError, match=reason):
        loaded(tmp_path, f"@parameter x {domain}\n@command p {{x:.1f}}")


@pytest.mark.parametrize(
    ("lines", "template", "warning"),
    [
        ("", "variable x equal {x}\nfix ${x}", "line 2: ${x} becomes a $ and then the value"),
        ("@command p {x*2}", None, "@let NAME = x*2"),
        ("", "a = {sqrt(x) + 1:.2f}", "@let NAME = sqrt(x) + 1"),
        ("", "a = { x }", "Write {x}"),
        ('@parameter c choice ["" --long]\n@command p {c}', None, "as an empty argument"),
        ('@parameter c choice [-O2 "-O3 -g"]\n@command p {c}', None, "as one argument"),
        ("@parameter r real [1e-5 0.1] log\n@command p {r:.4f}", None, "starts at 0.0001"),
        ("@command p {x} -o run{x:.1f}", None, "wherever it is used"),
        ("@parameter y real [0 1] if x > 0.5", "y = {y}", "0.5 stands in for it"),
        ("@metric n\n@penalty n = 1", None, "changes nothing"),
        ("@metric n\n@penalty n = 1\n@constraint n < 1", None, "Add: @penalty m = VALUE"),
        ("@command p {x:.2f}", '${{x}} {{x}} {"x": {x:.2f}} {print $1} {y*2} {2}', None),
    ],
)
def test_likely_mistakes_get_a_warning(tmp_path, lines, template, warning):
    spec = loaded(tmp_path, f"@parameter x real [0 1]\n{lines}", template)
    warnings = spec_warnings(spec, InputFiles(spec))
    assert [warning in each for each in warnings] == [True] * bool(warning)
