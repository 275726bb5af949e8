"""Several studies and other work on one project."""

import numpy as np
import pytest

from emulator.builds import GPU_BUILD
from emulator.project import OtherWork
from tests.support.emulated import (
    ALWAYS,
    DAY,
    HOUR,
    SPEED,
    STOCK,
    fleet_on,
    jobs_of,
    model_spec,
    project_of,
    volunteers,
)

ONE, TWO = (model_spec(f"$time={HOUR * n};", f"@application app{n}") for n in (1, 2))


def test_each_study_sees_every_request_but_only_its_own_jobs():
    project = project_of(volunteers([ALWAYS] * 4), all_apps=True)
    fleets = [fleet_on(project, spec) for spec in (ONE, TWO, TWO)]
    for fleet, spec, count in zip(fleets, (ONE, TWO, TWO), (30, 20, 10), strict=True):
        fleet.submit(jobs_of(spec, count))
    fleets[2].withdraw(np.arange(5))
    project.advance(5 * DAY)
    seen = [fleet.records(0) for fleet in fleets]
    assert [fleet.totals().validated_jobs for fleet in fleets] == [30, 20, 5]
    assert [fleet.totals().total_cpu_hours for fleet in fleets] == pytest.approx([30, 40, 10])
    assert [records.host_seconds / HOUR for records in seen] == pytest.approx([30, 40, 10])
    assert [len(records.sent) for records in seen] == [30, 20, 5]
    assigned = sum(records.requests.assigned_flops for records in seen)
    assert assigned == pytest.approx(seen[0].requests.assigned_jobs * HOUR * SPEED)
    assert fleets[0].records(0).host_seconds == 0


def test_a_request_is_idle_only_if_the_app_could_use_what_is_idle():
    project = project_of(volunteers([ALWAYS], gpus=1))
    project.add_build(TWO.application, GPU_BUILD)
    on_cpu, on_gpu = fleet_on(project, ONE), fleet_on(project, TWO)
    on_cpu.submit(jobs_of(ONE, 1))
    project.advance(HOUR - 1)
    records = on_gpu.records(0)
    assert records.idle_requests == len(records.requests) - 1 > 0
    assert on_cpu.records(0).idle_requests == 0


@pytest.mark.parametrize(("all_apps", "least", "most"), [(False, 2 * HOUR, DAY), (True, 0, 120)])
def test_a_long_queue_keeps_other_apps_out_of_the_stock_feeder(all_apps, least, most):
    project = project_of(volunteers([ALWAYS] * 10), all_apps=all_apps, **STOCK)
    spec = model_spec("$time=120;")
    fleet_on(project, spec).submit(jobs_of(spec, 6000, estimate=120))
    other = OtherWork(project, "theirs", 120 * SPEED, unsent=4)
    project.advance(DAY)
    assert least < min(other.waits) < most
