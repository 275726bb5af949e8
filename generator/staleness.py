"""Finding the jobs that were chosen so long ago that the search has moved on."""

from collections import deque

import numpy as np

from generator.engine import StudyEngine
from specs.arrays import Ints

_STALE_SECONDS, _CHECK_SECONDS = 24 * 3600, 3600


class Staleness:
    """A job is stale after a day, if results have come that a new one could draw on."""

    def __init__(self, study: StudyEngine) -> None:
        self._study = study
        self._marks: deque[tuple[float, int, int]] = deque()  # time, next id, results
        self._checked = 0  # ids below this were named before

    def newly_stale(self, now: float) -> Ints:
        study, marks = self._study, self._marks
        if not marks or now >= marks[-1][0] + _CHECK_SECONDS:
            marks.append((now, study.next_id, study.results))
        first = self._checked
        while marks[0][0] <= now - _STALE_SECONDS and marks[0][2] < study.results:
            self._checked = marks.popleft()[1]
        if self._checked == first:
            return np.empty(0, np.int64)
        ids = study.newest_open(study.open_jobs)
        return ids[(ids >= first) & (ids < self._checked)]
