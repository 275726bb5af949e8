"""Studies that divide an emulated project's hosts."""

from dataclasses import replace

import pytest

from emulator.builds import AppBuild
from generator.loop.plan import Caps, Plan
from tests.support.emulated import DAY, HOUR
from tests.support.neighbours import Case, Neighbour, SharedProject


def study(share, app, seconds, guess=1, **more):
    return Neighbour(share, app, seconds, f"@initial_length {guess * seconds} seconds", **more)


def project(*studies, all_apps=True, other_seconds=0, tick=HOUR / 2):
    case = Case(studies, 24, 48 * tick, seconds=0, tick=tick, other_seconds=other_seconds)
    shared = SharedProject(case, all_apps=all_apps)
    shared.run(case.warm_up)
    return shared


@pytest.mark.parametrize("all_apps", [False, True])
def test_shares_hold_across_apps_whatever_the_jobs_and_their_estimates(all_apps):
    studies = study(1, "one", 2 * HOUR), study(2, "one", HOUR, guess=5), study(5, "two", HOUR / 2)
    shared = project(*studies, all_apps=all_apps, other_seconds=HOUR / 4)
    found = shared.run(5 * DAY)
    assert found.error < 0.1
    assert found.busy > 0.95


def test_young_studies_make_up_an_uneven_start():
    bundled = "@bundle auto\n@initial_length {} seconds".format
    a, b, c = (1, "one", 60, bundled(40)), (2, "one", 20, bundled(20)), (5, "two", 4, bundled(4))
    studies = Neighbour(*a), Neighbour(*b), Neighbour(*c)
    # These hosts want more than the first queue, so idle ones are fed whatever the shares.
    shared = SharedProject(Case(studies, 40, 0, 0, tick=10), all_apps=True)
    assert shared.run(25 * 60).error < 0.1


def test_a_share_can_change_and_a_pause_earns_no_credit():
    shared = project(study(1, "one", HOUR), study(1e-6, "two", HOUR))
    shared.shares[1] = 3
    shared.run(DAY)
    assert shared.run(2 * DAY).error < 0.1
    shared.loops[0].guards.paused_by_hand = True
    assert shared.run(2 * DAY).busy > 0.95
    shared.loops[0].guards.paused_by_hand = False
    assert 0.1 < shared.run(2 * DAY).parts[0] < 0.3


@pytest.mark.parametrize(
    ("hindrance", "other_seconds"),
    [
        ({"build": AppBuild(platform="arm")}, 0),
        ({"build": AppBuild(platform="arm")}, 5),
        ({"plan": Plan(caps=Caps(in_flight=1))}, 0),
        ({"plan": Plan(jobs=10)}, 0),
    ],
    ids=["unwanted", "unwanted beside another app", "capped", "finished"],
)
def test_a_study_that_cannot_use_its_share_does_not_block_another(hindrance, other_seconds):
    hindered = replace(study(5, "two", 600), **hindrance)
    shared = project(study(1, "one", 600), hindered, other_seconds=other_seconds, tick=300)
    before = shared.hours()[0]
    shared.run(4 * HOUR)
    assert shared.hours()[0] - before > 0.9 * 24 * 4
