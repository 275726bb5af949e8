import math
import time
from contextlib import closing
from datetime import UTC
from pathlib import Path

import pytest

from boinc_bridge.scheduler_log import RequestParser, in_flops
from boinc_bridge.tail import Tail
from generator import Study
from tests.support.command import kotree, kotree_json

# As a 1.6.2 server writes them, with two requests interleaved.
DEBUG_LOG = """2026-12-25 06:04:49.5166 [PID=19224]   Request: [USER#2] [HOST#2] [IP 192.0.2.1] client 7.20.5
2026-12-25 06:04:49.5171 [PID=19224]    [send] CPU: req 532.80 sec, 2.00 instances; est delay 0.00
2026-12-25 06:04:50.9676 [PID=77   ]   Request: [USER#3] [HOST#3] [IP 192.0.2.1] client 7.20.5
2026-12-25 06:04:49.5171 [PID=19224]    [send] on_frac 0.500000 active_frac 1.000000 gpu_active_frac 1.000000
2026-12-25 06:04:50.9681 [PID=77   ]    [send] CPU: req 0.00 sec, 0.00 instances; est delay 0.00
a line with no prefix
2026-12-25 06:04:49.5171 [PID=19224]    [send] Sending app_version sweep 1 100 ; projected 0.84 GFLOPS
2026-12-25 06:04:49.5171 [PID=19224]    [send] [HOST#2] sending [RESULT#86 b_0] (est. dur. 6.07s (0h00m06s07)) (max time 6071.34s)
2026-12-25 06:04:50.9741 [PID=77   ]    Sending reply to [HOST#3]: 0 results, delay req 7.00
2026-12-25 06:04:49.5378 [PID=19224]    Sending reply to [HOST#2]: 1 results, delay req 7.00
"""  # noqa: E501


def default_lines(jobs, stamp="2026-12-25 06:01:01"):
    return (
        f"{stamp}.9441 [PID=17674]   Request: [USER#1] [HOST#1] [IP 192.0.2.1] client 7.20.5\n"
        f"{stamp}.9466 [PID=17674]    Sending reply to [HOST#1]: {jobs} results, delay req 7.00\n"
    )


def test_the_debug_level_across_two_reads():
    parser, lines = RequestParser(UTC), DEBUG_LOG.splitlines()
    assert not len(parser.parse(lines[:5]))
    requests = in_flops(parser.parse(lines[5:]), 1e9)
    assert requests.times.tolist() == [1798178690, 1798178689]
    assert requests.requested_flops == pytest.approx([0, 532.8 * 0.84e9 * 0.5])
    assert requests.assigned_flops == pytest.approx([0, 6.07 * 0.84e9 * 0.5])


def test_the_default_level_leaves_sizes_unknown():
    requests = in_flops(
        RequestParser().parse((default_lines(0) + default_lines(8)).splitlines()), 1e9
    )
    assert (requests.assigned_jobs.tolist(), requests.assigned_flops[0]) == ([0, 8], 0)
    assert all(map(math.isnan, [*requests.requested_flops, requests.assigned_flops[1]]))


def test_a_log_is_followed_across_rotation():
    path = Path("scheduler.log")

    def append(text, to=path):
        with to.open("a") as file:
            file.write(text)

    with closing(Tail(path, backlog=100)) as tail:

        def read():
            return [line for line in tail.read() if line]

        assert read() == []
        append("one\ntw")
        assert read() == ["one"]
        append("o\n")
        append("three\n", path.rename("old"))
        append("four\n")
        assert read() == ["two", "three", "four"]
        path.write_text("five, and longer than before\n")
        assert read() == ["five, and longer than before"]
        path.write_text("")
        assert read() == []
        append("six\n")
        assert read() == ["six"]


def test_each_event_of_a_live_project_is_recorded_once(project, connect):
    now = int(time.time())
    (project.directory / "log_web").mkdir()
    (project.directory / "log_web/scheduler.log").write_text(
        default_lines(0, time.strftime("%F %T"))
    )
    project.add_history(50)
    spec, fleet = connect()
    jobs = Study(spec).ask(5)
    fleet.submit(jobs)
    project.transition()
    on_time, late, lost, quick, _ = (
        project.first_result(u) for u in project.units("name LIKE 'sweep_t0%'")
    )
    first = fleet.records(now - 100)
    assert (first.queue, len(first.requests), len(first.sent)) == (
        (5, jobs.expected_flops.sum()),
        1,
        0,
    )

    sent = {"sent_time": now - 50, "report_deadline": now - 10}
    for result in (on_time, late, lost):
        project.update("result", result["id"], server_state=4, **sent)
    project.finish(quick, outcome=1, received_time=now - 20, **sent)
    second = fleet.records(now)
    assert (second.queue.jobs, len(second.requests), len(second.sent), len(second.returned)) == (
        1,
        0,
        4,
        1,
    )

    project.finish(on_time, outcome=1, received_time=now - 20, **sent)
    project.finish(late, outcome=1, received_time=now, **sent)
    project.finish(lost, outcome=4, **sent)
    third = fleet.records(now)
    assert (len(third.sent), third.returned.ids.tolist()) == (0, [on_time["id"]])
    assert third.timeouts.ids.tolist() == [late["id"], lost["id"]]
    assert not len(fleet.records(now).times)

    found = kotree_json("assess", "--project", project.directory, "--app", "sweep")
    assert [found[key] for key in ("requests", "distributed", "returned", "timed_out")] == [
        1,
        4,
        2,
        2,
    ]


def test_a_recording():
    Path("scheduler.log").write_text(default_lines(0) + default_lines(3))
    Path("scheduler.debug.log").write_text(DEBUG_LOG)
    Path("workunit.tsv").write_text("id\trsc_fpops_est\n1\t5e9\n2\t7e9\n")
    header = "id workunitid server_state outcome sent_time received_time report_deadline cpu_time"
    rows = ["1 1 5 1 {0} {1} {2} 2.5", "2 2 5 4 {0} 0 {1} 0", "3 2 2 0 0 0 0 0"]
    Path("result.tsv").write_text(
        "\n".join([header, *rows]).replace(" ", "\t").format(*range(1798178500, 1798178800, 100))
    )
    found = kotree_json("assess", "--recording", ".")
    keys = (
        "requests",
        "unsatisfied_requests",
        "inferred_unsatisfied_requests",
        "distributed",
        "p85_timed_out_flops",
    )
    assert [found[key] for key in keys] == [4, 1, 1, 2, 7e9]
    assert "all apps count" in kotree("assess", "--recording", ".", "--app", "sweep").err


def test_rehearsing_on_a_projects_own_hosts(project):
    project.sql(
        "UPDATE host SET rpc_time = UNIX_TIMESTAMP(), p_ncpus = 2, on_frac = 1, "
        "active_frac = 1 WHERE id < 4"
    )
    Path("s").write_text("@parameter x real [0 1]\n$time=3600;\n@goal x")
    found = kotree_json(
        "emulate",
        "s",
        "--project",
        project.directory,
        "--hours",
        100,
        "--unsent",
        500,
        "--tick",
        3600,
    )
    assert (found["hosts"], found["total_cpu_hours"]) == (3, pytest.approx(600, rel=0.01))
    assert found["validated_jobs"] == pytest.approx(1200, rel=0.03)
