"""A model of waits in the goal."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from generator import Study
from generator.batches import Jobs
from generator.forecasts import queue
from generator.forecasts.loading import load_forecasts
from specs import SpecError, load_spec, parse_spec
from specs.slurm import id_of
from tests.support.command import kotree
from tests.support.queues import write_cluster

FOLLOWING = "@forecast wait wait.model follow queue.swf\n@goal wait + exp(elapsed)\n"


@pytest.fixture(autouse=True)
def _cluster(monkeypatch):
    write_cluster()
    monkeypatch.setattr(queue, "_REST_AFTER_READING", 0)


def spec_with(lines):
    Path("s.kotree").write_text(lines + FOLLOWING)
    return load_spec("s.kotree")


def cores_asked(study):
    for _ in range(12):
        jobs = study.ask(100)
        noise = np.random.default_rng(jobs.ids[0]).normal(1, 0.02, len(jobs))
        elapsed = 21600 * (0.01 + 0.99 / jobs.params[:, 0]) * noise
        study.tell(jobs.ids, np.empty((len(jobs), 0)), elapsed=elapsed)
    return np.median(jobs.params)


@pytest.mark.parametrize("policy", ["auto", "koe"])
def test_a_busy_queue_and_an_idle_one_lead_to_different_core_counts(policy):
    shutil.copy("idle.swf", "queue.swf")
    study = Study(spec_with("@parameter cores integer [1 128] log\n"), policy)
    for name, fewest, most in (("idle", 24, 128), ("busy", 2, 12), ("idle", 24, 128)):
        shutil.copy(f"{name}.swf", "queue.swf")
        assert fewest <= cores_asked(study) <= most
        assert fewest <= study.best().params["cores"] <= most


def test_without_a_usable_queue_it_warns_once_and_takes_the_usual_wait(caplog):
    forecast = load_forecasts(spec_with("@parameter cores integer [1 128]\n"))["wait"]

    def waits():
        forecast.refresh()
        return forecast(Jobs.candidates(np.array([[1.0], [64]]), np.full(2, -1))).tolist()

    rows = np.loadtxt("history.swf", comments=";")[4000:]
    usual = pytest.approx([rows[rows[:, 7] == cores, 2].mean() for cores in (1, 64)])
    assert waits() == usual
    Path("queue.swf").write_text("1 2 3\n4 5 6\n")
    assert waits() == usual
    shutil.copy("idle.swf", "queue.swf")
    os.utime("queue.swf", (0, time.time() - 7200))
    assert waits() == usual
    assert caplog.text.count("wait has no live value") == 1
    os.utime("queue.swf")
    idle = waits()
    assert idle != usual
    Path("queue.swf").write_text(Path("idle.swf").read_text() + "9999 47")
    assert waits() == idle
    Path("queue.swf").write_text("; nothing is queued\n")
    assert waits() != usual


def test_a_requested_time_that_other_jobs_have_is_not_rounded():
    shutil.copy("busy.swf", "queue.swf")
    jobs = Jobs.candidates(np.array([[1.0], [64]]), np.full(2, -1))
    usual, stated = (
        load_forecasts(spec_with(f"@parameter cores integer [1 128]\n{let}"))["wait"](jobs)
        for let in ("", "@let request_time = 14400\n")
    )
    assert stated.tolist() == usual.tolist()


def test_the_emulators_own_load_does_not_replace_the_queue(caplog):
    shutil.copy("idle.swf", "queue.swf")
    spec_with("@parameter cores integer [1 128]\n@model\n    $time = 3600/cores;\n")
    assert kotree("emulate", "s.kotree", "--own-load", "--hours=1", "--host-count=5").code == 0
    assert "no live value" not in caplog.text


def test_its_inputs_bind_by_name_and_cores_are_needed():
    lines = "@parameter n integer [0 7]\n@let cores = 2**n\n@let request_time = 9000/cores\n"
    inputs = load_forecasts(spec_with(lines))["wait"].inputs
    request = inputs(Jobs.candidates(np.array([[3.0]]), np.full(1, -1)))[0]
    assert (request[:2].tolist(), np.isnan(request[2:]).all()) == ([8, 1125], True)
    with pytest.raises(SpecError, match="needs 'cores'"):
        Study(spec_with("@parameter threads integer [1 8]\n"))


def test_partitions_and_users_may_be_given_by_name():
    Path("who.csv").write_text("user_id\nalice\n")
    lines = "@parameter partition_id choice [main gpu]\n@let cores = 4\n@cases who.csv\n"
    inputs = load_forecasts(spec_with(lines))["wait"].inputs
    request = inputs(Jobs.candidates(np.array([[1.0]]), np.zeros(1, int)))[0]
    assert request[[3, 7]].tolist() == [id_of("alice"), id_of("gpu")]


def test_a_function_that_follows_a_queue_gives_each_job_its_own_wait():
    per_core = [0]
    spec = parse_spec("@parameter cores integer [1 128] log\n" + FOLLOWING)
    study = Study(spec, forecasts={"wait": lambda jobs: per_core[0] * jobs.params[:, 0]})
    assert cores_asked(study) > 64
    per_core[0] = 1000
    assert cores_asked(study) < 10
    assert study.best().params["cores"] in (4, 5)


@pytest.mark.parametrize("noise", [0.003, 0.05])
def test_when_the_queue_clears_the_next_few_jobs_leave_a_settled_count(noise):
    per_core, rng = [0], np.random.default_rng(1)
    spec = parse_spec("@parameter cores integer [1 128] log\n" + FOLLOWING)
    study = Study(spec, forecasts={"wait": lambda jobs: per_core[0] * jobs.params[:, 0]})
    for per_core[0], batches in ((10, 6), (1500, 60), (10, 4)):
        for _ in range(batches):
            jobs = study.ask(5)
            elapsed = 21600 * (0.01 + 0.99 / jobs.params[:, 0]) * rng.normal(1, noise, 5)
            study.tell(jobs.ids, np.empty((5, 0)), elapsed=elapsed)
    assert np.median(jobs.params) > 24
    assert study.best().params["cores"] > 24


def test_a_forecast_that_it_needs_must_come_first():
    spec = parse_spec(f"@parameter size real [1 2]\n{FOLLOWING}@forecast cores cores.model\n")
    with pytest.raises(SpecError, match="needs the forecast cores, so put that line above"):
        Study(spec)
