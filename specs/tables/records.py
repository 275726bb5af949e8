"""JSON lines: a table with an object for each row."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from specs import limits
from specs.errors import InputError, quoted
from specs.tables.cells import TYPED, Cells
from specs.tables.table import Table, passed_over

_JSON = re.compile(r'(?:\s*+(?:#|//).*+)*+\s*(?:\{\s*["}]|\[\s*[\[{])')
_ADVICE = "write one object for each row, each on a line of its own"


def is_json(text: str) -> bool:
    return bool(_JSON.match(text))


def parse_json_lines(text: str, source: str) -> Table:
    """Reads the rows, keeping numbers as written. pandas would make 7.0 of 7 beside a gap."""
    records, lines, comments = [], [], []
    for line, written in enumerate(text.split("\n"), start=1):
        if not written.strip():
            continue
        if written.lstrip().startswith(("#", "//")):
            comments.append(line)
            continue
        try:
            record = json.loads(written, parse_int=str, parse_float=str, object_pairs_hook=_object)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            records.append(_object(list(flattened(record))))
        except (ValueError, RecursionError) as error:
            if not records and not isinstance(error, InputError):
                raise InputError(f"{source} is JSON, not a table; {_ADVICE}") from None
            reason = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{source}, line {line} is not a row of JSON: {reason}") from None
        lines.append(line)
    if len(records) == 1 and all(isinstance(value, dict | list) for value in record.values()):
        raise InputError(f"{source} is JSON, not a table; {_ADVICE}")
    notes = [passed_over(source, comments, "a comment")] if comments else []
    return Table(source, as_columns(records, source), np.array(lines, dtype=np.int64), TYPED, notes)


def flattened(record: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value as a cell, under a name such as config.lr."""
    for key, value in record.items():
        if len(name := f"{prefix}{key}") > limits.NAME_CHARACTERS:
            raise InputError(f"a name is past the limit of {limits.NAME_CHARACTERS:,} characters")
        if isinstance(value, dict):
            yield from flattened(value, f"{name}.")
        elif value is None or isinstance(value, str):
            yield name, (value or "").strip()
        else:
            yield name, json.dumps(value)


def as_columns(records: Sequence[Mapping[str, object]], source: str) -> dict[str, Cells]:
    """The records' cells by column. A record that lacks a name has an empty cell there."""
    names = dict.fromkeys(name for record in records for name in record if name)
    if not names:
        raise InputError(f"{source} names no column")
    limits.check_shape(len(records), len(names), source)
    return {name: np.array([r.get(name, "") for r in records], dtype=object) for name in names}


def _object(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise InputError(f"{quoted(key)} occurs twice")
        # Half of a surrogate pair is valid JSON, but cannot be printed or stored.
        if re.search("[\0\ud800-\udfff]", key + value if isinstance(value, str) else key):
            raise InputError(f"{quoted(key)} holds a character that is not text")
        members[key] = value
    return members
