"""The assessment and the learned lengths, in a closed loop."""

import numpy as np
import pytest

from emulator import Population, emulate, load_application, mean_flops
from generator import ConstantLength, Plan, Study
from tests.support.emulated import ALWAYS, DAY, HOUR, SPEED, fleet_of, model_spec, volunteers

VARIED = model_spec("$time=3600*0.05*1000**$x*lognormal(0, 0.2);")


@pytest.mark.parametrize(
    ("second_half", "hosts_at_end"),
    [(ALWAYS, 1000), ([(3 * DAY, np.inf)], 1000), ([(0, 3 * DAY)], 500)],
    ids=["steady", "doubles", "halves"],
)
def test_cpu_t_settles(second_half, hosts_at_end):
    spec = model_spec("$time=7200*lognormal(0, 0.3);")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 500 + [second_half] * 500), attach_seconds=600)
    supply = emulate(Study(spec, "rnd"), fleet, 5.5 * DAY, Plan()).supply
    times, requests, starved, queued, _ = supply.T
    for start, hosts in (
        (1.5 * DAY, 500 + 500 * (second_half[0][0] == 0)),
        (4 * DAY, hosts_at_end),
    ):
        rows = (times > start) & (times < start + 1.4 * DAY)
        assert np.ptp(starved[rows]) < 0.02 * np.ptp(requests[rows])
        assert 1 < queued[rows].mean() / (hosts * SPEED * HOUR) < 2


def test_a_guess_that_is_far_too_low_does_not_flood_the_fleet():
    spec = model_spec("$time=8*3600;", "@initial_length 600 seconds")
    result = emulate(
        Study(spec, "rnd"), fleet_of(spec, volunteers([ALWAYS] * 2000)), 4 * HOUR, Plan()
    )
    assert result.totals.submitted_jobs <= 2000


def test_a_guess_that_is_far_too_high_does_not_flood_the_queue():
    spec = model_spec("$time=0.1;", "@initial_length 3600 seconds")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 3), jobs_per_request=4)
    totals = emulate(Study(spec, "rnd"), fleet, HOUR, Plan()).totals
    assert totals.submitted_jobs <= 100 + 4 * totals.copies_sent


def test_old_estimates_do_not_swell_the_queue_for_hours():
    spec = model_spec("$time=20;", "@initial_length 3600 seconds")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 3, cores=4))
    emulate(Study(spec, "rnd"), fleet, 4 * HOUR, Plan())
    jobs_an_hour = 12 * HOUR / 20
    assert 1 < fleet.records(0).queue.jobs / jobs_an_hour < 4


def test_an_overfull_queue_is_withdrawn():
    spec = model_spec("$time=8*3600;")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 30))
    emulate(Study(spec, "rnd"), fleet, DAY, Plan())
    assert fleet.supply()[2] < 5 * 30 * HOUR * SPEED
    assert fleet.records(0).queue.jobs < 20


def test_learned_lengths_beat_one_estimate():
    hosts = Population(4000).draw(7 * DAY, 1)
    constant = ConstantLength(mean_flops(VARIED, load_application(VARIED)), 24, 3 * DAY)
    plans = (Plan(2000), constant), (Plan(max_deadline=3 * DAY, hold_back_long_jobs=False), None)
    fixed, learned = (
        emulate(Study(VARIED, "rnd", constant=sizing), fleet_of(VARIED, hosts), 7 * DAY, plan)
        for plan, sizing in plans
    )
    assert learned.totals.useful_cpu_hours > 1.1 * fixed.totals.useful_cpu_hours
    assert learned.totals.copies_stopped_at_limit < fixed.totals.copies_stopped_at_limit / 10
    assert learned.median_limit_ratio < 50


def test_jobs_that_cannot_meet_any_deadline_are_held_back_and_reported(caplog):
    fleet = fleet_of(VARIED, volunteers([ALWAYS] * 200))
    result = emulate(Study(VARIED, "rnd"), fleet, 7 * DAY, Plan(max_deadline=10 * HOUR))
    assert result.held_back_jobs > 0
    assert "kept from some regions" in caplog.text
