"""Effects and cells, against the formulas that made the results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from generator.loop import exchange
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.reader import StudyReader
from generator.store.trust import distrust
from generator.store.writer import StudyWriter
from generator.views.cells import cells_over_pairs
from generator.views.effects import fit_effects
from generator.views.status import read_ruled_hosts, read_state
from tests.support.crowd import Crowd, run
from tests.support.reports import PLANE, empty, imported, plane, sampled
from tests.support.studies import bowl_spec


def by_name(effects):
    return {effect.parameter.name: effect for effect in effects.each}


def test_shares_and_curves_of_real_log_and_choice_parameters():
    rng = np.random.default_rng(0)
    x, idle, exponent = rng.random((3, 1500))
    kind = rng.integers(3, size=1500)
    goal = np.sin(2 * np.pi * x) + 2 * exponent + (kind == 2) + rng.normal(0, 0.3, 1500)
    spec = "@parameter x real [0 1]\n@parameter idle real [0 1]\n@parameter r real [1 1000] log\n"
    spec += "@parameter kind choice [a b c]\n@parameter fixed real [2 2]\n@metric m\n@goal m"
    kinds = np.array(["a", "b", "c"])[kind]
    imported(spec, x=x, idle=idle, r=1000**exponent, kind=kinds, fixed=2, m=goal)
    effects = by_name(fit_effects(sampled()))
    variances = {"x": 1 / 2, "r": 4 / 12, "kind": 2 / 9, "idle": 0}
    assert list(effects) == list(variances)
    for name, variance in variances.items():
        share = variance / sum(variances.values())
        assert effects[name].share == pytest.approx(share, abs=0.03)
    assert effects["idle"].share_interval[0] == 0
    np.testing.assert_allclose(effects["kind"].goal, [1, 1, 2], atol=0.06)
    truth = 1 / 3 + 2 * np.log10(effects["r"].values) / 3
    np.testing.assert_allclose(effects["r"].goal, truth, atol=0.1)


def test_the_band_holds_the_true_curve_about_19_times_in_20():
    rng, inside, widths = np.random.default_rng(0), [], []
    imported("@parameter x real [0 1]\n@metric m\n@goal m", x=rng.random(300), m=np.zeros(300))
    sample = sampled()
    for _ in range(20):
        values = np.sin(5 * sample.params) + rng.normal(0, 0.1 + sample.params / 2)
        [effect] = fit_effects(replace(sample, measured=values, values=values)).each
        truth = np.sin(5 * effect.values)
        inside.append((effect.low <= truth) & (truth <= effect.high))
        widths.append(np.mean(effect.high - effect.low) / 2)
    assert 0.92 < np.mean(inside) < 0.995
    assert np.mean(widths) < 0.15


def test_an_idle_parameter_gets_no_credit_for_where_the_search_crowded():
    rng = np.random.default_rng(0)
    x, y = np.hstack([rng.random((2, 200)), rng.normal(0.3, 0.01, (2, 2000))])
    imported(PLANE, x=x, y=y, m=(x - 0.3) ** 2 + rng.normal(0, 0.01, 2200))
    effects = by_name(fit_effects(sampled()))
    assert effects["x"].share > 0.95
    assert effects["y"].share < 0.005


def test_what_two_parameters_do_together_counts_for_both_and_makes_them_the_pair():
    x, y, z = np.random.default_rng(0).uniform(-1, 1, (3, 200))
    spec = "".join(f"@parameter {name} real [-1 1]\n" for name in "xyz") + "@metric m\n@goal m"
    imported(spec, x=x, y=y, z=z, m=x + 3 * y * z)
    effects = fit_effects(sampled())
    shares = {name: effect.share for name, effect in by_name(effects).items()}
    assert shares == pytest.approx({"x": 0.25, "y": 0.75, "z": 0.75}, abs=0.03)
    pair = effects.pair
    assert {pair.along.parameter.name, pair.other.name} == {"y", "z"}
    assert pair.share == pytest.approx(0.75, abs=0.03)
    truth = 3 * np.outer(pair.other_values, pair.along.values)
    np.testing.assert_allclose(pair.goal, truth, atol=0.05)


def test_a_goal_on_a_spread_follows_the_noise_and_not_the_mean():
    x, y = (rng := np.random.default_rng(0)).random((2, 3000))
    imported(PLANE.replace("@goal m", "@goal var(m)"), x=x, y=y, m=rng.normal(20 * x, 1 + y))
    first, second = fit_effects(sampled()).each
    assert (first.parameter.name, second.share_interval[0]) == ("y", 0)
    np.testing.assert_allclose(first.goal, (1 + first.values) ** 2, atol=0.4)


def test_the_levels_of_cases_are_taken_out():
    Path("cases.csv").write_text("item\n" + "".join(f"c{n}\n" for n in range(5)))
    points, case = plane(1000), np.arange(1000) % 5
    points |= {"m": points["m"] + 10 * case, "item": [f"c{n}" for n in case]}
    imported(PLANE + "@cases cases.csv", **points)
    shares = [effect.share for effect in fit_effects(sampled()).each]
    assert shares == pytest.approx([0.9, 0.1], abs=0.03)


def test_each_cell_has_the_statistics_of_the_results_inside_it():
    rng = np.random.default_rng(0)
    n, x = rng.integers(1, 8, 900), 10 ** rng.uniform(-2, 1, 900)
    m, failed = n + rng.normal(0, 1, 900), rng.random(900) < x / 10
    spec = "@parameter n integer [1 7]\n@parameter x real [0.01 10] log\n@metric m\n"
    spec += "@goal maximize exp(m) - std(m)\n@constraint m <= 5"
    imported(spec, n=n, x=x, m=np.where(failed, np.nan, m), cpu_time=100 * x)
    cells = cells_over_pairs(sampled(), [0, 1])[0, 1]
    assert len(cells.count) > 50
    assert cells.count.sum() == 900
    assert 0.9 < cells.area.sum() < 1 + 1e-9
    for cell, ((n0, n1), (x0, x1)) in enumerate(cells.edges):
        inside = (n0 < n) & (n < n1) & (x0 <= x) & (x < x1)
        assert cells.count[cell] == inside.sum()
        assert cells.failure_rate[cell] == pytest.approx(failed[inside].mean())
        if len(own := m[inside & ~failed]) > 1:
            assert cells.goal[cell] == pytest.approx(own.mean() - own.std(ddof=1))
            assert cells.breaks_constraint[cell] == (own.mean() > 5)
            assert cells.seconds[cell] == pytest.approx(100 * x[inside & ~failed].mean())


def test_cells_reach_as_far_as_a_range_has_expanded():
    points = plane()
    imported(
        PLANE.replace("x real [0 1]", "x real [0 1] expand"), **points | {"x": 6 * points["x"] - 2}
    )
    for cells in (cells_over_pairs(sampled(), [0, 1])[0, other] for other in (0, 1)):
        assert (cells.edges[:, 0].min(), cells.edges[:, 0].max(), cells.count.sum()) == (-2, 4, 400)


def test_a_sample_is_bounded_and_stands_for_the_whole(db, monkeypatch):
    monkeypatch.setattr("generator.views.sample._MOST", 500)
    monkeypatch.setattr("generator.views.sample._EARLIEST", 100)
    points = plane(2000)
    imported(PLANE, db, **points | {"m": np.where(np.arange(2000) % 4, points["m"], np.nan)})
    sample = sampled(db)
    assert (len(sample), sample.is_complete, sample.weights.sum()) == (500, False, 2000)
    assert sum(sample.reasons.values()) == pytest.approx(500, rel=0.2)
    np.testing.assert_allclose(sample.params[:, 0], points["x"][sample.numbers])


def test_a_sample_follows_the_edited_spec():
    points = plane()
    imported(PLANE + "@fail m > 1", **points)
    empty(PLANE.replace("y real [0 1]", "y real [0 0.5]") + "@fail m > 3")
    sample, inside = sampled(), points["y"] <= 0.5
    assert sample.succeeded.tolist() == (points["m"][inside] <= 3).tolist()


def test_a_sample_leaves_out_a_distrusted_host():
    crowd = Crowd(hosts=4, lies={3: lambda truth: -truth})
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        run(Loop(store.load(), crowd, Plan(unsent=20, jobs=100), store), crowd)
    assert sampled().values.min() < 0
    with StudyReader.open("kotree.db") as stored:
        withdrawn = distrust(stored, 3)
        assert read_ruled_hosts(stored) == [(3, "distrusted", 0)]
    assert (len(sampled()), sampled().values.min() > 0) == (100 - withdrawn, True)


def test_a_study_awaits_tell_while_all_its_open_jobs_came_from_ask():
    def awaits_tell():
        with StudyReader.open("kotree.db") as stored:
            return read_state(stored).awaits_tell

    spec = bowl_spec()
    StudyWriter.claim("kotree.db", spec).close()
    assert not awaits_tell()
    exchange.ask("kotree.db", spec, spec.application, 2)
    assert awaits_tell()
    with StudyWriter.claim("kotree.db", spec) as store:
        Loop(store.load(), Crowd(), Plan(unsent=2), store).tick()
    assert not awaits_tell()
