"""`kotree run`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text
from kotree_cli.answers import Remarks
from kotree_cli.signals import stop_on_signals

if TYPE_CHECKING:
    from generator.fleets.local import LocalFleet
    from generator.loop.loop import Loop, Tick
    from generator.loop.service import Service
    from generator.store.reader import StudyReader

_DEFAULT_JOBS = 100
_REASONS_SHOWN = 10
_AFTER_MENDING = "once the cause is mended, take the failures out with: kotree forget --failed"
_LONGEST_WAIT = 0.2  # seconds, so that Ctrl-C is seen soon
_log = logging.getLogger(__name__)


def run(
    spec_file: flags.SpecFile,
    jobs: Annotated[
        int | None,
        Option(
            min=0, help="Search until this many have run, earlier runs included; 100 by default."
        ),
    ] = None,
    workers: flags.Workers = None,
    time_limit: flags.TimeLimit = None,
    keep: flags.Keep = None,
    each_case: flags.EachCase = False,
    until_goal: flags.UntilGoal = None,
    cpu_hours: flags.CpuHours = None,
    until: flags.Until = None,
    patience: flags.Patience = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: flags.Seed = None,
    json: flags.Json = False,
) -> None:
    """Run the search on this computer. After Ctrl-C, the same command resumes it."""
    with stop_on_signals(unless_nohup=True) as stop:
        from generator.fleets.local import LocalFleet
        from generator.loop.plan import Plan
        from generator.loop.service import Service
        from generator.store.continuing import spec_to_continue
        from generator.store.spec_files import default_name
        from generator.store.writer import StudyWriter
        from specs.inputs import InputFiles
        from specs.warnings import spec_warnings

        spec = spec_to_continue(spec_file, db, study)
        study = study or default_name(spec_file, db, spec)
        for warning in spec_warnings(spec, InputFiles(spec)):
            _log.warning("%s", warning)
        workers = workers or flags.core_count()
        ending = flags.read_stop(until_goal, cpu_hours, until, patience)
        jobs = _DEFAULT_JOBS if jobs is None and not each_case and not ending else jobs
        # Made first, so that a program which is not there leaves no database behind.
        fleet = LocalFleet(spec, workers, time_limit=time_limit, keep=keep)
        claim = partial(
            StudyWriter.claim, db, spec, study, policy=policy, sampler=sampler, seed=seed
        )
        plan = Plan(jobs=jobs, each_case=each_case, stop=ending, give_up=True)
        with closing(Service(claim, lambda _: fleet, plan)) as service:
            loop = service.open()
            is_over = loop.schedule.stopped_because or loop.schedule.has_ended
            if loop.remaining == 0 and not is_over:
                _log.info("these jobs have already run; raise --jobs to search on")
            run_locally(service, fleet, stop)
            if loop.schedule.search.used_up:
                _log.info("every setting has run, and repeats gave identical results")
            assert service.store
            _print_findings(service.store, loop, json)


def run_locally(service: "Service", fleet: "LocalFleet", stop: Event) -> None:
    """Ticks under a progress bar until the plan is done."""
    from specs import KotreeError

    loop = service.open()
    with _progress(loop) as on_tick:
        service.run(partial(fleet.wait, _LONGEST_WAIT), stop.is_set, on_tick)
    if loop.remaining != 0:
        raise KotreeError("interrupted; run the same command again to go on")


def _print_findings(stored: "StudyReader", loop: "Loop", json: bool) -> None:
    from generator import NoBestError
    from generator.store.summaries import Progress, StudySummary
    from generator.views.status import read_status
    from specs import KotreeError
    from specs.errors import printable

    status, engine = read_status(stored), loop.engine
    if not json:
        print(text.status_text(status))
    try:
        if cause := loop.schedule.gave_up_because:
            raise KotreeError(
                f"gave up, since {printable(cause)}\n"
                f"If few settings can work, the same command searches on. "
                f"Otherwise, {_AFTER_MENDING}"
            )
        summary = StudySummary.of(engine, Progress())
        best = summary.found_best()
    except KotreeError as error:
        if json:
            text.print_json({**asdict(status), "best": None})
        if (
            isinstance(error, NoBestError)
            and not status.succeeded
            and status.failed + status.set_aside
        ):
            raise NoBestError(f"{error}; {_AFTER_MENDING}") from error
        raise
    remarks = Remarks.read(stored, best, summary)
    if json:
        text.print_json({**asdict(status), "best": remarks.document(best, engine.spec)})
    else:
        print(*remarks.lines(best, engine.spec), sep="\n")
        print(text.pressed_text(summary.pressed_bounds, engine.spec), end="")


@contextmanager
def _progress(loop: "Loop") -> "Iterator[Callable[[Tick, Loop], None]]":
    """Shows a bar, and the first few reasons why jobs did not succeed."""
    shown: set[str] = set()
    with text.progress_bar() as bar:
        task = bar.add_task("jobs", total=loop.remaining)

        def on_tick(tick: "Tick", loop: "Loop") -> None:
            done = bar.tasks[0].completed + len(tick.outcomes)
            total = None if loop.remaining is None else done + loop.remaining
            bar.update(task, completed=done, total=total)
            for job, reason in zip(tick.outcomes.ids, tick.outcomes.reasons, strict=True):
                if reason and reason not in shown and len(shown) < _REASONS_SHOWN:
                    shown.add(reason)
                    _log.warning("job %d: %s", job, reason)

        yield on_tick
