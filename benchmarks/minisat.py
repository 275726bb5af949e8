"""Whether the setting that `run` recommends for minisat beats its defaults, as `best` says it does.

Each seed tunes the `minisat` example with 1,000 jobs. The truth comes from running the command
line that `best` gives on each formula, outside kotree.
"""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _kotree(folder, "init", "example", "--example=minisat")
        formulas = sorted(folder.glob("example/*.cnf"))
        print(f"defaults: {_goal(['minisat'], formulas):.4f}")
        for seed in range(1, 11):
            options = "--jobs=1000", "--workers=1", f"--seed={seed}", f"--db={seed}.db"
            _kotree(folder, "run", "example/minisat.kotree", *options)
            best = json.loads(_kotree(folder, "best", f"--db={seed}.db", "--json"))
            true, (low, high) = _goal(best["command"][:-1], formulas), best["interval"]
            print(f"seed {seed}: {true:.4f}, stated as {low:.4f} to {high:.4f}", flush=True)


def _kotree(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "kotree_cli", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def _goal(command: list[str], formulas: list[Path]) -> float:
    logarithms = []
    for formula in formulas:
        # minisat exits with 10 or 20.
        output = subprocess.run([*command, formula], capture_output=True, text=True, check=False)
        conflicts = re.findall(r"^conflicts\s*: (\d+)", output.stdout, re.MULTILINE)[0]
        logarithms.append(math.log10(1 + int(conflicts)))
    return statistics.fmean(logarithms)


if __name__ == "__main__":
    main()
