"""The project's folders, the scheduler's log, and who may get a job's replicas."""

import os
from collections.abc import Iterator

from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.fleet import archive_directory

_LOG_LAG_SECONDS = 900  # allows for buffers, and for machines' clocks


def findings(deployment: Deployment) -> Iterator[Finding]:
    yield from _permissions(deployment)
    yield from _replicas(deployment)
    yield from _scheduler_log(deployment)


def _permissions(deployment: Deployment) -> Iterator[Finding]:
    project, options = deployment.project, deployment.options
    needs = [
        (project.create_work, os.X_OK, "run"),
        (project.download_dir, os.W_OK | os.X_OK, "write to"),
        (project.upload_dir, os.X_OK, "read"),
        (project.directory / "templates", os.W_OK | os.X_OK, "write to"),
    ]
    if not options.watch:
        archive = archive_directory(project, options).absolute()
        nearest = next(path for path in (archive, *archive.parents) if path.exists())
        needs.append((nearest, os.W_OK | os.X_OK, "keep the archive in"))
    for path, mode, action in needs:
        if not os.path.lexists(path):
            fix = "check --project and the paths in config.xml"
            yield Finding(Severity.FATAL, f"{path} does not exist", fix)
        elif not os.access(path, mode):
            fix = "run kotree as the project's owner"
            yield Finding(Severity.FATAL, f"cannot {action} {path}", fix)


def _replicas(deployment: Deployment) -> Iterator[Finding]:
    project, tables, quorum = deployment.project, deployment.tables, deployment.spec.quorum
    hosts = tables.hosts if tables else []
    fix = "set <one_result_per_user_per_wu>1</one_result_per_user_per_wu> in config.xml"
    # That takes a row in the table of results, and under `watch` we write none.
    can_keep_checks_apart = deployment.confirm and not deployment.options.watch
    if quorum == 1 and deployment.app:
        quorum = max(deployment.app.target_nresults, 1)
    if project.flag("one_result_per_user_per_wu"):
        users = {host.user for host in hosts if host.last_contact}
        if 0 < len(users) < quorum:
            yield Finding(
                Severity.WARNING,
                f"each job needs {quorum} users, and the project has {len(users)} with a host",
                "attach hosts under more accounts, or lower @quorum",
            )
    elif quorum > 1 and not project.flag("one_result_per_host_per_wu"):
        problem = "one host can get every replica of a job, and then agrees with itself"
        yield Finding(Severity.WARNING, problem, fix)
    elif can_keep_checks_apart and tables and len({host.user for host in hosts}) != 1:
        problem = "a check can go to the user whose result it checks, and must then be sent again"
        yield Finding(Severity.WARNING, problem, fix)


def _scheduler_log(deployment: Deployment) -> Iterator[Finding]:
    project, tables = deployment.project, deployment.tables
    if not project.flag("debug_send"):
        yield Finding(
            Severity.WARNING,
            "the scheduler's log does not say how much work hosts ask for",
            "set <debug_send>1</debug_send> in config.xml",
        )
    if project.number("sched_debug_level", 3) < 3:
        yield Finding(
            Severity.WARNING,
            "the scheduler's log leaves out requests",
            "set <sched_debug_level>3</sched_debug_level> in config.xml",
        )
        return
    logs = project.scheduler_logs
    for log in logs:
        if not os.access(log, os.R_OK):
            problem = f"cannot read {log}, so hosts that get no work go unseen"
            yield Finding(Severity.WARNING, problem, "make it readable by the project's group")
    # A new project has no log, but then no host has called either.
    last_contact = max((host.last_contact for host in tables.hosts), default=0) if tables else 0
    last_line = max((log.stat().st_mtime for log in logs), default=0)
    if last_contact > last_line + _LOG_LAG_SECONDS:
        yield Finding(
            Severity.WARNING,
            f"hosts' latest requests are in no log_*/scheduler.log of {project.directory}, so "
            "those that get no work go unseen",
            "let the web server write to log_<its host name>, and if that is on another machine, "
            "mount or link it there",
        )
