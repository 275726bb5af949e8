"""From a server's records to how much work it should be given."""

from assessment.assessor import DEFAULT_WINDOW, Assessment, Assessor, assess_all
from assessment.records import Distributed, Queue, Records, Requests, TimeOuts
from assessment.tables import read_logs

__all__ = [
    "DEFAULT_WINDOW",
    "Assessment",
    "Assessor",
    "Distributed",
    "Queue",
    "Records",
    "Requests",
    "TimeOuts",
    "assess_all",
    "read_logs",
]
