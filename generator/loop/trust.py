"""Trust as the loop sees it: outcomes in, checks out, and bad hosts' results taken back."""

import logging
import math
from dataclasses import replace

import numpy as np

from generator.batches import Jobs, Outcomes, State
from generator.engine import StudyEngine
from generator.fleet import Fleet, VolunteerFleet
from generator.loop.reruns import Reruns
from generator.store import trust
from generator.store.writer import Store, StudyWriter
from generator.trust import replicas
from generator.trust.budget import price_of_check
from generator.trust.held import HeldResults, Review
from generator.trust.hosts import HostFaults, HostScores, among
from specs.arrays import Bools, Ints

# Taking results back means learning all the others again, so in a large study it waits until
# that has doubled or a day has passed.
_FEW_RESULTS, _REPLAY_SECONDS = 1000, 86400
_JOBS_TO_PRICE = 100
_log = logging.getLogger(__name__)


class Trust:
    """Decides which outcomes count.

    Without a store, a doubted host's later results are left out, and its earlier ones stay.
    """

    def __init__(
        self, engine: StudyEngine, store: Store, fleet: Fleet, open_elsewhere: int, *, confirm: bool
    ) -> None:
        self._engine, self._model, self._store = engine, engine.model, store
        self._fleet = fleet if isinstance(fleet, VolunteerFleet) else None
        # Any other fleet compares its replicas itself, and shows us none.
        self._confirm = confirm and (engine.spec.quorum == 1 or self._fleet is not None)
        self._faults = HostFaults()
        self.scores = HostScores.of(tally[:4] for tally in (trust.tallies(store) if store else ()))
        self._held = HeldResults(engine, self.scores, self.ignores, self._requested)
        self._no_copies = replicas.accepted(Outcomes.of([], State.OPEN, len(engine.spec.metrics)))
        self._copies = self._no_copies  # of the outcomes that were last excused
        self._reruns = Reruns(engine, store)
        self._open_elsewhere = open_elsewhere  # jobs that other fleets hold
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
        """For each check that is out, the users who should not get it."""
        return self._held.users_to_avoid

    def excuse(self, outcomes: Outcomes) -> Outcomes:
        """Keeps one host's trouble from counting against a job. Call it after each `collect`.

        A broken host's failures are marked as lost, and a readable copy stands in for one that
        is not. `review` then compares the copies.
        """
        copies = self._fleet.replicas() if self._fleet and len(outcomes) else None
        copies = replicas.screened(copies, outcomes, self._model) if copies else self._no_copies
        self.scores.meet(outcomes)
        if not len(copies):
            self._copies = copies
            return self._without_faults(outcomes, self._faults.find(outcomes))
        self.scores.meet(copies)
        runs = Outcomes.join([outcomes[~np.isin(outcomes.ids, copies.ids)], copies])
        broken = runs.hosts[self._faults.find(runs)]
        copies.states[np.isin(copies.hosts, broken) & _is_bad(copies)] = State.ABANDONED
        if self._store:  # such as those of a retired version
            copies.states[self._store.forgets(copies)] = State.ABANDONED
        self._copies = copies
        good = copies[replicas.counted(copies, self.scores) & (copies.states == State.SUCCEEDED)]
        lacking = outcomes.ids[outcomes.states != State.SUCCEEDED]
        lacking = np.union1d(lacking, outcomes.ids[among(outcomes.hosts, self.scores.ignored)])
        good = good[np.isin(good.ids, lacking)]
        good = good[np.unique(good.ids, return_index=True)[1]]
        outcomes = Outcomes.join([outcomes[~np.isin(outcomes.ids, good.ids)], good])
        return self._without_faults(outcomes, np.isin(outcomes.hosts, broken) & _is_bad(outcomes))

    def review(
        self, outcomes: Outcomes, first_comparable_job: int, *, several_users: bool
    ) -> Review:
        """Holds the doubtful among these, and lets go of those that checks have settled."""
        held, copies, self._copies = self._held, self._copies, self._no_copies
        self._reruns.watch(outcomes)
        if self._fleet and len(outcomes):
            held.budget.price = self._price(self._fleet, outcomes.ids[-_JOBS_TO_PRICE:])
        out = self._model.jobs.open - self._open_elsewhere - len(held.repeats)
        held.is_idle = not len(outcomes) and out <= self._model.jobs.is_open(held.ids).sum()
        can_confirm = self._confirm and (several_users or len(self.scores.users) > 1)
        review = held.review(outcomes, copies, first_comparable_job, can_confirm=can_confirm)
        self._owes_replay |= bool(review.doubted)
        self._engine.provisional = held.likely_true() if can_confirm else None
        return review

    def ignores(self, outcomes: Outcomes) -> Bools:
        ignored = among(outcomes.hosts, self.scores.ignored)
        return ignored | self._store.forgets(outcomes) if self._store else ignored

    def checks(self, most: int) -> tuple[Jobs, Ints] | None:
        """New jobs, and the held ones that they repeat."""
        originals = np.sort(self._held.to_check(most))
        if not len(originals):
            return None
        # One more vote is all that a check needs, whatever the quorum.
        jobs = replace(self._engine.repeat(originals), quorums=np.ones_like(originals))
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

    def _without_faults(self, outcomes: Outcomes, faults: Bools) -> Outcomes:
        if not faults.any():
            return outcomes
        for row in np.flatnonzero(faults).tolist():
            reason = f"host {outcomes.hosts[row]} fails every job: {outcomes.reasons[row]}"
            outcomes.mark(row, State.ABANDONED, reason)
        limits = np.where(faults, np.nan, outcomes.at_least_flops)
        return self._model.screen(replace(outcomes, at_least_flops=limits))

    def _requested(self, ids: Ints) -> Bools:
        if self._store and len(ids):
            return trust.requested(self._store, ids)
        return np.zeros(len(ids), dtype=bool)

    def _price(self, fleet: VolunteerFleet, ids: Ints) -> float:
        """What a check of one of these jobs costs the hosts, in jobs."""
        params, cases = self._model.jobs.settings(ids)
        fits = self._model.fits(params)
        if fleet.bundling.most_jobs == 1 or not fits.any():
            return 1.0
        flops = self._model.best_sizer.lengths(params[fits], cases[fits])[0]
        return price_of_check(fleet.bundling, float(flops.mean()))

    def _read_rulings(self, store: StudyWriter) -> None:
        self.scores.ignored, self.scores.vouched = set(store.ignored_from), trust.vouched(store)
        self._owes_replay = any(store.ignored_from.values())


def _is_bad(outcomes: Outcomes) -> Bools:
    return np.isin(outcomes.states, (State.SET_ASIDE, State.FAILED))
