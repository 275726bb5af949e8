"""A table's rows as results."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from generator.batches import Outcomes, Purpose, State
from generator.model.screening import plausible_seconds
from generator.store.reader import StudyReader
from generator.store.schema import jobs
from generator.store.writer import StudyWriter
from generator.views import tools
from generator.views.columns import match_columns, no_column, option, read_params, refuse_missing
from generator.views.export import (
    FORGOTTEN,
    TIMINGS,
    WITHDRAWN,
    case_columns,
    job_pages,
    own_column,
    page_values,
)
from generator.views.scales import scale_of
from specs import InputError, Spec, Table
from specs.arrays import Batch, Bools, Floats, Ints
from specs.errors import quoted, suggest
from specs.spec import MEASURED, NO_CASE
from specs.tables import fold
from specs.tables.cells import Cells
from specs.tables.table import line_numbers, passed_over

_STATE = "state"
_OUR_STATES = {state.name.lower(): state for state in State} | {
    State.OPEN.name.lower(): State.ABANDONED,
    WITHDRAWN: State.ABANDONED,
    FORGOTTEN: State.ABANDONED,
}


@dataclass(frozen=True, eq=False)
class Imported(Batch):
    params: Floats
    cases: Ints
    seeds: Floats  # NaN unless the table is an export
    states: Ints  # OPEN where the metrics are to decide
    metrics: Floats
    timings: Floats  # the columns of `TIMINGS`
    durations: Floats  # by another tool's clock, to stand in for elapsed


@dataclass(frozen=True)
class Reading:
    rows: Imported
    passed_over: dict[str, list[int]]  # lines, by why they are neither results nor failures
    notes: list[str]  # what was assumed, in sentences


def read_results(spec: Spec, table: Table, given: Mapping[str, str] | None = None) -> Reading:
    """Needs no store, so that a refused table changes none. `given` has headings by name."""
    table = tools.unpacked(table)
    tool = tools.tool_of(table)
    columns, notes = _columns(spec, table, tool, given or {})

    states, reasons = _states(spec, table, tool, columns)
    passed: defaultdict[str, list[int]] = defaultdict(list)
    for line, reason in zip(table.lines.tolist(), reasons.tolist(), strict=True):
        if reason:
            passed[reason].append(line)
    table, states = table.where(reasons == ""), states[reasons == ""]

    measured = [*spec.metric_names, *(own_column(spec, name) for name in TIMINGS)]
    numbers = _numbers(table, columns, measured)
    for index, name in enumerate(measured):
        if column := columns.get(name):
            scale = scale_of(spec, table, name, column, is_given=name in (given or {}))
            if scale != 1:
                with np.errstate(over="ignore"):
                    numbers[:, index] *= scale
                notes.append(f"{table.source}: read {name} as {quoted(column)} times {scale:g}")
    metrics, timings = np.hsplit(numbers, [len(spec.metrics)])
    is_empty = np.isnan(metrics).all(axis=1) & bool(spec.reported_metrics)
    if tool not in (tools.UNKNOWN, tools.SCIKIT_LEARN):
        table = _with_nones(spec, table, columns, (states != State.FAILED) & ~is_empty)
    params = spec.canonical(read_params(spec, table, columns))
    # A trial may die before it has drawn its parameters.
    has_column = [name in columns for name in spec.space.names]
    unset = ((states == State.FAILED) | is_empty) & np.isnan(params[:, has_column]).any(axis=1)
    if unset.any():
        passed["failed without a full setting"] = table.lines[unset].tolist()
    table = table.where(~unset)
    refuse_missing(spec, table, params[~unset], columns, partial(_no_column, table, tool, columns))
    if not len(table):
        why = "".join(f"; {line_numbers(lines)}: {reason}" for reason, lines in passed.items())
        raise InputError(f"{table.source} holds no results{why}")

    lines = table.lines[(is_empty & (states == State.OPEN))[~unset]].tolist()
    if lines and tool is tools.UNKNOWN:
        notes.append(
            f"{table.source} has no metrics on {line_numbers(lines)}, which is taken for a "
            "failure; settings that are yet to be run go to kotree try --settings"
        )
    notes += [passed_over(table.source, lines, reason) for reason, lines in passed.items()]
    rows = Imported(
        params[~unset],
        _cases(spec, table, columns),
        _numbers(table, columns, ["seed"])[:, 0],
        states[~unset],
        metrics[~unset],
        timings[~unset],
        _durations(table, tool, columns),
    )
    return Reading(rows, passed, notes)


def _numbers(table: Table, columns: Mapping[str, str], names: Collection[str]) -> Floats:
    numbers = np.full((len(table), len(names)), np.nan)
    for index, name in enumerate(names):
        if column := columns.get(name):
            numbers[:, index] = table.numbers(column, allow_missing=True)
    return numbers


def _with_nones(spec: Spec, table: Table, columns: Mapping[str, str], has_ended: Bools) -> Table:
    """pandas writes None as an empty cell. A trial that reached its end drew all its parameters."""
    filled = {}
    for parameter in spec.space:
        if "None" in parameter.choices and (column := columns.get(parameter.name)):
            cells = np.array(table.text(column), dtype=object)
            filled[column] = np.where(has_ended & (cells == ""), "None", cells)
    return table.with_columns(filled)


def _durations(table: Table, tool: tools.Tool, columns: Mapping[str, str]) -> Floats:
    if tool.duration in table.columns and tool.duration not in columns.values():
        return tool.read_duration(table, tool.duration)
    return np.full(len(table), np.nan)


def _columns(
    spec: Spec, table: Table, tool: tools.Tool, given: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The column of every name that has one, and notes of those that were inferred."""
    columns = _checked(spec, table, given)
    columns = match_columns(spec, table, columns, prefix_first=tool is not tools.UNKNOWN)
    notes = []
    if lacking := [m.name for m in spec.reported_metrics if m.name not in columns]:
        objectives = tools.matching(tool.objectives, table.columns)
        in_goal = {reference.name for reference in spec.goal.references}
        if not (
            len(lacking) == len(objectives) == 1
            and objectives[0] not in columns.values()
            and in_goal & set(spec.metric_names) == set(lacking)
            and not spec.has_front
            and (spec.maximize or not tool.maximizes)
        ):
            raise InputError(_no_column(table, tool, columns, *lacking, is_metric=True))
        columns[lacking[0]] = objectives[0]
        notes.append(f"{table.source}: read {lacking[0]} from the column {quoted(objectives[0])}")
    is_export = all(table.find(own_column(spec, name)) for name in (_STATE, "purpose"))
    for name in [*TIMINGS, *["seed"] * is_export]:
        if column := table.find(own_column(spec, name)):
            columns.setdefault(own_column(spec, name), column)
    for name in {r.name for goal in spec.goal_formulas for r in goal.references} & set(MEASURED):
        is_timed = name == "elapsed" and np.isfinite(_durations(table, tool, columns)).any()
        if name not in columns and not is_timed:
            raise InputError(_no_column(table, tool, columns, name))
    return columns, notes


def _checked(spec: Spec, table: Table, given: Mapping[str, str]) -> dict[str, str]:
    """The headings that the user named, as the table spells them."""
    state = own_column(spec, _STATE)
    of_cases = [own_column(spec, "case"), *spec.cases.table.columns] if spec.cases else []
    timings = [own_column(spec, name) for name in TIMINGS]
    names = [*spec.space.names, *(m.name for m in spec.reported_metrics), *timings, *of_cases]
    columns = {}
    for name, heading in given.items():
        if name not in (*names, state):
            raise InputError(f"--column: {quoted(name)} is not in the spec{suggest(name, names)}")
        column = table.find(heading) if heading else None
        if not column and (heading or name != state):
            raise InputError(f"--column {name}: {no_column(table, heading)}")
        columns[name] = column or ""
    return columns


def _no_column(
    table: Table,
    tool: tools.Tool,
    columns: Mapping[str, str],
    *names: str,
    is_metric: bool = False,
) -> str:
    free = [c for c in table.columns if c not in columns.values()]
    objectives = tools.matching(tool.objectives, free) if is_metric else []
    if not objectives:
        message = no_column(table, names[0], columns.values())
        return f"{message}\nName its column with {option(names[0], 'HEADING')}"
    options = " ".join(map(option, names, objectives))
    sign = " It is better when higher, so scikit-learn negates a loss." * tool.maximizes
    return (
        f"{table.source} has no column '{names[0]}', and its results are in "
        f"{', '.join(objectives[:10])}.{sign}\nSay which is which, as in {options}"
    )


def without_known(stored: StudyReader, rows: Imported) -> Imported:
    """Leaves out the study's own jobs, and each earlier import that is there in full.

    A row that merely equals a stored one stays, since a repeat may well give the same result.
    """
    is_new = np.ones(len(rows), dtype=bool)
    # Earlier imports of another tool's table may lack its durations.
    seconds = MEASURED if np.isnan(rows.durations).all() else MEASURED[:1]
    keys = _keys(
        stored.spec, rows.params, rows.cases, rows.metrics, rows.timings[:, : len(seconds)]
    )
    places: defaultdict[bytes, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        places[key].append(row)
    own = {pair: row for row, pair in enumerate(zip(keys, rows.seeds.tolist(), strict=True))}
    imports: defaultdict[str, Counter[bytes]] = defaultdict(Counter)
    for job, key in _stored_results(
        stored, seconds, only_imported=bool(np.isnan(rows.seeds).all())
    ):
        if job.purpose == Purpose.IMPORT and not job.forgotten:
            # One key stands for all that the table lacks, so that memory does not grow.
            imports[job.fleet][key if key in places else b""] += 1
        elif (key, job.seed) in own:
            is_new[own[key, job.seed]] = False
    for counts in imports.values():
        if all(len(places[key]) >= count for key, count in counts.items()):
            for key in counts.elements():
                is_new[places[key].pop()] = False
    return rows[is_new]


def _stored_results(
    stored: StudyReader, timings: Collection[str], *, only_imported: bool
) -> Iterator[tuple[Any, bytes]]:
    wanted = jobs.c.state.in_([State.FAILED.value, State.SUCCEEDED.value])
    for page in job_pages(stored, jobs.c.purpose == Purpose.IMPORT if only_imported else wanted):
        params, metrics = page_values(stored, page)
        cases = np.array([row.case_row for row in page])
        seconds = np.array([[getattr(row, name) for name in timings] for row in page], np.float64)
        yield from zip(page, _keys(stored.spec, params, cases, metrics, seconds), strict=True)


def _keys(spec: Spec, params: Floats, cases: Ints, metrics: Floats, seconds: Floats) -> list[bytes]:
    """In single precision, since a spreadsheet drops the last digits."""
    reported = metrics[:, [not metric.formula for metric in spec.metrics]]
    values = np.column_stack([params, cases, reported, plausible_seconds(seconds)])
    mantissas, exponents = np.frexp(np.where(np.isfinite(values), values + 0.0, np.inf))
    return [row.tobytes() for row in np.hstack([mantissas, exponents]).astype(np.float32)]


def import_results(store: StudyWriter, rows: Imported) -> Outcomes:
    """Stores and learns them, all or none.

    A row without its metrics is a failure, unless it is marked as a success and has some of them.
    """
    engine = store.load()
    batch = engine.assign(rows.params, rows.cases)
    known = dict(zip(TIMINGS.values(), rows.timings.T, strict=True), metrics=rows.metrics)
    known["elapsed"] = np.where(np.isnan(known["elapsed"]), rows.durations, known["elapsed"])
    results = Outcomes.of(batch.ids, State.SUCCEEDED, len(store.spec.metrics), **known)
    results.mark(rows.states == State.FAILED, State.FAILED, "imported as a failure")
    accepted = (rows.states == State.SUCCEEDED) & ~np.isnan(rows.metrics).all(axis=1)
    results = Outcomes.join(
        [
            engine.model.screen(results[accepted], accepted=True),
            engine.model.screen(results[~accepted]),
        ]
    )
    results = results[np.argsort(results.ids)]
    store.record_import(batch, results, f"import {batch.ids[0]}")
    losses = engine.learn(results)
    store.progress.add(results, np.zeros(len(results), dtype=bool), losses)
    store.snapshot_if_due(engine)
    store.finish(engine, snapshot=False)
    return results


def _states(
    spec: Spec, table: Table, tool: tools.Tool, columns: Mapping[str, str]
) -> tuple[Ints, Cells]:
    """Each row's state, and for a row that has no outcome, the table's word for that."""
    name = own_column(spec, _STATE)
    known = tools.STATES | _OUR_STATES | ({"terminated": State.OPEN} if tool is tools.RAY else {})
    progress = table.find(tool.progress) if tool.progress else None
    by_progress = name in columns and columns[name] == progress
    if name in columns:
        candidates = [columns[name]] if columns[name] and not by_progress else []
    else:
        of_cases = spec.cases.table.columns if spec.cases else ()
        found = filter(None, map(table.find, (name, "trial_status", "status")))
        candidates = [c for c in found if c not in columns.values()]
        candidates = [c for c in candidates if c not in of_cases or c == name]
    for column in candidates:
        # Some write the name of an enum's member, as in TrialState.COMPLETE.
        words = [fold(cell.rpartition(".")[2]) for cell in table.text(column)]
        unknown = np.array([word not in known for word in words], dtype=bool)
        if name not in columns and not (known.keys() & set(words)) - {"ok"}:
            continue  # it means something else, and OK may be Oklahoma
        advice = f"to go by the metrics alone, add {option(name, '')}"
        table.refuse(column, unknown, f"is not a state, such as succeeded or failed; {advice}")
        states = np.array([known[word] for word in words], dtype=np.int64)
        has_none = np.isin(states, [State.ABANDONED, State.SET_ASIDE])
        return states, np.where(has_none, np.array(words, dtype=object), "")
    reasons = np.full(len(table), "", dtype=object)
    # A spec that has a name for the progress expects it to vary.
    if progress and (by_progress or (name not in columns and progress not in columns.values())):
        reasons = tools.cut_short(table, progress, name, only_longest=by_progress)
    return np.full(len(table), State.OPEN), reasons


def _cases(spec: Spec, table: Table, columns: Mapping[str, str]) -> Ints:
    """By the first column that tells the cases apart, or else by their exported numbers."""
    if not spec.cases:
        return np.full(len(table), NO_CASE)
    own = spec.cases.table
    keys = [c for c in own.columns if len(set(own.text(c))) == len(own)]
    exported = case_columns(spec)
    numbers = own_column(spec, "case")
    found = ((key, column) for key in keys if (column := table.find(exported[key], key)))
    named = ((key, columns[key]) for key in keys if key in columns)
    key, column = next(named, None) or next(found, ("", ""))
    if numbers in columns and numbers not in keys:
        key = ""
    if key:
        names = own.text(key)
    elif table.find(column := columns.get(numbers, numbers)):
        names = [str(number) for number in range(1, len(own) + 1)]
    else:
        wanted = keys[0] if keys else column
        raise InputError(
            f"{table.source} needs a column '{wanted}' that says which case a row is; "
            f"if it has another name, add {option(wanted, 'HEADING')}"
        )
    rows = {name: row for row, name in enumerate(names)}
    cells = [cell if cell in rows else cell.removeprefix("'") for cell in table.text(column)]
    for row, cell in enumerate(cells):
        if cell not in rows:
            raise table.error(row, column, f"there is no case {cell!r}{suggest(cell, names)}")
    return np.array([rows[cell] for cell in cells], dtype=np.int64)
