"""What results say of the devices that ran them: one core, several cores or a GPU."""

from dataclasses import dataclass

import numpy as np

from generator.batches import Outcomes
from generator.lengths.builds import NO_BUILD
from generator.stateful import Stateful
from specs.arrays import Batch, Bools, Floats, Ints

_PLAUSIBLE_SPEEDS = 1e6, 1e16
_UNMEASURED_SPEED = 1e9  # what a client reports until it has run its benchmark
# A host's benchmark may have changed since it was sent the job.
_ONE_CORE, _SEVERAL_CORES = np.log(1.4), 1.2
# Until it has results, BOINC takes a GPU for ten of its host's cores, beside up to one real core.
GPU_GUESS = 11
_FEWEST_RESULTS = 3  # with fewer, an absurd one cannot be told from the others
_PEAK_REACH = 100
_MEMORY, _PLAIN_MEMORY = 500, 50


@dataclass(frozen=True, eq=False)
class Timings(Batch):
    """How jobs ran. A result that names no device counts as run on one core."""

    builds: Ints
    hosts: Ints
    flops: Floats  # elapsed time x peak speed, or NaN
    peaks: Floats  # flops a second
    guesses: Floats  # the speed that a server without results would have assumed
    is_plain: Bools  # it had one core

    @classmethod
    def of(cls, outcomes: Outcomes, otherwise: Floats, reference_speed: float) -> "Timings":
        """`otherwise` has the flops of the results that name no device."""
        peaks, cores = outcomes.peak_speeds, outcomes.host_speeds
        unnamed = np.isnan(peaks) & (outcomes.builds == NO_BUILD)
        peaks = np.where(np.isnan(cores) & (peaks == _UNMEASURED_SPEED), reference_speed, peaks)
        low, high = _PLAUSIBLE_SPEEDS
        peaks = np.where((peaks > low) & (peaks < high), peaks, np.nan)
        cores = np.where((cores > low) & (cores < high), cores, reference_speed)
        elapsed = np.where(outcomes.elapsed > 0, outcomes.elapsed, np.nan)
        # The server caps a core's speed in plan classes, so several can add up to a fast one's.
        is_threaded = outcomes.cpu_time > _SEVERAL_CORES * elapsed
        is_plain = unnamed | ((np.abs(np.log(peaks / cores)) < _ONE_CORE) & ~is_threaded)
        flops = np.where(unnamed, otherwise, elapsed * peaks)
        with np.errstate(over="ignore"):
            rates = np.where(np.isnan(elapsed), cores, otherwise / elapsed)
        peaks = np.where(unnamed, rates.clip(1, high), peaks)
        guesses = np.where(is_plain | is_threaded, peaks, GPU_GUESS * cores)
        return cls(outcomes.builds, outcomes.hosts, flops, peaks, guesses, is_plain)


class Devices(Stateful):
    """A row for each build that has finished a job. Old results fade as new ones come."""

    saved = resized = ("ids", "_recent", "_recent_plain", "_counts", "_totals")

    def __init__(self) -> None:
        self.ids: Ints = np.empty(0, np.int64)
        self._recent = np.empty(0)  # its weight among the latest results
        self._recent_plain = np.empty(0)  # and among the latest that had one core
        self._counts = np.empty(0)
        self._totals = np.empty((0, 3))

    @property
    def peaks(self) -> Floats:
        """The typical peak speed of each build's hosts."""
        return np.exp(self._totals[:, 1] / self._counts)

    @property
    def guesses(self) -> Floats:
        """The typical speed that a server without results would assume for them."""
        return np.exp(self._totals[:, 2] / self._counts)

    @property
    def weights(self) -> Floats:
        """Each build's share of the latest results. One with very few counts only if all do."""
        is_enough = self._counts >= _FEWEST_RESULTS
        return np.where(is_enough | ~is_enough.any(), self._recent + 1e-12, 0)

    @property
    def plain_weights(self) -> Floats:
        """Zero for builds that mostly get more than a core, and for all while results are few."""
        is_plain = self._totals[:, 0] > self._counts / 2
        is_enough = is_plain.all() or self._counts[is_plain].sum() >= _FEWEST_RESULTS
        return np.where(is_plain & is_enough, self._recent_plain + 1e-12, 0)

    def is_too_fast(self, runs: Timings) -> Bools:
        """Whether each host's peak speed is absurd beside those of its build's other hosts."""
        is_own = runs.builds[:, None] == self.ids
        too_fast: Bools = (is_own & (runs.peaks[:, None] > _PEAK_REACH * self.peaks)).any(axis=1)
        return too_fast

    def learn(self, runs: Timings) -> None:
        if len(new := np.unique(runs.builds[(runs.builds != self.ids[:, None]).all(axis=0)])):
            self.ids = np.concatenate([self.ids, new])
            for name in self.saved[1:]:
                old = getattr(self, name)
                setattr(self, name, np.concatenate([old, np.zeros((len(new), *old.shape[1:]))]))
        order = np.argsort(self.ids)
        rows, size = order[np.searchsorted(self.ids[order], runs.builds)], len(self.ids)
        self._counts += np.bincount(rows, minlength=size)
        for column, facts in enumerate([runs.is_plain, np.log(runs.peaks), np.log(runs.guesses)]):
            self._totals[:, column] += np.bincount(rows, facts, size)
        self._recent = _faded(self._recent, rows, _MEMORY)
        self._recent_plain = _faded(self._recent_plain, rows[runs.is_plain], _PLAIN_MEMORY)


def near_median(logs: Floats, weights: Floats, factor: float) -> Floats:
    """The logarithms, each moved to within that factor of their weighted median."""
    order = np.argsort(logs)
    middle = logs[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    return np.clip(logs, middle - np.log(factor), middle + np.log(factor))


def _faded(weights: Floats, rows: Ints, memory: int) -> Floats:
    """Fades the weights, and adds new results. How those are batched makes no difference."""
    fading = np.exp(-np.arange(len(rows), -1, -1) / memory)
    faded: Floats = fading[0] * weights + np.bincount(rows, fading[1:], len(weights))
    return faded
