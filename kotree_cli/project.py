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
Priority = Annotated[
    int | None, Option(min=-_INT32, max=_INT32 - 1, help="The work units' priority.")
]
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
    ahead_of: flags.AheadOf = None,
    max_unsent: flags.MaxUnsent = flags.DEFAULT_MAX_UNSENT,
    max_in_flight: flags.MaxInFlight = None,
    max_daily: flags.MaxDaily = None,
    confirm: flags.Confirm = True,
    auto_pause: flags.AutoPause = True,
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
    interval: Annotated[
        float, Option(metavar="SECONDS", min=0.01, callback=flags.finite, help="Between ticks.")
    ] = 10,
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
        import boinc_bridge.preflight
        from boinc_bridge.daemon import Daemon
        from boinc_bridge.options import Options
        from boinc_bridge.preflight import preflight
        from boinc_bridge.project import Project
        from generator import Study
        from generator.guards.caps import Caps
        from generator.plan import Plan
        from generator.policies import DEFAULT_POLICY
        from generator.store.ledger import Ledger
        from specs import load_spec

        ending = stopping.read_stop(until_goal, cpu_hours, until, patience)
        spec, project = load_spec(spec_file), Project(project_dir)
        options = Options(assimilate == Assimilate.WATCH, name_prefix, batch, priority, archive)
        if dry_run:
            preflight(spec, project, options)
            count = min(limit for limit in (unsent or _DRY_RUN_JOBS, jobs, canary) if limit)
            first_jobs = Study(
                spec, policy or DEFAULT_POLICY, 1 if seed is None else seed, sampler=sampler
            ).ask(count)
            print(boinc_bridge.preflight.dry_run(spec, project, options, first_jobs))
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
            stop=ending,
            caps=Caps(max_unsent, max_in_flight, max_daily, _MOST_JOBS_PER_TICK),
            ahead_of=ahead_of,
            confirm=confirm,
            auto_pause=auto_pause,
        )
        service = Daemon(spec, claim, project, options, plan)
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
    from boinc_bridge.doctor import Finding, Severity, daemon_entry, examine
    from boinc_bridge.options import Options
    from boinc_bridge.project import Project
    from generator.store.database import database_url, without_password
    from specs import load_spec

    spec, project = load_spec(spec_file), Project(project_dir)
    options = Options(assimilate == Assimilate.WATCH, name_prefix, batch, priority, archive)
    findings = examine(spec, project, options)
    url = database_url(db)
    if without_password(url) != url:
        problem = "the entry leaves out our database's password, which any process list would show"
        fix = "put it in the ~/.pgpass of the project's owner"
        findings.append(Finding(Severity.WARNING, problem, fix))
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
    entry = daemon_entry(words, study or spec.application)
    ok = all(finding.severity == Severity.WARNING for finding in findings)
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
