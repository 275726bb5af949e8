"""Which parameters matter, and how."""

from collections.abc import Iterator

import numpy as np

from generator import Best
from generator.views.effects import Effect, Effects
from generator.views.sample import Sample
from kotree_cli.pages import Axis, Block, Figure, Gallery, Section, Series, Text, bars, plot
from kotree_cli.reports.axes import goal_name, parameter_axis
from kotree_cli.reports.cells import cells_figure
from kotree_cli.reports.quantities import percent
from specs import Spec

_MOST_SHOWN, _MOST_LARGE, _MOST_NAMED = 40, 9, 3
_LEAST_THAT_MATTERS, _WELL_EXPLAINED = 0.01, 0.7


def parameters_section(sample: Sample, effects: Effects | None, best: Best | None) -> Section:
    spec = sample.goal.spec
    best = None if spec.cover else best
    blocks: list[Block] = []
    if effects:
        blocks += _effects(spec, effects, sample)
    else:
        reason = "too few successes, or too alike" if len(sample) else "no results"
        blocks.append(Text(f"There is no telling yet: there are {reason}.", lead=True))
    ranked = [spec.space.names.index(e.parameter.name) for e in effects.each] if effects else []
    ranked += [i for i, p in enumerate(spec.space) if i not in ranked and p.low < p.high]
    if len(sample) and ranked:
        blocks.append(cells_figure(sample, ranked[:_MOST_SHOWN], best))
    if len(ranked) > _MOST_SHOWN:
        blocks.append(Text(f"Only the {_MOST_SHOWN} parameters that matter most are shown."))
    return Section("Which parameters matter?", blocks)


def _effects(spec: Spec, effects: Effects, sample: Sample) -> Iterator[Block]:
    shown = effects.each[:_MOST_SHOWN]
    yield Text(_verdict(spec, effects), lead=True)
    source = "" if sample.is_complete else "a sample of "
    text = (
        f"A curve for each parameter, fitted to {source}{len(effects.goals):,} successes, explains "
        f"{percent(effects.explained)} of the variation in "
        f"{'the logarithm of ' * effects.logarithmic}{goal_name(spec)}."
    )
    if effects.explained < _WELL_EXPLAINED:
        text += " The rest is noise, fine detail, or parameters that act together: see the cells."
    yield Text(text)
    if len(shown) > 1:
        low, high = np.transpose([effect.share_interval for effect in shown])
        names, shares = zip(*((e.parameter.name, e.share) for e in shown), strict=True)
        axis = Axis("share of the variation, with its 95% interval", format="%")
        yield Figure("importance", "Importance", bars(names, shares, axis, low=low, high=high))
    goal = _goal_axis(spec, shown, effects.logarithmic)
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


def _verdict(spec: Spec, effects: Effects) -> str:
    clear = [e for e in effects.each if e.share_interval[0] > 0 and e.share >= _LEAST_THAT_MATTERS]
    if not clear:
        return f"No parameter by itself has a clear effect on {goal_name(spec)} so far."
    first, *others = clear[:_MOST_NAMED]
    text = f"{first.parameter.name} accounts for {percent(first.share)} of the variation"
    text += "".join(f", {e.parameter.name} for {percent(e.share)}" for e in others) + "."
    if rest := len(effects.each) - len(clear):
        text += f" Of the {len(effects.each)} parameters, {rest} "
        text += f"{'has' if rest == 1 else 'have'} little or no clear effect alone."
    return text


def _goal_axis(spec: Spec, effects: list[Effect], logarithmic: bool) -> Axis:
    """Holds every curve, and the bands unless they would dwarf the curves."""
    rows = np.hstack([[effect.low, effect.goal, effect.high] for effect in effects])
    lows, curves, highs = np.log(rows) if logarithmic else rows
    room = max(np.ptp(curves), np.median(highs - lows))
    ends = np.array([max(lows.min(), curves.min() - room), min(highs.max(), curves.max() + room)])
    ends += 0.03 * np.ptp(ends) * np.array([-1, 1])
    low, high = np.exp(ends) if logarithmic else ends
    uses_logs = logarithmic and high > 10 * low
    return Axis(goal_name(spec), "log" if uses_logs else "linear", domain=(low, high))


def _curve(effect: Effect, goal: Axis, height: int) -> Figure:
    parameter, values = effect.parameter, effect.values
    axis = parameter_axis(parameter, values[0], values[-1])
    band = effect.low, effect.high
    if parameter.kind == "choice":
        axis = Axis(parameter.name, labels=[parameter.choices[int(value)] for value in values])
        series = Series("", range(len(values)), effect.goal, "points", *band)
    else:
        series = Series("", values, effect.goal, "line", *band)
    title = f"{parameter.name}: {percent(effect.share)}"
    return Figure(f"effect-{parameter.name}", title, plot([series], axis, goal, height=height))
