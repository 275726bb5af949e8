"""What users write: the spec language, the parameter space and tables."""

from specs.arrays import Batch, Bools, Floats, Ints
from specs.errors import InputError, KotreeError, SpecError, suggest
from specs.expression import Comparison, Expression, Lookup, Reference
from specs.inputs import InputFiles
from specs.model import FAIL, TIME, simulate, uniform
from specs.parser import load_spec, parse_spec, with_model
from specs.space import Parameter, Space, Value
from specs.spec import MEASURED, NO_CASE, Marker, Spec
from specs.table import Table, parse_table, read_table
from specs.text import NUMBER, decode, read_bytes, read_text, to_float

__all__ = [
    "FAIL",
    "MEASURED",
    "NO_CASE",
    "NUMBER",
    "TIME",
    "Batch",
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
    "parse_table",
    "read_bytes",
    "read_table",
    "read_text",
    "simulate",
    "suggest",
    "to_float",
    "uniform",
    "with_model",
]
