"""`kotree forecast evaluate wait` on logs of the Parallel Workloads Archive, as a real process."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from specs.files import read_text

LOGS = {
    "SDSC-BLUE": "SDSC-BLUE-2000-4.2-cln.swf.gz",
    "HPC2N": "HPC2N-2002-2.2-cln.swf.gz",
    "CEA-Curie": "CEA-Curie-2011-2.1-cln.swf.gz",
    "KTH-SP2": "KTH-SP2-1996-2.1-cln.swf.gz",
}
LONG, LONG_JOBS = "long", 450_000


def write_long_log(data: Path, path: Path) -> None:
    """For the cost alone: CEA-Curie, and then its start again."""
    rows = np.loadtxt(read_text(data / "swf" / LOGS["CEA-Curie"]).splitlines(), comments=";")
    again = rows[: LONG_JOBS - len(rows)].copy()
    again[:, :2] += rows[-1, :2] - rows[0, :2] + 1
    np.savetxt(path, np.vstack([rows, again]), fmt="%d")


def measure(log: Path, seed: int, epochs: int | None) -> dict[str, Any]:
    command = [sys.executable, "-m", "kotree_cli", "forecast", "evaluate", "wait", str(log)]
    command += ["--json", "--seed", str(seed), *(["--epochs", str(epochs)] if epochs else [])]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        result: dict[str, Any] = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return result | {
        "seconds": time.monotonic() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss / 1024,
    }


def report(name: str, results: list[dict[str, Any]]) -> None:
    print(f"{name}: chose {', '.join(result['method'] for result in results)}")
    rows = {m: [result["methods"][m]["test"] for result in results] for m in results[0]["methods"]}
    for method, tests in rows.items():
        balanced = [test["balanced_accuracy"] for test in tests]
        others = ("accuracy", "log_loss", "calibration_error", "mean_absolute_error", "rmse")
        means = (f"{key} {np.mean([test[key] for test in tests]):.4g}" for key in others)
        spread = f"{np.mean(balanced):.3f} ({min(balanced):.3f} to {max(balanced):.3f})"
        print(f"  {method:10} {spread}", *means, sep="  ")
    for cost in ("seconds", "cpu_seconds", "megabytes"):
        print(f"  {cost}: at most {max(result[cost] for result in results):.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds swf/")
    parser.add_argument("--out", type=Path, required=True, help="results here are not run again")
    parser.add_argument("--logs", nargs="+", choices=[*LOGS, LONG], default=list(LOGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.logs:
        log = options.out / "long.swf" if name == LONG else options.data / "swf" / LOGS[name]
        if name == LONG:
            write_long_log(options.data, log)
        results = []
        for seed in options.seeds:
            path = options.out / f"{name}.{seed}.{options.epochs or 'default'}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(log, seed, options.epochs)))
            results.append(json.loads(path.read_text()))
        report(name, results)


if __name__ == "__main__":
    main()
