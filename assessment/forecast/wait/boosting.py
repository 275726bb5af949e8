"""Boosted trees. Growing them needs LightGBM, and using them does not."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from assessment.forecast.forest import Forest, rounded_down
from assessment.forecast.model_file import Arrays, under
from assessment.forecast.models import require
from assessment.forecast.wait.features import View
from assessment.forecast.wait.learning import Examples, Lesson, in_batches
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.scores import CLASSES
from specs.arrays import Floats, Ints

_JOBS_AN_EPOCH, _ROUNDS_AN_EPOCH = 7000, 25
_MOST_VALIDATED = 10_000
_PATIENCE = 30
_SETTINGS = {
    "objective": "multiclass",
    "num_class": CLASSES,
    "learning_rate": 0.07,
    "num_leaves": 24,
    "lambda_l2": 10,
    "max_bin": 63,
    "use_missing": False,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


class BoostedTrees:
    def __init__(self, view: View, forests: list[Forest]) -> None:
        self._view, self._forests = view, forests
        self.stopped_at = len(forests[0])

    def odds(self, states: States, rows: Ints) -> Floats:
        def of_batch(batch: Ints) -> Floats:
            features = self._view(states, batch).astype(np.float64)
            sums = [len(forest) * forest.predict(features) for forest in self._forests]
            return softmax(np.column_stack(sums), axis=1)

        return in_batches(of_batch, rows)

    def arrays(self) -> Arrays:
        numbered = enumerate(forest.arrays() for forest in self._forests)
        return {f"{k}.{name}": array for k, arrays in numbered for name, array in arrays.items()}

    @classmethod
    def restore(cls, view: View, sample: States, arrays: Arrays) -> Self:
        columns = view(sample, np.arange(1)).shape[1]
        return cls(view, [Forest(under(f"{k}.", arrays), columns) for k in range(CLASSES)])


def boost(view: View, lesson: Lesson) -> BoostedTrees:
    booster = grow_booster(view, lesson)
    trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    forests = [Forest(_flatten(trees[k::CLASSES]), booster.num_feature()) for k in range(CLASSES)]
    return BoostedTrees(view, forests)


def grow_booster(view: View, lesson: Lesson) -> Any:
    require("lightgbm")
    import lightgbm

    def dataset(examples: Examples) -> Any:
        features = in_batches(lambda rows: view(lesson.states, rows), examples.rows)
        return lightgbm.Dataset(features, examples.classes, weight=examples.weights)

    rng = np.random.default_rng(lesson.seed)
    examples = lesson.training.thinned(_JOBS_AN_EPOCH * lesson.epochs, rng)
    columns = view(lesson.states, examples.rows[:1]).shape[1]
    settings = _SETTINGS | {
        "feature_fraction": min(2.5 / columns**0.5, 1),
        "min_data_in_leaf": int(np.clip(len(examples.rows) // 200, 5, 100)),
        "seed": lesson.seed % 2**31,
    }
    rounds = lesson.stop_at or _ROUNDS_AN_EPOCH * lesson.epochs
    callbacks: list[Any] = [lambda state: lesson.on_progress((state.iteration + 1) / rounds)]
    validated = []
    if not lesson.stop_at:
        callbacks.append(lightgbm.early_stopping(_PATIENCE, verbose=False))
        validated.append(dataset(lesson.validation.thinned(_MOST_VALIDATED, rng)))
    return lightgbm.train(settings, dataset(examples), rounds, validated, callbacks=callbacks)


def _flatten(trees: list[dict[str, Any]]) -> Arrays:
    """Breadth first, which makes siblings neighbours, after their parent."""
    nodes, left = list(trees), []
    for own, node in enumerate(nodes):
        left.append(len(nodes) if "threshold" in node else own)
        if "threshold" in node:
            nodes += [node["left_child"], node["right_child"]]
    return {
        "roots": np.arange(len(trees), dtype=np.uint32),
        "left": np.array(left, np.uint32),
        "column": np.array([node.get("split_feature", 0) for node in nodes], np.uint32),
        "threshold": rounded_down(np.array([node.get("threshold", np.inf) for node in nodes])),
        "values": np.array([node.get("leaf_value", 0) for node in nodes], np.float64),
    }
