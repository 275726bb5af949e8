"""Saving a model as named plain arrays, so that snapshots need no pickle."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kotree import KOTree

Arrays = Mapping[str, NDArray[Any]]


class Stateful:
    """Saves what `saved` names: arrays, numbers, trees, stateful parts, or lists of those parts."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name, part in self._parts():
            if isinstance(part, Stateful | KOTree):
                arrays |= {f"{name}.{key}": array for key, array in part.state().items()}
            else:
                arrays[name] = np.asarray(part)
        return arrays

    def restore(self, state: Arrays) -> None:
        for name, part in self._parts():
            if isinstance(part, Stateful | KOTree):
                part.restore(_Section(state, f"{name}."))
            elif isinstance(part, np.ndarray):
                setattr(self, name, state[name].copy())
            else:
                setattr(self, name, state[name].item())

    def _parts(self) -> Iterator[tuple[str, object]]:
        for name in self.saved:
            part = getattr(self, name)
            if isinstance(part, list):
                yield from ((f"{name}.{index}", item) for index, item in enumerate(part))
            else:
                yield name, part


class _Section(Arrays):
    """The arrays under one prefix. Lazy, so that a large file is read an array at a time."""

    def __init__(self, arrays: Arrays, prefix: str) -> None:
        self._arrays, self._prefix = arrays, prefix

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[self._prefix + name]

    def __iter__(self) -> Iterator[str]:
        prefix = self._prefix
        return (name.removeprefix(prefix) for name in self._arrays if name.startswith(prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)
