import numpy as np
import pytest

from specs import SpecError, parse_spec
from specs.model import simulate
from specs.parser import with_model

HEAD = "@metric error\n@goal error\n@parameter x real [0 9]\n"
SLIDES = """@application replica_exchange
@metric time
@metric accuracy
@parameter number_replicas
    $time=2+(sin($number_replicas**3);
    $accuracy=0.6+sin($number_replicas*2);
@parameter exchange_temperature
    $time=log($exchange_temperature+1)*2;
    $accuracy=(exp(-$exchange_temperature))*2;
"""
REPLICAS = parse_spec(
    "@parameter number_replicas integer [1 9]\n@parameter exchange_temperature real [0 9]\n"
    "@metric accuracy\n@goal accuracy"
)


def run(spec, params, seeds):
    params = np.tile(np.array(params, dtype=float), (len(seeds), 1))
    return simulate(spec, params, np.full(len(seeds), -1), np.array(seeds))


@pytest.mark.parametrize("read", [parse_spec, lambda text: with_model(REPLICAS, text, "m")])
def test_the_slides_unclosed_parenthesis(read):
    with pytest.raises(SpecError, match="never closed") as caught:
        read(SLIDES)
    assert (caught.value.line, caught.value.column) == (5, 13)


def test_the_slides_model_once_mended():
    values = run(with_model(REPLICAS, SLIDES.replace("**3)", "**3))"), "m"), [2, 1], [1])
    assert values["time"] == pytest.approx(2 + np.sin(8) + 2 * np.log(2))
    assert values["accuracy"] == pytest.approx(0.6 + np.sin(4) + 2 / np.e)


def test_contributions_add_up_and_then_scale():
    spec = parse_spec("@model\n$time *= 10; $time = 1;\n" + HEAD + "$time = $x; $error = $time/2")
    assert run(spec, [3], [1]) == {"time": [40], "error": [20]}


def test_noise_follows_the_seed_and_terms_are_independent():
    spec = parse_spec(HEAD + "$error = normal(1, 2) - normal(0, 2); $time = lognormal(0, 0.5);")
    values = run(spec, [0], range(1, 50_001))
    assert (values["error"].mean(), values["error"].std()) == pytest.approx((1, 8**0.5), abs=0.04)
    assert np.log(values["time"]).std() == pytest.approx(0.5, abs=0.01)
    assert run(spec, [0], [7])["time"][0] == values["time"][6]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("$eror = 1;", "did you mean 'error'"),
        ("$error = $xx;", "did you mean 'x'"),
        ("$error *= 2;", "belongs under @model"),
        ("@model\n$error *= 2;", "for this to scale"),
        ("$error = $time; $time = $error;", "depends on itself"),
        ("$error = 1 $time = 2;", "expected ';'"),
        ("$error = normal(1);", "mu, sigma"),
        ("@height 3\n$error = 1;", "under a @parameter"),
        ("@parameter y", "needs a type"),
    ],
)
def test_errors(lines, message):
    with pytest.raises(SpecError, match=message):
        parse_spec(HEAD + lines)


def test_a_second_file_cannot_add_a_parameter():
    with pytest.raises(SpecError, match=r"m, line 1, .*no parameter 'y'"):
        with_model(parse_spec(HEAD), "@parameter y\n$error=1;", "m")
