"""The core count that gives the shortest run, by an ensemble of bagged classifiers."""

from assessment.forecast.cores.evaluation import PAPER_ACCURACY, Comparison, Evaluation, evaluate
from assessment.forecast.cores.examples import Examples, Reading
from assessment.forecast.cores.model import CoresModel, restore
from assessment.forecast.cores.prediction import advise, try_out
from assessment.forecast.cores.scores import Score
from assessment.forecast.cores.training import train

__all__ = [
    "PAPER_ACCURACY",
    "Comparison",
    "CoresModel",
    "Evaluation",
    "Examples",
    "Reading",
    "Score",
    "advise",
    "evaluate",
    "restore",
    "train",
    "try_out",
]
