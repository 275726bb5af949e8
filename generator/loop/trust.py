"""Trust as the loop sees it: outcomes in, checks out, and bad hosts' results taken back."""

import logging
import math
from dataclasses import replace

import numpy as np

from generator.batches import NO_HOST, Jobs, Outcomes, State
from generator.engine import StudyEngine
from generator.fleet import Fleet
from generator.store import trust
from generator.store.writer import Store, StudyWriter
from generator.trust.held import HeldResults, Review
from generator.trust.hosts import HostFaults, HostScores
from generator.trust.waiting import among
from specs.arrays import Bools, Ints

# Taking results back means learning all the others again, so in a large study it waits until
# that has doubled or a day has passed.
_FEW_RESULTS, _REPLAY_SECONDS = 1000, 86400
_log = logging.getLogger(__name__)


class Trust:
    """Decides which outcomes count.

    Without a store, a doubted host's later results are left out, and its earlier ones stay.
    """

    def __init__(self, engine: StudyEngine, store: Store, fleet: Fleet, *, confirm: bool) -> None:
        self._engine, self._model, self._store = engine, engine.model, store
        self._confirm = confirm and engine.spec.quorum == 1
        self._faults = HostFaults()
        self._users: set[int] = set()
        self.scores = HostScores.of(trust.tallies(store) if store else ())
        self._held = HeldResults(engine, self.scores)
        self._owes_replay = False
        self._replayed_at, self._replayed_results = -math.inf, 0
        if store:
            self._read_rulings(store)
            self._held.resume(*trust.open_checks(store, fleet.name))

    @property
    def held(self) -> Ints:
        """The jobs whose results wait for a check."""
        return self._held.ids

    @property
    def checks_out(self) -> list[int]:
        """The open jobs that repeat a held one."""
        return list(self._held.repeats)

    @property
    def users_to_avoid(self) -> dict[int, set[int]]:
        """For each check that is out, the users who have run its job already."""
        return self._held.users_to_avoid

    def excuse(self, outcomes: Outcomes) -> Outcomes:
        """Marks a broken host's failures as lost, since they say nothing of the parameters."""
        faults = self._faults.find(outcomes)
        if not faults.any():
            return outcomes
        for row in np.flatnonzero(faults).tolist():
            reason = f"host {outcomes.hosts[row]} fails every job: {outcomes.reasons[row]}"
            outcomes.mark(row, State.ABANDONED, reason)
        limits = np.where(faults, np.nan, outcomes.at_least_flops)
        return self._model.screen(replace(outcomes, at_least_flops=limits))

    def review(
        self, outcomes: Outcomes, first_comparable_job: int, *, several_users: bool
    ) -> Review:
        """Holds the doubtful among these, and lets go of those that checks have settled."""
        if len(self._users) < 2:
            self._users |= set(outcomes.users.tolist()) - {NO_HOST}
        can_confirm = self._confirm and (several_users or len(self._users) > 1)
        review = self._held.review(outcomes, first_comparable_job, can_confirm=can_confirm)
        self._owes_replay |= bool(review.doubted)
        return review

    def ignores(self, outcomes: Outcomes) -> Bools:
        ignored = among(outcomes.hosts, self.scores.ignored)
        return ignored | self._store.forgets(outcomes) if self._store else ignored

    def checks(self, most: int) -> tuple[Jobs, Ints] | None:
        """New jobs, and the held ones that they repeat."""
        originals = np.sort(self._held.to_check(most))
        if not len(originals):
            return None
        jobs = self._engine.repeat(originals)
        if self._store:
            # The study may have had another seed when they were made.
            jobs = replace(jobs, seeds=self._store.seeds(originals))
        self._held.sent(dict(zip(jobs.ids.tolist(), originals.tolist(), strict=True)))
        return jobs, originals

    def take_back_if_due(self, now: float, *, at_once: bool) -> None:
        """Withdraws what doubted hosts reported before they were found out."""
        results = self._model.evidence.count
        affordable = results < _FEW_RESULTS or results >= 2 * self._replayed_results
        overdue = abs(now - self._replayed_at) >= _REPLAY_SECONDS
        if self._store and self._owes_replay and (at_once or affordable or overdue):
            trust.withdraw_doubted(self._store)
            self.replay(self._store, now)

    def replay(self, store: StudyWriter, now: float) -> None:
        _log.info("the results that count have changed, so they are learned again")
        store.reload(self._engine)
        self._read_rulings(store)
        store.snapshot_if_due(self._engine)
        self._replayed_at, self._replayed_results = now, self._model.evidence.count

    def _read_rulings(self, store: StudyWriter) -> None:
        self.scores.ignored, self.scores.vouched = set(store.ignored_from), trust.vouched(store)
        self._owes_replay = any(store.ignored_from.values())
