"""From a model file to a model."""

from importlib import import_module
from pathlib import Path

from assessment.forecast.model_file import read_model_file
from assessment.forecast.models import Model
from specs import InputError

# Each has a function `restore(card, arrays)`.
_PACKAGES = {"power": "series", "cpu": "series"} | {k: k for k in ("energy", "wait", "cores")}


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
        package = import_module(f"assessment.forecast.{_PACKAGES[card.kind]}")
        model: Model = package.restore(card, arrays)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or of a kind that we do not know: {error}") from error
    return model
