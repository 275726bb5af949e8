"""Whether each name in a spec exists, and may be used where it stands."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from specs import limits
from specs.conditions import Condition
from specs.errors import InputError, Place, SpecError, suggest
from specs.expression import NOISE, Expression, Reference, statistic_misuse
from specs.model import FAIL, TIME
from specs.spec import MEASURED, SLOT, Spec
from specs.template import Template


def check_names(spec: Spec) -> None:
    earlier: set[str] = set()
    for name, expression in spec.lets.items():
        _check_before_run(spec, expression, "@let")
        _refuse_forecasts(spec, expression, "@let")
        for reference in expression.references:
            if reference.name in spec.lets and reference.name not in earlier:
                raise SpecError(f"'{reference.name}' is used before its @let", reference.place)
        earlier.add(name)
    _check_chains(
        {name: {r.name for r in let.references} & earlier for name, let in spec.lets.items()},
        {name: let.place for name, let in spec.lets.items()},
    )
    guess = spec.initial_length.expression if spec.initial_length else None
    before_run = {"@memory": spec.memory, "@disk": spec.disk, "@initial_length": guess}
    before_run |= {"@time_limit": spec.time_limit, "@cores": spec.cores}
    for directive, formula in before_run.items():
        if formula:
            _check_before_run(spec, formula, directive)
    _check_derived(spec)
    _check_penalties(spec)
    for any_formula in spec.result_formulas:
        _check_formula(spec, any_formula, takes_live=any_formula not in spec.failures)
    for condition in spec.conditions.values():
        _check_before_run(spec, condition, "a parameter's 'if'")
    if spec.cover:
        first, *others = spec.goal.steps
        if (
            others
            or not isinstance(first, Reference)
            or not spec.is_metric(first.name)
            or first.statistic not in (None, "exp")
        ):
            raise SpecError("cover takes the name of one metric", spec.goal.place)
    for index, goal in enumerate(spec.goal_formulas):
        for earlier_goal in spec.goal_formulas[:index]:
            if goal.text.split() == earlier_goal.text.split():
                reason = f"this goal was already given on line {earlier_goal.place.line}"
                raise SpecError(reason, goal.place)
    for failure in spec.failures:
        _refuse_forecasts(spec, failure, "@fail")
        for reference in failure.references:
            if reference.statistic not in (None, "exp"):
                reason = f"@fail looks at one result, which has no {reference.statistic}()"
                raise SpecError(reason, reference.place)
    _check_model(spec)
    for word in (*spec.command, *spec.score):
        check_template(spec, word)
    for item in (*spec.inputs, *filter(None, [spec.stdin])):
        check_template(spec, item.path)
        for field in item.path.fields:
            if not _is_case_column(spec, field.name):
                raise SpecError("a path can only hold columns of the @cases table", field.place)


def check_template(spec: Spec, template: Template) -> None:
    for field in dict.fromkeys(template.fields):
        if spec.is_metric(field.name) and not _is_case_column(spec, field.name):
            reason = f"'{field.name}' is a metric, which is not known before the job runs"
            raise SpecError(reason, field.place)
        if field.name == "seed" or (field.name == SLOT and not spec.declares(SLOT)):
            continue
        hint = f" To keep the braces as text, write {{{{{field.name}}}}}"
        if field.name.lower() in ("worker", "gpu", "device"):
            hint = f" The worker's number is {{{SLOT}}}.{hint}"
        _check_known(spec, field.name, field.place, ["seed", SLOT], hint)
        if field.needs_number:
            _check_numeric(spec, field.name, field.place)


def _check_derived(spec: Spec) -> None:
    later = set(spec.derived)
    for name, formula in spec.derived.items():
        if name in MEASURED:
            raise SpecError(f"kotree measures '{name}' itself; choose another name", formula.place)
        for reference in formula.references:
            if reference.statistic:
                reason = "this formula is of one result, which has no mean or other statistic"
                raise SpecError(reason, reference.place)
            if reference.name in later:
                raise SpecError(f"'{reference.name}' is used before its @metric", reference.place)
        _refuse_forecasts(spec, formula, "a formula of one result")
        _check_formula(spec, formula)
        if not spec.uses_metrics(formula):
            hint = "; for a formula of parameters, use @let"
            raise SpecError(f"this formula uses no metric{hint}", formula.place)
        later.remove(name)
    _check_chains(
        {
            name: {r.name for r in f.references} & spec.derived.keys()
            for name, f in spec.derived.items()
        },
        {name: formula.place for name, formula in spec.derived.items()},
    )


def _check_penalties(spec: Spec) -> None:
    for name, formula in spec.penalties.items():
        if name not in (known := (*spec.metric_names, *MEASURED)):
            raise SpecError(f"there is no metric '{name}'{suggest(name, known)}", formula.place)
        for reference in formula.references:
            if spec.is_metric(reference.name) or reference.formula:
                reason = "a job that fails has no metrics, so @penalty cannot use one"
                raise SpecError(reason, reference.place)
        _refuse_forecasts(spec, formula, "@penalty")
        _check_formula(spec, formula)


def _check_model(spec: Spec) -> None:
    allowed = [*(metric.name for metric in spec.reported_metrics), TIME, FAIL]
    uses: dict[str, set[str]] = {f.target: set() for f in spec.model if not f.scales}
    for formula in spec.model:
        if formula.target in spec.derived and formula.target not in allowed:
            raise SpecError(f"kotree derives {formula.target} from its @metric line", formula.place)
        if formula.target not in allowed:
            reason = f"there is no metric '{formula.target}'{suggest(formula.target, allowed)}"
            raise SpecError(reason, formula.place)
        if formula.target not in uses:
            raise SpecError(f"there is no ${formula.target}= for this to scale", formula.place)
        for reference in dict.fromkeys(formula.expression.references):
            if reference.name in uses:
                uses[formula.target].add(reference.name)
            elif reference.name != NOISE:
                _check_known(spec, reference.name, reference.place, uses)
                _check_numeric(spec, reference.name, reference.place)
    _check_chains(uses, {formula.target: formula.place for formula in spec.model})


def _check_chains(uses: Mapping[str, set[str]], places: Mapping[str, Place]) -> None:
    """Refuses a cycle or a long chain of values, since they are computed by recursion."""
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        name = max(error.args[1], key=lambda name: places[name].line)
        raise SpecError(f"${name} depends on itself", places[name]) from None
    lengths: dict[str, int] = {}
    for name in order:
        lengths[name] = 1 + max((lengths[used] for used in uses[name]), default=0)
        if lengths[name] > limits.CHAIN:
            reason = f"the limit is a chain of {limits.CHAIN} values that each use the one before"
            raise SpecError(reason, places[name])


def _check_before_run(spec: Spec, expression: Expression | Condition, directive: str) -> None:
    for reference in expression.references:
        if spec.is_metric(reference.name) or reference.formula:
            reason = f"{directive} is needed before a job runs, so it cannot use a metric"
            raise SpecError(reason, reference.place)
    _check_formula(spec, expression)


def _refuse_forecasts(spec: Spec, formula: Expression | Condition, directive: str) -> None:
    for reference in formula.references:
        if reference.name in spec.forecast_names:
            reason = f"'{reference.name}' is a forecast, which {directive} cannot use"
            raise SpecError(reason, reference.place)


def _check_formula(
    spec: Spec, formula: Expression | Condition, *, takes_live: bool = False
) -> None:
    for reference in dict.fromkeys(formula.references):
        if spec.is_metric(reference.name):
            continue
        if takes_live and reference.name in spec.forecast_names:
            # A forecast is an expected value already, so exp() around it is harmless.
            if reference.statistic not in (None, "exp"):
                raise SpecError(statistic_misuse(reference.statistic), reference.place)
            continue
        others = chain(spec.metric_names, MEASURED, spec.forecast_names)
        _check_known(spec, reference.name, reference.place, others)
        if reference.statistic:
            raise SpecError(statistic_misuse(reference.statistic), reference.place)
        if reference.view != "word":
            _check_numeric(spec, reference.name, reference.place)


def _is_case_column(spec: Spec, name: str) -> bool:
    """Whether the name means a column of the cases. The spec's own names take precedence."""
    declared = name in (*spec.space.names, *spec.lets, *spec.forecast_names, "seed")
    return not declared and spec.cases is not None and spec.cases.table.find(name) is not None


def _check_known(spec: Spec, name: str, place: Place, also: Iterable[str], hint: str = "") -> None:
    if any(forecast.name == name and forecast.follow for forecast in spec.forecasts):
        reason = f"'{name}' moves with time, so it serves in @goal, @constraint and @predict only"
        raise SpecError(reason, place)
    if name in (*spec.space.names, *spec.lets, *spec.forecast_names) or _is_case_column(spec, name):
        return
    columns = spec.cases.table.columns if spec.cases else ()
    near = suggest(name, [*spec.space.names, *spec.lets, *columns, *also])
    stop = "." if hint and not near.endswith("?") else ""
    raise SpecError(f"unknown name '{name}'{near}{stop}{hint}", place)


def _check_numeric(spec: Spec, name: str, place: Place) -> None:
    if spec.cases and _is_case_column(spec, name):
        try:
            spec.cases.numbers(name, np.empty(0, np.int64))
        except InputError as error:
            raise SpecError(f"a number is needed here, but in {error}", place) from error
    elif any(p.name == name and p.choice_numbers is None for p in spec.space):
        raise SpecError(f"a number is needed here, but the choices of '{name}' are words", place)
