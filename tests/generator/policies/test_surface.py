"""The response surfaces that pick a challenger."""

import numpy as np

from generator.policies.auto.frame import Frame
from generator.policies.auto.surface import Basis, fit_for_limit


def test_a_crowd_at_a_sharp_edge_does_not_hide_the_failures_far_behind_it():
    chances = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        spreads = np.geomspace(0.25, 0.002, 120)[:, None]
        points = (0.5 + spreads * rng.normal([0.8, 0], 1, (120, 2))).clip(0, 1)
        failed = 1.0 * (points[:, 0] < 0.5)
        basis = Basis(points, np.zeros(2, dtype=bool), Frame.of(points[-30:]))
        surface = fit_for_limit(basis, basis(points), failed, failed, np.full(120, -1))
        chances.append(surface.band(basis(points[[points[:, 0].argmin()]]), 1e-9)[0][0])
    assert min(chances) > 0.9
