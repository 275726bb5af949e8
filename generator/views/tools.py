"""What the exports of other tools say beside parameters and metrics: which trials ended, and how.

A tool is known by the columns that it always writes.
"""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from generator.batches import State
from generator.views.columns import option
from specs import InputError, Table
from specs.arrays import Floats
from specs.tables.cells import Cells
from specs.tables.records import as_columns, flattened
from specs.tables.table import line_numbers

_SUCCEEDED = "complete completed finished success successful done ok"
_FAILED = "fail failure error errored crashed timeout timed_out"
_CUT_SHORT = "pruned early_stopped stopped killed cancelled canceled preempted preempting stale"
NOT_OVER = "running waiting pending queued scheduled paused candidate staged dispatched"
# Other tools' words for states. A success is OPEN, since its metrics are yet to be screened.
STATES = (
    dict.fromkeys(_SUCCEEDED.split(), State.OPEN)
    | dict.fromkeys(_FAILED.split(), State.FAILED)
    | dict.fromkeys(f"{_CUT_SHORT} {NOT_OVER}".split(), State.ABANDONED)
)
_TIMEDELTA = re.compile(r"([0-9]{1,5}) days ([0-9]{2}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")
_RAY_CONFIG = "config[/.].+"
_EPOCHS = "config[/.](.+[/.])?((n|num|max|total)_)*(epochs?|iterations|iters?)"


def _optuna_seconds(table: Table, column: str) -> Floats:
    """Only pandas' text says its unit. In JSON or a workbook, a duration is a bare number."""
    parts = (_TIMEDELTA.fullmatch(cell) for cell in table.text(column))
    rows = [found.groups() if found else ("nan",) * 4 for found in parts]
    seconds: Floats = np.array(rows, dtype=np.float64).reshape(-1, 4) @ [86400, 3600, 60, 1]
    return seconds


def _numbers(table: Table, column: str) -> Floats:
    try:
        return table.numbers(column, allow_missing=True)
    except InputError:
        return np.full(len(table), np.nan)  # nobody asked for it, so it stops nothing


@dataclass(frozen=True)
class Tool:
    marks: tuple[str, ...] = ()  # patterns, each of which one of its columns matches
    objectives: str = "(?!)"  # the pattern of columns that hold a result under no name of its own
    maximizes: bool = False  # whether its objective is better when higher, whatever it measures
    duration: str = ""
    read_duration: Callable[[Table, str], Floats] = _numbers
    progress: str = ""  # the column that says how far a trial got, where none gives its state


OPTUNA = Tool(
    ("number|state", "params_.+"), "value|values_[0-9]+", False, "duration", _optuna_seconds
)
SCIKIT_LEARN = Tool(
    ("param_.+", "(mean|rank)_test_.+"), "mean_test_score", maximizes=True, progress="n_resources"
)
RAY = Tool(
    ("trial_id|training_iteration", _RAY_CONFIG),
    duration="time_total_s",
    progress="training_iteration",
)
WANDB = Tool(("Name", "Created", "Runtime"), duration="Runtime")
DAKOTA = Tool(("%eval_id",), "obj_fn(_[0-9]+)?|response_fn_[0-9]+|least_sq_term_[0-9]+")
UNKNOWN = Tool()


def matching(pattern: str, columns: Iterable[str]) -> list[str]:
    return [c for c in columns if re.fullmatch(pattern, c.replace(" ", "_"), re.IGNORECASE)]


def tool_of(table: Table) -> Tool:
    def wrote(tool: Tool) -> bool:
        return all(matching(mark, table.columns) for mark in tool.marks)

    return next(filter(wrote, (OPTUNA, SCIKIT_LEARN, RAY, WANDB, DAKOTA, UNKNOWN)))


def unpacked(table: Table) -> Table:
    """The table with a column for each value that it holds only inside a printed dict."""
    if tool_of(table) is SCIKIT_LEARN and "params" in table.columns:
        return _with_nones(table)
    # As the script in the manual of Weights & Biases writes them.
    for column in {"config", "summary"} & set(table.columns):
        if all(cell.startswith("{") for cell in table.text(column)):
            records = [_record(table, row, column) for row in range(len(table))]
            table = table.with_columns(as_columns(records, table.source) if any(records) else {})
    return table


def _record(table: Table, row: int, column: str) -> dict[str, str]:
    def plain(node: ast.expr) -> object:
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {str(plain(key)): plain(value) for key, value in pairs if key}
        return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)

    try:
        cell = table.row(row)[table.columns.index(column)]
        return dict(flattened({column: plain(ast.parse(cell, mode="eval").body)}))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise table.error(row, column, "this is not a whole dict") from None


def _with_nones(table: Table) -> Table:
    """scikit-learn leaves a cell empty both for None and for a parameter that was not set."""
    dicts, columns = table.text("params"), {}
    for column in table.columns:
        if column.startswith("param_"):
            none = f"'{column.removeprefix('param_')}': None"
            cells = zip(table.text(column), dicts, strict=True)
            filled = ["None" if not cell and none in given else cell for cell, given in cells]
            columns[column] = np.array(filled, dtype=object)
    return table.with_columns(columns)


def cut_short(table: Table, progress: str, state: str, *, only_longest: bool) -> Cells:
    """For each row, why it is not a trial's final result, or else nothing.

    A trial with less `progress` than another may have been pruned, or may have converged. Ray's
    `done` is set either way, so the table or the user must say which. `state` is the name that
    the user would give `--column` for that.
    """
    reached = table.numbers(progress, allow_missing=True)
    reasons = np.full(len(table), "", dtype=object)
    if table.find("trial_id"):
        trials = np.unique(table.text("trial_id"), return_inverse=True)[1]
        furthest = np.full(len(table), -np.inf)
        np.fmax.at(furthest, trials, reached)
        reasons[reached < furthest[trials]] = "interim"
    reached = np.where(reasons == "", reached, np.nan)
    is_known = ~np.isnan(reached)
    is_short = reached < np.nanmax(reached, initial=0)
    if only_longest or not is_short.any():
        return np.where(is_short, "stopped early", reasons)
    # The length of a trial may itself be tuned.
    for column in matching(f"{_RAY_CONFIG}|param_.+", table.columns):
        if (_numbers(table, column) == reached)[is_known].all():
            return reasons
    for column in matching(_EPOCHS, table.columns):
        wanted = _numbers(table, column)
        if (reached <= wanted)[is_known].all() and (reached == wanted).any():
            return np.where(reached < wanted, "stopped early", reasons)
    if table.find("done"):
        # Where Ray marks the trials that ended, a short one without the mark had not.
        is_done = np.array([cell.lower() in ("true", "1") for cell in table.text("done")])
        if is_done.any() and not is_done[is_short].any():
            return np.where(is_short, "unfinished", reasons)
    raise InputError(
        f"{table.source}, {line_numbers(table.lines[is_short].tolist())}: {progress} is below its "
        "highest, and the table does not say whether such trials were stopped early.\n"
        f"To pass over them, add {option(state, progress)}; "
        f"to import them, add {option(state, '')}"
    )
