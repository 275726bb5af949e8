"""Describing what users can reach, in the same way for the recorder and for the tests."""

import dataclasses
import gzip
import inspect
import json
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from enum import Enum
from functools import cache
from importlib import import_module
from io import StringIO
from pathlib import Path

import numpy as np
import typer
from lxml import html

from assessment.forecast import JobModel, SeriesModel, load_model
from kotree_cli.app import command_line
from specs import SpecError, parse_spec, read_table
from tests.support.command import kotree, kotree_json

PACKAGES = ("specs", "generator", "emulator", "assessment", "assessment.forecast", "kotree")
# Objects whose keys are findings, and not names that a script could rely on.
FREE_KEYS = {"members", "reasons", "left_out", "pressed_bounds"}
NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"


def copy_inputs(release):
    for folder in ("inputs", "models"):
        shutil.copytree(release / folder, ".", dirs_exist_ok=True)


def unpack_database(release, name):
    Path("kotree.db").write_bytes(gzip.decompress((release / f"{name}.db.gz").read_bytes()))


@cache
def root_command():
    return typer.main.get_command(command_line())


def describe_command(words):
    """What may follow these words. Each of them may be a subcommand or an argument's value."""
    command, words = root_command(), words.split()
    while words and hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    arguments, options = [], {}
    for parameter in command.params:
        found = {
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
            "default": plain(parameter.default),
            "variable": parameter.envvar,
            "least": parameter.min,
            "most": parameter.max,
        }
        if parameter.param_type_name == "argument":
            arguments.append(found)
            continue
        # Typer's versions keep the choices in different places, but all show them alike.
        usage = parameter.get_help_record(typer.Context(command))[0]
        choices = re.search(r"[<\[](.+\|.+)[>\]]", usage)
        found["choices"] = choices and choices[1].split("|")
        for name in parameter.opts:
            options[name] = found | {"gives": "on" if parameter.is_flag else "value"}
        for name in parameter.secondary_opts:
            options[name] = found | {"gives": "off"}
    return {"arguments": arguments[len(words) :], "options": options}


def reaches_its_files(line):
    """Whether a command whose files are called "absent" gets as far as missing one."""
    finished = kotree(*shlex.split(line))
    return finished.code == 2 and "absent" in finished.err


def plain(value):
    value = value.value if isinstance(value, Enum) else value
    value = str(value) if isinstance(value, Path) else value
    return value if isinstance(value, bool | int | float | str | None) else repr(value)


def instances():
    """Of the classes that users get but never make. It needs the inputs in this folder."""
    found = {
        "spec": parse_spec("@parameter x real [0 1]\n@metric m\n@goal m"),
        "table": read_table("telemetry.csv"),
        "job_model": load_model("energy.model"),
        "series_model": load_model("power-ridge.model"),
    }
    try:
        parse_spec("@nonsense")
    except SpecError as error:
        found["spec_error"] = error
    return found


def look_up(name, objects):
    """`package:Name.member`, or `instance:member`. A KeyError or AttributeError if it is gone."""
    owner, _, path = name.partition(":")
    found = import_module(owner) if owner in PACKAGES else objects[owner]
    for part in path.split("."):
        found = getattr(found, part)
    return found


def describe_object(found):
    if inspect.isroutine(found):
        return {"kind": "function", "parameters": parameters_of(found)}
    if not inspect.isclass(found):
        return {"kind": "attribute"}
    exported = [look_up(name, {}) for name in exported_names()]
    bases = [b for b in found.__mro__[1:-1] if b.__module__ == "builtins" or b in exported]
    described = {"kind": "class", "bases": [base.__name__ for base in bases]}
    if issubclass(found, Enum):
        return described | {"values": {name: m.value for name, m in found.__members__.items()}}
    if issubclass(found, Exception):
        return described
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    names = getattr(found, "_fields", [field.name for field in fields])
    return described | {"fields": list(names), "parameters": parameters_of(found)}


def exported_names():
    return [f"{package}:{name}" for package in PACKAGES for name in import_module(package).__all__]


def parameters_of(function):
    """Without `self`, `*args` and `**keywords`, whose names no caller writes."""
    return [
        {"name": p.name, "kind": p.kind.name.lower()}
        | ({} if p.default is p.empty else {"default": plain(p.default)})
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def output_of(program):
    """The words that a Python program prints, with # for each number."""
    Path("example.py").write_text(program)
    with redirect_stdout(StringIO()) as out:
        runpy.run_path("example.py", run_name="__main__")
    return " ".join(re.findall(r"[#\w]+", re.sub(NUMBER, "#", out.getvalue())))


def document_of(line, project=None):
    finished = kotree(*(word.format(project=project) for word in shlex.split(line)), "--json")
    assert finished.out, finished.err
    return json.loads(finished.out)


def keys_of(document, path=""):
    """Such as `.hosts[].host`."""
    if isinstance(document, list):
        return {key for item in document for key in keys_of(item, f"{path}[]")}
    if not isinstance(document, dict) or path.rpartition(".")[2] in FREE_KEYS:
        return set()
    nested = (keys_of(value, f"{path}.{key}") for key, value in document.items())
    return {f"{path}.{key}" for key in document}.union(*nested)


def answers_of(file, line, rows):
    """What a model file gives, in Python and to the command `line`."""
    model = load_model(file)
    found = {"card": vars(model.card), "command": kotree_json(*shlex.split(line), "--model", file)}
    if isinstance(model, SeriesModel):
        outlook = model.outlook(read_table("telemetry.csv"))
        found["outlook"] = {name: steps.tolist() for name, steps in outlook._asdict().items()}
    if isinstance(model, JobModel):
        found |= {"levels": model.levels, "predicted": model.predict(np.array(rows)).tolist()}
    return found


def report_of(*options):
    finished = kotree("report", *options)
    assert finished.code == 0, finished.err
    return html.parse("report.html")


def chart_of(page, figure):
    return page.xpath(f'string(//*[@id="figure-{figure}"]/script)')


def run_on_hosts(project, units):
    """Each unit's result follows from its arguments and its input file."""
    for unit in units:
        x, y = map(float, project.arguments(unit)[-2:])
        offset = float(project.inputs(unit)["offset"].read_text())
        project.succeed(unit, f"Error: {error_at(x, y, offset)}")


def error_at(x, y, offset):
    return (x - 1) ** 2 + (y + 2) ** 2 + offset
