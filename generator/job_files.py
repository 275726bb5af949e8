"""What a program is given for one job: its arguments and its files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from generator.batches import Jobs
from specs import InputError, InputFiles, Spec, Value

JOB_FILE = "in"


class Invocation(NamedTuple):
    words: list[str]  # the program and its arguments
    files: dict[str, Path | bytes]  # by the name that the job opens
    job_file: bytes


class JobFile(NamedTuple):
    params: list[str]
    expected_flops: float
    quorum: int


def invocations(spec: Spec, inputs: InputFiles, jobs: Jobs) -> Iterator[Invocation]:
    all_values = spec.job_values(jobs.params, jobs.cases, jobs.seeds, inputs.names_used)
    for values, flops, quorum in zip(all_values, jobs.expected_flops, jobs.quorums, strict=True):
        words = [word.fill(values) for word in spec.command]
        yield Invocation(words, inputs.for_job(values), _job_file(spec, values, flops, quorum))


def _job_file(spec: Spec, values: dict[str, Value], flops: float, quorum: int) -> bytes:
    params = escape(", ".join(str(values[name]) for name in spec.space.names))
    return (
        f"<job>\n<params> {params} </params>\n<expected_flops> {flops:.0f} </expected_flops>\n"
        f"<quorum> {quorum} </quorum>\n<seed> {values['seed']} </seed>\n</job>\n"
    ).encode()


def parse_job_file(text: str) -> JobFile:
    """Reads a job file, with or without a root element. For programs written in Python."""
    body = re.sub(r"^\ufeff?\s*<\?xml[^>]*\?>", "", text)
    try:
        root = etree.fromstring(f"<_>{body}</_>", etree.XMLParser(resolve_entities=False))
        params = root.findtext(".//params")
        flops, quorum = root.findtext(".//expected_flops"), root.findtext(".//quorum")
        if params is not None:
            values = [value.strip() for value in params.split(",")]
            return JobFile(values, float(flops or "nan"), int(quorum or 1))
    except (etree.XMLSyntaxError, ValueError) as error:
        raise InputError(f"this is not a job file: {error}") from error
    raise InputError("this is not a job file: it has no <params>")
