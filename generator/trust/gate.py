"""The gate between a fleet and a study: doubtful results wait here for a second opinion."""

import logging
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.engine import StudyEngine
from generator.model.goal import INFEASIBLE, Goal
from generator.screening import column_values
from generator.trust.agreement import Agreement
from generator.trust.inquiry import Cause, Inquiry, Verdict, Vote, verdict
from generator.trust.standings import Standings
from generator.trust.waiting import WaitingRoom, among
from specs.arrays import Floats, Ints

_log = logging.getLogger(__name__)


class Ballots(NamedTuple):
    """Held results and their checks' results. A held one is its own original."""

    outcomes: Outcomes
    originals: Ints
    causes: Ints


@dataclass
class Review:
    """What one pass through the gate changed. It is stored in one transaction."""

    outcomes: Outcomes  # to be learned
    ballots: Ballots | None = None
    released: list[int] = field(default_factory=list)  # held, and let go without a check
    verdicts: list[tuple[int, Verdict, int]] = field(default_factory=list)  # and suspicion
    doubted: list[int] = field(default_factory=list)  # hosts

    @property
    def is_empty(self) -> bool:
        return not (len(self.outcomes) or self.released or (self.ballots and len(self.ballots[0])))


class Gate:
    """A held result's job stays open in the study. A check repeats it, with the same seed."""

    def __init__(self, study: StudyEngine, standings: Standings) -> None:
        self._study, self.standings = study, standings
        self._goal = Goal(study.spec)
        self._agreement = Agreement(self._goal)
        self._waiting = WaitingRoom(study, standings)
        self._inquiries: dict[int, Inquiry] = {}  # by the held result's job
        self.checks: dict[int, int] = {}  # the jobs that are out, each with the job it repeats
        # Older jobs ran another spec or program, so a check that differs proves no lie.
        self.first_comparable_job = 0

    @property
    def held(self) -> Ints:
        under_check = np.fromiter(self._inquiries, np.int64, len(self._inquiries))
        return np.concatenate([self._waiting.outcomes.ids, under_check])

    def resume(self, pending: Ballots, settled: Ballots, checks: dict[int, int]) -> None:
        """Takes up the open inquiries, and measures the noise again on recent ones."""
        for inquiry in self._inquiries_in(settled, np.zeros(len(settled.originals))).values():
            inquiry.winner(self._agreement, self.standings.ignored)
        is_check = pending.originals != pending.outcomes.ids
        checked = among(pending.originals, {*checks.values(), *pending.originals[is_check]})
        losses = self._losses(pending)
        self._waiting.add(pending.outcomes[~checked], pending.causes[~checked], losses[~checked])
        inquiries = self._inquiries_in(pending, losses)
        self._inquiries = {job: inquiries[job] for job in pending.originals[checked].tolist()}
        self.sent(checks)

    def review(self, outcomes: Outcomes, *, can_confirm: bool) -> Review:
        """`outcomes` are screened. Without `can_confirm`, nothing is held."""
        held = self.held
        review = Review(outcomes)
        if not len(held) and not self.checks and not (can_confirm and len(outcomes)):
            return review
        is_check = among(outcomes.ids, self.checks)
        answers, fresh = outcomes[is_check], outcomes[~is_check & ~np.isin(outcomes.ids, held)]
        originals = np.array([self.checks.pop(job) for job in answers.ids.tolist()], np.int64)
        awaited = among(originals, self._inquiries)
        heard, originals = answers[awaited], originals[awaited]
        votes = zip(
            originals.tolist(), self._votes(heard, self._study.appraise(heard)[0]), strict=True
        )
        winners = [winner for job, vote in votes if (winner := self._hear(job, vote, review))]
        record = min([self._record, *(vote.loss for vote in winners)])
        waited = self._waiting.release(record, everything=not can_confirm)
        released = Outcomes.join([waited, *self._overtaken(record)])
        review.released = released.ids.tolist()
        causes, losses = self._waiting.triage(fresh, record)
        hold = (causes != Cause.NONE) & can_confirm
        self._waiting.add(fresh[hold], causes[hold], losses[hold])
        review.ballots = Ballots(
            Outcomes.join([fresh[hold], heard]),
            np.concatenate([fresh.ids[hold], originals]),
            np.concatenate([causes[hold], np.zeros_like(originals)]),
        )
        ended = replace(answers, states=np.full(len(answers), State.CHECKED))
        decided = Outcomes.join([released, *(vote.outcome for vote in winners)])
        decided = self._study.screen(decided, accepted=True)
        review.outcomes = Outcomes.join([fresh[~hold], decided, ended])
        return review

    def to_check(self, most: int) -> Ints:
        """The jobs to run again. Report the jobs that do so to `sent`."""
        due = [job for job, inquiry in self._inquiries.items() if inquiry.check is None][:most]
        if most > len(due) and len(self._waiting.causes):
            outcomes, causes = self._waiting.next_to_check(
                most - len(due), self._inquiries.values(), self._record
            )
            ballots = Ballots(outcomes, outcomes.ids, causes)
            self._inquiries |= self._inquiries_in(ballots, self._losses(ballots))
            due += outcomes.ids.tolist()
        return np.array(due, dtype=np.int64)

    def sent(self, checks: dict[int, int]) -> None:
        self.checks |= checks
        for check, original in checks.items():
            if original in self._inquiries:
                self._inquiries[original].check = check

    @property
    def _record(self) -> float:
        """The loss that a result must beat to become the record. Mapping a metric has none."""
        return -np.inf if self._study.spec.cover else min(self._study.record_loss, INFEASIBLE)

    def _overtaken(self, record: float) -> list[Outcomes]:
        """Lets go of would-be records that a confirmed one has beaten while they were checked."""
        if self._study.forecasts.live:
            return []  # their losses date from other values of the forecasts
        suspects = self.standings.suspects
        jobs = [
            job
            for job, inquiry in self._inquiries.items()
            if inquiry.cause == Cause.RECORD and len(inquiry.votes) == 1
            if inquiry.votes[0].loss >= record and inquiry.votes[0].host not in suspects
            if inquiry.votes[0].host in self.standings.proven
        ]
        return [self._inquiries.pop(job).votes[0].outcome for job in jobs]

    def _hear(self, original: int, vote: Vote, review: Review) -> Vote | None:
        """Adds a check's vote. If that settles it, returns the result for the original job."""
        inquiry = self._inquiries[original]
        inquiry.votes.append(vote)
        inquiry.check = None
        decision = inquiry.winner(self._agreement, self.standings.ignored)
        if decision is None:
            return None
        del self._inquiries[original]
        winner, confirmed = decision
        for each in inquiry.votes:
            found = verdict(each, winner, self._agreement) if confirmed else Verdict.UNCLEAR
            outdated = found == Verdict.OUTVOTED and original < self.first_comparable_job
            singled_out = each.job == original and inquiry.cause in (Cause.RECORD, Cause.OUTLIER)
            self._judge(each, Verdict.UNCLEAR if outdated else found, singled_out, review)
        return winner._replace(outcome=replace(winner.outcome, ids=np.array([original])))

    def _judge(self, vote: Vote, found: Verdict, singled_out: bool, review: Review) -> None:
        standings, host, step = self.standings, vote.host, 0
        standings.asked.discard(host)
        if host == NO_HOST:
            found = Verdict.UNCLEAR
        elif found == Verdict.AGREED:
            step = standings.agree(host)
        elif found == Verdict.OUTVOTED:
            step = standings.outvote(host, singled_out=singled_out)
            if standings.deserves_doubt(host):
                _log.warning("host %d keeps being outvoted, so its results are not used", host)
                standings.ignored.add(host)
                review.doubted.append(host)
        review.verdicts.append((vote.job, found, step))

    def _losses(self, ballots: Ballots) -> Floats:
        # The study forgets a check that has ended, but it knows the job that was checked.
        return self._study.appraise(replace(ballots.outcomes, ids=ballots.originals))[0]

    def _inquiries_in(self, ballots: Ballots, losses: Floats) -> dict[int, Inquiry]:
        """The ballots must be in order of job."""
        inquiries: dict[int, Inquiry] = {}
        votes = self._votes(ballots.outcomes, losses)
        for vote, original, cause in zip(
            votes, ballots.originals.tolist(), ballots.causes.tolist(), strict=True
        ):
            inquiries.setdefault(original, Inquiry(Cause(cause), [])).votes.append(vote)
        return inquiries

    def _votes(self, outcomes: Outcomes, losses: Floats) -> list[Vote]:
        columns = (outcomes.ids, outcomes.states, outcomes.hosts, outcomes.users)
        values = column_values(outcomes, self._goal)
        return [
            Vote(job, state, host, user, values[row], float(losses[row]), outcomes[row : row + 1])
            for row, (job, state, host, user) in enumerate(np.column_stack(columns).tolist())
        ]
