"""A table's columns as a model's inputs: numbers, or words by their index."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from assessment.telemetry.quantities import (
    has_unit,
    is_missing,
    is_number_like,
    read_quantities,
)
from assessment.telemetry.row_numbers import counts_the_rows, is_index
from assessment.telemetry.units import unit_of, words_of
from specs import InputError, Table
from specs.arrays import Bools, Floats
from specs.errors import suggest
from specs.tables.cells import MISSING, refuse_no_header, without_apostrophe

MOST_COLUMNS = 300
_MOST_WORDS, _LARGEST = 200, 1e30
_MOST_LABELS_WITH_UNITS = 12

_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s?(?:%|°?[^\W\d_]{1,7})")
_DURATION = re.compile(r"(?:run|wall|cpu)?time|elapsed|duration|seconds")
_AFTER_THE_RUN = re.compile(
    _DURATION.pattern + r"|counters?|papi|instructions|cycles|miss(?:es)?|ipc|flops|power|watts"
    r"|energy|joules|temperature|perf(?:ormance)?|speedup|throughput"
    # These tell a configuration's repeats apart, and a job has none of them.
    r"|rep|repeat|repetition|replicate|trial|timestamp|date"
)
_LIMIT = re.compile(r"cap|limit|max|budget|steps?")
_log = logging.getLogger(__name__)


def read_inputs(
    table: Table, names: Sequence[str], levels: Mapping[str, list[str]], units: Mapping[str, str]
) -> Floats:
    """The rows of a table as a trained model takes them. `units` are those of its card."""
    columns = []
    for name in names:
        if name not in levels:
            columns.append(read_numbers(table, name, units.get(name, "")))
            continue
        words, index = read_words(table, name), {word: at for at, word in enumerate(levels[name])}
        for row, word in enumerate(words):
            if word and word not in index:
                reason = f"the model has seen no '{word[:60]}'{suggest(word, levels[name])}"
                raise table.error(row, name, reason)
        columns.append(np.array([index.get(word, np.nan) for word in words], dtype=np.float64))
    return np.column_stack(columns)


def spelled(table: Table, names: Sequence[str]) -> list[str]:
    """The names as the file spells them."""
    for name in names:
        if table.find(name) is None:
            refuse_no_header(table.columns, table.source)
            raise InputError(f"{table.source} has no column '{name}'{suggest(name, table.columns)}")
    return [table.find(name) or name for name in names]


def rows_with(table: Table, target: str, is_known: Bools) -> tuple[Table, list[str]]:
    """The rows that have the target, and a warning if there are others."""
    warning = f"Rows without {target} are passed over: {(~is_known).sum():,}."
    return table.where(is_known), [] if is_known.all() else [warning]


def refuse_target_as_input(target: str, named: Sequence[str]) -> None:
    if target in named:
        raise InputError(f"'{target}' is the target, so it cannot also be an input")


def refuse_too_many(table: Table, names: Sequence[str]) -> None:
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{table.source}: name up to {MOST_COLUMNS} columns with --features")


def refuse_no_input(table: Table, names: Sequence[str], left_out: Mapping[str, str]) -> None:
    if not names:
        why = "".join(f"\n  {name}: {reason}" for name, reason in left_out.items())
        raise InputError(f"{table.source} leaves no input; name some with --features{why}")


def read_columns(
    table: Table, wanted: Sequence[str], named: Sequence[str]
) -> tuple[dict[str, Floats], dict[str, list[str]], dict[str, str]]:
    """Each column's values, the words of those that are text, and why some are of no use."""
    refuse_too_many(table, wanted)
    columns, levels, left_out = {}, {}, {}
    for name in wanted:
        if name not in named and _is_row_number(table, name):
            left_out[name] = "it numbers the rows"
            continue
        if _holds_numbers(table, name):
            columns[name] = read_numbers(table, name)
        else:
            _refuse_units_in_cells(table, name)
            words, indices = np.unique(
                np.array(read_words(table, name), object), return_inverse=True
            )
            if len(words) > _MOST_WORDS or (name not in named and 2 * len(words) > len(table)):
                left_out[name] = f"it is text with {len(words):,} different values"
                if name in named:
                    raise InputError(
                        f"{table.source}, column {name}: {left_out[name]}, "
                        f"and an input may have {_MOST_WORDS}"
                    )
                continue
            columns[name], levels[name] = indices.astype(np.float64), words.tolist()
        if name not in named and len(np.unique(columns[name])) == 1:
            left_out[name] = "it never changes"
    return columns, levels, left_out


def _is_row_number(table: Table, name: str) -> bool:
    """A column that goes 1, 2, 3 is no swept setting if other settings go up and down beside it."""
    if is_index(table, name):
        return True
    if not counts_the_rows(table, name):
        return False
    if any(_is_cycled(table.text(other)) for other in table.columns if not sounds_measured(other)):
        return True
    _log.warning(
        "%s: %s is taken for a swept setting; if it only numbers the rows, name the other inputs "
        "with --features",
        table.source,
        name,
    )
    return False


def _is_cycled(cells: list[str]) -> bool:
    """Whether a few values come back again and again, as those of a setting in a grid do."""
    values = len(set(cells))
    return 2 * values <= sum(a != b for a, b in pairwise(cells)) + 1 and 4 * values <= len(cells)


def _refuse_units_in_cells(table: Table, name: str) -> None:
    """A few cells such as 720p are labels. Many are measurements, which must not pass as words."""
    cells = table.text(name)
    is_measure = {cell: bool(_WITH_UNIT.fullmatch(cell)) for cell in set(cells)}
    if sum(is_measure.values()) > max(_MOST_LABELS_WITH_UNITS, len(is_measure) / 2):
        wrong = np.array([is_measure[cell] for cell in cells])
        table.refuse(name, wrong, "is not a number; move its unit to the column's name")


def lookalikes(levels: Mapping[str, list[str]]) -> list[str]:
    """They stay apart, since -O and -o may well be two settings."""
    warnings = []
    for name, words in levels.items():
        seen: dict[str, str] = {}
        for word in words:
            plain = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
            if seen.setdefault(plain, word) != word:
                warnings.append(
                    f"{name} has both {seen[plain]!a} and {word!a}, taken as two words."
                )
    return warnings


def is_duration(name: str) -> bool:
    return unit_of(name) in ("s", "ms") or any(map(_DURATION.fullmatch, words_of(name)))


def sounds_measured(name: str) -> bool:
    words = words_of(name)
    return any(map(_AFTER_THE_RUN.fullmatch, words)) and not any(map(_LIMIT.fullmatch, words))


def _holds_numbers(table: Table, name: str) -> bool:
    """A rare word among numbers is a mistake. A common one, as in 1, 2, auto, is a setting."""
    counts = Counter(table.text(name))
    counts = Counter({cell: count for cell, count in counts.items() if not is_missing(cell)})
    words = [cell for cell in counts if not is_number_like(cell)]
    # A few cells such as 32KB and 64KB are a setting's labels, which a spec gives as choices.
    if len(words) > _MOST_LABELS_WITH_UNITS or sounds_measured(name) or unit_of(name):
        words = [cell for cell in words if not has_unit(cell)]
    return sum(counts[word] for word in words) < max(0.1 * counts.total(), 1)


def read_numbers(table: Table, name: str, unit: str | None = None) -> Floats:
    """In `unit`, or else in the column's own. NaN where a cell is missing."""
    values = read_quantities(table, name, unit)
    table.refuse(name, np.abs(values) > _LARGEST, "is too large")
    return values


def read_words(table: Table, name: str) -> list[str]:
    """Among words, `none` is an ordinary setting. A spreadsheet's `'-O2` is `-O2`."""
    cells = map(without_apostrophe, table.plain_text(name))
    return ["" if cell.lower() in MISSING and cell.lower() != "none" else cell for cell in cells]
