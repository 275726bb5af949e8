"""The app: its versions, their devices, and what BOINC has learned of its jobs."""

import re
from collections.abc import Iterator

from boinc_bridge import plan_classes
from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.doctor.tables import App, Tables, Version
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Project
from boinc_bridge.scheduler_log import CPU, processors_of
from specs import Spec
from specs.errors import suggest

_RATED_AFTER = 100  # results of a version, from which the scheduler trusts its pfc_avg
_FAR_OFF = 3
_KEEP_FIRST_SPEED = (8, 2, 0), (8, 2, 8)  # the first and the last such client


def findings(deployment: Deployment) -> Iterator[Finding]:
    name, tables = deployment.spec.application, deployment.tables
    if not tables:
        return
    if not (app := tables.app):
        yield Finding(
            Severity.FATAL,
            f"the project has no app '{name}'{suggest(name, [app.name for app in tables.apps])}",
            "correct @application, or add the app with `kotree setup` or bin/xadd",
        )
        return
    versions = tables.versions_of(app)
    if app.deprecated:
        problem = f"the app '{name}' is deprecated"
        yield Finding(Severity.ERROR, problem, "undeprecate it in the ops pages")
    elif not versions:
        fix = f"put the program under apps/{name}/ and run bin/update_versions"
        yield Finding(Severity.ERROR, f"the app '{name}' has no current version", fix)
    if app.beta:
        problem = f"'{name}' is a beta app, so only volunteers who accept test work get its jobs"
        yield Finding(Severity.NOTE, problem, "to reach all, clear its beta flag in the ops pages")
    if app.target_nresults > 1 and deployment.spec.quorum == 1:
        yield Finding(
            Severity.WARNING,
            f"'{name}' has adaptive replication, so a job that goes to a host which BOINC does not "
            f"yet trust is run {app.target_nresults} times, and its result waits for them all",
            f"unless that is meant: UPDATE app SET target_nresults = 0 WHERE id = {app.id}; "
            "and touch reread_db",
        )
    yield from _devices(deployment, tables, versions)
    yield from _history(deployment.project, app, versions)


def _devices(deployment: Deployment, tables: Tables, versions: list[Version]) -> Iterator[Finding]:
    classes = {version.plan_class for version in versions}
    gpus = sorted(each for each in classes if _uses_gpu(deployment.project, each))
    timed = _times_in_goal(deployment.spec)
    if gpus and "cpu_time" in timed:
        yield Finding(
            Severity.WARNING,
            f"the goal depends on cpu_time, which leaves out the GPU's time under the plan class "
            f"{gpus[0]}, so it cannot compare results from different devices",
            "use a cost that the program counts, such as steps, or an app with CPU versions only",
        )
    elif len(classes) > 1 and "elapsed" in timed:
        yield Finding(
            Severity.WARNING,
            f"the goal depends on elapsed, and the app has {len(classes)} plan classes, so a "
            "setting looks better for having run on a faster device",
            "use a cost that the program counts, such as steps, or an app with one plan class",
        )
    first, last = _KEEP_FIRST_SPEED
    if gpus and (count := sum(first <= host.client <= last for host in tables.hosts)):
        yield Finding(
            Severity.WARNING,
            f"{count} of the {len(tables.hosts)} newest hosts run a client from 8.2.0 to 8.2.8, "
            "which keeps the first speed that it is told for an app version. For a GPU that is a "
            "guess, so it may stop honest jobs at their limit",
            "ask volunteers with GPUs to update to 8.2.9 or later",
        )


def _uses_gpu(project: Project, plan_class: str) -> bool:
    if (declared := plan_classes.declared(project)) is None:
        return CPU not in processors_of(plan_class)
    return bool(re.search(r"<gpu_type>\s*[^<\s]", declared.get(plan_class, "")))


def _times_in_goal(spec: Spec) -> set[str]:
    """Which of cpu_time and elapsed it depends on, also through derived metrics."""
    names: set[str] = set()
    waiting = spec.goal_formulas
    while waiting:
        new = {reference.name for reference in waiting.pop().references} - names
        names |= new
        waiting += [spec.derived[name] for name in new if name in spec.derived]
    return names & {"cpu_time", "elapsed"}


def _history(project: Project, app: App, versions: list[Version]) -> Iterator[Finding]:
    if project.flag("rte_no_stats"):
        yield Finding(
            Severity.WARNING,
            "with <rte_no_stats>, BOINC never learns how fast a host runs the app, so durations "
            "and time limits rest on its benchmark, and for a GPU on a guess",
            "remove <rte_no_stats> from config.xml",
        )
        return
    rated = [v for v in versions if not v.plan_class and v.pfc_n > _RATED_AFTER and v.pfc_avg > 0]
    if not rated:
        return
    ratio = max(rated, key=lambda version: version.pfc_n).pfc_avg
    if (factor := max(ratio, 1 / ratio)) > _FAR_OFF:
        yield Finding(
            Severity.NOTE,
            f"the estimates of '{app.name}' have been {factor:,.0f} times too "
            f"{'high' if ratio < 1 else 'low'}, and hosts' speeds have been fitted to that, so "
            "kotree gives rsc_fpops_est and rsc_fpops_bound on the same scale",
            "none is needed. Do not reset the app's statistics while jobs are out",
        )
