"""A study's front: its points among all results, its settings, and whether it is still growing."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from generator import Best
from generator.store.summaries import StudySummary
from generator.views.front import FrontResults
from generator.views.sample import Sample
from kotree_cli import best_setting, text, trade_offs
from kotree_cli.pages import (
    Axis,
    Block,
    Figure,
    Gallery,
    Notice,
    Section,
    Series,
    Table,
    Text,
    plot,
)
from kotree_cli.reports.axes import parameter_axis, suits_logs
from kotree_cli.reports.quantities import percent
from specs import Spec
from specs.arrays import Floats

_MOST_RESULTS, _MOST_PARAMETERS = 2000, 18
_ROOM = 1.0  # beyond the front's worst end, in its spans, up to which results are shown
_RECENT_SHARE, _NEGLIGIBLE = 0.2, 1e-3


def front_section(spec: Spec, summary: StudySummary, sample: Sample) -> Section:
    title, front, knee = "What are the trade-offs?", summary.front, summary.best
    constraints = "; ".join(constraint.text for constraint in sample.goal.spec.constraints)
    if not knee:
        reason = summary.why_no_best if summary.progress.results else "no result has been learned"
        return Section(title, [Text(f"There is no front yet: {reason}.", lead=True)])
    results = FrontResults.of(sample, front)
    figures = map(trade_offs.estimate, knee.goals, knee.goal_intervals)
    at_knee = zip(spec.goal_formulas, figures, strict=True)
    lead = (
        f"The front has {text.counted(len(front), 'setting')} that no other beats on every goal. "
        f"At its knee, {', '.join(f'{goal.text} is {figure}' for goal, figure in at_knee)}."
    )
    header, rows = trade_offs.front_table(front, {"knee": knee}, spec)
    basis = trade_offs.basis_sentence(front) + f" All keep to: {constraints}." * bool(constraints)
    part = f"{len(rows)} of its {len(front):,} points. " * (len(rows) < len(front))
    blocks: list[Block] = [
        Text(lead, lead=True),
        *_among_results(spec, front, knee, results),
        Table(header, [[str(cell) for cell in row] for row in rows], caption=part + basis),
    ]
    if command := best_setting.command_line(knee, spec):
        blocks.append(Table(["Command line at the knee"], [[command]]))
    blocks += map(Notice, text.pressed_text(summary.pressed_bounds, spec).splitlines())
    blocks += [_along(spec, front), *_progress(sample, results)]
    return Section(title, blocks)


def _among_results(
    spec: Spec, front: Sequence[Best], knee: Best, results: FrontResults
) -> Iterator[Block]:
    goals = np.array([point.goals for point in front])
    axes = [_goal_axis(spec, index, goals, results.goals) for index in range(len(spec.goals))]
    ends = np.array([axis.domain or (-np.inf, np.inf) for axis in axes]).T
    shown = results.goals[((results.goals >= ends[0]) & (results.goals <= ends[1])).all(axis=1)]
    left_out, stride = len(results.goals) - len(shown), 1 + len(shown) // _MOST_RESULTS
    figures = []
    for x, y in combinations(range(len(axes)), 2):
        series = [
            Series("knee", [knee.goals[x]], [knee.goals[y]], "points", tips=_tips(spec, [knee])),
            Series("front", goals[:, x], goals[:, y], "points", tips=_tips(spec, front)),
            Series("results", shown[::stride, x], shown[::stride, y], "specks"),
        ]
        names = f"{spec.goal_formulas[y].text} against {spec.goal_formulas[x].text}"
        chart = plot(series, axes[x], axes[y], height=340)
        figures.append(Figure(f"front-{x + 1}-{y + 1}", names, chart))
    caption = "Point at the front to see its settings."
    caption += f" One result in {stride} is drawn." * (stride > 1)
    caption += f" {text.counted(left_out, 'result')} lie beyond the axes." * (left_out > 1)
    if len(figures) == 1:
        yield Figure("front", "The front among all results", figures[0].chart, caption)
    else:
        yield Gallery(figures, "The front among all results", caption, columns=3)


def _tips(spec: Spec, points: Sequence[Best]) -> list[str]:
    return [text.settings(text.shown_setting(spec, point.params)) for point in points]


def _goal_axis(spec: Spec, index: int, front: Floats, results: Floats) -> Axis:
    """Holds the front, and the results that are not so bad that they would dwarf it."""
    goal, own = spec.goals[index], front[:, index]
    title = f"{goal.formula.text} ({'higher' if goal.maximize else 'lower'} is better)"
    logs, every = suits_logs(own), np.append(results[:, index], own)
    own, every = (np.log(own), np.log(every[every > 0])) if logs else (own, every)
    room = _ROOM * (np.ptp(own) or np.ptp(every))
    if not room:
        return Axis(title)
    ends = np.array([max(every.min(), own.min() - room), min(every.max(), own.max() + room)])
    ends += 0.03 * np.ptp(ends) * np.array([-1, 1])
    low, high = np.exp(ends) if logs else ends
    return Axis(title, "log" if logs else "linear", domain=(low, high))


def _along(spec: Spec, front: Sequence[Best]) -> Gallery:
    goals = np.array([point.goals for point in front])
    params = np.array([spec.space.row(point.params) for point in front])
    active, first = spec.active(params), _goal_axis(spec, 0, goals, goals)
    varied = [(i, p) for i, p in enumerate(spec.space) if p.low < p.high and p.full is None]
    figures = []
    for index, parameter in varied[:_MOST_PARAMETERS]:
        values = np.where(active[:, index], params[:, index], np.nan)
        ends = np.append(params[:, index], [parameter.low, parameter.high])
        axis = parameter_axis(parameter, ends.min(), ends.max())
        series = Series("", goals[:, 0], values, "points", tips=_tips(spec, front))
        chart = plot([series], first, axis, height=140)
        figures.append(Figure(f"along-front-{parameter.name}", parameter.name, chart))
    caption = "A parameter that stays put has one best value, and one that scatters matters little."
    if len(varied) > _MOST_PARAMETERS:
        caption += f" Only the first {_MOST_PARAMETERS} are shown."
    return Gallery(figures, "Each parameter along the front", caption, columns=3)


def _progress(sample: Sample, results: FrontResults) -> Iterator[Block]:
    counts, volumes = results.volumes()
    if len(counts) < 2 or not volumes[-1]:
        yield Text("It is too early to say whether it is still improving.", lead=True)
        return
    then = max(int(np.searchsorted(counts, (1 - _RECENT_SHARE) * counts[-1], "right")) - 1, 0)
    gain = 1 - volumes[then] / volumes[-1]
    verdict = "It is still improving" if gain > _NEGLIGIBLE else "It has all but stopped improving"
    lately = text.counted(int(counts[-1] - counts[then]), "outcome")
    yield Text(
        f"{verdict}: the last {lately} brought {percent(gain)} of the hypervolume.", lead=True
    )
    caption = (
        "The share of the box around today's front that the single results so far beat in every "
        "goal. Under noise, luck flatters it."
    )
    caption += "" if sample.is_complete else f" It is of a sample of {len(sample):,} results."
    axes = Axis("outcomes", whole=True, zero=True), Axis("hypervolume", format="%")
    chart = plot([Series("", counts, volumes, "steps")], *axes)
    yield Figure("progress-per-job", "Progress per job", chart, caption)
