"""The guards together: how many jobs may go out now, and why not more."""

import logging
import math

from assessment import Records
from generator.batches import Outcomes, State
from generator.engine import StudyEngine
from generator.guards.breaker import Breaker
from generator.guards.canary import Canaries
from generator.guards.caps import DAY, Allowance
from generator.guards.throttle import Throttle
from generator.guards.version import SETTLING_RESULTS, Version
from generator.plan import Plan
from generator.store import controls
from generator.store.controls import Controls
from generator.store.ledger import Ledger

# During an alarm a few jobs still go out, so that its end can be seen.
_PROBES, _PROBE_SECONDS = 20, 3600
_log = logging.getLogger(__name__)


class Guards:
    def __init__(self, study: StudyEngine, plan: Plan) -> None:
        self._study, self._plan = study, plan
        self._ledger: Ledger | None = None
        self._allowance = Allowance(plan.caps)
        self._breaker = Breaker(study.spec)
        self._throttle = Throttle()
        self.canaries = Canaries(plan.canary or math.inf)
        self.version = Version()
        self.paused_by_hand = False
        self._probes, self._probes_since = 0, -math.inf

    @property
    def alarm(self) -> str | None:
        return self._breaker.alarm

    @property
    def paused(self) -> bool:
        return self.paused_by_hand or self.alarm is not None

    def resume(self, ledger: Ledger, fleet: str, in_flight: int, held: int, now: float) -> None:
        self._ledger, plan = ledger, self._plan
        stored = controls.read(ledger)
        if daily := plan.caps.daily:
            self._allowance = Allowance(plan.caps, ledger.batches_since(fleet, now - DAY, daily))
        if plan.auto_pause and stored.alarm:
            _log.warning("still paused, since %s", stored.alarm)
            self._breaker.alarm = stored.alarm
            made = ledger.batches_since(fleet, now - _PROBE_SECONDS, _PROBES)
            self._probes, self._probes_since = _PROBES - sum(count for _, count in made), now
        elif stored.alarm:
            controls.write(ledger, alarm=None)
        self.version = Version(stored.app_version, stored.version_first_job)
        if self.version.first_job:
            self.version.results = ledger.succeeded_from(self.version.first_job, SETTLING_RESULTS)
        if plan.canary:
            proven = held or ledger.count(fleet, state=State.SUCCEEDED)
            self.canaries.left = math.inf if proven else max(plan.canary - in_flight, 0)

    def obey(self, orders: Controls) -> None:
        """Follows `kotree pause` and `kotree resume`."""
        was_paused = self.paused
        if self.alarm and not orders.alarm:
            self._breaker.reset(self._study.next_id)
        if orders.paused and not self.paused_by_hand:
            _log.info("paused by hand; results are still collected")
        self.paused_by_hand = orders.paused
        if was_paused and not self.paused:
            _log.info("resumed by hand")

    def watch_outcomes(self, outcomes: Outcomes) -> None:
        self.canaries.watch(outcomes)
        self.version.watch(outcomes)
        if self._plan.auto_pause:
            before = self.alarm
            self._breaker.watch_outcomes(outcomes)
            self._announce(before)

    def watch_traffic(self, records: Records, now: float) -> None:
        if self._plan.auto_pause:
            before = self.alarm
            self._breaker.watch_traffic(records, now)
            self._announce(before)

    def watch_version(self, name: str | None) -> bool:
        """Says whether the program has a new version."""
        if name is None or name == self.version.name:
            return False
        is_new = self.version.name is not None
        self.version = Version(name, self._study.next_id if is_new else 0)
        if self._ledger:
            controls.write(self._ledger, app_version=name, version_first_job=self.version.first_job)
        if is_new:
            _log.info("the app has a new version, so time limits are wider for a while")
        return is_new

    def allowance(self, unsent: int, in_flight: int, now: float) -> float:
        if self.paused_by_hand:
            return 0
        if not self.alarm:
            self._probes, self._probes_since = 0, now
        elif abs(now - self._probes_since) >= _PROBE_SECONDS:
            self._probes, self._probes_since = _PROBES, now
        probes = self._probes if self.alarm else math.inf
        under_cap = self._throttle.room(self._study.forecasts.load(), unsent, in_flight, now)
        left = self._allowance.left(unsent, in_flight, now)
        return min(left, under_cap, self.canaries.left, probes)

    def spend(self, count: int, now: float) -> None:
        self._allowance.spend(count, now)
        self.canaries.left -= count
        self._probes = max(self._probes - count, 0)

    def _announce(self, before: str | None) -> None:
        if self.alarm == before:
            return
        if self._ledger:
            controls.write(self._ledger, alarm=self.alarm)
        if self.alarm:
            _log.error("paused, since %s", self.alarm)
        else:
            _log.info("jobs succeed again, so sending resumes")
