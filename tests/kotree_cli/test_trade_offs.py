"""Fronts and fidelities through the commands."""

from pathlib import Path

import moocore
import numpy as np
import pytest

from tests.support.command import kotree, kotree_json
from tests.support.reports import imported, report

TRADE = """
@parameter level integer [1 9] default 5
@metric ratio
@metric speed
@goal maximize ratio
@goal maximize speed
"""
RATIOS = [2.0, 2.6, 2.9, 3.0, 2.8, 3.05, 3.1, 3.12, 3.13]
SPEEDS = [500, 450, 400, 200, 100, 60, 20, 10, 2]
MODEL = """
@parameter x real [0 1]
    $time=3600*(0.2+$x); $error=(1.2-$x)**2;
@parameter y real [0 1]
    $error=($y-0.3)**2;
@metric time
@metric error
"""
DECAY = """
@parameter k real [1 6]
@parameter steps integer [5 200000] log fidelity
@command awk -v k={k} -v n={steps} -f decay.awk
@metric misfit
@goal misfit
"""
EULER = 'BEGIN { y = 1; for (i = 0; i < n; i++) y -= k*y/n; print "misfit =", (y - exp(-3))^2 }'


@pytest.fixture
def trade():
    imported(TRADE, level=range(1, 10), ratio=RATIOS, speed=SPEEDS)


def levels(points):
    return [point["params"]["level"] for point in points]


@pytest.mark.usefixtures("trade")
def test_best_lists_the_front_and_marks_its_knee():
    best = kotree_json("best")
    assert levels(best["front"]) == [9, 8, 7, 6, 4, 3, 2, 1]
    assert levels(point for point in best["front"] if point["knee"]) == levels([best]) == [3]
    assert best["front"][0]["goals"] == [3.13, 2]
    said = kotree("best").out
    assert ["knee", "2.9", "400", "1", "3"] in map(str.split, said.splitlines())
    assert "noise is not ruled out" in said
    assert "ratio = 2.8, speed = 100, in 1 job. They are beaten in every goal by 2 points" in said
    assert "Here are 3, spread along it" in kotree("best", "--top", 3).out
    assert levels(kotree_json("best", "--top", 3)["top"]) == [3, 9, 1]


@pytest.mark.usefixtures("trade")
@pytest.mark.parametrize(
    ("condition", "chosen", "left"),
    [
        ("speed >= 20", 7, [7, 6, 4, 3, 2, 1]),
        ("mean(ratio) > 3", 6, [9, 8, 7, 6]),
        ("level <= 2 or level == 9", 2, [9, 2, 1]),
    ],
)
def test_a_condition_picks_the_best_in_the_goal_that_it_leaves_free(condition, chosen, left):
    best = kotree_json("best", "--where", condition)
    assert (levels([best]), levels(best["front"])) == ([chosen], left)
    assert f"the condition leaves {len(left)}" in kotree("best", "--where", condition).out


@pytest.mark.usefixtures("trade")
@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("speed > 900", "none of the front's 8 points has speed > 900"),
        ("sped > 1", "did you mean 'speed'?"),
        ("speed", "--where, line 1"),
        ("", "--where, line 1"),
        ("std(speed) < 1", "can only use the means of ratio, speed"),
        ("mean(log(speed)) < 1", "can only use the means of ratio, speed"),
    ],
)
def test_a_bad_condition_is_explained(condition, words):
    finished = kotree("best", "--where", condition)
    assert (finished.code > 0, words in finished.err) == (True, True)


def test_what_a_front_cannot_do_is_refused():
    Path("s.kotree").write_text(f"{MODEL}@goal time\n@goal error")
    assert "use the policy auto" in kotree("emulate", "s.kotree", "--policy", "koe").err
    assert "use --patience" in kotree("emulate", "s.kotree", "--until-goal", 1).err
    imported(MODEL + "@goal time", x=[0], y=[0], time=[1], error=[1])
    assert "write a @constraint" in kotree("best", "--where", "x > 0").err


@pytest.mark.usefixtures("trade")
def test_the_report_plots_the_front_with_its_settings():
    page = report()
    front = page.series("front", "front")
    assert (page.fact("Front"), page.row("knee")[:2]) == ("8", ["2.9", "400"])
    assert front.set_index("tip").loc["level = 4"].tolist() == [3, 200]
    assert len(page.series("front", "results")) == 9
    along = page.chart("along-front-level")["layer"][0]["data"]["values"]
    assert [(point["x"], point["y"]) for point in along][-2:] == [(2.6, 2), (2, 1)]
    assert "Which parameters matter for speed?" in page.text


def test_an_emulated_front_holds_no_lie():
    Path("s.kotree").write_text(f"{MODEL}@goal time\n@goal error")
    options = "--host-count", 60, "--hours", 20, "--liars", 0.05
    found = kotree_json("emulate", "s.kotree", *options, "--db", "kotree.db")
    x, y = np.array([[*point["params"].values()] for point in found["best"]["front"]]).T
    true = np.column_stack([3600 * (0.2 + x), (1.2 - x) ** 2 + (y - 0.3) ** 2])
    assert [point["goals"] for point in found["best"]["front"]] == pytest.approx(true)
    assert (x.min() < 0.02, x.max() > 0.98, np.median(np.abs(y - 0.3)) < 0.02) == (True,) * 3
    assert found["true_goals"] == pytest.approx(found["best"]["goals"])
    assert found["checks"] > 0


def test_an_emulated_fidelity():
    Path("s.kotree").write_text(
        "@parameter x real [0 1]\n@parameter h real [0.01 1] log fidelity low\n@metric error\n"
        "@model\n$time=72/$h; $error=($x-0.4+0.2*$h)**2;\n@goal error"
    )
    best = kotree_json("emulate", "s.kotree", "--host-count", 30, "--hours", 48)["best"]
    assert best["params"] == pytest.approx({"x": 0.398, "h": 0.01}, abs=1e-3)
    assert best["levels"][0]["results"] > 2 * best["levels"][-1]["results"]


def test_a_step_count_is_not_fitted_and_a_resumed_run_goes_on():
    """As an ordinary parameter, the steps gave k = 2.95 at 99 of them."""
    Path("decay.awk").write_text(EULER)
    Path("s.kotree").write_text(
        DECAY.replace("@metric", "@input decay.awk file decay.awk\n@metric")
    )
    assert "only 200000 is recommended" in kotree("check", "s.kotree").out
    kotree_json("run", "s.kotree", "--jobs", 60)
    found = kotree_json("run", "s.kotree", "--jobs", 160)
    assert found["best"]["params"] == pytest.approx({"k": 3, "steps": 200_000}, abs=0.003)
    assert (found["jobs"], sum(level["results"] for level in found["best"]["levels"])) == (160, 160)
    assert "promote" in {row["purpose"] for row in kotree_json("export")}
    assert "gives the answer" in kotree("best").out
    page = report()
    assert "Can cheap runs be believed?" in page.text
    # A level that costs little more than awk's start is soon dropped, and has few pairs.
    counts = [len(level["pairs"]) for level in found["best"]["levels"]]
    chart = page.chart(f"fidelity-{1 + np.argmax(counts)}")
    assert len(chart["layer"][-1]["data"]["values"]) == max(counts) > 5


def test_the_daemon_keeps_a_front_at_full_fidelity(project, daemon):
    spec = Path(daemon[1])
    text = spec.read_text().replace("@goal", "@metric far = error + 8*x\n@goal far\n@goal")
    spec.write_text(f"{text} {{n}}\n@parameter n integer [1 100] fidelity\n")
    for _ in range(8):
        assert kotree(*daemon, "--once").code == 0
        project.transition()
        for unit in project.units("assimilate_state = 0"):
            x, y, n = map(float, project.arguments(unit)[-3:])
            project.succeed(unit, f"error={(x - 1) ** 2 + (y + 2) ** 2}", cpu_time=n / 10)
    front, rows = kotree_json("best")["front"], kotree_json("export")
    full = [
        (row["far"], row["error"]) for row in rows if row["n"] == 100 and row["far"] is not None
    ]
    assert [point["goals"] for point in front] == sorted(
        moocore.filter_dominated(np.array(full)).tolist()
    )
    assert 1 < len(full) < len(rows) / 2
