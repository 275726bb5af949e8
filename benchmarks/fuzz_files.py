"""Fuzzes one reader of users' files with atheris. Only an InputError may come out of it.

python -m benchmarks.fuzz_files spec -max_total_time=600

The targets are spec, table, job, hosts and trace. Other arguments go to libFuzzer.
"""

import gzip
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["specs", "emulator.hosts", "emulator.traces"]):
    import specs
    from emulator.hosts import read_hosts
    from emulator.traces import read_traces
    from generator import parse_job_file
    from specs.files import as_text
    from specs.inputs import InputFiles
    from specs.model import simulate
    from specs.parser import with_model
    from specs.space import Parameter
    from specs.tables import parse_table
    from specs.text import decode

FILE = Path("input")
CASES = "name,mass\nwater,18.02\nurea,60.06\n"
SPEC = """@application demo
@cases cases.csv
@parameter x real [0.1 10] log expand [0 inf] was 1
    $time = log($x + 1) * normal(2, 0.1);
@parameter n integer [1, 64]
@parameter c choice [a "b c" 0.5]
@let h = greatest(n / 2, mass) ** -1
@command run {x:.3e} -n {n:04d} '{c}' {{h}} {h:d} {name:>9s} {seed} # comment
@input deck template cases.csv
@metric e real from stdout first after "E =" within 5%
@forecast w "power model" follow live.csv
@constraint exp(w) * x * n <= 1.0D+03
@fail e == -1
@goal maximize exp(e) - std(cpu_time)
@predict exp(e) seconds
@memory 1e9
@quorum 2
@model
    $e = sin(x) + $time; $time *= 2; $fail = 0.1;
"""
TABLES = [
    CASES,
    'Title\n\na;b;c\n1.234,5;"x\ny";31.01.2026 18:30\n4.000;-;1.2.2026\nTotal;5234,5;\n\nEnd',
    "sep=|\na|b\n01/31/26 6:30 PM EST|1,234\nSat Jan 31 18:30:00 +0100 2026|1.0D+03\n",
    "# a b\n1769817600000 2026-01-31T18:30:00.5Z\n20260131 NA\n",
    "1\t\u201c31st January 2026\u201d\n46053.5\t\n",
]
HOSTS = [
    '<?xml version="1.0"?><hosts><host><p_fpops>2e9</p_fpops><ncpus>4</ncpus></host></hosts>',
    "model,count,cores,gflops,on_frac\na,9,2.5,1,0.8\nTotal,9,,,\n",
]
TRACES = [
    "a 2 0 10 30 50\nb 1 5 20\n",
    "host,start,end,state\na,0,10,on\nb,5,20,off\n",
    "95 power_on\n100.5 proc_start\n110 proc_stop\n",
]
JOB = "<job><params> 1, a&amp;b </params><expected_flops>9</expected_flops><quorum>3</quorum></job>"
EXTREMES = "1e999 1e300 1e-320 -0 nan inf 9999 0001 999999999999999 now \x1b \u0130 \u0663 \u2028"


def attempt(read: Callable[..., object], *arguments: object, **options: object) -> None:
    try:
        read(*arguments, **options)
    except specs.InputError as error:
        if not str(error).replace("\n", "").isprintable():
            raise AssertionError("the message holds a control character") from error


def spec(data: bytes) -> None:
    parsed = specs.parse_spec(as_text(data, "spec"), cases=CASES)
    params = parsed.space.from_unit(np.outer([0, 0.5, 1], np.ones(len(parsed.space))))
    cases, seeds = np.zeros(3, np.int64), np.arange(1, 4)
    parsed.goal.evaluate(parsed.lookup(params, cases, lambda _: np.ones(3)), 3)
    simulate(parsed, params, cases, seeds)
    names = {field.name for word in parsed.command for field in word.fields}
    for values in parsed.job_values(params, cases, seeds, names):
        for word in parsed.command:
            word.fill(values)
    attempt(with_model, parsed, parsed.text, "model")
    # The spec is its own template file.
    FILE.write_bytes(data)
    attempt(InputFiles, specs.parse_spec(SPEC.replace("template cases.csv", "template input")))


def table(data: bytes) -> None:
    options = {"expect": ["a", "name"], "unnamed": ["a", "b"]} if len(data) % 2 else {}
    parsed = parse_table(as_text(data, "table"), "table", **options)
    for name in parsed.without_totals().columns[:4]:
        attempt(parsed.plain_text, name)
        attempt(parsed.numbers, name)
        attempt(parsed.times, name, allow_missing=True)
        attempt(parsed.values_of, Parameter(name, "integer", 1, 9, log=True))
        attempt(parsed.values_of, Parameter(name, "choice", 0, 1, choices=("water", "0.5")))


def job(data: bytes) -> None:
    parse_job_file(decode(data))


def hosts(data: bytes) -> None:
    FILE.write_bytes(data)
    read_hosts(FILE).draw(3, np.random.default_rng(1))


def trace(data: bytes) -> None:
    FILE.write_bytes(data)
    read_traces([FILE])


TARGETS = {spec: [SPEC], table: TABLES, job: [JOB], hosts: HOSTS, trace: TRACES}


def main() -> None:
    target = {target.__name__: target for target in TARGETS}[sys.argv[1]]
    findings = f"-artifact_prefix={Path.cwd()}/"
    os.chdir(tempfile.mkdtemp(prefix="kotree_fuzz_"))
    Path("cases.csv").write_text(CASES)
    Path("corpus").mkdir()
    for number, text in enumerate(TARGETS[target]):
        Path(f"corpus/{number}").write_text(text)
    Path("corpus/packed").write_bytes(gzip.compress(TARGETS[target][0].encode()))
    # Coverage cannot see into regular expressions, so the fuzzer is given their words.
    words = re.findall(r"@?\w+|\W", " ".join(TARGETS[target])) + EXTREMES.split(" ")
    entries = {"".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words}
    Path("words").write_text("".join(f'"{entry}"\n' for entry in sorted(entries)))
    warnings.simplefilter("error")
    atheris.instrument_func(parse_job_file)
    arguments = [
        sys.argv[0],
        "corpus",
        "-dict=words",
        "-len_control=0",
        "-timeout=10",
        findings,
        *sys.argv[2:],
    ]
    atheris.Setup(arguments, lambda data: attempt(target, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
