"""Results from several devices, and a fleet that rates their builds as a BOINC server does."""

from typing import NamedTuple

import numpy as np

from generator import Outcomes, State
from generator.fleet import Build, VolunteerFleet
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl

CORE = 4e9


class Device(NamedTuple):
    build: int
    peak: float
    speed: float  # at which it runs our program
    cores: float


CPU = Device(1, CORE, CORE, 1)
MT = Device(2, 4 * CORE, 3 * CORE, 3.5)
GPU = Device(3, 500 * CORE, 50 * CORE, 0.05)


def run_on(device, jobs, flops, state=State.SUCCEEDED, **known):
    """Five hosts take turns."""
    elapsed = flops / device.speed
    usual = {
        "metrics": bowl(jobs.params)[:, None],
        "elapsed": elapsed,
        "cpu_time": device.cores * elapsed,
        "hosts": 10 * device.build + jobs.ids % 5,
        "host_speeds": CORE,
        "builds": device.build,
        "peak_speeds": device.peak,
    }
    return Outcomes.of(jobs.ids, state, 1, **usual | known)


class RatingFleet(ScriptedFleet, VolunteerFleet):
    """Every job is `flops` long. `given` has the estimate and the bound that the server got."""

    def __init__(self, flops, *builds):
        super().__init__()
        self.flops, self.given = flops, {}
        self.rated = {build.id: build for build in builds}

    def builds(self):
        return list(self.rated.values())

    def add(self, device, version=100, results=0, ratio=0.0):
        self.rated[device.build] = Build(device.build, version, device.cores == 1, results, ratio)

    def submit(self, jobs):
        super().submit(jobs)
        sizes = self.scale * np.column_stack([jobs.expected_flops, jobs.bound_flops])
        self.given |= dict(zip(jobs.ids.tolist(), sizes.tolist(), strict=True))

    @property
    def latest(self):
        return self.given[max(self.given)]

    def run(self, device, most=None, **known):
        for job in list(self.queue)[:most]:
            self.done[job] = done = run_on(device, self.queue.pop(job), self.flops, **known)
            old = self.rated[device.build]
            ratio = done.elapsed[0] * device.peak / self.given[job][0]
            weight = 1 / (old.results + 1) if old.results < 100 else 0.001
            self.rated[device.build] = old._replace(
                results=old.results + 1, ratio=old.ratio + weight * (ratio - old.ratio)
            )
