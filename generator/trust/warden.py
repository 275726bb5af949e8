"""Trust as the loop sees it: outcomes in, checks out, and bad hosts' results taken back."""

import logging
import math
from dataclasses import replace

import numpy as np

from generator.batches import NO_HOST, Jobs, Outcomes, State
from generator.engine import StudyEngine
from generator.store import rulings, votes
from generator.store.ledger import Ledger
from generator.trust.faults import HostFaults
from generator.trust.gate import Gate, Review
from generator.trust.standings import Standings
from generator.trust.waiting import among
from specs.arrays import Bools, Ints

# Taking results back means learning all the others again, so in a large study it waits until
# that has doubled or a day has passed.
_FEW_RESULTS, _REPLAY_SECONDS = 1000, 86400
_log = logging.getLogger(__name__)


class Warden:
    """Without a ledger, a doubted host's later results are left out, and its earlier ones stay."""

    def __init__(
        self, study: StudyEngine, ledger: Ledger | None, fleet: str, *, confirm: bool
    ) -> None:
        self._study, self._ledger = study, ledger
        self._confirm = confirm and study.spec.quorum == 1
        self._faults = HostFaults()
        self._users: set[int] = set()
        self.gate = Gate(study, votes.standings(ledger) if ledger else Standings())
        self._owes_replay = False
        self._replayed_at, self._replayed_results = -math.inf, 0
        if ledger:
            self._read_rulings(ledger)
            self.gate.resume(*votes.open_inquiries(ledger, fleet))

    def excuse(self, outcomes: Outcomes) -> Outcomes:
        """A broken host's failures say nothing of the parameters."""
        faults = self._faults.find(outcomes)
        if not faults.any():
            return outcomes
        for row in np.flatnonzero(faults).tolist():
            reason = f"host {outcomes.hosts[row]} fails every job: {outcomes.reasons[row]}"
            outcomes.mark(row, State.ABANDONED, reason)
        limits = np.where(faults, np.nan, outcomes.at_least_flops)
        return self._study.screen(replace(outcomes, at_least_flops=limits))

    def review(self, outcomes: Outcomes, *, several_users: bool) -> Review:
        if len(self._users) < 2:
            self._users |= set(outcomes.users.tolist()) - {NO_HOST}
        can_confirm = self._confirm and (several_users or len(self._users) > 1)
        review = self.gate.review(outcomes, can_confirm=can_confirm)
        self._owes_replay |= bool(review.doubted)
        return review

    def ignores(self, outcomes: Outcomes) -> Bools:
        return among(outcomes.hosts, self.gate.standings.ignored)

    def checks(self, most: int) -> tuple[Jobs, Ints] | None:
        """New jobs, and the held ones that they repeat."""
        originals = np.sort(self.gate.to_check(most))
        if not len(originals):
            return None
        jobs = self._study.repeat(originals)
        if self._ledger:
            # The study may have had another seed when they were made.
            jobs = replace(jobs, seeds=self._ledger.seeds(originals))
        self.gate.sent(dict(zip(jobs.ids.tolist(), originals.tolist(), strict=True)))
        return jobs, originals

    def take_back_if_due(self, now: float, *, at_once: bool) -> None:
        """Withdraws what doubted hosts reported before they were found out."""
        results = self._study.results
        affordable = results < _FEW_RESULTS or results >= 2 * self._replayed_results
        overdue = abs(now - self._replayed_at) >= _REPLAY_SECONDS
        if self._ledger and self._owes_replay and (at_once or affordable or overdue):
            rulings.withdraw_doubted(self._ledger)
            self.replay(self._ledger, now)

    def replay(self, ledger: Ledger, now: float) -> None:
        _log.info("the hosts that count have changed, so the results are learned again")
        ledger.reload(self._study)
        self._read_rulings(ledger)
        ledger.snapshot_if_due(self._study)
        self._replayed_at, self._replayed_results = now, self._study.results

    def _read_rulings(self, ledger: Ledger) -> None:
        standings = self.gate.standings
        standings.ignored, standings.vouched = set(ledger.ignored_from), rulings.vouched(ledger)
        self._owes_replay = any(ledger.ignored_from.values())
