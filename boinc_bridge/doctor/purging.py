"""The study's batch, and whether BOINC deletes its files and rows too soon, or never."""

from collections.abc import Iterator

from boinc_bridge import release
from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Command, is_on

_RETIRED = 4  # batch.state


def findings(deployment: Deployment) -> Iterator[Finding]:
    yield from _files(deployment)
    yield from _rows(deployment)
    yield from _batch(deployment)


def _files(deployment: Deployment) -> Iterator[Finding]:
    outputs = deployment.output_template.iter("file_info")
    are_kept = all(is_on(output.find("no_delete")) for output in outputs)
    is_delayed = deployment.project.number("delete_delay_hours") > 0
    if deployment.options.watch and not are_kept and not is_delayed:
        yield Finding(
            Severity.ERROR,
            "BOINC deletes outputs seconds after its assimilator has run, before we can read them",
            "set <delete_delay_hours>24</delete_delay_hours> in config.xml",
        )


def _rows(deployment: Deployment) -> Iterator[Finding]:
    purgers = [
        command
        for command in deployment.project.commands_for("db_purge")
        if not command.has("dont_delete")
        if not command.has("app") or command.serves(deployment.spec.application)
    ]
    reaching = [purger for purger in purgers if _reaches_our_batch(deployment, purger)]
    at_once = any(not (each.option("min_age_days") or "").strip("0.") for each in reaching)
    if deployment.options.watch and at_once:
        problem = "db_purge can delete a work unit before we have seen it"
        yield Finding(Severity.ERROR, problem, "give db_purge --min_age_days 7")
    has_row = deployment.tables and deployment.tables.batch
    if purgers and not reaching and deployment.batch and not has_row:
        yield Finding(
            Severity.WARNING,
            f"this db_purge spares a batch until it is retired, and batch {deployment.batch} has "
            "no row to retire, so the study's work units stay in BOINC's tables for ever",
            "use --batch 0; work units' names already tell studies apart",
        )


def _reaches_our_batch(deployment: Deployment, purger: Command) -> bool:
    row = deployment.tables.batch if deployment.tables else None
    is_retired = row is not None and row.state == _RETIRED
    if purger.has("retired_wus"):
        return is_retired
    if purger.has("batch"):  # after 1.6
        return is_retired or not deployment.batch
    return not (deployment.batch and release.spares_batches(deployment.project, purger.program))


def _batch(deployment: Deployment) -> Iterator[Finding]:
    batch, row = deployment.batch, deployment.tables.batch if deployment.tables else None
    if batch and deployment.project.flag("user_filter"):
        problem = f"with <user_filter>, the jobs of batch {batch} go only to the user of that id"
        yield Finding(Severity.ERROR, problem, "use --batch 0")
    if row and not deployment.project.commands_for("feeder_user"):
        yield Finding(
            Severity.WARNING,
            f"batch {batch} is user {row.user_id}'s {row.name!r}. Our jobs would count as part of "
            "it, and be cancelled with it",
            "unless it was made for this study, use --batch 0",
        )
