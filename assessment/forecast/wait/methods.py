"""The methods that are compared, and the classifiers that they are made of."""

import numpy as np

from assessment.forecast.model_file import Arrays
from assessment.forecast.models import require
from assessment.forecast.wait import features
from assessment.forecast.wait.boosting import BoostedTrees, boost
from assessment.forecast.wait.learning import Classifier, Lesson
from assessment.forecast.wait.log import JOB
from assessment.forecast.wait.replay import replay

GRAPH, BLEND = "gat", "blend"
MORE_TREES = "more trees"  # like `trees`, from other draws of the jobs and the features
_TREES = {
    "bdt": features.flat,
    "summaries": features.few_summaries,
    **dict.fromkeys(("trees", MORE_TREES), features.summaries),
}
_NETWORKS = {"mlp": [features.flat], GRAPH: [features.prospects, features.relations]}
# Each is the mean of its classifiers' odds. The blend's is weighted, and has MORE_TREES too.
METHODS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("mlp", "bdt", "summaries", "trees", GRAPH)},
    **dict.fromkeys(("ensemble", BLEND), ("trees", GRAPH)),
}


def require_library(name: str) -> None:
    require("lightgbm" if name in _TREES else "torch")


def learn(name: str, lesson: Lesson) -> Classifier:
    if name in _TREES:
        return boost(_TREES[name], lesson)
    from assessment.forecast.wait.networks import descend

    return descend(_NETWORKS[name], lesson)


def restore_classifier(name: str, arrays: Arrays) -> Classifier:
    sample = replay(np.zeros(1, JOB))  # tells how many features a view has
    if name in _TREES:
        return BoostedTrees.restore(_TREES[name], sample, arrays)
    require_library(name)
    from assessment.forecast.wait.networks import Network

    return Network.restore(_NETWORKS[name], sample, arrays)
