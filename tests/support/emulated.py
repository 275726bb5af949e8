"""Small emulated projects whose hosts are spelled out."""

import numpy as np

from emulator.application import load_application
from emulator.availability import Sessions
from emulator.fleet import EmulatedFleet
from emulator.state import Settings
from emulator.volunteers import Volunteers
from specs import parse_spec

HOUR, DAY, SPEED = 3600, 86400, 2.5e9
ALWAYS = [(0, np.inf)]


def model_spec(formulas="$time=3600;", extra=""):
    return parse_spec(
        f"@parameter x real [0 1]\n@metric m\n@goal m\n{extra}\n@model\n$m=1+$x; {formulas}"
    )


def volunteers(periods, cores=1, speed=SPEED, error_rate=0.0, honesty=0):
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
    )


def fleet_of(spec, hosts, seed=1, **settings):
    return EmulatedFleet(
        spec, load_application(spec), hosts, Settings(**{"attach_seconds": 0} | settings), seed
    )
