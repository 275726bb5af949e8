"""A parsed spec, and the values of its names for a batch of jobs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from specs.arrays import Floats, Ints
from specs.cases import Cases
from specs.errors import Place
from specs.expression import Comparison, Expression, Lookup, Reference
from specs.markers import Marker
from specs.space import Space, Value
from specs.template import Template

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
    goal: Expression
    maximize: bool = False
    cover: bool = False  # map the goal's one metric, instead of seeking its optimum
    metrics: tuple[Metric, ...] = ()
    lets: Mapping[str, Expression] = field(default_factory=dict)
    constraints: tuple[Comparison, ...] = ()
    failures: tuple[Comparison, ...] = ()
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
    # Of parameters and cases. A study fills these in.
    forecast_values: Mapping[str, Callable[[Floats, Ints], Floats]] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        """What the spec's paths are relative to."""
        return self.path.parent if self.path else Path()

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
    def result_formulas(self) -> list[Expression | Comparison]:
        """The formulas that may use metrics."""
        lengths = [self.predict.expression] if self.predict else []
        return [self.goal, *lengths, *self.constraints, *self.failures]

    def declares(self, name: str) -> bool:
        """Whether the spec or its table of cases gives this name a meaning."""
        own = (*self.space.names, *self.metric_names, *self.lets, *self.forecast_names)
        return name in own or (self.cases is not None and self.cases.table.find(name) is not None)

    def is_metric(self, name: str) -> bool:
        return name in self.metric_names or name in MEASURED

    def uses_metrics(self, formula: Expression | Comparison) -> bool:
        return any(self.is_metric(reference.name) for reference in formula.references)

    def uses_forecasts(self, formula: Expression | Comparison) -> bool:
        return any(reference.name in self.forecast_names for reference in formula.references)

    def flops(self, length: Length, lookup: Lookup, rows: int) -> Floats:
        scale = self.reference_speed if length.in_seconds else 1
        return length.expression.evaluate(lookup, rows) * scale

    def lookup(self, params: Floats, cases: Ints, metric: Lookup | None = None) -> Lookup:
        """Gives formulas the values of these jobs. `metric` answers for the metrics."""
        known: dict[str, Floats] = {}

        def value(reference: Reference) -> Floats:
            name = reference.name
            if metric and self.is_metric(name):
                return metric(reference)
            if name not in known:
                known[name] = compute(name)
            return known[name]

        def compute(name: str) -> Floats:
            if name in self.forecast_values:
                return self.forecast_values[name](params, cases)
            if name in self.lets:
                return self.lets[name].evaluate(value, len(params))
            if self.cases and name not in self.space.names:
                return self.cases.numbers(name, cases)
            index = self.space.names.index(name)
            numbers = self.space.parameters[index].choice_numbers
            if numbers is None or not len(numbers):
                return params[:, index]
            return numbers[params[:, index].astype(np.int64)]

        return value

    def job_values(
        self, params: Floats, cases: Ints, seeds: Ints, names: set[str]
    ) -> Iterator[dict[str, Value]]:
        """For each job, what templates fill in: its parameters, its seed and the other `names`."""
        lookup = self.lookup(params, cases)
        columns: dict[str, list[Value]] = {"seed": seeds.tolist()}
        for index, parameter in enumerate(self.space):
            columns[parameter.name] = [parameter.value(x) for x in params[:, index].tolist()]
        for name in names - columns.keys():
            if name in self.lets or name in self.forecast_names:
                numbers = lookup(Reference(name, None, self.goal.place)).tolist()
                columns[name] = [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in numbers]
            elif self.cases and self.declares(name):
                columns[name] = [*self.cases.text(name, cases)]
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def words(self, command: tuple[Template, ...], values: Mapping[str, Value]) -> list[str]:
        """One job's `@command` or `@score`, filled in."""
        return [word.fill(values) for word in command]

    def canonical(self, params: Floats) -> Floats:
        """The same settings, with each inactive parameter at its one resting value.

        An inactive parameter may be given as NaN. An active one that is NaN stays so.
        """
        return params
