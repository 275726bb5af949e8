"""`kotree daemon`."""

import logging
from typing import Annotated

from typer import Option

from kotree_cli import flags
from kotree_cli.signals import stop_on_signals

_DRY_RUN_JOBS = 10
# Keeps a tick short, so that the daemon stops promptly.
_MOST_JOBS_PER_TICK = 5000
_log = logging.getLogger(__name__)


def daemon(
    spec_files: flags.SpecFiles,
    project_dir: flags.ProjectDir,
    assimilate: flags.Mode = flags.Assimilate.OWN,
    unsent: flags.Unsent = None,
    ahead_of: flags.AheadOf = None,
    max_unsent: flags.MaxUnsent = flags.DEFAULT_MAX_UNSENT,
    max_in_flight: flags.MaxInFlight = None,
    max_daily: flags.MaxDaily = None,
    confirm: flags.Confirm = True,
    auto_pause: flags.AutoPause = True,
    max_deadline: flags.MaxDeadline = None,
    jobs: flags.EndAfter = None,
    each_case: flags.EachCase = False,
    until_goal: flags.UntilGoal = None,
    cpu_hours: flags.CpuHours = None,
    until: flags.Until = None,
    patience: flags.Patience = None,
    canary: Annotated[
        int,
        Option(
            metavar="N", min=0, help="Send N jobs, and no more until one gives a readable result."
        ),
    ] = 0,
    name_prefix: flags.NamePrefix = None,
    batch: flags.Batch = None,
    priority: flags.Priority = None,
    archive: flags.ArchiveDir = None,
    archive_size: flags.ArchiveSize = None,
    credit: flags.Credit = None,
    keywords: flags.Keywords = None,
    interval: Annotated[
        float,
        Option(
            metavar="SECONDS",
            min=0.01,
            callback=flags.finite,
            help="The time between ticks, in which results are collected and jobs made.",
        ),
    ] = 10,
    once: Annotated[
        bool, Option("--once", help="Collect results and make jobs once, and exit.")
    ] = False,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Print what a new study would run first, and change nothing."),
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudies = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: flags.Seed = None,
) -> None:
    """Feed a BOINC project with jobs, and learn from the results.

    Several specs divide the hosts' time by their @share. Every option holds for each study.
    """
    with stop_on_signals() as stop:
        from boinc_bridge import doctor
        from boinc_bridge.daemon import run_daemon
        from boinc_bridge.options import Options
        from boinc_bridge.project import Project
        from generator import Study
        from generator.loop.plan import Caps, Plan
        from generator.policies import DEFAULT_POLICY
        from generator.store.spec_files import SpecFiles

        ending = flags.read_stop(until_goal, cpu_hours, until, patience)
        files = SpecFiles(spec_files, db, study, policy=policy, sampler=sampler, seed=seed)
        project = Project(project_dir)
        options = Options(
            watch=assimilate == flags.Assimilate.WATCH,
            name_prefix=name_prefix,
            batch=batch,
            priority=priority,
            archive=archive,
            archive_bytes=flags.read_archive_size(archive_size),
            credit=credit,
            keywords=flags.read_keywords(keywords),
        )
        if dry_run:
            count = min(limit for limit in (unsent or _DRY_RUN_JOBS, jobs, canary) if limit)
            for spec in map(files.load, files.paths):
                doctor.preflight(spec, project, options, confirm=confirm)
                first_jobs = Study(
                    spec, policy or DEFAULT_POLICY, 1 if seed is None else seed, sampler=sampler
                ).ask(count)
                print(doctor.dry_run(spec, project, options, first_jobs))
            return
        if project.stopped:
            _log.warning("the project is stopped: %s exists", project.directory / "stop_daemons")
            return
        plan = Plan(
            unsent=unsent,
            jobs=jobs,
            each_case=each_case,
            canary=canary,
            max_deadline=flags.seconds_or_ever(max_deadline),
            stop=ending,
            caps=Caps(max_unsent, max_in_flight, max_daily, _MOST_JOBS_PER_TICK),
            ahead_of=ahead_of,
            confirm=confirm,
            auto_pause=auto_pause,
        )
        run_daemon(files, project, options, plan, stop, None if once else interval)
