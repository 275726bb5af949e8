"""Small emulated projects whose hosts are spelled out."""

import numpy as np

from emulator.application import load_application
from emulator.availability import Sessions
from emulator.builds import CPU_BUILD
from emulator.fleet import EmulatedFleet
from emulator.project import Project
from emulator.state import Settings
from emulator.volunteers import Volunteers
from generator.engine import StudyEngine
from generator.lengths.sizing import ConstantLength
from specs import parse_spec

HOUR, DAY, SPEED = 3600, 86400, 2.5e9
ALWAYS = [(0, np.inf)]
INSTANT = {
    "attach_seconds": 0,
    "daemon_pause": 0,
    "client_pause": 0,
    "client_poll": 0,
    "start_up": 0,
    "grace": 0,
}
# The real pauses, start-up and grace period. Clients attach within half a minute.
STOCK = {name: getattr(Settings, name) for name in INSTANT} | {"attach_seconds": 30}


def model_spec(formulas="$time=3600;", extra=""):
    return parse_spec(
        f"@parameter x real [0 1]\n@metric m\n@goal m\n{extra}\n@model\n$m=1+$x; {formulas}"
    )


def volunteers(periods, cores=1, speed=SPEED, error_rate=0.0, honesty=0, gpus=0):
    """`periods` has a list of (start, end) for each host."""
    rows = np.array(
        [(host, *period) for host, own in enumerate(periods) for period in own], dtype=float
    ).reshape(-1, 3)
    each = np.ones(len(periods), dtype=np.int64)
    sessions = Sessions(rows[:, 0].astype(np.int64), rows[:, 1], rows[:, 2])
    return Volunteers(
        speed * each,
        cores * each,
        1.0 * each,
        error_rate * each,
        np.multiply(honesty, each),
        sessions,
        np.multiply(gpus, each),
    )


def jobs_of(spec, count, estimate=HOUR, limit=24, deadline=7 * DAY):
    """Random jobs, each expected to take `estimate` seconds and stopped at `limit` times that."""
    sizes = ConstantLength(estimate * SPEED, limit, deadline)
    return StudyEngine(spec, "rnd", constant=sizes).ask(count)


def project_of(hosts, seed=1, **settings):
    """Nothing waits or starts up slowly, so closed forms hold. `**STOCK` undoes that."""
    return Project(hosts, Settings(**INSTANT | settings), seed)


def fleet_on(project, spec):
    return EmulatedFleet(spec, load_application(spec), project)


def fleet_of(spec, hosts, seed=1, builds=(), history=None, **settings):
    """`builds` are those of `emulator.builds`. By default the app has a plain one."""
    project = project_of(hosts, seed, **settings)
    for build in builds or [CPU_BUILD]:
        project.add_build(spec.application, build, history=history)
    return fleet_on(project, spec)
