"""The methods that are compared, and the classifiers that they are made of."""

import numpy as np

from assessment.forecast.extra import require
from assessment.forecast.model_file import Arrays
from assessment.forecast.wait import features
from assessment.forecast.wait.boosting import BoostedTrees, boost
from assessment.forecast.wait.learning import Classifier, Lesson
from assessment.forecast.wait.log import JOB
from assessment.forecast.wait.replay import replay

GRAPH = "gat"
_TREES = {"bdt": features.flat, "summaries": features.few_summaries, "trees": features.summaries}
_NETWORKS = {"mlp": [features.flat], GRAPH: [features.prospects, features.relations]}
# Each is the mean of its classifiers' odds.
METHODS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("mlp", "bdt", "summaries", "trees", GRAPH)},
    "ensemble": ("trees", GRAPH),
}


def require_library(name: str) -> None:
    require("lightgbm" if name in _TREES else "torch")


def learn(name: str, lesson: Lesson) -> Classifier:
    if name in _TREES:
        return boost(_TREES[name], lesson)
    from assessment.forecast.wait.descent import descend

    return descend(_NETWORKS[name], lesson)


def restore_classifier(name: str, arrays: Arrays) -> Classifier:
    sample = replay(np.zeros(1, JOB))  # tells how many features a view has
    if name in _TREES:
        return BoostedTrees.restore(_TREES[name], sample, arrays)
    require_library(name)
    from assessment.forecast.wait.descent import Network

    return Network.restore(_NETWORKS[name], sample, arrays)
