import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from specs import InputError, limits, load_spec, parse_spec, read_table
from specs.files import read_bytes
from specs.model import simulate
from specs.tables import parse_table

SPEC = "@parameter x real [0 1]\n@goal x\n"


def chain(length):
    return "@let v0 = x\n" + "".join(f"@let v{i} = v{i - 1} + 1\n" for i in range(1, length))


def model_chain(length, first="x"):
    metrics = "".join(f"@metric m{i}\n" for i in range(length))
    formulas = "".join(f"$m{i} = m{i - 1};\n" for i in reversed(range(1, length)))
    return f"{metrics}@model\n{formulas}$m0 = {first};\n"


def test_a_gzip_bomb_is_refused_in_little_memory():
    Path("bomb").write_bytes(gzip.compress(b"0" * limits.MB) * 2000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpack it first"):
            read_table("bomb")
        assert tracemalloc.get_traced_memory()[1] < 40 * limits.MB
    finally:
        tracemalloc.stop()


def test_large_and_endless_files_are_refused():
    with Path("large").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    Path("packed").write_bytes(gzip.compress(b"#" * (limits.MB + 1)))
    with pytest.raises(InputError, match="larger than 512 MB"):
        read_bytes(Path("large"))
    with pytest.raises(InputError, match="larger than 64 MB"):
        read_table("/dev/zero")
    with pytest.raises(InputError, match="larger than 1 MB"):
        load_spec("packed")


TABLES = {
    "line 2: the limit for a line": lambda: "a\n" + "1" * 1_000_001,
    "10,000,000 lines": lambda: "a" + "\n" * 10_000_001,
    "10,000 columns": lambda: ",".join(f"c{i}" for i in range(10_001)),
    "50,000,000 cells": lambda: ",".join(f"c{i}" for i in range(100)) + "\n" * 500_001,
    "131,072 characters": lambda: "a\n" + "1" * 200_000,
    # Under a quadratic pattern, this one takes minutes.
    r"'1{80}\.\.\.' is not a number": lambda: "a\n" + "1" * 130_000 + "x",
}


@pytest.mark.parametrize("message", TABLES)
def test_tables_past_a_limit(message):
    with pytest.raises(InputError, match=message):
        parse_table(TABLES[message](), "f").numbers("a")


SPECS = {
    "1,000 @parameter": "".join(f"@parameter p{i} real [0 1]\n" for i in range(1000)),
    "1,000 @metric": "".join(f"@metric m{i}\n" for i in range(1001)),
    "10,000 choices": f"@parameter c choice [{' '.join(map(str, range(10_001)))}]",
    "10,000 formulas": "@model\n" + "$time=1;" * 10_001,
    "line 53, .* chain of 50": chain(51),
    "chain of 50": model_chain(51),
    "nested more than 50": "@let y = " + "(" * 5000,
    "100,000 fields": "@command " + "{x}" * 100_001,
    "larger than 1 MB": "#" * limits.MB,
}


@pytest.mark.parametrize("message", SPECS)
def test_specs_past_a_limit(message):
    with pytest.raises(InputError, match=message):
        parse_spec(SPEC + SPECS[message])


def test_the_longest_chains_can_be_computed():
    spec = parse_spec(SPEC + chain(50) + model_chain(50, first="v49"))
    one = np.zeros(1, np.int64)
    assert simulate(spec, np.ones((1, 1)), one, one)["m49"].tolist() == [50]


@pytest.mark.parametrize(
    "read",
    [
        lambda: parse_spec("\x1b[2J"),
        lambda: parse_spec(SPEC + "@cases '\x1b[2J\0'"),
        lambda: parse_spec(SPEC + "@parameter c choice [\x1b \x1b] # \u202e"),
        lambda: parse_table('"\x1b[2J\nb",c\n1,2', "f").text("a"),
        lambda: parse_table("a\x1b,b\n\x9b,2", "f\x07").numbers("a"),
    ],
)
def test_messages_carry_no_control_characters(read):
    with pytest.raises(InputError) as caught:
        read()
    assert str(caught.value).replace("\n    ", "").isprintable()
