"""An emulated BOINC project as a fleet, its volunteers, and campaigns of many runs."""

from emulator.application import Application, load_application
from emulator.campaign import TrialStore, plan_trials, run_locally, run_on_cluster
from emulator.campaign_file import read_campaign
from emulator.comparison import by_goal, by_scenario
from emulator.emulation import Emulation, emulate, mean_flops, true_goal
from emulator.fleet import EmulatedFleet, Totals
from emulator.hosts import HostKinds, published_hosts, read_hosts
from emulator.state import Settings
from emulator.traces import read_traces
from emulator.volunteers import Population, Volunteers

__all__ = [
    "Application",
    "EmulatedFleet",
    "Emulation",
    "HostKinds",
    "Population",
    "Settings",
    "Totals",
    "TrialStore",
    "Volunteers",
    "by_goal",
    "by_scenario",
    "emulate",
    "load_application",
    "mean_flops",
    "plan_trials",
    "published_hosts",
    "read_campaign",
    "read_hosts",
    "read_traces",
    "run_locally",
    "run_on_cluster",
    "true_goal",
]
