"""What a study seeks: how it makes jobs toward that, judges a result, and gives its answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from generator.batches import Jobs, Outcomes, Settings, State
from generator.model.best import Best
from generator.model.comparisons import LevelSummary
from generator.model.model import Model, Results
from generator.model.screening import reference_seconds, result_values
from generator.policies.base import Policy
from generator.policies.proposer import Proposer
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints
from specs.space import Value
from specs.spec import NO_CASE

NewPolicy = Callable[[Model], Policy]


class Objective(Stateful, ABC):
    """Makes jobs, learns their outcomes, and gives the answer.

    The jobs that it makes have ids and are open in the model. The engine sizes them.
    """

    policy: Policy

    def __init__(self, model: Model, new_policy: NewPolicy) -> None:
        self.model, self.spec, self._new_policy = model, model.spec, new_policy
        self.forget()

    @abstractmethod
    def forget(self) -> None:
        """Starts again, after the model has."""

    def take_over(self, earlier: Policy, withdrawn: Floats) -> None:
        """After a replay, takes from the policy that made the jobs what results do not tell."""

    # Making jobs

    @abstractmethod
    def search(self, n: int, max_flops: float | None, held: Outcomes | None) -> Jobs:
        """At new points; fewer than `n` if the space is used up. `held` results may steer them."""

    @abstractmethod
    def confirm(self, most: int, max_flops: float, left: float, goal: float | None) -> Jobs | None:
        """Repeats of settings. The search ends after `left` more jobs, or at that `goal`."""

    def promote(self, most: int, max_flops: float) -> Jobs | None:
        """Those of the next `most` jobs that run a setting again at another fidelity."""
        return None

    def assign(self, settings: Settings) -> Jobs:
        self.adopt(jobs := self.model.jobs.numbered(settings.params, settings.cases))
        return jobs

    @abstractmethod
    def adopt(self, jobs: Jobs) -> None:
        """Takes on jobs that were given, or that an earlier life made, in order of id."""

    @abstractmethod
    def adopt_confirmations(self, jobs: Jobs) -> None:
        """These adopted jobs were made to confirm their settings."""

    def adopt_sweep(self, jobs: Jobs) -> None:
        """These adopted jobs run the best setting on every case."""

    @property
    @abstractmethod
    def confirming(self) -> Ints:
        """The open jobs that confirm a setting."""

    @property
    @abstractmethod
    def held_back(self) -> int:
        """How many of the search's last jobs were moved, since they would have been too long."""

    @property
    @abstractmethod
    def impossible_cases(self) -> dict[int, str]:
        """Those that no setting suits, each with the reason."""

    @property
    @abstractmethod
    def used_up(self) -> bool:
        """Whether every setting has run."""

    # Learning

    @abstractmethod
    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        """Ends these jobs in the model. Gives each one's loss on its own case, or NaN."""

    @abstractmethod
    def follow_forecasts(self) -> None:
        """Scores what is known again, if a live forecast has moved."""

    # Judging results that are not learned yet

    def appraise(self, outcomes: Outcomes) -> tuple[Floats, Bools]:
        """The loss that each would have, and whether it is a wild outlier."""
        model = self.model
        params, cases = model.jobs.settings(outcomes.ids)
        losses, wild = np.full(len(params), np.inf), np.zeros(len(params), dtype=bool)
        if (rows := (outcomes.states == State.SUCCEEDED) & model.fits(params)).any():
            values = result_values(outcomes, model.goal, params, cases)[rows]
            losses[rows], wild[rows] = self.appraise_values(params[rows], cases[rows], values)
        return losses, wild

    def appraise_values(self, params: Floats, cases: Ints, values: Floats) -> tuple[Floats, Bools]:
        return self.model.evidence.appraise(params, cases, values)

    @abstractmethod
    def to_beat(self, coming: Floats | None = None) -> float:
        """A loss below this improves the answer, once results with the `coming` losses are in."""

    @property
    def bar(self) -> float | None:
        """A loss up to this bears on the answer. None where those of the leading results do."""
        return None

    @property
    def revises_losses(self) -> bool:
        """Whether a result's loss changes while it waits."""
        return bool(self.model.forecasts.live)

    @abstractmethod
    def is_reported(self, params: Floats) -> Bools:
        """Whether runs at these settings go into the answer's figures."""

    def contradicts(self, params: Floats, losses: Floats) -> Bools:
        """Which are repeats of the record that differ from it, while no noise has shown."""
        return np.zeros(len(params), dtype=bool)

    def leads_on_own_case(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        """Whether each would be reported as the best single result."""
        return np.zeros(len(params), dtype=bool)

    # The answer

    @abstractmethod
    def top(self, most: int) -> list[Best]:
        """The recommendation, and then others worth knowing. Raises `NoBestError` without one."""

    def front(self) -> list[Best]:
        """The settings that no other beats on every goal, in the order of the first goal."""
        return self.top(1)

    @property
    @abstractmethod
    def idle(self) -> int:
        """How many results in a row have brought no progress."""

    def has_reached(self, value: float) -> bool:
        """Whether the goal is that good."""
        return False

    @abstractmethod
    def pressed_bounds(self) -> dict[str, Value]:
        """The parameters whose best values lie at an end of their range, each with that end."""

    def levels(self) -> list[LevelSummary]:
        """The fidelities that it runs jobs at, the cheapest first. Empty if the spec has none."""
        return []


class OnePolicy(Objective):
    """An objective whose new points all come from one policy, which learns every result."""

    def __init__(self, model: Model, new_policy: NewPolicy) -> None:
        cases, rng = model.spec.cases, np.random.default_rng(model.seed)
        self._case_order = rng.permutation(len(cases)) if cases else np.array([NO_CASE])
        super().__init__(model, new_policy)

    def take_over(self, earlier: Policy, withdrawn: Floats) -> None:
        self.policy.take_over(earlier, withdrawn)

    def search(self, n: int, max_flops: float | None, held: Outcomes | None) -> Jobs:
        model, first = self.model, self.model.jobs.next_id
        ids = first + np.arange(n)
        params, cases = np.empty((0, len(self.spec.space))), ids[:0]
        if n:
            # Keyed by the first id, so that no generator's state has to outlive a crash.
            rng = np.random.default_rng([model.seed, first, 1])
            self.policy.suppose(self._provisional(held))
            params, cases = self._proposer.draw(ids, self.cases_for(ids), max_flops, rng)
        model.jobs.add(jobs := model.jobs.numbered(params, cases))
        return jobs

    def cases_for(self, ids: Ints) -> Ints:
        """New settings take the cases in turn."""
        cases: Ints = self._case_order[(ids - self._repeats_made) % len(self._case_order)]
        return cases

    def adopt(self, jobs: Jobs) -> None:
        self.model.jobs.add(jobs)
        inside = self.spec.space.contains(jobs.params)
        self.model.visited.claim(jobs.params[inside], jobs.cases[inside])
        self.policy.adopt(jobs.params[inside])

    @property
    def held_back(self) -> int:
        return self._proposer.held_back

    @property
    def impossible_cases(self) -> dict[int, str]:
        return self._proposer.impossible_cases

    @property
    def used_up(self) -> bool:
        return self.model.visited.used_up

    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        model, policy, space = self.model, self.policy, self.spec.space
        losses, results = model.learn(outcomes, ignored)
        if not results:
            return losses
        is_news = ~np.isnan(losses)
        if self.spec.cases:
            own = model.goal.of_own_case(results.params, results.cases, results.values)
            losses[is_news] = np.where(results.losses < np.inf, own, np.inf)
        self._teach(results, outcomes.states[is_news] == State.FAILED, losses[is_news])
        if space.expands and policy.expands_ranges:
            model.ranges.hold(space.to_unit(results.params[results.losses < np.inf]))
            if (leaders := policy.leaders()) is not None:
                model.ranges.grow(leaders)
        if policy.uses_ranking:
            model.ranking.refresh()
        return losses

    @abstractmethod
    def promising(self) -> Floats:
        """The settings that would most deserve a dearer run, the best first."""

    @property
    @abstractmethod
    def _repeats_made(self) -> int:
        """How many jobs have gone to confirming."""

    @abstractmethod
    def _teach(self, results: Results, failed: Bools, own_losses: Floats) -> None:
        """Hands on results that the model has learned."""

    def _start(self, policy: Policy) -> None:
        self.policy, self._proposer = policy, Proposer(self.model, policy)
        # The other policies are as published, and their jobs depend on how cases are levelled.
        self.model.evidence.may_multiply = policy.confirms

    def _provisional(self, held: Outcomes | None) -> Results | None:
        model = self.model
        if not held or not (held := held[model.jobs.find(held.ids)[1] < State.SUCCEEDED]):
            return None
        params, cases = model.jobs.settings(held.ids)
        values, losses = result_values(held, model.goal, params, cases), self.appraise(held)[0]
        costs = reference_seconds(held, self.spec)
        results = Results(held.ids, params, losses, values, cases, costs, held.hosts)
        return results[losses < np.inf]
