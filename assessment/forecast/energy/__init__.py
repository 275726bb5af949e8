"""A run's energy from its settings, by a forest."""

from assessment.forecast.energy.evaluation import Comparison, Evaluation, evaluate, try_out
from assessment.forecast.energy.model import EnergyModel, restore
from assessment.forecast.energy.runs import Runs
from assessment.forecast.energy.scores import Score, score
from assessment.forecast.energy.studies import Studies, study
from assessment.forecast.energy.training import Trained, train

__all__ = [
    "Comparison",
    "EnergyModel",
    "Evaluation",
    "Runs",
    "Score",
    "Studies",
    "Trained",
    "evaluate",
    "restore",
    "score",
    "study",
    "train",
    "try_out",
]
