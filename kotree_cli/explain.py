"""A spec, in words."""

from collections.abc import Iterator

from generator.forecasts.bound import Forecasts
from kotree_cli.text import aligned, counted, number
from specs import Spec
from specs.space import Parameter
from specs.spec import MEASURED

_STATISTIC_WORDS = {
    "exp": "expected value",
    "var": "variance",
    "std": "standard deviation",
    "min": "least value",
    "max": "greatest value",
}


def explain(forecasts: Forecasts) -> Iterator[str]:
    spec = forecasts.spec
    is_counted = spec.space.shape is not None and not spec.conditions
    size = f", {counted(int(spec.space.size), 'combination')}" if is_counted else ""
    yield f"{spec.application} searches {counted(len(spec.space), 'parameter')}{size}:"
    yield aligned((parameter.name, _parameter(spec, parameter)) for parameter in spec.space)
    if spec.cases:
        columns = ", ".join(spec.cases.table.columns)
        yield f"Each job takes one of {counted(len(spec.cases), 'case')} in turn ({columns})."
    for name, expression in spec.lets.items():
        yield f"{name} is {expression.text}."
    if spec.reported_metrics:
        yield f"The program reports {counted(len(spec.reported_metrics), 'metric')}:"
        yield aligned(_metric_sources(spec))
    for metric in spec.metrics:
        if metric.formula:
            yield f"Each result's {metric.name} is {metric.formula.text}."
    yield from _forecasts(forecasts)
    if spec.cover:
        yield f"The goal is to map {spec.goal.text}: jobs go where it is least known."
    else:
        aims = (f"{'maximize' if g.maximize else 'minimize'} {g.formula.text}" for g in spec.goals)
        yield f"The goal{'s are' if spec.has_front else ' is'} to {', and to '.join(aims)}."
    if spec.has_front:
        yield "  The search seeks their front: the settings that no other beats on all of them."
    references = [r for goal in spec.goal_formulas for r in goal.references]
    used = {(r.statistic or "exp", r.name) for r in references if spec.is_metric(r.name)}
    written = " ".join(goal.text for goal in spec.goal_formulas)
    for statistic, name in sorted(used):
        what = name if name in spec.metric_names or name in MEASURED else spec.derived[name].text
        function = "mean" if statistic == "exp" and f"exp({name})" not in written else statistic
        words = _STATISTIC_WORDS[statistic]
        yield f"  {function}({what}) is the {words} of {what} among nearby results."
    for constraint in spec.constraints:
        is_soft = spec.uses_metrics(constraint) or spec.uses_forecasts(constraint)
        who = "The search and the best settings" if is_soft else "All jobs"
        yield f"{who} keep {constraint.text}."
    for cap in forecasts.caps:
        yield f"Fewer jobs are made, so as to keep {cap.text}."
    for failure in spec.failures:
        yield f"A result with {failure.text} is a failure."
    yield from _running(spec)
    if spec.predict:
        unit = "seconds on the reference core" if spec.predict.in_seconds else "flops"
        yield f"A job's length is {spec.predict.expression.text} {unit}."
    else:
        yield "A job's length is learned from its CPU time."
    if spec.quorum > 1:
        yield f"On BOINC, each job runs until {spec.quorum} hosts have returned it."
    if spec.model:
        targets = ", ".join(dict.fromkeys(formula.target for formula in spec.model))
        yield f"For the emulator, formulas give {targets}."
    for item in spec.inputs:
        how = "filled in from" if item.is_template else "a copy of"
        yield f"The job opens {item.name}, {how} {item.path.text}."


def _running(spec: Spec) -> Iterator[str]:
    if spec.success != {0}:
        yield f"A job succeeds with the exit status {' or '.join(map(str, sorted(spec.success)))}."
    if spec.time_limit:
        yield f"A job is stopped after {spec.time_limit.text} seconds."
    for name, penalty in spec.penalties.items():
        yield f"A job that fails or runs out of time counts as {name} = {penalty.text}."
    if spec.cores:
        yield f"The number of cores that a job needs is: {spec.cores.text}"
    if spec.stdin:
        yield f"Its standard input is filled in from {spec.stdin.path.text}."
    if spec.score:
        yield f"Its outputs are scored by: {' '.join(word.text for word in spec.score)}"


def _forecasts(forecasts: Forecasts) -> Iterator[str]:
    for forecast in forecasts.spec.forecasts:
        card = forecasts.card(forecast.name)
        inputs = ", ".join(forecasts.inputs(forecast.name))
        sources = [f"{inputs} of each job" if inputs else None, forecast.follow]
        source = " and ".join(filter(None, sources)) or "the emulator's own load"
        yield f"{forecast.name} is the forecast of {card.target} ({card.method}), from {source}."


def _parameter(spec: Spec, parameter: Parameter) -> str:
    text = _domain(parameter)
    if parameter.kind == "real" and not parameter.step and parameter.name in spec.formats:
        text += f", rounded as {spec.formats[parameter.name][0].format} prints it"
    if parameter.default is not None:
        default = parameter.value(parameter.default)
        text += (
            f"; by default {('on' if default else 'off') if parameter.flag else number(default)}"
        )
    if parameter.full is not None:
        text += f"; a fidelity, so only {number(parameter.value(parameter.full))} is recommended"
    if condition := spec.conditions.get(parameter.name):
        text += f"; only if {condition.text}"
    return text


def _domain(parameter: Parameter) -> str:
    if parameter.flag:
        return f"{parameter.flag}, or nothing"
    if parameter.kind == "choice":
        return f"one of {', '.join(parameter.choices)}"
    low, high = (number(parameter.value(end)) for end in (parameter.low, parameter.high))
    kind = "a whole number" if parameter.kind == "integer" else "a number"
    text = f"{kind} from {low} to {high}{', on a log scale' if parameter.log else ''}"
    if parameter.step:
        text += f", in steps of {parameter.step:.12g}"
    if not parameter.limits:
        return text
    least, most = (number(parameter.value(end)) for end in parameter.limits)
    return f"{text}; the range may expand, within {least} to {most}"


def _metric_sources(spec: Spec) -> Iterator[tuple[str, str]]:
    position = 0
    for metric in spec.reported_metrics:
        unit = f", in {metric.unit}" if metric.unit else ""
        if metric.marker:
            yield metric.name, metric.marker.meaning() + unit
        else:
            position += 1
            yield (
                metric.name,
                f"as {metric.name}=..., in JSON, or as value {position} of <out>{unit}",
            )
