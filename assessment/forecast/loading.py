"""From a model file to a model."""

from importlib import import_module
from pathlib import Path

from assessment.forecast.model_file import read_model_file
from assessment.forecast.models import Model
from specs import InputError

# Each has a function `restore(card, arrays)`.
_PACKAGES = {"power": "series", "cpu": "series"} | {k: k for k in ("energy", "wait", "cores")}


def load_model(path: str | Path, content: bytes | None = None) -> Model:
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
