"""The slides' tables: in which scenarios a method wins, and its throughput."""

import pandas as pd

_SIGNIFICANCE = 0.05
_SHARE_OF_SEEDS = 0.8
# With 100,000 dependent samples almost any difference is significant, so size counts too.
_CLEAR = 0.1


def by_scenario(runs: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """A row for each goal, reference, method and scenario, over all seeds."""
    run = ["goal", "scenario", "seed"]
    own = runs.assign(waste=runs["wasted_cpu_hours"] / runs["total_cpu_hours"])
    theirs = runs[[*run, "method", "validated_jobs", "recommended_goal"]].set_axis(
        [*run, "reference", "reference_jobs", "reference_recommended_goal"], axis=1
    )
    rows = tests.merge(own, on=[*run, "method"]).merge(theirs, on=[*run, "reference"])
    rows["win"] = (rows["p_value"] < _SIGNIFICANCE) & (rows["d_plus"] > rows["d_minus"])
    rows["clear_win"] = rows["win"] & (rows["d_plus"] >= _CLEAR)
    rows["throughput"] = rows["validated_jobs"] / rows["reference_jobs"]
    averaged = [
        "win",
        "clear_win",
        "d_plus",
        "d_minus",
        "throughput",
        "waste",
        "recommended_goal",
        "reference_recommended_goal",
    ]
    table = rows.groupby(["goal", "reference", "method", "scenario"], sort=False)[averaged].mean()
    table[["win", "clear_win"]] = table[["win", "clear_win"]] >= _SHARE_OF_SEEDS - 1e-9
    return table.reset_index()


def by_goal(scenarios: pd.DataFrame) -> pd.DataFrame:
    """Wins are counted over the scenarios, and the rest is averaged over them."""
    ratio = scenarios["recommended_goal"] / scenarios["reference_recommended_goal"]
    groups = scenarios.assign(ratio=ratio).groupby(["goal", "reference", "method"], sort=False)
    return groups.agg(
        scenarios=("win", "size"),
        wins=("win", "sum"),
        clear_wins=("clear_win", "sum"),
        throughput=("throughput", "mean"),
        waste=("waste", "mean"),
        recommended_goal_ratio=("ratio", "mean"),
    ).reset_index()
