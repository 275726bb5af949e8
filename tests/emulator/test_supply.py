"""The assessment and the learned lengths, in a closed loop."""

import numpy as np
import pytest

from emulator.application import load_application
from emulator.emulation import emulate
from emulator.truth import mean_flops
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.lengths.sizing import ConstantLength
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from tests.support.emulated import ALWAYS, DAY, HOUR, SPEED, fleet_of, model_spec, volunteers

VARIED = model_spec("$time=3600*0.05*1000**$x*lognormal(0, 0.2);")


@pytest.mark.parametrize(
    ("second_half", "hosts_at_end"),
    [([(3 * DAY, np.inf)], 1000), ([(0, 3 * DAY)], 500)],
    ids=["doubles", "halves"],
)
def test_cpu_t_settles(second_half, hosts_at_end):
    spec = model_spec("$time=7200*lognormal(0, 0.3);")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 500 + [second_half] * 500), attach_seconds=600)
    supply = emulate(StudyEngine(spec, "rnd"), fleet, 5.5 * DAY, Plan()).supply
    for start, hosts in (
        (1.5 * DAY, 500 + 500 * (second_half[0][0] == 0)),
        (4 * DAY, hosts_at_end),
    ):
        part = supply[(supply.times > start) & (supply.times < start + 1.4 * DAY)]
        assert np.ptp(part.requests_without_work) < 0.02 * np.ptp(part.requests)
        assert 1 < part.queued_flops.mean() / (hosts * SPEED * HOUR) < 2


def test_a_guess_that_is_far_too_low_does_not_flood_the_fleet():
    spec = model_spec("$time=8*3600;", "@initial_length 600 seconds")
    result = emulate(
        StudyEngine(spec, "rnd"), fleet_of(spec, volunteers([ALWAYS] * 2000)), 4 * HOUR, Plan()
    )
    assert result.totals.submitted_jobs <= 2000


def test_a_guess_that_is_far_too_high_does_not_flood_the_queue():
    spec = model_spec("$time=0.1;", "@initial_length 3600 seconds")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 3), jobs_per_request=4)
    totals = emulate(StudyEngine(spec, "rnd"), fleet, HOUR, Plan()).totals
    assert totals.submitted_jobs <= 100 + 4 * totals.copies_sent


def test_old_estimates_do_not_swell_the_queue_for_hours():
    spec = model_spec("$time=20;", "@initial_length 3600 seconds")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 3, cores=4))
    emulate(StudyEngine(spec, "rnd"), fleet, 4 * HOUR, Plan())
    jobs_an_hour = 12 * HOUR / 20
    # A young study queues about a sixteenth of its age.
    assert 0.1 < fleet.records(0).queue.jobs / jobs_an_hour < 0.5


def test_an_overfull_queue_is_withdrawn():
    spec = model_spec("$time=8*3600;")
    fleet = fleet_of(spec, volunteers([ALWAYS] * 30))
    emulate(StudyEngine(spec, "rnd"), fleet, DAY, Plan())
    assert fleet.supply().queued_flops[0] < 5 * 30 * HOUR * SPEED
    assert fleet.records(0).queue.jobs < 20


def test_learned_lengths_beat_one_estimate():
    hosts = Population(4000).draw(7 * DAY, 1)
    constant = ConstantLength(mean_flops(VARIED, load_application(VARIED)), 24, 3 * DAY)
    plans = (
        (Plan(unsent=2000), constant),
        (Plan(max_deadline=3 * DAY, hold_back_long_jobs=False), None),
    )
    fixed, learned = (
        emulate(StudyEngine(VARIED, "rnd", constant=sizing), fleet_of(VARIED, hosts), 7 * DAY, plan)
        for plan, sizing in plans
    )
    assert learned.totals.useful_cpu_hours > 1.1 * fixed.totals.useful_cpu_hours
    assert learned.totals.copies_stopped_at_limit < fixed.totals.copies_stopped_at_limit / 10
    assert learned.median_limit_ratio < 50


def test_jobs_that_cannot_meet_any_deadline_are_held_back_and_reported(caplog):
    fleet = fleet_of(VARIED, volunteers([ALWAYS] * 200))
    result = emulate(StudyEngine(VARIED, "rnd"), fleet, 7 * DAY, Plan(max_deadline=10 * HOUR))
    assert result.held_back_jobs > 0
    assert "kept from some regions" in caplog.text


def test_deadlines_allow_for_computers_that_are_on_ninety_minutes_a_day():
    evenings = [(day * DAY, day * DAY + 1.5 * HOUR) for day in range(60)]
    hosts = volunteers([evenings] * 30 + [ALWAYS] * 3)
    hosts.on_fractions[:30] = 1.5 / 24
    spec = model_spec("$time=3600*8*lognormal(0, 0.1);")
    run = emulate(StudyEngine(spec, "rnd"), fleet_of(spec, hosts), 60 * DAY, Plan(), tick=6 * HOUR)
    # The three hosts that are always on finish 540 jobs at most.
    assert run.totals.validated_jobs > 700
    assert run.totals.copies_past_deadline < 0.08 * run.totals.copies_sent


def test_a_host_that_hoards_jobs_and_vanishes_holds_up_nothing():
    spec = model_spec()
    hosts = volunteers([[(0, 60)]] + [[(120, np.inf)]] * 10, cores=np.array([64] + [1] * 10))
    study, fleet = StudyEngine(spec), fleet_of(spec, hosts)
    progress = {}
    run = emulate(
        study,
        fleet,
        30 * DAY,
        Plan(unsent=200, jobs=1000, confirm=True, auto_pause=True),
        tick=HOUR,
        on_tick=lambda now: progress.update({now: study.model.evidence.count}),
    )
    assert (run.totals.copies_past_deadline >= 100, progress[2 * DAY] > 300) == (True, True)
    assert (study.model.evidence.count, study.model.evidence.failures) == (1000, 0)


def test_liars_on_an_emulated_fleet_are_doubted_and_nobody_else():
    spec = model_spec("$time=7200;")
    hosts = volunteers([ALWAYS] * 60, honesty=[1, 2, 3] + [0] * 57)
    with StudyWriter.claim("k.db", spec) as store:
        study, plan = store.load(), Plan(confirm=True)
        run = emulate(study, fleet_of(spec, hosts), 8 * DAY, plan, store=store, tick=2 * HOUR)
    assert (run.trust.doubted_liars, run.trust.doubted_honest_hosts) == (3, 0)
    assert run.trust.check_cpu_hours < 0.05 * run.totals.useful_cpu_hours
    assert 1 <= study.best().goal < 1.001
