"""The CPU time of the quick commands, side by side with another checkout of kotree.

Each checkout runs the `sor` example for 100 jobs, which also fills its caches. The commands then
run in turns, and each figure is the median of the rounds.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.validator import cpu_seconds

COMMANDS = ["check sor/sor.kotree", "status", "status --check", "best"]
SET_UP = ["init --example sor", "run sor/sor.kotree --jobs 100", *COMMANDS]


def kotree(checkout: Path, words: str, directory: str) -> float:
    module = ["env", f"PYTHONPATH={checkout.absolute()}", sys.executable, "-m", "kotree_cli"]
    return cpu_seconds([*module, *words.split()], directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        sides = {ours: Path(__file__).parents[1], theirs: arguments.other}
        for directory, checkout in sides.items():
            for words in SET_UP:
                kotree(checkout, words, directory)
        for words in COMMANDS:
            rounds = [
                [kotree(checkout, words, directory) for directory, checkout in sides.items()]
                for _ in range(arguments.rounds)
            ]
            this, other = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"{words:22}{this:6.2f} s against {other:.2f} s{this / other:7.2f} x")


if __name__ == "__main__":
    main()
