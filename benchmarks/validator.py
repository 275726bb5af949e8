"""The CPU time of one comparison by the validator's script, against starting Python."""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from boinc_bridge.project import Project
from boinc_bridge.validator import Validator
from specs import parse_spec

SPEC = parse_spec("@application sweep\n@parameter x real [0 1]\n@metric error\n@goal error")
FILES = {
    "config.xml": "<boinc><config><upload_dir>upload</upload_dir><download_dir>d</download_dir>"
    "</config></boinc>",
    "templates/sweep_out": "<result><file_ref><open_name>out</open_name></file_ref></result>",
    "upload/out": "error=1.5\n",
}
COMMANDS = {
    "python -c pass": [sys.executable, "-c", "pass"],
    "python -I -S -c pass": [sys.executable, "-I", "-S", "-c", "pass"],
    "the script": ["bin/kotree_compare_sweep", "upload/out", "upload/out"],
    "import generator": [sys.executable, "-c", "import generator"],
}


def cpu_seconds(command: list[str], directory: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for folder in ("bin", "templates", "upload"):
            Path(directory, folder).mkdir()
        for name, text in FILES.items():
            Path(directory, name).write_text(text)
        Validator(SPEC, Project(Path(directory))).install()
        rounds = [[cpu_seconds(c, directory) for c in COMMANDS.values()] for _ in range(15)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(COMMANDS, medians, strict=True):
        print(f"{name:22}{1000 * seconds:7.1f} ms{seconds / medians[0]:7.1f} x")


if __name__ == "__main__":
    main()
