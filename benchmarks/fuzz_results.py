"""Fuzzes the readers of results and of the scheduler's log, and markers. Needs atheris.

python -m benchmarks.fuzz_results results|markers|log [-max_total_time=600 or other options]
"""

import gzip
import sys
import tempfile
import warnings
from contextlib import closing, suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(
    include=[
        "generator.programs",
        "specs.markers",
        "specs.key_paths",
        "boinc_bridge.replicas",
        "boinc_bridge.scheduler_log",
        "specs.text",
    ]
):
    from boinc_bridge.replicas import disagreement, readable_metrics
    from boinc_bridge.scheduler_log import RequestParser, in_flops
    from boinc_bridge.tail import Tail
    from boinc_bridge.validator import rules_of
    from generator.programs import columns, patterns  # noqa: F401
    from generator.programs.outputs import UnreadableError, read_output
    from generator.programs.results import parse_result
    from specs import SpecError, parse_spec
    from specs.text import decode

SPECS = [
    parse_spec(f"@parameter x real [0 1]\n@parameter n integer [1 9]\n{metrics}\n@goal a")
    for metrics in (
        "@metric a\n@metric b integer\n@metric cpu_time",
        '@metric a from out after "E ="\n@metric b from out first after "step"',
        "@metric a in seconds\n@metric b in bytes",
        '@metric a from out after "took" in seconds\n@metric b from out after "used" in bytes',
        '@metric a from out column "E tot"\n@metric b from out column "T" first',
        '@metric a from out column "T" mean\n@metric b from out column "T" max in seconds',
        "@metric a from out key in.a\n@metric b from out key all[-1].a in bytes",
        "@metric a from out key [0].a\n@metric b from out size",
        '@metric a from out match "took (.+)"\n@metric b from out match "([0-9]+)" in seconds',
    )
]
# Coverage does not reach into a regular expression, so the search starts from texts that match.
RESULTS = [
    '<out params="0.5, 3"> -1.5D+03, 7, nan</out>',
    '{"a": 9}\n{"x": "0.5", "in": {"a": 1e-3, "b": null}, "all": [{"a": NaN}], "n": "\\ud800"}',
    "x=0.5\nn = 3 # of them\na=-1.#IND, b='Infinity'; cpu_time=1,5\n",
    "step: 1'000\nE = -nan(ind)\nE = 1.5e-3 x 10^3\n",
    "step 12\nE = 0.1-100\nE = inf\n",
    "took 1 day, 2:03:04\nused 1.5 GiB\na=1m48.2s b=3kB]\ntook 1,234,567\ntook 3/4\ntook 0.51",
    "a=9\r\x1b[Kb=2\b3 a=\x1b[32m1\x1b[0m\n\x1b[1A\x1b]0;t\x07x/a=2\n",
    "# n  E tot  T (ms)\n  1   -1.5       3\nWARNING: hot\n  2   -2.5     4 s\nsaved\n  3    ***",
    'n,"E tot",T\n1,2,\n2,3,4\n\nname | T | E tot\n-----\na b  | 1 | 2\nTotal | 1 | 2\n',
    '@ s0 legend "T"\n@ s1 legend "E tot"\n0 1 2\n1 2 3\n[{"a": 1, "a": 2}]\n[{"a": "2k"}]\n',
]
MARKERS = [
    'out first after "E =" in seconds within 5%',
    "out column 'E \"tot' mean",
    "out key all[-1].a.b in bytes",
    r'out last match "(?i)took (?P<t>[0-9.]{1,9}\S*)"',
    "'o t' size",
]
LOG = "".join(
    f"2026-03-29 02:04:49.5166 [PID=77   ]   {message}\n"
    for message in (
        "Request: [USER#2] [HOST#2]",
        "[send] CPU: req 532.80 sec, 2.00 instances",
        "[send] on_frac 0.500000 active_frac 1.000000",
        "[send] Sending app_version sweep 1 100 ; projected 0.84 GFLOPS",
        "[send] [HOST#2] sending [RESULT#86 b_0] (est. dur. 6.07s",
        "Sending reply to [HOST#2]: 1 results",
    )
)


def fuzz_results(data: bytes, scratch: Path) -> None:
    (scratch / "out").write_bytes(data)
    try:
        text = read_output(scratch / "out") or ""
    except UnreadableError:
        return
    for spec in SPECS[len(data) % 3 :: 3]:  # a third of them, to try more inputs
        rules = rules_of(spec, ["out"])
        compared = readable_metrics(rules, [text].__getitem__, [len(data)])
        assert disagreement(rules, compared, compared) is None
        try:
            learned = parse_result(
                spec, {"out": text}.get, ["out"], sizes=lambda _: len(data), units={}
            ).metrics
        except UnreadableError as error:
            if len(str(error)) > 300 or not str(error).isprintable():
                raise
        else:
            # A host must not be able to show the validator one value and the daemon another.
            assert np.array_equal(learned[:2], [compared["a"], compared["b"]], equal_nan=True)


def fuzz_markers(data: bytes, scratch: Path) -> None:
    head = "@parameter x real [0 1]\n@goal a\n@metric a from "
    try:
        spec = parse_spec(head + decode(data).partition("\n")[0])
    except SpecError:
        return
    marker = spec.metrics[0].marker
    assert marker
    assert parse_spec(head + marker.syntax().removeprefix("from ")).metrics[0].marker == marker
    with suppress(UnreadableError):
        parse_result(spec, lambda _: "\n".join(RESULTS), [], sizes=len)


def fuzz_log(data: bytes, scratch: Path) -> None:
    path, parser = scratch / "scheduler.log", RequestParser()
    path.unlink(missing_ok=True)
    with closing(Tail(path, len(data))) as tail, path.open("ab", buffering=0) as log:
        for piece in (data[: len(data) // 2], data[len(data) // 2 :]):
            log.write(piece)
            requests = in_flops(parser.parse(tail.read()), 1e9)
            assert np.isfinite([requests.times, requests.assigned_jobs]).all()
            flops = np.array([requests.requested_flops, requests.assigned_flops])
            assert (np.isnan(flops) | ((flops >= 0) & (flops < 1e40))).all()  # NaN is "unknown"


def main() -> None:
    targets = {
        "results": (fuzz_results, RESULTS),
        "markers": (fuzz_markers, MARKERS),
        "log": (fuzz_log, [LOG, LOG * 2]),
    }
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target, seeds = targets[sys.argv[1]]
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        Path(corpus, "packed").write_bytes(gzip.compress(seeds[0].encode()))
        options = ["-timeout=20", "-max_len=8192", "-len_control=20", *sys.argv[2:], corpus]
        atheris.Setup([sys.argv[0], *options], lambda data: target(data, Path(scratch)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
