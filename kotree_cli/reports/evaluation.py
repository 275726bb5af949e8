"""The page of any kind of forecast's evaluation. The terminal shows the same, without figures."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from assessment.forecast.evaluation import (
    DURATION,
    Course,
    Evaluation,
    Lines,
    Measure,
    Part,
    Predictions,
    Scores,
)
from kotree_cli import pages
from kotree_cli.pages import Axis, Block, Figure, Series, Text
from kotree_cli.reports.axes import suits_logs
from kotree_cli.reports.quantities import Cell, long_time_unit
from kotree_cli.text import duration
from specs.tables.dates import YEAR_2001

_MOST_POINTS, _MOST_IN_TIME, _CLOSE_UP, _MOST_BARS, _MOST_FACTS = 1000, 800, 120, 20, 4
_BLUE, _GREY = 0, 7


def evaluation_page(found: Evaluation) -> pages.Page:
    sections = []
    for title, parts in found.sections.items():
        blocks: list[Block] = []
        small: list[Figure] = []
        for part in parts:
            for block in _blocks(part):
                if isinstance(block, Figure) and not isinstance(part, Course):
                    small.append(block)
                else:
                    blocks.append(block)
        sections.append(pages.Section(title, blocks + [pages.Gallery(small)] * bool(small)))
    tables = (part for parts in found.sections.values() for part in parts)
    judged = [part for part in tables if isinstance(part, Scores) and part.ours]
    top: list[Block] = [*map(pages.Notice, found.warnings), *map(_facts, judged[:1])]
    return pages.Page(found.title, " ".join(found.notes), sections, top)


def _blocks(part: Part) -> Iterator[Block]:
    if isinstance(part, str):
        yield Text(part)
    elif isinstance(part, Scores):
        yield from _scores(part)
    elif isinstance(part, Course):
        yield from _course(part)
    elif isinstance(part, Lines):
        lines = enumerate(part.lines.items())
        series = [Series(name, *xy, "dashed" if at else "line") for at, (name, xy) in lines]
        yield Figure(part.name, part.title, pages.plot(series, _axis(part.x), _axis(part.y)))
    else:
        yield _confusion(part) if part.classes else against_actual(part)


def _scores(scores: Scores) -> Iterator[Block]:
    rows, measures = scores.rows, _known_measures(scores)
    key, first = next(iter(scores.measures.items()))
    if scores.ours in (values := _values(scores, key)):
        yield Text(_verdict(str(scores.ours), values, first), lead=True)
    cells = [
        [str(name), *(_cell(row.get(key), measure) for key, measure in measures.items())]
        for name, row in rows.items()
    ]
    columns = [scores.heading, *(measure.label for measure in measures.values())]
    yield pages.Table(columns, cells, scores.title, scores.caption)
    for key, name in scores.drawn.items():
        if key in measures:
            yield _bars(name, scores, key)


def _values(scores: Scores, key: str) -> dict[Any, float]:
    return {name: row[key] for name, row in scores.rows.items() if _is_known(row.get(key))}


def _bars(name: str, scores: Scores, key: str) -> Figure:
    values, measure = _values(scores, key), scores.measures[key]
    rows = list(values)[:_MOST_BARS]
    colours = [_BLUE if scores.ours in (None, row) else _GREY for row in rows]
    lengths = [values[row] for row in rows]
    chart = pages.bars(list(map(str, rows)), lengths, _axis(measure), colours=colours)
    caption = f"The first {len(rows)} of {len(values)}." * (len(rows) < len(values))
    title = scores.title or f"{measure.label}, by {scores.heading.lower()}"
    return Figure(name, title, chart, caption)


def _verdict(ours: str, values: dict[str, float], measure: Measure) -> str:
    """How the model stands beside the best of the others, whether it wins or loses."""
    sign, own = -1 if measure.higher_is_better else 1, _cell(values[ours], measure)
    others = {name: sign * value for name, value in values.items() if name != ours}
    if not others:
        return f"{measure.label}: {own} for {ours}."
    rival = min(others, key=others.__getitem__)
    theirs = _cell(values[rival], measure)
    outcome = "is better than" if sign * values[ours] < others[rival] else "is worse than"
    outcome = "equals" if f"{own}" == f"{theirs}" else outcome
    return (
        f"{measure.label}: {own} for {ours}, which {outcome} {theirs} for {rival}, its best rival."
    )


def _facts(scores: Scores) -> pages.Facts:
    own, measures = scores.rows[scores.ours], _known_measures(scores).items()
    facts = [(m.label, f"{_cell(own[key], m)}") for key, m in measures if _is_known(own.get(key))]
    return pages.Facts([("Model", str(scores.ours)), *facts][:_MOST_FACTS])


def _known_measures(scores: Scores) -> dict[str, Measure]:
    known = {key for row in scores.rows.values() for key in row if _is_known(row[key])}
    return {key: measure for key, measure in scores.measures.items() if key in known}


def _is_known(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _cell(value: Any, measure: Measure) -> pages.TableCell:
    if not _is_known(value) or isinstance(value, str):
        return value if isinstance(value, str) else None
    return duration(value) if measure.style == DURATION else Cell(value, measure.style)


def _axis(measure: Measure) -> Axis:
    is_share, is_whole = measure.style.endswith("%"), measure.style == ",.0f"
    return Axis(measure.label, format="%" if is_share else None, whole=is_whole)


def against_actual(part: Predictions) -> Figure:
    """Of many rows, those at even ranks of the error, so that the worst is never left out."""
    actual, predicted = part.actual, part.predicted
    ranks = np.linspace(len(actual) - 1, 0, min(len(actual), _MOST_POINTS)).round().astype(np.int64)
    shown, ends = np.argsort(np.abs(predicted - actual))[ranks], [actual.min(), actual.max()]
    series = [
        Series("test rows", actual[shown], predicted[shown], "points"),
        Series("exact", ends, ends, "dashed"),
    ]
    scale: Any = "log" if suits_logs([actual, predicted]) else "linear"
    x, y = (Axis(f"{kind} {part.quantity}", scale) for kind in ("actual", "predicted"))
    caption = f"{len(shown):,} of the {len(actual):,} test rows, from the nearest to the worst."
    chart = pages.plot(series, x, y)
    return Figure(part.name, part.title, chart, caption * (len(shown) < len(actual)))


def _confusion(part: Predictions) -> Figure:
    cells = np.zeros((len(part.classes),) * 2, dtype=np.int64)
    np.add.at(cells, (part.actual.astype(np.int64), part.predicted.astype(np.int64)), 1)
    chart = pages.heat_map(
        cells,
        [[f"{cell:,}" if cell else "" for cell in row] for row in cells],
        Axis(f"actual {part.quantity}", labels=part.classes),
        Axis(f"predicted {part.quantity}", labels=part.classes),
        Axis("test rows", domain=(0, int(cells.max())), format=",d"),
    )
    return Figure(part.name, part.title, chart, "The diagonal is right.")


def _course(course: Course) -> Iterator[Figure]:
    count = len(course.times)
    stride = -(-count // _MOST_IN_TIME)
    caption = f"One of every {stride:,} of the {count:,} test rows is drawn. " * (stride > 1)
    caption += "Each value is drawn at the time that it was for."
    yield Figure("forecast", "The test rows", _stretch(course, slice(0, count, stride)), caption)
    if count > _CLOSE_UP:
        worst = int(np.abs(course.predicted - course.actual).argmax())
        start = int(np.clip(worst - _CLOSE_UP // 2, 0, count - _CLOSE_UP))
        chart = _stretch(course, slice(start, start + _CLOSE_UP, 1))
        yield Figure("worst-miss", "Around the worst miss", chart, f"All {_CLOSE_UP} rows there.")


def _stretch(course: Course, rows: slice) -> pages.Chart:
    times, clock, length = course.times[rows], Axis("time (UTC)", "time"), 1
    if not YEAR_2001 < times[0] < 100 * YEAR_2001:
        unit, length = long_time_unit(course.times[-1] - course.times[0])
        times = times / length
        clock = Axis(f"time ({unit})", domain=(times[0], times[-1]))
    band = course.low[rows], course.high[rows]
    series = [
        Series("forecast, 90% interval", times, course.predicted[rows], "line", *band),
        Series("measured", times, course.actual[rows]),
    ]
    return pages.trace(series, clock, Axis(course.quantity), step=rows.step * course.step / length)
