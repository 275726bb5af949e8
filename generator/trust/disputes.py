"""Jobs whose replicas differ, while they wait for a check."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from generator.batches import Outcomes, Replicas, State
from generator.objectives import Objective
from generator.trust.budget import Budget
from generator.trust.checks import Check
from generator.trust.hosts import HostScores, among
from generator.trust.replicas import Comparison, Jury, accepted, counted, in_order, plain
from generator.trust.waiting import most_checks
from specs.arrays import Bools, Ints

_MOST_WAITING = 10_000


class Disputes:
    """Holds the copies of such jobs, and compares them again at each review.

    Most need no check of their own, once a few checks have shown the noise or found the liar.
    """

    def __init__(
        self, objective: Objective, jury: Jury, scores: HostScores, budget: Budget
    ) -> None:
        self._objective, self._model = objective, (model := objective.model)
        self._jury, self._scores, self._budget = jury, scores, budget
        self.copies = Outcomes.of([], State.OPEN, len(model.spec.metrics))  # in order of job

    def compare(self, new: Replicas, first_comparable_job: int, *, keep: bool) -> Comparison:
        """Compares these copies, and the waiting ones again. Without `keep`, none stays."""
        copies = in_order(Replicas.join([accepted(self.copies), new]), self._scores)
        firsts = np.unique(copies.ids, return_index=True)[1]
        lost = firsts[~counted(copies, self._scores)[firsts]]
        found = self._jury.compare(copies, first_comparable_job)
        self.copies, jobs = found.disputed, np.unique(found.disputed.ids)
        given_up = jobs[~self._model.can_repeat(jobs)] if keep else jobs
        leads = self._take(np.isin(self.copies.ids, given_up))
        leads = leads[np.unique(leads.ids, return_index=True)[1]]
        excess = np.setdiff1d(jobs, given_up)[:-_MOST_WAITING]
        single = Outcomes.join([found.single, plain(copies[lost]), leads, self.give_up(excess)])
        return Comparison(found.confirmed, single, self.copies)

    def give_up(self, jobs: Ints) -> Outcomes:
        """Of each job, the worst readable copy, since a false record does the most harm."""
        copies = self._take(np.isin(self.copies.ids, jobs))
        order = np.lexsort((-self._objective.appraise(copies)[0], -copies.states, copies.ids))
        return copies[order[np.unique(copies.ids[order], return_index=True)[1]]]

    def next_to_check(self, most: int, checks: Collection[Check]) -> Outcomes:
        """The copies of some jobs, those of suspects first."""
        copies, suspects = self.copies, self._scores.suspects
        per_host = Counter(
            vote.host for c in checks for vote in c.votes if vote.job == c.votes[0].job
        )
        jobs, starts = np.unique(copies.ids, return_index=True)
        is_urgent = np.isin(jobs, copies.ids[among(copies.hosts, suspects)])
        hosts_of = np.split(copies.hosts, starts[1:])
        chosen: list[int] = []
        for row in np.argsort(~is_urgent, kind="stable").tolist():
            if len(chosen) >= most or not (is_urgent[row] or self._budget.allows_others):
                break
            hosts = hosts_of[row].tolist()
            if all(per_host[h] < most_checks(h, self._scores, self._budget) for h in hosts):
                per_host.update(hosts)
                chosen.append(jobs[row])
                if not is_urgent[row] or self._scores.proven.issuperset(hosts):
                    self._budget.spend()
        return self._take(np.isin(copies.ids, chosen))

    def _take(self, rows: Bools) -> Outcomes:
        taken, self.copies = self.copies[rows], self.copies[~rows]
        return taken
