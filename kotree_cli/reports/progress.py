"""Whether a study is still improving."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from generator import Best
from generator.model.goal import INFEASIBLE
from generator.store.summaries import Progress
from generator.views.effects import Effects
from generator.views.sample import Sample
from kotree_cli import text
from kotree_cli.pages import Axis, Block, Figure, Gallery, Series, Text, plot
from kotree_cli.reports.axes import goal_title, suits_logs
from kotree_cli.reports.quantities import cpu_time, number, time_unit
from specs import Spec
from specs.arrays import Floats

_STRETCHES, _FEWEST_IN_A_STRETCH = 30, 8
_RECENT_SHARE, _NEGLIGIBLE = 0.2, 1e-4
_TOO_EARLY = "It is too early to say whether it is still improving."
_NO_PROGRESS = "It shows no clear progress now"


class _Trend(NamedTuple):
    verdict: str
    change: str = ""  # that it rests on


def progress_blocks(
    spec: Spec, best: Best, progress: Progress, sample: Sample, effects: Effects | None
) -> Iterator[Block]:
    results, outcomes, seconds, losses = np.array(progress.marks).T
    losses = np.minimum.accumulate(losses)  # stored ones may rise, where a forecast moved
    records = np.where(losses < INFEASIBLE, -losses if spec.maximize else losses, np.nan)
    has_record = best.observed_goal is not None  # one result has no spread
    # Under noise a record is luck, and with cases it is the easiest one's.
    goes_by_records = best.is_exact and not spec.cases
    trend = None if goes_by_records else _trend_of_estimates(spec, progress)
    if not trend and has_record and not spec.cases:
        trend = _trend_of_records(spec, progress, records, exact=best.is_exact)
    if trend and trend.change and sample.moving_forecasts:
        trend = trend._replace(verdict="Progress cannot be told from the forecast's own changes")
    yield Text(f"{': '.join(filter(None, trend))}." if trend else _TOO_EARLY, lead=True)
    series = [Series("best single result", results, records, "steps")] if has_record else []
    caption = "Results count successes and failures."
    if effects and has_record:
        at, middle, low, high = _stretches(
            np.interp(effects.numbers + 1, outcomes, results), effects
        )
        series.append(Series("median result", at, middle, "line", low, high))
        caption += " The median result has the middle half of the results around it"
        caption += "." if sample.is_complete else f", from a sample of {len(sample):,}."
        caption += " It counts cheap runs too." * bool(len(spec.space.full))
        caption += " It counts results that break a constraint." * bool(
            sample.goal.spec.constraints
        )
    if not goes_by_records and (len(progress.estimates) > 1 or not has_record):
        at, _, middle, low, high = np.array(progress.estimates).reshape(-1, 5).T
        series.append(Series("estimate at best setting", at, middle, "line", low, high))
        caption += " The estimate has its 95% band, and starts afresh when the spec is edited or a"
        caption += " host is withdrawn."
    yield Gallery(list(_figures(spec, series, results, seconds)), caption=caption)


def _figures(
    spec: Spec, series: list[Series], results: Floats, seconds: Floats
) -> Iterator[Figure]:
    goal = _goal_axis(spec, series)
    per_job = plot(series, Axis("results", whole=True, zero=True), goal)
    yield Figure("progress-per-job", "Progress per job", per_job)
    if seconds[-1]:
        unit, length = time_unit(seconds[-1])
        times = seconds / length
        spent = [replace(one, x=np.interp(np.asarray(one.x), results, times)) for one in series]
        per_hour = plot(spent, Axis(f"CPU time spent ({unit})", zero=True), goal)
        yield Figure("progress-per-cpu-time", f"Progress per CPU {unit[:-1]}", per_hour)


def _goal_axis(spec: Spec, series: list[Series]) -> Axis:
    """Holds the lines and where their bands end. The first bands would dwarf all else."""
    lines = np.concatenate([np.asarray(one.y, dtype=np.float64) for one in series])
    logs = suits_logs(lines)
    ends = [
        np.asarray(band)[-1:] for one in series for band in (one.low, one.high) if band is not None
    ]
    shown = np.concatenate([lines, *ends])
    shown = shown[np.isfinite(shown)]
    shown = np.log(shown[shown > 0]) if logs else shown
    domain = None
    if len(shown) and (margin := 0.05 * np.ptp(shown)):
        low, high = shown.min() - margin, shown.max() + margin
        domain = (np.exp(low), np.exp(high)) if logs else (low, high)
    return Axis(goal_title(spec), "log" if logs else "linear", domain=domain)


def _trend_of_records(
    spec: Spec, progress: Progress, records: Floats, *, exact: bool
) -> _Trend | None:
    results, _, seconds, _ = np.array(progress.marks).T
    since = progress.results - progress.record_set_at
    earlier = np.flatnonzero(np.isfinite(records) & (results <= (1 - _RECENT_SHARE) * results[-1]))
    if not len(earlier):
        return None
    then = earlier[-1]
    gain = (records[-1] - records[then]) * (1 if spec.maximize else -1)
    if since >= results[-1] - results[then] or not gain:
        return _Trend(
            f"The best result has not improved in the last {text.counted(since, 'result')}"
        )
    verdict = "It is still improving" if exact else "It may be still improving"
    if gain < _NEGLIGIBLE * abs(records[-1]):
        verdict = "It has all but stopped improving"
    lately = _lately(int(results[-1] - results[then]), seconds[-1] - seconds[then])
    return _Trend(verdict, f"{lately}, the best result went {_change(records[then], records[-1])}")


def _trend_of_estimates(spec: Spec, progress: Progress) -> _Trend | None:
    earlier = [e for e in progress.estimates if e.results <= (1 - _RECENT_SHARE) * progress.results]
    if not earlier:
        return None
    then, now = earlier[-1], progress.estimates[-1]
    rose, fell = now.low > then.high, now.high < then.low
    verdict = _NO_PROGRESS
    if rose or fell:
        verdict = "It is still improving" if rose == spec.maximize else "It looks worse than it did"
    lately = _lately(now.results - then.results, now.cpu_seconds - then.cpu_seconds)
    doubt = "" if rose or fell else ", which is within its uncertainty"
    return _Trend(verdict, f"{lately}, the estimate went {_change(then.goal, now.goal)}{doubt}")


def _lately(results: int, seconds: float) -> str:
    cost = f" and {cpu_time(seconds)} of CPU" if seconds else ""
    return f"over the last {text.counted(results, 'result')}{cost}"


def _change(before: float, after: float) -> str:
    """With enough digits to tell them apart."""
    digits = next((n for n in range(4, 18) if number(before, n) != number(after, n)), 4)
    return f"from {number(before, digits)} to {number(after, digits)}"


def _stretches(results: Floats, effects: Effects) -> Floats:
    """Four rows: where each stretch of results lies, and its median and quartiles."""
    count = int(np.clip(len(results) // _FEWEST_IN_A_STRETCH, 1, _STRETCHES))
    stretches = np.array_split(np.arange(len(results)), count)
    quantiles = [np.quantile(effects.goals[rows], [0.5, 0.25, 0.75]) for rows in stretches]
    return np.vstack([[np.median(results[rows]) for rows in stretches], np.transpose(quantiles)])
