"""`kotree daemon` and `kotree doctor`."""

import logging
import sys
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from kotree_cli import flags, render, stopping
from kotree_cli.signals import stop_on_signals

_INT32 = 2**31 - 1
_DRY_RUN_JOBS = 10
# Keeps a tick short, so that the daemon stops promptly.
_MOST_JOBS_PER_TICK = 5000
_log = logging.getLogger(__name__)


class Assimilate(StrEnum):
    OWN = "own"
    WATCH = "watch"


ProjectDir = Annotated[
    Path, Option("--project", metavar="DIR", help="The directory with config.xml.")
]
Mode = Annotated[
    Assimilate, Option(help="own: we are the app's assimilator. watch: the project keeps its own.")
]
NamePrefix = Annotated[
    str | None,
    Option(metavar="TEXT", help="Starts each work unit's name; the application's by default."),
]
Batch = Annotated[int | None, Option(min=0, max=_INT32, help="The work units' batch.")]
Priority = Annotated[int | None, Option(min=-_INT32, max=_INT32, help="The work units' priority.")]
ArchiveDir = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="For copies of the outputs; kotree_archive in the project by default."
    ),
]


def daemon(
    spec_file: flags.SpecFile,
    project_dir: ProjectDir,
    assimilate: Mode = Assimilate.OWN,
    unsent: flags.Unsent = None,
    max_deadline: flags.MaxDeadline = None,
    jobs: flags.EndAfter = None,
    each_case: flags.EachCase = False,
    until_goal: stopping.UntilGoal = None,
    cpu_hours: stopping.CpuHours = None,
    until: stopping.Until = None,
    patience: stopping.Patience = None,
    canary: Annotated[
        int,
        Option(
            metavar="N", min=0, help="Send N jobs, and no more until one gives a readable result."
        ),
    ] = 0,
    name_prefix: NamePrefix = None,
    batch: Batch = None,
    priority: Priority = None,
    archive: ArchiveDir = None,
    interval: Annotated[float, Option(metavar="SECONDS", min=0.01, help="Between ticks.")] = 10,
    once: Annotated[bool, Option("--once", help="Do one tick's work, and exit.")] = False,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Print what a new study would run first, and change nothing."),
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: flags.Seed = None,
) -> None:
    """Keep a BOINC project supplied with jobs, and learn from what comes back."""
    with stop_on_signals() as stop:
        import boinc_bridge
        from generator import Ledger, Plan, Study
        from specs import load_spec

        ending = stopping.read_stop(until_goal, cpu_hours, until, patience)
        spec, project = load_spec(spec_file), boinc_bridge.Project(project_dir)
        options = boinc_bridge.Options(
            assimilate == Assimilate.WATCH, name_prefix, batch, priority, archive
        )
        boinc_bridge.preflight(spec, project, options)
        if dry_run:
            count = min(limit for limit in (unsent or _DRY_RUN_JOBS, jobs, canary) if limit)
            first_jobs = Study(spec, seed=1 if seed is None else seed).ask(count)
            print(boinc_bridge.dry_run(spec, project, options, first_jobs))
            return
        if project.stopped:
            _log.warning("the project is stopped: %s exists", project.directory / "stop_daemons")
            return
        claim = partial(Ledger.claim, db, spec, study, policy=policy, sampler=sampler, seed=seed)
        longest = flags.seconds_or_ever(max_deadline)
        plan = Plan(
            unsent,
            jobs,
            each_case,
            canary,
            max_deadline=longest,
            most_per_tick=_MOST_JOBS_PER_TICK,
            stop=ending,
        )
        service = boinc_bridge.Daemon(claim, project, options, plan)
        if once:
            service.run_once()
        else:
            service.run(stop, interval)


def doctor(
    spec_file: flags.SpecFile,
    project_dir: ProjectDir,
    assimilate: Mode = Assimilate.OWN,
    name_prefix: NamePrefix = None,
    batch: Batch = None,
    priority: Priority = None,
    archive: ArchiveDir = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    json: flags.Json = False,
) -> None:
    """Check a spec against a BOINC project, and print the <daemon> entry. Exits 1 on an error."""
    import boinc_bridge
    from generator import database_url, without_password
    from specs import load_spec

    spec, project = load_spec(spec_file), boinc_bridge.Project(project_dir)
    options = boinc_bridge.Options(
        assimilate == Assimilate.WATCH, name_prefix, batch, priority, archive
    )
    findings = boinc_bridge.examine(spec, project, options)
    url = database_url(db)
    if without_password(url) != url:
        problem = "the entry leaves out our database's password, which any process list would show"
        fix = "put it in the ~/.pgpass of the project's owner"
        findings.append(boinc_bridge.Finding(boinc_bridge.Severity.WARNING, problem, fix))
    # A daemon starts in another directory, with another PATH.
    words = [sys.executable, "-m", "kotree_cli", "daemon", str(spec_file.absolute())]
    chosen = {
        "--project": project.directory,
        "--db": without_password(url).render_as_string(),
        "--study": study,
        "--assimilate": assimilate if options.watch else None,
        "--name-prefix": name_prefix,
        "--batch": batch,
        "--priority": priority,
        "--archive": archive and archive.absolute(),
    }
    words += [str(word) for pair in chosen.items() if pair[1] is not None for word in pair]
    entry = boinc_bridge.daemon_entry(words, study or spec.application)
    ok = all(finding.severity == boinc_bridge.Severity.WARNING for finding in findings)
    if json:
        render.print_json({"ok": ok, "findings": [asdict(f) for f in findings], "daemon": entry})
    else:
        for finding in findings:
            print(f"{finding.severity}: {finding.problem}\n  fix: {finding.fix}")
        print(
            f"{'The set-up is sound.' if ok else 'Fix the above first.'} For <daemons> in "
            "config.xml:"
        )
        print(entry)
    raise Exit(0 if ok else 1)
