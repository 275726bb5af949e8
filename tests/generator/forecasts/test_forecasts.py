import logging
import os
import time
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast import load_model
from generator import Study
from generator.forecasts import following
from generator.forecasts.influence import idle_forecasts
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.study import engine_of
from generator.views.status import read_status
from specs import InputError, SpecError, load_spec, parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.forecasts import energy_model, series_model, telemetry
from tests.support.studies import search

HEAD = "@parameter x real [0 10]\n@metric error\n@metric work\n"


def trade_off(params):
    """More work buys less error."""
    return np.column_stack([1 / (1 + params[:, 0]), params[:, 0]])


def chosen(spec, policy="auto", forecasts=None):
    study = Study(spec, policy, forecasts=forecasts)
    medians = [np.median(search(study, trade_off, rounds=1).params[:, 0]) for _ in range(12)]
    # Once `auto` has the optimum it looks elsewhere, so its early rounds count.
    return float(np.median(medians[1:4]) if policy == "auto" else medians[-1])


def spec_with(lines):
    Path("s.kotree").write_text(HEAD + lines)
    return load_spec("s.kotree")


@pytest.mark.parametrize("policy", ["auto", "koe", "de"])
def test_another_energy_model_moves_the_jobs(policy):
    for thrifty in (2, 8):
        energy_model("e.model", lambda x, at=thrifty: 1 + 20 * (x - at) ** 2)
        spec = spec_with("@forecast joules e.model\n@goal exp(error)*joules")
        assert chosen(spec, policy) == pytest.approx(thrifty, abs=0.5)


@pytest.mark.parametrize("policy", ["auto", "koe"])
def test_another_power_model_moves_the_jobs(policy):
    telemetry("live.csv", "watts", np.full(50, 200.0))
    found = []
    for level in (100, 400):
        series_model("p.model", "power", "watts", level)
        goal = "@goal exp(error) + 2e-4*watts*exp(work)"
        found.append(chosen(spec_with(f"@forecast watts p.model follow live.csv\n{goal}"), policy))
    # The best x is 1/sqrt(2e-4*watts) - 1: 6.1 at 100 W, and 2.5 at 400.
    assert found == pytest.approx([6.1, 2.5], abs=0.7)


@pytest.mark.parametrize("policy", ["auto", "koe"])
def test_another_cpu_model_moves_the_jobs_through_a_constraint(policy):
    telemetry("live.csv", "busy", np.full(50, 50.0))
    found = []
    for level in (30, 80):
        series_model("c.model", "cpu", "busy", level)
        lines = "@forecast busy c.model follow live.csv\n@constraint busy/100*exp(work) <= 2"
        found.append(chosen(spec_with(f"{lines}\n@goal error"), policy))
    assert found == pytest.approx([2 / 0.3, 2 / 0.8], rel=0.15)


@pytest.mark.parametrize("policy", ["auto", "koe"])
@pytest.mark.parametrize(
    "lines", ["@goal error + price*work", "@constraint work <= price**-0.5 - 1\n@goal error"]
)
def test_a_study_follows_a_forecast_that_moves(policy, lines):
    price = [0.02]
    spec = parse_spec(f"{HEAD}@forecast price none follow none\n{lines}")
    study = Study(spec, policy, forecasts={"price": lambda jobs: np.full(len(jobs), price[0])})
    for price[0] in (0.02, 0.1, 0.015):
        search(study, trade_off, rounds=15)
        best = study.best()
        assert best.params["x"] == pytest.approx(price[0] ** -0.5 - 1, abs=0.4)
        cost = price[0] * best.params["x"] if "*work" in lines else 0
        assert best.goal == pytest.approx(1 / (1 + best.params["x"]) + cost, rel=0.15)


def test_a_constraint_on_each_jobs_forecast_is_kept_where_it_can_be():
    spec = parse_spec(f"{HEAD}@forecast joules none\n@constraint joules <= 9\n@goal error")
    study = Study(spec, forecasts={"joules": lambda jobs: jobs.params[:, 0] ** 2})
    assert search(study, trade_off).params.max() <= 3
    assert study.best().params["x"] == pytest.approx(3, abs=0.01)
    hopeless = Study(spec, forecasts={"joules": lambda jobs: 10 + jobs.params[:, 0]})
    assert (len(jobs := hopeless.ask(20)), jobs.params.max() < 1) == (20, True)


def test_a_forecast_can_give_the_length():
    spec = parse_spec(f"{HEAD}@forecast t none\n@predict 60*t seconds\n@goal error")
    jobs = Study(spec, forecasts={"t": lambda jobs: 1 + jobs.params[:, 0]}).ask(5)
    assert jobs.expected_flops == pytest.approx(60 * 2.5e9 * (1 + jobs.params[:, 0]))


def test_inputs_bind_to_lets_choices_and_case_columns():
    rng = np.random.default_rng(0)
    apps, modes = rng.choice(["small", "big"], 400), rng.choice(["fast", "slow"], 400)
    more = {"App": apps, "mode": modes}
    factor = np.where(apps == "big", 10, 1) * np.where(modes == "slow", 3, 1)
    energy_model("e.model", lambda x: factor * (1 + x), **more)
    Path("c.csv").write_text("app\nbig\nsmall\n")
    lines = "@parameter half real [0 5]\n@let x = 2*half\n@parameter mode choice [slow fast]\n"
    spec = parse_spec(f"{lines}@cases c.csv\n@forecast joules e.model\n@goal joules")
    jobs = (study := Study(spec, "rnd")).ask(50)
    truth = (1 + 2 * jobs.params[:, 0]) * 3 ** (1 - jobs.params[:, 1]) * 10 ** (1 - jobs.cases)
    assert (
        np.median(np.abs(engine_of(study).model.forecasts.functions["joules"](jobs) / truth - 1))
        < 0.05
    )
    with pytest.raises(SpecError, match="never saw mode = quick"):
        Study(parse_spec(spec.text.replace("fast", "quick")))
    Path("c.csv").write_text("name,app\na,\nb,NA\nc,huge\n")
    with pytest.raises(SpecError, match="never saw App = huge"):
        Study(parse_spec(spec.text))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("@parameter y real [0 1]\n@forecast j e.model", "needs 'x', which is no parameter"),
        ("@parameter x choice [a b]\n@forecast j e.model", "choices are words"),
        ("@parameter x real [0 1]\n@forecast j gone.model", "line 2.*cannot read"),
        ("@parameter x real [0 1]\n@forecast j e.model follow f", "follows no file"),
        ("@parameter x real [0 1]\n@forecast j e.model\n@let k = j", "cannot use"),
        ("@parameter x real [0 1]\n@forecast j e.model\n@fail j > 1", "cannot use"),
    ],
)
def test_a_forecast_that_does_not_fit_is_explained(lines, message):
    energy_model("e.model", lambda x: 1 + x)
    with pytest.raises(SpecError, match=message):
        Study(parse_spec(f"{lines}\n@goal j"))


def test_an_injected_forecast_must_be_declared_and_fit():
    with pytest.raises(InputError, match="no forecast 'j'"):
        Study(parse_spec(f"{HEAD}@goal error"), forecasts={"j": len})
    study = Study(parse_spec(f"{HEAD}@forecast j none\n@goal j"), forecasts={"j": lambda _: [1, 2]})
    with pytest.raises(InputError, match="gave 2 values for 100 jobs"):
        search(study, trade_off)


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (lambda: os.remove("live.csv"), "cannot be read"),
        (lambda: telemetry("live.csv", "watts", np.full(50, 9.0), age=14 * 3600), "is stale"),
        (lambda: telemetry("live.csv", "watts", np.full(3, 9.0)), "must end in 16 rows"),
        (lambda: telemetry("live.csv", "other", np.full(50, 9.0)), "no column 'watts'"),
        (lambda: Path("live.csv").write_bytes(b"\0\1\2"), "live.csv"),
    ],
)
def test_bad_telemetry_warns_once_and_never_stops_the_loop(trouble, said, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    series_model("p.model", "power", "watts", 100, method="persistence")
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    spec = spec_with("@forecast watts p.model follow live.csv\n@goal error + watts*work")

    def value_after(change):
        clock[0] += 60
        change()
        study.ask(1)
        return engine_of(study).model.forecasts.functions["watts"](study.ask(1))[0]

    def fresh():
        telemetry("live.csv", "watts", np.full(50, 300.0))

    fresh()
    study = Study(spec)
    values = [value_after(change) for change in (fresh, trouble, lambda: None, fresh)]
    assert values == pytest.approx([300, 100, 100, 300], rel=0.02)
    assert [r.levelname for r in caplog.records] == ["WARNING", "INFO"]
    assert said in caplog.text


@pytest.mark.parametrize("newest_first", [False, True])
def test_only_the_ends_of_a_large_live_file_are_read(newest_first):
    series_model("p.model", "power", "watts", 100, method="persistence")
    telemetry("live.csv", "watts", np.arange(100_000.0))
    header, *rows = Path("live.csv").read_text().splitlines()
    rows[50_000] = "in the middle, and, unreadable"
    Path("live.csv").write_text("\n".join([header, *(rows[::-1] if newest_first else rows), "17"]))
    study = Study(spec_with("@forecast watts p.model follow live.csv\n@goal error + watts*work"))
    assert engine_of(study).model.forecasts.functions["watts"](study.ask(1))[0] == pytest.approx(
        99_999
    )


@pytest.fixture
def small_ends(monkeypatch):
    """A model, and the live file of which it reads 1,000 bytes at either end."""
    monkeypatch.setattr(following, "_LEAST_END_BYTES", 1000)
    series_model("p.model", "power", "watts", 100, method="persistence")
    return load_model("p.model"), following.LiveFile(Path("live.csv"))


def test_a_mistake_near_the_end_of_a_large_live_file_is_quoted(small_ends):
    model, live = small_ends
    telemetry("live.csv", "watts", [*range(500), "oops", 1])
    with pytest.raises(InputError, match=r"live.csv, the line '\d+,oops', column watts"):
        live.outlook(model)


def test_the_ends_grow_until_they_hold_a_window_of_one_machine(small_ends):
    model, live = small_ends
    times = int(time.time()) - 30 * np.arange(100)[::-1]
    rows = (f"{at},{node},{200 + node}\n" for at in times for node in range(20))
    Path("live.csv").write_text("timestamp,node,watts\n" + "".join(rows))
    own = model.for_table(time=None, where={"node": "7"})
    assert live.outlook(own).mean[0] == pytest.approx(207)


def test_a_file_that_is_written_but_gets_no_new_row_goes_stale(small_ends, monkeypatch):
    model, live = small_ends
    telemetry("live.csv", "watts", np.full(20, 9.0), age=-9 * 3600)  # local time, in Tokyo
    live.outlook(model)
    later = time.time() + 1200
    monkeypatch.setattr(time, "time", lambda: later)
    os.utime("live.csv", (later, later))
    with pytest.raises(InputError, match="stale, by 20 minutes"):
        live.outlook(model)


def test_a_floor_goes_by_the_coming_trough():
    series_model("c.model", "cpu", "idle", 50)
    telemetry("live.csv", "idle", np.full(50, 50.0))
    spec = spec_with("@forecast idle c.model follow live.csv\n@constraint idle >= 20\n@goal error")
    forecasts = engine_of(Study(spec)).model.forecasts
    forecasts.functions["idle"].outlook.mean[:] = [50, 40, 25, 10]
    assert forecasts.load() == 2


@pytest.mark.parametrize(
    "cap",
    ["@constraint 1 >= w/1000", "@let kw = 1\n@let most = 1000*kw\n@constraint w <= most"],
    ids=["number", "let"],
)
def test_a_cap_stops_jobs_while_it_is_exceeded_and_rules_out_no_result(cap):
    watts = [500.0]
    spec = parse_spec(f"{HEAD}@forecast w none follow none\n{cap}\n@goal error")
    study = Study(spec, forecasts={"w": lambda jobs: watts})
    loop = Loop(engine_of(study), ScriptedFleet(), Plan(unsent=8))
    submitted = []
    for watts[0] in (1200, 500, 1200):
        submitted.append(loop.tick().submitted)
    study.tell(np.arange(8), np.ones((8, 2)))
    assert (submitted, study.best().goal) == ([0, 8, 0], 1)


@pytest.mark.parametrize(
    ("lines", "idle"),
    [
        ("@goal error", {"w", "j", "flat"}),
        ("@goal error*w*j*flat", {"w", "flat"}),
        ("@goal log(error) + w + j\n@constraint flat*work < 3", {"w"}),
        ("@goal error + 1e-9*w*work + j*flat", {"flat"}),
        ("@goal error*j*flat\n@constraint w < 3", {"flat"}),
    ],
)
def test_a_forecast_that_cannot_affect_the_ranking_is_named(lines, idle):
    declared = "@forecast w none follow none\n@forecast j none\n@forecast flat none\n"
    given = {"w": lambda _: 5, "j": lambda jobs: 1 + jobs.params[:, 0], "flat": lambda _: 2}
    study = Study(parse_spec(HEAD + declared + lines), forecasts=given)
    assert {
        warning.split()[0] for warning in idle_forecasts(engine_of(study).model.forecasts)
    } == idle


def test_the_store_keeps_the_model_and_learns_again_under_a_new_one(db):
    lines = "@forecast joules e.model\n@goal joules"
    for thrifty in (2, 8):
        energy_model("e.model", lambda x, at=thrifty: 1 + (x - at) ** 2)
        with StudyWriter.claim(db, spec_with(lines), policy="rnd") as store:
            study, fleet = store.load(), ScriptedFleet(trade_off, metrics=2)
            loop = Loop(study, fleet, Plan(unsent=300, jobs=300), store)
            for _ in range(2):
                loop.tick()
                fleet.work()
            store.snapshot(study)
        os.remove("e.model")
        with StudyReader.open(db) as stored:
            assert stored.load().best().params["x"] == pytest.approx(thrifty, abs=0.4)
            changes = read_status(stored).spec_changes
    assert changes == ["@forecast joules has another model"]
