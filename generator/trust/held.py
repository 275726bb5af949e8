"""Doubtful results, held back from the study until another user has confirmed them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, Replicas, State
from generator.model.screening import column_values
from generator.trust.agreement import Agreement
from generator.trust.budget import Budget
from generator.trust.checks import Cause, Check, Decision, Verdict, Vote, verdict
from generator.trust.disputes import Disputes
from generator.trust.hosts import HostScores, among
from generator.trust.replicas import Jury, Tally, counted, plain
from generator.trust.waiting import Held, WaitingRoom
from specs.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from generator.engine import StudyEngine

_UNCONFIRMED = "no other user could confirm its result"


class Ballots(NamedTuple):
    """Held results and their checks' results. A held one is its own original."""

    outcomes: Outcomes
    originals: Ints
    causes: Ints

    @classmethod
    def of_held(cls, outcomes: Outcomes, causes: Ints | Cause) -> "Ballots":
        return cls(plain(outcomes), outcomes.ids, np.full(len(outcomes), causes))


@dataclass
class Review:
    """What one review changed. It is stored in one transaction."""

    outcomes: Outcomes  # to be learned
    released: list[int] = field(default_factory=list)  # held jobs whose votes go without a check
    ballots: list[Ballots] = field(default_factory=list)  # new votes, stored after those have gone
    verdicts: list[tuple[Vote, Verdict, int]] = field(default_factory=list)  # and suspicion
    tallies: dict[int, Tally] = field(default_factory=dict)  # by host
    doubted: list[int] = field(default_factory=list)  # hosts

    @property
    def is_empty(self) -> bool:
        has_votes = any(len(each.outcomes) for each in self.ballots)
        return not (len(self.outcomes) or self.released or has_votes or self.tallies)


class HeldResults:
    """The results that wait for a check, and the checks that are under way.

    A held result's job stays open in the study. A check repeats it, with the same seed.
    `ignores` says which outcomes will not count, and `requested` which jobs a person asked for.
    """

    def __init__(
        self,
        engine: "StudyEngine",
        scores: HostScores,
        ignores: Callable[[Outcomes], Bools],
        requested: Callable[[Ints], Bools],
    ) -> None:
        self._model, self._objective, self._scores = engine.model, engine.objective, scores
        self._ignores, self._requested = ignores, requested
        self.budget, self._agreement = Budget(), Agreement(self._model.goal)
        self._jury = Jury(self._model, self._agreement, scores)
        self._waiting = WaitingRoom(engine, scores, self.budget)
        self._disputes = Disputes(self._objective, self._jury, scores, self.budget)
        self._checks: dict[int, Check] = {}  # by the held result's job
        self.repeats: dict[int, int] = {}  # the jobs that are out, each with the job it repeats
        self.is_idle = False  # whether the study has nothing left to wait for but its checks

    @property
    def ids(self) -> Ints:
        under_check = np.fromiter(self._checks, np.int64, len(self._checks))
        disputed = np.unique(self._disputes.copies.ids)
        return np.concatenate([self._waiting.held.ids, disputed, under_check])

    @property
    def users_to_avoid(self) -> dict[int, set[int]]:
        """For each check that is out, the users who should not get it."""
        checks, users, doubted = self._checks, self._scores.users, self._scores.doubted_users
        return {
            job: checks[original].users_to_avoid(users, doubted) if original in checks else set()
            for job, original in self.repeats.items()
        }

    def likely_true(self) -> Outcomes:
        """The held results that the search may go by until they are settled."""
        scores = self._scores
        unchallenged = (
            check.votes[0].outcome
            for check in self._checks.values()
            if sum(vote.state >= State.SET_ASIDE for vote in check.votes) == 1
        )
        held = Outcomes.join([plain(self._waiting.held), *unchallenged])
        likely = (held.states == State.SUCCEEDED) & ~among(held.hosts, scores.suspicion)
        if scores.suspicion or scores.ignored:
            # Once a search is near the optimum, most would-be records are liars'.
            likely &= among(held.hosts, scores.proven)
        return held[likely & ~self._ignores(held)]

    def resume(self, pending: Ballots, settled: Ballots, repeats: dict[int, int]) -> None:
        """Takes up the open checks, and measures the noise again on recent ones."""
        for job, check in self._checks_in(settled, np.zeros(len(settled.originals))).items():
            if job >= self._model.revisions.first_current_job:
                check.measure_noise(self._agreement, self._scores)
        is_check = pending.originals != pending.outcomes.ids
        checked = among(pending.originals, {*repeats.values(), *pending.originals[is_check]})
        losses, is_disputed = self._losses(pending), pending.causes == Cause.DISPUTE
        held = Held(**vars(pending.outcomes), causes=pending.causes, losses=losses)
        self._waiting.add(held[~checked & ~is_disputed])
        self._disputes.copies = pending.outcomes[~checked & is_disputed]
        under_check = Ballots(
            plain(held[checked]), pending.originals[checked], held.causes[checked]
        )
        self._checks = self._checks_in(under_check, losses[checked])
        self._scores.meet(pending.outcomes)
        self.sent(repeats)

    def review(
        self, outcomes: Outcomes, copies: Replicas, first_comparable_job: int, *, can_confirm: bool
    ) -> Review:
        """Sorts screened outcomes, by their `copies` too. Without `can_confirm`, nothing is held.

        Jobs before `first_comparable_job` ran another spec or program, so a check that differs
        from one proves no lie.
        """
        held, review = self.ids, Review(outcomes)
        if not (len(held) or self.repeats or len(copies) or (can_confirm and len(outcomes))):
            return review
        outcomes, copies = (
            outcomes[~np.isin(outcomes.ids, held)],
            copies[~np.isin(copies.ids, held)],
        )
        self._jury.count_rejected(copies)
        is_check = among(outcomes.ids, self.repeats)
        answers, fresh = outcomes[is_check], outcomes[~is_check]
        winners = self._hear_all(answers, first_comparable_job, review)
        copies = copies[np.isin(copies.ids, fresh.ids)]
        self.budget.earn(max(int((fresh.states == State.SUCCEEDED).sum()), len(copies)))
        confirmed, single = self._compare(fresh, copies, first_comparable_job, review, can_confirm)
        passed, released = self._hold(single, winners, review, can_confirm=can_confirm)
        decided = self._model.screen(Outcomes.join([released, winners]), accepted=True)
        ended = replace(answers, states=np.full(len(answers), State.CHECKED))
        review.outcomes = Outcomes.join([confirmed, passed, decided, ended])
        review.tallies = self._jury.take_tallies()
        review.doubted, self._scores.newly_doubted = self._scores.newly_doubted, []
        return review

    def to_check(self, most: int) -> Ints:
        """The jobs to run again. Report the jobs that do so to `sent`."""
        due = [job for job, check in self._checks.items() if check.job_out is None][:most]
        for job in due:
            if self._scores.proven.issuperset(vote.host for vote in self._checks[job].votes):
                self.budget.spend()
        if most > len(due) and len(self._disputes.copies):
            copies = self._disputes.next_to_check(most - len(due), self._checks.values())
            due += self._begin(Ballots.of_held(copies, Cause.DISPUTE))
        if most > len(due) and len(self._waiting.held):
            held = self._waiting.next_to_check(
                most - len(due),
                self._checks.values(),
                self._objective.to_beat(),
                is_idle=self.is_idle,
            )
            due += self._begin(Ballots.of_held(held, held.causes))
        return np.array(due, dtype=np.int64)

    def sent(self, repeats: dict[int, int]) -> None:
        self.repeats |= repeats
        for job, original in repeats.items():
            if original in self._checks:
                self._checks[original].job_out = job

    def _compare(
        self, fresh: Outcomes, copies: Replicas, comparable: int, review: Review, can_confirm: bool
    ) -> tuple[Outcomes, Outcomes]:
        """Gives the results that two users agree on, and those that rest on one. Others wait."""
        disputes, waited = self._disputes, self._disputes.copies.ids
        # Where no copy succeeded, the job's own outcome says more about why.
        succeeded = copies.ids[counted(copies, self._scores) & (copies.states == State.SUCCEEDED)]
        copies = copies[np.isin(copies.ids, succeeded)]
        if not len(copies) and not len(waited):
            return fresh[:0], fresh
        confirmed, single, disputed = disputes.compare(copies, comparable, keep=can_confirm)
        if self.is_idle and not self._checks and not self.budget.allows_others:
            of_suspects = disputed.ids[among(disputed.hosts, self._scores.suspects)]
            given_up = disputes.give_up(np.setdiff1d(disputed.ids, of_suspects))
            single = Outcomes.join([single, given_up])
        review.released += np.setdiff1d(waited, disputes.copies.ids).tolist()
        new = disputes.copies[~np.isin(disputes.copies.ids, waited)]
        review.ballots.append(Ballots.of_held(new, Cause.DISPUTE))
        if len(waited):
            confirmed, single = (self._model.screen(o, accepted=True) for o in (confirmed, single))
        return confirmed, Outcomes.join([fresh[~np.isin(fresh.ids, succeeded)], single])

    def _hold(
        self, single: Outcomes, winners: Outcomes, review: Review, *, can_confirm: bool
    ) -> tuple[Outcomes, Outcomes]:
        """Gives the new results that are not held, and the earlier ones that no longer are."""
        waiting, checks = self._waiting, self._checks.values()
        losses = self._objective.appraise(winners[~self._ignores(winners)])[0]
        record = self._objective.to_beat(losses)
        passed = single[: 0 if can_confirm else None]
        if len(single) and can_confirm:
            requested = ~among(single.hosts, self._scores.proven)
            requested[requested] = self._requested(single.ids[requested])
            waiting.add(waiting.triage(single, requested, checks))
        dropped = self._ignores(waiting.held) | (not can_confirm)
        gone = Outcomes.join([passed, waiting.release(record, checks, dropped)])
        is_new = np.isin(gone.ids, single.ids)
        released = Outcomes.join([gone[~is_new], *self._overtaken(record)])
        review.released += released.ids.tolist()
        new = waiting.held[np.isin(waiting.held.ids, single.ids)]
        review.ballots.append(Ballots.of_held(new, new.causes))
        return gone[is_new], released

    def _overtaken(self, record: float) -> list[Outcomes]:
        """Lets go of would-be records that a confirmed one has beaten while they were checked."""
        if self._objective.revises_losses:
            return []  # theirs are out of date
        jobs = [
            job
            for job, check in self._checks.items()
            if check.cause == Cause.RECORD and len(check.votes) == 1
            if check.votes[0].loss >= record and self._scores.is_sound(check.votes[0].host)
        ]
        return [self._checks.pop(job).votes[0].outcome for job in jobs]

    def _hear_all(self, answers: Outcomes, first_comparable_job: int, review: Review) -> Outcomes:
        """Adds the checks' votes. Gives the results for the held jobs that they settle."""
        originals = np.array([self.repeats.pop(job) for job in answers.ids.tolist()], np.int64)
        awaited = among(originals, self._checks)
        heard, originals, winners = answers[awaited], originals[awaited], [answers[:0]]
        review.ballots.append(Ballots(heard, originals, np.zeros_like(originals)))
        votes = self._votes(heard, self._objective.appraise(heard)[0]) if len(heard) else []
        for job, vote in zip(originals.tolist(), votes, strict=True):
            check, is_old = self._checks[job], job < first_comparable_job
            check.votes.append(vote)
            check.job_out = None
            if not is_old:
                check.measure_noise(self._agreement, self._scores)
            if decision := check.decide(self._agreement, self._scores):
                self._judge(self._checks.pop(job), decision, is_old, review)
                winners.append(_outcome(check, decision))
        return Outcomes.join(winners)

    def _judge(self, check: Check, decision: Decision, is_old: bool, review: Review) -> None:
        original = check.votes[0].job
        for vote in check.votes:
            found, step = verdict(vote, decision, self._agreement), 0
            if vote.host == NO_HOST or (found == Verdict.OUTVOTED and is_old):
                found = Verdict.UNCLEAR
            elif found == Verdict.AGREED:
                step = self._scores.agree(vote.host)
            elif found == Verdict.OUTVOTED:
                singled_out = check.cause in (Cause.RECORD, Cause.OUTLIER) or (
                    check.cause == Cause.DISPUTE
                    and self._jury.has_agreed_since(vote.host, original)
                )
                step = self._scores.outvote(
                    vote.host, singled_out=singled_out and vote.job == original
                )
            review.verdicts.append((vote, found, step))

    def _begin(self, ballots: Ballots) -> list[int]:
        checks = self._checks_in(ballots, self._losses(ballots)) if len(ballots.causes) else {}
        self._checks |= checks
        return list(checks)

    def _losses(self, ballots: Ballots) -> Floats:
        # The study forgets a check that has ended, but it knows the job that was checked.
        return self._objective.appraise(replace(ballots.outcomes, ids=ballots.originals))[0]

    def _checks_in(self, ballots: Ballots, losses: Floats) -> dict[int, Check]:
        """A held result's ballots must come before its checks'."""
        checks: dict[int, Check] = {}
        votes = self._votes(ballots.outcomes, losses)
        for vote, original, cause in zip(
            votes, ballots.originals.tolist(), ballots.causes.tolist(), strict=True
        ):
            checks.setdefault(original, Check(Cause(cause), [])).votes.append(vote)
        return checks

    def _votes(self, outcomes: Outcomes, losses: Floats) -> list[Vote]:
        columns = (outcomes.ids, outcomes.states, outcomes.hosts, outcomes.users, outcomes.versions)
        values = column_values(outcomes, self._model.goal)
        votes = []
        for row, (job, state, host, user, version) in enumerate(np.column_stack(columns).tolist()):
            own, loss = outcomes[row : row + 1], float(losses[row])
            votes.append(Vote(job, state, host, user, version, values[[row]], loss, own))
        return votes


def _outcome(check: Check, decision: Decision) -> Outcomes:
    """The held job's outcome: the winning vote's, or abandoned if there is no winner."""
    outcome = (decision.winner or check.votes[0]).outcome
    outcome = replace(outcome[np.array([0])], ids=np.array([check.votes[0].job]))
    if not decision.winner:
        outcome.mark(0, State.ABANDONED, _UNCONFIRMED)
    return outcome
