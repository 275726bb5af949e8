"""What users write: the spec language, the parameter space and tables."""

from specs.arrays import Bools, Floats, Ints
from specs.errors import InputError, KotreeError, SpecError, suggest
from specs.expression import Comparison, Expression, Lookup, Reference
from specs.inputs import InputFiles
from specs.parser import load_spec, parse_spec
from specs.space import Parameter, Space, Value
from specs.spec import MEASURED, NO_CASE, Marker, Spec
from specs.table import Table, read_table
from specs.text import NUMBER, decode, read_bytes, to_float

__all__ = [
    "MEASURED",
    "NO_CASE",
    "NUMBER",
    "Bools",
    "Comparison",
    "Expression",
    "Floats",
    "InputError",
    "InputFiles",
    "Ints",
    "KotreeError",
    "Lookup",
    "Marker",
    "Parameter",
    "Reference",
    "Space",
    "Spec",
    "SpecError",
    "Table",
    "Value",
    "decode",
    "load_spec",
    "parse_spec",
    "read_bytes",
    "read_table",
    "suggest",
    "to_float",
]
