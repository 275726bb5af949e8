"""A campaign's report, from its tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from generator.model.goal import INFEASIBLE
from kotree_cli.pages import (
    Axis,
    Block,
    Chart,
    Facts,
    Figure,
    Gallery,
    Page,
    Section,
    Series,
    Table,
    Text,
    bars,
    heat_map,
    plot,
    sheet,
)
from kotree_cli.reports.axes import suits_logs
from kotree_cli.reports.quantities import Cell, percent
from kotree_cli.text import counted

Frames = Mapping[str, pd.DataFrame]
GoalTitles = Mapping[tuple[str, str], str]  # of an axis, by goal and scenario

_POINTS_IN_CURVE = 100


def campaign_page(name: str, frames: Frames, titles: GoalTitles) -> Page:
    runs = frames["runs"]
    sections = [_distributions(frames["distributions"], titles), _throughput(frames)]
    leads = ["No method was tested against another: name some as references in the campaign."]
    if "summary" in frames:
        sections = [_summary(frames["summary"]), _tests(frames["scenarios"]), *sections]
        leads = [_verdict(*group) for group in _by(frames["scenarios"], "reference")]
    counts = [
        counted(runs[part].nunique(), part) for part in ("method", "scenario", "goal", "seed")
    ]
    facts = [
        ("Emulations", f"{len(runs):,}"),
        ("Validated jobs", f"{runs['validated_jobs'].sum():,}"),
        ("Emulated CPU time", f"{runs['total_cpu_hours'].sum():,.0f} hours"),
    ]
    top: list[Block] = [*(Text(lead, lead=True) for lead in leads), Facts(facts)]
    return Page(f"Campaign {name}", f"{', '.join(counts)}.", sections, top)


def distribution_sheets(distributions: pd.DataFrame, titles: GoalTitles) -> Page:
    """A figure for each goal, with a panel for each scenario."""
    figures = [
        Figure(re.sub(r"\W+", "_", f"distributions_{goal}"), goal, sheet(curves))
        for goal, rows in _by(distributions, "goal")
        if (curves := _curves(goal, rows, titles))
    ]
    return Page("", "", [], figures)


def _by(frame: pd.DataFrame, column: str) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((str(key), rows) for key, rows in frame.groupby(column, sort=False))


def _verdict(reference: str, scenarios: pd.DataFrame) -> str:
    leads = scenarios["d_plus"] - scenarios["d_minus"]
    methods = scenarios.assign(lead=leads, behind=leads < 0).groupby("method", sort=False)
    totals = methods[["win", "lead", "behind"]].sum().sort_values(["win", "lead"], ascending=False)
    contests = counted(len(scenarios) // len(totals), "comparison")
    records = [
        f"{method}, which won {wins} of {contests} and was behind in {behind or 'none'}"
        for method, wins, behind in zip(totals.index, totals["win"], totals["behind"], strict=True)
    ]
    if len(records) == 1:
        return f"Against {reference}, the one method was {records[0]}."
    return f"Against {reference}, the best method was {records[0]}. The worst was {records[-1]}."


def _summary(summary: pd.DataFrame) -> Section:
    columns = ["Method", "Against", "Scenarios", "Wins", "Clear wins"]
    columns += ["Throughput (ratio)", "CPU wasted", "Recommended goal (ratio)"]
    blocks: list[Block] = [
        Table(columns, list(map(_summary_row, rows.to_dict("records"))), f"The goal {goal}")
        for goal, rows in _by(summary, "goal")
    ]
    explanation = (
        "A comparison is one scenario with one goal. A method wins it if its jobs' goal values are "
        "the better ones in a one-sided Kolmogorov-Smirnov (KS) test, with p < 0.05 in four fifths "
        "of the seeds. A clear win has D+ of at least 0.1 too. Throughput, and the true goal at "
        "the recommended setting, are multiples of the reference's."
    )
    return Section("Which method wins?", [Text(explanation), *blocks])


def _summary_row(row: Mapping[Any, Any]) -> list[str | float]:
    counts = (row[name] for name in ("method", "reference", "scenarios", "wins", "clear_wins"))
    ratios = Cell(row["throughput"], ".2f"), Cell(row["waste"], ".1%")
    return [*counts, *ratios, Cell(row["recommended_goal_ratio"], ".3f")]


def _tests(scenarios: pd.DataFrame) -> Section:
    explanation = (
        "D+ is the most by which a method's distribution is ahead of the reference's, and D- the "
        "most by which it is behind, as shares of the jobs and means over the seeds. "
        "A win has *, and a clear win **. Each seed's p is in tests.csv."
    )
    blocks: list[Block] = [Text(explanation)]
    for goal, of_goal in _by(scenarios, "goal"):
        pairs = [_test_results(goal, *group) for group in _by(of_goal, "reference")]
        blocks += [Gallery([figure for figure, _ in pairs]), *(table for _, table in pairs)]
    return Section("In which scenarios?", blocks)


def _test_results(goal: str, reference: str, rows: pd.DataFrame) -> tuple[Figure, Table]:
    methods, scenarios = list(rows["method"].unique()), list(rows["scenario"].unique())
    cells = rows.set_index(["scenario", "method"]).to_dict("index")
    grid = [[cells[scenario, method] for method in methods] for scenario in scenarios]

    def marked(text: str, cell: Mapping[Any, Any]) -> str:
        return (
            "no jobs"
            if np.isnan(cell["d_plus"])
            else text + "*" * (cell["win"] + cell["clear_win"])
        )

    chart = heat_map(
        [[c["d_plus"] - c["d_minus"] for c in row] for row in grid],
        [[marked(f"{c['d_plus'] - c['d_minus']:+.2f}", c) for c in row] for row in grid],
        Axis("", labels=scenarios),
        Axis("", labels=methods),
        Axis("lead in KS distance (above 0 is better)", domain=(-1, 1)),
    )
    listed = [
        [scenario, *(marked(f"{c['d_plus']:.2f}/{c['d_minus']:.2f}", c) for c in row)]
        for scenario, row in zip(scenarios, grid, strict=True)
    ]
    title = f"{goal}, against {reference}"
    return (
        Figure(f"ks-{goal}-{reference}", title, chart),
        Table(["Scenario", *methods], listed, f"{title}: D+/D-"),
    )


def _distributions(distributions: pd.DataFrame, titles: GoalTitles) -> Section:
    explanation = (
        f"Cumulative distributions of the validated jobs' goal values, at {_POINTS_IN_CURVE} "
        "percentiles with the seeds pooled. Jobs that were stopped at their limit or broke a "
        "constraint count as worst and are not drawn, so a curve may span less than 100%."
    )
    blocks: list[Block] = [Text(explanation)]
    for goal, rows in _by(distributions, "goal"):
        figures = [
            Figure(f"distribution-{goal}-{scenario}", scenario, chart)
            for scenario, chart in _curves(goal, rows, titles).items()
        ]
        empty = rows["scenario"].nunique() - len(figures)
        caption = f"In {counted(empty, 'scenario')}, no job gave a value." if empty else ""
        blocks.append(Gallery(figures, f"The goal {goal}", caption, columns=3))
    return Section("How good were the jobs?", blocks)


def _curves(goal: str, distributions: pd.DataFrame, titles: GoalTitles) -> dict[str, Chart]:
    shares, charts = (np.arange(_POINTS_IN_CURVE) + 0.5) / _POINTS_IN_CURVE, {}
    for scenario, rows in _by(distributions, "scenario"):
        curves = {}
        for method, own in _by(rows, "method"):
            pooled = own["value"].dropna().to_numpy(dtype=np.float64)
            values = np.quantile(pooled if len(pooled) else np.nan, shares, method="inverted_cdf")
            curves[method] = np.where(np.abs(values) < INFEASIBLE, values, np.nan)
        if np.isnan(list(curves.values())).all():
            continue
        logs = suits_logs(list(curves.values()))
        charts[scenario] = plot(
            [Series(method, values, shares) for method, values in curves.items()],
            Axis(titles[goal, scenario], "log" if logs else "linear"),
            Axis("share of jobs at or below", domain=(0, 1), format="%"),
            height=200,
        )
    return charts


def _throughput(frames: Frames) -> Section:
    runs = frames["runs"]
    runs = runs.assign(waste=runs["wasted_cpu_hours"] / runs["total_cpu_hours"])
    means = runs.groupby("method", sort=False)[["validated_jobs", "waste"]].mean()
    ranked = means.sort_values("validated_jobs", ascending=False)
    records = [
        f"{method} validated {jobs:,.0f} jobs and wasted {percent(waste)} of its CPU time"
        for method, jobs, waste in ranked.fillna(0).itertuples()
    ]
    ends = ", and ".join(dict.fromkeys([records[0], records[-1]]))
    blocks: list[Block] = [Text(f"In the average run, {ends}.", lead=True)]
    caption = "Means over the scenarios and seeds. Whiskers reach the lowest and the highest run."
    for goal, rows in _by(runs, "goal"):
        jobs = _by_method(rows, "validated_jobs", Axis("validated jobs in a run"))
        waste = _by_method(rows, "waste", Axis("share of CPU time wasted", format="%"))
        figures = [
            Figure(f"throughput-{goal}", f"Throughput, with the goal {goal}", jobs),
            Figure(f"waste-{goal}", f"Waste, with the goal {goal}", waste),
        ]
        blocks.append(Gallery(figures if rows["waste"].any() else figures[:1], caption=caption))
    return Section("How much work got done?", blocks)


def _by_method(runs: pd.DataFrame, column: str, axis: Axis) -> Chart:
    spread = runs.groupby("method", sort=False)[column].agg(["mean", "min", "max"])
    return bars(
        list(spread.index),
        spread["mean"],
        axis,
        low=spread["min"],
        high=spread["max"],
        colours=range(len(spread)),
    )
