"""Fitting estimates and bounds to the speeds that a BOINC server believes its hosts to have.

For each build the server keeps the mean of elapsed time x peak speed / estimate, and takes a host
to be as fast as its peak speed over that ratio. It changes its mind slowly, and credit suffers
while it does, so our estimates are scaled to leave each ratio where it is.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np

from generator.fleet import Build
from generator.lengths.devices import GPU_GUESS, near_median
from generator.lengths.sizing import BuildSpeed, LearnedLength
from generator.model.model import Model
from generator.store import history
from generator.store.history import History, Rating
from generator.store.writer import Store

# Above so many results the server goes by a host's own record, and by a build's.
_HOST_RESULTS, _BUILD_RESULTS = 10, 100
# Hosts' records lag behind their build's, and some clients keep the first speed that they got.
_RESULTS_TO_FORGET_HALF = 1000
# The margin of a bound can spare this factor.
_TOLERATED_SHORTFALL = 2
_RESULTS_PER_SAVE, _FRESH_RESULTS, _FRESH_SHARE = 200, 1000, 0.05
_MOST_SCALE, _MOST_WIDENING, _BUILD_REACH = 1e4, 1000, 3
_log = logging.getLogger(__name__)


class Ratings:
    """Works out the scale of our estimates from the server's ratio for each build.

    Each build gets an aim, which is the ratio that it is to keep. An aim is set only once, since
    our estimates move the server's ratio, and following that ratio would be a feedback loop.

    Attributes:
        scale: What the estimates and bounds that the server gets are multiplied by.
        widening: What bounds are multiplied by besides, so that no build's limits are short.
    """

    def __init__(self, model: Model, store: Store) -> None:
        self._model, self._store = model, store
        self._saved = history.read(store) if store else History(None, [])
        self._ratings = {rating.build: rating for rating in self._saved.ratings}
        self._builds: list[Build] = []
        self._sizer = model.best_sizer
        self._is_new = self._saved.scale is None
        self.scale, self.widening = self._saved.scale or 1.0, 1.0

    def watch(self, builds: Sequence[Build]) -> None:
        # A replay gives the model another sizer, as does the end of its first results.
        if list(builds) != self._builds or self._sizer is not self._model.best_sizer:
            self._builds, self._sizer = list(builds), self._model.best_sizer
            self.update()

    def update(self) -> None:
        """Follows what the study has learned."""
        sizer = self._model.best_sizer
        if not self._builds or not isinstance(sizer, LearnedLength):
            return
        speeds = sizer.builds()
        # A new aim is to fit the present scale, which the results may just have moved.
        self._set_scale(speeds)
        self._ratings = {each.id: self._rate(each, speeds.get(each.id)) for each in self._builds}
        self._set_scale(speeds)
        if self._is_new and not 0.5 < self.scale < 2:
            _log.info("estimates are multiplied by %.3g, to match the app's past", self.scale)
        self._is_new = False
        # A build that is yet to come will be taken at its peak speed, also for jobs made by now.
        shortfalls = [self._shortfall(each, speeds.get(each.id)) for each in self._builds]
        needed = max(1 / self.scale, *shortfalls) / _TOLERATED_SHORTFALL
        self.widening = min(max(needed, 1), _MOST_WIDENING)
        self._save_if_due()

    def _rate(self, build: Build, speed: BuildSpeed | None) -> Rating:
        old = self._ratings.get(build.id)
        aim, lowest = (old.aim, old.lowest) if old else (None, None)
        if old and lowest:
            halvings = max(build.results - old.results, 0) / _RESULTS_TO_FORGET_HALF
            lowest *= 2 ** min(halvings, 100)
        if speed and (old or build).results <= _BUILD_RESULTS:
            # The scheduler's copy of the ratios is up to ten minutes old, so its guess lingers.
            lowest = min(lowest or math.inf, speed.guessed_factor)
        if build.results > _HOST_RESULTS and 0 < build.ratio < math.inf:
            lowest = min(lowest or math.inf, build.ratio)
            if aim is None and build.results > _BUILD_RESULTS:
                aim = self._aim_of_another_study(build) or self._own_aim(build, speed, old)
        return Rating(build.id, build.version, build.results, aim, lowest)

    def _aim_of_another_study(self, build: Build) -> float | None:
        """Another study's recent aim for this build, since studies of one app must share one."""
        fresh = max(_FRESH_RESULTS, _FRESH_SHARE * build.results)
        for other in history.of_other_studies(self._store) if self._store else ():
            is_same = (other.build, other.version) == (build.id, build.version)
            if other.aim and is_same and abs(build.results - other.results) <= fresh:
                return other.aim
        return None

    def _own_aim(self, build: Build, speed: BuildSpeed | None, old: Rating | None) -> float | None:
        """The server's ratio if other work has set it. Our own first guess must not set it."""
        copies = self._model.jobs.next_id * self._model.spec.quorum
        if old is None or build.results > 2 * copies:
            return build.ratio
        if build.is_plain and not self._current_builds():
            # Lengths are a plain core's, though after a new version they may not have got there.
            return 1 / self.scale
        return speed.factor / self.scale if speed else None

    def _set_scale(self, speeds: dict[int, BuildSpeed]) -> None:
        """From the builds that the study has results of, or else from what their ratios suggest."""
        aims = self._aims()
        if learned := [build for build in self._current_builds() if build.id in speeds]:
            scales = [speeds[build.id].factor / aims[build] for build in learned]
            weights = [speeds[build.id].weight + 1e-9 for build in learned]
        elif aims and self._is_new:
            known = [build for build in aims if build.is_plain] or list(aims)
            # A GPU's ratio above 1 may only mean that the program runs below its peak speed.
            scales = [1 / (aims[b] if b.is_plain else min(aims[b], 1)) for b in known]
            weights = [build.results for build in known]
        else:
            return
        logs = near_median(np.log(scales), np.array(weights, dtype=float), _BUILD_REACH)
        scale = math.exp(np.average(logs, weights=weights))
        self.scale = min(max(scale, 1 / _MOST_SCALE), _MOST_SCALE)

    def _aims(self) -> dict[Build, float]:
        ratings = {build: self._ratings.get(build.id) for build in self._builds}
        return {build: rating.aim for build, rating in ratings.items() if rating and rating.aim}

    def _current_builds(self) -> list[Build]:
        """The builds that have an aim, and no later version of their kind.

        The server rates a new version afresh, so estimates are free to follow its speed.
        """
        newest = {b.is_plain: b.version for b in sorted(self._builds, key=lambda b: b.version)}
        return [build for build in self._aims() if build.version == newest[build.is_plain]]

    def _shortfall(self, build: Build, speed: BuildSpeed | None) -> float:
        """How many times too fast the server may take this build's hosts to be."""
        rating = self._ratings[build.id]
        # Until it reports, a build is taken to be as fast as one core, or as its aim says.
        ratio = speed.factor / self.scale if speed else rating.aim or 1 / self.scale
        shortfall = ratio / rating.lowest if rating.lowest else 1
        if speed or build.results > _BUILD_RESULTS:
            return shortfall
        # Bounds that rest on a guess are wide enough for any GPU.
        may_be_short = not build.is_plain and self._model.best_sizer.evidence
        return max(shortfall, ratio * (GPU_GUESS if may_be_short else 1))

    def _save_if_due(self) -> None:
        saved = {rating.build: rating for rating in self._saved.ratings}
        is_due = not 0.95 < self.scale / (self._saved.scale or math.inf) < 1.05
        for build, rating in self._ratings.items():
            old = saved.get(build)
            is_due |= (
                old is None
                or rating.aim != old.aim
                or rating.results >= old.results + _RESULTS_PER_SAVE
                or (rating.lowest or math.inf) < 0.8 * (old.lowest or math.inf)
            )
        if is_due and self._store:
            self._saved = History(self.scale, list(self._ratings.values()))
            history.write(self._store, self._saved)
