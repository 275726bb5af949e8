"""The kinds of forecast, and what each of them offers."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from assessment.forecast.evaluation import Evaluation
from assessment.forecast.model_file import Arrays, Card, read_model_file
from assessment.forecast.models import Model, Progress
from specs import InputError

# By kind, the package whose module `kind` is its Kind. Some take a second to import.
KINDS = {"power": "series", "cpu": "series", "energy": "energy", "wait": "wait", "cores": "cores"}


@dataclass(frozen=True)
class Arguments:
    """What a command was given. Each kind has its own `options`."""

    kind: str
    data: Path
    options: dict[str, Any]  # only those that were given
    model: Any  # a saved one of that kind, or None
    progress: Progress


class Kind(Protocol):
    def restore(self, card: Card, arrays: Arrays) -> Model:
        """The model that a file holds. Raises ValueError or the like if the file is damaged."""

    def train(self, given: Arguments) -> Evaluation:
        """Fits a model, and scores it on validation rows."""

    def evaluate(self, given: Arguments) -> Evaluation:
        """Scores the saved model, or else a new one, on test rows and beside its rivals."""

    def predict(self, given: Arguments) -> Evaluation:
        """Forecasts from the data."""


def kind_named(name: str) -> Kind:
    return cast(Kind, import_module(f"assessment.forecast.{KINDS[name]}.kind"))


def load_model(path: str | Path, content: bytes | None = None) -> Model:
    """Reads a model that `kotree forecast train` wrote. No code from the file is run.

    Args:
        path: The model file.
        content: The file's bytes, if they were read already. `path` then only names it in errors.

    Returns:
        A `SeriesModel` for power or CPU, and a `JobModel` for energy or cores. A wait model
            offers only its `card`; use it through a spec's `@forecast`.

    Raises:
        InputError: The file cannot be read, is damaged, or comes from a newer kotree. Or the
            model needs the `forecast` extra, which is not installed.

    Examples:
        >>> import subprocess, sys
        >>> import numpy as np
        >>> from assessment.forecast import load_model
        >>> rows = [(60 * minute, 200 + minute % 7) for minute in range(300)]
        >>> np.savetxt("log.csv", rows, fmt="%d", header="time watts", comments="")
        >>> train = "-m kotree_cli forecast train power log.csv --method ridge"
        >>> _ = subprocess.run([sys.executable, *train.split()], check=True, capture_output=True)
        >>> load_model("power.model").card.kind
        'power'
    """
    path = Path(path)
    card, arrays = read_model_file(path, content)
    try:
        return kind_named(card.kind).restore(card, arrays)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or of a kind that we do not know: {error}") from error
