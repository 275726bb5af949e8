"""Fuzzes one reader of users' files with atheris. Only an InputError may come out of it.

python -m benchmarks.fuzz_files spec -max_total_time=600

The targets are spec, table, binary, results, job, hosts and trace.
Other arguments go to libFuzzer.
"""

import gzip
import io
import logging
import os
import re
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import atheris
import numpy as np
import pandas as pd

with atheris.instrument_imports(
    include=["specs", "emulator.hosts", "emulator.traces", "generator.views"]
):
    import specs
    from emulator.hosts import read_hosts
    from emulator.traces import read_traces
    from generator import parse_job_file
    from generator.views.importing import read_results
    from specs.cases import Cases
    from specs.files import as_text
    from specs.inputs import InputFiles
    from specs.model import simulate
    from specs.parser import with_model
    from specs.rounding import check_formats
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
@parameter c choice [a "b c" 0.5] default a
@parameter f flag "--fast" if c != 'b c' or not (x > 1 and n % 2 == 0)
@parameter s real [0 1] step 0.05 default 0.5 if f
@let h = greatest(n / 2, mass) ** -1
@command run {x:.3e} -n {n:04d} '{c}' {{h}} {h:d} {name:>9s} {seed} {f} -s {s:.2f} # comment
@input deck template cases.csv
@metric e real from stdout first after "E =" within 5%
@forecast w "power model" follow live.csv
@constraint exp(w) * x * n <= 1.0D+03
@fail e == -1
@metric r = floor(e / pi)
@penalty e = 10 * n
@constraint s + x == 2
@goal maximize mean(log10(r)) - std(cpu_time)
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
    '"a" "b"\n"1" "x" 1.5\n"2" "y" 2\n',
    "   a    b  c\n--- ---- --\n1.5       3\n  2   4   5\n\nSource: us\n",
    '{"a": 1, "b": {"c": [1.5, null]}}\n{"name": "007", "a": NaN}\n',
]
RESULTS_SPEC = """@parameter x real [0.1 10] log
@parameter c choice [None "b c" 0.5]
@metric m
@goal maximize m
"""
RESULTS = [
    ",number,value,duration,params_x,params_c,state\n"
    "0,0,1.5,0 days 00:00:01.5,2,0.5,COMPLETE\n1,1,,,,,FAIL\n2,2,1,,3,b c,PRUNED\n",
    "m,done,training_iteration,time_total_s,config/a/x,config/c\n1,True,2,3,1,0.5\n2,False,1,,2,None",
    "param_a__x,param_c,params,mean_test_score\n1,,{'c': None},0.5\n",
    "summary,config\n{'m': nan},\"{'x': 1, 'c': None, 'd': {'e': [1]}}\"\n",
    "%eval_id interface x c obj_fn\n1 NO_ID 1 0.5 3\n",
    "Name,State,Runtime,x,c,m,cpu_time,seed,purpose\na,finished,4,1,0.5,2,1,7,search\n",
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
    check_formats(parsed.space, parsed.formats)
    params = parsed.settings(np.outer([0, 0.5, 1], np.ones(len(parsed.space))))
    cases, seeds = np.zeros(3, np.int64), np.arange(1, 4)
    parsed.goal.evaluate(parsed.lookup(params, cases, lambda _: np.ones(3)), 3)
    for condition in (*parsed.constraints, *parsed.failures):
        if not parsed.uses_forecasts(condition):
            condition.violation(parsed.lookup(params, cases, lambda _: np.ones(3)), 3)
    simulate(parsed, params, cases, seeds)
    names = {field.name for word in parsed.command for field in word.fields}
    for values in parsed.job_values(params, cases, seeds, names):
        parsed.words(parsed.command, {"slot": 0} | values)
    attempt(with_model, parsed, parsed.text, "model")
    # The spec is its own template file.
    FILE.write_bytes(data)
    attempt(InputFiles, specs.parse_spec(SPEC.replace("template cases.csv", "template input")))


def table(data: bytes) -> None:
    options = {"expect": ["a", "name"], "unnamed": ["a", "b"]} if len(data) % 2 else {}
    parsed = parse_table(as_text(data, "table"), "table", **options)
    if len(parsed):
        attempt(lambda: Cases(Cases(as_text(data, "table"), "table").record, "table"))
    for name in parsed.without_totals().columns[:4]:
        attempt(parsed.plain_text, name)
        attempt(parsed.numbers, name)
        attempt(parsed.times, name, allow_missing=True)
        attempt(parsed.values_of, Parameter(name, "integer", 1, 9, log=True))
        attempt(parsed.values_of, Parameter(name, "choice", 0, 1, choices=("water", "0.5")))


def binary(data: bytes) -> None:
    """A Parquet file, or else the XML of one sheet, since a changed archive never opens."""
    if not data.startswith(b"PAR1"):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, part in (WORKBOOK | {SHEET: data}).items():
                archive.writestr(name, part)
        data = packed.getvalue()
    parsed = parse_table(data, "table")
    for name in parsed.columns[:4]:
        attempt(parsed.numbers, name, allow_missing=True)


def results(data: bytes) -> None:
    read_results(specs.parse_spec(RESULTS_SPEC), parse_table(data, "table", expect=["x", "m"]))


def job(data: bytes) -> None:
    parse_job_file(decode(data))


def hosts(data: bytes) -> None:
    FILE.write_bytes(data)
    read_hosts(FILE).draw(3, np.random.default_rng(1))


def trace(data: bytes) -> None:
    FILE.write_bytes(data)
    read_traces([FILE])


def saved_frame() -> tuple[dict[str, bytes], bytes]:
    """The parts of a workbook, and a Parquet file."""
    frame = pd.DataFrame({"a": ["007", None], "b": [1.5, 2], "c": pd.to_datetime([0, 1])})
    frame.to_excel(workbook := io.BytesIO())
    with zipfile.ZipFile(workbook) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    return parts, frame.to_parquet(compression=None)


SHEET = "xl/worksheets/sheet1.xml"
WORKBOOK, PARQUET = saved_frame()
TARGETS = {
    spec: [SPEC],
    table: TABLES,
    binary: [WORKBOOK[SHEET].decode()],
    results: RESULTS,
    job: [JOB],
    hosts: HOSTS,
    trace: TRACES,
}


def main() -> None:
    target = {target.__name__: target for target in TARGETS}[sys.argv[1]]
    findings = f"-artifact_prefix={Path.cwd()}/"
    os.chdir(tempfile.mkdtemp(prefix="kotree_fuzz_"))
    Path("cases.csv").write_text(CASES)
    Path("corpus").mkdir()
    for number, text in enumerate(TARGETS[target]):
        Path(f"corpus/{number}").write_text(text)
    if target is binary:
        Path("corpus/parquet").write_bytes(PARQUET)
    Path("corpus/packed").write_bytes(gzip.compress(TARGETS[target][0].encode()))
    # Coverage cannot see into regular expressions, so the fuzzer is given their words.
    words = re.findall(r"@?\w+|\W", " ".join(TARGETS[target])) + EXTREMES.split(" ")
    entries = {"".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words}
    Path("words").write_text("".join(f'"{entry}"\n' for entry in sorted(entries)))
    warnings.simplefilter("error")
    logging.disable(logging.WARNING)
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
