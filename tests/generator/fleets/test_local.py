import sys
from contextlib import closing
from pathlib import Path

import pytest

from generator import State
from generator.engine import StudyEngine
from generator.fleets.local import LocalFleet
from specs import InputError
from tests.support.processes import is_running
from tests.support.servers import wait_until
from tests.support.studies import bowl_spec


def run_one(program, extra="", arguments="", **options):
    Path("p.py").write_text(program)
    spec = bowl_spec(f'@command "{sys.executable}" -S p.py {arguments}\n{extra}')
    with closing(LocalFleet(spec, 1, **options)) as fleet:
        fleet.submit(StudyEngine(spec).assign([[1.5, 2.0]]))
        return wait_until(fleet.collect)


def test_a_job_has_its_files_in_a_directory_of_its_own():
    for name, text in {"t": "{x}", "shared": "10", "named": "100", "helper.py": "K = 1000"}.items():
        Path(name).write_text(text)
    program = (
        "import helper, sys\nassert '<params> 1.5, 2.0 ' in open('in').read()\n"
        "total = helper.K + sum(float(open(n).read()) for n in ('a/conf', 'data', sys.argv[1]))\n"
        "for name in ('out', 'data', 'named'): open(name, 'w').write(f'error={total}')"
    )
    outcome = run_one(
        program, "@input a/conf template t\n@input data file shared", "named", keep=Path("kept")
    )
    assert outcome.metrics.tolist() == [[1111.5]]
    assert (Path("shared").read_text(), Path("named").read_text(), Path("out").exists()) == (
        "10",
        "100",
        False,
    )
    assert Path("kept/0/job/out").exists()


def test_no_shell_reads_the_arguments():
    outcome = run_one(
        "import sys; print('error =', len(sys.argv[1]))", arguments="'$(touch gone); *'"
    )
    assert outcome.metrics.tolist() == [[16]]


def test_cpu_time_is_measured_and_not_the_wait():
    outcome = run_one(
        "import time\nwhile time.process_time() < 0.2: pass\ntime.sleep(0.5)\nprint('error=1')"
    )
    assert 0.2 <= outcome.cpu_time[0] < outcome.elapsed[0] - 0.4


def test_the_time_limit_stops_the_job_and_its_children(tmp_path):
    program = (
        f"import subprocess as s\np = s.Popen(['sleep', '600'])\nopen('{tmp_path}/pid', "
        "'w').write(str(p.pid))\np.wait()"
    )
    outcome = run_one(program, time_limit=2)
    assert (outcome.states[0], outcome.at_least_flops[0]) == (State.FAILED, 2 * 2.5e9)
    assert wait_until(lambda: not is_running(Path("pid").read_text()))


@pytest.mark.parametrize(
    ("program", "state", "reason"),
    [
        ("raise ValueError('no')", State.FAILED, "exit status 1: 'ValueError: no'"),
        ("import os; os.abort()", State.FAILED, "killed: Abort"),
        ("print('hello')", State.SET_ASIDE, "found no <out>"),
    ],
)
def test_what_went_wrong_is_kept(program, state, reason):
    outcome = run_one(program)
    assert (outcome.states[0], reason in outcome.reasons[0]) == (state, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "no @command"),
        ("@command no-such-thing", "'no-such-thing' of @command"),
        ("@command ./plain", "chmod"),
    ],
)
def test_a_program_that_cannot_run_is_named_at_once(command, message):
    Path("plain").touch()
    with pytest.raises(InputError, match=message):
        LocalFleet(bowl_spec(command), 1)


def test_a_fleet_with_no_jobs_waits_too(monkeypatch):
    slept = []
    monkeypatch.setattr("generator.fleets.local.time.sleep", slept.append)
    with closing(LocalFleet(bowl_spec(f'@command "{sys.executable}"'), 1)) as fleet:
        fleet.wait(5)
    assert slept == [5]


@pytest.mark.parametrize(("status", "state"), [(10, State.SUCCEEDED), (0, State.FAILED)])
def test_the_spec_says_which_statuses_are_a_success(status, state):
    outcome = run_one(f"print('error=1'); raise SystemExit({status})", "@success exit 10 20")
    assert outcome.states[0] == state


def test_standard_input_is_a_filled_template():
    Path("given").write_text("{x} 7\n")
    outcome = run_one("print('error =', sum(map(float, input().split())))", "@stdin given")
    assert outcome.metrics.tolist() == [[8.5]]


def test_the_specs_time_limit_holds_unless_the_fleet_has_its_own():
    program = "import time; time.sleep(0.3); print('error=1')"
    stopped = run_one(program, "@time_limit x / 15")
    assert (stopped.states[0], stopped.reasons[0]) == (
        State.FAILED,
        "stopped at its time limit of 0.1 s",
    )
    assert stopped.elapsed[0] >= 0.1
    assert run_one(program, "@time_limit x / 15", time_limit=60).states[0] == State.SUCCEEDED
