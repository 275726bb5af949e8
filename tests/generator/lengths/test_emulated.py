"""Sizing against the emulated server's beliefs about speeds."""

import numpy as np
import pytest

from emulator.builds import CPU_BUILD, GPU_BUILD, MT_BUILD
from generator import State
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from specs import parse_spec
from tests.support.emulated import ALWAYS, HOUR, SPEED, STOCK, fleet_of, volunteers

SPEC = """@parameter x real [0 1]
@parameter size real [1 5]
@metric m
@goal m
{guess}
@model
$m=1+($x-0.3)**2; $time=600*$size;
"""
MIXED = [CPU_BUILD, MT_BUILD, GPU_BUILD]
GUESS = "@initial_length 1800 seconds"


def projections(builds, guess, history, hours=24, seed=1, **settings):
    """The copies stopped, and for each build the projected durations over the true ones.

    Those are of the jobs of the last tick, on each host that has run the build.
    """
    spec = parse_spec(SPEC.format(guess=guess))
    hosts = volunteers(
        [ALWAYS] * 6,
        cores=np.array([1, 1, 1, 4, 4, 1]),
        speed=SPEED * np.array([0.5, 1, 4, 1, 2, 1]),
        gpus=[0, 0, 0, 0, 0, 1],
    )
    fleet = fleet_of(spec, hosts, seed, builds, history, **STOCK | settings)
    engine = StudyEngine(spec, seed=seed)
    loop, ran = Loop(engine, fleet, Plan(auto_pause=True)), set()
    for _ in range(hours * 4):
        done = loop.tick().outcomes
        done = done[done.states == State.SUCCEEDED]
        ran |= set(zip(done.builds.tolist(), done.hosts.tolist(), strict=True))
        fleet.advance(HOUR / 4)
    jobs, ratios = engine.ask(20), {}
    for build, host in ran:
        own = builds[build - 1]
        speed = hosts.speeds[host] * own.speed * (hosts.cores[host] if own is MT_BUILD else 1)
        believed = fleet.project.world.installs["seen_speed"][host, build - 1]
        projected = fleet.scale * jobs.expected_flops / believed
        ratios.setdefault(build, []).extend(projected / (600 * jobs.params[:, 1] * SPEED / speed))
    assert min(build.results for build in fleet.builds()) > 100
    return fleet.totals().copies_stopped_at_limit, ratios


@pytest.mark.parametrize(
    ("builds", "guess", "history"),
    [(MIXED, GUESS, None), (MIXED, "", 30), ([CPU_BUILD], GUESS, 30)],
    ids=["mixed devices", "mixed devices with a history", "a history"],
)
def test_no_job_is_stopped_and_the_server_projects_the_right_durations(builds, guess, history):
    stopped, ratios = projections(builds, guess, history)
    assert stopped == 0
    assert len(ratios) == len(builds)
    assert all(1 / 1.5 < ratio < 1.5 for own in ratios.values() for ratio in own)
