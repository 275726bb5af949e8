"""The array types that cross package borders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Batch:
    """A dataclass whose fields are arrays with one row an item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)(**{name: array[rows] for name, array in vars(self).items()})
        # `take` is several times faster than indexing, above all with a mask.
        places = np.arange(len(self))[rows]
        return type(self)(**{name: array.take(places, 0) for name, array in vars(self).items()})

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Joins batches end to end.

        Args:
            batches: One or more batches of this class.

        Returns:
            A new batch with all their rows, in the order given.
        """
        names = vars(batches[0])
        return cls(**{n: np.concatenate([getattr(batch, n) for batch in batches]) for n in names})
