"""The reports of campaigns, of telemetry and of forecast evaluations."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lxml import etree

from assessment.forecast.energy import evaluation, regressor
from assessment.forecast.evaluation import Predictions
from emulator.comparison import by_goal, by_scenario
from generator.model.goal import INFEASIBLE
from kotree_cli.pages import write_page
from kotree_cli.reports.campaign import campaign_page, distribution_sheets
from kotree_cli.reports.evaluation import against_actual
from tests.support.browser import Tab
from tests.support.command import kotree, kotree_json
from tests.support.queues import random_rows, swf
from tests.support.reports import HOSTILE, Document
from tests.support.runs import measured_runs
from tests.support.scaling import scaling_runs, shrink_the_bags
from tests.support.telemetry import START, cluster

RIDGE = ("--features", "load", "--method", "ridge")


def reported(*arguments):
    found = kotree_json(*arguments, "--report", "report.html")
    return found, Document(Path("report.html").read_text())


def numbers(cells):
    return [float(c.replace(",", "").rstrip("%")) / (100 if "%" in c else 1) for c in cells]


def drawn(page, stem):
    return pd.DataFrame(page.chart(stem)["data"]["values"])


def lead(page):
    return " ".join(page.texts("//main/p[@class='lead']/text()"))


def verdicts(page):
    return " ".join(page.texts("//main//p[@class='lead']/text()"))


def campaign(references=("plain",)):
    """HOSTILE is ahead in the scenario a, and behind in b. A fifth of plain's jobs time out."""
    runs, tests, distributions = [], [], []
    for scenario, (d_plus, d_minus) in {"a": (0.6, 0.01), "b": (0.02, 0.3)}.items():
        labels = {"goal": "low", "scenario": scenario, "seed": 1}
        test = {"d_plus": d_plus, "d_minus": d_minus, "p_value": 0.001}
        tests += [labels | {"method": HOSTILE, "reference": name} | test for name in references]
        for method, jobs, finished in (("plain", 100, 80), (HOSTILE, 250, 100)):
            cpu = {"wasted_cpu_hours": 1, "total_cpu_hours": 8, "recommended_goal": 2}
            runs.append(labels | {"method": method, "validated_jobs": jobs} | cpu)
            values = [*range(finished), *[INFEASIBLE] * (100 - finished)]
            distributions += [labels | {"method": method, "value": float(v)} for v in values]
    frames = {"runs": pd.DataFrame(runs), "distributions": pd.DataFrame(distributions)}
    if tests:
        frames["scenarios"] = by_scenario(frames["runs"], pd.DataFrame(tests))
        frames["summary"] = by_goal(frames["scenarios"])
    titles = {("low", "a"): "m", ("low", "b"): "m"}
    write_page(campaign_page("c", frames, titles), Path("report.html"))
    return frames, Document(Path("report.html").read_text())


def telemetry():
    """Ten days, without the fifth."""
    hours = np.delete(np.arange(240), slice(96, 120))
    power = 100 + 20 * np.cos(2 * np.pi * hours / 24) + 100 * (hours == 48)
    nodes = np.where(hours % 2, HOSTILE, "__proto__")
    columns = {"time": START + 3600 * hours, "power_w": power, HOSTILE: hours, "node": nodes}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    return reported("characterize", "t.csv", "--by=node", "--zone=Asia/Tokyo")


def power(*options, rows=600):
    pd.DataFrame(cluster(rows)).rename(columns={"power_w": HOSTILE}).to_csv("t.csv", index=False)
    return reported("forecast", "evaluate", "power", "t.csv", "--target", HOSTILE, *options)


def energy():
    measured_runs().rename(columns={"app": HOSTILE}).to_csv("t.csv", index=False)
    return reported(
        "forecast", "evaluate", "energy", "t.csv", f"--features={HOSTILE},cores", "--studies"
    )


def wait():
    Path("t.swf").write_text(swf(random_rows(1500, seed=1)))
    return reported("forecast", "evaluate", "wait", "t.swf", "--method=summaries", "--epochs=1")


def cores():
    scaling_runs().rename(columns={"ghz": HOSTILE}).to_csv("t.csv", index=False)
    return reported("forecast", "evaluate", "cores", "t.csv", "--probes=none")


@pytest.fixture(autouse=True)
def _small_models(monkeypatch):
    shrink_the_bags(monkeypatch)
    monkeypatch.setattr(regressor, "_TREES_IN_TRIALS", 2)
    monkeypatch.setattr(regressor, "_FOLDS", 2)
    monkeypatch.setattr(evaluation, "_TREES", (1, 3))
    monkeypatch.setattr(evaluation, "PLAIN", evaluation.PLAIN._replace(tree_count=4))


@pytest.fixture(scope="module")
def made():
    """Each family's JSON, page and HTML, made once."""
    kept = {}

    def once(family):
        if family not in kept:
            kept[family] = (*family(), Path("report.html").read_text())
        return kept[family]

    return once


def ridge():
    return power(*RIDGE, "--unit=W")


def test_a_campaign_shows_losses_and_leaves_room_for_stopped_jobs(made):
    _, page, _ = made(campaign)
    assert lead(page).endswith(f"{HOSTILE}, which won 1 of 2 comparisons and was behind in 1.")
    assert (page.row("a"), page.row("b")) == (["0.60/0.01**"], ["0.02/0.30"])
    assert drawn(page, "ks-low-plain")["value"].tolist() == [0.59, -0.28]
    assert drawn(page, "throughput-low")["value"].tolist() == [100, 250]
    assert page.series("distribution-low-a", "plain").max().tolist() == [79, 0.795]


def test_a_campaign_without_references_says_so():
    _, page = campaign(references=())
    assert "No method was tested" in lead(page)
    assert page.fact("Validated jobs") == "700"


def test_a_campaign_with_no_finished_job_has_no_curves(made):
    frames = made(campaign)[0]
    frames = frames | {"distributions": frames["distributions"].assign(value=np.nan)}
    assert not distribution_sheets(frames["distributions"], {}).figures()
    write_page(campaign_page("c", frames, {}), Path("r.html"))
    assert "In 2 scenarios, no job gave a value." in Path("r.html").read_text()


def test_telemetry_is_shown_as_the_json_has_it(made):
    found, page, _ = made(telemetry)
    spread, target = found["distributions"]["power_w"], found["targets"]["power_w"]
    parts = ("count", "missing", "mean", "std", "min", "p5", "median", "p95", "max")
    assert numbers(page.row("power_w (W)")) == pytest.approx([spread[p] for p in parts], rel=1e-3)
    assert "clear cycle takes 24" in lead(page)
    assert drawn(page, "distribution-power_w")["count"].tolist() == target["histogram"]["counts"]
    means = sorted(group["power_w"]["mean"] for group in found["groups"]["node"].values())
    assert drawn(page, "by-node-power_w")["mean"][::-1].tolist() == pytest.approx(means, rel=1e-4)
    correlation = found["correlations"]["spearman"][0][1]
    assert drawn(page, "correlations-spearman")["value"][1] == pytest.approx(correlation, rel=0.01)
    course = page.series("series-power_w", "mean and range")
    assert course["y"].isna().sum() == 1, "the line breaks at the gap"
    assert course["x"].min() / 1000 == pytest.approx(START + 9 * 3600, abs=60)


def test_power_is_shown_as_the_json_has_it(made):
    found, page, _ = made(ridge)
    for method, scores in found["methods"].items():
        test = scores["test"]
        expected = [test["rmse"], scores["validation"]["rmse"], test["mae"]]
        expected += [test["relative_error"], test["coverage"]]
        assert numbers(page.row(method)) == pytest.approx(expected, rel=1e-3, abs=1e-3)
        by_step = page.series("error-by-step", method)["y"].tolist()
        assert by_step == pytest.approx(test["rmse_by_step"], rel=1e-3)
    errors = page.series("forecast", "measured")["y"]
    errors -= page.series("forecast", "forecast, 90% interval")["y"]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(found["test"]["rmse"], rel=1e-3)
    assert re.search(r"for ridge, which is better than [\d.]+ for linear", verdicts(page))


def test_a_long_series_is_thinned_and_a_loss_is_admitted():
    _, page = power("--method=persistence", "--window=4", rows=10_000)
    assert len(page.series("forecast", "measured")) <= 800
    assert "One of every 3 of the" in page.text
    assert "for persistence, which is worse than" in verdicts(page)


def test_an_estimate_has_no_steps():
    found, page = power(*RIDGE, "--estimate")
    metered = found["methods"]["persistence"]["test"]["rmse"]
    assert f"last reading would have an RMSE of {metered:.4g}." in page.text
    assert "Error by step" not in page.text


def test_energy_is_shown_as_the_json_has_it(made):
    found, page, _ = made(energy)
    for test in found["comparisons"]:
        expected = [test["score"]["r2"], test["plain"]["r2"], test["test_runs"]]
        _, r2, _, plain, runs, _ = page.row(test["split"])
        assert numbers([r2, plain, runs]) == pytest.approx(expected, abs=1e-4)
    assert f"{found['r2']:.4f}" in verdicts(page)
    assert "actual energy_j (J)" in str(page.chart("predicted-random"))
    points = page.series("predicted-random", "test rows")
    assert (points["x"] - points["y"]).abs().mean() == pytest.approx(found["mae"], rel=1e-3)
    shares = list(found["comparisons"][0]["importances"].values())
    assert drawn(page, "importance-before-the-run")["value"].tolist() == pytest.approx(
        shares, abs=1e-4
    )
    by_trees = [score["median_relative_error"] for score in found["studies"]["trees"].values()]
    assert drawn(page, "study-trees")["value"].tolist() == pytest.approx(by_trees, rel=1e-3)


def test_thinning_keeps_the_worst_prediction():
    actual = np.linspace(1, 2, 50_000)
    figure = against_actual(
        Predictions("", "", "J", actual, np.where(actual == actual[7], 9, actual))
    )
    points = figure.chart["layer"][-1]["data"]["values"]
    assert (len(points), max(point["y"] for point in points)) == (1000, 9)
    assert "1,000 of the 50,000" in figure.caption


def test_waits_are_shown_as_the_json_has_them(made):
    found, page, _ = made(wait)
    for method in ("constant", "last", "summaries"):
        test, row = found["methods"][method]["test"], page.row(method)
        expected = [test[s] for s in ("balanced_accuracy", "accuracy", "calibration_error")]
        assert numbers([row[0], *row[-3:-1]]) == pytest.approx(expected, abs=1e-3)
    assert drawn(page, "confusion")["value"].tolist() == np.ravel(found["confusion"]).tolist()
    came_true = [tenth["found"] for tenth in found["reliability"]]
    assert page.series("reliability", "the model")["y"].tolist() == pytest.approx(
        came_true, abs=1e-4
    )


def test_cores_are_shown_as_the_json_has_them(made):
    found, page, _ = made(cores)
    for test, stem in zip(found["comparisons"], ("random", "by-program"), strict=True):
        lost = [score["time_lost"] for score in test["scores"].values()]
        assert drawn(page, f"time-lost-{stem}")["value"].tolist() == pytest.approx(lost, rel=1e-3)
        exact = [score["accuracy"] for score in test["scores"].values()]
        assert drawn(page, f"accuracy-{stem}")["value"].tolist() == pytest.approx(exact, rel=1e-3)
        ours = test["scores"][test["method"]]
        assert f"{ours['time_lost']:.1%} for {test['method']}" in verdicts(page)
        right = drawn(page, f"counts-{stem}").query("row == column")["value"].sum()
        assert right / test["test_configurations"] == pytest.approx(ours["accuracy"])
        assert drawn(page, f"members-{stem}")["value"].tolist() == list(test["members"].values())
    assert found["ranking"][-1] == HOSTILE
    assert f"redundancy: {', '.join(found['ranking'])}." in page.text


@pytest.mark.parametrize(
    ("kind", "runs", "options", "score", "style"),
    [
        ("energy", measured_runs, "--features=app,size,cores", "r2", ".4f"),
        ("cores", scaling_runs, "--probes=none", "time_lost", ".1%"),
    ],
    ids=["energy", "cores"],
)
def test_a_saved_model_has_a_page_too(kind, runs, options, score, style):
    runs().to_csv("t.csv", index=False)
    kotree_json("forecast", "train", kind, "t.csv", options)
    found, page = reported("forecast", "evaluate", kind, "t.csv", "--model", f"{kind}.model")
    assert format(found[score], style) in verdicts(page)


@pytest.mark.parametrize(
    ("family", "stems"),
    [
        (ridge, "methods error-by-step forecast"),
        (energy, "splits-before-the-run study-test-share study-variables study-inputs-kept"),
        (wait, "methods confusion classes reliability probabilities"),
        (cores, "accuracy-random counts-random members-random accuracy-by-program"),
    ],
)
def test_figures_keep_their_released_file_names(made, family, stems):
    _, page, _ = made(family)
    for stem in stems.split():
        assert page.chart(stem)


def test_figures_need_no_report():
    pd.DataFrame(cluster()).to_csv("t.csv", index=False)
    kotree_json("forecast", "evaluate", "power", "t.csv", *RIDGE, "--figures", "a/b")
    assert "power_w (W)" in etree.parse("a/b/forecast.svg").getroot().itertext()
    assert not list(Path().glob("*.html"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("characterize t.csv --report t.csv", "would be overwritten"),
        ("forecast evaluate power t.csv --report none/r.html", "cannot write none/r.html"),
        ("forecast evaluate wait t.csv --figures t.csv", "figures in t.csv: it is a file"),
        ("forecast evaluate cores t.csv --report p --predictions p", "named twice"),
        ("forecast train energy t.csv --figures a", "No such option: --figures"),
    ],
)
def test_bad_outputs_are_refused_before_the_data_is_read(arguments, message):
    Path("t.csv").write_text("")
    finished = kotree(*arguments.split())
    assert finished.code == 2
    assert message in finished.err


def test_every_kind_of_page_draws_in_a_browser(browser, made):
    for family in (campaign, telemetry, ridge, energy, wait, cores):
        path = Path(f"{family.__name__}.html").absolute()
        path.write_text(made(family)[2])
        tab = Tab(browser, path.as_uri())
        figures = tab.page.locator("figure").count()
        assert tab.page.locator(".chart > div > svg").count() == figures > 2, path.name
        assert tab.complaints == [], path.name
        assert tab.page.locator("img").count() == 0
        if family not in (wait, cores):
            assert any(text.startswith(HOSTILE[:10]) for text in tab.texts("svg text")), path.name
        tab.page.close()
