import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from assessment.forecast.forest import Forest, grow

RANDOM = np.random.default_rng(1)
ROWS = RANDOM.random((120, 3))
TARGET = np.sin(6 * ROWS[:, 0]) + ROWS[:, 1]


@pytest.mark.parametrize(
    ("trees", "reference"), [("random", RandomForestRegressor), ("extra", ExtraTreesRegressor)]
)
@pytest.mark.parametrize("count", [1, 8, 101])
def test_it_predicts_what_scikit_learn_does(trees, reference, count):
    forest = grow(ROWS, TARGET, trees=trees, count=4, seed=3)
    expected = reference(4, random_state=3).fit(ROWS, TARGET / TARGET.std())
    thresholds = expected.estimators_[0].tree_.threshold
    rows = np.vstack([RANDOM.random((count, 3)), np.repeat(thresholds[:, None], 3, axis=1)])
    assert forest.predict(rows) == pytest.approx(TARGET.std() * expected.predict(rows))


def test_tiny_units_are_learned_as_well():
    forest = grow(ROWS, 1e-12 * TARGET, trees="extra", count=2, seed=1)
    assert 1e12 * forest.predict(ROWS) == pytest.approx(TARGET)


def test_any_rows_of_the_right_width_reach_a_leaf():
    forest = grow(ROWS, TARGET, trees="mixed", count=2, seed=1)
    assert np.isfinite(forest.predict(np.array([[np.nan, np.inf, -np.inf]]))).all()
    assert forest.predict(ROWS[:0]).shape == (0,)
    with pytest.raises(ValueError, match="3 columns"):
        forest.predict(ROWS[:, :2])


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("left", 0, 0),
        ("left", 1, 0),
        ("left", 0, 2**32 - 1),
        ("column", 0, 3),
        ("roots", 1, 10**6),
        ("threshold", -1, 0.5),
        ("threshold", -1, np.nan),
        ("values", -1, np.nan),
    ],
)
def test_a_damaged_node_is_refused(name, place, value):
    arrays = dict(grow(ROWS, TARGET, trees="random", count=2, seed=1).arrays())
    arrays[name][place] = value
    with pytest.raises(ValueError, match="a tree"):
        Forest(arrays, 3)
