"""A study on an emulated project with the default settings, in one call."""

import math
from pathlib import Path

from emulator.application import load_application
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet, Totals
from emulator.state import Settings
from emulator.volunteers import Population
from generator.loop.plan import Plan
from generator.study import Study, engine_of
from specs import InputError


def rehearse(
    study: Study,
    *,
    model: Path | str | None = None,
    host_count: int = 1000,
    hours: float = 168,
    seed: int = 1,
) -> Totals:
    """`model` holds formulas or measured runs, unless the spec does. `seed` draws the hosts."""
    if host_count < 1 or not 0 < hours < math.inf:
        raise InputError(f"cannot emulate {host_count} hosts for {hours} hours")
    application = load_application(study.spec, [Path(model)] if model else [])
    seconds = 3600 * hours
    volunteers = Population(host_count).draw(seconds, seed)
    fleet = EmulatedFleet(study.spec, application, volunteers, Settings(), seed)
    return emulate(engine_of(study), fleet, seconds, Plan(confirm=True, auto_pause=True)).totals
