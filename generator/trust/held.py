"""Doubtful results, held back from the study until another user has confirmed them."""

import logging
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.model.goal import INFEASIBLE
from generator.model.screening import column_values
from generator.trust.checks import Agreement, Cause, Check, Verdict, Vote, verdict
from generator.trust.hosts import HostScores
from generator.trust.waiting import WaitingRoom, among
from specs.arrays import Floats, Ints

if TYPE_CHECKING:
    from generator.engine import StudyEngine

_log = logging.getLogger(__name__)


class Ballots(NamedTuple):
    """Held results and their checks' results. A held one is its own original."""

    outcomes: Outcomes
    originals: Ints
    causes: Ints


@dataclass
class Review:
    """What one review changed. It is stored in one transaction."""

    outcomes: Outcomes  # to be learned
    ballots: Ballots | None = None
    released: list[int] = field(default_factory=list)  # held, and let go without a check
    verdicts: list[tuple[int, Verdict, int]] = field(default_factory=list)  # and suspicion
    doubted: list[int] = field(default_factory=list)  # hosts

    @property
    def is_empty(self) -> bool:
        return not (len(self.outcomes) or self.released or (self.ballots and len(self.ballots[0])))


class HeldResults:
    """The results that wait for a check, and the checks that are under way.

    A held result's job stays open in the study. A check repeats it, with the same seed.
    """

    def __init__(self, engine: "StudyEngine", scores: HostScores) -> None:
        self._model, self._scores = engine.model, scores
        self._agreement = Agreement(self._model.goal)
        self._waiting = WaitingRoom(engine, scores)
        self._checks: dict[int, Check] = {}  # by the held result's job
        self.repeats: dict[int, int] = {}  # the jobs that are out, each with the job it repeats

    @property
    def ids(self) -> Ints:
        under_check = np.fromiter(self._checks, np.int64, len(self._checks))
        return np.concatenate([self._waiting.outcomes.ids, under_check])

    @property
    def users_to_avoid(self) -> dict[int, set[int]]:
        """For each check that is out, the users who have run its job already."""
        votes = {job: self._checks[o].votes for job, o in self.repeats.items() if o in self._checks}
        return {
            job: {vote.user for vote in votes.get(job, ()) if vote.state >= State.FAILED}
            - {NO_HOST}
            for job in self.repeats
        }

    def resume(self, pending: Ballots, settled: Ballots, repeats: dict[int, int]) -> None:
        """Takes up the open checks, and measures the noise again on recent ones."""
        for check in self._checks_in(settled, np.zeros(len(settled.originals))).values():
            check.winner(self._agreement, self._scores.ignored)
        is_check = pending.originals != pending.outcomes.ids
        checked = among(pending.originals, {*repeats.values(), *pending.originals[is_check]})
        losses = self._losses(pending)
        self._waiting.add(pending.outcomes[~checked], pending.causes[~checked], losses[~checked])
        checks = self._checks_in(pending, losses)
        self._checks = {job: checks[job] for job in pending.originals[checked].tolist()}
        self.sent(repeats)

    def review(self, outcomes: Outcomes, first_comparable_job: int, *, can_confirm: bool) -> Review:
        """Sorts screened outcomes. Without `can_confirm`, nothing is held.

        Jobs before `first_comparable_job` ran another spec or program, so a check that differs
        from one proves no lie.
        """
        held = self.ids
        review = Review(outcomes)
        if not len(held) and not self.repeats and not (can_confirm and len(outcomes)):
            return review
        is_check = among(outcomes.ids, self.repeats)
        answers, fresh = outcomes[is_check], outcomes[~is_check & ~np.isin(outcomes.ids, held)]
        originals = np.array([self.repeats.pop(job) for job in answers.ids.tolist()], np.int64)
        awaited = among(originals, self._checks)
        heard, originals = answers[awaited], originals[awaited]
        votes = zip(
            originals.tolist(), self._votes(heard, self._model.appraise(heard)[0]), strict=True
        )
        settled = (self._hear(job, vote, job < first_comparable_job, review) for job, vote in votes)
        winners = [winner for winner in settled if winner]
        record = min([self._to_beat, *(vote.loss for vote in winners)])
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
        decided = self._model.screen(decided, accepted=True)
        review.outcomes = Outcomes.join([fresh[~hold], decided, ended])
        return review

    def to_check(self, most: int) -> Ints:
        """The jobs to run again. Report the jobs that do so to `sent`."""
        due = [job for job, check in self._checks.items() if check.job_out is None][:most]
        if most > len(due) and len(self._waiting.causes):
            outcomes, causes = self._waiting.next_to_check(
                most - len(due), self._checks.values(), self._to_beat
            )
            ballots = Ballots(outcomes, outcomes.ids, causes)
            self._checks |= self._checks_in(ballots, self._losses(ballots))
            due += outcomes.ids.tolist()
        return np.array(due, dtype=np.int64)

    def sent(self, repeats: dict[int, int]) -> None:
        self.repeats |= repeats
        for job, original in repeats.items():
            if original in self._checks:
                self._checks[original].job_out = job

    @property
    def _to_beat(self) -> float:
        """The loss that a result must beat to become the record. Mapping a metric has none."""
        return -np.inf if self._model.spec.cover else min(self._model.record.loss, INFEASIBLE)

    def _overtaken(self, record: float) -> list[Outcomes]:
        """Lets go of would-be records that a confirmed one has beaten while they were checked."""
        if self._model.forecasts.live:
            return []  # their losses date from other values of the forecasts
        suspects = self._scores.suspects
        jobs = [
            job
            for job, check in self._checks.items()
            if check.cause == Cause.RECORD and len(check.votes) == 1
            if check.votes[0].loss >= record and check.votes[0].host not in suspects
            if check.votes[0].host in self._scores.proven
        ]
        return [self._checks.pop(job).votes[0].outcome for job in jobs]

    def _hear(self, original: int, vote: Vote, is_old: bool, review: Review) -> Vote | None:
        """Adds a check's vote. If that settles it, returns the result for the original job."""
        check = self._checks[original]
        check.votes.append(vote)
        check.job_out = None
        decision = check.winner(self._agreement, self._scores.ignored)
        if decision is None:
            return None
        del self._checks[original]
        winner, confirmed = decision
        for each in check.votes:
            found = verdict(each, winner, self._agreement) if confirmed else Verdict.UNCLEAR
            outdated = found == Verdict.OUTVOTED and is_old
            singled_out = each.job == original and check.cause in (Cause.RECORD, Cause.OUTLIER)
            self._judge(each, Verdict.UNCLEAR if outdated else found, singled_out, review)
        return winner._replace(outcome=replace(winner.outcome, ids=np.array([original])))

    def _judge(self, vote: Vote, found: Verdict, singled_out: bool, review: Review) -> None:
        scores, host, step = self._scores, vote.host, 0
        scores.asked.discard(host)
        if host == NO_HOST:
            found = Verdict.UNCLEAR
        elif found == Verdict.AGREED:
            step = scores.agree(host)
        elif found == Verdict.OUTVOTED:
            step = scores.outvote(host, singled_out=singled_out)
            if scores.deserves_doubt(host):
                _log.warning("host %d keeps being outvoted, so its results are not used", host)
                scores.ignored.add(host)
                review.doubted.append(host)
        review.verdicts.append((vote.job, found, step))

    def _losses(self, ballots: Ballots) -> Floats:
        # The study forgets a check that has ended, but it knows the job that was checked.
        return self._model.appraise(replace(ballots.outcomes, ids=ballots.originals))[0]

    def _checks_in(self, ballots: Ballots, losses: Floats) -> dict[int, Check]:
        """The ballots must be in order of job."""
        checks: dict[int, Check] = {}
        votes = self._votes(ballots.outcomes, losses)
        for vote, original, cause in zip(
            votes, ballots.originals.tolist(), ballots.causes.tolist(), strict=True
        ):
            checks.setdefault(original, Check(Cause(cause), [])).votes.append(vote)
        return checks

    def _votes(self, outcomes: Outcomes, losses: Floats) -> list[Vote]:
        columns = (outcomes.ids, outcomes.states, outcomes.hosts, outcomes.users)
        values = column_values(outcomes, self._model.goal)
        return [
            Vote(job, state, host, user, values[row], float(losses[row]), outcomes[row : row + 1])
            for row, (job, state, host, user) in enumerate(np.column_stack(columns).tolist())
        ]
