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
from specs.arrays import Floats
from specs.files import read_bytes, replacing

FORMAT = 2  # which has methods that 1 lacks, and reads the same otherwise
_MOST_BYTES = 2**30

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Card:
    """What a trained model predicts, from which inputs, and how well. It is a model's `card`.

    Attributes:
        kind: One of `power`, `cpu`, `energy`, `wait` and `cores`.
        method: How it was learned, such as `ridge`, `lstm` or `forest`.
        target: The column that it predicts.
        inputs: The columns that it takes, in order.
        units: The unit of each column whose unit is known.
        validation: Its scores on rows that it was not fitted to, by name. Each kind of model has
            its own measures.

    Examples:
        >>> import subprocess, sys
        >>> import numpy as np
        >>> from assessment.forecast import load_model
        >>> rows = [(60 * minute, 200 + minute % 7) for minute in range(300)]
        >>> np.savetxt("log.csv", rows, fmt="%d", header="time watts", comments="")
        >>> train = "-m kotree_cli forecast train power log.csv --method ridge"
        >>> _ = subprocess.run([sys.executable, *train.split()], check=True, capture_output=True)
        >>> card = load_model("power.model").card
        >>> card.method, card.target, card.inputs, card.units
        ('ridge', 'watts', ['watts'], {'watts': 'W'})
        >>> card.validation["rmse"] < 0.1
        True
    """

    kind: str
    method: str
    target: str
    inputs: list[str]
    units: dict[str, str]
    validation: dict[str, float]
    settings: dict[str, Any] = field(default_factory=dict)  # whatever else its kind needs


def prefixed(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """A part's arrays, named so that they can share a file with those of other parts."""
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `prefixed`."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def matrix(arrays: Arrays, name: str, rows: int | None, columns: int) -> Floats:
    """Raises ValueError unless the array is numbers of that shape. None is any number of rows."""
    found = np.asarray(arrays[name], dtype=np.float64)
    if found.shape != (rows or len(found), columns) or not len(found):
        raise ValueError(f"its {name} have the wrong shape")
    if not (np.abs(found) < 1e30).all():
        raise ValueError(f"its {name} are not all numbers")
    return found


def write_model_file(path: Path, card: Card, arrays: Arrays) -> None:
    """A daemon that reads the file meanwhile finds the old model or the new one."""
    header = json.dumps({"format": FORMAT, **asdict(card)})
    try:
        with replacing(path) as file:
            np.savez_compressed(file, allow_pickle=False, card=np.array(header), **arrays)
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
