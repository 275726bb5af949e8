import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from assessment.forecast.model_file import read_model_file, write_model_file
from specs.slurm import id_of
from tests.support.command import kotree, kotree_json
from tests.support.forecasts import energy_model
from tests.support.queues import random_rows, swf, write_cluster

MODEL = ["--model", "wait.model"]


@pytest.fixture(autouse=True)
def _cluster():
    write_cluster()


def test_evaluate_scores_the_whole_last_tenth():
    command = ["forecast", "evaluate", "wait", "history.swf", "--method", "trees", "--epochs", 1]
    report = kotree_json(*command, "--predictions", "p.csv")
    actual, predicted = pd.read_csv("p.csv")[["actual", "predicted"]].T.to_numpy()
    waits = np.loadtxt("history.swf", comments=";")[5400:, 2]
    assert actual.tolist() == (1 + np.digitize(waits, [60, 600, 3600, 36000])).tolist()
    accuracy = balanced_accuracy_score(actual, predicted)
    assert report["test"]["balanced_accuracy"] == pytest.approx(accuracy)
    assert report["confusion"] == confusion_matrix(actual, predicted).tolist()
    text = kotree(*command).out
    assert f"{accuracy:.3f}" in text
    assert re.search(rf"\n  10 h or more +{(actual == 5).sum()} ", text)


def test_a_saved_model_is_tested_with_a_warning_about_jobs_that_it_saw():
    assert kotree("forecast", "train", "wait", "history.swf", "--method", "summaries").code == 0
    report = kotree_json("forecast", "evaluate", "wait", "history.swf", *MODEL)
    assert list(report["methods"]) == ["constant", "last", "default", "live"]
    finished = kotree("forecast", "evaluate", "wait", "history.swf", *MODEL)
    assert "600 test jobs are from times that the model was trained on" in finished.err
    assert "to fit" not in finished.out


def test_predict_shows_a_job_as_at_its_submission_and_what_drew_attention():
    rows = np.loadtxt("history.swf", comments=";")
    command = ["forecast", "predict", "wait", "history.swf", *MODEL, "--job", 2900]
    (job,) = kotree_json(*command)["jobs"]
    assert (job["actual_wait"], sum(job["probabilities"])) == pytest.approx((rows[2899, 2], 1))
    shares = [other["attention"] for other in job["attention"]]
    assert (len(shares), shares) == (8, sorted(shares, reverse=True))
    for other in job["attention"]:
        _, submit, wait, run = rows[other["job"] - 1, :4]
        events = (submit + np.array([wait, wait + run]) < rows[2899, 1]).sum()
        assert (other["job"] < 2900, other["state"]) == (
            True,
            ("waiting", "running", "finished")[events],
        )
    assert f"\n  {job['attention'][0]['job']} " in kotree(*command).out


def test_predict_learns_only_from_waits_that_had_ended_by_that_jobs_submission():
    rows = np.loadtxt("history.swf", comments=";")
    known = (rows[:, 1] + rows[:, 2] < rows[149, 1]).sum()
    complaint = kotree("forecast", "predict", "wait", "history.swf", "--job", 150).err
    assert f"history.swf before job 150 has {known} jobs with a recorded wait" in complaint


@pytest.mark.parametrize("text", ["; MaxProcs: 256\n", "; MaxProcs: 256\n1 47 -1"])
def test_a_request_may_be_for_a_queue_that_is_empty_or_being_written(text):
    Path("queue.swf").write_text(text)
    report = kotree_json("forecast", "predict", "wait", "queue.swf", *MODEL, "--request=cores=4")
    assert (report["waiting"], report["running"], len(report["jobs"])) == (0, 0, 1)


def test_a_large_request_waits_long_only_in_a_busy_queue():
    requests = ["--request", "cores=1", "--request", "cores=64, request_time=14400"]
    (small, large), (_, idle) = (
        [job["expected_wait"] for job in report["jobs"]]
        for queue in ("busy.swf", "idle.swf")
        for report in [kotree_json("forecast", "predict", "wait", queue, *MODEL, *requests)]
    )
    assert large > max(3 * 3600, 10 * small, 10 * idle)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("train wait short.swf", "has 50 jobs with a recorded wait, and learning needs 200"),
        ("train wait instant.swf", "are all of one class"),
        ("train wait history.swf --method gta", "no method 'gta'"),
        ("train wait history.swf --target x", "No such option"),
        ("evaluate wait history.swf --test-share 0", "leaves no job"),
        ("evaluate wait history.swf --test-share 0.9", "from 0 to 0.5"),
        ("evaluate wait history.swf --model e.model", "a model of energy"),
        ("evaluate wait tiny.swf --model wait.model", "has under 10 jobs with a recorded wait"),
        ("predict wait busy.swf --job 999999", "has no job 999999"),
        ("predict wait busy.swf --request core=4", "did you mean 'cores'"),
        ("predict wait busy.swf --request cores=many", "needs a number"),
        ("predict wait busy.swf --request request_time=5", "at least one core"),
        ("predict wait busy.swf --request cores=4,cores=8", "has cores twice"),
        ("predict wait busy.swf --request cores=4 --job 1", "only one"),
    ],
)
def test_mistakes_get_one_clear_message(arguments, complaint):
    Path("short.swf").write_text(swf(random_rows(50, 0)))
    Path("tiny.swf").write_text(swf(random_rows(5, 0)))
    Path("instant.swf").write_text(swf(random_rows(500, 0) * (np.arange(18) != 2)))
    if "e.model" in arguments:
        energy_model("e.model", lambda x: 1 + x**2)
    finished = kotree("forecast", *arguments.split())
    assert (finished.code, complaint in finished.err) == (2, True), finished.err


@pytest.mark.parametrize("damage", ["settings", "calibration"])
def test_a_damaged_model_is_refused(damage):
    card, arrays = read_model_file(Path("wait.model"))
    if damage == "settings":
        card.settings.clear()
    else:
        arrays["calibration"][0] = np.inf
    write_model_file(Path("wait.model"), card, arrays)
    finished = kotree("forecast", "predict", "wait", "idle.swf", *MODEL)
    assert (finished.code, "wait.model is damaged" in finished.err) == (2, True)


def test_a_request_may_name_its_user_and_partition():
    request = "--request=cores=4,user_id=alice,partition_id=2"
    (job,) = kotree_json("forecast", "predict", "wait", "idle.swf", *MODEL, request)["jobs"]
    assert (job["request"]["user_id"], job["request"]["partition_id"]) == (id_of("alice"), 2)


def test_a_number_in_a_request_is_not_taken_for_a_name():
    predict = ("forecast", "predict", "wait", "idle.swf", *MODEL)
    (job,) = kotree_json(*predict, "--request=cores=4,user_id=nan,partition_id=2.0")["jobs"]
    assert (job["request"]["user_id"], job["request"]["partition_id"]) == (id_of("nan"), 2)
    finished = kotree(*predict, "--request=cores=4,user_id=-1")
    assert (finished.code, "a number from 0 for user_id" in finished.err) == (2, True)


@pytest.mark.parametrize(("users", "expected"), [(1, 1), (3, 1), (40, -1)])
def test_a_request_is_a_newcomers_only_where_the_log_has_had_newcomers(users, expected):
    rows = random_rows(900, seed=1)
    rows[:, 11] = np.where(rows[:, 0] % 2, 1, 1 + rows[:, 0] // 2 % users)
    Path("few.swf").write_text(swf(rows))
    options = "--method=summaries", "--epochs=1", "--request=cores=4"
    (job,) = kotree_json("forecast", "predict", "wait", "few.swf", *options)["jobs"]
    assert job["request"]["user_id"] == expected


def test_scores_on_waits_of_one_class_get_a_warning():
    command = "forecast", "train", "wait", "few.swf", "--method=summaries", "--epochs=1"
    rows = random_rows(400, seed=1)
    Path("few.swf").write_text(swf(rows))
    assert "every validation job" not in kotree(*command).err
    rows[300:, 2] = 200
    Path("few.swf").write_text(swf(rows))
    assert "every validation job waited 1 to 10 min" in kotree(*command).err
