"""Where the CPU time went."""

from collections.abc import Iterator
from typing import NamedTuple

from generator.store.summaries import Progress, Use
from generator.store.ticks import Copies, TickSample
from generator.views.sample import Sample
from kotree_cli.pages import Axis, Block, Figure, Section, Table, Text, bars
from kotree_cli.reports.lengths import length_blocks
from kotree_cli.reports.quantities import Cell, cpu_time, percent, time_unit
from specs import Spec
from specs.arrays import Floats

_COLOURS = {"useful": 0, "timed out": 1, "failed": 3, "redundant": 5, "other": 7}
_USES = {
    Use.USEFUL: ("useful", "useful"),
    Use.STOPPED: ("timed out: at its limit", "timed out"),
    Use.FAILED: ("failed", "failed"),
    Use.CHECK: ("redundant: checks", "redundant"),
    Use.DISCARDED: ("unreadable or distrusted", "other"),
    Use.LOST: ("lost or withdrawn", "other"),
}
_EXACT = (
    "Exact totals of the time reported with each job's outcome. Copies that crashed before it are "
    "not recorded."
)
_GUESSED = (
    " * Estimated: a failure with no time counts as an average success, a stopped job as its "
    "limit, an overdue copy as its predicted length, and replicas as their share of "
    "all that was returned."
)
_REASONS_SHOWN = 5


class _Row(NamedTuple):
    label: str
    kind: str
    jobs: int | None
    seconds: float


def cpu_section(
    spec: Spec, progress: Progress, latest: TickSample | None, sample: Sample, lengths: Floats
) -> Section:
    blocks = [*_spending(_rows(spec, progress, latest.copies if latest else Copies()))]
    if sample.reasons:
        rows = [(why, round(count)) for why, count in sample.reasons.most_common(_REASONS_SHOWN)]
        caption = "" if sample.is_complete else "Estimated from a sample."
        blocks.append(Table(["Reason", "Jobs"], rows, "Why jobs did not succeed", caption))
    return Section("Where did the CPU go?", [*blocks, *length_blocks(spec, lengths)])


def _spending(rows: list[_Row]) -> Iterator[Block]:
    total = sum(row.seconds for row in rows)
    if not total:
        yield Text("No CPU time has been reported.", lead=True)
        return
    useful, late, failed, redundant, other = (
        percent(sum(row.seconds for row in rows if row.kind == kind) / total) for kind in _COLOURS
    )
    is_estimated = any(row.label.endswith("*") for row in rows)
    text = (
        f"Of {'about ' * is_estimated}{cpu_time(total)}, {useful} was useful, {late} timed out, "
        f"{failed} failed and {redundant} was redundant."
    )
    if other != percent(0):
        text += f" The other {other} gave nothing that counts."
    yield Text(text, lead=True)
    unit, length = time_unit(total)
    drawn = [(row.label, row.seconds / length, _COLOURS[row.kind]) for row in rows if row.seconds]
    labels, times, colours = zip(*drawn, strict=True)
    chart = bars(labels, times, Axis(f"CPU time ({unit})"), colours=colours)
    yield Figure("cpu", "CPU time by outcome", chart)
    listed = [(row.label, row.jobs, Cell(row.seconds / length or None)) for row in rows]
    yield Table(
        ["Outcome", "Jobs", f"CPU {unit}"], listed, caption=_EXACT + _GUESSED * is_estimated
    )


def _rows(spec: Spec, progress: Progress, copies: Copies) -> list[_Row]:
    """A row for each use of CPU time. A label ends in a star if its time is partly a guess."""
    rows = [_Row(*_USES[use], progress.counts[use], progress.cpu_seconds[use]) for use in Use]
    timed = progress.counts[Use.USEFUL] - progress.untimed[Use.USEFUL]
    usual = progress.cpu_seconds[Use.USEFUL] / max(timed, 1)
    guesses = {
        Use.STOPPED: progress.untimed_limits / spec.reference_speed,
        Use.FAILED: progress.untimed[Use.FAILED] * usual,
    }
    for use, seconds in guesses.items():
        if seconds:
            row = rows[use]
            rows[use] = row._replace(label=f"{row.label}*", seconds=row.seconds + seconds)
    rows.append(_Row("timed out: overdue*", "timed out", copies.late, copies.late_seconds))
    rows.append(_Row("redundant: replicas*", "redundant", None, copies.replica_seconds))
    used = (row for row in rows if row.jobs or row.seconds)
    return sorted(used, key=lambda row: list(_COLOURS).index(row.kind))
