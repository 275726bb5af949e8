"""What every trained model offers, and the two forms in which a spec's `@forecast` uses one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from assessment.forecast.model_file import Arrays, Card, write_model_file
from specs import InputError, Table
from specs.arrays import Floats

# What is being trained, and the share of it that is done.
Progress = Callable[[str, float], None]
_EXTRA = {"lightgbm": "lightgbm", "sklearn": "scikit-learn", "torch": "torch"}


def require(module: str) -> None:
    """Says what to install if an optional library is missing."""
    if find_spec(module) is None:
        raise InputError(
            f"this needs {_EXTRA[module]}: install kotree's 'forecast' extra, "
            "with pip install '.[forecast]' in its checkout"
        )


class Model:
    """Whatever a model file holds."""

    card: Card

    def arrays(self) -> Arrays:
        raise NotImplementedError

    def save(self, path: Path | str) -> None:
        write_model_file(Path(path), self.card, self.arrays())


class JobModel(Model, ABC):
    """A model that predicts a value for each job, from what is known before the job runs.

    `load_model` returns one for a model of energy or of core counts.

    Attributes:
        card (Card): What it predicts, and from which inputs.
        levels: For each input that is text, the words that the model knows.

    Examples:
        In these runs, a GPU takes half the energy of a CPU. Training needs the `forecast` extra.

        >>> import subprocess, sys
        >>> import numpy as np
        >>> from assessment.forecast import load_model
        >>> rows = [(n, "cpu", 2 * n**2) for n in range(1, 20)]
        >>> rows += [(n, "gpu", n**2) for n in range(1, 20)]
        >>> np.savetxt("runs.csv", rows, fmt="%s", header="size device joules", comments="")
        >>> train = "-m kotree_cli forecast train energy runs.csv"
        >>> _ = subprocess.run([sys.executable, *train.split()], check=True, capture_output=True)
        >>> model = load_model("energy.model")
        >>> model.card.inputs, model.levels
        (['size', 'device'], {'device': ['cpu', 'gpu']})
        >>> model.predict(np.array([[10.0, 0], [10.0, 1]])).round(-1).tolist()
        [200.0, 100.0]
    """

    levels: dict[str, list[str]]

    @abstractmethod
    def predict(self, inputs: Floats) -> Floats:
        """Predicts the target for a batch of jobs.

        Args:
            inputs: An array with a row for each job and a column for each of `card.inputs`. A word
                is given as its index in `levels[name]`, and a missing value as NaN.

        Returns:
            A value for each row, in the unit of the column that the model was trained on.
        """


class Outlook(NamedTuple):
    """The forecast of a `SeriesModel`. Each field is an array with a value for each coming step.

    A model that was trained with `--estimate` gives one value, for the present.

    Attributes:
        times: The time of each step, in seconds on the table's clock.
        mean: The expected value, in the target's unit.
        low: The lower end of a 90% interval.
        high: The upper end of that interval.

    Examples:
        >>> import subprocess, sys
        >>> import numpy as np
        >>> from assessment.forecast import load_model
        >>> from specs import read_table
        >>> rows = [(60 * minute, 200 + minute % 7) for minute in range(300)]
        >>> np.savetxt("log.csv", rows, fmt="%d", header="time watts", comments="")
        >>> train = "-m kotree_cli forecast train power log.csv --method ridge"
        >>> _ = subprocess.run([sys.executable, *train.split()], check=True, capture_output=True)
        >>> outlook = load_model("power.model").outlook(read_table("log.csv"))
        >>> outlook.times.tolist()
        [18000.0, 18060.0, 18120.0, 18180.0]
        >>> outlook.low.round().tolist(), outlook.high.round().tolist()
        ([206.0, 200.0, 201.0, 202.0], [206.0, 200.0, 201.0, 202.0])
    """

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
    """A model that forecasts a column of telemetry. Its forecast is the same for all jobs.

    `load_model` returns one for a model of power or of CPU use.

    Attributes:
        card (Card): What it predicts, and from which inputs.

    Examples:
        The power here climbs from 200 to 206 W and starts again, and the log ends at 205.

        >>> import subprocess, sys
        >>> import numpy as np
        >>> from assessment.forecast import load_model
        >>> from specs import read_table
        >>> rows = [(60 * minute, 200 + minute % 7) for minute in range(300)]
        >>> np.savetxt("log.csv", rows, fmt="%d", header="time watts", comments="")
        >>> train = "-m kotree_cli forecast train power log.csv --method ridge"
        >>> _ = subprocess.run([sys.executable, *train.split()], check=True, capture_output=True)
        >>> load_model("power.model").outlook(read_table("log.csv")).mean.round().tolist()
        [206.0, 200.0, 201.0, 202.0]
    """

    step: float  # seconds between rows
    window: int  # the rows that it looks back over
    usual: float  # the target's mean in training
    last_row = (math.nan, math.nan)  # the time and the target that the latest outlook began from

    @abstractmethod
    def outlook(self, telemetry: Table) -> Outlook:
        """Forecasts the steps that follow the newest row of a table.

        Args:
            telemetry: A table with the columns that the model was trained on.

        Returns:
            The expected value and a 90% interval for each coming step.

        Raises:
            InputError: The table lacks a column, its rows are not as far apart as in training, or
                its newest rows do not fill the model's window without a gap.
        """
