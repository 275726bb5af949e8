"""What can be known before the daemon sends anything."""

import logging

from boinc_bridge.database import BoincDatabaseError
from boinc_bridge.doctor import Severity, examine
from boinc_bridge.names import Names
from boinc_bridge.options import Options
from boinc_bridge.project import Project
from boinc_bridge.submission import Submitter
from generator import Jobs
from specs import InputError, Spec

_log = logging.getLogger(__name__)


def preflight(spec: Spec, project: Project, options: Options) -> None:
    """Refuses a set-up that cannot work or would do harm, and logs what else is amiss."""
    for finding in examine(spec, project, options):
        if finding.severity == Severity.FATAL:
            kind = BoincDatabaseError if finding.may_pass else InputError
            raise kind(f"{finding.problem}\nfix: {finding.fix}")
        _log.warning("%s; %s", finding.problem, finding.fix)


def dry_run(spec: Spec, project: Project, options: Options, jobs: Jobs) -> str:
    """What would be run to create these jobs. Nothing is written anywhere."""
    names = Names(options.name_prefix or spec.application, "TOKEN")
    return Submitter(spec, project, options, names).rehearse(jobs)
