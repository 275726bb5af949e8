"""From a policy's proposals to jobs that are legal, short enough and new."""

import numpy as np

from generator.model.model import Model
from generator.policies.base import Policy
from specs import InputError
from specs.arrays import Floats, Ints

# A candidate's fault. Higher is worse, and within the upper two bands it says by how much.
_FINE, _REPEAT, _TOO_LONG, _ILLEGAL = 0.0, 1.0, 2.0, 1000.0
# The round from which such a candidate is moved rather than drawn again, and the last round.
_MOVE_REPEAT, _LAST_REPEAT = 2, 24
_MOVE_OTHERS, _LAST_TOO_LONG, _LAST_ILLEGAL = 32, 200, 2000
# After this many jobs, a few repeats are let through to find out whether the program is noisy.
_JOBS_BEFORE_PROBING, _PROBES = 2000, 4


class Proposer:
    """Asks the policy for points, and draws again or moves those that will not do."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self._spec = spec = model.spec
        self._goal, self._ranges = model.goal, model.ranges
        self._policy, self._sizer, self._visited = policy, model.sizer, model.visited
        self.held_back = 0  # how many of the last batch were first proposed above `max_flops`
        # A forecast may put these out of reach, so they are kept as a limit on length is.
        self._wishes = [
            c for c in spec.constraints if spec.uses_forecasts(c) and not spec.uses_metrics(c)
        ]

    def draw(
        self, ids: Ints, cases: Ints, max_flops: float | None, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Parameters and cases for these jobs, or for fewer when nothing is left to learn."""
        space = self._spec.space
        params = space.from_unit(self._policy.propose(ids, rng))
        faults = self._faults(params, cases, max_flops)
        moved = (faults >= _TOO_LONG) & (faults < _ILLEGAL)
        self.held_back = int(np.count_nonzero(self._excess(params[moved], cases[moved], max_flops)))
        if not faults.any() and not self._visited.matters:
            return params, cases
        self._improve(ids, params, cases, faults, max_flops, rng)
        if (faults >= _ILLEGAL).any():
            self._visited.release(params[faults == _FINE], cases[faults == _FINE])
            raise self._infeasible(params[faults.argmax()], cases[faults.argmax()])
        too_long = np.flatnonzero(faults >= _TOO_LONG)
        faults[too_long[~self._visited.claim(params[too_long], cases[too_long])]] = _REPEAT
        repeats = np.flatnonzero(faults == _REPEAT)
        while len(repeats) and not self._visited.used_up:
            unseen, unseen_cases = self._visited.unseen(max(len(repeats), 10_000), rng)
            if not len(unseen):
                break
            unseen_faults = self._faults(unseen, unseen_cases, max_flops)
            illegal = unseen_faults >= _ILLEGAL
            taken = np.argsort(unseen_faults, kind="stable")[: min(len(repeats), (~illegal).sum())]
            rows, repeats = repeats[: len(taken)], repeats[len(taken) :]
            params[rows], cases[rows] = unseen[taken], unseen_cases[taken]
            self._visited.claim(unseen[illegal], unseen_cases[illegal])
            self._visited.claim(params[rows], cases[rows])
        if self._visited.used_up and self._visited.repeatable:
            return np.delete(params, repeats, axis=0), np.delete(cases, repeats)
        return params, cases

    def _improve(
        self,
        ids: Ints,
        params: Floats,
        cases: Ints,
        faults: Floats,
        max_flops: float | None,
        rng: np.random.Generator,
    ) -> None:
        """Each job keeps its least faulty candidate, until that is fine or its rounds are over."""
        space, visited = self._spec.space, self._visited
        probes = _PROBES if ids[0] >= _JOBS_BEFORE_PROBING and not visited.repeatable else 0
        rows = np.arange(len(ids))
        on_purpose = self._policy.repeats(ids) & (not visited.repeatable)
        for turn in range(1, _LAST_ILLEGAL + 1):
            fine = rows[faults[rows] == _FINE]
            seen = fine[~visited.claim(params[fine], cases[fine])]
            seen = seen[~on_purpose[seen]]
            faults[seen[probes if turn == 1 else 0 :]] = _REPEAT
            worth_another_round = _REPEAT
            if turn > _LAST_REPEAT or visited.used_up:
                worth_another_round = _TOO_LONG if turn <= _LAST_TOO_LONG else _ILLEGAL
            rows = rows[faults[rows] >= worth_another_round]
            if not len(rows):
                return
            candidates = space.from_unit(
                self._candidates(turn, ids[rows], params[rows], faults[rows], rng)
            )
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

    def _faults(self, params: Floats, cases: Ints, max_flops: float | None) -> Floats:
        excess = self._excess(params, cases, max_flops)
        for wish in self._wishes:
            excess += np.log1p(wish.violation(self._spec.lookup(params, cases), len(params)))
        faults = np.where(excess > 0, np.minimum(_TOO_LONG + excess, _ILLEGAL - 1), _FINE)
        if not self._goal.hard_constraints and not self._spec.lets:
            return faults
        violation = self._goal.illegality(params, cases)
        return np.where(violation > 0, _ILLEGAL * (1 + violation), faults)

    def _excess(self, params: Floats, cases: Ints, max_flops: float | None) -> Floats:
        if max_flops is None or not len(params):
            return np.zeros(len(params))
        return np.log(self._sizer.lengths(params, cases)[0] / max_flops).clip(min=0)

    def _infeasible(self, params: Floats, case: int) -> InputError:
        spec = self._spec
        lookup = spec.lookup(params[None], np.array([case]))
        broken = [c.text for c in self._goal.hard_constraints if not c.holds(lookup, 1)[0]]
        need = f"keep @constraint {broken[0]}" if broken else "give every @let a finite value"
        for_case = f" for case {case + 1}" if case >= 0 else ""
        return InputError(
            f"found no parameters{for_case} that {need}; "
            f"the nearest was {spec.space.describe(params)}"
        )
