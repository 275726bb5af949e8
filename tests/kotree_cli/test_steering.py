"""`@forecast` under `check`, `run`, `daemon` and `emulate`."""

import sys
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast.series import training as series
from specs import read_table
from tests.support.command import kotree, kotree_json
from tests.support.forecasts import energy_model, series_model, telemetry
from tests.support.studies import BOWL

FLEET = ["--host-count", 300, "--daily-cycle", 0.7, "--hours", 60, "--policy", "rnd"]
EMULATED = "@parameter x real [0 10]\n@metric e\n@goal e\n@model\n$time=7200; $e=1;\n"


def test_check_explains_a_forecast_and_warns_of_an_idle_one():
    series_model("p.model", "power", "watts", 100)
    telemetry("live.csv", "watts", np.full(50, 100.0))
    lines = "@parameter x real [0 1]\n@metric e\n@forecast watts p.model follow live.csv\n"
    Path("s.kotree").write_text(lines + "@goal e*watts")
    finished = kotree("check", "s.kotree")
    assert (finished.code, "cannot affect the ranking" in finished.err) == (0, True)
    assert "watts is the forecast of watts (linear), from live.csv" in finished.out
    Path("s.kotree").write_text(lines + "@goal e\n@constraint watts < 200")
    report = kotree_json("check", "s.kotree")
    assert (report["warnings"], "Fewer jobs are made" in report["meaning"]) == ([], True)


def test_run_and_emulate_follow_an_energy_model():
    energy_model("e.model", lambda x: 1 + (x - 7) ** 2)
    command = f'@command "{sys.executable}" -S -c "print(\'e=1\')"\n'
    spec = command + "@forecast joules e.model\n" + EMULATED.replace("@goal e", "@goal e*joules")
    Path("s.kotree").write_text(spec)
    ran = kotree_json("run", "s.kotree", "--jobs", 40)
    emulated = kotree_json("emulate", "s.kotree", "--host-count", 50, "--hours", 24)
    assert [r["best"]["params"]["x"] for r in (ran, emulated)] == pytest.approx([7, 7], abs=0.5)
    assert emulated["true_goal"] == pytest.approx(1, abs=0.3)


def test_the_daemon_throttles_under_a_cap_and_goes_on_without_telemetry(project, daemon):
    series_model("p.model", "power", "watts", 100, method="persistence")
    lines = "@forecast watts p.model follow live.csv\n@constraint watts <= 200\n"
    Path("s.kotree").write_text(BOWL + lines + "@command sweep {x} {y}")
    telemetry("live.csv", "watts", np.full(50, 300.0))
    assert (kotree(*daemon, "--once").code, len(project.units())) == (0, 0)
    Path("live.csv").unlink()
    assert (kotree(*daemon, "--once").code, len(project.units())) == (0, 20)


def test_a_cap_holds_on_the_emulators_own_load_and_a_forecast_enlarges_the_queue():
    def emulate(lines, *options):
        Path("s.kotree").write_text(lines + EMULATED)
        summary = kotree_json("emulate", "s.kotree", *FLEET, "--telemetry", "load.csv", *options)
        return summary, read_table("load.csv")

    free, load = emulate("", "--tick", 1200)
    for kind, target in (("power", "watts"), ("cpu", "busy")):
        trained = series.train(load, kind=kind, target=target, method="ridge", daily=kind == "cpu")
        trained.model.save(kind)
    cap = 0.6 * load.numbers("watts").mean()
    lines = f"@forecast watts power follow elsewhere.csv\n@constraint watts <= {cap}\n"
    watts = emulate(lines, "--tick", 1200, "--own-load")[1].numbers("watts")
    assert np.mean(load.numbers("watts") <= cap) < 0.5 < 0.9 < np.mean(watts <= cap)
    assert watts.mean() > 0.4 * cap
    ahead, _ = emulate("@forecast busy cpu\n", "--tick", 1200, "--ahead-of", "busy")
    assert 1 < ahead["queue_hours"] / free["queue_hours"] < 1.5
    assert "'bussy' is none" in kotree("emulate", "s.kotree", "--ahead-of", "bussy").err
