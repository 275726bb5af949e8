"""What a study has found and spent, in one small row, so that a reader need not load its model."""

import json
import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
import sqlalchemy as sa

from generator.batches import Outcomes, State
from generator.model.best import Best, NoBestError
from generator.model.comparisons import LevelSummary
from generator.model.front.choosing import overview
from generator.store.schema import digests
from specs.arrays import Bools, Floats, Ints
from specs.space import Value

if TYPE_CHECKING:
    from generator.engine import StudyEngine

# One mark is kept for each rise in the number of results by this factor: 330 in a million results.
_MARK_RATIO = 1.035


class Use(IntEnum):
    """What came of the CPU time of an outcome."""

    USEFUL = 0
    STOPPED = 1  # at its time limit
    FAILED = 2
    CHECK = 3
    DISCARDED = 4  # unreadable, forgotten, or from a host that does not count
    LOST = 5


class Mark(NamedTuple):
    """How the study stood just after one of its results."""

    results: int
    outcomes: int
    cpu_seconds: float
    record_loss: float


class Estimate(NamedTuple):
    """The goal at the settings that were recommended then, with its interval or NaN."""

    results: int
    cpu_seconds: float
    goal: float
    low: float
    high: float


_Entry = TypeVar("_Entry", Mark, Estimate)


@dataclass
class Progress:
    """Running totals of a study's outcomes by `Use`, and a bounded history of its goal."""

    counts: list[int] = field(default_factory=lambda: [0] * len(Use))
    cpu_seconds: list[float] = field(default_factory=lambda: [0.0] * len(Use))
    untimed: list[int] = field(default_factory=lambda: [0] * len(Use))  # came with no CPU time
    untimed_limits: float = 0.0  # in flops, of those that were stopped
    marks: list[Mark] = field(default_factory=list)
    estimates: list[Estimate] = field(default_factory=list)
    record_set_at: int = 0  # in results

    @property
    def outcomes(self) -> int:
        return sum(self.counts)

    @property
    def results(self) -> int:
        """Successes and failures from hosts that count."""
        return sum(self.counts[: Use.CHECK])

    def add(self, outcomes: Outcomes, ignored: Bools, losses: Floats) -> None:
        """Takes each outcome's loss as it came, on its own case."""
        uses = _uses(outcomes, ignored)
        seconds = np.nan_to_num(outcomes.cpu_time)
        rows = np.flatnonzero(uses < Use.CHECK)
        if len(rows):
            spent = sum(self.cpu_seconds) + np.cumsum(seconds)
            self._mark(rows, spent[rows], losses[rows])
        self.counts = (self.counts + np.bincount(uses, minlength=len(Use))).tolist()
        untimed = np.isnan(outcomes.cpu_time)
        self.untimed = (self.untimed + np.bincount(uses[untimed], minlength=len(Use))).tolist()
        self.untimed_limits += float(outcomes.at_least_flops[untimed & (uses == Use.STOPPED)].sum())
        self.cpu_seconds = (self.cpu_seconds + np.bincount(uses, seconds, len(Use))).tolist()

    def note_estimate(self, best: Best) -> None:
        if self.results:
            low, high = best.interval or (math.nan, math.nan)
            _append(
                self.estimates, Estimate(self.results, sum(self.cpu_seconds), best.goal, low, high)
            )

    def _mark(self, rows: Ints, spent: Floats, losses: Floats) -> None:
        before = self.marks[-1].record_loss if self.marks else np.inf
        records = np.fmin.accumulate(np.concatenate([[before], losses]))
        results = self.results + 1 + np.arange(len(rows))
        if len(improved := np.flatnonzero(records[1:] < records[:-1])):
            self.record_set_at = int(results[improved[-1]])
        for last in np.flatnonzero(np.diff(_bucket(results), append=np.inf)).tolist():
            counts = int(results[last]), self.outcomes + int(rows[last]) + 1
            _append(self.marks, Mark(*counts, float(spent[last]), float(records[last + 1])))


def _uses(outcomes: Outcomes, ignored: Bools) -> Ints:
    states = outcomes.states
    rules = {
        Use.CHECK: states == State.CHECKED,
        Use.LOST: states == State.ABANDONED,
        Use.DISCARDED: ignored | (states == State.SET_ASIDE),
        Use.USEFUL: states == State.SUCCEEDED,
        Use.STOPPED: outcomes.at_least_flops > 0,
    }
    return np.select(list(rules.values()), list(rules), Use.FAILED).astype(np.int64)


def _bucket(results: Ints | int) -> Floats:
    return np.asarray(np.log(results) // math.log(_MARK_RATIO))


def _append(history: list[_Entry], entry: _Entry) -> None:
    if history and _bucket(history[-1].results) == _bucket(entry.results):
        history.pop()
    history.append(entry)


@dataclass(frozen=True)
class StudySummary:
    """What a study has found. The fields' names, and those of its parts, are stored as JSON."""

    progress: Progress
    best: Best | None
    why_no_best: str
    pressed_bounds: dict[str, Value]
    open_jobs: int
    constant_metrics: dict[str, float] = field(default_factory=dict)
    front: list[Best] = field(default_factory=list)  # empty with one goal
    idle: int = 0  # results in a row that brought no progress
    levels: list[LevelSummary] = field(default_factory=list)  # empty without a fidelity

    @classmethod
    def of(cls, engine: "StudyEngine", progress: Progress) -> Self:
        """Notes the study's estimate in `progress`."""
        objective, front = engine.objective, []
        try:
            front = engine.front() if engine.spec.has_front else []
            best, why_no_best = overview(front, engine.spec, 1)[0] if front else engine.best(), ""
            progress.note_estimate(best)
        except NoBestError as error:
            best, why_no_best = None, str(error)
        pressed, constant = objective.pressed_bounds(), engine.constant_metrics()
        found = best, why_no_best, pressed, engine.model.jobs.open, constant
        return cls(progress, *found, front, objective.idle, objective.levels())

    def found_best(self) -> Best:
        if not self.best:
            raise NoBestError(self.why_no_best)
        return self.best


def save(connection: sa.Connection, study_id: int, fingerprint: str, summary: StudySummary) -> None:
    row = {"fingerprint": fingerprint, "content": json.dumps(summary, default=vars)}
    if not connection.execute(digests.update().where(digests.c.study_id == study_id), row).rowcount:
        connection.execute(digests.insert(), row | {"study_id": study_id})


def load(connection: sa.Connection, study_id: int, fingerprint: str) -> StudySummary | None:
    """None if it was made under another spec, while other results counted, or by older rules."""
    fields = _read(connection, study_id, fingerprint)
    if not fields or _is_from_before_confirming(fields):
        return None
    parts = {
        "progress": _progress(fields),
        "best": fields["best"] and _best(fields["best"]),
        "front": [_best(point) for point in fields.get("front", ())],
        "levels": [LevelSummary(**level) for level in fields.get("levels", ())],
    }
    return StudySummary(**fields | parts)


def load_progress(
    connection: sa.Connection, study_id: int, fingerprint: str, *, has_cases: bool
) -> Progress:
    if not (fields := _read(connection, study_id, fingerprint)):
        return Progress()
    progress = _progress(fields)
    if has_cases and _is_from_before_confirming(fields):
        # Its records were the average case's, which no job had. A replay counts them anew.
        return Progress(estimates=progress.estimates)
    return progress


def _is_from_before_confirming(fields: dict[str, Any]) -> bool:
    return bool(fields["best"]) and "confirmed" not in fields["best"]


def _read(connection: sa.Connection, study_id: int, fingerprint: str) -> Any:
    fitting = digests.c.study_id == study_id, digests.c.fingerprint == fingerprint
    return json.loads(connection.scalar(sa.select(digests.c.content).where(*fitting)) or "null")


def _progress(fields: dict[str, Any]) -> Progress:
    progress = Progress(**fields["progress"])
    progress.marks = [Mark(*mark) for mark in progress.marks]
    progress.estimates = [Estimate(*estimate) for estimate in progress.estimates]
    return progress


def _best(stored: dict[str, Any]) -> Best:
    stored |= {name: _ends(stored[name]) for name in ("interval", "gain_interval")}
    stored["metric_intervals"] = {n: _ends(ends) for n, ends in stored["metric_intervals"].items()}
    stored["goals"] = tuple(stored.get("goals", ()))
    stored["goal_intervals"] = tuple(map(_ends, stored.get("goal_intervals", ())))
    return Best(**stored)


def _ends(stored: list[float] | None) -> tuple[float, ...] | None:
    return tuple(stored) if stored else None
