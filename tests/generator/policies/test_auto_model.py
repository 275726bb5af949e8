"""`auto` with few jobs, where a model picks each point."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import special_ortho_group

from generator import Study
from generator.policies.auto import dealer
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.gaussian_process import Belief, GaussianProcess
from generator.policies.auto.trust_region import TrustRegion
from specs import parse_spec
from tests.support.studies import best_point, bowl, bowl_spec, cube_spec, search

WORDS = " ".join(f"w{index}" for index in range(12))


def test_it_starts_at_the_centre_and_steps_along_each_side():
    params = Study(cube_spec(2)).ask(5).params
    assert params == pytest.approx(np.array([[0, 0], [3, 0], [0, 3], [-3, 0], [0, -3]]))


def test_it_starts_around_the_default_even_at_the_end_of_a_range():
    lines = "@parameter a real [0 10] default 10\n@parameter b real [0 10] default 4\n"
    params = Study(parse_spec(f"{lines}@metric m\n@goal m")).ask(5).params
    assert params == pytest.approx(np.array([[10, 4], [7, 4], [10, 7], [4, 4], [10, 1]]))


def test_a_hundred_jobs_find_the_floor_of_a_narrow_slanting_valley():
    axes = special_ortho_group.rvs(4, random_state=1) * [1, 5, 20, 100]

    def valley(params):
        squares = np.square((params - 1.3) @ axes).sum(axis=1)
        return squares + 0.01 * squares**1.2

    study = Study(cube_spec(4))
    search(study, valley, 25, 4)
    assert study.best().goal < 1e-3


def test_jobs_that_are_still_out_are_not_picked_again():
    study = Study(cube_spec(2))
    search(study, lambda x: np.sin(x).sum(axis=1), 2, 4)
    params = np.vstack([study.ask(1).params for _ in range(6)])
    assert pdist(params).min() > 0.1


@pytest.mark.parametrize(
    ("constraint", "optimum"),
    [
        ("ring <= 1 and height >= 0.6", -1.4),
        ("not (ring > 1 or height < 0.6)", -1.4),
        ("ring <= 1 or height > 99", -(2**0.5)),
        ("ring <= 1\n@constraint x <= 0.6", -1.4),
        ("abs(ring - 1) <= 0.001", -(2.002**0.5)),
    ],
)
def test_it_walks_along_the_edges_of_constraints(constraint, optimum):
    def program(params):
        x, y = params.T
        return np.column_stack([-x - y, x**2 + y**2, y - 0.2])

    study = Study(bowl_spec(f"@metric ring\n@metric height\n@constraint {constraint}"))
    search(study, program, 20, 4)
    assert optimum - 1e-12 <= study.best().goal < optimum + 1e-3


def test_a_penalty_without_the_constraints_metric_does_not_spoil_the_fit():
    study = Study(bowl_spec("@metric size\n@constraint size <= 0.5\n@penalty error = 100"))
    for _ in range(15):
        jobs = study.ask(4)
        crashed = jobs.params[:, 1] > 2
        study.fail(jobs.ids[crashed])
        metrics = np.column_stack([bowl(jobs.params), jobs.params[:, 0]])
        study.tell(jobs.ids[~crashed], metrics[~crashed])
    assert best_point(study)[0] == pytest.approx([0.5, -2], abs=0.01)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_best_of_many_words_is_found_wherever_it_stands(seed):
    levels = np.random.default_rng(seed).permutation(12)
    study = Study(bowl_spec(f"@parameter word choice [{WORDS}]"), seed=seed)
    search(study, lambda x: bowl(x) + levels[x[:, 2].astype(int)], 20, 4)
    assert study.best().params["word"] == f"w{levels.argmin()}"
    assert study.best().goal < 0.01


def test_a_wide_fleet_tries_far_words_as_often_as_near_ones():
    study = Study(bowl_spec(f"@parameter word choice [{WORDS}]"))
    search(study, lambda x: bowl(x) + 50 * (x[:, 2] != 0), 4, 500)
    counts = np.bincount(study.ask(20_000).params[:, 2].astype(int))
    assert counts[0] > counts[1:].sum() / 2
    assert counts[1:4].sum() == pytest.approx(counts[9:].sum(), rel=0.25)


@pytest.mark.parametrize(("seconds", "is_modelled"), [(None, False), (1, False), (3600, True)])
def test_the_model_goes_on_for_longer_when_jobs_are_dear(seconds, is_modelled, monkeypatch):
    study, calls = Study(bowl_spec()), []
    jobs = study.ask(3000)
    study.tell(jobs.ids, -jobs.ids, cpu_time=seconds)
    propose = TrustRegion.propose
    monkeypatch.setattr(TrustRegion, "propose", lambda *given: calls.append(1) or propose(*given))
    assert len(study.ask(20)) == 20
    assert bool(calls) == is_modelled


def test_all_words_of_a_choice_are_equally_far_apart():
    discrete = Discrete(bowl_spec(f"@parameter word choice [{WORDS}]"))
    points = np.column_stack([np.zeros((12, 2)), (np.arange(12) + 0.5) / 12])
    assert pdist(discrete.coded(points)) == pytest.approx(0.5)


def test_rounding_keeps_to_a_valley_across_the_grid():
    discrete = Discrete(parse_spec("@parameter a real [0 1]\n@parameter n integer [1 4]\n@goal a"))
    on_floor = np.linspace(0.05, 0.95, 7)[:, None] * [1, 1]
    rounded = discrete.rounded(on_floor, np.array([[1, 1], [1e-6, -1e-6]]))
    assert sorted(set(rounded[:, 1].round(9))) == [0.125, 0.375, 0.625, 0.875]
    assert rounded[:, 0] == pytest.approx(rounded[:, 1])


def test_the_process_learns_which_parameter_does_not_matter():
    points, probes = np.split(np.random.default_rng(0).random((90, 3)), [60])

    def wave(x):
        return (np.sin(6 * x[:, 0]) * np.cos(4 * x[:, 1]))[:, None]

    process = GaussianProcess(3)
    errors = [
        np.abs(process.fit(points, wave(points), points[0], steps).mean(probes) - wave(probes))
        for steps in (0, 30)
    ]
    weights = np.linalg.norm(process.axes, axis=1)
    assert weights[2] < weights[:2].min() / 5
    assert errors[1].mean() < errors[0].mean() / 3


def test_expecting_a_result_is_as_good_as_having_it():
    points, probes = np.split(np.random.default_rng(0).random((30, 2)), [10])
    posterior = GaussianProcess(2).fit(points, np.sin(5 * points[:, :1]), points[0], 0)
    belief, kernel = Belief(posterior, probes), posterior.kernel
    belief.expect(slice(0, 2))
    belief.expect(slice(2, 3))
    known, at = kernel.features(np.vstack([points, probes[:3]])), kernel.features(probes)
    covariance = kernel.between(known, known) + np.diag(kernel.noise(kernel.variance(known)))
    across = kernel.between(known, at)
    variance = kernel.variance(at) - (across * np.linalg.solve(covariance, across)).sum(axis=0)
    assert belief.deviation[:, 0] == pytest.approx(posterior.scales * variance**0.5, rel=1e-5)


def test_under_noise_the_response_surfaces_draw_the_jobs_downhill(monkeypatch):
    def late_heights(seed):
        study, rng = Study(cube_spec(6), seed=seed), np.random.default_rng(seed)
        return search(study, lambda x: rng.normal(x.sum(axis=1), 8), 12, 25).params.sum(axis=1)

    with_them = np.mean([late_heights(seed) for seed in range(3)])
    monkeypatch.setattr(dealer, "_BY_SURFACES", 0)
    assert with_them < np.mean([late_heights(seed) for seed in range(3)]) - 2
