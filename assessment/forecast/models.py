"""The kinds of forecast, as a spec's `@forecast` uses them."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from assessment.forecast.model_file import Card
from specs import InputError, Table
from specs.arrays import Floats


class Model:
    """Whatever a model file holds."""

    card: Card


class JobModel(Model, ABC):
    """Gives each job a value of its own, from what is known before it runs."""

    levels: dict[str, list[str]]  # the words that it knows, for each input that is text

    @abstractmethod
    def predict(self, inputs: Floats) -> Floats:
        """`inputs` is [rows, card.inputs], with a word as its index in `levels`."""


class Outlook(NamedTuple):
    """A value for each coming step, within a 90% interval. An estimate has one, for the present."""

    times: Floats
    mean: Floats
    low: Floats
    high: Floats


class TooLittleTelemetryError(InputError):
    """The newest rows do not fill a window without a gap."""

    def __init__(self, message: str, rows: int = 0) -> None:
        super().__init__(message)
        self.rows = rows  # of the model's own series, in the whole table


class SeriesModel(Model, ABC):
    """Says where a column of telemetry is heading, which is the same for all jobs."""

    step: float  # seconds between rows
    window: int  # the rows that it looks back over
    usual: float  # the target's mean in training
    last_row = (math.nan, math.nan)  # the time and the target that the latest outlook began from

    @abstractmethod
    def outlook(self, telemetry: Table) -> Outlook:
        """From the newest rows. The table has the columns that the model was trained on."""
