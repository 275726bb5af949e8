"""Excel workbooks and Parquet files, opened through pandas once their size is known to be safe."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from specs import limits
from specs.errors import InputError, quoted
from specs.tables.cells import TYPED, Cells
from specs.tables.table import Table

_SHEET_ROWS = 2**20  # Excel's own limit
_FORMULA_WITHOUT_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and b"\0" in data


def sheet_as_csv(data: bytes, source: str) -> tuple[str, list[str]]:
    """The first visible sheet that holds anything, and a note if there are others."""
    import pandas as pd

    with _reading(source, "an .xlsx workbook"):
        _check_archive(data, source)
        with pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as file:
            book: Any = file.book
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                if text := _as_csv(sheet, source, len(data)):
                    note = f"{source}: read only the sheet {quoted(sheet.title)} of {len(sheets)}"
                    return text, [note] if sheet is not sheets[-1] else []
    raise InputError(f"{source} is empty")


def _check_archive(data: bytes, source: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        limits.check_unpacked(sum(part.file_size for part in parts), len(data), source)
        for part in parts:
            if "worksheets/" in part.filename and _lacks_values(archive.read(part)):
                raise InputError(
                    f"{source} has formulas that were never worked out; "
                    "open it in a spreadsheet program, and save it again"
                )


def _lacks_values(sheet: bytes) -> bool:
    """Whether a formula has no stored value. One that gave an empty text does have its value."""
    ends = (found.start() for found in _FORMULA_WITHOUT_VALUE.finditer(sheet))
    return any(sheet.find(b't="str"', max(sheet.rfind(b"<c ", 0, at), 0), at) < 0 for at in ends)


def _as_csv(sheet: Any, source: str, packed: int) -> str:
    """The sheet as CSV. It is read by rows, as pandas would fill a frame up to a far-off cell."""
    sheet.reset_dimensions()
    rows, size, width = [], 0, 0
    for number, cells in enumerate(sheet.rows, start=1):
        if number > _SHEET_ROWS:
            raise InputError(f"{source} has more rows than a sheet can hold")
        row = [_shown(cell) for cell in cells]
        size += len(row) + sum(map(len, row))
        limits.check_unpacked(size, packed, source)
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        width = max(width, len(row))
    if not width:
        return ""
    while not rows[-1]:
        rows.pop()
    limits.check_shape(len(rows), width, source)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(r + [""] * (width - len(r)) for r in rows)
    return text.getvalue()


def _shown(cell: Any) -> str:
    """A number in full, whatever its format, except that the format 000 shows 7 as 007."""
    if (value := cell.value) is None:
        return ""
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return str(value).replace("\r\n", "\n").replace("\r", "\n")


def parse_parquet(data: bytes, source: str) -> Table:
    """Reads a Parquet file. In messages, a row's number stands for its line."""
    if find_spec("pyarrow") is None:
        raise InputError(
            f"{source} is a Parquet file, which needs pyarrow: install kotree's 'parquet' extra, "
            "with pip install '.[parquet]' in its checkout"
        )
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _reading(source, "a Parquet file"):
        file = pq.ParquetFile(pa.BufferReader(data))
        size = _parquet_size(file.metadata, source)
        limits.check_unpacked(size, len(data), source)
        nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
        names = [name for name in file.schema_arrow.names if name not in nested]
        # As dictionaries, since one long text may be repeated in every row.
        frame = pd.read_parquet(
            pa.BufferReader(data), columns=names, read_dictionary=names, dtype_backend="pyarrow"
        )
        if any(frame.index.names):
            frame = frame.reset_index()
        columns = {str(name): _as_cells(column) for name, column in frame.items()}
    if not columns:
        raise InputError(f"{source} has no column of plain values")
    if sum(sum(map(len, cells)) for cells in columns.values()) > limits.FILE_BYTES:
        raise limits.too_large(source, limits.FILE_BYTES)
    notes = [f"{source}: passed over the nested column {quoted(name)}" for name in nested]
    return Table(source, columns, np.arange(1, len(frame) + 1), TYPED, notes)


def _parquet_size(metadata: Any, source: str) -> int:
    """About the bytes that it unpacks to. A repeated value takes next to none in the file."""
    limits.check_shape(metadata.num_rows, metadata.num_columns, source)
    lengths = (metadata.schema.column(at).length for at in range(metadata.num_columns))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    repeated: int = metadata.num_rows * sum(max(2, length) for length in lengths)
    return max(repeated, sum(int(group.total_byte_size) for group in groups))


def _as_cells(column: Any) -> Cells:
    codes, values = column.factorize()
    # In its own type, a single-precision 0.1 does not print as 0.10000000149.
    if getattr(values.dtype, "numpy_dtype", None) == np.float32:
        values = values.to_numpy(np.float32)
    texts = (value.decode() if isinstance(value, bytes) else str(value) for value in values)
    cells: Cells = np.array([*(text.strip() for text in texts), ""], dtype=object)[codes]
    return cells


@contextmanager
def _reading(source: str, kind: str) -> Iterator[None]:
    """Turns any error from openpyxl or pyarrow into an `InputError`, and hides their warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = quoted(str(error) or type(error).__name__)
        raise InputError(f"cannot read {source} as {kind} ({reason}); save it as CSV") from error
