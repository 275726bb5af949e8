"""Work units of a stand-in project, run through the real runner as the wrapper would."""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from boinc_bridge import runner
from tests.support.boinc import OUTPUT_TEMPLATE

RUNNER_TEMPLATE = OUTPUT_TEMPLATE.replace(">out<", f">{runner.OUTPUT}<").replace(
    "<max_nbytes>100000<", "<gzip_when_done/><max_nbytes>10000000<"
)


def use_runner(project, app="sweep"):
    (project.directory / f"templates/{app}_out").write_text(RUNNER_TEMPLATE)


def script(text, name="program"):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def fill_slot(project, unit, slot):
    for name, path in project.inputs(unit).items():
        shutil.copy(path, slot / name)
    (slot / "init_data.xml").write_text("<p_fpops>2500000000.000000</p_fpops>\n")


def run_unit(project, unit, program, *words, shell=("sh",), **more):
    """Runs it, and reports it as a client would. `more` goes into the result's row."""
    with tempfile.TemporaryDirectory() as folder:
        fill_slot(project, unit, slot := Path(folder))
        command = [*shell, runner.SCRIPT, program, *words]
        ended = subprocess.run(command, cwd=slot, capture_output=True, text=True, check=False)
        sys.stderr.write(ended.stderr)
        if ended.returncode:
            result = project.first_result(unit)
            project.fail(unit, exit_status=195)
            stderr = f"12:00:00 (7): wrapper: running kotree_runner ()\n{ended.stderr}"
            project.update("result", result["id"], stderr_out=stderr, **more)
        else:
            project.succeed(unit, gzip.compress((slot / runner.OUTPUT).read_bytes()), **more)


def arguments_in(jobs_file):
    """Each job's words, if they need no escapes."""
    with tarfile.open(jobs_file) as archive:
        listing = archive.extractfile("list").read().decode()
    parts = (part.splitlines() for part in listing.split("\njob ")[1:])
    return {int(job): [n[4:] for n in lines if n.startswith("arg ")] for job, *lines in parts}


def results_file(printed, seconds=9):
    """As the runner would leave it, from what each job printed. None stands for a crash."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for job, text in printed.items():
            clocks = "".join(f"clock {t}.0\n0m0s 0m0s\n0m{t}s 0m0s\n" for t in (0, seconds))
            log = f"{clocks}limit 900000\nstatus {int(text is None)}\n"
            for name, data in ((f"{job}.log", log), (f"{job}.stdout", text or "")):
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data.encode()))
    return content.getvalue()
