import numpy as np
import pytest

from generator import Outcomes, State, Study
from generator.engine import StudyEngine
from tests.support.devices import CORE, CPU, GPU, MT, run_on
from tests.support.studies import bowl, bowl_spec

POINTS = np.array([[-3.0, 0], [0, 2], [3, -1]])


def true_flops(params):
    return 1e12 * 1.4 ** params[:, 0]


def engine_of(lines=""):
    return StudyEngine(bowl_spec(lines), "rnd")


def teach(engine, device, count, slower=1.0, **known):
    jobs = engine.ask(count)
    noise = np.random.default_rng(jobs.ids[0]).lognormal(-0.005, 0.1, count)
    outcomes = run_on(device, jobs, slower * true_flops(jobs.params) * noise, **known)
    engine.learn(engine.model.screen(outcomes))
    return outcomes


def errors(engine):
    return engine.model.lengths(POINTS)[0] / true_flops(POINTS)


@pytest.mark.parametrize("lines", ["", "@predict elapsed seconds", "@predict 1e12 * 1.4**x"])
def test_lengths_are_a_plain_cores_whichever_device_reports(lines):
    engine = engine_of(lines)
    for _ in range(12):
        for device, count in ((GPU, 100), (MT, 6), (CPU, 2)):
            teach(engine, device, count)
    assert errors(engine) == pytest.approx(1, abs=0.07)
    sizer = engine.model.sizer
    assert [sizer.builds()[device.build].factor for device in (CPU, MT, GPU)] == pytest.approx(
        [1, 4 / 3, 10], rel=0.07
    )
    # 108 jobs take as long as 2 + 2 + 2 on one core.
    assert sizer.flops_per_second == pytest.approx(18 * CORE, rel=0.12)


def test_a_correct_guess_stays_when_gpu_results_come_first():
    engine = engine_of("@initial_length 1e12 * 1.4**x")
    for device, count in ((GPU, 6), (GPU, 200), (CPU, 1), (CPU, 10)):
        teach(engine, device, count)
        assert errors(engine) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("lines", "first"), [("", 10), ("@initial_length 2e13 * 1.4**x", 20)])
def test_a_plain_core_overrules_what_was_assumed_without_one(lines, first):
    engine = engine_of(lines)
    teach(engine, GPU, 200)
    assert errors(engine) == pytest.approx(first, rel=0.1)
    teach(engine, CPU, 10)
    assert errors(engine) == pytest.approx(1, abs=0.1)


def test_results_that_name_no_device_count_as_a_plain_cores():
    engine = engine_of()
    teach(engine, CPU, 50, builds=None, peak_speeds=None, elapsed=None)
    teach(engine, GPU, 300)
    assert errors(engine) == pytest.approx(1, abs=0.07)


def test_several_cores_whose_speed_the_server_has_capped_are_not_taken_for_one():
    engine = engine_of()
    teach(engine, CPU, 50)
    teach(engine, MT._replace(peak=CORE), 200)
    assert errors(engine) == pytest.approx(1, abs=0.07)


def test_a_host_without_a_benchmark_counts_as_the_reference_core():
    engine = engine_of()
    teach(engine, CPU._replace(peak=1e9, speed=engine.spec.reference_speed), 50, host_speeds=None)
    assert errors(engine) == pytest.approx(1, abs=0.07)


def test_lengths_follow_a_slower_version():
    engine = engine_of()
    teach(engine, CPU, 1200)
    teach(engine, CPU._replace(build=9), 200, slower=4)
    assert errors(engine) == pytest.approx(4, rel=0.1)


def test_the_costs_that_a_policy_weighs_are_the_same_on_every_device():
    engine = engine_of()
    for device in (CPU, MT, GPU):
        teach(engine, device, 50)
    for device in (CPU, MT, GPU):
        jobs = engine.ask(5)
        flops = true_flops(jobs.params)
        _, results = engine.model.learn(run_on(device, jobs, flops), np.zeros(5, bool))
        assert results.costs * engine.spec.reference_speed == pytest.approx(flops, rel=0.07)


@pytest.mark.parametrize("before", [10, 1500])
@pytest.mark.parametrize(
    ("count", "lie"),
    [
        (1, {"elapsed": 1e9}),
        (1, {"elapsed": 1e9, "builds": 8}),
        (30, {"peak_speeds": 1e15, "host_speeds": 1e15}),
        (30, {"elapsed": 1e-3}),
        (30, {"slower": 30}),
        (30, {"peak_speeds": 1e300}),
        (1, {"state": State.FAILED, "peak_speeds": 1e15, "at_least_flops": 1e21}),
    ],
)
def test_a_host_with_absurd_times_or_speeds_moves_little(before, count, lie):
    engine = engine_of()
    teach(engine, CPU, before)
    teach(engine, CPU, count, hosts=99, **lie)
    teach(engine, CPU, 30)
    assert np.median(errors(engine)) == pytest.approx(1, abs=0.15)
    assert engine.model.sizer.flops_per_second == pytest.approx(CORE, rel=0.2)


def test_jobs_that_end_at_once_on_every_host_are_believed():
    engine = engine_of()
    for _ in range(20):
        teach(engine, CPU, 35)
        teach(engine, CPU, 15, slower=1e-4)
    assert errors(engine).mean() == pytest.approx(0.7, abs=0.1)


def test_a_job_that_was_stopped_on_a_gpu_is_a_lower_bound_in_a_cores_flops():
    def upper_after_stops_on(device):
        engine = engine_of()
        for each in (CPU, GPU):
            teach(engine, each, 30)
        jobs = engine.assign(np.repeat(POINTS[2:], 20, axis=0))
        used = 20 * true_flops(jobs.params)
        known = {"at_least_flops": used / device.speed * device.peak, "stops": 1}
        engine.learn(run_on(device, jobs, used, State.FAILED, **known))
        new = engine.assign(POINTS[2:])
        assert new.bound_flops[0] < 40 * new.upper_flops[0]
        return new.upper_flops[0] / used[0]

    assert 1 < upper_after_stops_on(CPU) == pytest.approx(upper_after_stops_on(GPU), rel=0.4)


@pytest.mark.parametrize("known", [{}, {"state": State.FAILED, "at_least_flops": 1e10}])
def test_copies_that_were_stopped_too_soon_widen_the_bounds_for_a_while(known):
    def margin():
        job = engine.assign(POINTS[2:])
        return job.bound_flops[0] / job.upper_flops[0]

    teach(engine := engine_of(), CPU, 1000)
    usual = margin()
    teach(engine, CPU, 3, stops=1, **known)
    assert margin() == pytest.approx(8 * usual, rel=0.05)
    teach(engine, CPU, 300)
    assert margin() <= usual


def test_a_replay_and_a_snapshot_give_the_same_model():
    live = engine_of("@initial_length 1e12")
    taught = [
        teach(live, device, count, **known)
        for _ in range(10)
        for device, count, known in (
            (GPU, 40, {}),
            (MT, 5, {"stops": [1, 0, 0, 0, 0]}),
            (CPU, 10, {}),
            (CPU, 2, {"hosts": 99, "slower": 50}),
        )
    ]
    replayed, restored = engine_of("@initial_length 1e12"), engine_of("@initial_length 1e12")
    for outcomes in taught:
        replayed.ask(len(outcomes))
    replayed.learn(Outcomes.join(taught))
    restored.restore(live.state())

    def sizes(engine):
        job, sizer = engine.assign(POINTS), engine.model.sizer
        factors = [sizer.builds()[device.build].factor for device in (CPU, MT, GPU)]
        return [*job.expected_flops, *factors, sizer.flops_per_second, *sizer.limits(POINTS[2])[0]]

    wanted = sizes(live)
    assert sizes(restored) == wanted
    assert sizes(replayed) == pytest.approx(wanted, rel=0.05)


def test_a_constant_serves_where_the_parameters_say_nothing_of_the_length():
    lines = "".join(f"@parameter p{index} real [0 1]\n" for index in range(6))
    spreads = []
    for seed in range(10):
        study = Study(bowl_spec(lines), "rnd", seed)
        jobs = study.ask(10)
        seconds = np.random.default_rng(seed).lognormal(0, 0.5, 10)
        study.tell(jobs.ids, bowl(jobs.params), cpu_time=seconds)
        spreads.append(np.log(study.ask(100).expected_flops).std())
    assert np.median(spreads) < 0.01
