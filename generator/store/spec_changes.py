"""What an edit to a spec changes, and whether its stored results keep their meaning."""

import re
from collections.abc import Iterator

import numpy as np

from generator.model.revisions import Revision, Revisions
from specs import InputError, Spec, Table
from specs.arrays import Floats
from specs.errors import quoted
from specs.space import Parameter
from specs.spec import NO_CASE, Length, Metric
from specs.template import Field

_SAMPLE_POINTS, _ACTIVITY_POINTS = 50, 2000
_NO_BEARING = re.compile(r"\ufeff?\s*(@(share|bundle)\b.*)?", re.IGNORECASE)


def check_change(old: Spec, new: Spec, study: str) -> None:
    """Results are stored as raw values, so ranges, the goal and the like may change freely."""
    if reason := next(_conflicts(old, new), None):
        raise InputError(
            f"the study '{study}' was made with another spec: {reason}. "
            "Otherwise undo the edit, or start a new study with --study NAME"
        )


def is_same_study(old: str, new: str) -> bool:
    """Whether two specs' texts differ at most in `@share`, `@bundle` and blank lines.

    Those say how jobs are sent, and have no bearing on results.
    """

    def lines(text: str) -> list[str]:
        return [line for line in re.split(r"[\r\n]", text) if not _NO_BEARING.fullmatch(line)]

    return lines(old) == lines(new)


def describe_change(old: Spec, new: Spec) -> list[str]:
    before, after = _described(old), _described(new)
    changes = []
    for name in before | after:
        if name not in before:
            changes.append(f"new: {name} {after[name]}".strip())
        elif name not in after:
            changes.append(f"removed: {name} {before[name]}".strip())
        elif before[name] != after[name]:
            changes.append(f"{name} is now {after[name]}, and was {before[name]}")
    return changes


def _conflicts(old: Spec, new: Spec) -> Iterator[str]:
    """Later checks rely on the earlier ones having passed."""
    if old.application != new.application:
        yield f"its results came from the application {old.application}"
    now = {parameter.name: parameter for parameter in new.space}
    for before in old.space:
        if before.name not in now:
            yield (
                f"its results depend on the parameter {before.name}. To stop varying that, "
                "give it a range of one value"
            )
        yield from _parameter_conflicts(before, now[before.name])
    yield from _missing_values(old, new)
    gone = [m.name for m in old.reported_metrics if m.name not in new.metric_names]
    added = [m.name for m in new.reported_metrics if m.name not in old.metric_names]
    if gone and added:
        yield (
            f"its results have {gone[0]}, which would not count as {added[0]}. If those are "
            "different things, add the one before you remove the other"
        )
    yield from _case_conflicts(old, new)
    yield from _job_conflicts(old, new)


def _old_settings(old: Spec, new: Spec, count: int) -> tuple[Floats, Floats]:
    """A sample of the old spec's settings, and the same in the new one's terms."""
    params = old.settings(np.random.default_rng(0).random((count, len(old.space))))
    history = [Revision(0, spec.space.parameters, spec.metrics) for spec in (old, new)]
    return params, Revisions(new, history).current_params(history[0], params)


def _missing_values(old: Spec, new: Spec) -> Iterator[str]:
    """A parameter that is inactive in all old settings needs no value there."""
    params, carried = _old_settings(
        old, new, _ACTIVITY_POINTS if new.conditions or old.conditions else 1
    )
    was_active = dict(zip(old.space.names, old.active(params).T, strict=True))
    for parameter, is_active in zip(new.space, new.active(carried).T, strict=True):
        name = parameter.name
        if name not in was_active and parameter.was is None and is_active.any():
            yield (
                f"its results have no value for {name}. Write the value that they "
                "were run with after the range, as in: was 0.5"
            )
        if old.may_lack(name) and (is_active & ~was_active[name]).any():
            yield f"its results have a value for {name} only if {old.conditions[name].text}"


def _parameter_conflicts(before: Parameter, after: Parameter) -> Iterator[str]:
    if before.kind != after.kind and (before.kind, after.kind) != ("integer", "real"):
        yield f"its values of {before.name} are of the type {before.kind}"
    if after.flag and not before.flag and not 0 <= before.low <= before.high <= 1:
        yield f"its values of {before.name} are not those of a flag"
    kept = set(after.choices)
    if lost := [choice for choice in before.choices if choice not in kept]:
        yield f"its results may use the choice {lost[0]} of {before.name}, so keep that listed"


def _case_conflicts(old: Spec, new: Spec) -> Iterator[str]:
    if old.cases and new.cases:
        before, after = old.cases.table, new.cases.table
        shared = [name for name in before.columns if after.find(name)]
        rule = "new ones can only be added at the end of the table"
        if not shared or len(after) < len(before):
            yield f"its cases differ, and {rule}"
        for name in shared:
            for row, (was, now) in enumerate(zip(*_cells(before, after, name), strict=False)):
                if was != now:
                    cell = quoted(before.text(name)[row])
                    yield f"its cases differ, since {name} was {cell} in case {row + 1}; {rule}"
    elif old.cases or new.cases:
        yield "one has @cases and the other has not"


def _cells(before: Table, after: Table, name: str) -> list[list[float]] | list[list[str]]:
    """As numbers where they are, since a spreadsheet spells those anew when it saves."""
    try:
        return [table.numbers(name).tolist() for table in (before, after)]
    except InputError:
        return [table.plain_text(name) for table in (before, after)]


def _job_conflicts(old: Spec, new: Spec) -> Iterator[str]:
    """Makes some of the old jobs again under the new spec, and compares what the program gets."""
    rng = np.random.default_rng(0)
    params, carried = _old_settings(old, new, _SAMPLE_POINTS)
    cases = rng.integers(len(old.cases), size=len(params)) if old.cases else NO_CASE
    cases = np.full(len(params), cases)
    # A template file may use any of them.
    given = {field.name for word in old.command for field in word.fields}
    for name in old.lets.keys() & new.lets.keys():
        if name in given or old.stdin or any(item.is_template for item in old.inputs):
            before = old.lets[name].evaluate(old.lookup(params, cases), len(params))
            after = new.lets[name].evaluate(new.lookup(carried, cases), len(params))
            # An inactive parameter's resting value moves with its range, and no job got it.
            columns = [old.space.names.index(p) for p in old.sources(name) & old.conditions.keys()]
            rows = old.active(params)[:, columns].all(axis=1)
            if not np.allclose(before[rows], after[rows], rtol=1e-9, atol=0, equal_nan=True):
                yield f"its programs were given {name} = {old.lets[name].text}"
    yield from _former_value_conflicts(old, new, carried[0])


def _former_value_conflicts(old: Spec, new: Spec, carried: Floats) -> Iterator[str]:
    """Where the old command spelled out what is now a parameter, `was` must match it."""
    if len(old.command) != len(new.command):
        return
    former = dict(zip(new.space.names, zip(new.space, carried, strict=True), strict=True))
    for before, after in zip(old.command, new.command, strict=True):
        if len(after.fields) != 1 or (name := after.fields[0].name) in old.space.names:
            continue
        parts = (re.escape(part) if isinstance(part, str) else "(.+)" for part in after.parts)
        match = re.fullmatch("".join(parts), before.text)
        if match and name in former and _differs(*former[name], match[1], after.fields[0]):
            yield f"its @command had {match[1]} for {name}, so write: was {match[1]}"


def _differs(parameter: Parameter, value: float, text: str, field: Field) -> bool:
    try:
        return parameter.number(text) != value and field.render(parameter.value(value)) != text
    except InputError:
        return False


def _described(spec: Spec) -> dict[str, str]:
    """Each thing that a spec says, by a name that an edit keeps."""
    goals = (
        f"{'cover' if spec.cover else 'maximize' if goal.maximize else 'minimize'} "
        + goal.formula.text
        for goal in spec.goals
    )
    said = {f"@parameter {parameter.name}": _domain(parameter) for parameter in spec.space}
    for name, condition in spec.conditions.items():
        said[f"@parameter {name}"] += f" if {condition.text}"
    said |= {f"@penalty {name}": formula.text for name, formula in spec.penalties.items()}
    said |= {f"@metric {metric.name}": _reading(metric) for metric in spec.metrics}
    said |= {f"@let {name}": formula.text for name, formula in spec.lets.items()}
    said |= {f"@constraint {constraint.text}": "" for constraint in spec.constraints}
    said |= {f"@fail {failure.text}": "" for failure in spec.failures}
    said |= {f"@input {item.name}": item.path.text for item in spec.inputs}
    for forecast in spec.forecasts:
        following = f" follow {forecast.follow}" if forecast.follow else ""
        said[f"@forecast {forecast.name}"] = forecast.file + following
    optional = {
        "@goal": "; ".join(goals),
        "@command": " ".join(word.text for word in spec.command),
        "@score": " ".join(word.text for word in spec.score),
        "@success": spec.success != {0} and " ".join(map(str, ["exit", *sorted(spec.success)])),
        "@time_limit": spec.time_limit and spec.time_limit.text,
        "@stdin": spec.stdin and spec.stdin.path.text,
        "@cores": spec.cores and spec.cores.text,
        "@predict": _length(spec.predict),
        "@initial_length": _length(spec.initial_length),
        "@memory": spec.memory and spec.memory.text,
        "@disk": spec.disk and spec.disk.text,
        "@cases": spec.cases and f"{len(spec.cases)} rows",
        "@quorum": spec.quorum,
        "@height": spec.height,
        "@reference_speed": f"{spec.reference_speed:g}",
    }
    return said | {name: str(text) for name, text in optional.items() if text}


def _domain(parameter: Parameter) -> str:
    values = " ".join(parameter.choices) or f"{parameter.low:.12g} {parameter.high:.12g}"
    words = ["flag", f'"{parameter.flag}"'] if parameter.flag else [parameter.kind, f"[{values}]"]
    words += ["log"] * parameter.log + ["expand"] * bool(parameter.limits)
    if parameter.full is not None:
        words += ["fidelity", *["low"] * (parameter.full < parameter.high)]
    if parameter.step:
        words += ["step", f"{parameter.step:.12g}"]
    for keyword, value in (("default", parameter.default), ("was", parameter.was)):
        if value is not None:
            words += [keyword, str(parameter.value(value))]
    return " ".join(words)


def _reading(metric: Metric) -> str:
    if metric.formula:
        return f"= {metric.formula.text}"
    text = metric.marker.syntax() if metric.marker else "in a standard form"
    if metric.unit:
        text += f" in {metric.unit}"
    if within := metric.tolerance:
        size = f"{100 * within.relative:g}%" if within.relative else f"{within.absolute:g}"
        text += f" within {size.replace('inf', 'any')}"
    return text


def _length(length: Length | None) -> str | None:
    if length is None:
        return None
    return f"{length.expression.text} {'seconds' if length.in_seconds else 'flops'}"
