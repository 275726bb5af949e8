"""`kotree forecast evaluate wait` on logs of the Parallel Workloads Archive, as a real process.

Five rolling splits train on the first 50, 60, 70, 80 or 90% of a log, and test on the next tenth.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from specs.files import read_text

LOGS = {
    "SDSC-BLUE": "SDSC-BLUE-2000-4.2-cln.swf.gz",
    "HPC2N": "HPC2N-2002-2.2-cln.swf.gz",
    "CEA-Curie": "CEA-Curie-2011-2.1-cln.swf.gz",
    "KTH-SP2": "KTH-SP2-1996-2.1-cln.swf.gz",
}


def measure(log: Path, tenths: int, seed: int, scratch: Path) -> dict[str, Any]:
    """The command's answer and its cost, on the first `tenths` of the log."""
    lines = read_text(log).splitlines(keepends=True)
    header = [line for line in lines if line.startswith(";")]
    jobs = [line for line in lines if not line.startswith(";")]
    scratch.write_text("".join(header + jobs[: len(jobs) * tenths // 10]))
    command = [sys.executable, "-m", "kotree_cli", "forecast", "evaluate", "wait", str(scratch)]
    command += ["--json", f"--seed={seed}", f"--test-share={1 / tenths}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        result: dict[str, Any] = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    scratch.unlink()
    return result | {"seconds": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1024}


def report(name: str, results: dict[int, dict[str, Any]]) -> None:
    rows = pd.DataFrame(
        {"tenths": tenths, "method": method, **scores["test"]}
        for tenths, result in results.items()
        for method, scores in result["methods"].items()
    )
    splits = rows.pivot(index="method", columns="tenths", values="balanced_accuracy")
    means = rows.drop(columns="tenths").groupby("method", sort=False).mean()
    print(name, means.join(splits).round(3).to_string(), sep="\n")
    costs = {cost: max(result[cost] for result in results.values()) for cost in ("seconds", "MB")}
    print(f"At most {costs['seconds']:.0f} s of CPU and {costs['MB']:.0f} MB.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds swf/")
    parser.add_argument("--out", type=Path, required=True, help="results here are not run again")
    parser.add_argument("--logs", nargs="+", default=list(LOGS), help="names, or other files")
    parser.add_argument("--tenths", nargs="+", type=int, default=range(6, 11), help="tune up to 5")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.logs:
        log = options.data / "swf" / LOGS[name] if name in LOGS else Path(name)
        paths = {n: options.out / f"{log.name}.{n}.{options.seed}.json" for n in options.tenths}
        for tenths, path in paths.items():
            if not path.exists():
                result = measure(log, tenths, options.seed, path.with_suffix(".swf"))
                path.write_text(json.dumps(result))
        report(name, {tenths: json.loads(path.read_text()) for tenths, path in paths.items()})


if __name__ == "__main__":
    main()
