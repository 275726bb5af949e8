"""A trained model on disk: a card in JSON and plain arrays. Reading one runs no code from it."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specs import InputError
from specs.files import read_bytes

FORMAT = 1
_MOST_BYTES = 2**30

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Card:
    kind: str  # power, cpu, energy, wait or cores
    method: str  # such as ridge, lstm or forest
    target: str
    inputs: list[str]
    units: dict[str, str]  # by column, where they are known
    validation: dict[str, float]  # its errors, on rows that it was not fitted to
    settings: dict[str, Any] = field(default_factory=dict)  # whatever else its kind needs


def prefixed(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """A part's arrays, named so that they can share a file with those of other parts."""
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `prefixed`."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def write_model_file(path: Path, card: Card, arrays: Arrays) -> None:
    """A daemon that reads the file meanwhile finds the old model or the new one."""
    header = json.dumps({"format": FORMAT, **asdict(card)})
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, card=np.array(header), **arrays)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def read_model_file(path: Path, content: bytes | None = None) -> tuple[Card, Arrays]:
    """`content` stands in for the file's."""
    content = read_bytes(path) if content is None else content
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"{path} unpacks to over 1 GB, which no model of ours does")
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(str(arrays.pop("card")))
        if header.pop("format") > FORMAT:
            raise InputError(f"{path} was written by a newer kotree; upgrade this one")
        card = Card(**header)
        texts = [card.kind, card.method, card.target, *card.inputs, *card.units.values()]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("its card has names that are not text")
        return card, arrays
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not a model file of kotree's, or it is damaged") from error
