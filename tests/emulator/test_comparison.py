import numpy as np
import pandas as pd
import pytest

from emulator.comparison import by_goal, by_scenario
from emulator.trial import ks_test


def test_d_plus_means_lower_losses_and_a_stopped_job_is_worst():
    reference = np.arange(1000.0)
    assert ks_test(reference - 200, reference) == pytest.approx(
        {"d_plus": 0.2, "d_minus": 0, "p_value": 0}, abs=1e-9
    )
    assert ks_test(np.where(reference % 4, reference, np.inf), reference)[
        "d_minus"
    ] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("d_plus", "p_value", "wins", "clear_wins"),
    [
        ([0.2] * 4 + [0], 0, 1, 1),
        ([0.2] * 3 + [0] * 2, 0, 0, 0),
        ([0.05] * 5, 0, 1, 0),
        ([0.2] * 5, 0.06, 0, 0),
    ],
)
def test_a_win_takes_four_seeds_of_five(d_plus, p_value, wins, clear_wins):
    labels = {"goal": "g", "scenario": "s", "seed": range(5)}
    cpu = {"wasted_cpu_hours": 1, "total_cpu_hours": 50}
    runs = pd.concat(
        pd.DataFrame(
            labels | cpu | {"method": name, "validated_jobs": jobs, "recommended_goal": goal}
        )
        for name, jobs, goal in (("a", 150, 1), ("san", 100, 2))
    )
    tests = pd.DataFrame(
        labels
        | {"method": "a", "reference": "san", "d_plus": d_plus, "d_minus": 0.01, "p_value": p_value}
    )
    (row,) = by_goal(by_scenario(runs, tests)).to_dict("records")
    assert (row["wins"], row["clear_wins"], row["throughput"], row["waste"]) == (
        wins,
        clear_wins,
        1.5,
        0.02,
    )
    assert row["recommended_goal_ratio"] == 0.5
