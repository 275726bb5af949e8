"""A job's wait in a cluster's queue, from the scheduler's state when it is submitted."""

from assessment.forecast.wait.classes import CLASS_NAMES, class_of
from assessment.forecast.wait.evaluation import Evaluation, evaluate
from assessment.forecast.wait.log import INPUTS, Log
from assessment.forecast.wait.model import WaitModel, restore
from assessment.forecast.wait.replay import replay, states_after
from assessment.forecast.wait.swf import parse_swf, read_swf
from assessment.forecast.wait.training import Trained, train

__all__ = [
    "CLASS_NAMES",
    "INPUTS",
    "Evaluation",
    "Log",
    "Trained",
    "WaitModel",
    "class_of",
    "evaluate",
    "parse_swf",
    "read_swf",
    "replay",
    "restore",
    "states_after",
    "train",
]
