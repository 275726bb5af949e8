"""From a policy's proposals to jobs that are legal, short enough and new."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from generator.model.model import Model
from generator.policies.base import Policy
from specs import InputError
from specs.arrays import Bools, Floats, Ints
from specs.spec import NO_CASE

if TYPE_CHECKING:
    from generator.policies.repair.repair import Repair

# A candidate's fault. Higher is worse, and within the upper two bands it says by how much.
_FINE, _REPEAT, _TOO_LONG, _ILLEGAL = 0.0, 1.0, 2.0, 1000.0
# The round from which such a candidate is moved rather than drawn again, and the last round.
_MOVE_REPEAT, _LAST_REPEAT = 2, 24
_MOVE_OTHERS, _LAST_TOO_LONG = 32, 200
_LAST_ILLEGAL, _LAST_REPAIRED = 31, 6
# After this many jobs, a few repeats are let through to find out whether the program is noisy.
_JOBS_BEFORE_PROBING, _PROBES = 2000, 4
_MOST_WARNINGS = 10
_SAMPLE = 1000
_log = logging.getLogger(__name__)


class InfeasibleError(InputError):
    """No setting was found that keeps the constraints, for any case."""

    def __init__(self, reason: str, is_proven: bool = False) -> None:
        super().__init__(reason)
        self.is_proven = is_proven


class Proposer:
    """Asks the policy for points, and draws again, moves or repairs those that will not do."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self._model, self._spec = model, (spec := model.spec)
        self._goal, self._ranges = model.goal, model.ranges
        self._policy, self._sizer, self._visited = policy, model.sizer, model.visited
        self.held_back = 0  # how many of the last batch were first proposed above `max_flops`
        self.impossible_cases: dict[int, str] = {}  # with the reason
        # A forecast may put these out of reach, so they are kept as a limit on length is.
        self._wishes = [
            c for c in spec.constraints if spec.uses_forecasts(c) and not spec.uses_metrics(c)
        ]
        self._latest = np.empty((0, len(spec.space)))

    def draw(
        self, ids: Ints, cases: Ints, max_flops: float | None, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Parameters and cases for these jobs, or for fewer when nothing is left to learn.

        A job whose case no setting suits gets another case.
        """
        cases = self._possible(cases, rng)
        params = self._spec.settings(self._policy.propose(ids, rng))
        faults = self._faults(params, cases, max_flops)
        moved = (faults >= _TOO_LONG) & (faults < _ILLEGAL)
        self.held_back = int(np.count_nonzero(self._excess(params[moved], cases[moved], max_flops)))
        if faults.any() or self._visited.matters:
            params, cases = self._corrected(ids, params, cases, faults, max_flops, rng)
        self._latest = params[-1:].copy()
        return params, cases

    def _corrected(
        self,
        ids: Ints,
        params: Floats,
        cases: Ints,
        faults: Floats,
        max_flops: float | None,
        rng: np.random.Generator,
    ) -> tuple[Floats, Ints]:
        visited, rows = self._visited, np.arange(len(ids))
        was_illegal = faults >= _ILLEGAL
        on_purpose = self._policy.repeats(ids) & (not visited.repeatable)
        self._improve(ids, params, cases, faults, rows, on_purpose, max_flops, rng)
        if len(illegal := np.flatnonzero(faults >= _ILLEGAL)):
            params[illegal], cases[illegal] = self._repaired(params[illegal], cases[illegal], rng)
            faults[illegal] = self._faults(params[illegal], cases[illegal], max_flops)
            # Under tight constraints, few neighbours are legal until they are repaired.
            rows = np.union1d(illegal, np.flatnonzero(faults == _REPEAT))
            self._improve(
                ids, params, cases, faults, rows, on_purpose, max_flops, rng, repairs=True
            )
        if (twins := on_purpose & was_illegal).any():
            self._pair_twins(params, cases, faults, twins)
        too_long = np.flatnonzero(faults >= _TOO_LONG)
        faults[too_long[~visited.claim(params[too_long], cases[too_long])]] = _REPEAT
        repeats = np.flatnonzero(faults == _REPEAT)
        while len(repeats) and not visited.used_up:
            unseen, unseen_cases = visited.unseen(max(len(repeats), 10_000), rng)
            if not len(unseen):
                break
            unseen_faults = self._faults(unseen, unseen_cases, max_flops)
            unfit = (unseen_faults >= _ILLEGAL) | (self._spec.as_run(unseen) != unseen).any(axis=1)
            order = np.argsort(np.where(unfit, np.inf, unseen_faults), kind="stable")
            taken = order[: min(len(repeats), (~unfit).sum())]
            rows, repeats = repeats[: len(taken)], repeats[len(taken) :]
            params[rows], cases[rows] = unseen[taken], unseen_cases[taken]
            visited.claim(unseen[unfit], unseen_cases[unfit])
            visited.claim(params[rows], cases[rows])
        if visited.used_up and visited.repeatable:
            return np.delete(params, repeats, axis=0), np.delete(cases, repeats)
        return params, cases

    def _improve(
        self,
        ids: Ints,
        params: Floats,
        cases: Ints,
        faults: Floats,
        rows: Ints,
        on_purpose: Bools,
        max_flops: float | None,
        rng: np.random.Generator,
        *,
        repairs: bool = False,
    ) -> None:
        """Each job keeps its least faulty candidate, until that is fine or its rounds are over."""
        visited = self._visited
        probes = _PROBES if ids[0] >= _JOBS_BEFORE_PROBING and not visited.repeatable else 0
        last = _LAST_REPAIRED if repairs else _LAST_TOO_LONG
        for turn in range(1, last + 2):
            fine = rows[faults[rows] == _FINE]
            seen = fine[~visited.claim(params[fine], cases[fine])]
            seen = seen[~on_purpose[seen]]
            faults[seen[probes if turn == 1 else 0 :]] = _REPEAT
            least = _TOO_LONG if turn > _LAST_REPEAT or visited.used_up else _REPEAT
            rows = rows[faults[rows] >= least]
            if (illegal := faults[rows] >= _ILLEGAL).any():
                rows = rows if turn <= _LAST_ILLEGAL and self._redraws else rows[~illegal]
            if not len(rows) or turn > last:
                return
            # There are few rounds of repair, so each reaches as far as several others would.
            reach = turn**2 if repairs else turn
            candidates = self._spec.settings(
                self._candidates(reach, ids[rows], params[rows], faults[rows], rng)
            )
            if repairs:
                candidates = self._repair.nearby(candidates, cases[rows], rng)[0]
            new_faults = self._faults(candidates, cases[rows], max_flops)
            better = new_faults <= faults[rows]
            params[rows[better]], faults[rows[better]] = candidates[better], new_faults[better]

    def _candidates(
        self, turn: int, ids: Ints, params: Floats, faults: Floats, rng: np.random.Generator
    ) -> Floats:
        space = self._spec.space
        if turn < _MOVE_REPEAT:
            return self._policy.propose(ids, rng)
        repeat = faults == _REPEAT
        # A repeat looks ever further for a new neighbour. The others feel their way downhill.
        widening = np.minimum(space.resolution * 1.5 ** min(turn - _MOVE_REPEAT, 99), 1)
        step = np.where(repeat[:, None], widening, 10 ** rng.uniform(-3, 0, (len(ids), 1)))
        unit = self._ranges.reflect(
            space.to_unit(params) + step * rng.standard_normal(params.shape)
        )
        if turn < _MOVE_OTHERS and not repeat.all():
            unit[~repeat] = self._policy.propose(ids[~repeat], rng)
        return unit

    @cached_property
    def _redraws(self) -> bool:
        """Whether random points are ever legal. If not, drawing again is a waste of time."""
        spec, rng = self._spec, np.random.default_rng(0)
        params = spec.settings(rng.random((_SAMPLE, len(spec.space))))
        cases = rng.integers(len(spec.cases), size=_SAMPLE) if spec.cases else NO_CASE
        return not self._goal.illegality(params, np.full(_SAMPLE, cases)).all()

    @cached_property
    def _repair(self) -> "Repair":
        # Here, since most studies never need it, and it loads a kernel and a solver.
        from generator.policies.repair.repair import Repair

        return Repair(self._model)

    def _repaired(self, aims: Floats, cases: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        params, rows = aims.copy(), np.arange(len(aims))
        while len(rows):
            params[rows], kept = self._repair.anywhere(aims[rows], cases[rows], rng)
            rows = rows[~kept]
            for case in np.unique(cases[rows]).tolist():
                self._pass_over(case)
            cases[rows] = self._possible(cases[rows], rng)
        return params, cases

    def _pass_over(self, case: int) -> None:
        reason, cases = self._repair.why_not(case), self._spec.cases
        if not cases or not self._repair.depends_on_cases:
            raise InfeasibleError(reason, self._repair.find(case).is_proven)
        if len(self.impossible_cases) + 1 == len(cases):
            is_proven = all(self._repair.find(each).is_proven for each in range(len(cases)))
            raise InfeasibleError(f"{reason}, and no other case fares better", is_proven)
        self.impossible_cases[case] = reason
        if len(self.impossible_cases) <= _MOST_WARNINGS:
            more = " (further ones are not logged)" * (len(self.impossible_cases) == _MOST_WARNINGS)
            _log.warning("%s, so that case is passed over%s", reason, more)

    def _possible(self, cases: Ints, rng: np.random.Generator) -> Ints:
        """These cases, with others at random in place of those that no setting suits."""
        if not self.impossible_cases:
            return cases
        impossible = list(self.impossible_cases)
        if not (lost := np.isin(cases, impossible)).any():
            return cases
        others = np.setdiff1d(np.arange(len(self._spec.cases or ())), impossible)
        return np.where(lost, rng.choice(others, len(cases)), cases)

    def _pair_twins(self, params: Floats, cases: Ints, faults: Floats, twins: Bools) -> None:
        """A twin copies the job before it, and so must follow that job to where it was moved."""
        rows = np.flatnonzero(twins)
        rows = rows[rows + len(self._latest) > 0]
        earlier = np.vstack([self._latest, params])[rows + len(self._latest) - 1]
        legal = self._goal.illegality(earlier, cases[rows]) == 0
        rows, earlier = rows[legal], earlier[legal]
        unused = rows[(faults[rows] == _FINE) & (params[rows] != earlier).any(axis=1)]
        self._visited.release(params[unused], cases[unused])
        params[rows], faults[rows] = earlier, _FINE

    def _faults(self, params: Floats, cases: Ints, max_flops: float | None) -> Floats:
        excess = self._excess(params, cases, max_flops)
        for wish in self._wishes:
            excess += np.log1p(wish.violation(self._spec.lookup(params, cases), len(params)))
        faults = np.where(excess > 0, np.minimum(_TOO_LONG + excess, _ILLEGAL - 1), _FINE)
        if not self._goal.rules:
            return faults
        violation = self._goal.illegality(params, cases)
        return np.where(violation > 0, _ILLEGAL * (1 + violation), faults)

    def _excess(self, params: Floats, cases: Ints, max_flops: float | None) -> Floats:
        if max_flops is None or not len(params):
            return np.zeros(len(params))
        return np.log(self._sizer.lengths(params, cases)[0] / max_flops).clip(min=0)
