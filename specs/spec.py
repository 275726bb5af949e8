"""A parsed spec, and the values of its names for a batch of jobs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from specs.arrays import Bools, Floats, Ints
from specs.cases import Cases
from specs.command import absence_of, fill_command
from specs.conditions import Condition
from specs.errors import Place
from specs.expression import Expression, Lookup, Reference, word_code
from specs.markers import Marker
from specs.rounding import fixed_step, printed, printed_in_range
from specs.space import Flag, Space, Value
from specs.template import Field, Template

MEASURED = ("cpu_time", "elapsed")
NO_CASE = -1
SLOT = "slot"  # in a template, the number of the worker that runs the job


@dataclass(frozen=True)
class Tolerance:
    """Two runs of one job agree if they differ by no more than either of these."""

    absolute: float = 0.0
    relative: float = 1e-6  # of the larger value


@dataclass(frozen=True)
class Metric:
    name: str
    integer: bool = False
    marker: Marker | None = None
    tolerance: Tolerance | None = None
    unit: str | None = None  # "seconds" or "bytes"
    formula: Expression | None = None  # of a metric that is derived, and so is never read


@dataclass(frozen=True)
class Criterion:
    """One `@goal` line."""

    formula: Expression
    maximize: bool = False


@dataclass(frozen=True)
class Length:
    expression: Expression
    in_seconds: bool


@dataclass(frozen=True)
class Formula:
    """`$target = expression;` adds to the target, and `$target *= expression;` scales its sum."""

    target: str
    scales: bool
    expression: Expression
    place: Place = field(compare=False)


@dataclass(frozen=True)
class Input:
    """A file that the job opens as `name`."""

    name: str
    path: Template
    is_template: bool
    place: Place = field(compare=False)


@dataclass(frozen=True)
class Forecast:
    name: str
    file: str
    follow: str | None  # live telemetry, or a live queue
    place: Place = field(compare=False)
    content: bytes | None = field(default=None, repr=False)  # of the file, once it has been read


@dataclass(frozen=True)
class Spec:
    """A program's parameters, metrics and goal, as `parse_spec` or `load_spec` read them.

    Arrays of parameters or metrics have one column for each, in the order of the spec. In an
    array, a choice is the index of its word.

    Attributes:
        application (str): The program's name, from `@application`.
        metric_names (tuple[str, ...]): The names of the metrics, in order.
        space.names (tuple[str, ...]): The names of the parameters, in order.
        space.describe (Callable): Turns one row of an array into a dict of values by name.
        space.row (Callable): Turns such a dict into a row. It raises `InputError` for a value of
            the wrong kind, such as an unknown choice, but accepts a number outside the range.

    Examples:
        >>> from specs import parse_spec
        >>> spec = parse_spec('''
        ... @application solver
        ... @parameter steps integer [1 100]
        ... @parameter method choice [jacobi sor]
        ... @metric error
        ... @goal error
        ... ''')
        >>> spec.application, spec.space.names, spec.metric_names
        ('solver', ('steps', 'method'), ('error',))
        >>> row = spec.space.row({"steps": 20, "method": "sor"})
        >>> row.tolist()
        [20.0, 1.0]
        >>> spec.space.describe(row)
        {'steps': 20, 'method': 'sor'}
    """

    text: str
    path: Path | None
    application: str
    space: Space
    goals: tuple[Criterion, ...]
    cover: bool = False  # map the goal's one metric, instead of seeking its optimum
    metrics: tuple[Metric, ...] = ()
    lets: Mapping[str, Expression] = field(default_factory=dict)
    constraints: tuple[Condition, ...] = ()
    failures: tuple[Condition, ...] = ()
    predict: Length | None = None
    initial_length: Length | None = None
    height: int = 6
    quorum: int = 1
    reference_speed: float = 2.5e9
    command: tuple[Template, ...] = ()
    inputs: tuple[Input, ...] = ()
    memory: Expression | None = None
    disk: Expression | None = None
    cases: Cases | None = None
    model: tuple[Formula, ...] = ()
    forecasts: tuple[Forecast, ...] = ()
    score: tuple[Template, ...] = ()
    success: frozenset[int] = frozenset({0})  # exit statuses
    time_limit: Expression | None = None
    penalties: Mapping[str, Expression] = field(default_factory=dict)
    stdin: Input | None = None
    cores: Expression | None = None
    share: float = 1  # its weight among one daemon's studies
    bundle: int | Literal["auto"] | None = None  # jobs to a work unit; None leaves it to the fleet
    # The `if` of each conditional parameter, listed after those that it depends on.
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    # The formats that round each name. `load_spec` adds those of the template files.
    formats: Mapping[str, tuple[Field, ...]] = field(default_factory=dict)
    # Each forecast, as a function of parameters and cases. A study fills these in.
    forecast_values: Mapping[str, Callable[[Floats, Ints], Floats]] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        """What the spec's paths are relative to."""
        return self.path.parent if self.path else Path()

    @property
    def goal(self) -> Expression:
        """The first goal, which mostly is the only one."""
        return self.goals[0].formula

    @property
    def maximize(self) -> bool:
        return self.goals[0].maximize

    @property
    def goal_formulas(self) -> list[Expression]:
        return [criterion.formula for criterion in self.goals]

    @property
    def goal_signs(self) -> list[float]:
        """What turns each goal into a loss, of which less is better."""
        return [-1.0 if goal.maximize else 1.0 for goal in self.goals]

    @property
    def has_front(self) -> bool:
        return len(self.goals) > 1

    @cached_property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(metric.name for metric in self.metrics)

    @cached_property
    def reported_metrics(self) -> tuple[Metric, ...]:
        """Those that a result must give. kotree derives the others."""
        return tuple(metric for metric in self.metrics if not metric.formula)

    @property
    def forecast_names(self) -> tuple[str, ...]:
        return tuple(forecast.name for forecast in self.forecasts)

    @property
    def result_formulas(self) -> list[Expression | Condition]:
        """The formulas that may use metrics and their statistics."""
        lengths = [self.predict.expression] if self.predict else []
        return [*self.goal_formulas, *lengths, *self.constraints, *self.failures]

    @cached_property
    def derived(self) -> dict[str, Expression]:
        """What is computed from each result: derived metrics, then the formulas in `mean()`."""
        metrics = {metric.name: metric.formula for metric in self.metrics if metric.formula}
        references = (r for formula in self.result_formulas for r in formula.references)
        return metrics | {r.name: r.formula for r in references if r.formula}

    @cached_property
    def is_penalized(self) -> bool:
        """Whether a `@penalty` reaches the goal or a constraint. If not, it changes nothing."""
        reached = set(self.penalties)
        for name, formula in self.derived.items():
            if any(reference.name in reached for reference in formula.references):
                reached.add(name)
        formulas = (*self.goal_formulas, *self.constraints)
        return any(r.name in reached for formula in formulas for r in formula.references)

    @cached_property
    def needed_times(self) -> tuple[str, ...]:
        """Those of `MEASURED` that a result must come with, since it is judged by them."""
        formulas = (*self.goal_formulas, *self.constraints, *self.derived.values())
        used = {reference.name for formula in formulas for reference in formula.references}
        return tuple(name for name in MEASURED if name in used and name not in self.metric_names)

    def follows_slurm(self, forecast: Forecast) -> bool:
        """`follow slurm` means the cluster itself, unless there is a file of that name."""
        return forecast.follow == "slurm" and not (self.directory / "slurm").is_file()

    def declares(self, name: str) -> bool:
        """Whether the spec or its table of cases gives this name a meaning."""
        own = (*self.space.names, *self.metric_names, *self.lets, *self.forecast_names)
        return name in own or (self.cases is not None and self.cases.table.find(name) is not None)

    def is_metric(self, name: str) -> bool:
        return name in self.metric_names or name in MEASURED or name in self.derived

    def uses_metrics(self, formula: Expression | Condition) -> bool:
        return any(self.is_metric(reference.name) for reference in formula.references)

    def uses_forecasts(self, formula: Expression | Condition) -> bool:
        return any(reference.name in self.forecast_names for reference in formula.references)

    def sources(self, name: str) -> frozenset[str]:
        """The names that a `@let` is made from in the end. Any other name is its own source."""
        return self._let_sources.get(name, frozenset([name]))

    def may_lack(self, name: str) -> list[str]:
        """The parameters behind this name that some jobs do not have, even as a default."""
        return sorted(self.sources(name) & self._optional)

    def flops(self, length: Length, lookup: Lookup, rows: int) -> Floats:
        scale = self.reference_speed if length.in_seconds else 1
        return length.expression.evaluate(lookup, rows) * scale

    def lookup(self, params: Floats, cases: Ints, metric: Lookup | None = None) -> Lookup:
        """Gives formulas the values of these jobs. `metric` answers for the metrics."""
        return _Values(self, params, cases, metric)

    def active(self, params: Floats) -> Bools:
        """[rows, parameters]: which are active, since they have no `if` or it holds."""
        active = np.ones(params.shape, dtype=bool)
        lookup = self.lookup(params, np.full(len(params), NO_CASE))
        for name in self.conditions:
            reference = Reference(name, None, self.goal.place, "active")
            active[:, self.space.names.index(name)] = lookup(reference) > 0
        return active

    def canonical(self, params: Floats) -> Floats:
        """The same settings, with each inactive parameter at its one resting value.

        An inactive parameter may be given as NaN. An active one that is NaN stays so.
        """
        if not self.conditions:
            return params
        resting = self._resting
        return np.where(self.active(np.where(np.isnan(params), resting, params)), params, resting)

    def as_printed(self, params: Floats) -> Floats:
        """The settings as the program would get them, through formats such as `{a:.1f}`."""
        if not self.formats:
            return params
        return np.column_stack([self.column_as_printed(*column) for column in enumerate(params.T)])

    def column_as_printed(self, index: int, values: Floats) -> Floats:
        parameter = self.space.parameters[index]
        # Formats print choices and steps exactly, or else the spec is refused.
        if parameter.name not in self.formats or parameter.choices or parameter.step:
            return values
        return printed_in_range(parameter, values, self.formats[parameter.name])

    def as_run(self, params: Floats) -> Floats:
        """The settings that jobs would run with: as printed, and at rest where inactive."""
        return self.canonical(self.as_printed(params))

    def settings(self, unit: Floats) -> Floats:
        """The settings that jobs at these points of the unit cube would run with."""
        return self.as_run(self.space.from_unit(unit))

    @property
    def resolution(self) -> Floats:
        """As the space's, but allowing for formats with a fixed number of decimal places."""
        steps = np.array([fixed_step(self.formats.get(name, ())) for name in self.space.names])
        high = self.space.high
        rounded = self.space.to_unit(high + steps) - self.space.to_unit(high)
        return np.where(
            self.space.steps > 0,
            self.space.resolution,
            np.maximum(self.space.resolution, rounded.clip(0, 1)),
        )

    def job_values(
        self, params: Floats, cases: Ints, seeds: Ints, names: set[str]
    ) -> Iterator[dict[str, Value]]:
        """For each job, what templates fill in: its parameters, its seed and the other `names`."""
        lookup, place = self.lookup(params, cases), self.goal.place
        columns: dict[str, list[Value]] = {"seed": seeds.tolist()}
        for parameter, column in zip(self.space, params.T.tolist(), strict=True):
            flag = parameter.flag
            columns[parameter.name] = [
                Flag(x > 0, flag) if flag else parameter.value(x) for x in column
            ]
        for name in names - columns.keys():
            if name in self.lets or name in self.forecast_names:
                numbers = lookup(Reference(name, None, place)).tolist()
                columns[name] = [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in numbers]
            elif self.cases and self.declares(name):
                columns[name] = [*self.cases.text(name, cases)]
        for name in filter(self.may_lack, names):
            present = [lookup(Reference(p, None, place, "active")) for p in self.may_lack(name)]
            columns[absence_of(name)] = (np.min(present, axis=0) == 0).tolist()
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def words(self, command: tuple[Template, ...], values: Mapping[str, Value]) -> list[str]:
        """One job's `@command` or `@score`, filled in."""
        return fill_command(command, values, self.space)

    @cached_property
    def _let_sources(self) -> dict[str, frozenset[str]]:
        sources: dict[str, frozenset[str]] = {}
        for name, formula in self.lets.items():
            parts = (sources.get(r.name, {r.name}) for r in formula.references)
            sources[name] = frozenset().union(*parts)
        return sources

    @cached_property
    def _optional(self) -> set[str]:
        """The conditional parameters with no default. A flag is not among them, as it is off."""
        lacking = (p.name for p in self.space if p.default is None and not p.flag)
        return self.conditions.keys() & lacking

    @cached_property
    def _resting(self) -> Floats:
        resting: Floats = self.as_printed(self.space.resting[None])[0]
        return resting


class _Values:
    """The `Lookup` of a batch of jobs. It computes each value once."""

    def __init__(self, spec: Spec, params: Floats, cases: Ints, metric: Lookup | None) -> None:
        self._spec, self._params, self._cases, self._metric = spec, params, cases, metric
        self._known: dict[tuple[str, str | None], Floats] = {}

    def __call__(self, reference: Reference) -> Floats:
        if self._metric and self._spec.is_metric(reference.name):
            return self._metric(reference)
        key = reference.name, reference.view
        if key not in self._known:
            self._known[key] = self._view(reference) if reference.view else self._value(key[0])
        return self._known[key]

    def _value(self, name: str) -> Floats:
        spec = self._spec
        if name in spec.forecast_values:
            return spec.forecast_values[name](self._params, self._cases)
        if name in spec.lets:
            return spec.lets[name].evaluate_as_written(self, len(self._params))
        if spec.cases and name not in spec.space.names:
            return spec.cases.numbers(name, self._cases)
        index = spec.space.names.index(name)
        numbers = spec.space.parameters[index].choice_numbers
        if numbers is None or not len(numbers):
            return self._params[:, index]
        return numbers[self._params[:, index].astype(np.int64)]

    def _view(self, reference: Reference) -> Floats:
        spec, name, rows = self._spec, reference.name, len(self._params)
        if reference.view == "printed":
            return printed(self(replace(reference, view=None)), spec.formats[name])
        if reference.view != "word":
            return spec.conditions[name].holds(self, rows).astype(np.float64)
        if spec.cases and name not in spec.space.names:
            taken, places = np.unique(self._cases, return_inverse=True)
            words = spec.cases.text(name, taken)
        else:
            index = spec.space.names.index(name)
            taken, places = np.unique(self._params[:, index].astype(np.int64), return_inverse=True)
            words = [spec.space.parameters[index].choices[choice] for choice in taken.tolist()]
        return np.array([word_code(word) for word in words])[places]
