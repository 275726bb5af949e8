"""What users write: the spec language, the parameter space and tables."""

from specs.errors import InputError, KotreeError, SpecError
from specs.parser import load_spec, parse_spec
from specs.spec import Spec
from specs.tables import Table, read_table

__all__ = [
    "InputError",
    "KotreeError",
    "Spec",
    "SpecError",
    "Table",
    "load_spec",
    "parse_spec",
    "read_table",
]
