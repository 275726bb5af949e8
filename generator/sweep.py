"""Running every case once, at the best settings found."""

import logging

import numpy as np

from generator.batches import Jobs, Outcomes, State
from generator.engine import StudyEngine
from generator.store.ledger import Ledger
from specs.arrays import Bools, Floats

_log = logging.getLogger(__name__)


class Sweep:
    """A case whose job is lost goes out again. One whose job fails does not."""

    def __init__(self, study: StudyEngine, params: Floats) -> None:
        self._study, self._params = study, params
        cases = np.arange(len(study.spec.cases or ()))
        legal = study.is_legal(np.tile(params, (len(cases), 1)), cases)
        if not legal.all():
            _log.warning(
                "skipping %d cases at which the best settings break a constraint", (~legal).sum()
            )
        self._waiting: list[int] = cases[legal].tolist()
        self._out: dict[int, int] = {}

    @classmethod
    def at_best(cls, study: StudyEngine) -> "Sweep":
        return cls(study, study.spec.space.row(study.best().params))

    @classmethod
    def resumed(cls, study: StudyEngine, ledger: Ledger, fleet: str) -> "Sweep | None":
        """The sweep that the fleet's latest jobs belong to, at the settings it began with."""
        begun = ledger.latest_sweep(fleet, *State)
        if not len(begun):
            return None
        sweep = cls(study, begun.params[0])
        covered = ledger.latest_sweep(fleet, *(set(State) - {State.ABANDONED}))
        covered = covered[~np.isin(covered.ids, ledger.withdrawn(covered.ids))]
        sweep._waiting = np.setdiff1d(sweep._waiting, covered.cases).tolist()
        sweep._track(ledger.latest_sweep(fleet, State.OPEN))
        return sweep

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def take(self, most: int) -> Jobs:
        cases, self._waiting = self._waiting[:most], self._waiting[most:]
        jobs = self._study.assign(np.tile(self._params, (len(cases), 1)), cases)
        self._track(jobs)
        return jobs

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        lost = ignored | (outcomes.states == State.ABANDONED)
        for job, is_lost in zip(outcomes.ids.tolist(), lost.tolist(), strict=True):
            case = self._out.pop(job, None)
            if case is not None and is_lost:
                self._waiting.append(case)

    def _track(self, jobs: Jobs) -> None:
        self._out.update(zip(jobs.ids.tolist(), jobs.cases.tolist(), strict=True))
