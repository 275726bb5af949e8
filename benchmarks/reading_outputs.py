"""Whether every reader takes linear time over outputs that are built to be slow.

python -m benchmarks.reading_outputs [MEGABYTES]

Prints the CPU seconds for an output of that size, and the ratio to one of a quarter of the size.
Linear time gives a ratio of 4, and quadratic time 16.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from generator.programs.outputs import UnreadableError, read_output
from generator.programs.results import parse_result
from specs import Spec, parse_spec

READERS = {
    "plain": "",
    "after": 'from out after "loss" in seconds',
    "column": 'from out column "loss"',
    "mean": 'from out column "loss" mean',
    "key": "from out key a.loss",
}
# A start, and what is repeated after it.
OUTPUTS = {
    "a table": ("step loss time\n", "  123456   0.92856278   -4.8739134\n"),
    "a table with labels": ("name   n  loss\n", "a b    1   0.5\n"),
    "a broken table": ("step loss\n1 2\n", "saved it now\n3 4\n"),
    "one line": ("loss ", "1 "),
    "one number": ("loss=", "1"),
    "one duration": ("loss=", "1s "),
    "spaces": ("loss", " "),
    "blank lines": ("loss\n", "\n"),
    "headings": ("", "step loss\n"),
    "unlike headings": ("", "step loss a\nloss b\n"),
    "wide headings": ("", "loss " * 15_000 + "\n" + "1 " * 15_001 + "\n"),
    "small tables": ("", "step loss\n1 2\n"),
    "longer names": ("", "val_loss=1 a/loss=2 "),
    "braces": ("", '{"loss":'),
    "brackets": ('{"loss":', "[{ "),
    "JSON lines": ("", '{"a": {"loss": 1}}\n'),
    "a JSON list": ("[", '{"loss": 1},'),
    "<out>": ("", "<out "),
    "colours": ("", "\x1b[32mloss=1\x1b[0m\n"),
    "broken escapes": ("\n", "\x1b]\x1b[1;"),
    "redrawn lines": ("\n", "loss=0.5\r"),
    "returns": ("\n", "\r"),
    "backspaces": ("\n", "loss\b"),
    "moves along": ("\n", "loss=1\x1b[999Gx\x1b[3D\x1b7\n\x1b8\r\x1b[5C"),
    "units": ("", "loss (ms):\n  n loss\n    (ms)\n  1 2\n"),
    "moves up": ("", "loss=1 and so on\n\x1b[Ax\r"),
}


def seconds(spec: Spec, path: Path) -> float:
    start = time.process_time()
    with suppress(UnreadableError):
        parse_result(spec, lambda name: read_output(path) if name == "out" else None, ["out"])
    return time.process_time() - start


def main() -> None:
    size = int(float(sys.argv[1] if len(sys.argv) > 1 else 16) * 2**20) - 1000
    specs = [
        parse_spec(f"@parameter x real [0 1]\n@metric loss {how}\n@goal loss")
        for how in READERS.values()
    ]
    print(" " * 20, *(f"{name:>12}" for name in READERS))
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        for name, (start, part) in OUTPUTS.items():
            for path, length in ((small, size // 4), (large, size)):
                path.write_bytes((start + part * (length // len(part))).encode())
            times = [(seconds(spec, small), seconds(spec, large)) for spec in specs]
            print(f"{name:20}", *(f"{b:6.2f} x{b / a:4.1f}" for a, b in times), flush=True)


if __name__ == "__main__":
    main()
