"""The rows around a table's data: a rule under the header, closing remarks and a total.

Such a row is passed over only if it could not well be data. If it could be either, the table is
refused.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from specs.errors import InputError, quoted
from specs.tables.cells import BORDER, MISSING, ROW_COUNT, TOTAL
from specs.tables.layout import SPACES
from specs.tables.table import Table

_DASHES = re.compile(r"[:+]?[-=][-=:+ ]*")
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?[0-9][-+0-9.,:/ eETZ]*")
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|:(?:\s|$)")
# A sum with this many digits is no accident. Beside cells that are no sums, it takes more.
_TELLING_DIGITS, _TELLING_DIGITS_ALONE = 3, 5


def without_margins(table: Table, line_text: Callable[[int], str]) -> Table:
    """The table without those rows. `line_text` gives a line of the file by its number."""
    if len(table) and _ends_in_count(table, line_text):
        table = table.passing_over(np.arange(len(table)) == len(table) - 1, "a count of rows")
    if len(table.columns) > 1 and table.separator == "|":
        borders = [BORDER.fullmatch(line_text(line).strip()) for line in table.lines.tolist()]
        table = table.passing_over(np.array(borders, dtype=bool), "a border")
    if len(table) and _starts_with_rule(table, line_text):
        table = table.passing_over(np.arange(len(table)) == 0, "a rule")
    if len(table.columns) > 1 and len(table):
        remarks = np.arange(len(table)) >= _first_remark(table, line_text)
        table = table.passing_over(remarks, "a closing remark")
    if _ends_in_total(table):
        table = table.passing_over(np.arange(len(table)) == len(table) - 1, "a total")
    return table


def _ends_in_count(table: Table, line_text: Callable[[int], str]) -> bool:
    """Whether the last row is a count, such as (3 rows). A single column needs a rule too."""
    is_count = bool(ROW_COUNT.fullmatch(line_text(int(table.lines[-1])).strip()))
    return is_count and (len(table.columns) > 1 or _starts_with_rule(table, line_text))


def _is_rule(row: list[str]) -> bool:
    return all(_DASHES.fullmatch(cell) for cell in row if cell)


def _starts_with_rule(table: Table, line_text: Callable[[int], str]) -> bool:
    """Whether the first row is a rule, and not dashes that mean a missing value or a sign."""
    first, line = table.row(0), int(table.lines[0])
    if not any(first) or not _is_rule(first):
        return False
    has_bars = table.separator == "|"
    if has_bars and line_text(line).lstrip().startswith("|"):  # Markdown, unless it has borders
        return not BORDER.fullmatch(line_text(line - 1).strip())
    is_underlined = all(
        len(cell) >= len(name) for cell, name in zip(first, table.columns, strict=True)
    )
    if len(first) == 1:
        is_alone = table.text(table.columns[0]).count(first[0]) == 1
        return is_underlined and len(first[0]) >= 3 and is_alone
    if is_underlined and (has_bars or table.separator == SPACES):
        return True
    longest = max(map(len, first))
    if longest < 3 and not (has_bars and all(first)):
        return False
    # The same dashes among other cells are this table's way to write a value.
    is_value = not all(
        _is_rule(table.row(row))
        for name, dashes in zip(table.columns, first, strict=True)
        for row, cell in enumerate(table.text(name))
        if dashes and cell == dashes
    )
    below = (table.text(name)[1:] for name in table.columns)
    if is_value or longest > 1 or any(all(map(_NUMBER_OR_DATE.fullmatch, c)) for c in below):
        return not is_value
    raise InputError(
        f"{table.source}, line {line}: these dashes could be a row or a rule; "
        "write a rule with three dashes to a cell, or move a row down"
    )


def _first_remark(table: Table, line_text: Callable[[int], str]) -> int:
    """The row where closing remarks start. They follow a blank line, and fill one cell each."""
    full = (row for row in reversed(range(len(table))) if sum(map(bool, table.row(row))) > 1)
    body = next(full, len(table)) + 1
    if body >= len(table):
        return len(table)
    is_remark = _remark_test(table.where(np.arange(len(table)) < body))
    first, verdicts = len(table), set()
    for row in reversed(range(body, len(table))):
        line = int(table.lines[row])
        verdicts.add(is_remark(table.row(row), line_text(line)))
        if line_text(line - 1).strip(f' \t"{table.separator}'):
            continue
        if verdicts == {False}:
            break
        if verdicts != {True}:
            raise InputError(
                f"{table.source}, line {line}: {quoted(max(table.row(row)))} could be a row or a "
                "closing remark; put '# ' before remarks, or remove the blank line above rows"
            )
        first, verdicts = row, set()
    return first


def _remark_test(data: Table) -> Callable[[list[str], str], bool | None]:
    """Tells from a row's cells and its text whether it is a remark. None is for doubt."""
    columns = [data.text(name) for name in data.columns]
    known = [{cell for cell in column if cell.lower() not in MISSING} for column in columns]
    is_numeric = [bool(cells) and all(map(_NUMBER_OR_DATE.fullmatch, cells)) for cells in known]
    has_spaces = [any(" " in cell for cell in cells) for cells in known]
    always_numbers = {at for at, column in enumerate(columns) if is_numeric[at] and all(column)}

    def is_remark(row: list[str], text: str) -> bool | None:
        at = row.index(cell := max(row))
        if _NUMBER_OR_DATE.fullmatch(cell) or cell.lower() in MISSING:
            return False
        has_separators = text.strip(' "') != cell
        is_incomplete = not has_separators or bool(always_numbers - {at})
        is_sentence = bool(_SENTENCE.search(cell))
        if is_numeric[at] and (is_incomplete or is_sentence):
            return True
        if has_spaces[at] and ": " not in cell:
            return False if has_separators else None
        if is_sentence and is_incomplete:
            return True
        return None if is_sentence or " " in cell else False

    return is_remark


def _ends_in_total(table: Table) -> bool:
    """Whether the last row is the total of the others.

    A label and a sum are not enough: a case or a choice may be called "total" too, and 1 + 2 is 3
    by chance.
    """
    if len(table) < 3:
        return False
    last = dict(zip(table.columns, table.row(-1), strict=True))
    labelled = next((name for name, cell in last.items() if TOTAL.fullmatch(cell)), None)
    if labelled is None:
        return False
    *above, label = table.text(labelled)
    sums = {name: terms for name in table.columns if (terms := summed_terms(table, name))}
    if not sums or any(map(TOTAL.fullmatch, above)):
        return False
    if all(map(_NUMBER_OR_DATE.fullmatch, above)):
        return True
    telling = [terms for terms in sums.values() if terms != [1, 2]]  # these merely number the rows
    # "sum" is also an operation, and its settings may well be 128, 128 and 256.
    may_be_operation = label.lower() == "sum"
    digits = sum(1 if may_be_operation and _are_multiples(t) else _digits(t) for t in telling)
    filled = [name for name, cell in last.items() if cell.lower() not in MISSING]
    only_sums = set(filled) == {labelled, *sums}
    if digits >= (_TELLING_DIGITS if only_sums else _TELLING_DIGITS_ALONE):
        return True
    is_first = labelled == filled[0]
    stands_out = label[0].isupper() and not any(cell[:1].isupper() for cell in above)
    if stands_out and ((is_first or telling) if only_sums else (is_first and telling)):
        return True
    if not (stands_out or (is_first and telling) or digits >= _TELLING_DIGITS):
        return False
    raise InputError(
        f"{table.source}, line {table.lines[-1]}: {quoted(label)} could be a row or the total of "
        "the others; put '# ' before a total, or move a row up"
    )


def _are_multiples(terms: list[float]) -> bool:
    least = min(map(abs, terms))
    return all((term / least).is_integer() for term in terms) and least != 1


def summed_terms(table: Table, name: str) -> list[float]:
    """The numbers above the column's last cell, if that is their sum. Zeros are left out."""
    try:
        *above, total = table.numbers(name, allow_missing=True).tolist()
    except InputError:
        return []
    terms = [number for number in above if number and math.isfinite(number)]
    return terms if len(terms) > 1 and math.isclose(sum(terms), total, rel_tol=1e-4) else []


def _digits(terms: list[float]) -> int:
    """The significant digits of a sum, and one more if it has many terms."""
    mantissa = f"{abs(sum(terms)):.4e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0")) + (len(terms) > 3)
