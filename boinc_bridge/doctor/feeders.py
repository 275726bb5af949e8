"""Whether the study's jobs reach hosts, its checks first, without keeping other apps' jobs back."""

from collections.abc import Iterator

from boinc_bridge import release
from boinc_bridge.doctor.deployment import Deployment, Process
from boinc_bridge.doctor.tables import App, Tables
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import OTHER_ORDERS, PRIORITY_ORDERS, Command, stop_command

_BY_PRIORITY = "--priority_order_create_time"


def findings(deployment: Deployment) -> Iterator[Finding]:
    tables, app = deployment.tables, deployment.app
    if not (tables and app):
        return
    feeders = deployment.project.commands_for("feeder")
    running = [process for process in deployment.processes if process.command.runs("feeder")]
    restart = f"{stop_command(running[0].pid_file)}; bin/start" if running else ""
    of_config = [each for feeder in feeders for each in _feeder(deployment, tables, app, feeder)]
    for finding in of_config:
        fix = f"{finding.fix}, and restart it: {restart}" if restart else finding.fix
        yield Finding(finding.severity, finding.problem, fix)
    for process in () if of_config else running:
        for problem, severity in _outdated(deployment, tables, app, process):
            yield Finding(severity, problem, f"restart it: {restart}")
    if feeders and not any(_takes(feeder, app) for feeder in feeders):
        problem = f"the feeder's --appids leaves out '{app.name}', so its jobs are never sent"
        yield Finding(Severity.ERROR, problem, f"add {app.id} to that list, and restart the feeder")
    yield from _weight(tables, app, feeders)
    yield from _users_feeder(deployment, tables, feeders)
    yield from _priority(deployment, app)


def _takes(feeder: Command, app: App) -> bool:
    listed = feeder.option("appids")
    return listed is None or str(app.id) in listed.replace(" ", "").split(",")


def _feeder(deployment: Deployment, tables: Tables, app: App, feeder: Command) -> Iterator[Finding]:
    """What the feeder's own options are to blame for."""
    if feeder.runs("feeder_user") or not _takes(feeder, app):
        return
    others = [
        f"'{other.name}'"
        for other in tables.apps
        if other != app and not other.deprecated
        if tables.versions_of(other) and _takes(feeder, other)
    ]
    if others and not feeder.has("allapps"):
        yield Finding(
            Severity.ERROR,
            f"the feeder takes all apps' jobs from one queue, so those of {', '.join(others[:3])}"
            f"{' and others' * (len(others) > 3)} wait behind all of ours, and ours behind theirs",
            "add --allapps to the feeder's <cmd>",
        )
    if not deployment.confirm or feeder.has("batch_accel"):
        return
    orders = [word for word in feeder.words if word.lstrip("-") in PRIORITY_ORDERS + OTHER_ORDERS]
    never = "so checks wait behind all ordinary jobs, and a record may never be confirmed"
    if not orders and release.sorts_by_priority(deployment.project, feeder.program) is False:
        problem = f"this release's feeder takes the lowest priority first, {never}"
        yield Finding(Severity.ERROR, problem, f"add {_BY_PRIORITY} to the feeder's <cmd>")
    elif orders and (order := orders[-1]).lstrip("-") in OTHER_ORDERS:
        fix = f"put {_BY_PRIORITY} in its place in the feeder's <cmd>"
        if order.endswith("priority_asc"):
            problem = f"with {order}, the feeder takes the lowest priority first, {never}"
            yield Finding(Severity.ERROR, problem, fix)
        else:
            problem = f"with {order}, the feeder gives checks no head start"
            yield Finding(Severity.WARNING, problem, fix)


def _outdated(
    deployment: Deployment, tables: Tables, app: App, process: Process
) -> Iterator[tuple[str, Severity]]:
    """What is wrong only with the feeder that runs now."""
    for finding in _feeder(deployment, tables, app, process.command):
        yield f"the feeder still runs with its old options: {finding.problem}", finding.severity
    if process.command.has("allapps") and app.create_time > process.started:
        problem = (
            f"with --allapps, the feeder divides its slots as it starts, and '{app.name}' was "
            "added later, so its jobs are not sent"
        )
        yield problem, Severity.ERROR


def _weight(tables: Tables, app: App, feeders: list[Command]) -> Iterator[Finding]:
    total = sum(each.weight for each in tables.apps if not each.deprecated)
    if any(feeder.has("allapps") for feeder in feeders) and total > 0 >= app.weight:
        yield Finding(
            Severity.ERROR,
            f"'{app.name}' has a weight of 0, so with --allapps the feeder takes none of its jobs",
            f"UPDATE app SET weight = 1 WHERE id = {app.id}; and restart the feeder",
        )


def _users_feeder(
    deployment: Deployment, tables: Tables, feeders: list[Command]
) -> Iterator[Finding]:
    users = [user for feeder in feeders for user in feeder.options("user")]
    is_listed = tables.batch is not None and str(tables.batch.user_id) in users
    if feeders and all(feeder.runs("feeder_user") for feeder in feeders) and not is_listed:
        yield Finding(
            Severity.ERROR,
            "feeder_user sends only the batches of the users that it is given, and batch "
            f"{deployment.batch} is not one of them",
            "add a row to the batch table for a user after --user, and give kotree --batch with "
            "its id; or run the plain feeder",
        )


def _priority(deployment: Deployment, app: App) -> Iterator[Finding]:
    """Checks have a priority of one more than ordinary jobs."""
    project, priority = deployment.project, deployment.options.priority or 0
    thresholds = []
    if project.flag("batch_accel") and app.n_size_classes > 0:
        thresholds.append((1, "<batch_accel>", "hosts with a low turnaround"))
    if (reliable := int(project.number("reliable_on_priority"))) and not app.beta:
        hosts = "hosts with 10 valid results of the app version in a row"
        thresholds.append((reliable, "<reliable_on_priority>", hosts))
    for least, setting, hosts in thresholds:
        fix = f"give kotree --priority {least - 2}"
        if priority >= least:
            problem = f"with {setting}, jobs of priority {priority} go only to {hosts}"
            yield Finding(Severity.ERROR, problem, fix)
        elif priority + 1 >= least and deployment.confirm:
            problem = f"with {setting}, checks, which have priority {least}, go only to {hosts}"
            yield Finding(Severity.WARNING, problem, f"if those are few, {fix}")
    if deployment.confirm and app.homogeneous_redundancy and project.flag("hr_allocate_slots"):
        yield Finding(
            Severity.WARNING,
            "with <hr_allocate_slots> and homogeneous redundancy, the feeder ignores priorities, "
            "so checks wait behind ordinary jobs",
            "remove <hr_allocate_slots>, or keep the queue short with --max-unsent",
        )
