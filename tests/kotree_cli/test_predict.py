"""`kotree predict`, and what a report says of importance."""

import re

import numpy as np
import pytest

from tests.support.command import kotree, kotree_json
from tests.support.reports import PLANE, imported, plane, report


def test_it_gives_the_mean_the_chance_of_failure_and_how_well_it_predicts():
    points = plane(200)
    imported(PLANE, **points | {"m": np.where(points["y"] > 0.7, np.nan, points["m"])})
    safe, failing = (kotree_json("predict", "x=0.5", f"y={y}") for y in (0.2, 0.9))
    assert (safe["mean"]["m"], safe["known"]["m"]) == (pytest.approx(1.7, abs=1e-3), True)
    assert (safe["failure_rate"], failing["failure_rate"]) == pytest.approx((0, 1), abs=0.05)
    assert "it predicts 99% for m" in kotree("predict", "x=0.5", "y=0.2").out


def test_a_few_results_give_only_a_guess():
    imported(PLANE, **plane(3))
    assert "not known yet; a guess is" in kotree("predict", "x=0.5", "y=0.2").out


def test_the_sentence_agrees_with_the_chart_and_doubts_a_close_order():
    points = plane(100)
    noise = np.random.default_rng(1).normal(0, 0.1, 100)
    imported(PLANE, **points | {"m": points["x"] + points["y"] + noise})
    page = report()
    said = re.search(r"(.) accounts for (.+?)% of the variation, (.) for (.+?)%", page.text)
    drawn = [100 * bar["value"] for bar in page.chart("importance")["data"]["values"]]
    assert [float(said[2]), float(said[4])] == pytest.approx(drawn, abs=0.5)
    assert f"The order of {said[1]} and {said[3]} is unsure." in page.text
    assert "No two parameters clearly act together" in page.text


def test_noise_alone_gives_no_importance():
    imported(PLANE, **plane(100) | {"m": np.random.default_rng(1).normal(size=100)})
    assert "Importance is not known yet" in report().text
