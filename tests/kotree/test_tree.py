import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kotree import KOTree

seeds = st.integers(0, 2**32)


def learn_in_batches(tree, points, values, rng):
    cuts = np.sort(rng.integers(0, len(points) + 1, rng.integers(0, 12)))
    for rows in np.split(rng.permutation(len(points)), cuts):
        tree.learn(points[rows], values[rows], values[rows, 0])


def assert_matches_numpy(tree, points, values, rtol=1e-9):
    """Every cell holds the statistics of exactly the rows inside its box."""
    cells = np.arange(len(tree))
    summary, (lows, highs), (best, losses) = tree.summary(cells), tree.box(cells), tree.best(cells)
    for cell in cells:
        inside = ((points >= lows[cell]) & (points < highs[cell])).all(axis=1)
        own = values[inside]
        assert summary.n[cell].tolist() == [len(own)] * values.shape[1]
        np.testing.assert_allclose(summary.mean[cell], own.mean(axis=0), rtol=1e-12, atol=1e-12)
        assert (summary.min[cell] == own.min(axis=0)).all()
        assert (summary.max[cell] == own.max(axis=0)).all()
        assert losses[cell] == own[:, 0].min()
        assert best[cell].tolist() in points[inside][own[:, 0] == losses[cell]].tolist()
        if len(own) > 1:
            np.testing.assert_allclose(
                summary.variance[cell], own.var(axis=0, ddof=1), rtol=rtol, atol=1e-14
            )


@given(seeds, st.sampled_from([1, 2, 3, 6, 30, 70]), st.integers(0, 7), st.integers(1, 150))
def test_any_order_and_any_batches_match_numpy(seed, dimensions, height, count):
    rng = np.random.default_rng(seed)
    points, values = rng.random((count, dimensions)) ** 8, rng.normal(size=(count, 3))
    points[: count // 4] = points[0]
    trees = [KOTree(dimensions, 3, height=height) for _ in range(2)]
    for tree in trees:
        learn_in_batches(tree, points, values, rng)
        assert_matches_numpy(tree, points, values)
    assert len(trees[0]) == len(trees[1])


@given(seeds, st.sampled_from([1, 3, 70]), st.integers(0, 40))
def test_expansion_matches_numpy(seed, dimensions, first):
    rng = np.random.default_rng(seed)
    points, values = rng.random((80, dimensions)), rng.normal(size=(80, 2))
    points[first::3] = rng.normal(scale=20, size=points[first::3].shape)
    tree = KOTree(dimensions, 2, height=4)
    tree.learn(points[:first], values[:first], values[:first, 0])
    learn_in_batches(tree, points[first:], values[first:], rng)
    assert tree.summary([tree.root]).n[0, 0] == 80
    assert_matches_numpy(tree, points, values)


def test_expansion_relearns_nothing():
    rng = np.random.default_rng(1)
    points = np.vstack([rng.random((500, 2)), [[1.0, 1.0]] * 5])
    tree = KOTree(2, 1)
    tree.learn(points, rng.random((505, 1)))
    before, size = tree.predict(points), len(tree)
    tree.learn([[-0.5, 1.5]], [[99.0]])
    np.testing.assert_array_equal(tree.predict(points), before)
    assert len(tree) == size + 2
    assert [side.tolist() for side in tree.box([tree.root])] == [[[-1, 0]], [[1, 2]]]


@given(seeds)
def test_a_tiny_variance_near_1e9(seed):
    rng = np.random.default_rng(seed)
    points, values = rng.random((400, 2)), 1e9 + rng.normal(scale=1e-3, size=(400, 1))
    tree = KOTree(2, 1, height=2)
    learn_in_batches(tree, points, values, rng)
    assert_matches_numpy(tree, points, values, rtol=1e-3)


def test_the_slides_child_number():
    tree = KOTree(3, 1, height=1)
    tree.learn([[0.7, 0.6, 0.2]] * 2, [[0.0]] * 2)
    assert tree.state()["code"][1].tolist() == [1 * 1 + 2 * 1 + 4 * 0]


def test_a_prediction_comes_from_the_deepest_cell_with_enough_evidence():
    tree = KOTree(1, 1)
    tree.learn([[0.01], [0.02], [0.3], [0.9]], [[1.0], [3.0], [8.0], [100.0]])
    means = [tree.predict([[0.01]], evidence=k).mean[0, 0] for k in (1, 2, 3, 4, 9)]
    assert means == [1, 2, 4, 28, 28]
    assert tree.predict([[4.01]], evidence=1).mean[0, 0] == 28


def test_a_sparse_cell_borrows_what_it_lacks():
    tree = KOTree(1, 1)
    tree.learn([[0.1]] * 3 + [[0.9]], [[0.0]] * 3 + [[8.0]])
    borrowed = tree.summary(tree.locate([[0.9]]), evidence=4)
    assert (borrowed.n[0, 0], borrowed.mean[0, 0], borrowed.variance[0, 0]) == (
        1,
        8 / 4 + 2 * 3 / 4,
        16,
    )


def test_an_empty_tree_knows_nothing():
    summary = KOTree(2, 1).predict([[0.5, 0.5]])
    assert summary.n[0, 0] == 0
    assert np.isnan(summary[1:]).all()


def test_nan_and_infinity_stay_out_of_the_statistics():
    tree = KOTree(1, 2)
    tree.learn([[0.5]] * 3, [[np.nan, 1], [2, np.inf], [4, 3]])
    summary = tree.predict([[0.5]], evidence=1)
    assert (summary.n.tolist(), summary.mean.tolist()) == ([[2, 2]], [[3, 2]])


def test_splitting_stops_once_integers_are_apart():
    tree = KOTree(2, 1, resolution=[1 / 3, 1 / 2])
    grid = np.array([[(i + 0.5) / 3, (j + 0.5) / 2] for i in range(3) for j in range(2)])
    tree.learn(np.tile(grid, (10, 1)), np.tile(np.arange(6.0), 10)[:, None])
    assert tree.predict(grid).mean[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert len(tree) == 1 + 4 + 6


@pytest.mark.parametrize("dimensions", [3, 30])
def test_the_memory_cap_coarsens_and_keeps_what_is_well_known(dimensions):
    rng = np.random.default_rng(1)
    tree = KOTree(dimensions, 1, max_bytes=400_000)
    busy = np.full((100, dimensions), 0.3)
    for _ in range(30):
        tree.learn(
            np.vstack([busy, rng.random((1000, dimensions))]), [[7.0]] * 100 + [[0.0]] * 1000
        )
        assert tree.nbytes <= 400_000
    assert tree.summary([tree.root]).n[0, 0] == 33_000
    assert tree.predict(busy[:1]).mean[0, 0] == pytest.approx(7, abs=0.02)


def test_flags_follow_cells_through_coarsening():
    rng = np.random.default_rng(1)
    tree = KOTree(2, 1, max_bytes=0)
    tree.learn(rng.random((50, 2)) / 2, np.zeros((50, 1)))
    tree.learn([[0.9, 0.9]] * 99, [[5.0]] * 99)
    tree.take_flagged()
    tree.flag(tree.locate([[0.9, 0.9]]))
    tree.learn(rng.random((5000, 2)) / 2, np.zeros((5000, 1)))
    assert tree.locate([[0.9, 0.9]])[0] in tree.take_flagged()
    assert not len(tree.take_flagged())


def test_a_snapshot_needs_no_pickle_and_learns_on():
    rng = np.random.default_rng(1)
    points, values = rng.normal(size=(600, 3)), rng.normal(size=(600, 2))
    first, second, file = KOTree(3, 2), KOTree(3, 2), io.BytesIO()
    first.learn(points[:300], values[:300], values[:300, 0])
    np.savez(file, allow_pickle=False, **first.state())
    file.seek(0)
    second.restore(np.load(file, allow_pickle=False))
    second.learn(points[300:], values[300:], values[300:, 0])
    assert_matches_numpy(second, points, values)
    with pytest.raises(ValueError, match="does not fit"):
        KOTree(3, 5).restore(first.state())


@pytest.mark.parametrize(
    ("points", "values", "message"),
    [
        ([[0.5]], [[1]], "2 columns"),
        ([[0.5, np.nan]], [[1]], "finite"),
        ([[0.5, 1e30]], [[1]], "outside"),
        ([[0.5, 0.5]], [[1, 2]], "shape"),
    ],
)
def test_bad_rows_are_refused(points, values, message):
    with pytest.raises(ValueError, match=message):
        KOTree(2, 1).learn(points, values)
