import pytest

from generator import FleetError, Study, run_loop
from specs import InputError
from tests.support.fleets import ScriptedFleet
from tests.support.studies import best_point, bowl, bowl_spec


class WorkingFleet(ScriptedFleet):
    """It works whenever it is asked for outcomes. `mishaps` are raised at those submissions."""

    def __init__(self, mishaps):
        super().__init__()
        self.mishaps, self.submissions = mishaps, 0

    def submit(self, jobs):
        super().submit(jobs)
        self.submissions += 1
        if self.submissions in self.mishaps:
            raise self.mishaps[self.submissions]

    def collect(self):
        self.work()
        return super().collect()


@pytest.mark.parametrize("unsent", [50, None])
def test_it_runs_its_jobs_through_an_outage(unsent, caplog):
    study, fleet = Study(bowl_spec()), WorkingFleet({2: FleetError("the queue is down")})
    run_loop(study, fleet, jobs=600, unsent=unsent, interval=0)
    assert (fleet.created, fleet.queue, fleet.done) == (list(range(600)), {}, {})
    assert "the queue is down" in caplog.text
    assert bowl(best_point(study)) < 0.01


def test_a_call_after_an_interrupted_one_waits_for_all_its_jobs():
    study, fleet = Study(bowl_spec()), WorkingFleet({2: KeyboardInterrupt()})
    with pytest.raises(KeyboardInterrupt):
        run_loop(study, fleet, jobs=100, unsent=10, interval=0)
    run_loop(study, fleet, jobs=30, unsent=10, interval=0)
    assert (len(fleet.created), fleet.queue, fleet.done) == (50, {}, {})


def test_a_queue_of_nothing_is_refused():
    with pytest.raises(InputError, match="unsent must be at least 1"):
        run_loop(Study(bowl_spec()), WorkingFleet({}), jobs=1, unsent=0)
