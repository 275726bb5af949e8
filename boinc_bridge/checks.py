"""Keeping a check from the users who have run its job already."""

import time
from collections.abc import Collection, Iterable, Mapping

from boinc_bridge.database import BoincDatabase, WorkUnit
from boinc_bridge.options import jobs_in

# A check is kept from some users only so long, since the others may have left.
_BAR_SECONDS = 3600


class CheckBars:
    """Bars users from a check's work unit for an hour, with rows in BOINC's table of results.

    The scheduler heeds those only under <one_result_per_user_per_wu>.
    """

    def __init__(self, database: BoincDatabase, app: int) -> None:
        self._database, self._app = database, app
        self._until: dict[int, float] = {}  # by unit

    def add(
        self, units: Iterable[WorkUnit], avoided: Mapping[int, Collection[int]], users: set[int]
    ) -> None:
        """Bars each check's `avoided` users, unless none of `users` would be left to run it."""
        own = ((unit, avoided.get(jobs_in(unit.name)[0], ())) for unit in units)
        bars = [(unit, user) for unit, theirs in own if users - {*theirs} for user in theirs]
        self._database.bar(self._app, bars)
        self.resume(unit for unit, _ in bars)

    def resume(self, units: Iterable[WorkUnit]) -> None:
        """Starts the hour after which any bars on these units are lifted."""
        self._until |= {unit.id: time.time() + _BAR_SECONDS for unit in units}

    def forget(self, unit: WorkUnit) -> None:
        self._until.pop(unit.id, None)

    def lift_expired(self) -> None:
        expired = {unit for unit, end in self._until.items() if end < time.time()}
        self._database.lift_bars(expired)
        self._until = {unit: end for unit, end in self._until.items() if unit not in expired}
