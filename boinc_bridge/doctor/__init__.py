"""What is wrong with a set-up, and how to fix it."""

import logging
from collections.abc import Sequence

from boinc_bridge.connection import BoincDatabaseError
from boinc_bridge.doctor import apps, daemons, feeders, jobs, purging, settings
from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.doctor.tables import read_tables
from boinc_bridge.findings import Finding, Severity, gravest_first
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project, daemon_xml
from boinc_bridge.submission import Submitter
from generator import Jobs
from specs import InputError, Spec

_SUBJECTS = (apps, daemons, jobs, feeders, purging, settings)
_log = logging.getLogger(__name__)


def examine(
    spec: Spec, project: Project, options: Options, *, confirm: bool = True
) -> list[Finding]:
    """All the findings, the gravest first. It changes nothing."""
    deployment, findings = Deployment(spec, project, options, confirm), []
    try:
        deployment.tables = read_tables(project, spec.application, deployment.batch, options)
    except BoincDatabaseError as error:
        fix = "check that it is up, and that config.xml's db_host, db_user and db_passwd reach it"
        findings.append(Finding(Severity.FATAL, str(error), fix, may_pass=True))
    for subject in _SUBJECTS:
        findings += subject.findings(deployment)
    return gravest_first(findings)


def preflight(spec: Spec, project: Project, options: Options, *, confirm: bool = True) -> None:
    """Refuses a set-up that cannot work or would do harm, and logs what else is amiss."""
    for finding in examine(spec, project, options, confirm=confirm):
        if finding.severity == Severity.FATAL:
            kind = BoincDatabaseError if finding.may_pass else InputError
            raise kind(f"{finding.problem}\nfix: {finding.fix}")
        level = logging.INFO if finding.severity == Severity.NOTE else logging.WARNING
        _log.log(level, "%s; %s", finding.problem, finding.fix)


def daemon_entry(words: Sequence[str], study: str) -> str:
    """A <daemon> entry whose files are named after the study, so that two entries do not clash."""
    return daemon_xml(words, "kotree_" + "".join(c if c.isalnum() else "_" for c in study))


def dry_run(spec: Spec, project: Project, options: Options, first_jobs: Jobs) -> str:
    """What would be run to create these jobs. Nothing is written anywhere."""
    names = Names(options.name_prefix or spec.application, "TOKEN")
    return Submitter(spec, project, options, names).rehearse(first_jobs)
