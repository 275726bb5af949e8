import gc
import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from emulator import rehearse
from emulator.campaign import plan_trials
from emulator.campaign_file import read_campaign
from emulator.project import Project
from emulator.trial import run_trial
from generator import Study
from specs import InputError, load_spec
from tests.support.command import kotree, kotree_json, logged, started
from tests.support.processes import children, is_running
from tests.support.reports import Document
from tests.support.servers import wait_until

BOWL = "@parameter x real [0 1]\n$time = 600; $m = 1 + ($x - 0.3)**2;\n@metric m\n@goal m\n"
CAMPAIGN = """hours = 48
host_count = 100
seeds = [1, 2]
references = "rnd"
blocks.bowl = '''
@parameter x real [0 1]
    $time = 600; $m = 1 + ($x - 0.3)**2;
@metric m
'''
goals = { low = "m" }
scenarios = { one = "bowl" }
methods = { rnd = { constant_limit = 24, unsent = 200 }, koe = {} }
"""


def test_the_starter_rehearses_and_stores_only_when_asked():
    kotree("init")
    arguments = ["emulate", "study.kotree", "--hours", 24, "--host-count", 50]
    found = kotree_json(*arguments)
    assert (found["hosts"], found["useful_cpu_hours"] > found["wasted_cpu_hours"]) == (50, True)
    assert not list(Path().glob("*.db"))
    assert kotree_json(*arguments, "--db", "e.db") == found
    status = kotree_json("status", "--db", "e.db")
    assert status["succeeded"] + status["checked"] + status["held"] == found["validated_jobs"]
    assert "of emulation" in kotree("status", "--db", "e.db").out
    assert kotree(*arguments, "--db", "e.db").code == 2
    assert "CPU hours useful" in kotree(*arguments, "--policy", "san", "--constant-limit", 24).out


def test_several_specs_divide_a_project_with_gpus_and_a_history():
    for name, share in (("a", 1), ("b", 3)):
        Path(name).write_text(f"{BOWL}@share {share}\n@bundle 2\n@initial_length 600 seconds")
    arguments = ["emulate", "a", "b", "--hours", 12, "--host-count", 30, "--policy", "rnd"]
    plain = kotree_json(*arguments)["studies"]
    assert list(plain) == ["a-emulated", "b-emulated"]
    assert plain["b-emulated"]["validated_jobs"] > 2 * plain["a-emulated"]["validated_jobs"] > 0
    faster = kotree_json(*arguments, "--gpus", 0.5, "--history", 2)["studies"]["b-emulated"]
    assert faster["validated_jobs"] > 3 * plain["b-emulated"]["validated_jobs"]
    assert "b-emulated, on 30 hosts" in kotree(*arguments, "--hours", 1).out
    assert "a name of its own" in kotree(*arguments, "--study", "x").err
    assert "is for one spec" in kotree(*arguments, "--model", "a").err


def test_a_rehearsal_from_python_is_the_commands():
    kotree("init")
    found = kotree_json("emulate", "study.kotree", "--hours", 24, "--host-count", 100, "--seed", 2)
    study = Study(load_spec("study.kotree"), seed=2)
    assert asdict(rehearse(study, hours=24, host_count=100, seed=2)).items() <= found.items()
    assert study.best().params == found["best"]["params"]
    with pytest.raises(InputError, match="cannot emulate 0 hosts"):
        rehearse(study, host_count=0)


def test_each_case_on_the_emulator():
    Path("c.csv").write_text("size\n1\n2\n3\n")
    Path("s").write_text(
        "@cases c.csv\n@parameter x real [0 1]\n$time=60*$size; $m=$x;\n@metric m\n@goal m"
    )
    arguments = "emulate", "s", "--jobs", 30, "--each-case", "--hours", 2000
    assert "All 3 cases ran once at the best settings" in kotree(*arguments).out
    kotree_json(*arguments, "--db", "e.db")
    rows = kotree_json("export", "--db", "e.db")
    assert sorted(
        r["size"] for r in rows if (r["purpose"], r["state"]) == ("each_case", "succeeded")
    ) == ["1", "2", "3"]


def test_a_campaign_writes_its_tables_and_resumes():
    Path("c.toml").write_text(CAMPAIGN)
    (row,) = kotree_json("campaign", "c.toml", "--out", "o")["summary"]
    assert (row["method"], row["wins"], row["clear_wins"]) == ("koe", 1, 1)
    assert len(pd.read_csv("o/runs.csv")) == 4
    assert Path("o/distributions_low.png").read_bytes().startswith(b"\x89PNG")
    shown = Document(Path("o/report.html").read_text()).row("koe")
    assert shown[:6] == ["rnd", "1", "1", "1", f"{row['throughput']:.2f}", f"{row['waste']:.1%}"]
    done = {path: path.stat().st_mtime_ns for path in Path("o/trials").iterdir()}
    Path("c.toml").write_text(CAMPAIGN.replace("[1, 2]", "[1, 2, 3]"))
    assert "1 of 1 (100%)" in kotree("campaign", "c.toml", "--out", "o").out
    assert {path: path.stat().st_mtime_ns for path in done} == done
    assert len(pd.read_csv("o/runs.csv")) == 6


def test_a_trial_leaves_no_emulated_project_in_memory():
    def projects():
        return sum(type(each) is Project for each in gc.get_objects())

    Path("c.toml").write_text(CAMPAIGN)
    trial, _ = plan_trials(read_campaign(Path("c.toml")), Path())
    gc.collect()
    before = projects()
    run_trial(trial)
    assert projects() == before


def test_a_campaign_counts_held_back_jobs_and_does_not_warn_of_them(capfd):
    too_long = CAMPAIGN.replace("600;", "600 * 100**$x;").replace("[1, 2]", "[1]")
    too_long = too_long.replace("constant_limit = 24, unsent = 200", "").replace(", koe = {}", "")
    Path("c.toml").write_text(f"max_deadline_hours = 1\n{too_long}")
    assert kotree("campaign", "c.toml", "--out", "o", "--workers", 1).code == 0
    assert pd.read_csv("o/runs.csv")["held_back_jobs"].any()
    assert "time out" not in capfd.readouterr().err


@pytest.fixture
def dask():
    """Starts a Dask scheduler or worker, which is killed after the test."""
    with ExitStack() as stack:

        def start(*arguments):
            options = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            command = [sys.executable, "-m", "dask", *arguments, *options]
            command += ["--scheduler-file", "s.json"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        yield start


def scheduler_address():
    wait_until(lambda: Path("s.json").exists() and Path("s.json").read_text().strip().endswith("}"))
    return json.loads(Path("s.json").read_text())["address"]


def test_a_campaign_says_that_it_has_no_workers_and_that_it_lost_its_scheduler(dask):
    Path("c.toml").write_text(CAMPAIGN)
    scheduler = dask("scheduler", "--port", "0")
    with started("campaign", "c.toml", "--out", "o", "--scheduler", scheduler_address()) as process:
        logged("has no workers yet")
        scheduler.kill()
        assert process.wait(120) == 1
    assert Path("log").read_text().endswith("run again to resume\n")
    assert "Traceback" not in Path("log").read_text()


def test_a_trial_that_kills_its_workers_is_explained(dask, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    Path("c.toml").write_text(CAMPAIGN)
    Path("dies.py").write_text(
        "import os\ndef dask_setup(worker):\n"
        "    worker.stream_handlers['compute-task'] = lambda **_: os._exit(1)"
    )
    dask("scheduler", "--port", "0")
    dask("worker", "--nthreads", "1", "--no-nanny", "--preload", "dies.py")
    finished = kotree("campaign", "c.toml", "--out", "o", "--scheduler", scheduler_address())
    assert (finished.code, "a trial killed several workers" in finished.err) == (1, True)


def test_a_campaigns_workers_end_when_it_is_killed():
    Path("c.toml").write_text(CAMPAIGN.replace("[1, 2]", str(list(range(200)))))
    with started("campaign", "c.toml", "--out", "o", "--workers", 1) as process:
        wait_until(lambda: list(Path("o/trials").glob("*.json")))
        helpers = children(process.pid)
    assert helpers
    wait_until(lambda: not any(map(is_running, helpers)), 20)


def test_a_campaign_on_a_cluster_outlives_a_killed_worker(dask):
    short = CAMPAIGN.replace("hours = 48", "hours = 8")
    Path("c.toml").write_text(short.replace("[1, 2]", str(list(range(12)))))
    dask("scheduler", "--port", "0")
    workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    address = scheduler_address()
    with started("campaign", "c.toml", "--out", "o", "--scheduler", address) as process:
        wait_until(lambda: len(list(Path("o/trials").glob("*"))) >= 2)
        workers[0].kill()
        finished_before = len(list(Path("o/trials").glob("*")))
        assert process.wait(300) == 0, Path("log").read_text()
    assert finished_before < 12
    assert sorted(pd.read_csv("o/runs.csv")["seed"]) == sorted([*range(12)] * 2)


@pytest.mark.parametrize(
    ("name", "runs"), [("campaign", 15 * 3 * 5 * 8), ("quick", 72), ("lengths", 15)]
)
def test_the_shipped_campaigns_are_valid(name, runs):
    kotree("init", "--example", "campaign")
    campaign = read_campaign(Path(f"campaign/{name}.toml"))
    assert (
        len({trial.key for trial in plan_trials(campaign, Path("campaign"))})
        * len(campaign.methods)
        == runs
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hours", "huors", "did you mean 'hours'"),
        ("= 100", '= "many"', "c.toml: Expected `int`, got `str` - at `host_count`"),
        ("= 100", "= 100\ntick_minutes = inf", "Expected `float` < 1e+19 - at `tick_minutes`"),
        ("= 100", "= 100\nerror_rate = 5", "error_rate is a share from 0 to 1"),
        ("limit = 24", "limit = 0.5", "constant_limit must be at least 1"),
        ('low = "m"', 'low = ""', "the goal 'low' is empty"),
        ("koe = {}", "keo = {}", "unknown policy 'keo'"),
        ('references = "rnd"', 'references = "san"', "'san' is not a method"),
        ('references = "rnd"', "", "missing required field `references`"),
        ('one = "bowl"', 'one = "bwol"', "cannot read bwol"),
        ("[1, 2]", "[1, 2", "not TOML"),
    ],
)
def test_a_broken_campaign_is_explained(old, new, message):
    Path("c.toml").write_text(CAMPAIGN.replace(old, new))
    finished = kotree("campaign", "c.toml", "--out", "o")
    assert (finished.code, message in finished.err) == (2, True), finished.err


@pytest.mark.parametrize("flag", ["--hours", "--tick", "--cpu-hours", "--until-goal"])
def test_a_number_that_is_not_finite_is_refused(flag):
    kotree("init")
    finished = kotree("emulate", "study.kotree", flag, "inf")
    assert (finished.code, f"{flag} must be a finite number" in finished.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--host-count 1000000000", "the limits are 10,000,000 hosts"),
        ("--host-count 10000000 --hours 1000000", "GB of memory"),
    ],
)
def test_a_fleet_too_large_for_memory_is_refused_before_anything_is_stored(options, words):
    Path("s").write_text("@parameter x real [0 1]\n$time=60; $m=$x;\n@metric m\n@goal m")
    finished = kotree("emulate", "s", "--db", "e.db", *options.split())
    assert (finished.code, words in finished.err, Path("e.db").exists()) == (2, True, False)


def test_emulated_hosts_keep_a_time_limit_only_where_real_ones_would(caplog):
    spec = "@parameter x real [0 1]\n$time=7200; $m=$x;\n@metric m\n@goal m\n@time_limit "
    validated = {}
    for limit in (20, 1200):
        Path("s").write_text(f"{spec}{limit}")
        finished = kotree("emulate", "s", "--host-count", 30, "--hours", 48, "--json")
        validated[limit] = json.loads(finished.out)["validated_jobs"]
        assert caplog.text.count("will not stop a job") == 1  # for the first alone
    assert validated[1200] < validated[20] / 10
