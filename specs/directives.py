"""The directives of the spec language, and the reader that makes a `Spec` of their lines."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from specs import limits
from specs.cases import Cases
from specs.command import parse_command
from specs.conditions import Condition, conjuncts, parse_condition
from specs.cursor import NAME, Cursor
from specs.domains import VALUE_KEYWORDS, check_fidelity, parse_domain, parse_values
from specs.errors import InputError, Place, SpecError, suggest
from specs.expression import Expression, Names, parse_expression
from specs.markers import job_file_name, parse_marker
from specs.model import parse_formulas
from specs.rounding import rounding_fields
from specs.space import Parameter, Space
from specs.spec import (
    MEASURED,
    Criterion,
    Forecast,
    Formula,
    Input,
    Length,
    Metric,
    Spec,
    Tolerance,
)
from specs.template import parse_template

_MAX_HEIGHT = 30
_MAX_QUORUM = 20
_MAX_EXIT_STATUS = 255
_REPEATABLE = (
    "parameter",
    "metric",
    "goal",
    "let",
    "constraint",
    "fail",
    "input",
    "model",
    "forecast",
    "penalty",
)

# Directives that people may expect, and what to write instead.
_INSTEAD = {
    "output": "name what is read from a file with: @metric NAME from FILE",
    "repeat": "kotree repeats settings where it finds noise, and so does kotree try --repeat",
    "start": "write the value after its parameter, as in: default 0.5",
    "default": "write the value after its parameter, as in: default 0.5",
    "forbid": "write: @constraint not (a == x and b == y)",
    "fidelity": "write it after its parameter's range, as in: [10 1000] fidelity",
    "timeout": "did you mean '@time_limit'?",
}


class Reader:
    """Reads the lines of a spec in two passes.

    The first, made on construction, takes only the declared names, the ranges and the path of the
    cases. Formulas and conditions wait for `finish`, since how they parse depends on those.
    """

    def __init__(self, text: str, file: str) -> None:
        if len(text) > limits.SETTINGS_BYTES:
            raise limits.too_large(file, limits.SETTINGS_BYTES)
        self._text, self._file = text, file
        self._counts: Counter[str] = Counter()
        self.formulas: list[Formula] = []
        self.parameter_places: dict[str, Place] = {}
        self._formulas_under: str | None = None
        self._parameters: dict[str, Parameter] = {}
        self._conditions: dict[str, Condition] = {}
        self._metrics: list[Metric] = []
        self._goals: list[Criterion] = []
        self._lets: dict[str, Expression] = {}
        self._penalties: dict[str, Expression] = {}
        self._constraints: list[Condition] = []
        self._failures: list[Condition] = []
        self._inputs: list[Input] = []
        self._forecasts: list[Forecast] = []
        self._cases: tuple[str, Place] | None = None
        self._settings: dict[str, Any] = {}
        self._declared: dict[str, Place] = {}
        self._later: list[tuple[Callable[[Cursor], object], Cursor]] = []
        self._declarations: dict[str, Callable[[str, Cursor], object]] = {
            "parameter": self._parameter_condition,
            "metric": self._metric,
            "let": self._let,
            "forecast": self._forecast,
        }
        self._directives: dict[str, Callable[[Cursor], object]] = {
            "application": self._application,
            "goal": self._goal,
            "predict": lambda cursor: self._set(predict=self._length(cursor)),
            "initial_length": lambda cursor: self._set(initial_length=self._length(cursor)),
            "constraint": self._constraint,
            "height": lambda cursor: self._set(height=_count(cursor, _MAX_HEIGHT)),
            "quorum": lambda cursor: self._set(quorum=_count(cursor, _MAX_QUORUM)),
            "share": self._share,
            "bundle": lambda cursor: self._set(
                bundle=cursor.keyword("auto") or _count(cursor, limits.JOBS_PER_BUNDLE)
            ),
            "reference_speed": self._reference_speed,
            "command": lambda cursor: self._set(command=parse_command(cursor)),
            "score": lambda cursor: self._set(score=parse_command(cursor)),
            "success": self._success,
            "time_limit": lambda cursor: self._set(time_limit=self._formula(cursor)),
            "penalty": self._penalty,
            "stdin": self._stdin,
            "cores": lambda cursor: self._set(cores=self._formula(cursor)),
            "input": self._input,
            "fail": lambda cursor: self._failures.append(parse_condition(cursor, self._names)),
            "memory": lambda cursor: self._set(memory=self._formula(cursor)),
            "disk": lambda cursor: self._set(disk=self._formula(cursor)),
            "cases": lambda cursor: None,
            "model": lambda cursor: None,
        }
        lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
        for number, line in enumerate(lines, start=1):
            self._begin(Cursor(file, number, line))

    def finish(self, names: Names) -> None:
        """The second pass, which reads the rest of each line."""
        self._names = names
        for read, cursor in self._later:
            read(cursor)
            cursor.finish()

    def build(self, path: Path | None, cases_text: str | None) -> Spec:
        """Finishes reading a whole spec. `cases_text` stands in for the file of its `@cases`."""
        cases = self._load_cases(path.parent if path else Path(), cases_text)
        self.finish(names_for(self._parameters, cases, self._declared))
        end = Place(self._file, len(self._text.rstrip().splitlines()) or 1, 1, "")
        for name, place in self.parameter_places.items():
            if name not in self._parameters:
                raise SpecError(f"{name} needs a type and a range, such as: real [0 1]", place)
        if not self._parameters:
            raise SpecError("there is no @parameter, such as: @parameter x real [0 1]", end)
        if not self._goals:
            raise SpecError("there is no @goal, such as: @goal minimize mean(error)", end)
        space = Space(list(self._parameters.values()))
        check_fidelity(space, self._conditions, self._settings["cover"], self.parameter_places)
        self._settings.setdefault("application", path.stem if path else "study")
        return Spec(
            text=self._text,
            path=path,
            space=space,
            conditions=self._conditions,
            metrics=tuple(self._metrics),
            goals=tuple(self._goals),
            lets=self._lets,
            penalties=self._penalties,
            constraints=tuple(self._constraints),
            failures=tuple(self._failures),
            inputs=tuple(self._inputs),
            model=tuple(self.formulas),
            forecasts=tuple(self._forecasts),
            cases=cases,
            formats=rounding_fields(self._settings.get("command", ())),
            **self._settings,
        )

    def _begin(self, cursor: Cursor) -> None:
        if cursor.at_end:
            return
        place = cursor.place
        if cursor.peek(r"\$"):
            if self._formulas_under not in ("parameter", "model"):
                raise SpecError("a formula belongs under a @parameter or under @model", place)
            self._later.append((partial(self._model, self._formulas_under == "model"), cursor))
            return
        directive = self._formulas_under = self._directive(cursor)
        if directive in self._declarations:
            name = self._new_name(cursor, is_metric=directive == "metric")
            if directive == "parameter":
                self._parameter(name, cursor)
            self._later.append((partial(self._declarations[directive], name), cursor))
            return
        if directive == "cases":
            place = cursor.place
            self._cases = (cursor.word("the path of a table"), place)
        self._later.append((self._directives[directive], cursor))

    def _directive(self, cursor: Cursor) -> str:
        place, written = cursor.place, cursor.take(rf"@{NAME}")
        known = [f"@{name}" for name in (*self._declarations, *self._directives)]
        if written is None:
            raise cursor.unexpected("a directive", known)
        name = written[1:].lower()
        if f"@{name}" not in known:
            hint = f"; {_INSTEAD[name]}" if name in _INSTEAD else suggest(written, known)
            raise SpecError(f"unknown directive '{written}'{hint}", place)
        if name not in _REPEATABLE:
            self._declare(f"@{name}", place)
        self._counts[name] += 1
        if self._counts[name] > limits.DIRECTIVES:
            raise SpecError(f"the limit is {limits.DIRECTIVES:,} @{name} lines", place)
        return name

    def _load_cases(self, directory: Path, content: str | None) -> Cases | None:
        if self._cases is None:
            return None
        name, place = self._cases
        in_braces = set(re.findall(rf"\{{({NAME})", self._text)) - self._declared.keys()
        try:
            if content is None:
                return Cases.read(directory / name, name, expect=sorted(in_braces))
            return Cases(content, name, expect=sorted(in_braces))
        except InputError as error:
            raise SpecError(str(error), place) from error

    def _set(self, **settings: object) -> None:
        self._settings.update(settings)

    def _declare(self, name: str, place: Place) -> None:
        if name in self._declared:
            raise SpecError(f"{name} was already given on line {self._declared[name].line}", place)
        self._declared[name] = place

    def _new_name(self, cursor: Cursor, *, is_metric: bool) -> str:
        place = cursor.place
        name = cursor.expect(rf"{NAME}(?![^\s=])", "a name of letters, digits and underscores")
        if name == "seed" or (name in MEASURED and not is_metric):
            raise SpecError(f"kotree supplies '{name}' itself; choose another name", place)
        self._declare(name, place)
        return name

    def _formula(self, cursor: Cursor) -> Expression:
        return parse_expression(cursor, self._names)

    def _length(self, cursor: Cursor) -> Length:
        expression = self._formula(cursor)
        in_seconds = cursor.keyword("flops", "seconds") == "seconds"
        cursor.finish("flops", "seconds")
        return Length(expression, in_seconds)

    def _model(self, may_scale: bool, cursor: Cursor) -> None:
        place = cursor.place
        self.formulas += parse_formulas(cursor, self._names, may_scale=may_scale)
        if len(self.formulas) > limits.FORMULAS:
            raise SpecError(f"the limit is {limits.FORMULAS:,} formulas", place)

    def _application(self, cursor: Cursor) -> None:
        self._set(application=cursor.expect(r"\w[\w.-]*", "the application's name"))

    def _parameter(self, name: str, cursor: Cursor) -> None:
        self.parameter_places[name] = self._declared[name]
        if not cursor.at_end:  # in a model's own file, the name is enough
            self._parameters[name] = parse_domain(cursor, name)

    def _parameter_condition(self, name: str, cursor: Cursor) -> None:
        if cursor.keyword("if"):
            self._conditions[name] = parse_condition(cursor, self._names)
            self._parameters[name] = parse_values(cursor, self._parameters[name])
        cursor.finish(*VALUE_KEYWORDS, "if")

    def _metric(self, name: str, cursor: Cursor) -> None:
        integer = cursor.keyword("real", "integer") == "integer"
        if cursor.take("="):
            self._metrics.append(Metric(name, integer, formula=self._formula(cursor)))
            return
        marker = parse_marker(cursor) if cursor.keyword("from") else None
        unit = cursor.expect_keyword("seconds", "bytes") if cursor.keyword("in") else None
        tolerance = _tolerance(cursor) if cursor.keyword("within") else None
        cursor.finish("real", "integer", "from", "in", "within")
        self._metrics.append(Metric(name, integer, marker, tolerance, unit))

    def _goal(self, cursor: Cursor) -> None:
        place = cursor.place
        if len(self._goals) == limits.GOALS:
            reason = f"the limit is {limits.GOALS} goals; add some up, or make one a @constraint"
            raise SpecError(reason, place)
        directions = ("minimize", "maximize", "minimise", "maximise")
        if cursor.peek(rf"{NAME}\s+[\w.]"):
            direction: str | None = cursor.expect_keyword(*directions, "cover")
        else:
            direction = cursor.keyword(*directions)
        if self._goals and (direction == "cover" or self._settings["cover"]):
            raise SpecError("a goal to cover must be the only goal", place)
        self._set(cover=direction == "cover")
        self._goals.append(Criterion(self._formula(cursor), direction in directions[1::2]))

    def _constraint(self, cursor: Cursor) -> None:
        # Split at each `and`: a part on parameters binds every job, one on metrics only the best.
        self._constraints += conjuncts(parse_condition(cursor, self._names))

    def _share(self, cursor: Cursor) -> None:
        place = cursor.place
        if (share := cursor.number("a number")) <= 0:
            raise SpecError("a share must be above 0; to stop a study, use kotree pause", place)
        self._set(share=share)

    def _reference_speed(self, cursor: Cursor) -> None:
        place = cursor.place
        speed = cursor.number("a speed in flops a second, such as 2.5e9")
        if speed <= 0:
            raise SpecError("the reference speed must be above 0", place)
        self._set(reference_speed=speed)

    def _success(self, cursor: Cursor) -> None:
        cursor.expect_keyword("exit")
        statuses: set[int] = set()
        while not statuses or not cursor.at_end:
            statuses.add(_count(cursor, _MAX_EXIT_STATUS, least=0))
            cursor.take(",")
        self._set(success=frozenset(statuses))

    def _penalty(self, cursor: Cursor) -> None:
        place = cursor.place
        name = cursor.expect(NAME, "the name of a metric")
        self._declare(f"the penalty of {name}", place)
        cursor.expect("=", "'='")
        self._penalties[name] = self._formula(cursor)

    def _stdin(self, cursor: Cursor) -> None:
        place = cursor.place
        path = parse_template(cursor.word("the path of a template"), place)
        self._set(stdin=Input("stdin", path, True, place))

    def _let(self, name: str, cursor: Cursor) -> None:
        cursor.expect("=", "'='")
        self._lets[name] = self._formula(cursor)

    def _input(self, cursor: Cursor) -> None:
        place = cursor.place
        name = job_file_name(cursor, "the name that the job opens")
        self._declare(f"the input {name}", place)
        is_template = cursor.expect_keyword("template", "file") == "template"
        place = cursor.place
        path = parse_template(cursor.word("a path"), place)
        self._inputs.append(Input(name, path, is_template, place))

    def _forecast(self, name: str, cursor: Cursor) -> None:
        place = cursor.place
        file = cursor.word("the path of a model file")
        follow = (
            cursor.word("the path of live telemetry or a live queue")
            if cursor.keyword("follow")
            else None
        )
        cursor.finish("follow")
        self._forecasts.append(Forecast(name, file, follow, place))


def names_for(
    parameters: Mapping[str, Parameter], cases: Cases | None, declared: Collection[str]
) -> Names:
    """What the parsers of formulas and conditions need to know of these declarations."""

    def is_column(name: str) -> bool:
        return cases is not None and cases.table.find(name) is not None

    @cache
    def words(name: str) -> Collection[str]:
        if name in parameters:
            return parameters[name].choices if parameters[name].choice_numbers is None else ()
        if not cases or name in declared or not re.fullmatch(NAME, name) or not is_column(name):
            return ()
        try:
            cases.numbers(name, np.empty(0, np.int64))
        except InputError:
            return dict.fromkeys(cases.text(name, np.arange(len(cases))))
        return ()

    flags = {name for name, parameter in parameters.items() if parameter.flag}
    return Names(lambda name: name in declared or is_column(name), words, flags)


def _tolerance(cursor: Cursor) -> Tolerance:
    place = cursor.place
    size = math.inf if cursor.keyword("any") else cursor.number("a tolerance: 0.01, 5% or any")
    if size < 0:
        raise SpecError("a tolerance cannot be below 0", place)
    return Tolerance(0.0, size / 100) if cursor.take("%") else Tolerance(size, 0.0)


def _count(cursor: Cursor, most: int, least: int = 1) -> int:
    place = cursor.place
    number = cursor.number("a whole number")
    if not number.is_integer() or not least <= number <= most:
        raise SpecError(f"this must be a whole number from {least} to {most}", place)
    return int(number)
