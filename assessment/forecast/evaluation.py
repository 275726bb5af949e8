"""What a kind of forecast has to say, in one form for the terminal, the page and the JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from assessment.forecast.models import Model
from specs.arrays import Floats

DURATION = "duration"


class Measure(NamedTuple):
    label: str
    style: str = ""  # as `format` takes it, or DURATION for seconds
    higher_is_better: bool = False


class Scores(NamedTuple):
    """A table with a row for each method, input or setting. A row may lack a measure."""

    title: str
    heading: str  # what the rows are
    rows: Mapping[Any, Mapping[str, Any]]
    measures: Mapping[str, Measure]
    drawn: Mapping[str, str] = {}  # the measures that get a figure, and its name
    ours: str | None = None  # the model's own row, which the first measure judges
    caption: str = ""


class Predictions(NamedTuple):
    """What a model said of its test rows, and what happened. Classes count from 0."""

    name: str  # of the figure
    title: str
    quantity: str
    actual: NDArray[Any]
    predicted: NDArray[Any]
    classes: Sequence[str] = ()


class Course(NamedTuple):
    """Forecasts in time, each at the time that it was for, and with its interval."""

    quantity: str
    step: float
    times: Floats
    actual: Floats
    predicted: Floats
    low: Floats
    high: Floats


class Lines(NamedTuple):
    name: str  # of the figure
    title: str
    x: Measure
    y: Measure
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]]  # the model's own is first


Columns = Mapping[str, Sequence[Any]]
Part = str | Scores | Predictions | Course | Lines


@dataclass(frozen=True)
class Evaluation:
    """The result of training, testing or asking a model."""

    document: dict[str, Any]  # what --json prints
    title: str = ""
    notes: Sequence[str] = ()  # on the data
    sections: Mapping[str, Sequence[Part]] = field(default_factory=dict)  # by title
    warnings: Sequence[str] = ()
    columns: Columns = field(default_factory=dict)  # for a CSV file
    model: Model | None = None  # if one was trained to be saved


def csv_columns(actual: NDArray[Any], predicted: NDArray[Any], kind: type = float) -> Columns:
    """The columns that --predictions writes."""
    return {"actual": list(map(kind, actual)), "predicted": list(map(kind, predicted))}


def left_out(reasons: Mapping[str, str]) -> list[str]:
    """A note for each reason that some columns are no input."""
    names = {why: [name for name in reasons if reasons[name] == why] for why in reasons.values()}
    return [f"Left out {', '.join(names[why])}: {why}." for why in names]
