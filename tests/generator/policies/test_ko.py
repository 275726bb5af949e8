import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generator import Study
from generator.policies.ko import SAMPLERS, share_jobs
from generator.study import engine_of
from specs import parse_spec
from tests.support.studies import bowl, bowl_spec, search

RNG = np.random.default_rng(0)


def test_the_slides_shares():
    assert share_jobs(100, np.array([1.0, 1.0, 1.2, 1.4, 1.6]), RNG, minimised=True).tolist() == [
        24,
        24,
        20,
        17,
        15,
    ]


@pytest.mark.parametrize(
    ("losses", "minimised"), [([-1, 2, 3], True), ([0, 2, 3], True), ([1, 2, 9], False)]
)
def test_other_scores_share_by_rank(losses, minimised):
    assert share_jobs(110, np.array(losses, float), RNG, minimised=minimised).tolist() == [
        60,
        30,
        20,
    ]


@given(st.integers(0, 500), st.lists(st.floats(1e-300, 1e100), min_size=1, max_size=40))
def test_shares_add_up(count, losses):
    assert share_jobs(count, np.sort(losses), RNG, minimised=True).sum() == count


@pytest.mark.parametrize(
    ("name", "near_edges", "near_best"),
    [("uniform", 0.2, 0.2), ("chebyshev", 0.41, 0.14)],
)
def test_samplers_stay_in_the_cell_and_lean_their_way(name, near_edges, near_best):
    low, high, best = (np.full((20_000, 1), value) for value in (0.5, 0.75, 0.625))
    position = (SAMPLERS[name](low, high, best, RNG) - 0.5) / 0.25
    assert 0 <= position.min() <= position.max() <= 1
    assert np.mean(np.abs(position - 0.5) > 0.4) == pytest.approx(near_edges, abs=0.03)
    assert np.mean(np.abs(position - 0.5) < 0.1) == pytest.approx(near_best, abs=0.03)


def test_top_perturbs_the_best_point_and_stays_in_the_cube():
    low, high, best = (np.full((20_000, 1), value) for value in (0.0, 0.25, 0.2))
    points = SAMPLERS["top"](low, high, best, RNG)
    assert 0 < points.min() < 0.25 < points.max() < 1
    assert np.median(points) == pytest.approx(0.2, abs=0.002)
    assert np.median(np.abs(points - 0.2)) < 0.25 / 8


def test_kom_is_not_held_at_the_root_by_extremes_from_opposite_corners():
    spec = parse_spec("@parameter x real [0 1]\n@metric a\n@metric b\n@goal a*b")
    jobs = search(Study(spec, "kom"), lambda x: np.column_stack([0.1 + x, 2 - 1.5 * x]))
    assert np.median(jobs.params) < 0.1


def test_one_sampler_can_be_picked():
    last = {
        name: search(Study(bowl_spec(), "koe", sampler=name), bowl, 2).params.tobytes()
        for name in (None, *SAMPLERS)
    }
    assert len(set(last.values())) == 4


@pytest.mark.parametrize("goal", ["exp(m)", "maximize -exp(m)", "maximize 1/(100 + m)"])
def test_kom_follows_extremes_and_koe_means(goal):
    points = RNG.random((20_000, 1))
    values = np.where(points < 0.5, 1.0, RNG.normal(5, 5, points.shape))
    shares = {}
    for policy in ("koe", "kom"):
        study = Study(parse_spec(f"@parameter x real [0 1]\n@metric m\n@goal {goal}"), policy)
        study.observe(points, values)
        shares[policy] = np.mean(study.ask(1000).params < 0.5)
    assert shares["koe"] > 0.9
    assert shares["kom"] < 0.3


def test_the_ranked_list_equals_a_scan_of_all_cells():
    study = Study(bowl_spec(), "koe")
    search(study, bowl, 30)
    ranking, cells = (
        engine_of(study).model.ranking,
        np.arange(len(engine_of(study).model.evidence.tree)),
    )
    assert len(cells) > len(ranking.cells)
    np.testing.assert_allclose(
        ranking.losses[:32], np.sort(ranking.score(cells, optimistic=False))[:32]
    )
