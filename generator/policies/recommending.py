"""What a study recommends: its incumbent, its exact record, or failing those an estimate."""

from dataclasses import replace

import numpy as np

from generator.batches import NO_HOST
from generator.model.best import Best, NoBestError, best_of_cells, estimated_best, measured_best
from generator.model.goal import INFEASIBLE, uses_spread
from generator.model.levels import scatters_by_size
from generator.model.measurement import Measurement
from generator.model.model import Model
from generator.model.race import Race
from generator.model.runs import Repeats, Runs, first_of_each
from generator.policies.base import Policy
from kotree import Summary
from specs.spec import NO_CASE

_SAFE = 0.05  # a failure rate
_FEWEST_NEAR = 10
_SEVERAL, _BEYOND_LUCK = 5, 8  # results, and standard deviations of one


def recommendations(model: Model, race: Race, policy: Policy, most: int) -> list[Best]:
    """The best first. Raises `NoBestError` if there is none."""
    found = _of_confirming(model, race, policy, most) if policy.confirms else []
    if not found:
        if not policy.uses_ranking:
            model.ranking.refresh()
        found = best_of_cells(model.evidence, model.goal, model.ranking, most)
        if model.spec.cases and not policy.confirms and not model.goal.needs_cells:
            found = [_in_proportion(model, model.recent.runs, best) for best in found]
    params, loss = model.record.params, model.record.loss
    if model.spec.cases:
        # The study's record is for the average case, and so is no result that a job had.
        own = race.leading[:1]
        losses = model.goal.of_own_case(own.params, own.cases, own.values)
        params, loss = (own.params[0], float(losses[0])) if own else (params, np.inf)
    if uses_spread(model.spec.goal) or loss >= INFEASIBLE:
        return found
    observed_params, observed_goal = model.spec.space.describe(params), model.goal.sign * loss
    return [replace(b, observed_params=observed_params, observed_goal=observed_goal) for b in found]


def has_reached(model: Model, race: Race, policy: Policy, loss: float) -> bool:
    """Whether the whole interval is that good, and is confirmed if it ever can be."""
    goal, repeats = model.goal, race.repeats()
    is_raced = policy.confirms and race.is_needed(repeats)
    if policy.confirms and not is_raced and not goal.needs_cells:
        # The record may move on faster than its repeats come back, so any repeated one will do.
        leading = race.leading
        leading = leading[goal.of_average(leading.params, leading.values) <= loss]
        settings = [model.record.params, *leading.params[race.has(leading.params)]]
        is_repeated = any(len(race.runs_at(params)) > 1 for params in settings)
        return is_repeated and bool(repeats.exact[goal.scored_columns].all())
    try:
        best = recommendations(model, race, policy, 1)[0]
    except NoBestError:
        return False
    if is_raced and not best.confirmed:
        return False
    ends = best.interval or ((best.goal,) if is_raced and goal.needs_cells else ())
    return bool(ends) and max(goal.sign * end for end in ends) <= loss


def _of_confirming(model: Model, race: Race, policy: Policy, most: int) -> list[Best]:
    repeats, goal = race.repeats(), model.goal
    if race.is_needed(repeats):
        ready, default = race.standings(repeats)
        ready = [each for each in ready if not each.violation][:most]
        measured = [measured_best(model.evidence, goal, each, default) for each in ready]
        is_failing = not ready or race.is_solvable(ready[0].unsolved).any()
        may_be_stale = model.forecasts.live or (ready and _is_far_behind(model, race, ready[0]))
        if (is_failing or may_be_stale) and (estimate := policy.best(repeats)):
            if not ready or (is_failing and estimate.failure_rate < _SAFE):
                return [estimate]
            # A forecast, or a young search, may move faster than challengers are measured.
            if may_be_stale and _is_clearly_better(estimate, measured[0], goal.sign):
                return [estimate]
        return measured
    if goal.needs_cells:
        return [estimate] if (estimate := policy.best(repeats)) else []
    return _exact(model, race, repeats, most) if model.record.loss < INFEASIBLE else []


def _in_proportion(model: Model, runs: Runs, best: Best) -> Best:
    """Estimates anew from the nearest runs, if the cases differ by factors.

    These policies' cells take hardness to add, which could put a count below zero.
    """
    runs = runs[model.goal.has_values(runs.values)]
    if not (multiplies := scatters_by_size(runs.values, runs.cases)).any():
        return best
    _, case_of, counts = np.unique(runs.cases, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(case_of, column) / counts for column in runs.values.T])
    own, average = means[case_of], means.mean(axis=0)
    ratios = np.divide(runs.values, own, out=np.ones_like(own), where=own != 0)
    values = np.where(multiplies, ratios * average, runs.values - own + average)
    space = model.spec.space
    point = space.to_unit(space.row(best.params)[None])[0]
    distances = np.square(space.to_unit(runs.params) - point).sum(axis=1)
    near = values[np.argsort(distances, kind="stable")[: max(best.count, _FEWEST_NEAR)]]
    fields = np.full_like(average, len(near)), near.mean(0), near.var(0, ddof=1)
    summary = Summary(*(field[None] for field in (*fields, near.min(0), near.max(0))))
    anew = estimated_best(model.evidence, model.goal, point, summary, best.failure_rate)
    return replace(anew, params=best.params)


def _is_far_behind(model: Model, race: Race, incumbent: Measurement) -> bool:
    """Whether several single results beat it by more than their luck could.

    Luck in keeping a limit on a metric can gain any amount of the goal.
    """
    goal, leading = model.goal, race.leading[_SEVERAL - 1 : _SEVERAL]
    if not leading or model.spec.cases or goal.needs_cells or goal.limited_columns:
        return False
    one_run = goal.standard_error(incumbent.params, incumbent.summary)[0] * incumbent.count**0.5
    lead = incumbent.loss - goal.of_average(leading.params, leading.values)[0]
    return bool(lead > _BEYOND_LUCK * one_run)


def _is_clearly_better(one: Best, other: Best, sign: float) -> bool:
    ours, theirs = (sign * np.array(each.interval or np.nan) for each in (one, other))
    return bool(ours.max() < theirs.min())


def _exact(model: Model, race: Race, repeats: Repeats, most: int) -> list[Best]:
    """The best results themselves, since no noise has shown."""
    goal, record, leading = model.goal, model.record, race.leading
    losses = goal.of_average(leading.params, leading.values)  # a forecast may have moved
    others = leading.params[np.argsort(losses, kind="stable")[: (losses < INFEASIBLE).sum()]]
    settings = np.vstack([record.params, others])
    settings = settings[first_of_each(settings)][:most]
    default = race.standings(repeats)[1] if len(race.default) else None
    found = []
    for params in settings:
        if not (runs := race.runs_at(params)):
            none, no_host = np.array([NO_CASE]), np.array([NO_HOST])
            runs = Runs(none, params[None], none, record.values[None], none > 0, no_host)
        # On a fleet of hosts one odd repeat does not make a program noisy, but it counts here.
        own = Repeats.among(replace(runs, hosts=0 * runs.hosts))
        noisy = repeats.noisy | own.noisy
        shown = repeats._replace(noisy=noisy, varies=noisy)
        best = measured_best(model.evidence, goal, race.measure(runs, shown), default)
        if not shown.exact[goal.scored_columns].all():
            best = replace(best, interval=None, gain_interval=None, confirmed=False)
        found.append(best)
    return found
