"""What is legal in a spec, but is probably not what its author meant."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise

from specs.cursor import NAME
from specs.errors import quoted
from specs.inputs import InputFiles
from specs.rounding import printable_ends
from specs.spec import MEASURED, Spec
from specs.template import Field, Template

_BRACED_FORMULA = re.compile(r"(?<![{$])\{([\w.+*/%^() -]{1,200})(?::[\w.+]{1,8})?\}")
_MOST_OF_A_KIND = 5


def spec_warnings(spec: Spec, files: InputFiles) -> list[str]:
    templates = [*spec.command, *spec.score, *files.templates]
    kinds = (
        (warning for template in templates for warning in _dollars(template)),
        (warning for template in templates for warning in _formulas(spec, template)),
        _choices(spec),
        _formats(spec),
        _absences(spec, files),
        _penalties(spec),
    )
    return [warning for kind in kinds for warning in islice(dict.fromkeys(kind), _MOST_OF_A_KIND)]


def _at(field: Field) -> str:
    return f"{field.place.file}, line {field.place.line}"


def _dollars(template: Template) -> Iterator[str]:
    for before, part in pairwise(template.parts):
        if isinstance(part, Field) and isinstance(before, str) and before.endswith("$"):
            yield (
                f"{_at(part)}: ${{{part.name}}} becomes a $ and then the value. "
                f"For the program's own variable, write ${{{{{part.name}}}}}"
            )


def _formulas(spec: Spec, template: Template) -> Iterator[str]:
    # An escaped name is a part of its own, and is meant as text.
    for text in (part for part in template.parts[::2] if isinstance(part, str)):
        for match in _BRACED_FORMULA.finditer(text):
            names = re.findall(rf"(?<![\w.])({NAME})\b(?!\s*\()", match[1])
            if names and all(name == "seed" or spec.declares(name) for name in names):
                formula = match[1].strip()
                fix = (
                    f"Write {{{formula}}}"
                    if formula in names
                    else f"Write @let NAME = {formula}, and then {{NAME}}"
                )
                yield f"{match[0]} reaches the program as it is, since braces hold a name. {fix}"


def _choices(spec: Spec) -> Iterator[str]:
    alone = {word.fields[0].name for word in spec.command if word.is_one_field}
    for parameter in spec.space:
        for choice in parameter.choices:
            if not choice.strip():
                yield (
                    f"the empty choice of {parameter.name} reaches the program as an empty "
                    f'argument. For none at all, write: @parameter {parameter.name} flag "--x"'
                )
            elif parameter.name in alone and choice.startswith("-") and " " in choice:
                yield (
                    f"the choice {quoted(choice)} of {parameter.name} reaches the program as one "
                    "argument. A flag's text may be several"
                )


def _formats(spec: Spec) -> Iterator[str]:
    fields = [field for word in spec.command for field in word.fields]
    for parameter in spec.space:
        name, rounding = parameter.name, spec.formats.get(parameter.name)
        if not rounding or parameter.kind != "real" or parameter.step:
            continue
        written = " and ".join(f"{{{name}:{field.format}}}" for field in rounding)
        low, _ = printable_ends(parameter.low, parameter.high, rounding)
        if parameter.log and low > 1.5 * parameter.low:
            yield f"{written} cannot show {parameter.low:g}, so {name} starts at {low:g}"
        if len({field.precision for field in (*rounding, *fields) if field.name == name}) > 1:
            yield f"{name} is rounded as in {written} wherever it is used, so that they agree"
        starts = (word.fields[0] for word in spec.command if word.is_one_field)
        if low < 0 and any(f.name == name and f.format.endswith(("e", "E")) for f in starts):
            yield f"{written} gives words such as -1e-05, which many programs take for an option"


def _absences(spec: Spec, files: InputFiles) -> Iterator[str]:
    resting = spec.space.describe(spec.space.resting)
    formulas = [*spec.goal_formulas, *spec.derived.values(), *spec.penalties.values()]
    uses = [(reference.name, "a formula") for f in formulas for reference in f.references]
    uses += [(f.name, f.place.file) for template in files.templates for f in template.fields]
    for name, user in uses:
        for parameter in spec.may_lack(name):
            yield (
                f"{user} uses {parameter}, which has no default. Where it is inactive, "
                f"{resting[parameter]} stands in for it"
            )


def _penalties(spec: Spec) -> Iterator[str]:
    @cache
    def unknown(name: str) -> list[str]:
        if name in spec.penalties or name in MEASURED or not spec.is_metric(name):
            return []
        if name not in spec.derived:
            return [name]
        return sorted({lost for r in spec.derived[name].references for lost in unknown(r.name)})

    if spec.penalties and not spec.is_penalized:
        names = ", ".join(spec.penalties)
        yield f"neither the goal nor a constraint uses {names}, so its @penalty changes nothing"
    for formula in (*spec.goal_formulas, *spec.constraints) if spec.is_penalized else ():
        for name in (lost for r in formula.references for lost in unknown(r.name)):
            yield (
                f"a job that fails has no {name}, so it counts as a plain failure. "
                f"Add: @penalty {name} = VALUE"
            )
