"""Which results are held, which of those are checked next, and which may go after all."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.model.goal import INFEASIBLE
from generator.trust.checks import Cause, Check
from generator.trust.hosts import HostScores
from specs.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from generator.engine import StudyEngine

# Checks that each result pays for. Savings are capped, so that a quiet spell buys no flood.
_NEW_HOST_SHARE, _RECORD_SHARE, _MOST_SAVED = 0.015, 0.015, 100
_FIRST_SPOT_CHECKS = 3
_PROVEN_HOST_CHANCE = 0.002
_RECORD_CHECKS_ALWAYS_OUT = 3
_MOST_CHECKS_PER_HOST = 4


class WaitingRoom:
    """The held results that no check has been sent for.

    Most would-be records never need one: they go as soon as a better result is confirmed.
    """

    def __init__(self, engine: "StudyEngine", scores: HostScores) -> None:
        self._engine, self._model, self._scores = engine, engine.model, scores
        self.outcomes = Outcomes.of([], State.OPEN, len(engine.spec.metrics))
        self.causes, self._losses = np.empty(0, np.int64), np.empty(0)
        self._spot_checks, self._record_checks = float(_FIRST_SPOT_CHECKS), 0.0
        self._rng = np.random.default_rng([self._model.seed, self._model.jobs.next_id, 2])

    def triage(self, outcomes: Outcomes, record: float) -> tuple[Ints, Floats]:
        """Each outcome's cause for being held, and its loss."""
        losses, wild = self._model.appraise(outcomes)
        hosts, scores = outcomes.hosts, self._scores
        open_to_doubt = (outcomes.states == State.SUCCEEDED) & (hosts != NO_HOST)
        open_to_doubt &= ~among(hosts, scores.ignored) & self._model.can_repeat(outcomes.ids)
        count = int(open_to_doubt.sum())
        self._record_checks = min(self._record_checks, _MOST_SAVED) + _RECORD_SHARE * count
        self._spot_checks = min(self._spot_checks, _MOST_SAVED) + _NEW_HOST_SHARE * count
        suspect = among(hosts, scores.suspects)
        causes = np.select(
            [
                ~open_to_doubt,
                suspect,
                self._spot_check(hosts, open_to_doubt & ~suspect),
                wild,
                (losses < record) | self._leads_unproven(hosts, losses),
            ],
            [Cause.NONE, Cause.SUSPECT, Cause.SPOT_CHECK, Cause.OUTLIER, Cause.RECORD],
        )
        return causes, losses

    def add(self, outcomes: Outcomes, causes: Ints, losses: Floats) -> None:
        self.outcomes = Outcomes.join([self.outcomes, outcomes])
        self.causes = np.concatenate([self.causes, causes])
        self._losses = np.concatenate([self._losses, losses])

    def release(self, record: float, *, everything: bool) -> Outcomes:
        """Those that nothing speaks against any more, and those that will not be learned anyway."""
        hosts, scores = self.outcomes.hosts, self._scores
        if self._model.forecasts.live:
            self._losses = self._model.appraise(self.outcomes)[0]
        held = self._must_be_checked() | (self._losses < record)
        suspects = scores.suspects
        # One that came while its host was under suspicion may be an outlier too.
        cleared = np.flatnonzero((self.causes == Cause.SUSPECT) & ~among(hosts, suspects))
        if len(cleared):
            wild = cleared[self._model.appraise(self.outcomes[cleared])[1]]
            self.causes[cleared] = Cause.RECORD
            self.causes[wild], held[wild] = Cause.OUTLIER, True
        held = (held | among(hosts, suspects)) & ~among(hosts, scores.ignored)
        held &= self._model.can_repeat(self.outcomes.ids)
        return self._take(np.flatnonzero(~held | everything))

    def next_to_check(
        self, most: int, checks: Collection[Check], record: float
    ) -> tuple[Outcomes, Ints]:
        """Suspects' results, spot checks and outliers, and then the best would-be records."""
        hosts = self.outcomes.hosts
        needed = self._must_be_checked() | among(hosts, self._scores.suspects)
        per_host = Counter(check.votes[0].host for check in checks)
        free = _RECORD_CHECKS_ALWAYS_OUT - self._record_checks_out(checks, record)
        rows: list[int] = []
        for row in np.lexsort((np.where(needed, 0, self._losses), -self.causes, ~needed)).tolist():
            if len(rows) >= most or not (needed[row] or free > 0 or self._record_checks >= 1):
                break
            if per_host[hosts[row]] < _MOST_CHECKS_PER_HOST:
                per_host[hosts[row]] += 1
                rows.append(row)
                if not needed[row]:
                    self._record_checks -= free <= 0
                    free -= 1
        causes = self.causes[rows]
        return self._take(np.array(rows, dtype=np.int64)), causes

    def _must_be_checked(self) -> Bools:
        leading = self._leads_unproven(self.outcomes.hosts, self._losses)
        return leading | np.isin(self.causes, (Cause.OUTLIER, Cause.SPOT_CHECK))

    def _leads_unproven(self, hosts: Ints, losses: Floats) -> Bools:
        """A false result just short of the record misleads a local model as badly."""
        model, proven = self._model, self._scores.proven
        bar = best = model.record.loss
        if self._engine.policy.takes_leaders_as_exact:
            bar = model.record.bar(model.evidence.count)
        near = (losses >= best) & (losses < min(bar, INFEASIBLE)) & (not model.spec.cover)
        near[near] = [host not in proven for host in hosts[near].tolist()]
        return near

    def _record_checks_out(self, checks: Collection[Check], record: float) -> int:
        """Leaves out those that later jobs have long overtaken, since their hosts may be off."""
        oldest = self._model.jobs.next_id - 2 * self._model.jobs.open
        return sum(
            check.votes[0].loss < record and (check.job_out or oldest) >= oldest
            for check in checks
            if check.cause == Cause.RECORD
        )

    def _spot_check(self, hosts: Ints, eligible: Bools) -> Bools:
        """Blind to the results' values. New hosts come first, the busiest of them most likely."""
        chosen = eligible & (self._rng.random(len(hosts)) < _PROVEN_HOST_CHANCE)
        asked = self._scores.asked
        for row in self._rng.permutation(np.flatnonzero(eligible)).tolist():
            if self._spot_checks < 1:
                break
            if (host := int(hosts[row])) not in asked and host not in self._scores.proven:
                asked.add(host)
                chosen[row] = True
                self._spot_checks -= 1
        return chosen

    def _take(self, rows: Ints) -> Outcomes:
        taken = self.outcomes[rows]
        if len(rows):
            rest = np.delete(np.arange(len(self.causes)), rows)
            self.outcomes, self.causes = self.outcomes[rest], self.causes[rest]
            self._losses = self._losses[rest]
        return taken


def among(values: Ints, members: Collection[int]) -> Bools:
    return np.isin(values, np.fromiter(members, np.int64, len(members)))
