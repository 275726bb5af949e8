"""A study on an emulated project with the default settings, in one call."""

import math
from pathlib import Path

from emulator.application import load_application
from emulator.emulation import emulate
from emulator.fleet import EmulatedFleet, Totals
from emulator.project import Project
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
    """Runs a study on an emulated BOINC project, with formulas in place of the program.

    The loop is the daemon's own, with its checks of doubtful results, but with no cap on the
    queue. The study learns every result, so ask it afterwards what it found.

    Args:
        study: The study to run.
        model: A file of formulas, or a table of measured runs, that stands in for the program.
            By default the formulas in the study's spec do.
        host_count: How many hosts to emulate.
        hours: How long to run, in emulated hours.
        seed: Decides the hosts and when they are on. The study has a seed of its own.

    Returns:
        The counts of jobs, requests and CPU hours.

    Raises:
        InputError: `host_count` or `hours` is not positive, `model` cannot be read, or nothing
            gives a job's time or one of its metrics.

    Examples:
        >>> from emulator import rehearse
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> spec = parse_spec('''
        ... @parameter x real [0 1]
        ...     $time = 3600 * (1 + $x); $error = ($x - 0.3)**2;
        ... @metric error
        ... @goal error
        ... ''')
        >>> study = Study(spec)
        >>> totals = rehearse(study, host_count=50, hours=24)
        >>> totals.validated_jobs > 100
        True
        >>> round(study.best().params["x"], 2)
        0.3
    """
    if host_count < 1 or not 0 < hours < math.inf:
        raise InputError(f"cannot emulate {host_count} hosts for {hours} hours")
    application = load_application(study.spec, [Path(model)] if model else [])
    seconds = 3600 * hours
    volunteers = Population(host_count).draw(seconds, seed)
    fleet = EmulatedFleet(study.spec, application, Project(volunteers, Settings(), seed))
    return emulate(engine_of(study), fleet, seconds, Plan(confirm=True, auto_pause=True)).totals
