"""Noticing that jobs are being wasted, and noticing when that is over."""

from collections import Counter

import numpy as np

from assessment import Records
from generator.batches import NO_HOST, Outcomes, State
from specs import Spec
from specs.arrays import Bools

_HOUR = 3600
_RECENT, _FEWEST_TO_TRIP, _FEWEST_TO_RECOVER = 200, 50, 20
_PRIOR_OUTCOMES, _MEMORY = 50, 5000
_RECOVERED = 0.75
_SILENT_SECONDS, _SILENT_JOB_LENGTHS, _FEWEST_SENT = 6 * _HOUR, 10, 10
_UNVALIDATED_SECONDS, _FEWEST_RETURNED = _HOUR, 20


class _Spike:
    """Compares the share of bad outcomes among recent ones with the usual share.

    The `limit` is `rise` of the way from the usual share to 1. The usual share starts at `prior`,
    which is high: some studies crash in much of their space, and crashes come back first.
    """

    def __init__(self, prior: float, rise: float) -> None:
        self._rise = rise
        self._older, self._older_bad = float(_PRIOR_OUTCOMES), prior * _PRIOR_OUTCOMES
        self.recent = np.empty(0, dtype=bool)

    @property
    def limit(self) -> float:
        usual = self._older_bad / self._older
        return usual + self._rise * (1 - usual)

    @property
    def has_passed(self) -> bool:
        return bool(self.recent[-_FEWEST_TO_RECOVER:].mean() <= _RECOVERED * self.limit)

    def add(self, bad: Bools) -> None:
        joined = np.concatenate([self.recent, bad])
        old, self.recent = np.split(joined, [max(len(joined) - max(_RECENT, len(bad)), 0)])
        if len(old) and old.mean() <= self.limit:
            kept = np.exp(-len(old) / _MEMORY)
            self._older = kept * self._older + len(old)
            self._older_bad = kept * self._older_bad + int(old.sum())


class _HostErrors:
    """Jobs that hosts took and could not run, as when a download fails."""

    def __init__(self) -> None:
        self._spike = _Spike(0.5, 0.5)
        self.clear()

    def clear(self) -> None:
        self._spike.recent = np.empty(0, dtype=bool)
        self._hosts, self._reasons = np.empty(0, np.int64), np.empty(0, dtype=object)

    @property
    def have_passed(self) -> bool:
        return self._spike.has_passed or not self._on_most_hosts(_FEWEST_TO_RECOVER)

    def add(self, outcomes: Outcomes) -> None:
        self._spike.add(outcomes.states == State.ABANDONED)
        kept = slice(-len(self._spike.recent), None)
        self._hosts = np.concatenate([self._hosts, outcomes.hosts])[kept]
        self._reasons = np.concatenate([self._reasons, outcomes.reasons])[kept]

    def alarm(self) -> str | None:
        bad = self._spike.recent
        is_flood = len(bad) >= _FEWEST_TO_TRIP and bad.mean() > self._spike.limit
        if not is_flood or not self._on_most_hosts(len(bad)):
            return None
        ((reason, _),) = Counter(self._reasons[bad].tolist()).most_common(1)
        return f"hosts could not run {bad.sum()} of the last {len(bad)} jobs, most often: {reason}"

    def _on_most_hosts(self, latest: int) -> bool:
        """Whether more hosts lost jobs than ran them. One broken host alone can lose most jobs."""
        hosts, bad = self._hosts[-latest:], self._spike.recent[-latest:]
        return len(np.unique(hosts[bad])) > max(len(np.unique(hosts[~bad])), 1)


class _Silence:
    """The traffic since the last result."""

    def __init__(self) -> None:
        self._sent = self._returned = 0
        self._longest = 0.0
        self._sent_since = self._returned_since = np.inf

    def add(self, records: Records, now: float) -> None:
        self._sent += len(records.sent)
        self._returned += len(records.returned)
        self._longest = float(records.sent.flops.max(initial=self._longest))
        # Each clock starts once there is enough traffic for the silence to mean something.
        if self._sent >= _FEWEST_SENT:
            self._sent_since = min(self._sent_since, now)
        if self._returned >= _FEWEST_RETURNED:
            self._returned_since = min(self._returned_since, now)

    def alarm(self, now: float, spec: Spec, *, replicates: bool) -> str | None:
        # Where jobs have several copies, a result may wait long for its partner.
        is_single = spec.quorum == 1 and not replicates
        if is_single and now - self._returned_since > _UNVALIDATED_SECONDS:
            return (
                f"hosts have returned {self._returned} results, but none has reached us; "
                "check that the validator and the transitioner are running"
            )
        silent = now - self._sent_since
        if silent > max(
            _SILENT_SECONDS, _SILENT_JOB_LENGTHS * self._longest / spec.reference_speed
        ):
            return (
                f"{self._sent} jobs have left, and none has come back in {silent / _HOUR:.0f} hours"
            )
        return None


class Breaker:
    """Watches outcomes and traffic. `alarm` says why sending should pause, or is None."""

    def __init__(self, spec: Spec) -> None:
        self.alarm: str | None = None
        self._spec = spec
        self._aborts, self._failures = _Spike(0.2, 0.25), _Spike(0.8, 0.5)
        self._reasons = np.empty(0, dtype=object)
        self._host_errors = _HostErrors()
        self._first_job = 0
        self._silence = _Silence()

    def reset(self, first_job: int = 0) -> None:
        """Ends the alarm. Jobs below `first_job` were sent before its cause was seen to."""
        self.alarm, self._first_job = None, max(first_job, self._first_job)
        self._aborts.recent = self._failures.recent = np.empty(0, dtype=bool)
        self._host_errors.clear()
        self._silence = _Silence()

    def watch_outcomes(self, outcomes: Outcomes) -> None:
        telling = outcomes.states > State.ABANDONED
        tried = telling | (outcomes.hosts != NO_HOST)
        if not tried.any():
            return
        if telling.any():
            self._silence = _Silence()
        is_new = outcomes.ids >= self._first_job
        telling &= is_new
        self._host_errors.add(outcomes[tried & is_new])
        bad = outcomes.states < State.SUCCEEDED
        # A job that reaches the spec's own limit was not sized wrongly.
        stopped = (outcomes.at_least_flops > 0) | (outcomes.stops > 0)
        self._aborts.add(stopped[telling] & (not self._spec.time_limit))
        self._failures.add(bad[telling])
        self._reasons = np.concatenate([self._reasons, outcomes.reasons[telling & bad]])[-_RECENT:]
        spikes = self._aborts, self._failures
        seen = len(self._failures.recent)
        if self.alarm:
            is_calm = seen >= _FEWEST_TO_RECOVER and all(spike.has_passed for spike in spikes)
            if is_calm and self._host_errors.have_passed:
                self.reset()
        elif alarm := self._host_errors.alarm():
            self._trip(alarm)
        elif seen >= _FEWEST_TO_TRIP:
            aborts, failures = (int(spike.recent.sum()) for spike in spikes)
            if aborts > seen * self._aborts.limit:
                self._trip(
                    f"{aborts} of the last {seen} jobs were stopped at their time limit, "
                    "so @initial_length or @predict may be far too low, "
                    "or the server may take hosts for far faster than they are"
                )
            elif failures > seen * self._failures.limit:
                ((reason, _),) = Counter(self._reasons.tolist()).most_common(1)
                self._trip(f"{failures} of the last {seen} jobs failed, most often with: {reason}")

    def watch_traffic(self, records: Records, now: float, *, replicates: bool = False) -> None:
        """If the server `replicates`, it may want a second copy of a job whose quorum is 1."""
        self._silence.add(records, now)
        alarm = self._silence.alarm(now, self._spec, replicates=replicates)
        if alarm and not self.alarm:
            self._trip(alarm)

    def _trip(self, alarm: str) -> None:
        self.reset()
        self.alarm = alarm
