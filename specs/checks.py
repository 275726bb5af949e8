"""Whether each name in a spec exists, and may be used where it stands."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from specs.errors import InputError, Place, SpecError, suggest
from specs.expression import NOISE, Comparison, Expression, Reference, statistic_misuse
from specs.model import FAIL, TIME
from specs.spec import MEASURED, Spec
from specs.template import Template


def check_names(spec: Spec) -> None:
    earlier: set[str] = set()
    for name, expression in spec.lets.items():
        _check_before_run(spec, expression, "@let")
        for reference in expression.references:
            if reference.name in spec.lets and reference.name not in earlier:
                raise SpecError(f"'{reference.name}' is used before its @let", reference.place)
        earlier.add(name)
    guess = spec.initial_length.expression if spec.initial_length else None
    before_run = {"@memory": spec.memory, "@disk": spec.disk, "@initial_length": guess}
    for directive, formula in before_run.items():
        if formula:
            _check_before_run(spec, formula, directive)
    for any_formula in spec.result_formulas:
        _check_formula(spec, any_formula)
    if spec.cover:
        first, *others = spec.goal.steps
        if (
            others
            or not isinstance(first, Reference)
            or not spec.is_metric(first.name)
            or first.statistic not in (None, "exp")
        ):
            raise SpecError("cover takes the name of one metric", spec.goal.place)
    for failure in spec.failures:
        for reference in failure.references:
            if reference.statistic not in (None, "exp"):
                reason = f"@fail looks at one result, which has no {reference.statistic}()"
                raise SpecError(reason, reference.place)
    _check_model(spec)
    for word in spec.command:
        check_template(spec, word)
    for item in spec.inputs:
        check_template(spec, item.path)
        for field in item.path.fields:
            if not _is_case_column(spec, field.name):
                raise SpecError("a path can only hold columns of the @cases table", field.place)


def check_template(spec: Spec, template: Template) -> None:
    for field in template.fields:
        if spec.is_metric(field.name) and not _is_case_column(spec, field.name):
            reason = f"'{field.name}' is a metric, which is not known before the job runs"
            raise SpecError(reason, field.place)
        if field.name == "seed":
            continue
        hint = f" To keep the braces as text, write {{{{{field.name}}}}}"
        _check_known(spec, field.name, field.place, ["seed"], hint)
        if field.needs_number:
            _check_numeric(spec, field.name, field.place)


def _check_model(spec: Spec) -> None:
    allowed = [*spec.metric_names, TIME, FAIL]
    uses: dict[str, set[str]] = {f.target: set() for f in spec.model if not f.scales}
    for formula in spec.model:
        if formula.target not in allowed:
            reason = f"there is no metric '{formula.target}'{suggest(formula.target, allowed)}"
            raise SpecError(reason, formula.place)
        if formula.target not in uses:
            raise SpecError(f"there is no ${formula.target}= for this to scale", formula.place)
        for reference in formula.expression.references:
            if reference.name in uses:
                uses[formula.target].add(reference.name)
            elif reference.name != NOISE:
                _check_known(spec, reference.name, reference.place, uses)
                _check_numeric(spec, reference.name, reference.place)
        try:
            TopologicalSorter(uses).prepare()
        except CycleError:
            raise SpecError(f"${formula.target} depends on itself", formula.place) from None


def _check_before_run(spec: Spec, expression: Expression, directive: str) -> None:
    for reference in expression.references:
        if spec.is_metric(reference.name):
            reason = f"{directive} is needed before a job runs, so it cannot use a metric"
            raise SpecError(reason, reference.place)
    _check_formula(spec, expression)


def _check_formula(spec: Spec, formula: Expression | Comparison) -> None:
    for reference in formula.references:
        if spec.is_metric(reference.name):
            continue
        _check_known(spec, reference.name, reference.place, [*spec.metric_names, *MEASURED])
        if reference.statistic:
            raise SpecError(statistic_misuse(reference.statistic), reference.place)
        _check_numeric(spec, reference.name, reference.place)


def _is_case_column(spec: Spec, name: str) -> bool:
    """The spec's own names come before the table's."""
    declared = name in spec.space.names or name in spec.lets or name == "seed"
    return not declared and spec.cases is not None and spec.cases.table.find(name) is not None


def _check_known(spec: Spec, name: str, place: Place, also: Iterable[str], hint: str = "") -> None:
    if name in spec.space.names or name in spec.lets or _is_case_column(spec, name):
        return
    columns = spec.cases.table.columns if spec.cases else ()
    near = suggest(name, [*spec.space.names, *spec.lets, *columns, *also])
    stop = "." if hint and not near.endswith("?") else ""
    raise SpecError(f"unknown name '{name}'{near}{stop}{hint}", place)


def _check_numeric(spec: Spec, name: str, place: Place) -> None:
    if spec.cases and _is_case_column(spec, name):
        try:
            spec.cases.table.numbers(name)
        except InputError as error:
            raise SpecError(f"a number is needed here, but in {error}", place) from error
    elif any(p.name == name and p.choice_numbers is None for p in spec.space):
        raise SpecError(f"a number is needed here, but the choices of '{name}' are words", place)
