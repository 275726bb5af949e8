"""The model that `--model` names, and the one that `--out` does."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from assessment.forecast import load_model
from assessment.forecast.models import Model
from kotree_cli.output_files import writing_bytes
from specs import InputError

_Model = TypeVar("_Model", bound=Model)


def load_saved(path: Path, kind: str, family: type[_Model]) -> _Model:
    model = load_model(path)
    if not isinstance(model, family) or model.card.kind != kind:
        raise InputError(f"{path} is a model of {model.card.kind}, not of {kind}")
    return model


def save(write: Callable[[Path], None], path: Path) -> None:
    """By way of a copy, since a model's own `save` would replace a device or a link."""
    with TemporaryDirectory(prefix="kotree-") as folder, writing_bytes(path) as file:
        write(copy := Path(folder, "model"))
        file.write(copy.read_bytes())
