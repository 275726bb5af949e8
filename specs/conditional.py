"""Parameters with an `if`: what they may depend on, and what their absence does to the spec."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from specs import limits
from specs.conditions import Comparison, Condition, rewritten
from specs.errors import SpecError
from specs.expression import Reference
from specs.spec import Spec
from specs.template import Template


def with_guards(spec: Spec) -> Spec:
    """The spec, with an answer for each comparison whose parameter is missing.

    In an `if`, it is false for any inactive parameter, so a whole branch goes off with its root.
    Elsewhere a default stands in. With none, a constraint holds and a `@fail` does not.
    """
    if not spec.conditions:
        return spec
    for command in (spec.command, spec.score):
        _check_command(spec, command)

    def conditional(name: str) -> list[str]:
        return sorted(spec.sources(name) & spec.conditions.keys())

    return replace(
        spec,
        conditions={n: guarded(spec.conditions[n], conditional, False) for n in _in_order(spec)},
        constraints=tuple(guarded(each, spec.may_lack, True) for each in spec.constraints),
        failures=tuple(guarded(each, spec.may_lack, False) for each in spec.failures),
    )


def guarded(
    condition: Condition, needed: Callable[[str], Iterable[str]], otherwise: bool
) -> Condition:
    """The condition, with each comparison giving `otherwise` where one of its names has no value.

    `needed` gives the parameters that must be active for a name to have a value.
    """

    def guard(comparison: Comparison) -> Comparison:
        guards = {
            Reference(parameter, None, reference.place, "active"): None
            for reference in comparison.references
            for parameter in needed(reference.name)
        }
        return replace(comparison, guards=tuple(guards), unguarded=otherwise)

    return rewritten(condition, guard)


def _in_order(spec: Spec) -> list[str]:
    parents: dict[str, set[str]] = {}
    for name, condition in spec.conditions.items():
        parents[name] = set()
        for reference in condition.references:
            sources = spec.sources(reference.name)
            for other in sorted(sources - set(spec.space.names)):
                reason = f"an 'if' can only depend on parameters, and '{other}' is not one"
                raise SpecError(reason, reference.place)
            parents[name] |= sources & spec.conditions.keys()
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        name = error.args[1][0]
        place = spec.conditions[name].references[0].place
        raise SpecError(f"whether {name} exists depends on {name} itself", place) from None
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = 1 + max((depths[parent] for parent in parents[name]), default=0)
        if depths[name] > limits.NESTING:
            place = spec.conditions[name].references[0].place
            raise SpecError(f"this is nested more than {limits.NESTING} deep", place)
    return order


def _check_command(spec: Spec, command: tuple[Template, ...]) -> None:
    """Refuses a word that cannot be left out as a whole when its parameter is inactive."""
    for position, word in enumerate(command):
        varied = [f for f in word.fields if f.name in spec.space.names or f.name in spec.lets]
        absences = {
            frozenset(spec.conditions[p].text for p in spec.may_lack(f.name)) for f in varied
        }
        if not position or len(absences) > 1 or any(map(str.isspace, word.text)):
            for field in word.fields:
                for parameter in spec.may_lack(field.name):
                    reason = (
                        f"this whole word would leave the command when {parameter} is inactive; "
                        f"give {parameter} a default, or a word of its own"
                    )
                    raise SpecError(reason, field.place)
