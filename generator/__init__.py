"""The search: studies, the loop that feeds a fleet, the store, and this computer as a fleet."""

from generator.batches import Jobs, Outcomes, State
from generator.fleet import Fleet, FleetError
from generator.job_files import JOB_FILE, Invocation, invocations, parse_job_file
from generator.local import LocalFleet
from generator.loop import Loop, Plan, Tick
from generator.model.best import Best, NoBestError
from generator.model.goal import INFEASIBLE
from generator.model.sizing import ConstantLength
from generator.policies import DEFAULT_POLICY, POLICIES, Knowledge, Policy, Results
from generator.results import UnreadableError, parse_result, read_output
from generator.stopping import Stop
from generator.store.database import StoreError, database_url, without_password
from generator.store.ledger import Ledger, StudyBusyError
from generator.store.status import Status, read_status
from generator.store.stored import StoredStudy
from generator.store.transfer import export_columns, export_rows, import_table
from generator.study import Prediction, Study

__all__ = [
    "DEFAULT_POLICY",
    "INFEASIBLE",
    "JOB_FILE",
    "POLICIES",
    "Best",
    "ConstantLength",
    "Fleet",
    "FleetError",
    "Invocation",
    "Jobs",
    "Knowledge",
    "Ledger",
    "LocalFleet",
    "Loop",
    "NoBestError",
    "Outcomes",
    "Plan",
    "Policy",
    "Prediction",
    "Results",
    "State",
    "Status",
    "Stop",
    "StoreError",
    "StoredStudy",
    "Study",
    "StudyBusyError",
    "Tick",
    "UnreadableError",
    "database_url",
    "export_columns",
    "export_rows",
    "import_table",
    "invocations",
    "parse_job_file",
    "parse_result",
    "read_output",
    "read_status",
    "without_password",
]
