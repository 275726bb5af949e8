import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast.kinds import KINDS
from specs import read_table
from tests.support.command import kotree, kotree_json
from tests.support.telemetry import cluster, csv_text

RIDGE = ("--features", "load", "--method", "ridge")


@pytest.fixture(autouse=True)
def _telemetry():
    Path("t.csv").write_text(csv_text(**cluster()))


def test_train_evaluate_and_predict():
    trained = kotree("forecast", "train", "power", "t.csv", *RIDGE)
    assert "power_w (W), 4 steps ahead" in trained.out
    assert "Saved in power.model" in trained.out
    saved = ("power", "t.csv", "--model", "power.model")
    report = kotree_json("forecast", "evaluate", *saved, "--predictions", "p.csv")
    assert report == kotree_json("forecast", "evaluate", "power", "t.csv", *RIDGE)
    assert list(report["methods"]) == ["persistence", "linear", "ridge"]
    rows = read_table("p.csv")
    assert rows.columns == ("actual", "predicted")
    errors = rows.numbers("actual") - rows.numbers("predicted")
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(report["test"]["rmse"])
    steps = kotree_json("forecast", "predict", *saved, "--target", "Power W")["forecast"]
    assert [step["low"] < step["mean"] < step["high"] for step in steps] == [True] * 4
    assert "2023-11-15 03:13:20 UTC" in kotree("forecast", "predict", *saved).out


def test_by_default_every_method_is_tried_with_progress(caplog):
    finished = kotree("forecast", "evaluate", "cpu", "t.csv", "--epochs", 1, "--window", 2)
    assert finished.out.startswith("load, 4 steps ahead")
    for method in ("persistence", "linear", "ridge", "lstm", "transformer", "ensemble", "blend"):
        assert f" {method} " in finished.out
    assert "training transformer" in caplog.text


def test_an_estimate_warns_of_an_input_that_is_the_target():
    columns = cluster()
    Path("t.csv").write_text(csv_text(**columns, joules=30 * columns["power_w"]))
    command = ("forecast", "evaluate", "power", "t.csv", "--estimate", *RIDGE)
    report = kotree_json(*command)
    assert report["gain_over_linear"] > 0.8
    assert "validation" not in report["methods"]["persistence"]
    assert not kotree(*command).err
    assert "'joules' is the target in another unit" in kotree(*command, "--features", "joules").err


def test_testing_on_training_rows_is_pointed_out():
    kotree("forecast", "train", "power", "t.csv", *RIDGE, "--test-share", 0)
    finished = kotree("forecast", "evaluate", "power", "t.csv", "--model", "power.model")
    assert "117 test rows are from times that the model was trained on" in finished.err


def test_each_kind_has_its_commands_and_shows_only_its_own_flags():
    for action in ("train", "evaluate", "predict"):
        listed = kotree("forecast", action, "--help").out.partition("Commands:")[2]
        assert re.findall(r"^  (\w+)", listed, re.MULTILINE) == list(KINDS)
    shown = kotree("forecast", "train", "energy", "--help").out
    assert ("--before" in shown, "--steps" in shown, "--report" in shown) == (True, False, False)


def test_flags_may_come_before_the_kind():
    flags = "--json", "--target", "load", "--daily", "--method=ridge", "--unit", "power"
    finished = kotree("forecast", "train", *flags, "cpu", "t.csv", "--seed", 0)
    assert json.loads(finished.out)["unit"] == "power"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train powr t.csv", "Did you mean 'power'"),
        ("train power t.csv --out t.csv", "would be overwritten"),
        ("train power t.csv --out nowhere/m", "folder is missing"),
        ("train power t.csv --predictions p.csv", "No such option"),
        ("train energy t.csv --steps 2", "No such option"),
        ("train power t.csv --studies", "No such option"),
        ("predict energy t.csv", "needs --model"),
        ("train power t.csv --where node", "COLUMN=VALUE"),
        ("train power t.csv --estimate --steps 2", "takes no --steps"),
        ("evaluate power t.csv --test-share 0", "no rows to test"),
        ("predict cpu t.csv --model power.model", "a model of power, not of cpu"),
        ("predict power t.csv --model power.model --steps 8", "another --steps: 4"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    kotree("forecast", "train", "power", "t.csv", *RIDGE)
    finished = kotree("forecast", *arguments.split())
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err


def test_without_torch_baselines_work_and_networks_say_what_to_install():
    script = """
import sys
sys.modules["torch"] = sys.modules["sklearn"] = None
from tests.support.command import kotree
print(kotree("forecast", "train", "--help").code, "numpy" in sys.modules)
print(kotree("forecast", "train", "power", "t.csv", "--method", "ridge").code)
print(kotree("forecast", "predict", "power", "t.csv", "--model", "power.model").code)
print(kotree("forecast", "train", "power", "t.csv").err)
"""
    root = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[:3] == ["0 False", "0", "0"]
    assert "install kotree's 'forecast' extra" in lines[3]
    assert "--method ridge" in lines[3]


def test_a_model_keeps_the_unit_of_the_cells_that_it_learned_from():
    columns = cluster()
    watts = columns.pop("power_w")
    for name, unit, size in (("t", "W", 1), ("later", "kW", 1000)):
        cells = [f"{w / size} {unit}" for w in watts]
        Path(f"{name}.csv").write_text(csv_text(**columns, power=cells))
    assert kotree_json("forecast", "train", "power", "t.csv", *RIDGE)["unit"] == "W"
    first, later = (
        kotree_json("forecast", "predict", "power", file, "--model=power.model")["forecast"][0]
        for file in ("t.csv", "later.csv")
    )
    assert later == pytest.approx(first)
