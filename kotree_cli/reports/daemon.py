"""What the daemon is doing, and why."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from assessment import Assessment
from generator.store.ticks import TickSample
from generator.views.status import RuledHost, StudyState
from kotree_cli import text
from kotree_cli.pages import (
    Axis,
    Block,
    Figure,
    Gallery,
    Notice,
    Section,
    Series,
    Table,
    Text,
    plot,
)
from kotree_cli.reports.axes import clock_axis
from kotree_cli.reports.quantities import cpu_time, number, time_unit
from kotree_cli.reports.standing import activity_sentence
from specs import Spec

_MOST_HOSTS = 50
_YEAR = 365 * 86400


def daemon_section(
    spec: Spec,
    state: StudyState,
    ticks: list[TickSample],
    hosts: list[RuledHost],
    forecasts: Iterable[Block],
) -> Section:
    latest = state.latest
    blocks: list[Block] = [Text(activity_sentence(state), lead=True), *_warnings(state)]
    if latest and latest.assessment:
        blocks += _assessment(spec, latest, latest.assessment)
    elif latest:
        blocks.append(Text("It keeps a fixed number of jobs waiting, so there is no CPU_t."))
    if len(ticks) > 1:
        caption = "As each tick found them, before it added jobs. Older ticks are thinned out."
        blocks.append(Gallery(list(_histories(spec, ticks)), caption=caption))
    if hosts:
        caption = "The daemon doubts a host, and a person distrusts one or vouches for it. Results "
        caption += "of doubted and distrusted hosts do not count. For more: kotree hosts"
        title = f"Hosts that were doubted or distrusted: {len(hosts):,}"
        blocks.append(
            Table(["Host", "Ruling", "Times outvoted"], _host_rows(hosts), title, caption)
        )
    elif state.outcomes:
        blocks.append(Text("No host is doubted."))
    blocks += forecasts
    if state.spec_changes:
        blocks.append(Table(["The spec's latest edit"], [[line] for line in state.spec_changes]))
    return Section("What is the daemon doing?", blocks)


def _host_rows(hosts: list[RuledHost]) -> list[tuple[str, str, int]]:
    return [(str(host), ruling, outvoted) for host, ruling, outvoted in hosts[:_MOST_HOSTS]]


def _warnings(state: StudyState) -> Iterator[Notice]:
    latest = state.latest
    if latest and latest.held_back:
        yield Notice("The longest jobs time out, so the search is kept from some regions.")
    if latest and latest.assessment and latest.assessment.deadline_factor > 1:
        factor = latest.assessment.deadline_factor
        yield Notice(f"Many copies come back late, so deadlines are {factor:.2f} times as long.")


def _assessment(spec: Spec, latest: TickSample, found: Assessment) -> Iterator[Block]:
    def length(flops: float | None, unknown: str = "none") -> str:
        seconds = math.inf if flops is None else flops / spec.reference_speed
        return cpu_time(seconds) if seconds < _YEAR else unknown

    yield Text(
        f"CPU_t, the work that should be waiting for hosts, is {cpu_time(found.cpu_t)} on the "
        f"reference core. The queue held {cpu_time(latest.queued_seconds)}, in "
        f"{text.counted(latest.queued_jobs, 'job')}. CPU_t covers what the fleet finishes or "
        "takes, and grows when hosts find the queue empty."
    )
    cores = number(found.finished_flops_per_second / spec.reference_speed, 3)
    rows = [
        ("Requests for work", f"{found.requests:,}"),
        ("Requests that got none", f"{found.unsatisfied_requests:,}"),
        ("Mean work given to a request", length(found.mean_assigned_flops)),
        ("Copies sent", f"{found.distributed:,}"),
        ("Copies returned in time", f"{found.returned:,}"),
        ("Copies timed out", f"{found.timed_out:,}"),
        ("85th percentile of lengths sent", length(found.p85_distributed_flops)),
        ("85th percentile of lengths timed out", length(found.p85_timed_out_flops)),
        ("Rate of finishing work", f"{cores} reference cores"),
        ("Longest job allowed", length(found.max_job_flops, "no limit")),
    ]
    yield Table(["Over the last day", ""], rows, "What CPU_t rests on")


def _histories(spec: Spec, ticks: list[TickSample]) -> Iterator[Figure]:
    def figure(
        name: str, title: str, axis: Axis, rows: Sequence[TickSample], *lines: Series
    ) -> Figure:
        clock, times = clock_axis([tick.time for tick in rows])
        timed = [replace(line, x=times) for line in lines]
        return Figure(name, title, plot(timed, clock, axis, height=200))

    if assessed := [tick for tick in ticks if tick.assessment]:
        found = [tick.assessment for tick in assessed if tick.assessment]
        work = np.array([[a.cpu_t for a in found], [r.queued_seconds for r in assessed]])
        unit, length = time_unit(work.max())
        lines = Series("CPU_t", (), work[0] / length), Series("queued", (), work[1] / length)
        axis = Axis(f"work ({unit}, reference core)", zero=True)
        yield figure("cpu-t", "CPU_t and the queue", axis, assessed, *lines)
        lines = (
            Series("all", (), [a.requests for a in found]),
            Series("got no work", (), [a.unsatisfied_requests for a in found]),
        )
        axis = Axis("requests in the last day", zero=True, whole=True)
        yield figure("requests", "Requests for work", axis, assessed, *lines)
        rate = Series("", (), [a.finished_flops_per_second / spec.reference_speed for a in found])
        axis = Axis("reference cores", zero=True)
        yield figure("throughput", "Rate of finishing work", axis, assessed, rate)
    lines = (
        Series("out, after the tick", (), [tick.in_flight for tick in ticks]),
        Series("waiting for a host", (), [tick.queued_jobs for tick in ticks]),
    )
    yield figure("queue", "Jobs out", Axis("jobs", zero=True, whole=True), ticks, *lines)
