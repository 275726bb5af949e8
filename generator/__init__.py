"""The search: studies, the loop that feeds a fleet, the store, and this computer as a fleet."""

from generator.batches import Jobs, Outcomes, Prediction, State
from generator.fleet import Conditions, Fleet, FleetError
from generator.loop.running import run_loop
from generator.model.best import Best, NoBestError
from generator.programs.job_files import JobFile, parse_job_file
from generator.study import Study

__all__ = [
    "Best",
    "Conditions",
    "Fleet",
    "FleetError",
    "JobFile",
    "Jobs",
    "NoBestError",
    "Outcomes",
    "Prediction",
    "State",
    "Study",
    "parse_job_file",
    "run_loop",
]
