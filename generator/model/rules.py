"""What every job must keep: its constraints, a value for each `@let`, and time to run."""

from dataclasses import replace

import numpy as np

from specs import Spec
from specs.conditional import guarded
from specs.conditions import Comparison, Condition, rewritten
from specs.expression import Expression, Reference


def job_rules(spec: Spec) -> list[Condition]:
    hard = [c for c in spec.constraints if not spec.uses_metrics(c) and not spec.uses_forecasts(c)]
    # The program sees a @let through its format, so a constraint must hold for that value too.
    rounded = spec.formats.keys() & spec.lets.keys()
    printed = [
        rewritten(constraint, lambda comparison: _as_printed(comparison, rounded))
        for constraint in hard
        if any(reference.name in rounded for reference in constraint.references)
    ]
    finite = [
        guarded(_is_finite(name, let), spec.may_lack, True) for name, let in spec.lets.items()
    ]
    limits = [_is_positive(spec.time_limit)] if spec.time_limit else []
    return [*hard, *printed, *finite, *limits]


def rule_text(rule: Condition) -> str:
    """What a job must do to keep it, such as `keep @constraint a <= b`."""
    return f"give {rule.text}" if rule.text.startswith("@") else f"keep @constraint {rule.text}"


def names_behind(spec: Spec, rule: Condition | Expression) -> set[str]:
    """The parameters and case columns that can change it, through `@let` and `if` too."""
    names: set[str] = set()
    waiting = [reference.name for reference in rule.references]
    while waiting:
        for name in spec.sources(waiting.pop()) - names:
            names.add(name)
            if name in spec.conditions:
                waiting += [reference.name for reference in spec.conditions[name].references]
    return names


def _as_printed(comparison: Comparison, rounded: set[str]) -> Comparison:
    def printed(side: Expression) -> Expression:
        steps = (
            replace(step, view="printed")
            if isinstance(step, Reference) and step.name in rounded
            else step
            for step in side.steps
        )
        return replace(side, steps=tuple(steps))

    return replace(comparison, left=printed(comparison.left), right=printed(comparison.right))


def _is_finite(name: str, let: Expression) -> Comparison:
    is_finite = Expression(name, (Reference(name, None, let.place), np.isfinite), let.place)
    return Comparison(
        is_finite, "==", Expression("1", (1.0,), let.place), f"@let {name} a finite value"
    )


def _is_positive(limit: Expression) -> Comparison:
    return Comparison(
        limit, ">", Expression("0", (0.0,), limit.place), "@time_limit a value above 0"
    )
