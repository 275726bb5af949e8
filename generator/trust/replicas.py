"""Comparing the copies of jobs, many jobs at a time. Only those that differ need a check."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, Replicas, State
from generator.model.model import Model
from generator.model.screening import column_values
from generator.trust.agreement import Agreement
from generator.trust.hosts import HostScores, among
from specs.arrays import Bools, Floats, Ints


@dataclass
class Tally:
    """What some copies add to one host's counts."""

    owner: int
    agreed: int = 0
    outvoted: int = 0
    suspicion: int = 0
    rejected: int = 0


class Comparison(NamedTuple):
    confirmed: Outcomes  # for each job, the result that two users agree on
    single: Outcomes  # for each job, the only copy that counts, as at quorum 1
    disputed: Outcomes  # all the copies of the jobs that have no majority


class Jury:
    """Compares copies, and keeps the hosts' scores by them."""

    def __init__(self, model: Model, agreement: Agreement, scores: HostScores) -> None:
        self._model, self._agreement, self._scores = model, agreement, scores
        self._latest_agreed: dict[int, int] = {}  # each host's highest job
        self._resumed_at = dict.fromkeys(scores.proven, model.jobs.next_id)
        self._tallies: dict[int, Tally] = {}

    def take_tallies(self) -> dict[int, Tally]:
        """By host, since the last call."""
        tallies, self._tallies = self._tallies, {}
        return tallies

    def count_rejected(self, copies: Replicas) -> None:
        for host, user, count, _ in _by_host(copies[copies.rejected]):
            self._tally(host, user).rejected += count

    def compare(self, copies: Replicas, first_comparable_job: int) -> Comparison:
        """The copies must be `in_order`. A job of which none counts is left out."""
        values, counts = column_values(copies, self._model.goal), counted(copies, self._scores)
        one, other = self._agreeing_pairs(copies, values, counts)
        jobs, firsts = np.unique(copies.ids[one], return_index=True)
        one, other = one[firsts], other[firsts]
        is_decided = np.isin(copies.ids, jobs)
        if len(jobs):
            rows = np.flatnonzero(is_decided & ~among(copies.hosts, self._scores.ignored))
            pair = np.searchsorted(jobs, copies.ids[rows])
            self._score(copies, values, rows, one[pair], other[pair], first_comparable_job)
            alike = (copies.versions[one] == copies.versions[other]) & _succeeded(copies, one)
            users = np.column_stack([copies.users[one], copies.users[other]])
            self._agreement.learn_pairs(values[one[alike]], values[other[alike]], users[alike])
        newer = np.where(copies.versions[other] > copies.versions[one], other, one)
        rest = np.flatnonzero(counts & ~is_decided)
        leads = rest[np.searchsorted(copies.ids[rest], copies.ids[rest])]
        differs = _succeeded(copies, leads) & ~self._same(copies, values, leads, rest)
        is_disputed = np.isin(copies.ids[rest], copies.ids[rest[differs]])
        single = rest[~is_disputed & (rest == leads)]
        return Comparison(*(plain(copies[rows]) for rows in (newer, single, rest[is_disputed])))

    def _agreeing_pairs(self, copies: Replicas, values: Floats, counts: Bools) -> tuple[Ints, Ints]:
        """The rows of two users' copies of one job that agree, in order of the first."""
        voters = np.flatnonzero(counts & (copies.states >= State.FAILED))
        ids, users = copies.ids[voters], np.where(copies.users < 0, copies.hosts, copies.users)
        pairs = [np.empty((2, 0), np.int64)]
        while len(same_job := np.flatnonzero(ids[len(pairs) :] == ids[: -len(pairs)])):
            pairs.append(voters[[same_job, same_job + len(pairs)]])
        one, other = np.hstack(pairs)
        agree = np.flatnonzero(
            (users[one] != users[other]) & self._same(copies, values, one, other)
        )
        agree = agree[np.argsort(one[agree], kind="stable")]
        return one[agree], other[agree]

    def _same(self, copies: Replicas, values: Floats, one: Ints, other: Ints) -> Bools:
        same: Bools = copies.states[one] == copies.states[other]
        both = same & _succeeded(copies, one)
        same[both] = self._agreement.agree(values[one[both]], values[other[both]])
        return same

    def _score(
        self,
        copies: Replicas,
        values: Floats,
        rows: Ints,
        winners: Ints,
        seconders: Ints,
        first_comparable_job: int,
    ) -> None:
        """Scores each row's host against the winner. Crashes and other versions accuse nobody."""
        scores, versions = self._scores, copies.versions
        readable = _succeeded(copies, rows) & _succeeded(copies, winners)
        same = self._same(copies, values, winners, rows)
        agreed = rows[readable & same & ~copies.rejected[rows]]
        for host, user, count, last_job in _by_host(copies[agreed]):
            tally = self._tally(host, user)
            tally.agreed += count
            tally.suspicion += scores.agree(host, count)
            self._latest_agreed[host] = max(self._latest_agreed.get(host, -1), last_job)
        wrong = readable & ~same & (copies.ids[rows] >= first_comparable_job)
        comparable = versions[winners], versions[seconders], np.full(len(rows), -1)
        wrong &= (versions[rows] == comparable).any(axis=0)
        wrong[wrong] = self._agreement.refutes(values[winners[wrong]], values[rows[wrong]])
        losers = copies[rows[wrong]]
        for job, host, user in np.column_stack([losers.ids, losers.hosts, losers.users]).tolist():
            tally = self._tally(host, user)
            tally.outvoted += 1
            tally.suspicion += scores.outvote(host, singled_out=self.has_agreed_since(host, job))

    def has_agreed_since(self, host: int, job: int) -> bool:
        """Whether the host has agreed on a later job, so that an odd copy of this may be noise."""
        return max(self._latest_agreed.get(host, -1), self._resumed_at.get(host, -1)) > job

    def _tally(self, host: int, user: int) -> Tally:
        return self._tallies.setdefault(host, Tally(user))


def screened(copies: Replicas, outcomes: Outcomes, model: Model) -> Replicas:
    """The copies of these outcomes' jobs, one for each host, the outcome's own host's first."""
    copies = copies[np.isin(copies.ids, outcomes.ids) & (copies.hosts != NO_HOST)]
    copies = copies[np.argsort(copies.ids, kind="stable")]
    ranks = np.arange(len(copies)) - np.searchsorted(copies.ids, copies.ids)
    # Screening takes one outcome for each job at a time.
    parts = [model.screen(copies[ranks == rank]) for rank in range(ranks.max(initial=0) + 1)]
    copies = Replicas.join(parts)
    copies = copies[np.lexsort((-copies.states, copies.rejected, copies.hosts, copies.ids))]
    copies = copies[(np.diff([copies.ids, copies.hosts], prepend=-2) != 0).any(axis=0)]
    order = np.argsort(outcomes.ids)
    own = order[np.searchsorted(outcomes.ids[order], copies.ids)]
    copies = replace(copies, stops=outcomes.stops[own])
    return copies[np.argsort(copies.hosts != outcomes.hosts[own], kind="stable")]


def in_order(copies: Replicas, scores: HostScores) -> Replicas:
    """By job, and of a job first those that count, the successes before the others."""
    return copies[np.lexsort((-copies.states, ~counted(copies, scores), copies.ids))]


def counted(copies: Replicas, scores: HostScores) -> Bools:
    """Which copies have a say. Lost or rejected ones have none, nor do ignored hosts'."""
    is_ignored = among(copies.hosts, scores.ignored)
    return np.asarray((copies.states >= State.SET_ASIDE) & ~copies.rejected & ~is_ignored)


def plain(copies: Outcomes) -> Outcomes:
    """The same rows, without the fields that a subclass adds."""
    return Outcomes(**{field.name: getattr(copies, field.name) for field in fields(Outcomes)})


def accepted(outcomes: Outcomes) -> Replicas:
    return Replicas(**vars(outcomes), rejected=np.zeros(len(outcomes), dtype=bool))


def _succeeded(copies: Replicas, rows: Ints) -> Bools:
    return np.asarray(copies.states[rows] == State.SUCCEEDED)


def _by_host(copies: Replicas) -> Iterator[tuple[int, int, int, int]]:
    """Each host, its user, how many of the copies are its own, and the last one's job."""
    copies = copies[::-1]
    hosts, lasts, counts = np.unique(copies.hosts, return_index=True, return_counts=True)
    columns = hosts, copies.users[lasts], counts, copies.ids[lasts]
    return zip(*(column.tolist() for column in columns), strict=True)
