"""The peak memory of `kotree daemon` with one study and with ten, and otherwise its defaults.

The tables are BOINC's, in a real MariaDB, and this script plays the hosts of five users. Give it
BOINC's own create_work: the tests' stand-in is much slower.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.boinc import FakeProject
from tests.support.servers import MariaDb

NAMES = "abcde"
SPEC = (
    "@application sweep\n"
    + "".join(f"@parameter {name} real [0 1]\n" for name in NAMES)
    + f"@command sweep {' '.join(f'{{{name}}}' for name in NAMES)}\n"
    + '@metric error from stderr after "error:"\n@goal error\n@initial_length 600 seconds\n'
)


def run_on_hosts(project: FakeProject) -> None:
    """Every unit that waits comes back at once, with a valid result."""
    results = []
    for unit in project.units("assimilate_state = 0"):
        error = sum((float(word) - 0.3) ** 2 for word in project.arguments(unit))
        host, now = 1 + unit["id"] % 5, int(time.time())
        results.append(
            project.new_result(unit, 0)
            | {"id": unit["id"], "server_state": 5, "outcome": 1, "validate_state": 1}
            | {"hostid": host, "userid": host, "cpu_time": 300, "elapsed_time": 300}
            | {"sent_time": now, "received_time": now, "report_deadline": now + 3600}
            | {"stderr_out": f"<stderr_txt>\nerror: {error}\n</stderr_txt>"}
        )
    if results:
        project.insert("result", results)
        project.sql(
            "UPDATE workunit SET canonical_resultid = id, assimilate_state = 1 WHERE id IN %s",
            [result["id"] for result in results],
        )


def peak_megabytes(project: FakeProject, studies: int, results: int) -> float:
    project.sql("UPDATE host SET userid = id, rpc_time = UNIX_TIMESTAMP()")
    specs = [project.directory / f"study{number}.kotree" for number in range(studies)]
    for path in specs:
        path.write_text(SPEC)
    # These hosts need no time, so ticks come sooner too.
    options = ["--project", ".", "--interval", "0.5"]
    command = [sys.executable, "-m", "kotree_cli", "daemon", *map(str, specs), *options]
    counts = "SELECT COUNT(*) n FROM workunit WHERE assimilate_state = 2 GROUP BY LEFT(name, 14)"
    with (project.directory / "log").open("w") as log:
        daemon = subprocess.Popen(command, cwd=project.directory, stderr=log)
    try:
        while sum(row["n"] >= results for row in project.sql(counts)) < studies:
            if daemon.poll() is not None:
                sys.exit((project.directory / "log").read_text())
            run_on_hosts(project)
            time.sleep(1)
        status = Path(f"/proc/{daemon.pid}/status").read_text()
    finally:
        daemon.kill()
        daemon.wait()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    print(f"{peak:.0f} MB for results of {[row['n'] for row in project.sql(counts)]}", flush=True)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("create_work", type=Path, help="a project's bin/create_work")
    parser.add_argument("--results", type=int, default=3000, help="for each study")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((mariadb := MariaDb()).remove)
        peaks = []
        for studies in (1, 10):
            project = FakeProject(directory / f"project{studies}", mariadb)
            project.use_real_create_work(arguments.create_work)
            peaks.append(peak_megabytes(project, studies, arguments.results))
    print(f"ten studies take {peaks[1] / peaks[0]:.2f} times the memory of one")


if __name__ == "__main__":
    main()
