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
from kotree_cli.fleets import Where
from kotree_cli.signals import stop_on_signals

if TYPE_CHECKING:
    from generator.loop.loop import Loop, Tick
    from generator.loop.service import Service
    from generator.store.reader import StudyReader

_DEFAULT_JOBS = 100
_REASONS_SHOWN = 10
_AFTER_MENDING = "once the cause is mended, take the failures out with: kotree forget --failed"
_LOCAL_WAIT, _CLUSTER_WAIT = 0.2, 1  # seconds, so that Ctrl-C is seen soon
_RETRY_SECONDS = 2
_log = logging.getLogger(__name__)


def run(
    spec_file: flags.SpecFile,
    jobs: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="Search until N jobs have run, earlier runs included; 100 by default, unless "
            "another option ends the search.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Jobs at a time; one a core by default. On a cluster, the most that may be "
            "waiting or running.",
        ),
    ] = None,
    fleet: Annotated[
        Where, Option(help="Where the jobs run: this computer, Slurm or Dask.")
    ] = Where.LOCAL,
    sbatch: Annotated[
        str | None,
        Option(
            metavar="OPTIONS",
            help='With --fleet slurm: options for sbatch, such as "--partition short".',
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="With --fleet dask: its scheduler, such as tcp://host:8786."
        ),
    ] = None,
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
    """Run the search here or on a cluster. After Ctrl-C, the same command resumes it."""
    with stop_on_signals(unless_nohup=True) as stop:
        from generator.loop.plan import Caps, Plan
        from generator.loop.service import Health, Service
        from generator.store.continuing import spec_to_continue
        from generator.store.spec_files import default_name
        from generator.store.writer import StudyWriter
        from specs.inputs import InputFiles
        from specs.warnings import spec_warnings

        spec = spec_to_continue(spec_file, db, study)
        study = study or default_name(spec_file, db, spec)
        for warning in spec_warnings(spec, InputFiles(spec)):
            _log.warning("%s", warning)
        ending = flags.read_stop(until_goal, cpu_hours, until, patience)
        jobs = _DEFAULT_JOBS if jobs is None and not each_case and not ending else jobs
        workers = workers or fleet.default_workers(jobs)
        # First, so that a program or a cluster that is not there leaves no database behind.
        open_fleet = fleet.prepared(spec, workers, sbatch, scheduler, time_limit, keep)
        claim = partial(
            StudyWriter.claim, db, spec, study, policy=policy, sampler=sampler, seed=seed
        )
        is_here = fleet == Where.LOCAL
        caps = Caps() if is_here else Caps(in_flight=workers)
        plan = Plan(jobs=jobs, each_case=each_case, stop=ending, caps=caps, give_up=True)
        health = None if is_here else Health(_RETRY_SECONDS)
        with closing(Service(claim, open_fleet, plan, health=health)) as service:
            loop = service.open()
            is_over = loop.schedule.stopped_because or loop.schedule.has_ended
            if loop.remaining == 0 and not is_over:
                _log.info("these jobs have already run; raise --jobs to search on")
            run_to_end(service, stop, _LOCAL_WAIT if is_here else _CLUSTER_WAIT)
            loop = service.open()
            if loop.schedule.search.used_up:
                _log.info("every setting has run, and repeats gave identical results")
            assert service.store
            _print_findings(service.store, loop, json)


def run_to_end(service: "Service", stop: Event, wait: float = _LOCAL_WAIT) -> None:
    """Ticks under a progress bar until the plan is done."""
    from specs import KotreeError

    loop = service.open()
    with _progress(loop) as on_tick:
        service.run(partial(service.wait, wait), stop.is_set, on_tick)
    if not service.is_done:
        left = service.fleet.left_running() if service.fleet else ""
        raise KotreeError(f"interrupted; run the same command again to go on{left}")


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
