"""Work units of a stand-in project, run through the real runner as the wrapper would."""

import gzip
import shutil
import subprocess
import sys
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
