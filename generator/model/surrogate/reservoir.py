"""A bounded sample of a study's results, which is the same in whatever batches they come."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generator.stateful import Arrays, Stateful
from specs.arrays import Batch, Bools, Floats, Ints
from specs.space import Space

_AT_RANDOM, _MOST_CELLS, _LEADING = 6000, 4096, 32
# Job n is considered with the chance `_CONSIDERED / n`, so upkeep fades as a study grows.
_CONSIDERED = 30_000
_KEY_BITS = 48
# Optima often lie in the middle of a range, where a crowd would fill a cell on every side.
_CELL_SHIFT = 0.1234567


@dataclass(frozen=True, eq=False)
class Observations(Batch):
    """Successes and failures, as they were measured."""

    ids: Ints
    params: Floats
    cases: Ints
    values: Floats  # the goal's columns; for a failure, NaN or the penalty
    failed: Bools
    losses: Floats  # infinite where they cannot be compared


class Reservoir(Stateful):
    """Keeps the first result in each cell of a grid, a random sample, and the few best results.

    The cells cover all the places that results fell in, and grow larger to stay few. The random
    sample is dense where the search was. Each rule picks by a result's id, place and loss alone,
    so picking among those kept and some new ones is the same as picking among all.
    """

    saved = ("_depth", "_bar")

    def __init__(self, space: Space, columns: int) -> None:
        self._space, self._depth = space, _KEY_BITS
        self._bar = np.inf  # a higher loss is not among the best
        whole, real = np.empty(0, np.int64), np.empty(0)
        params, values = np.empty((0, len(space))), np.empty((0, columns))
        self._kept = Observations(whole, params, whole, values, real > 0, real)
        self._waiting: list[Observations] = []
        self._waiting_rows = 0

    def add(self, results: Observations) -> None:
        """A job's later result replaces its earlier one."""
        if results.ids.max() > _CONSIDERED:
            is_leading = (results.losses <= self._bar) & (results.losses < np.inf)
            results = results[is_leading | _is_considered(results.ids)]
        if len(results):
            self._waiting.append(results)
            self._waiting_rows += len(results)
        if self._waiting_rows > _AT_RANDOM:
            self._thin()

    def sample(self) -> Observations:
        """In order of id."""
        if self._waiting:
            self._thin()
        return self._kept

    def state(self) -> dict[str, NDArray[Any]]:
        return vars(self.sample()) | super().state()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        arrays = {name: state[name] for name in vars(self._kept)}
        for name, array in arrays.items():
            wanted = (arrays["ids"].size, *getattr(self._kept, name).shape[1:])
            if array.shape != wanted:
                raise ValueError(f"{name} has the shape {array.shape}, and should have {wanted}")
        self._kept = Observations(**arrays)
        self._waiting, self._waiting_rows = [], 0

    def _thin(self) -> None:
        rows = Observations.join([self._kept, *self._waiting])
        latest = len(rows) - 1 - np.unique(rows.ids[::-1], return_index=True)[1]
        ids, losses = rows.ids[latest], rows.losses[latest]
        considered = np.flatnonzero(_is_considered(ids))
        kept = np.zeros(len(ids), dtype=bool)
        kept[considered[self._first_in_cells(rows.params[latest[considered]])]] = True
        kept[considered[np.argsort(_lots(ids[considered]))[:_AT_RANDOM]]] = True
        leading = np.argsort(losses, kind="stable")[:_LEADING]
        kept[leading[losses[leading] < np.inf]] = True
        self._bar = float(losses[leading[-1]]) if len(leading) == _LEADING else np.inf
        self._kept, self._waiting, self._waiting_rows = rows[latest[kept]], [], 0

    def _first_in_cells(self, params: Floats) -> Ints:
        keys = _cell_keys(self._space.to_unit(params), self._depth)
        in_order = np.sort(keys)
        while np.count_nonzero(np.diff(in_order)) >= _MOST_CELLS:
            keys, in_order, self._depth = keys >> 1, in_order >> 1, self._depth - 1
        return np.unique(keys, return_index=True)[1]


def _lots(ids: Ints) -> Floats:
    """For each id, a number from 0 to 1 that looks random: the SplitMix64 hash."""
    bits = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits / 2.0**64)


def _is_considered(ids: Ints) -> Bools:
    return _lots(ids) * ids <= _CONSIDERED


def _cell_keys(unit: Floats, depth: int) -> Ints:
    """Each point's cell after so many halvings, of one parameter after another."""
    places = ((unit.T + _CELL_SHIFT) % 1 * 2**_KEY_BITS).astype(np.int64, order="C")
    keys = np.zeros(len(unit), np.int64)
    for halving in range(depth):
        turn, parameter = divmod(halving, len(places))
        keys = keys << 1 | places[parameter] >> (_KEY_BITS - 1 - turn) & 1
    return keys
