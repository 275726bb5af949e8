import gzip
from pathlib import Path

import numpy as np
import pytest

from emulator.availability import DAY, HOUR, MEAN_OFF, MEAN_ON, Sessions, drawn
from emulator.hosts import read_hosts
from emulator.traces import read_traces
from emulator.volunteers import Population
from specs import InputError

EXPORT = """<?xml version="1.0" encoding="iso-8859-1"?>
<hosts><host><p_vendor><misc>é & {}</misc></p_vendor><ncpus>4</ncpus><p_fpops>2e9</p_fpops></host>
<host><ncpus>0</ncpus><p_fpops>3e9</p_fpops></host><host><p_fpops>0</p_fpops></host></hosts>"""
TRACE = [(0, 0, 10), (0, 30, 50), (1, 5, 20)]


def write(content, name="f"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def share_on(sessions, time, count):
    return np.count_nonzero((sessions.starts <= time) & (sessions.ends > time)) / count


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(EXPORT.encode("latin-1"), mtime=0),
        "id\tp_ncpus\tp_fpops\n1\t4\t2e9\n2\t1\t3e9\n",
        "CPU model\tNumber of computers\tAvg. cores/computer\tGFLOPS/core\tGFLOPs/computer\n"
        "A, 1\t1\t4\t2\t8\nB\t1\t1\t3\t3\nTotal\t2 computers\t\t\t0.01 TeraFLOPS\n",
    ],
)
def test_host_files(content):
    hosts = Population(2, read_hosts(write(content))).draw(DAY, 1)
    assert (hosts.speeds.tolist(), hosts.cores.tolist()) == ([2e9, 3e9], [4, 1])


def test_resampling_keeps_weights_mean_cores_and_known_availability():
    kinds = read_hosts(write("count,cores,gflops,on_frac\n9,2.5,1,0.8\n1,1,5,0.8\n"))
    hosts = Population(20_000, kinds).draw(DAY, 1)
    assert (hosts.speeds.mean() / 1e9, hosts.cores.mean()) == pytest.approx((1.4, 2.35), abs=0.03)
    assert share_on(hosts.sessions, HOUR, 20_000) == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(
    "content",
    [
        "a 2\t 0 10 30 50\nb 1 5 20\nc 0\n",
        "host,start,end\na,0,10\nb,5,20\na,30,45\na,40,50\n",
        "a,0,10\na,30,50\nb,5,20\n",
        "Stop time;Machine;Status;Begin time\n10;a;UP;0\n30;a;down;10\n50;a;up;30\n20;b;up;5\n",
        "pc,t0,t1,live\na,0,10,1\na,10,30,0\na,30,50,1\nb,5,20,1\n",
        "node,from,to\na,2026-01-01 00:00:00,2026-01-01 00:00:10\na,2026-01-01 "
        "00:00:30,2026-01-01 00:00:50\n"
        "b,2026-01-01 00:00:05,2026-01-01 00:00:20\n",
        "# event_id\tcomponent_id\tnode_id\tplatform_id\tnode_name\tevent_type\tevent_start_time\tevent_end_time\tevent_end_reason\n"  # noqa: E501
        "0\t0\t1\t2\tx\t1\t0\t10\tNULL\n1\t0\t1\t2\tx\t0\t10\t30\tNULL\n"
        "2\t0\t1\t2\tx\t1\t30\t50\tNULL\n3\t0\t2\t2\ty\t1\t5\t20\tNULL\n",
    ],
)
def test_traces(content):
    trace = read_traces([write(content)])
    assert list(zip(trace.hosts, trace.starts, trace.ends, strict=True)) == TRACE


def test_a_first_host_whose_times_start_with_a_point_is_no_title():
    trace = read_traces([write("a 1 .25 .75\nb 1 5 20\n")])
    assert (trace.ends - trace.starts).tolist() == [0.5, 15]


def test_a_start_at_half_a_second_is_no_count_of_sessions():
    trace = read_traces([write("a 0.5 7\nb 3 9\n")])
    assert (trace.ends - trace.starts).tolist() == [6.5, 6]


def test_clients_own_logs_are_a_host_each():
    events = (
        "95 power_on\n100 proc_start\n104 net_unknown\n110 power_off\n109 proc_stop\n130 "
        "proc_start\n150 proc_stop\n"
    )
    trace = read_traces(
        [write(events), write("7.5 platform x\n8.0 proc_start\n9.0 power_on\n", "g")]
    )
    assert list(zip(trace.hosts, trace.starts, trace.ends, strict=True)) == [*TRACE[:2], (1, 0, 1)]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (lambda path: read_traces([path]), "host,start,state\na,9,on\n", "a column with 'end'"),
        (lambda path: read_traces([path]), "host,start,end\na,46035.25,46035.5\n", "day numbers"),
        (lambda path: read_traces([path]), "host,start,end\na,1,2\n,3,4\n", "line 3, column host"),
        (read_hosts, "a,b\n1,2\n", "column of speeds"),
        (read_hosts, "<hosts></hosts>", "no host with a speed"),
        (lambda path: read_traces([path]), "a 1 0 10\nb 2 5 20\n", "line 2"),
        (lambda path: read_traces([path]), "a 1 0 10\nb 1.5 1 2 3\n", "line 2"),
        (lambda path: read_traces([path]), "a .0\n", "no host is ever on"),
        (
            lambda path: read_traces([path]),
            "host,start,end\na,9,3\n",
            "line 2, column end: this period ends before",
        ),
        (
            lambda path: read_traces([path]),
            "host,start,end,state\na,1,3,maybe\n",
            "expected on or off",
        ),
        (
            lambda path: read_traces([path]),
            "host,start,end,state\na,1,3,off\n",
            "no host is ever on",
        ),
    ],
)
def test_bad_files_are_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_the_fits_are_in_steady_state_from_the_start():
    sessions = drawn(np.full(40_000, np.nan), 7 * DAY, np.random.default_rng(1))
    assert pytest.approx((10.3, 31.8), abs=0.1) == (MEAN_ON / HOUR, MEAN_OFF / HOUR)
    for time in (-29 * DAY, 0, 6 * DAY):
        assert share_on(sessions, time, 40_000) == pytest.approx(10.3 / 42.1, abs=0.01)
    assert sessions.on_fractions(40_000).mean() == pytest.approx(10.3 / 42.1, abs=0.01)


def test_a_trace_is_replayed_and_goes_round():
    trace = Sessions(np.array([0, 1]), np.array([0.0, HOUR]), np.array([HOUR, DAY]))
    hosts = Population(100, trace=trace).draw(3 * DAY, 1)
    hours = np.bincount(hosts.sessions.hosts, hosts.sessions.ends - hosts.sessions.starts) / HOUR
    assert sorted(hours) == [3] * 50 + [69] * 50


def test_nights_and_departures():
    always = Sessions(np.array([0]), np.array([0.0]), np.array([DAY]))
    nightly = Population(5000, trace=always, daily_cycle=0.6).draw(3 * DAY, 1).sessions
    assert [share_on(nightly, DAY + h * HOUR, 5000) for h in (3, 15)] == pytest.approx(
        [0.4, 1], abs=0.03
    )
    leaving = Population(5000, trace=always, mean_stay=DAY).draw(3 * DAY, 1).sessions
    assert share_on(leaving, DAY, 5000) == pytest.approx(1 / np.e, abs=0.03)
