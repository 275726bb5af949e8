"""A summary of telemetry as a page."""

from collections.abc import Iterable, Iterator

import numpy as np

from assessment.characterize import Distribution, Target, TelemetrySummary
from kotree_cli.pages import (
    Axis,
    Block,
    Figure,
    Gallery,
    Notice,
    Page,
    Section,
    Table,
    Text,
    boxes,
    heat_map,
    histogram,
)
from kotree_cli.reports.quantities import Cell, number, with_unit
from kotree_cli.reports.telemetry_in_time import cycle_blocks, peak_blocks, series_figures
from kotree_cli.telemetry_text import labelled, p_text, ranked_groups, span_lines
from kotree_cli.text import counted, duration

_MOST_CORRELATED, _LISTED = 24, 10
_DRIFT = 4  # a period of less contrast may be no cycle at all


def telemetry_page(name: str, summary: TelemetrySummary) -> Page:
    sections = [_columns(summary)]
    sections += [_target(summary, *pair) for pair in summary.targets.items()]
    leads = [_verdict(summary, *pair) for pair in summary.targets.items()]
    top: list[Block] = [Text(lead, lead=True) for lead in leads or ["No column studied varies."]]
    top += map(Notice, summary.notes)
    return Page(name, " ".join(span_lines(summary)), sections, top)


def _verdict(summary: TelemetrySummary, name: str, target: Target) -> str:
    spread, unit = summary.distributions[name], summary.units.get(name)
    text = (
        f"{name} averages {with_unit(spread.mean, unit)}, and nine rows in ten lie between "
        f"{number(spread.p5)} and {with_unit(spread.p95, unit)}."
    )
    if periods := target.spectrum and target.spectrum.periods:
        if cycles := [period for period in periods if period.contrast >= _DRIFT]:
            text += f" Its strongest clear cycle takes {duration(cycles[0].seconds)}."
        else:
            text += f" Its strongest period, {duration(periods[0].seconds)}, may be mere drift."
    if target.correlates:
        closest = target.correlates[0]
        text += (
            f" The closest column is {closest.column}, with a correlation of {closest.pearson:.2f}."
        )
    return text


def _columns(summary: TelemetrySummary) -> Section:
    spreads = ((labelled(summary, name), own) for name, own in summary.distributions.items())
    blocks = [_spreads("Column", spreads, "Distributions"), *_correlations(summary)]
    return Section("What is in the table?", blocks)


def _spreads(heading: str, spreads: Iterable[tuple[str, Distribution]], title: str = "") -> Table:
    columns = [heading, "Rows", "Missing", "Mean", "Deviation", "Least"]
    columns += ["5%", "Median", "95%", "Most"]
    rows: list[list[str | float]] = [
        [name, s.count, s.missing, *map(Cell, (s.mean, s.std, s.min, s.p5, s.median, s.p95, s.max))]
        for name, s in spreads
    ]
    return Table(columns, rows, title)


def _correlations(summary: TelemetrySummary) -> Iterator[Block]:
    found = summary.correlations
    if len(found.columns) < 2:
        return
    closest = [other.column for t in list(summary.targets.values())[:1] for other in t.correlates]
    names = list(dict.fromkeys([*summary.targets, *closest, *found.columns]))[:_MOST_CORRELATED]
    places = [found.columns.index(name) for name in names]
    axis, figures = Axis("", labels=names), []
    for kind, matrix in {"Pearson": found.pearson, "Spearman": found.spearman}.items():
        shown = np.array(matrix)[np.ix_(places, places)]
        texts = [["" if np.isnan(value) else f"{value:.2f}" for value in row] for row in shown]
        chart = heat_map(shown, texts, axis, axis, Axis(f"{kind}'s correlation", domain=(-1, 1)))
        figures.append(Figure(f"correlations-{kind}", f"Correlations, by {kind}", chart))
    caption = f"Over {counted(found.rows, 'row')}. Pearson compares values, and Spearman ranks."
    if len(names) < len(found.columns):
        caption += f" Of {len(found.columns)} columns, the {len(names)} closest to {names[0]}."
    yield Gallery(figures, caption=caption)


def _target(summary: TelemetrySummary, name: str, target: Target) -> Section:
    label, bins = labelled(summary, name), target.histogram
    chart = histogram(bins.edges, bins.counts, Axis(label), Axis("rows", whole=True), height=180)
    blocks = [
        *series_figures(summary, name),
        Figure(f"distribution-{name}", "Distribution", chart),
        *_groups(summary, name),
        *cycle_blocks(summary, name),
        *peak_blocks(summary, name),
        *_correlates(target),
    ]
    return Section(f"How does {name} behave?", blocks)


def _groups(summary: TelemetrySummary, name: str) -> Iterator[Block]:
    for by, groups in summary.groups.items():
        shown = ranked_groups(summary, by, name)
        chart = boxes(
            [group for group, _ in shown],
            [(s.p5, s.p25, s.median, s.p75, s.p95, s.mean) for _, s in shown],
            Axis(labelled(summary, name)),
        )
        caption = "Boxes hold the middle half and the median, whiskers reach from 5% to 95%, "
        caption += "and a diamond is the mean."
        if len(shown) < len(groups):
            caption += f" Of {len(groups):,} groups, the highest and the lowest are shown."
        yield Figure(f"by-{by}-{name}", f"By {by}", chart, caption)
        yield _spreads(by, shown)


def _correlates(target: Target) -> Iterator[Block]:
    if others := target.correlates:
        rows = [
            (
                c.column,
                Cell(c.pearson, ".3f"),
                p_text(c.pearson_p),
                Cell(c.spearman, ".3f"),
                p_text(c.spearman_p),
            )
            for c in others[:_LISTED]
        ]
        caption = (
            f"The closest {len(rows)} of {len(others)}. Each p allows for rows that resemble the "
            "row before."
        )
        yield Table(
            ("Column", "Pearson", "p", "Spearman", "p"), rows, "What moves with it", caption
        )
