"""The model that `--model` names."""

from pathlib import Path
from typing import TypeVar

from assessment.forecast import load_model
from assessment.forecast.models import Model
from specs import InputError

_Model = TypeVar("_Model", bound=Model)


def load_saved(path: Path, kind: str, family: type[_Model]) -> _Model:
    model = load_model(path)
    if not isinstance(model, family) or model.card.kind != kind:
        raise InputError(f"{path} is a model of {model.card.kind}, not of {kind}")
    return model
