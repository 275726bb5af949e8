"""Jobs of a fraction of a second, on three one-core clients, with the daemon's defaults."""

import math

from emulator.application import load_application
from emulator.emulation import emulate
from emulator.truth import true_goal
from generator import Outcomes, State
from generator.engine import StudyEngine
from generator.loop.plan import Plan
from specs import parse_spec
from tests.support.emulated import STOCK, fleet_of, volunteers

# Shaped like zstd on 400 KB: a dearer strategy saves a tenth, and the rest a few percent each.
SPEC = parse_spec("""
@parameter strategy integer [1 9]
@parameter window integer [10 23]
@parameter hash integer [6 22]
@parameter chain integer [6 22]
@parameter search integer [1 10]
@parameter match integer [3 7]
@parameter target integer [8 999] log
@metric size integer
@goal size
@bundle auto
@initial_length 0.1 seconds
@model
    $size = 80000 + 150*(9-$strategy)**2 + 400*greatest(19-$window, 0)**2;
    $size = 4000*exp((6-$hash)/3) + 6000*exp((6-$chain)/3) + 3000/2**$search;
    $size = 40*$strategy*($match-3) + 8000/$target;
    $time = (0.01 + 0.003*$strategy**2*$search/10)*lognormal(0, 0.1);
""")
PROGRAM = load_application(SPEC)


def best_of_local_jobs(count):
    study = StudyEngine(SPEC)
    for _ in range(count // 2):
        jobs = study.ask(2)
        runs = PROGRAM(jobs.params, jobs.cases, jobs.seeds)
        done = Outcomes.of(
            jobs.ids, State.SUCCEEDED, 1, metrics=runs.metrics, cpu_time=runs.seconds
        )
        study.learn(done)
    return true_goal(SPEC, PROGRAM, study.best().params)


def test_fifteen_minutes_reach_what_300_local_jobs_do_and_hosts_mostly_run_the_program():
    # The clients start once the first jobs have reached the feeder. Any sooner, they back off.
    hosts = volunteers([[(10, math.inf)]] * 3)
    fleet, study = fleet_of(SPEC, hosts, **STOCK), StudyEngine(SPEC)
    totals = emulate(study, fleet, 900, Plan(confirm=True, auto_pause=True), tick=10).totals
    assert true_goal(SPEC, PROGRAM, study.best().params) <= 1.001 * best_of_local_jobs(300)
    assert totals.copies_stopped_at_limit == 0
    assert fleet.program_share() >= 0.8
