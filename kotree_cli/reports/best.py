"""The best setting, and how sure it is."""

from generator import Best
from generator.store.summaries import StudySummary
from generator.views.effects import Effects
from generator.views.sample import Sample
from kotree_cli import best_setting, text
from kotree_cli.pages import Block, Notice, Section, Table, Text
from kotree_cli.reports.progress import progress_blocks
from kotree_cli.reports.quantities import number
from specs import Spec
from specs.space import Parameter

_MOVING = (
    "The goal moves with {}. This answer is that of the loop's latest tick. The median, the "
    "effects and the cells use the forecast as this page was made, or its training mean if it had "
    "no file to follow then."
)


def best_section(
    spec: Spec, summary: StudySummary, sample: Sample, effects: Effects | None
) -> Section:
    if spec.cover:
        sentence = (
            f"This study seeks no best setting. It sends jobs where {spec.goal.text} is least "
            f"known, and has {text.counted(summary.progress.results, 'result')} so far."
        )
        return Section("What is it looking for?", [Text(sentence, lead=True)])
    blocks: list[Block] = []
    # A cap on a forecast is not among these, since no setting can keep it.
    constraints = "; ".join(constraint.text for constraint in sample.goal.spec.constraints)
    if best := summary.best:
        blocks += [Text(_sureness(best, spec), lead=True), _settings(best, spec)]
        if rows := best_setting.metric_rows(best, spec):
            blocks.append(Table(["Metric", "Mean there", "How sure"], rows))
        said = [best_setting.failure_sentence(best, spec), best_setting.gain_sentence(best, spec)]
        if constraints:
            said.append(f"It {'keeps' if best.confirmed else 'seems to keep'} to: {constraints}.")
        blocks += map(Text, filter(None, said))
        if command := best_setting.command_line(best, spec):
            blocks.append(Table(["Command line"], [[command]]))
        if moving := " and ".join(sample.moving_forecasts):
            blocks.append(Text(_MOVING.format(moving)))
        blocks += map(Notice, text.pressed_text(summary.pressed_bounds, spec).splitlines())
        blocks += progress_blocks(spec, best, summary.progress, sample, effects)
    else:
        reason = summary.why_no_best if summary.progress.results else "no result has been learned"
        blocks.append(Text(f"There is none yet: {reason}.", lead=True))
        if constraints:
            blocks.append(Text(f"It must keep to: {constraints}."))
    return Section("What is the best setting?", blocks)


def _sureness(best: Best, spec: Spec) -> str:
    goal = f"At the setting below, {spec.goal.text} is"
    if best.is_exact:
        value = text.exactly(best.goal) + best_setting.over_cases(best, spec)
        return f"{goal} {value}. No noise has shown, so that is exact."
    digits = text.digits_for(best.goal, best.interval)
    goal += f" about {number(best.goal, digits)}{best_setting.over_cases(best, spec)}"
    if best.interval and best.interval[0] < best.interval[1]:
        low, high = (number(end, digits) for end in best.interval)
        goal += f", with a 95% interval from {low} to {high}"
    return f"{goal}. {best_setting.basis_sentence(best)}"


def _settings(best: Best, spec: Spec) -> Table:
    shown = text.shown_setting(spec, best.params)
    rows = [[p.name, shown[p.name], _range(spec, p)] for p in spec.space]
    columns, caption = ["Parameter", "Best setting", "Range"], ""
    if (
        best.observed_params
        and best.observed_goal is not None
        and best_setting.has_other_record(best, spec)
    ):
        why = "is that of one case" if spec.cases else "may be partly luck"
        caption = f"The best single result, {number(best.observed_goal, 6)}, {why}."
        if best.observed_params != best.params:
            columns.insert(2, "Best single result")
            observed = text.shown_setting(spec, best.observed_params)
            for row, value in zip(rows, observed.values(), strict=True):
                row.insert(2, value)
    return Table(columns, rows, caption=caption)


def _range(spec: Spec, parameter: Parameter) -> str:
    condition = spec.conditions.get(parameter.name)
    return _values(parameter) + (f", if {condition.text}" if condition else "")


def _values(parameter: Parameter) -> str:
    if parameter.flag:
        return f"{parameter.flag}, or nothing"
    if choices := parameter.choices:
        return ", ".join(choices) if len(choices) <= 8 else f"{len(choices):,} choices"
    ends = " to ".join(text.number(parameter.value(x)) for x in (parameter.low, parameter.high))
    ends += f", in steps of {parameter.step:g}" if parameter.step else ""
    return (
        ends
        + parameter.log * ", log"
        + bool(parameter.limits) * ", may expand"
        + (parameter.full is not None) * ", a fidelity"
    )
