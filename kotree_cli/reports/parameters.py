"""Which parameters matter, and how."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np

from generator import Best
from generator.views.effects import MOST_SHOWN, Effect, Effects, Pair
from generator.views.sample import Sample
from kotree_cli.pages import Axis, Block, Figure, Gallery, Section, Series, Text, bars, plot
from kotree_cli.reports.axes import goal_name, goal_title, parameter_axis, suits_logs
from kotree_cli.reports.cells import cells_figure
from kotree_cli.reports.quantities import number, percent
from specs import Spec
from specs.arrays import Floats
from specs.space import Parameter

_MOST_LARGE, _MOST_NAMED = 9, 3
_LEAST_THAT_MATTERS, _WELL_EXPLAINED = 0.01, 0.7


def parameters_section(sample: Sample, effects: Effects | None, best: Best | None) -> Section:
    spec = sample.goal.spec
    best = None if spec.cover else best
    blocks: list[Block] = []
    if effects and effects.each:
        blocks += _effects(spec, effects, sample)
    elif effects:
        text = (
            f"Importance is not known yet. Fitted to {len(effects.goals):,} results, a model of "
            f"{goal_name(spec)} does not clearly predict new ones better than a constant would."
        )
        blocks.append(Text(text, lead=True))
    else:
        reason = "too few successes, or too alike" if len(sample) else "no results"
        blocks.append(Text(f"There is no telling yet: there are {reason}.", lead=True))
    ranked = [spec.space.names.index(e.parameter.name) for e in effects.each] if effects else []
    ranked += [i for i, p in enumerate(spec.space) if i not in ranked and p.low < p.high]
    if len(sample) and ranked:
        blocks.append(cells_figure(sample, ranked[:MOST_SHOWN], best))
    if len(ranked) > MOST_SHOWN:
        blocks.append(Text(f"Only the {MOST_SHOWN} parameters that matter most are shown."))
    return Section(f"Which parameters matter{f' for {goal_name(spec)}' * spec.has_front}?", blocks)


def _effects(spec: Spec, effects: Effects, sample: Sample) -> Iterator[Block]:
    shown = effects.each
    yield Text(_verdict(effects), lead=True)
    yield Text(_basis(spec, effects, sample))
    if len(shown) > 1:
        low, high = np.transpose([effect.share_interval for effect in shown])
        names, shares = zip(*((e.parameter.name, e.share) for e in shown), strict=True)
        axis = Axis("share of the variation, with its 95% interval", format="%")
        chart = bars(names, shares, axis, low=low, high=high)
        caption = "What parameters do together counts for each, so the shares may add up to more"
        yield Figure("importance", "Importance", chart, f"{caption} than 100%.")
    goal = _goal_axis(spec, np.hstack([[e.low, e.goal, e.high] for e in shown]))
    large, small = (shown, []) if len(shown) <= _MOST_LARGE else (shown[:6], shown[6:])
    caption = "With a 95% band."
    if len(shown) > 1:
        caption = (
            "The goal along one parameter, averaged over the ranges of the others, with a 95% "
            "band. All share one scale, so a flat curve is a parameter that matters little."
        )
    curves = [_curve(effect, goal, height=160) for effect in large]
    yield Gallery(curves, "Each parameter's effect", caption, columns=3)
    if small:
        curves = [_curve(effect, goal, height=70) for effect in small]
        yield Gallery(curves, "The lesser effects", columns=6)
    if effects.pair:
        yield from _pair(spec, effects.pair)


def _verdict(effects: Effects) -> str:
    """Names the chart's first bars. Two whose intervals overlap are in no sure order."""
    first, *rest = effects.each
    others = [effect for effect in rest if effect.share >= _LEAST_THAT_MATTERS]
    named = others[: _MOST_NAMED - 1]
    text = f"{first.parameter.name} accounts for {percent(first.share)} of the variation"
    text += "".join(f", {e.parameter.name} for {percent(e.share)}" for e in named) + "."
    unsure = [
        f"{above.parameter.name} and {below.parameter.name}"
        for above, below in pairwise(effects.each[: len(named) + 2])
        if above.share_interval[0] <= below.share_interval[1]
        and (below.share >= _LEAST_THAT_MATTERS or above is first)
    ]
    if unsure:
        text += f" The order of {', and of '.join(unsure)} is unsure."
    if (small := effects.varied - 1 - len(others)) and len(others) + 1 < MOST_SHOWN:
        text += f" Of the {effects.varied} parameters, {small} "
        text += f"{'accounts' if small == 1 else 'each account'} for under 1%."
    return text


def _basis(spec: Spec, effects: Effects, sample: Sample) -> str:
    source = f"{'' if sample.is_complete else 'a sample of '}{len(effects.goals):,} results"
    if np.isnan(effects.explained):
        return f"This rests on {source}, which cover the settings."
    text = (
        f"These are estimates by a model that was fitted to {source}. In results that it did not "
        f"see, it predicts {percent(effects.explained)} of the variation in {goal_name(spec)}."
    )
    if effects.explained < _WELL_EXPLAINED:
        text += " The rest is noise, or detail that it misses. The shares are of the model's part."
    return text


def _pair(spec: Spec, pair: Pair) -> Iterator[Block]:
    names = f"{pair.along.parameter.name} and {pair.other.name}"
    low, high = pair.share_interval
    if low > 0 and pair.share >= _LEAST_THAT_MATTERS:
        yield Text(
            f"The strongest pair is {names}: {percent(pair.share)} of the variation comes from "
            f"how each changes the other's effect (95%: {percent(low)} to {percent(high)})."
        )
    else:
        yield Text(f"No two parameters clearly act together. The strongest pair is {names}.")
    axis, places, style = _along(pair.along)
    series = [
        Series(f"{pair.other.name} = {_shown(pair.other, value)}", places, goal, style)
        for value, goal in zip(pair.other_values.tolist(), pair.goal, strict=True)
    ]
    chart = plot(series, axis, _goal_axis(spec, np.array([pair.goal.ravel()] * 3)))
    caption = "Estimates. On a linear scale, the curves of two that act apart would be parallel."
    yield Figure("pair", f"{names} together", chart, caption)


def _shown(parameter: Parameter, value: float) -> str:
    if parameter.flag:
        return "on" if value else "off"
    return number(value) if parameter.kind == "real" else str(parameter.value(value))


def _goal_axis(spec: Spec, rows: Floats) -> Axis:
    """Holds the curves in the middle row, and their bands unless those would dwarf them."""
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    if not rows.size:
        return Axis(goal_title(spec))
    uses_logs = suits_logs(rows[1])
    lows, curves, highs = np.log(rows.clip(rows[1].min() / 2)) if uses_logs else rows
    room = max(np.ptp(curves), np.median(highs - lows))
    ends = np.array([max(lows.min(), curves.min() - room), min(highs.max(), curves.max() + room)])
    ends += 0.03 * np.ptp(ends) * np.array([-1, 1])
    low, high = np.exp(ends) if uses_logs else ends
    return Axis(goal_title(spec), "log" if uses_logs else "linear", domain=(low, high))


def _along(effect: Effect) -> tuple[Axis, Floats, Literal["line", "points"]]:
    """A parameter's axis, the places of its values on that, and how to draw them."""
    parameter, values = effect.parameter, effect.values
    if parameter.kind != "choice":
        return parameter_axis(parameter, values[0], values[-1]), values, "line"
    labels = [parameter.choices[int(value)] for value in values]
    return Axis(parameter.name, labels=labels), np.arange(len(values), dtype=np.float64), "points"


def _curve(effect: Effect, goal: Axis, height: int) -> Figure:
    axis, places, style = _along(effect)
    low = effect.low.clip(goal.domain[0]) if goal.domain else effect.low
    series = Series("", places, effect.goal, style, low, effect.high)
    name, chart = effect.parameter.name, plot([series], axis, goal, height=height)
    return Figure(f"effect-{name}", f"{name}: {percent(effect.share)}", chart)
