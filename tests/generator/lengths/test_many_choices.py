import tracemalloc

import numpy as np
import pytest

from generator.lengths.trend import Trend
from specs import parse_spec


def fitted(choices, count):
    words = " ".join(f"v{i}" for i in range(choices))
    space = parse_spec(
        f"@parameter c choice [{words}]\n@parameter x real [0 1]\n@parameter d choice [a b c]\n"
        "@metric m\n@goal m"
    ).space
    rng = np.random.default_rng(1)
    params = space.from_unit(rng.random((count, 3)))
    logs = 20 + params[:, 0] % 5 + 2 * params[:, 1] + (params[:, 2] == 1)
    trend = Trend(space)
    trend.fit(params, logs, curved=False)
    return trend(params), logs


def test_the_sparse_fit_agrees_with_the_dense_one(monkeypatch):
    sparse, logs = fitted(400, 2000)
    monkeypatch.setattr("generator.lengths.trend._MOST_DENSE_SLOPES", 1000)
    assert sparse == pytest.approx(fitted(400, 2000)[0], abs=0.005)
    assert sparse == pytest.approx(logs, abs=0.05)


def test_ten_thousand_choices_take_little_memory():
    fitted(400, 10)  # so that imports are not counted
    tracemalloc.start()
    try:
        predicted, logs = fitted(10_000, 16_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert predicted == pytest.approx(logs, abs=0.1)
