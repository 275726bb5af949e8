"""What a program is given for one job: its arguments and its files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs
from generator.programs.outputs import split_params
from specs import InputError, Spec
from specs.errors import quoted
from specs.inputs import InputFiles
from specs.markup import parse_xml
from specs.space import Value
from specs.spec import NO_CASE, SLOT
from specs.template import Field
from specs.text import to_float

JOB_FILE = "in"


class Invocation(NamedTuple):
    words: list[str]  # the program and its arguments
    files: dict[str, Path | bytes]  # by the name that the job opens
    job_file: bytes
    stdin: bytes | None
    score: list[str]  # the words of `@score`


class JobFile(NamedTuple):
    """What a job's file `in` tells its program.

    Attributes:
        params: Each parameter's value as text, in the spec's order.
        expected_flops: The job's estimated length, or NaN if the file does not say.
        quorum: How many hosts run the job.

    Examples:
        >>> parse_job_file("<params> 64, fast </params> <expected_flops> 5e12 </expected_flops>")
        JobFile(params=['64', 'fast'], expected_flops=5000000000000.0, quorum=1)
    """

    params: list[str]
    expected_flops: float
    quorum: int


def invocations(spec: Spec, inputs: InputFiles, jobs: Jobs, slot: int = 0) -> Iterator[Invocation]:
    """Each job as the worker with that number would get it."""
    all_values = spec.job_values(jobs.params, jobs.cases, jobs.seeds, inputs.names_used)
    for values, flops, quorum in zip(all_values, jobs.expected_flops, jobs.quorums, strict=True):
        yield invocation(spec, inputs, values, flops, quorum, slot)


def invocation(
    spec: Spec, inputs: InputFiles, values: dict[str, Value], flops: float, quorum: int, slot: int
) -> Invocation:
    """One job, from its row of `spec.job_values`. A name `slot` of the spec's own comes first."""
    values = {SLOT: slot, **values}
    return Invocation(
        spec.words(spec.command, values),
        inputs.for_job(values),
        _job_file(spec, values, flops, quorum),
        inputs.stdin(values),
        spec.words(spec.score, values),
    )


def command_at(spec: Spec, setting: Mapping[str, Value]) -> list[str]:
    """The `@command` at one setting. What differs from job to job stays in its braces."""
    used = {field.name for word in spec.command for field in word.fields}
    fixed = {name for name in used if spec.sources(name) <= {*spec.space.names}}
    params, first = spec.space.row(setting)[None], np.zeros(1, np.int64)
    (values,) = spec.job_values(params, first if spec.cases else first + NO_CASE, first, fixed)

    def filled_later(part: str | Field) -> str | Field:
        return part if isinstance(part, str) or part.name in fixed else f"{{{part.name}}}"

    words = (replace(word, parts=tuple(map(filled_later, word.parts))) for word in spec.command)
    return spec.words(tuple(words), values)


def _job_file(spec: Spec, values: dict[str, Value], flops: float, quorum: int) -> bytes:
    params = escape(", ".join(_listed(str(values[name])) for name in spec.space.names), quote=False)
    return (
        f"<job>\n<params> {params} </params>\n<expected_flops> {flops:.0f} </expected_flops>\n"
        f"<quorum> {quorum} </quorum>\n<seed> {values['seed']} </seed>\n</job>\n"
    ).encode()


def _listed(value: str) -> str:
    is_plain = "," not in value and not value.startswith('"')
    return value if is_plain else '"' + value.replace('"', '""') + '"'


def parse_job_file(text: str) -> JobFile:
    """Reads a job file, for a program that is written in Python.

    Args:
        text: The file's content, with or without a root element.

    Returns:
        Its parameters, estimate and quorum.

    Raises:
        InputError: It is not XML, has no `<params>`, or has a number that cannot be read.

    Examples:
        >>> parse_job_file("<params> 64, 3000 </params> <quorum> 3 </quorum>").params
        ['64', '3000']
    """
    try:
        root = parse_xml(text, "it")
    except InputError as error:
        raise InputError(f"this is not a job file: {error}") from None
    params = root.findtext(".//params")
    if params is None:
        raise InputError("this is not a job file: it has no <params>")

    def number(tag: str, default: str) -> float:
        written = (root.findtext(f".//{tag}") or "").strip() or default
        try:
            return to_float(written)
        except ValueError:
            raise InputError(f"the job file's <{tag}> is not a number: {quoted(written)}") from None

    quorum = number("quorum", "1")
    if not quorum.is_integer():
        raise InputError("the job file's <quorum> is not a whole number")
    return JobFile(split_params(params), number("expected_flops", "nan"), int(quorum))
