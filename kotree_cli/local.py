"""`kotree run`."""

import logging
import threading
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, render, stopping
from kotree_cli.signals import stop_on_signals

if TYPE_CHECKING:
    from generator.local import LocalFleet
    from generator.loop import Loop

_DEFAULT_JOBS = 100
_REASONS_SHOWN = 10
_log = logging.getLogger(__name__)


def run(
    spec_file: flags.SpecFile,
    jobs: Annotated[
        int | None,
        Option(
            min=0, help="Search until this many have run, earlier runs included; 100 by default."
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="Jobs at a time; one a core by default.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0.001, help="For one job; by default its learned bound."),
    ] = None,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep each job's files in DIR/<job>.")
    ] = None,
    each_case: flags.EachCase = False,
    until_goal: stopping.UntilGoal = None,
    cpu_hours: stopping.CpuHours = None,
    until: stopping.Until = None,
    patience: stopping.Patience = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: flags.Seed = None,
    json: flags.Json = False,
) -> None:
    """Run the search on this computer. After Ctrl-C, the same command resumes it."""
    with stop_on_signals(unless_nohup=True) as stop:
        from generator import NoBestError
        from generator.local import LocalFleet
        from generator.loop import Loop
        from generator.plan import Plan
        from generator.store.ledger import Ledger
        from generator.store.status import read_status
        from specs import KotreeError, load_spec

        spec = load_spec(spec_file)
        workers = workers or flags.core_count()
        ending = stopping.read_stop(until_goal, cpu_hours, until, patience)
        jobs = _DEFAULT_JOBS if jobs is None and not each_case and not ending else jobs
        with (
            closing(LocalFleet(spec, workers, time_limit=time_limit, keep=keep)) as fleet,
            Ledger.claim(db, spec, study, policy=policy, sampler=sampler, seed=seed) as ledger,
        ):
            model = ledger.load()
            loop = Loop(model, fleet, Plan(workers, jobs, each_case, stop=ending), ledger)
            if loop.remaining == 0 and not loop.search.stopped_because:
                _log.info("these jobs have already run; raise --jobs to search on")
            _drive(loop, fleet, stop)
            status = read_status(ledger)
    if loop.remaining != 0:
        raise KotreeError("interrupted; run the same command again to go on")
    if loop.search.used_up:
        _log.info("every setting has run, and repeats gave identical results")
    if not json:
        print(render.status_text(status))
    try:
        best = model.best()
    except NoBestError:
        if json:
            render.print_json({**asdict(status), "best": None})
        raise
    if json:
        render.print_json({**asdict(status), "best": asdict(best)})
    else:
        print(render.best_text(best, spec))
        print(render.pressed_text(model.pressed_bounds(), spec), end="")


def _drive(loop: "Loop", fleet: "LocalFleet", stop: threading.Event) -> None:
    shown: set[str] = set()
    done = 0
    with render.progress_bar() as progress:
        task = progress.add_task("jobs", total=loop.remaining)
        while loop.remaining != 0 and not stop.is_set():
            outcomes = loop.tick().outcomes
            done += len(outcomes)
            total = None if loop.remaining is None else done + loop.remaining
            progress.update(task, completed=done, total=total)
            for job, reason in zip(outcomes.ids, outcomes.reasons, strict=True):
                if reason and reason not in shown and len(shown) < _REASONS_SHOWN:
                    shown.add(reason)
                    _log.warning("job %d: %s", job, reason)
            if loop.remaining != 0:
                fleet.wait(0.2)
