import re

import numpy as np
import pytest

from assessment.forecast.wait import sacct
from assessment.forecast.wait.swf import parse_swf
from assessment.forecast.wait.usual import usual_of
from generator.forecasts import slurm_queue
from specs import InputError
from specs.slurm import id_of

T = 1_700_000_000
USUAL = {
    "JobID": "7", "User": "alice", "Account": "physics", "QOS": "normal", "Partition": "main",
    "Submit": T, "Eligible": T, "Start": T + 60, "End": T + 100, "State": "COMPLETED",
    "ReqCPUS": 4, "AllocCPUS": 8, "ReqNodes": 2, "ReqMem": "4G", "Timelimit": "01:00:00",
}  # fmt: skip
WAITING = {"Start": "Unknown", "End": "Unknown", "State": "PENDING"}


def printed(*changes, without=()):
    rows = [{k: v for k, v in (USUAL | c).items() if k not in without} for c in changes]
    return "".join("|".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])


def jobs_of(*changes, without=()):
    return parse_swf(printed(*changes, without=without), "log").jobs


def moments(jobs):
    return [tuple(time - T for time in job) for job in jobs[["submit", "start", "end"]].tolist()]


def test_a_job_and_not_its_steps():
    jobs = jobs_of({}, {"JobID": "7.batch", "User": "", "Timelimit": ""}, {"JobID": "7.0"})
    fields = ["number", "cores", "allocated", "request_time", "memory", "status"]
    assert (moments(jobs), jobs[fields].tolist()) == ([(0, 60, 100)], [(7, 4, 8, 3600, 2**20, 1)])
    names = jobs[["user", "group", "queue", "partition"]].tolist()
    assert names == [tuple(map(id_of, ("alice", "physics", "normal", "main")))]


def test_ids_never_change_since_saved_models_hold_them():
    assert [id_of(name) for name in ("root", "main", "1000")] == [850267, 15256932, 1000]
    assert all(np.float32(id) == id for id in (id_of(f"user{n}") for n in range(500)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.replace("|", ","),
        lambda text: "Our cluster\n" + text + text,
        lambda text: text.replace("User", "JobName|User").replace("alice", '"a|b|alice'),
    ],
    ids=["-p", "--delimiter", "appended", "a bar in a name"],
)
def test_however_it_was_printed(save):
    assert parse_swf(save(printed({})), "log").jobs.tolist() == jobs_of({}).tolist()


@pytest.mark.parametrize(
    ("change", "times", "status"),
    [
        (WAITING, (0, np.inf, np.inf), -1),
        ({"End": "Unknown", "State": "RUNNING"}, (0, 60, np.inf), -1),
        ({"Start": "None", "State": "CANCELLED by 1000"}, (0, 100, 100), 5),
        ({"State": "TIMEOUT"}, (0, 60, 100), 0),
        ({"Eligible": T + 50}, (50, 60, 100), 1),
        ({"Eligible": "Unknown"}, (0, 60, 100), 1),
    ],
)
def test_states(change, times, status):
    jobs = jobs_of(change)
    assert (moments(jobs), jobs["status"].tolist()) == ([times], [status])


def test_jobs_that_never_joined_the_queue_are_counted(caplog):
    sacct.warn_once.cache_clear()
    held = WAITING | {"JobID": 8, "Eligible": "Unknown"}
    early = {"JobID": 9, "Eligible": T + 500, "Start": "None", "State": "CANCELLED by 0"}
    assert len(jobs_of({}, held, early, WAITING | {"JobID": 10, "Eligible": 3_900_000_000})) == 1
    assert "or another job: 3" in caplog.text


@pytest.mark.parametrize(
    ("change", "field", "value"),
    [
        ({"ReqMem": "500Mc"}, "memory", 500 * 1024),
        ({"ReqMem": "1.50Gn"}, "memory", 0.75 * 2**20),
        *(({"ReqMem": cell}, "memory", -1) for cell in ("0n", "0?", "")),
        ({"ReqCPUS": "1.50K"}, "cores", 1536),
        ({"Timelimit": "2-03:00:00"}, "request_time", 51 * 3600),
        *(({"Timelimit": cell}, "request_time", -1) for cell in ("UNLIMITED", "Partition_Limit")),
        ({"Partition": "gpu,main"}, "partition", id_of("gpu")),
        ({"QOS": ""}, "queue", -1),
    ],
)
def test_requests(change, field, value):
    assert jobs_of(change)[field].tolist() == [value]


def test_tasks_and_components_are_jobs_and_the_last_line_of_each_holds():
    array = WAITING | {"JobID": "7_[1-5:2,8%2]"}
    jobs = jobs_of(array, {"JobID": "7_1"}, {"JobID": "9+0"}, {"JobID": "9+1"})
    assert sorted(jobs[["number", "start"]].tolist()) == [
        *((7, T + 60), (7, np.inf), (7, np.inf), (7, np.inf), (9, T + 60), (9, T + 60))
    ]


def test_each_attempt_of_a_requeued_job_has_its_own_wait():
    again = {"Submit": T + 100, "Eligible": T + 220, "Start": T + 300, "End": T + 400}
    assert moments(jobs_of({"State": "REQUEUED"}, again)) == [(0, 60, 100), (220, 300, 400)]
    assert moments(jobs_of({"State": "RUNNING", "End": "Unknown"}, again)) == [(220, 300, 400)]


def test_dates_are_local_even_as_the_clocks_change(monkeypatch):
    monkeypatch.setattr(sacct, "get_localzone_name", lambda: "Europe/Paris")
    waits = ("03-29T01:50", "03-29T03:10"), ("10-25T02:50", "10-25T02:10")
    rows = [
        {"Submit": f"2026-{a}:00", "Start": f"2026-{b}:00", "End": f"2026-{b}:30"} for a, b in waits
    ]
    log = parse_swf(printed(*rows, without=["Eligible"]), "log")
    assert (log.waits.tolist(), log.jobs["hour"].tolist()) == ([1200, 1200], [1, 2])


def test_a_live_file_may_be_cut_anywhere_after_its_header():
    header, row = printed({}).splitlines(keepends=True)
    for length in (0, 1, 40, len(row) - 1, len(row)):
        assert len(parse_swf(header + row[:length], "log", is_live=True)) == (length == len(row))


def test_squeue_gives_the_same_jobs(monkeypatch):
    names = "cpu=4,mem=4G,node=2|alice|physics|normal|main|"
    lines = [
        f"7|PENDING|{T}|{T + 5}|N/A|N/A|4|1:00:00|{names}",
        f"8|PENDING|{T}|N/A|N/A|N/A|4|1:00:00|{names}",
    ]
    monkeypatch.setattr(slurm_queue.slurm, "call", lambda *words: lines)
    accounted = jobs_of(WAITING | {"JobID": 1, "Eligible": T + 5})
    assert slurm_queue.SlurmQueue().read().jobs.tolist() == accounted.tolist()
    without_qos = slurm_queue.SlurmQueue(usual_of(jobs_of({}, without=["QOS"]))).read().jobs
    assert without_qos[["queue", "partition"]].tolist() == [(-1, id_of("main"))]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (printed({}, without=["Submit"]), "has no field Submit; use sacct"),
        (printed({}, without=["JobID"]), "has no field JobID"),
        (printed({}).partition("\n")[2], "has no header"),
        (printed({}).replace("|", "   "), "without -P"),
        (printed({}) + "sacct: error: Connection refused\n", "line 3: it has 1 fields"),
        (printed({"ReqMem": "lots"}), "line 2, column ReqMem: 'lots'"),
        (printed({"Timelimit": "2 days"}), "line 2, column Timelimit"),
        (printed({"JobID": "7_[0-999999999]"}), "which is the limit"),
        (printed({"JobID": "7.batch"}), "holds no job"),
    ],
)
def test_errors_name_the_cause_and_the_place(text, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        parse_swf(text, "log")
