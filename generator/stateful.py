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
    resized: ClassVar[tuple[str, ...]] = ()  # the arrays among those whose length changes

    def state(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name, part in self._parts():
            if isinstance(part, Stateful | KOTree):
                arrays |= {f"{name}.{key}": array for key, array in part.state().items()}
            else:
                arrays[name] = np.asarray(part)
        return arrays

    def restore(self, state: Arrays) -> None:
        """Raises `ValueError` if an array does not fit, and then it is no longer fit for use."""
        for name, part in self._parts():
            if isinstance(part, Stateful | KOTree):
                part.restore(_Section(state, f"{name}."))
                continue
            array, wanted = state[name], np.shape(part)  # type: ignore[call-overload]
            if name in self.resized:
                # Its first axis may have any length, and so may one that starts empty.
                sizes = zip((0, *wanted[1:]), (*array.shape, *wanted), strict=False)
                wanted = tuple(size or found for size, found in sizes)
            if array.shape != wanted:
                raise ValueError(f"{name} has the shape {array.shape}, and should have {wanted}")
            setattr(self, name, array.copy() if isinstance(part, np.ndarray) else array.item())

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
