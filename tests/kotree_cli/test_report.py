import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

from assessment import Distributed, TimeOuts
from generator import Best, State
from generator.forecasts.following import LiveFile
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import controls
from generator.store.summaries import Mark, Progress
from generator.store.writer import StudyWriter
from kotree_cli.pages import (
    NO_VALUE,
    Axis,
    Figure,
    Page,
    Section,
    Series,
    compact,
    export_figures,
    plot,
)
from kotree_cli.reports.cells import cells_figure
from kotree_cli.reports.progress import progress_blocks
from specs import load_spec
from tests.support.command import UNPRIVILEGED, kotree, kotree_json
from tests.support.fleets import ScriptedFleet
from tests.support.forecasts import STEP, energy_model, series_model
from tests.support.reports import (
    HOSTILE,
    PLANE,
    dots_per_inch,
    empty,
    imported,
    plane,
    report,
    sampled,
)
from tests.support.studies import bowl_spec


def worked(spec, fleet, jobs, **outcome):
    with StudyWriter.claim("kotree.db", spec) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=jobs, jobs=jobs), store)
        loop.tick()
        fleet.work(**outcome)
        loop.tick()


def test_its_numbers_are_those_of_the_results(db):
    points = plane()
    points["m"][::10] = np.nan
    imported(PLANE, db, **points)
    page, best = report("--db", db), kotree_json("best", "--db", db)
    assert page.texts("//h2/text()") == [
        "What is the best setting?",
        "Which parameters matter?",
        "Where did the CPU go?",
        "What is the daemon doing?",
    ]
    assert float(page.fact("Best goal")) == pytest.approx(best["goal"], rel=1e-3)
    assert float(page.row("x")[0]) == pytest.approx(best["params"]["x"], rel=1e-5)
    assert (page.fact("Results"), page.fact("CPU time")) == ("400", "10 hours")
    assert (page.row("useful"), page.row("failed")) == (["360", "9"], ["40", "1"])
    assert "90% was useful, 0% timed out, 10% failed" in page.text
    shares = re.search(r"x accounts for (.+?)% of the variation, y for (.+?)%", page.text).groups()
    assert [float(share) for share in shares] == pytest.approx([90, 10], abs=0.5)
    assert "sample" not in page.text
    per_job, per_hour = (
        page.series(f"progress-per-{x}", "best single result") for x in ("job", "cpu-time")
    )
    records = np.fmin.accumulate(points["m"])
    np.testing.assert_allclose(per_job.y, records[per_job.x - 1], rtol=1e-4)
    np.testing.assert_allclose(per_hour.x, per_job.x * 90 / 3600)


@pytest.mark.parametrize(
    ("order", "verdict"), [(1, "still improving"), (-1, "not improved in the last 399 results")]
)
def test_it_says_whether_a_maximised_goal_still_improves(order, verdict):
    x = np.linspace(0, 1, 400)[::order]
    imported("@parameter x real [0 1]\n@metric m\n@goal maximize m", x=x, m=5 + x)
    page = report()
    assert verdict in page.text
    assert page.series("progress-per-job", "best single result").y.iloc[-1] == 6


def test_a_lucky_record_is_not_called_progress():
    for seed in range(2):
        points = plane(seed=seed) | {"m": np.random.default_rng(seed).normal(0, 1, 400)}
        points["m"][-1] = -3 - seed
        imported(PLANE, **points)
    assert "It shows no clear progress now: over the last 400 results and 10 hours" in report().text


def test_an_emulation_agrees_with_the_emulators_own_accounts():
    model = "@quorum 2\n@model\n$m=$x; $time=3600*(1+$y);"
    Path("s.kotree").write_text(PLANE + model)
    options = ["--host-count", 20, "--hours", 72, "--tick", 3600, "--policy", "rnd"]
    truth = kotree_json("emulate", "s.kotree", *options, "--db", "kotree.db")
    page, status = report(), kotree_json("status")
    lengths, learned = status["lengths"], truth["validated_jobs"] - status["checked"]
    assert page.row("useful")[0] == f"{learned - status['held']:,}"
    rows = page.row("useful"), page.row("redundant: replicas*")
    assert sum(float(row[-1].replace(",", "")) for row in rows) == pytest.approx(
        truth["useful_cpu_hours"] + truth["redundant_cpu_hours"], rel=0.2
    )
    assert f"off by a factor of {lengths['error']:.2f}" in page.text
    drawn = page.series("lengths", "predicted")
    assert np.median(drawn.y / drawn.x) == pytest.approx(1, abs=0.1)
    assert page.series("cpu-t", "CPU_t").x.tolist() == list(range(73))
    assert page.row("Requests for work") == [f"{page.series('requests', 'all').y.iloc[-1]:,}"]


def test_failures_without_a_time_are_estimated_and_marked():
    fleet = ScriptedFleet(cpu_time=3600)
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=10, jobs=10), store)
        loop.tick()
        fleet.work(most=7)
        fleet.cpu_time = None
        fleet.work(State.FAILED, 1, at_least_flops=5 * 3600 * 2.5e9)
        fleet.work(State.FAILED, reasons=HOSTILE)
        loop.tick()
        controls.write(store, alarm=HOSTILE)
    page = report()
    assert (page.row("failed*"), page.row("timed out: at its limit*")) == (["2", "2"], ["1", "5"])
    assert "Of about 14 hours, 50% was useful" in page.text
    assert page.row(HOSTILE) == ["2"]
    assert f"It needs a person: it paused itself, since {HOSTILE}" in page.text


def test_a_forecast_for_each_job_is_set_against_its_metric():
    energy_model("e.model", lambda x: 10 + x**2)
    x = np.linspace(1, 9, 50)
    spec = "@parameter x real [0 10]\n@metric joules\n@forecast e e.model\n@goal e"
    imported(spec, x=x, joules=2 * (10 + x**2))
    drawn = report().series("forecast-e", "jobs")
    np.testing.assert_allclose(drawn.x, 2 * (10 + x**2), rtol=1e-4)
    np.testing.assert_allclose(drawn.y, 10 + x**2, rtol=0.1)


def followed(monkeypatch, text, watts, method="linear"):
    """A tick and five results for each newest reading. NaN takes the telemetry away."""
    series_model(Path("p.model"), "power", "watts", 100, method)
    Path("s.kotree").write_text(f"{text}@forecast p p.model follow live.csv")
    fleet = ScriptedFleet(program=lambda params: np.ones(len(params)))
    monkeypatch.setattr(LiveFile, "now", lambda _: 1.7e9 + fleet.time)
    with StudyWriter.claim("kotree.db", load_spec(Path("s.kotree"))) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=5), store)
        for tick, newest in enumerate(watts, start=1):
            fleet.time = 4 * STEP * tick
            times = 1.7e9 + fleet.time - STEP * np.arange(200)[::-1]
            rows = "".join(f"{time:.0f},{newest}\n" for time in times)
            Path("live.csv").write_text("" if np.isnan(newest) else f"timestamp,watts\n{rows}")
            fleet.work()
            loop.tick()


def test_a_goal_that_drifts_with_its_forecast_is_not_called_progress(monkeypatch):
    followed(
        monkeypatch, PLANE.replace("@goal m", "@goal m*p"), np.linspace(900, 100, 10), "persistence"
    )
    text = report().text
    assert "The goal moves with p." in text
    assert "Progress cannot be told from the forecast's own changes: over the last" in text


def test_a_record_that_was_revised_for_the_worse_is_not_called_progress():
    marks = [Mark(50, 50, 0, 1.0), Mark(100, 100, 0, 2.0)]
    progress = Progress([100, 0, 0, 0, 0, 0], marks=marks, record_set_at=95)
    imported(PLANE, **plane(5))
    sample, best = sampled(), Best({}, 2, None, 1, {}, 2)
    verdict = next(progress_blocks(sample.goal.spec, best, progress, sample, None))
    assert verdict.text.startswith("The best result has not improved")


def test_it_says_when_a_cap_stops_the_jobs(monkeypatch):
    followed(monkeypatch, PLANE + "@constraint p < 150\n", [100, 100, 9000])
    text = report().text
    assert "it made no jobs, as the forecast had reached: p < 150" in text
    assert "It keeps to" not in text


def test_it_shows_when_telemetry_was_missing(monkeypatch):
    followed(monkeypatch, PLANE + "@constraint p < 900\n", [100, 101, np.nan, 102, np.nan])
    page = report()
    assert "At the latest tick p had no telemetry" in page.text
    drawn = page.series("forecast-p", "measured").sort_values("x")
    np.testing.assert_allclose(drawn.x * 3600, [120, 240, 360, 480], rtol=1e-3)
    np.testing.assert_array_equal(drawn.y, [100, 101, np.nan, 102])


def test_a_forecast_of_a_series_is_set_against_what_came_next(monkeypatch):
    watts = 100 + np.arange(8) % 3
    followed(monkeypatch, PLANE + "@constraint p < 900\n", watts)
    page = report()
    measured, forecast = (page.series("forecast-p", x) for x in ("measured", "forecast, 90% band"))
    assert measured.y.tolist() == watts.tolist()
    assert forecast.x.tolist()[:-1] == measured.x.tolist()[1:]
    error = float(
        page.text.partition("The 7 that a later tick could check were off by ")[2].split()[0]
    )
    assert error == pytest.approx(np.abs(forecast.y[:-1] - watts[1:]).mean(), abs=0.01)
    assert "W on average, and repeating the last reading by 1.286 W." in page.text


@pytest.mark.parametrize(
    ("edit", "goals", "says"),
    [
        ("@goal m", [1.0], "too few successes"),
        ("@goal m", [np.nan] * 30, "There is none yet"),
        ("@goal m", [0.0] * 30, "too alike"),
        ("@goal m", 1e140 * np.arange(30), "Importance"),
        ("@goal m\n@constraint m < 0", np.arange(30), "It must keep to: m < 0."),
        ("@goal log(m)", np.arange(30) - 5, "Importance"),
        ("@goal var(m)", [1.0], "There is none yet"),
        ("@goal cover m", np.arange(30), "seeks no best setting"),
    ],
    ids=["one", "failed", "flat", "huge", "infeasible", "undefined", "no spread", "cover"],
)
def test_awkward_results_still_give_a_report(edit, goals, says):
    imported(PLANE.replace("@goal m", edit), **plane(len(goals)) | {"m": goals})
    assert says in report().text


def test_figures_are_written_as_svg_and_png():
    imported(PLANE, **plane())
    written = kotree_json("report", "study", "--figures", "a/b")["figures"]
    assert {"cells.svg", "effect-x.svg", "importance.svg"} <= {Path(path).name for path in written}
    assert {"x", "y", "m (lower is better)"} <= set(
        etree.parse("a/b/cells.svg").getroot().itertext()
    )
    assert kotree("report", "--figures", "c", "--format", "png").code == 0
    assert Path("c/cpu.png").read_bytes().startswith(b"\x89PNG")
    assert dots_per_inch(Path("c/cpu.png")) == [(300, 300)]


def test_any_name_gives_a_figure_a_file_of_its_own_and_stays_text():
    text = HOSTILE + '"\0'
    chart = plot([Series(text, [0, 1], [1, 2])], Axis(text), Axis("y"))
    figures = [Figure(name, text, chart) for name in ("../a", "A", "a-2", "/", "x" * 999)]
    paths = export_figures(Page("", "", [Section("", figures)]), Path("out"))
    assert sorted(paths) == sorted(set(Path("out").iterdir()))
    assert len(paths) == 5
    assert HOSTILE + '"\\x00' in etree.parse(paths[0]).getroot().itertext()


def test_short_numbers_keep_close_values_apart():
    assert compact([1e6 + 0.001, 1e6 + 0.002, np.inf]) == [1000000.001, 1000000.002, None]
    assert compact([1 / 3, 2.0]) == [0.33333, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stdy", "no study 'stdy'; did you mean 'study'?"),
        ("study --study other", "name one study"),
        ("--db none.db", "there is no database"),
        ("--out none/r.html", "cannot write none/r.html"),
        ("--out .", "it is a folder"),
        ("--out kotree.db", "would be overwritten"),
        ("--figures kotree.db", "cannot write figures in kotree.db"),
        ("--format gif", "'gif' is not one of"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    empty()
    finished = kotree("report", *arguments.split())
    assert finished.code == 2
    assert message in finished.err


def test_under_noise_the_run_the_report_and_best_give_one_answer():
    Path("s.kotree").write_text(PLANE + "@model\n$m=$x+normal(0, 0.3); $time=3600;")
    options = ["--host-count", 20, "--hours", 48, "--tick", 3600, "--db", "kotree.db"]
    best = kotree_json("emulate", "s.kotree", *options)["best"]
    assert best.items() <= kotree_json("best").items()
    assert float(report().fact("Best goal")) == pytest.approx(best["goal"], rel=1e-3)


def test_a_wild_first_guess_does_not_set_the_scale_of_the_lengths():
    for jobs in (5, 20, 400):
        worked(bowl_spec("@initial_length 1e7 seconds"), ScriptedFleet(cpu_time=3600), jobs)
    page = report()
    assert page.domain("lengths", "y")[1] < 600
    assert page.domain("length-errors", "x")[1] < 10
    assert "with 5 beyond the scale" in page.text


def test_jobs_of_one_length_are_drawn_on_axes_that_can_be_read():
    worked(bowl_spec("@initial_length 3600 seconds"), ScriptedFleet(cpu_time=3600), 20)
    page = report()
    assert page.domain("lengths", "x") == pytest.approx([60 / 2**0.5, 60 * 2**0.5])
    assert page.domain("lengths", "y") == page.domain("lengths", "x")
    assert page.domain("length-errors", "x") == [1, 2]


def test_a_read_only_database_is_read_and_left_as_it_was():
    Path("archive").mkdir()
    databases = ["archive/kotree.db", "locked.db"]
    for database in databases:
        empty(db=database)
    before = sorted(Path().rglob("*"))
    Path("archive").chmod(0o555)
    Path("locked.db").chmod(0o444)
    program = f"from generator.store.reader import study_names; [*map(study_names, {databases})]"
    code = subprocess.call([*UNPRIVILEGED, sys.executable, "-c", program])
    Path("archive").chmod(0o755)
    assert (code, sorted(Path().rglob("*"))) == (0, before)


def test_the_cpu_section_adds_up_known_totals():
    hour, fleet = 3600, ScriptedFleet()
    spec = bowl_spec("@quorum 2")
    flops = hour * spec.reference_speed
    with StudyWriter.claim("kotree.db", spec) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=20, jobs=20), store)
        loop.tick()
        for state, jobs, hours, known in [
            (State.SUCCEEDED, 10, 4, {}),
            (State.FAILED, 2, 5, {"at_least_flops": 5 * flops}),
            (State.FAILED, 3, 1, {}),
            (State.SET_ASIDE, 1, 1, {}),
            (State.ABANDONED, 4, 0, {}),
        ]:
            fleet.cpu_time = hours * hour
            fleet.work(state, jobs, **known)
        fleet.time = 100
        fleet.traffic = {
            "timeouts": TimeOuts.of([(1, 3 * flops, 0, 50)] * 2),
            "returned": Distributed.of([(2, 4 * flops, 4 * hour, 0, 50)] * 20),
        }
        loop.tick()
    page = report()
    table = {
        "useful": ["10", "40"],
        "timed out: at its limit": ["2", "10"],
        "timed out: overdue*": ["2", "6"],
        "failed": ["3", "3"],
        "redundant: replicas*": ["40"],
        "unreadable or distrusted": ["1", "1"],
        "lost or withdrawn": ["4"],
    }
    assert {label: page.row(label) for label in table} == table
    assert [bar["value"] for bar in page.chart("cpu")["data"]["values"]] == [40, 10, 6, 3, 40, 1]
    assert (
        "Of about 100 hours, 40% was useful, 16% timed out, 3.0% failed and 40% was redundant. "
        "The other 1.0% gave nothing that counts."
    ) in page.text
    assert page.fact("CPU time") == f"{kotree_json('status')['cpu_hours']:g} hours" == "54 hours"


def test_time_lost_to_limits_is_shown_when_nothing_else_was_reported():
    fleet = ScriptedFleet(cpu_time=None)
    worked(bowl_spec(), fleet, 4, state=State.FAILED, at_least_flops=3600 * 2.5e9)
    assert "Of about 4 hours, 0% was useful, 100% timed out" in report().text


def test_the_exported_cells_explain_themselves():
    points = plane()
    points["m"] = np.where(points["y"] > 0.75, np.nan, 30_000 * points["m"])
    imported(PLANE + "@constraint m < 60000", **points)
    figure = cells_figure(sampled(), [0, 1], Best({"x": 0, "y": 0}, 0, None, 1, None, None))
    (path,) = export_figures(Page("", "", [Section("", [figure])]), Path("out"))
    image = etree.parse(path)
    texts = {"best setting", "no result", "no value", "faded: breaks a constraint", "40,000"}
    assert texts <= set(image.getroot().itertext())
    fills = image.xpath("//*[contains(@class, 'role-legend-symbol')]/*/@fill")
    assert (fills[:3], len(fills)) == (["white", "white", NO_VALUE], 4)


def test_where_every_job_failed_the_cells_show_that():
    imported(PLANE, **plane(30) | {"m": np.nan})
    assert report().texts("//select[@name='colour']/option/text()") == ["failure rate", "count"]


def test_no_choice_loses_its_name_on_a_crowded_axis():
    names = [f"preconditioner {number}" for number in range(12)]
    chart = plot([Series("", range(12), range(12))], Axis("x", labels=names), Axis("y"))
    (path,) = export_figures(Page("", "", [Section("", [Figure("f", "", chart)])]), Path("out"))
    assert set(names) <= set(etree.parse(path).xpath("//*[not(@opacity='0')]/text()"))
