"""A build for a new platform, and then a new version whose results differ, under the real loop."""

import numpy as np
import pandas as pd
import pytest

from emulator.builds import AppBuild
from generator import State
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from tests.support.command import kotree
from tests.support.emulated import ALWAYS, HOUR, STOCK, fleet_of, model_spec, volunteers

SPEC = model_spec("$time=1200;", "@initial_length 1200 seconds")


def test_a_new_platform_cancels_nothing_and_an_old_version_can_be_retired():
    fleet = fleet_of(SPEC, volunteers([ALWAYS] * 3), **STOCK, extra_buffer=0)

    def run(hours):
        """Returns how many jobs were cancelled."""
        cancelled = 0
        for _ in range(hours):
            cancelled += np.count_nonzero(loop.tick().outcomes.states == State.ABANDONED)
            fleet.advance(HOUR)
        return cancelled

    with StudyWriter.claim("kotree.db", SPEC, policy="rnd") as store:
        study = store.load()
        loop = Loop(study, fleet, Plan(unsent=30, confirm=True), store)
        run(10)
        fleet.project.add_build(SPEC.application, AppBuild(platform="arm"))
        assert run(3) == 0
        fleet.project.add_build(SPEC.application, AppBuild(version=200, shift=1))
        run(15)
        assert study.best().goal < 2  # which the new version cannot reach
        assert "kotree forget --version 1.00" in kotree("best").out
        assert kotree("forget", "--version", "1.00").code == 0
        run(5)
        assert 2 <= study.best().goal < 2.1
        assert not loop.trust.scores.ignored
    kotree("export", "jobs.csv")
    done = pd.read_csv("jobs.csv").dropna(subset="m")
    assert set(done["version"]) == {1, 2}
    assert (done["m"] - done["x"]).tolist() == pytest.approx(done["version"].tolist())
    assert fleet.totals().copies_stopped_at_limit == 0
