"""The Slurm fleet, on a real Slurm that keeps no accounts."""

import json
import math
import os
import secrets
import shutil
import sys
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from benchmarks import slurm_requests
from generator import State
from generator.engine import StudyEngine
from generator.fleets.slurm.arrays import Arrays, End, Options
from generator.fleets.slurm.fleet import SlurmFleet
from generator.fleets.slurm.needs import Needs, Use
from generator.fleets.slurm.spool import Element, Spool
from generator.forecasts.slurm_queue import SlurmQueue
from generator.programs.program import Program
from generator.programs.worker import REPORT, Report
from specs import InputError, parse_spec
from specs.slurm import id_of, seconds_of
from tests.support.clusters import Slurm
from tests.support.command import kotree, kotree_json, logged, started
from tests.support.servers import wait_until

# It notes each start, and waits for the gate.
JOB = """echo "$1 $SLURMD_NODENAME $SLURM_JOB_ID" >> "$HERE/runs"
while [ ! -e "$HERE/gate" ]; do sleep 0.1; done
echo "m = $1"
"""
SPEC = "@parameter x integer [0 99]\n@metric m\n@goal m\n"


class Run:
    """A fleet with jobs at x = 0, 1 and so on."""

    def __init__(self, count, lines="", sbatch="", command="sh job.sh {x}", workers=1):
        self.spec = parse_spec(f"{SPEC}@command {command}\n{lines}")
        self.arguments = workers, Options.parse(sbatch), secrets.token_hex(4)
        self.jobs = StudyEngine(self.spec).assign(np.arange(count))
        self.fleet = SlurmFleet(Program(self.spec), *self.arguments)
        self.fleet.submit(self.jobs)

    def restart(self):
        self.fleet.close()
        self.fleet = SlurmFleet(Program(self.spec), *self.arguments)
        self.fleet.resume(self.jobs)

    def until(self, condition):
        return wait_until(lambda: (self.fleet.collect(), condition())[1])

    def outcomes(self):
        Path("gate").touch()
        self.until(lambda: len(self.fleet.collect()) == len(self.jobs))
        with closing(self.fleet):
            outcomes = self.fleet.collect()
        return outcomes[np.argsort(outcomes.ids)]


@pytest.fixture(autouse=True)
def _job(_in_scratch_directory, monkeypatch):
    monkeypatch.setenv("HERE", os.getcwd())
    Path("job.sh").write_text(JOB)
    Path("runs").touch()


def runs():
    return [line.split() for line in Path("runs").read_text().splitlines()]


def queue(slurm, layout):
    return sorted(slurm.run("squeue", "-hr", "-o", layout).splitlines())


def test_requests_arrive_as_given_and_alike_ones_share_an_array(slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "urgent")  # which must not hide our jobs from us
    sizes = "@predict 600 + 3000*big seconds\n@cores 1 + 20*big\n@memory 2**28*(1 + 3*big)"
    run = Run(4, f"@let big = floor(x/2)\n{sizes}", "--hold")
    monkeypatch.delenv("SQUEUE_PARTITION")
    # Twice what @predict says, and no more cores than a node has.
    assert queue(slurm, "%l %C %m %K") == [
        *("21:00 1 256M 0", "21:00 1 256M 1", "2:08:00 8 1G 0", "2:08:00 8 1G 1")
    ]
    run.fleet.close()


def test_a_request_that_slurm_refuses_holds_up_no_other(slurm, caplog):
    run = Run(3, "@memory 1e8 + 9e10*x*(2 - x)\n@cores 1 + 7*floor(x/2)", "--ntasks 2")
    Path("gate").touch()
    run.until(lambda: len(run.fleet.collect()) == 2)
    assert "those jobs wait here" in caplog.text
    run.fleet.close()


def test_the_users_own_time_and_memory_stand(slurm):
    Run(1, sbatch="--hold -t 1:30:00 --mem-per-cpu=70M -p single").fleet.close()
    assert queue(slurm, "%l %m %P") == ["1:30:00 70M single"]


def test_short_jobs_are_bundled_and_long_ones_fill_arrays_to_the_limit(slurm):
    run = Run(12, "@initial_length 1 seconds", workers=24)
    assert (run.outcomes().metrics[:, 0] == np.arange(12)).all()
    assert len({id for _, _, id in runs()}) == 2
    Run(45, sbatch="--hold").fleet.close()
    assert sorted(np.unique(queue(slurm, "%F"), return_counts=True)[1])[-3:] == [5, 20, 20]


def test_waiting_is_not_running_and_neither_is_being_suspended(slurm):
    run = Run(1, "@time_limit 6", "--hold")
    slurm.run("scontrol", "release", *queue(slurm, "%i"))
    id = wait_until(runs)[0][2]
    slurm.run("scontrol", "suspend", id)
    suspended = run.fleet.now()
    run.until(lambda: run.fleet.now() > suspended + 8)
    slurm.run("scontrol", "resume", id)
    outcomes = run.outcomes()
    assert (outcomes.states[0], len(runs())) == (State.SUCCEEDED, 1)
    assert outcomes.elapsed[0] < 6


def test_a_preempted_job_goes_again(slurm):
    run = Run(1)
    wait_until(runs)
    slurm.run("sbatch", "-p", "urgent", "-N2", "-c8", "--mem=9", "-o", os.devnull, "--wrap", "true")
    run.until(lambda: len(runs()) == 2)
    assert run.outcomes().states.tolist() == [State.SUCCEEDED]


def test_a_job_that_timed_out_goes_again_with_more_time(slurm):
    run = Run(1, "@predict 600 seconds")
    slurm.run("scontrol", "update", f"JobId={wait_until(runs)[0][2]}", "EndTime=now+1")
    run.until(lambda: len(runs()) == 2)
    assert 2 * 21 * 60 <= seconds_of(*queue(slurm, "%l")) < 4 * 21 * 60
    assert run.outcomes().states.tolist() == [State.SUCCEEDED]


@pytest.mark.parametrize("sbatch", ["", "--mem 100M"])
def test_a_job_that_ran_out_of_memory_gets_more_unless_the_user_set_it(slurm, sbatch):
    hog = "import time; held = b'x' * 130_000_000; time.sleep(3); print('m = 1')"
    outcomes = Run(1, "@memory 1e8", sbatch, f'"{sys.executable}" -S -c "{hog}"').outcomes()
    expected = (State.FAILED, "ran out of memory") if sbatch else (State.SUCCEEDED, "")
    assert (outcomes.states[0], outcomes.reasons[0]) == expected


@pytest.mark.parametrize(("code", "runs_again"), [(-9, True), (1, False)])
def test_a_kill_by_the_kernel_counts_only_if_it_may_be_the_jobs_own(slurm, code, runs_again):
    run = Run(1, sbatch="--hold")
    (spool,) = Path("kotree-jobs").iterdir()
    report = Report("n1", code=code, memory=10**6, was_short_of_memory=True)
    with ZipFile(spool / "0.zip", "w") as result:
        result.writestr(REPORT, json.dumps(report._asdict()))
        result.writestr("stderr", "")
    run.until(lambda: set(queue(slurm, "%m")) - {"1G"} or len(run.fleet.collect()))
    assert run.fleet.collect().states.tolist() == ([] if runs_again else [State.FAILED])
    run.fleet.close()


def test_it_cancels_only_its_own_waiting_jobs_and_obeys_scancel(slurm):
    ours, others = Run(3, sbatch="--hold"), Run(1, sbatch="--hold")
    array = next(line.split()[0] for line in queue(slurm, "%F %j") if ours.arguments[2] in line)
    ours.fleet.withdraw(ours.jobs.ids[:1])
    ours.until(lambda: len(queue(slurm, "%i")) == 3)
    slurm.run("scancel", array)
    assert ours.outcomes().reasons.tolist() == ["withdrawn", *["cancelled in Slurm"] * 2]
    assert queue(slurm, "%j") == [f"kotree-{others.arguments[2]}"]
    others.fleet.close()


def test_a_job_that_was_submitted_twice_runs_once(slurm):
    run = Run(2, sbatch="--hold")
    (first,) = Path("kotree-jobs").glob("*/0")
    shutil.copytree(first, first.with_name("1"))  # as if sbatch had been cut off, and got through
    slurm.run("scontrol", "release", *queue(slurm, "%i"))
    run.arguments = (1, Options.parse(""), run.arguments[2])
    run.restart()
    assert run.outcomes().metrics[:, 0].tolist() == [0, 1]
    wait_until(lambda: not queue(slurm, "%i"))
    assert sorted(x for x, _, _ in runs()) == ["0", "1"]


def test_a_run_outlives_a_kill_the_controller_a_node_and_a_full_queue(slurm, monkeypatch):
    with closing(own := Slurm("MaxJobCount=9\nMinJobAge=2\n")):
        monkeypatch.setenv("PATH", str(own.path), prepend=os.pathsep)
        Path("s.kotree").write_text(f"{SPEC}@command sh job.sh {{seed}}\n@cores 4\n")
        command = "run", "s.kotree", "--fleet", "slurm", "--jobs", 14, "--workers", 14
        with started(*command):
            logged("takes no more jobs")
            wait_until(lambda: len(runs()) == 4)
        own.stop("slurmctld")
        own.lose_node("n1")
        own.start_controller()
        own.bring_back("n1")
        Path("gate").touch()
        assert kotree_json(*command)["succeeded"] == 14
        lost = [seed for seed, node, _ in runs()[:4] if node == "n1"]
        assert len(lost) == 2
        seeds = [str(row["seed"]) for row in kotree_json("export")]
        assert sorted(seed for seed, _, _ in runs()) == sorted([*seeds, *lost])
        assert [path.name for path in Path("kotree-jobs").glob("*/*")] == ["used.jsonl"]


def test_it_polls_gently_and_says_how_to_end_its_jobs(slurm):
    Path("s.kotree").write_text(f"{SPEC}@command sh job.sh {{x}}\n")
    slurm.calls.write_text("")
    with started("run", "s.kotree", "--fleet", "slurm") as process:
        wait_until(lambda: len(runs()) == 10)
        process.terminate()
        assert process.wait() == 1
    assert slurm.calls.read_text().split().count("squeue") == 1
    assert len(queue(slurm, "%i")) == 10
    slurm.run(*Path("log").read_text().rpartition("to end them: ")[2].split())
    wait_until(lambda: not queue(slurm, "%i"))


def test_nodes_that_cannot_start_the_worker_end_the_run(slurm, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/python")
    with pytest.raises(InputError, match=r"/no/python: not found.*the nodes must see"):
        Run(1).outcomes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fleet", "slurm", "--sbatch", "-p nowhere"], "invalid partition specified: nowhere"),
        (["--fleet", "slurm", "--sbatch", "--array=1-9"], "leave out --array"),
        (["--fleet", "slurm", "--sbatch", "-J 'x"], "No closing quotation"),
        (["--sbatch", "-p main"], "goes with --fleet slurm"),
        (["--fleet", "dask"], "go together"),
    ],
)
def test_bad_options_are_refused(slurm, options, message):
    Path("s.kotree").write_text(f"{SPEC}@command true\n")
    finished = kotree("run", "s.kotree", *options)
    assert (finished.code, message in finished.err) == (2, True), finished.err


@pytest.mark.parametrize(
    ("line", "end"),
    [
        ("*** JOB 7 ON n1 CANCELLED AT 2027-01-04T13:15:21 DUE TO TIME LIMIT ***", End.TIME),
        (
            "*** JOB 7 ON n1 CANCELLED AT 2027-01-04T13:15:21 DUE TO PREEMPTION ***",
            End.NOT_ITS_FAULT,
        ),
        ("*** JOB 7 ON n1 CANCELLED AT 2027-01-04T13:15:21 ***", End.CANCELLED),
        ("Detected 1 oom-kill event(s) in StepId=7.batch.", End.MEMORY),
        ("Detected 1 oom_kill event in StepId=7.batch.", End.MEMORY),
        ("", End.UNKNOWN),
    ],
)
def test_the_log_tells_an_end_that_slurm_has_forgotten(line, end):
    Path("0").mkdir()
    Path("0/3.log").write_text(f"slurmstepd: error: {line}\n")
    assert Arrays("name", Spool(Path()), Options.parse("")).end_of(Element(0, 3)) == end


def test_slurms_spellings_of_a_time():
    times = "90", "1:30", "1:30:00", "2-1", "2-1:30", "2-0:0:5", "UNLIMITED", "0"
    expected = [5400, 90, 5400, 176_400, 178_200, 172_805, math.inf, math.inf]
    assert [*map(seconds_of, times)] == expected


def test_time_and_memory_are_learned_by_the_clock_and_outlive_a_restart():
    spec = parse_spec(f"{SPEC}@command true\n")
    engine, needs = StudyEngine(spec), Needs(spec, Path("used"))
    for x in range(100):
        needs.learn(engine.assign([x]), Use(600 * 1.04**x, 1e9 * 1.02**x))
    with open("used", "a") as cut_short:
        cut_short.write('[{"x": 3')
    tasks = list(Program(spec).tasks(engine.assign([10, 90])))
    for x, request in zip([10, 90], Needs(spec, Path("used")).requests(tasks, {}), strict=True):
        assert 1 < request.need.seconds / (600 * 1.04**x) < 1.5
        assert 1.3 < request.need.bytes / (1e9 * 1.02**x) < 2


def test_replayed_requests_seldom_time_out():
    figures = slurm_requests.replay("one parameter", "rnd", jobs=300, workers=10, seed=7)
    assert figures["timed out, %"] < 3
    assert figures["asked / used"] < 1.8


def test_the_queue_is_read_as_a_log(slurm):
    def submit(*options, command="sleep 99"):
        return slurm.run("sbatch", "-t", "37", "-o", os.devnull, *options, "--wrap", command)

    submit("-c3", "--mem=300M")
    submit("-c5", "--mem-per-cpu=2G", "--partition=single", "--array=0-1")
    submit("-c2", "--hold")
    submit("-c1", "--mem=1G", command="true")
    wait_until(lambda: queue(slurm, "%T") == ["PENDING"] * 3 + ["RUNNING"])
    jobs = SlurmQueue().read().jobs
    jobs = np.sort(jobs[jobs["request_time"] == 37 * 60], order="cores")
    assert jobs[["cores", "memory", "status"]].tolist() == [
        *((1, 2**20, 1), (3, 102_400, -1), (5, 2**21, -1), (5, 2**21, -1))
    ]
    assert jobs["partition"].tolist() == [id_of("main")] * 2 + [id_of("single")] * 2
    assert set(jobs["user"]) == {id_of("root")}
    assert np.isfinite(jobs["start"]).tolist() == [True, True, False, False]
    assert np.isfinite(jobs["end"]).tolist() == [True, False, False, False]
