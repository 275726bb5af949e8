"""What keeps a study from harming its project: how many jobs may go out now, and why not more."""

import logging
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from assessment import Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import Fleet, VolunteerFleet
from generator.loop.breaker import Breaker
from generator.loop.plan import Caps, Plan
from generator.loop.ratings import Ratings
from generator.loop.throttle import Throttle
from generator.model.model import Model
from generator.store import controls
from generator.store.controls import Controls
from generator.store.writer import Store, StudyWriter

# During an alarm a few jobs still go out, so that its end can be seen.
_PROBES, _PROBE_SECONDS = 20, 3600
DAY = 86400
# A new version may be far slower than the last, by whose lengths its first jobs are sized.
_WIDENING = 10
SETTLING_RESULTS = 1000
_log = logging.getLogger(__name__)


class Guards:
    """Pauses, caps, canaries, the breaker and the throttle, which together allow so many jobs."""

    def __init__(self, model: Model, plan: Plan, store: Store, fleet: Fleet) -> None:
        self._model, self._plan, self._store = model, plan, store
        self._volunteers = fleet if isinstance(fleet, VolunteerFleet) else None
        self._ratings = Ratings(model, store)
        self._allowance = Allowance(plan.caps)
        self._breaker = Breaker(model.spec)
        self._throttle = Throttle()
        self.canaries_left = plan.canary or math.inf  # jobs that may go before one has worked
        self.version = Version()
        self.paused_by_hand = False
        self._probes, self._probes_since = 0, -math.inf

    @property
    def alarm(self) -> str | None:
        return self._breaker.alarm

    @property
    def paused(self) -> bool:
        return self.paused_by_hand or self.alarm is not None

    def resume(self, store: StudyWriter, fleet: str, in_flight: int, held: int, now: float) -> None:
        plan, stored = self._plan, controls.read(store)
        if daily := plan.caps.daily:
            self._allowance = Allowance(plan.caps, store.batches_since(fleet, now - DAY, daily))
        if plan.auto_pause and stored.alarm:
            _log.warning("still paused, since %s", stored.alarm)
            self._breaker.alarm = stored.alarm
            made = store.batches_since(fleet, now - _PROBE_SECONDS, _PROBES)
            self._probes, self._probes_since = _PROBES - sum(count for _, count in made), now
        elif stored.alarm:
            store.set_controls(alarm=None)
        self.version = Version(stored.app_version, stored.version_first_job)
        if self.version.first_job:
            self.version.results = store.succeeded_from(self.version.first_job, SETTLING_RESULTS)
        if plan.canary:
            proven = held or store.count(fleet, State.SUCCEEDED)
            self.canaries_left = math.inf if proven else max(plan.canary - in_flight, 0)

    def obey(self, orders: Controls) -> None:
        """Follows `kotree pause` and `kotree resume`."""
        was_paused = self.paused
        if self.alarm and not orders.alarm:
            self._breaker.reset(self._model.jobs.next_id)
        if orders.paused and not self.paused_by_hand:
            _log.info("paused by hand; results are still collected")
        self.paused_by_hand = orders.paused
        if was_paused and not self.paused:
            _log.info("resumed by hand")

    def watch_outcomes(self, outcomes: Outcomes) -> None:
        if self.canaries_left < math.inf and State.SUCCEEDED in outcomes.states:
            _log.info("a canary gave a readable result; sending at full rate")
            self.canaries_left = math.inf
        self.version.watch(outcomes)
        if self._volunteers and len(outcomes):
            # The results may have moved the lengths, and the next jobs' scale must move with them.
            self._ratings.update()
            self._volunteers.scale = self._ratings.scale
        if self._plan.auto_pause:
            before = self.alarm
            self._breaker.watch_outcomes(outcomes)
            self._announce(before)

    def watch_traffic(self, records: Records, now: float) -> None:
        if self._plan.auto_pause:
            before = self.alarm
            replicates = bool(self._volunteers and self._volunteers.replicates)
            self._breaker.watch_traffic(records, now, replicates=replicates)
            self._announce(before)

    def watch_version(self, name: str | None) -> bool:
        """Reads how the server rates the program's builds. Says whether it has a new version."""
        if self._volunteers:
            self._ratings.watch(self._volunteers.builds())
            self._volunteers.scale = self._ratings.scale
        if name is None or name == self.version.name:
            return False
        if self._volunteers and (self.version.name or "").isdecimal() and "." in name:
            # Earlier releases named a version by the id of its newest build.
            self.version.name = name
            self._store.set_controls(app_version=name)
            return False
        is_new = self.version.name is not None
        self.version = Version(name, self._model.jobs.next_id if is_new else 0)
        self._store.set_version(name, self.version.first_job)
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
        under_cap = self._throttle.room(self._model.forecasts.load(), unsent, in_flight, now)
        left = self._allowance.left(unsent, in_flight, now)
        return min(left, under_cap, self.canaries_left, probes)

    def widened(self, jobs: Jobs) -> Jobs:
        """New jobs, with bounds that allow for the server's doubt about hosts' speeds."""
        if self._model.spec.time_limit:
            return jobs
        widening = max(self.version.widening, self._ratings.widening)
        return replace(jobs, bound_flops=jobs.bound_flops * widening)

    def spend(self, count: int, now: float) -> None:
        self._allowance.spend(count, now)
        self.canaries_left -= count
        self._probes = max(self._probes - count, 0)

    def _announce(self, before: str | None) -> None:
        if self.alarm == before:
            return
        self._store.set_controls(alarm=self.alarm)
        if self.alarm:
            _log.error("paused, since %s", self.alarm)
        else:
            _log.info("jobs succeed again, so sending resumes")


class Allowance:
    """What is left of the caps."""

    def __init__(self, caps: Caps, made: Iterable[tuple[float, int]] = ()) -> None:
        """`made` has the time and the size of recent batches, oldest first."""
        self._caps = caps
        self._batches = deque(made)
        self._today = sum(count for _, count in self._batches)

    def spend(self, count: int, now: float) -> None:
        if self._caps.daily:
            self._batches.append((now, count))
            self._today += count

    def left(self, unsent: int, in_flight: int, now: float) -> float:
        caps, batches = self._caps, self._batches
        if batches and batches[-1][0] > now:
            # The clock was set back. Jobs from its future would count for more than a day.
            batches = self._batches = deque((min(time, now), count) for time, count in batches)
        while batches and batches[0][0] <= now - DAY:
            self._today -= batches.popleft()[1]
        limits = caps.unsent, caps.in_flight, caps.daily, caps.per_tick
        used = zip(limits, (unsent, in_flight, self._today, 0), strict=True)
        return min((max(cap - count, 0) for cap, count in used if cap), default=math.inf)


@dataclass
class Version:
    """The program's version. Time limits are wider for a while after a new one."""

    name: str | None = None
    first_job: int = 0  # the first that was made after it came out; 0 for the study's first
    results: int = 0  # of such jobs

    @property
    def widening(self) -> float:
        """What the jobs' bounds are multiplied by. A new study's are wide already."""
        unsettled = max(1 - self.results / SETTLING_RESULTS, 0) if self.first_job else 0
        return float(_WIDENING**unsettled)

    def watch(self, outcomes: Outcomes) -> None:
        if self.widening > 1:
            new = (outcomes.ids >= self.first_job) & (outcomes.states == State.SUCCEEDED)
            self.results += int(np.count_nonzero(new))
