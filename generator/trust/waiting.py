"""Which results are held, which of those are checked next, and which may go after all."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from generator.batches import Outcomes, State
from generator.model.goal import INFEASIBLE
from generator.model.screening import result_values
from generator.trust.budget import Budget
from generator.trust.checks import Cause, Check
from generator.trust.hosts import HostScores, among
from specs.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from generator.engine import StudyEngine

_RECORD_CHECKS_ALWAYS_OUT = 3
_MOST_CHECKS_PER_HOST, _MOST_PER_UNPROVEN_HOST = 4, 2
_LEADING = 10  # results, which a host that is not proven may not enter
_RESULTS_PER_LEADING = 50  # as `Record.bar` counts them


@dataclass(frozen=True, eq=False)
class Held(Outcomes):
    """Outcomes, each with its cause for being held and its loss."""

    causes: Ints = field(kw_only=True)
    losses: Floats = field(kw_only=True)


class WaitingRoom:
    """The held results that no check has been sent for.

    Most never need one. They go as soon as a better result is confirmed, or their host is proven.
    """

    def __init__(self, engine: "StudyEngine", scores: HostScores, budget: Budget) -> None:
        self._objective, self._model = engine.objective, engine.model
        self._scores, self._budget = scores, budget
        none = Outcomes.of([], State.OPEN, len(engine.spec.metrics))
        self.held = Held(**vars(none), causes=np.empty(0, np.int64), losses=np.empty(0))
        self._leading: dict[int, Floats] = {}  # for each version, the least losses that were let go
        self._spot_checks: Counter[int] = Counter()  # of hosts while they were not proven
        self._rng = np.random.default_rng([self._model.seed, self._model.jobs.next_id, 2])

    def triage(self, outcomes: Outcomes, is_requested: Bools, checks: Collection[Check]) -> Held:
        """Gives each outcome the cause that it may be held for. `release` lets most go again."""
        losses, wild = self._objective.appraise(outcomes)
        hosts, scores = outcomes.hosts, self._scores
        params, _ = self._model.jobs.settings(outcomes.ids)
        succeeded = outcomes.states == State.SUCCEEDED
        is_measured = is_requested | self._objective.is_reported(params)
        doubtful = (succeeded | (is_measured & (outcomes.states == State.FAILED))) & (hosts >= 0)
        doubtful &= ~among(hosts, scores.ignored)
        suspect = among(hosts, scores.suspects)
        causes = np.select(
            [
                ~doubtful,
                suspect,
                self._spot_check(hosts, doubtful & succeeded & ~suspect, checks),
                wild | (succeeded & self._objective.contradicts(params, losses)),
                is_measured,
            ],
            [Cause.NONE, Cause.SUSPECT, Cause.SPOT_CHECK, Cause.OUTLIER, Cause.MEASUREMENT],
            Cause.RECORD,
        )
        return Held(**vars(outcomes), causes=causes, losses=losses)

    def add(self, held: Held) -> None:
        self.held = Held.join([self.held, held]) if len(self.held) else held

    def release(self, record: float, checks: Collection[Check], dropped: Bools) -> Held:
        """Those that nothing speaks against, and the `dropped` ones."""
        held, scores = self.held, self._scores
        if self._objective.revises_losses:
            held.losses[:] = self._objective.appraise(held)[0]
        is_suspect = among(held.hosts, scores.suspects)
        # One that came while its host was under suspicion may be an outlier too.
        if len(cleared := np.flatnonzero((held.causes == Cause.SUSPECT) & ~is_suspect)):
            wild = self._objective.appraise(held[cleared])[1]
            held.causes[cleared] = np.where(wild, Cause.OUTLIER, Cause.RECORD)
        stays = is_suspect | (held.losses < record) | self._needs_own_check() | self._needs_proof()
        stays |= among(held.hosts, self._on_probation(checks))
        stays &= (held.causes != Cause.NONE) & self._model.can_repeat(held.ids)
        for version in np.unique(held.versions[held.versions >= 0]).tolist():
            losses = held.losses[~stays & ~dropped & (held.versions == version)]
            losses = np.concatenate([self._leading.get(version, losses[:0]), losses])
            self._leading[version] = np.sort(losses)[:_LEADING]
        return self._take(np.flatnonzero(~stays | dropped))

    def next_to_check(
        self, most: int, checks: Collection[Check], record: float, *, is_idle: bool
    ) -> Held:
        """Suspects' results and spot checks, the best would-be records, and then the others."""
        held, budget, scores = self.held, self._budget, self._scores
        is_urgent = among(held.hosts, scores.suspects) | (held.causes == Cause.SPOT_CHECK)
        is_record, is_own = held.losses < record, self._needs_own_check()
        due = np.flatnonzero(is_urgent | is_record | is_own | self._needs_proof())
        # A suspect is judged by results that were not picked for their values, if it has any.
        is_blind = np.isin(held.causes, (Cause.SPOT_CHECK, Cause.SUSPECT))
        keys = np.where(is_urgent, held.causes, held.losses), ~(is_urgent & is_blind), ~is_urgent
        per_host = Counter(check.votes[0].host for check in checks)
        records_out = self._records_out(checks, record)
        free = self._free_record_checks(record, is_idle=is_idle and not checks) - len(records_out)
        rows: list[int] = []
        for row in due[np.lexsort([key[due] for key in keys])].tolist():
            host, loss = int(held.hosts[row]), float(held.losses[row])
            if len(rows) >= most:
                break
            is_for_itself = is_urgent[row] or is_record[row] or is_own[row]
            if per_host[host] >= (most_checks(host, scores, budget) if is_for_itself else 1):
                continue
            if is_urgent[row]:
                if host in scores.proven:
                    budget.spend()
            elif is_record[row] and not is_own[row]:
                is_best = loss < min(records_out, default=np.inf)
                if free <= 0:
                    if not (budget.allows_record and (is_best or budget.allows_others)):
                        continue
                    budget.spend(is_optional=True)
                free -= 1
                records_out.append(loss)
            elif budget.allows_others or (is_idle and not checks and not rows):
                budget.spend()
            else:
                continue
            per_host[host] += 1
            rows.append(row)
        return self._take(np.array(rows, dtype=np.int64))

    def _needs_own_check(self) -> Bools:
        causes = self.held.causes
        is_outlier = (causes == Cause.OUTLIER) & self._budget.allows_others
        return np.asarray(is_outlier | (causes == Cause.SPOT_CHECK))

    def _needs_proof(self) -> Bools:
        """Those that could bear on the answer, from hosts that have never agreed with another."""
        held, model, objective = self.held, self._model, self._objective
        unproven = ~among(held.hosts, self._scores.proven)
        if not unproven.any():
            return unproven
        matters = np.isin(held.causes, (Cause.OUTLIER, Cause.MEASUREMENT))
        bars = self._bars() if objective.bar is None else objective.bar
        matters |= (held.losses <= bars) & (held.losses < INFEASIBLE)
        if model.spec.cases:
            params, cases = model.jobs.settings(held.ids)
            values = result_values(held, model.goal, params, cases)
            matters |= objective.leads_on_own_case(params, cases, values)
        return np.asarray(unproven & matters)

    def _bars(self) -> Floats:
        """For each, the loss that it takes to be a runner-up, or to mislead a model of the best."""
        held, record, count = self.held, self._model.record, self._model.evidence.count
        learned = record.bar((_LEADING - 1) * _RESULTS_PER_LEADING) if count >= _LEADING else np.inf
        bars = np.full(len(held), learned)
        # A version's leaders would be the study's if the other versions were forgotten.
        for version in np.unique(held.versions[held.versions >= 0]).tolist():
            bars[held.versions == version] = max(learned, _last_place(self._leading.get(version)))
        # Each host's best counts alone, or one liar's results would fill all the places.
        order = np.argsort(held.losses, kind="stable")
        bests = held.losses[order[np.unique(held.hosts[order], return_index=True)[1]]]
        bars = np.minimum(bars, _last_place(np.sort(bests)))
        # Where a first spot check has settled nothing, proof may never come.
        retried = among(held.hosts, [host for host, n in self._spot_checks.items() if n > 1])
        bars[retried] = np.minimum(bars[retried], _last_place(held.losses[order]))
        is_exact = count and self._objective.policy.takes_leaders_as_exact
        return np.asarray(np.maximum(bars, record.bar(count) if is_exact else -np.inf))

    def _on_probation(self, checks: Collection[Check]) -> set[int]:
        """The hosts whose first spot check is under way. All their results wait for it.

        A later one holds nothing else, or a host that can never be proven would never be heard.
        """
        return {host for host in self._asked(checks) if self._spot_checks[host] <= 1}

    def _asked(self, checks: Collection[Check]) -> set[int]:
        """The hosts that are not proven, and have a spot check under way."""
        hosts = {check.votes[0].host for check in checks if check.cause == Cause.SPOT_CHECK}
        hosts.update(self.held.hosts[self.held.causes == Cause.SPOT_CHECK].tolist())
        return hosts - self._scores.proven

    def _free_record_checks(self, record: float, *, is_idle: bool) -> int:
        """How many may be out whatever has been saved."""
        if self._budget.is_dear and record < INFEASIBLE:
            return int(is_idle)
        return _RECORD_CHECKS_ALWAYS_OUT

    def _records_out(self, checks: Collection[Check], record: float) -> list[float]:
        """The losses of the would-be records under check.

        It leaves out suspects', and those that later jobs have long overtaken: their hosts may be
        off.
        """
        oldest = self._model.jobs.next_id - 2 * self._model.jobs.open
        return [
            check.votes[0].loss
            for check in checks
            if check.cause in (Cause.RECORD, Cause.MEASUREMENT) and check.votes[0].loss < record
            if (check.job_out or oldest) >= oldest
            if check.votes[0].host not in self._scores.suspicion
        ]

    def _spot_check(self, hosts: Ints, eligible: Bools, checks: Collection[Check]) -> Bools:
        """Blind to the results' values. New hosts come first, the busiest of them most likely."""
        chosen = eligible & (self._rng.random(len(hosts)) < self._budget.spot_check_chance)
        savings, asked = self._budget.for_new_hosts, self._asked(checks)
        new = eligible & ~among(hosts, self._scores.proven)
        for row in self._rng.permutation(np.flatnonzero(new)).tolist():
            if savings.checks < 1:
                break
            if (host := int(hosts[row])) not in asked:
                asked.add(host)
                chosen[row] = True
                self._budget.spend_on_new_host()
        self._spot_checks.update(set(hosts[chosen & new].tolist()))
        return chosen

    def _take(self, rows: Ints) -> Held:
        taken = self.held[rows]
        if len(rows):
            self.held = self.held[np.delete(np.arange(len(self.held)), rows)]
        return taken


def most_checks(host: int, scores: HostScores, budget: Budget) -> int:
    """How many of a host's results may be under check at once."""
    if host not in scores.proven:
        return _MOST_CHECKS_PER_HOST if host in scores.suspicion else _MOST_PER_UNPROVEN_HOST
    # As many agreements as it has strikes would clear it.
    needed = scores.suspicion.get(host, _MOST_CHECKS_PER_HOST)
    return needed if budget.is_dear else _MOST_CHECKS_PER_HOST


def _last_place(losses: Floats | None) -> float:
    return np.inf if losses is None or len(losses) < _LEADING else float(losses[_LEADING - 1])
