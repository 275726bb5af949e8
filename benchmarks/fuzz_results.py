"""Fuzzes the readers of results and of the scheduler's log. Needs atheris.

python -m benchmarks.fuzz_results results|log [-max_total_time=600 and other libFuzzer options]
"""

import sys
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(
    include=[
        "generator.programs.outputs",
        "generator.programs.results",
        "boinc_bridge.replicas",
        "boinc_bridge.scheduler_log",
        "specs.text",
    ]
):
    from boinc_bridge.replicas import disagreement, readable_metrics
    from boinc_bridge.scheduler_log import RequestParser
    from boinc_bridge.tail import Tail
    from boinc_bridge.validator import rules_of
    from generator.programs.outputs import UnreadableError
    from generator.programs.results import parse_result
    from specs import parse_spec
    from specs.text import decode

SPECS = [
    parse_spec(f"@parameter x real [0 1]\n@parameter n integer [1 9]\n{metrics}\n@goal a")
    for metrics in (
        "@metric a\n@metric b integer\n@metric cpu_time",
        '@metric a from out after "E ="\n@metric b from out first after "step"',
    )
]
# Coverage does not reach into a regular expression, so the search starts from texts that match.
RESULTS = [
    '<out params="0.5, 3"> -1.5D+03, 7, nan</out>',
    '{"a": 9}\n{"x": "0.5", "in": {"a": 1e-3, "b": null}, "all": [{"a": NaN}], "n": "\\ud800"}',
    "x=0.5\nn = 3 # of them\na=-1.#IND, b='Infinity'; cpu_time=1,5\n",
    "step: 1'000\nE = -nan(ind)\nE = 1.5e-3 x 10^3\n",
    "step 12\nE = 0.1-100\nE = inf\n",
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
    text = decode(data)
    for spec in SPECS:
        rules = rules_of(spec, ["out"])
        compared = readable_metrics(rules, [text])
        assert disagreement(rules, compared, compared) is None
        try:
            learned = parse_result(spec, {"out": text}.get, ["out"]).metrics
        except UnreadableError as error:
            if len(str(error)) > 200 or not str(error).isprintable():
                raise
        else:
            # A host must not be able to show the validator one value and the daemon another.
            assert np.array_equal(learned[:2], [compared["a"], compared["b"]], equal_nan=True)


def fuzz_log(data: bytes, scratch: Path) -> None:
    path, parser = scratch / "scheduler.log", RequestParser(1e9)
    path.unlink(missing_ok=True)
    with closing(Tail(path, len(data))) as tail, path.open("ab", buffering=0) as log:
        for piece in (data[: len(data) // 2], data[len(data) // 2 :]):
            log.write(piece)
            requests = parser.parse(tail.read())
            assert np.isfinite([requests.times, requests.assigned_jobs]).all()
            flops = np.array([requests.requested_flops, requests.assigned_flops])
            assert (np.isnan(flops) | ((flops >= 0) & (flops < 1e40))).all()  # NaN is "unknown"


def main() -> None:
    targets = {"results": (fuzz_results, RESULTS), "log": (fuzz_log, [LOG, LOG * 2])}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target, seeds = targets[sys.argv[1]]
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        options = ["-timeout=5", "-max_len=8192", *sys.argv[2:], corpus]
        atheris.Setup([sys.argv[0], *options], lambda data: target(data, Path(scratch)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
