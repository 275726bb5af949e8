from pathlib import Path

import numpy as np
import pytest

from generator import Study
from tests.support.studies import bowl, bowl_spec

SPEED = 2.5e9


def true_seconds(params):
    return 100 * 2 ** params[:, 0] + 300 * np.abs(params[:, 1])


def test_the_guess_serves_until_a_result():
    assert Study(bowl_spec()).ask(1).expected_flops[0] == 3600 * SPEED
    jobs = Study(bowl_spec("@initial_length 10 + x seconds")).ask(5)
    assert jobs.expected_flops == pytest.approx((10 + jobs.params[:, 0]) * SPEED)


@pytest.mark.parametrize("source", ["cpu_time", "metric"])
def test_the_estimate_is_unbiased_and_the_upper_length_covers(source):
    rng = np.random.default_rng(0)
    study = Study(bowl_spec("@predict error seconds" if source == "metric" else ""), "rnd")
    for _ in range(10):
        jobs = study.ask(2000)
        seconds = true_seconds(jobs.params) * rng.lognormal(0, 0.4, len(jobs))
        speeds = rng.uniform(1e9, 8e9, len(jobs))
        cpu_time = seconds * SPEED / speeds if source == "cpu_time" else 1.0
        study.tell(jobs.ids, seconds, cpu_time=cpu_time, host_speed=speeds)
    ratio = seconds * SPEED / jobs.expected_flops
    assert ratio.mean() == pytest.approx(1, abs=0.05)
    assert np.log(ratio).std() < 0.47 < np.log(seconds).std() / 1.5
    assert 0.92 < np.mean(seconds * SPEED < jobs.upper_flops) < 0.98


def test_short_jobs_coming_first_do_not_shorten_the_long_ones():
    study = Study(bowl_spec(), "rnd")
    jobs = study.ask(500)
    short = jobs[jobs.params[:, 0] < -2]
    study.tell(short.ids, bowl(short.params), cpu_time=100 * 2 ** short.params[:, 0])
    assert study.lengths([[5, 0]])[0][0] == pytest.approx(3200 * SPEED, rel=0.1)


def test_the_margin_narrows_from_a_cold_start():
    study = Study(bowl_spec())
    cold = study.ask(1000)
    study.tell(cold.ids, bowl(cold.params), cpu_time=7200)
    warm = study.ask(1)
    assert cold.bound_flops[0] / cold.expected_flops[0] >= 1000
    assert 10 < warm.bound_flops[0] / warm.expected_flops[0] < 50
    assert cold.deadlines[0] > warm.deadlines[0] > 7200


def test_a_stopped_job_raises_the_estimate():
    study = Study(bowl_spec("@initial_length 1e9"))
    jobs = study.ask(5)
    study.fail(jobs.ids, at_least_flops=jobs.bound_flops)
    assert study.ask(5).expected_flops.min() > jobs.bound_flops.max()


@pytest.mark.parametrize("claimed", [1e11, 1e200, -5.0])
def test_one_absurd_length_does_not_ruin_the_estimates(claimed):
    study = Study(bowl_spec(), "rnd")
    jobs = study.ask(2000)
    study.tell(jobs.ids, bowl(jobs.params), cpu_time=[claimed] + [100.0] * 1999)
    assert np.median(study.ask(100).expected_flops) == pytest.approx(100 * SPEED, rel=0.05)
    assert study.ask(1000).expected_flops.max() < 1e5 * SPEED


def test_a_formula_is_used_as_it_stands():
    study = Study(bowl_spec("@predict 1e9*(x + 6)"))
    jobs = study.ask(5)
    assert jobs.expected_flops == pytest.approx(1e9 * (jobs.params[:, 0] + 6))
    study = Study(bowl_spec("@predict max(error) seconds"))
    study.observe([[0, 0]] * 2, [10.0, 30.0])
    assert study.ask(1).expected_flops[0] == 30 * SPEED


def test_each_case_gets_its_own_length():
    Path("cases.csv").write_text("name\nsmall\nlarge\n")
    study = Study(bowl_spec("@cases cases.csv"), "rnd")
    for _ in range(4):
        jobs = study.ask(100)
        seconds = 2 ** jobs.params[:, 0] * np.where(jobs.cases, 1000, 10)
        study.tell(jobs.ids, bowl(jobs.params), cpu_time=seconds)
    assert jobs.expected_flops == pytest.approx(seconds * SPEED, rel=0.1)


def learned(hours, count=6000):
    """A study that has seen `hours(params, rng)`, and as many unseen jobs with their flops."""
    study, rng = Study(bowl_spec(), "rnd"), np.random.default_rng(0)
    for _ in range(count // 500):
        jobs = study.ask(500)
        study.tell(jobs.ids, bowl(jobs.params), cpu_time=3600 * hours(jobs.params, rng))
    jobs = study.ask(count)
    return jobs, 3600 * SPEED * hours(jobs.params, rng)


def test_the_estimate_follows_a_slanting_edge():
    jobs, flops = learned(lambda x, rng: np.where(x.sum(axis=1) > 1, 8, 1) * 1.2 ** x[:, 0])
    assert np.median(np.abs(np.log(jobs.expected_flops / flops))) < 0.05


def test_where_some_jobs_end_early_the_mean_and_the_quantile_still_hold():
    def hours(params, rng):
        early = (params[:, 0] > 0) & (rng.random(len(params)) < 0.4)
        return np.where(early, 0.01, 1) * rng.lognormal(0, 0.2, len(params))

    jobs, flops = learned(hours)
    for side in (jobs.params[:, 0] < 0, jobs.params[:, 0] > 0):
        assert jobs.expected_flops[side].mean() == pytest.approx(flops[side].mean(), rel=0.06)
        assert 0.91 < np.mean(flops[side] < jobs.upper_flops[side]) < 0.985


def test_stopped_jobs_are_lower_bounds_and_not_lengths():
    study, rng = Study(bowl_spec(), "rnd"), np.random.default_rng(0)
    jobs = study.ask(2000)
    seconds = 1000 * 2 ** jobs.params[:, 0] * rng.lognormal(0, 0.2, 2000)
    done = seconds < 4000
    study.tell(jobs.ids[done], bowl(jobs.params[done]), cpu_time=seconds[done])
    study.fail(jobs.ids[~done], at_least_flops=4000 * SPEED)
    expected = study.lengths([[0, 0], [4.5, 0]])[0] / SPEED
    assert expected == pytest.approx([1020, 23_000], rel=0.25)
