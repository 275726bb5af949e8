"""A BOINC project as a fleet, and the daemon. Only this package knows BOINC's tables and files."""

from boinc_bridge.daemon import Daemon, dry_run, preflight
from boinc_bridge.doctor import Finding, Severity, daemon_entry, examine
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.names import Names
from boinc_bridge.options import Options
from boinc_bridge.project import Project
from boinc_bridge.records import active_hosts, read_project, read_recording

__all__ = [
    "BoincFleet",
    "Daemon",
    "Finding",
    "Names",
    "Options",
    "Project",
    "Severity",
    "active_hosts",
    "daemon_entry",
    "dry_run",
    "examine",
    "preflight",
    "read_project",
    "read_recording",
]
