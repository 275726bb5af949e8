"""From a server's records to how much work it should be given."""

from assessment.assessor import Assessment, assess
from assessment.records import Distributed, Queue, Records, Requests, TimeOuts
from assessment.tables import read_logs

__all__ = [
    "Assessment",
    "Distributed",
    "Queue",
    "Records",
    "Requests",
    "TimeOuts",
    "assess",
    "read_logs",
]
