"""The one reader of users' tables."""

from specs.tables.cells import fold
from specs.tables.dates import parse_time
from specs.tables.reader import parse_table, read_table
from specs.tables.table import Table

__all__ = ["Table", "fold", "parse_table", "parse_time", "read_table"]
