"""Process trees, cores, slots, scores and full disks, with real processes."""

import os
import re
import resource
import shlex
import signal
import sys
import tempfile
import time
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from generator import FleetError, State
from generator.engine import StudyEngine
from generator.fleets.local import LocalFleet
from specs import InputError
from tests.support.command import kotree, started
from tests.support.processes import children, is_running, written_pids
from tests.support.servers import wait_until
from tests.support.studies import BOWL, bowl_spec

SLEEPER = """sh -c "echo \\$\\$ >> $HERE/pids; exec sleep 600" """
ESCAPES = f"""
timeout 600 {SLEEPER} &
setsid {SLEEPER} &
( ( setsid env -i {SLEEPER.replace("sh", "/bin/sh")} & ) & )
until [ $(wc -l < $HERE/pids) -ge 3 ]; do sleep 0.01; done
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    Path("pids").touch()
    monkeypatch.setenv("HERE", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


def run(script, extra="", xs=(1.5,), workers=1, command="sh p.sh {x}", **options):
    Path("p.sh").write_text(script)
    spec = bowl_spec(f"@command {command}\n{extra}")
    with closing(LocalFleet(spec, workers, **options)) as fleet:
        fleet.submit(StudyEngine(spec).assign([[x, 2.0] for x in xs]))
        wait_until(lambda: len(fleet.collect()) == len(xs))
        return fleet.collect()


@pytest.mark.parametrize(
    ("end", "state"), [("sleep 600", State.FAILED), ("echo error=1", State.SUCCEEDED)]
)
def test_no_process_outlives_its_job(end, state, temporary):
    Path("p.sh").write_text(ESCAPES + end)
    spec = bowl_spec("@command sh p.sh")
    with closing(LocalFleet(spec, 1, time_limit=1.5)) as fleet:
        fleet.submit(StudyEngine(spec).assign([[1, 2]]))
        assert wait_until(fleet.collect).states[0] == state
        assert not any(map(is_running, written_pids(3)))
    assert not list(temporary.iterdir())


def test_nothing_outlives_a_killed_run(temporary):
    Path("p.sh").write_text(f"mkdir locked; touch locked/f; chmod 500 locked\n{ESCAPES}sleep 600")
    Path("s.kotree").write_text(f"{BOWL}\n@command sh p.sh")
    with started("run", "s.kotree", "--workers", 1) as process:
        pids = written_pids(3) + children(process.pid)
        assert list(temporary.glob("kotree-*"))
    wait_until(lambda: not any(map(is_running, pids)), 20)
    assert not list(temporary.glob("kotree-*"))


def test_suspending_kotree_adds_nothing_to_a_jobs_time():
    Path("p.sh").write_text("echo $$ >> $HERE/pids; sleep 0.3; echo error=1")
    Path("s.kotree").write_text(f"{BOWL}\n@command sh p.sh")
    with started("run", "s.kotree", "--jobs", 1) as process:
        (job,) = written_pids(1)
        began = time.monotonic()
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not Path(f"/proc/{job}").exists(), 20)
        lasted = time.monotonic() - began
        time.sleep(1)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    header, row = (line.split(",") for line in kotree("export").out.splitlines())
    assert 0.3 <= float(row[header.index("elapsed")]) < lasted + 0.9


def test_a_killed_supervisor_is_no_failure_of_the_job(temporary):
    with pytest.raises(FleetError, match="was killed"):
        run("kill -9 $PPID")
    assert not list(temporary.iterdir())


def test_a_detached_childs_cpu_time_counts():
    # Not `ulimit -t`, which counts sampled ticks, and so comes early on a busy machine.
    Path("burn.py").write_text("import time\nwhile time.process_time() < 0.5: pass\nprint()")
    burn = f"{shlex.quote(sys.executable)} $HERE/burn.py > done"
    outcome = run(f"mkfifo done; ( {burn} & ); read _ < done; echo error=1")
    assert outcome.cpu_time[0] >= 0.5


def test_a_job_has_the_usual_signals_and_all_of_its_output_is_kept():
    outcome = run("yes | head -c 3000000; echo error=$1; echo 2 > /dev/stdout", keep=Path("k"))
    assert outcome.metrics.tolist() == [[1.5]]
    assert (Path("k/0/stdout").stat().st_size, Path("k/0/stderr").read_text()) == (3000012, "")


@pytest.mark.parametrize(
    ("most_bytes", "script"),
    [
        (100_000, "echo error=9; yes | head -c 200000; echo error=1"),
        (1000, "trap '' XFSZ; (echo error=9; yes | head -c 2000; echo error=1) > out; true"),
    ],
)
def test_output_that_met_a_full_disk_is_set_aside(most_bytes, script):
    Path("p.sh").write_text(script)
    spec = bowl_spec("@command sh p.sh")
    with closing(LocalFleet(spec, 1)) as fleet:
        engine, unlimited = StudyEngine(spec), resource.RLIM_INFINITY
        others = set(children(os.getpid()))
        fleet.submit(engine.assign([[1, 2]]))
        first = wait_until(fleet.collect)
        fleet.acknowledge(first.ids)
        (supervisor,) = set(children(os.getpid())) - others
        resource.prlimit(supervisor, resource.RLIMIT_FSIZE, (most_bytes, unlimited))
        fleet.submit(engine.assign([[1, 2]]))
        second = wait_until(fleet.collect)
    assert first.metrics.tolist() == [[1]]
    assert (second.states[0], "set TMPDIR" in second.reasons[0]) == (State.SET_ASIDE, True)


def test_a_named_pipe_is_not_kept_and_costs_no_result():
    outcome = run("mkfifo pipe; echo error=1 > out", keep=Path("kept"))
    assert outcome.states[0] == State.SUCCEEDED
    assert sorted(path.name for path in Path("kept/0/job").iterdir()) == ["in", "out"]


def spans(extra, xs, workers):
    """Each job's start, end and slot."""
    script = "echo start=$(date +%s.%N) error=$1; sleep 0.1; echo end=$(date +%s.%N)"
    extra += "\n@metric start\n@metric end"
    slots, starts, ends = run(script, extra, xs, workers, "sh p.sh {slot}").metrics.T
    return starts, ends, slots


def test_running_jobs_never_share_a_slot():
    starts, ends, slots = spans("", [1] * 9, 3)
    assert set(slots) == {0, 1, 2}
    for a, b in combinations(range(9), 2):
        assert slots[a] != slots[b] or ends[a] < starts[b]


def test_the_slot_reaches_templates_and_yields_to_the_specs_own_name():
    Path("t").write_text("{slot}")
    script, extra = "echo error=1$(cat)$(cat conf)", "@stdin t\n@input conf template t"
    assert sorted(run(script, extra, [1, 2], workers=2).metrics[:, 0]) == [100, 111]
    assert run(script, f"@let slot = 7\n{extra}").metrics.tolist() == [[177]]


def test_jobs_share_the_cores_and_a_wide_one_keeps_its_turn():
    asked, given = [1, 1, 2.5, 1, 5, 0, 2, 1], np.array([1, 1, 3, 1, 3, 1, 2, 1])
    starts, ends, _ = spans("@cores x", asked, 3)
    in_use = [given[(starts <= moment) & (moment < ends)].sum() for moment in starts]
    assert max(in_use) == 3
    assert ends[2] < starts[3] < ends[3] < starts[4]
    assert starts[1] < ends[0]


@pytest.mark.parametrize(
    ("script", "command", "reason"),
    [
        (
            "echo error=1; echo note >&2; exit 10",
            "sh p.sh",
            "exit status 10: 'note'; if that is a success, write: @success exit 0 10",
        ),
        ("echo no memory >&2; exit 1", "sh p.sh", "exit status 1: 'no memory'"),
        ("", "sh -c 'true && sh ./p.sh'", "so add: @input p.sh file p.sh"),
    ],
)
def test_a_failure_comes_with_the_line_that_may_mend_it(script, command, reason):
    assert run(script, command=command).reasons[0].endswith(reason)


def test_a_score_reads_the_outputs_and_its_time_is_not_the_jobs():
    Path("reference").write_text("100")
    Path("s.sh").write_text("sleep 1; echo error=$(cat $1)$(cat $2)$(tail -1 stdout)$3")
    outcome = run(
        "echo 4 > made; echo error=7 > out; echo 5", "@score sh s.sh made reference {x:.1f}"
    )
    assert outcome.metrics.tolist() == [[410051.5]]
    assert outcome.elapsed[0] < 1


def test_a_file_beside_the_spec_does_not_stand_in_for_a_missing_output():
    Path("made").write_text("error=9")
    outcomes = run('[ $1 = 2.0 ] || echo "error=$1" > made', "@score cat made", [1, 2])
    assert outcomes.states.tolist() == [State.SUCCEEDED, State.SET_ASIDE]
    assert re.fullmatch(r"@score failed, exit status 1: '.*cat: made: .*'", outcomes.reasons[1])


def test_a_score_has_a_time_limit(monkeypatch):
    monkeypatch.setattr("generator.programs.scoring.SCORE_SECONDS", 0.1)
    outcome = run("echo error=1", "@score sleep 600")
    assert (outcome.states[0], "time limit" in outcome.reasons[0]) == (State.SET_ASIDE, True)


def test_a_score_that_is_not_there_is_named_before_any_job_runs():
    with pytest.raises(InputError, match="'absent' of @score"):
        LocalFleet(bowl_spec("@command true\n@score absent"), 1)


def test_without_the_directive_score_is_a_file():
    outcome = run("echo error=1; echo n: 3 > score", '@metric n from score after "n:"')
    assert outcome.metrics.tolist() == [[1, 3]]
