"""What each of a daemon's studies sees of a project that has other work too."""

import time
from contextlib import closing

import pytest

from assessment import Distributed, Records, Requests, assess
from boinc_bridge.database import BoincDatabase
from boinc_bridge.project import Project
from boinc_bridge.records import Recorder
from boinc_bridge.scheduler_log import PROCESSORS, processors_of
from boinc_bridge.traffic import Traffic
from tests.support.boinc import DAEMONS
from tests.support.scheduler import log_requests, request

CPU_APP, GPU_APP = 1, 2
GPU = {"NVIDIA GPU": 100}
HOUR = 3600


@pytest.fixture
def follow(project):
    """Gives a recorder for an app and a mark. All share `follow.traffic`."""
    project.insert("app_version", [{"appid": GPU_APP, "version_num": 100, "plan_class": "cuda"}])
    real = Project(project.directory)
    with closing(BoincDatabase(real)) as database, closing(Traffic(real)) as traffic:

        def recorder(app, mark):
            return Recorder(Project(project.directory), database, 1e9, app, mark, traffic)

        recorder.traffic = traffic
        yield recorder


def add_unit(project, name, app=CPU_APP, copies=1, **result):
    project.insert("workunit", [{"name": name, "appid": app, "rsc_fpops_est": 1e9}])
    unit = {"workunitid": project.units()[-1]["id"], "appid": app, "server_state": 2}
    project.insert("result", [unit | {"name": f"{name}_{n}"} | result for n in range(copies)])


def test_each_study_gets_its_own_part_of_every_log(project, follow):
    a, b, on_gpu = follow(CPU_APP, "_a_"), follow(CPU_APP, "_b_"), follow(GPU_APP, "_c_")
    log_requests(project, request(sent=["sweep_a_1", "sweep_b_1", "sweep_b_2", "theirs_1"]))
    others = request(GPU, ["other_c_1"], plan_class="cuda"), request(GPU, idle=1), request()
    # This scheduler's host is five and a half hours to the east.
    east = [each.replace(each[:19], request(ago=-5.5 * HOUR)[:19]) for each in others]
    log_requests(project, *east, host="web2")
    seen = [recorder.records(time.time() - 100) for recorder in (a, b, on_gpu)]
    assert [records.requests.assigned_flops.tolist() for records in seen] == [
        [2e10, 0, 0, 0],
        [4e10, 0, 0, 0],
        [0, 1e10, 0, 0],
    ]
    assert [each.requests.unsatisfied.nonzero()[0].tolist() for each in seen] == [[3], [3], [2]]
    assert [records.idle_requests for records in seen] == [0, 0, 1]
    assert seen[0].requests.times == pytest.approx([time.time()] * 4, abs=100)
    log_requests(project, request())
    assert [len(recorder.records(0).requests) for recorder in (b, a, a, on_gpu)] == [1, 1, 0, 1]


def test_a_new_study_inherits_no_demand_from_other_apps(project, follow):
    theirs = [request(sent=[f"theirs_{n}" for n in range(50)])] * 20
    log_requests(project, request(ago=2 * HOUR), *theirs, request())
    records = follow(CPU_APP, "_a_").records(time.time() - 24 * HOUR)
    assert (len(records.requests), assess(records).cpu_t) == (21, 0)


def test_without_debug_send_no_more_jobs_count_as_ours_than_we_sent():
    nan = float("nan")
    requests = Requests.of([(0, nan, nan, 50)] * 4)
    sent = Distributed.of([(job, 1e9, nan, 0, nan) for job in range(2)])
    assert assess(Records(requests, sent)).mean_assigned_flops == 2e9 / 4


def test_jobs_and_hosts_time_are_counted_across_bundles_and_failures(project, follow):
    recorder, now = follow(CPU_APP, "_a_"), int(time.time())
    add_unit(project, "sweep_a_b000000000010-19", copies=2)
    add_unit(project, "sweep_a_20")
    add_unit(project, "sweep_b_0")
    over = {"server_state": 5, "sent_time": now - 9, "received_time": now}
    over["report_deadline"] = now + HOUR
    add_unit(project, "sweep_a_1", **over, outcome=1, elapsed_time=5, cpu_time=20)
    add_unit(project, "sweep_a_2", **over, outcome=3, elapsed_time=7)
    add_unit(project, "sweep_a_3", **over, outcome=3, exit_status=200)
    records = recorder.records(now - 100)
    assert (records.queue, records.host_seconds) == ((11, 3e9), 27)
    assert not len(records.timeouts)  # the one that a client dropped came back within its grace


def test_plan_classes_name_their_processors():
    names = "", "mt", "avx2", "opencl_ati_101", "cuda12_mt", "static_amd64", "opencl_intel_gpu"
    assert [set(processors_of(name)) for name in names] == [
        *[{"CPU"}] * 3,
        {"AMD/ATI GPU"},
        {"NVIDIA GPU"},
        PROCESSORS,
        {"Intel GPU"},
    ]
    assert processors_of("opencl") == processors_of("gpu_avx") == PROCESSORS - {"CPU"}
    assert processors_of("opencl_cpu_intel") == {"CPU"}


def test_jobs_that_stay_unsent_get_a_cause_and_a_sound_wait_gets_none(project, follow):
    now = int(time.time())
    add_unit(project, "sweep_a_0", create_time=now - 1200)

    def cause(*requests, later=0):
        """As a daemon would say that starts now."""
        log_requests(project, *requests)
        recorder = follow(CPU_APP, "_a_")
        for each in (follow(GPU_APP, "_c_"), recorder, recorder):
            each.records(0)
        return follow.traffic.why_unsent["_a_"](1, now + later) or ""

    assert cause(*[request(GPU)] * 3) == ""  # no host has wanted such work
    assert "shows hosts asking" in cause(later=24 * HOUR)
    assert "3 requests got no work at all" in cause(*[request()] * 3)
    assert "--allapps" in cause(*[request(sent=["theirs_1"])] * 4)
    assert cause(later=-600) == ""
    # It waits its turn behind another of the daemon's studies.
    add_unit(project, "other_c_0", GPU_APP, server_state=4, sent_time=now)
    assert (cause(), "--allapps" in cause(later=6 * HOUR)) == ("", True)
    project.configure(["feeder --allapps", *DAEMONS[1:]])
    assert "choice of apps" in cause()
    project.sql("UPDATE app_version SET deprecated = 1")
    assert "no current version" in cause()
    # A long queue that moves.
    add_unit(project, "sweep_a_1", server_state=4, sent_time=now - 60)
    assert cause() == ""
