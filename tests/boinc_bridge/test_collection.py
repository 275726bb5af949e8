import gzip
import shutil
import time

import pytest

from boinc_bridge.database import BoincDatabase
from generator import FleetError, State, Study
from tests.support.boinc import HOST_SPEED
from tests.support.fleets import run_on_hosts

both_modes = pytest.mark.parametrize("watch", [False, True])


@pytest.fixture
def sent(project, connect):
    def send(*lines, **options):
        spec, fleet = connect(*lines, **options)
        jobs = Study(spec).ask(1)
        fleet.submit(jobs)
        return fleet, jobs, project.units("name LIKE 'sweep_t0%'")[0]

    return send


def test_a_result_is_archived_before_boinc_may_delete_it(project, sent):
    fleet, jobs, unit = sent()
    project.succeed(unit, "error=2.5", hostid=3)
    outcomes = fleet.collect()
    assert (outcomes.metrics[0, 0], outcomes.cpu_time[0], outcomes.elapsed[0]) == (2.5, 10, 12)
    assert (outcomes.hosts[0], outcomes.host_speeds[0]) == (3, HOST_SPEED)
    assert (
        project.directory / "kotree_archive/sweep_t0/0/sweep_t0_0.out"
    ).read_text() == "error=2.5"
    assert project.units()[0]["assimilate_state"] == 1
    fleet.acknowledge(jobs.ids)
    assert project.units("assimilate_state = 2 AND transition_time > 0")


def test_metrics_come_from_stderr_and_named_files(project, sent):
    fleet, _, unit = sent('@metric a from stderr after "Δa:"\n@metric b from out after "b:"')
    project.succeed(unit, "b: 3", stderr="error=1\n&#206;&#148;a: 2\n")
    assert fleet.collect().metrics.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("output", "reason"), [(b"\xff\x00\x01", "found no <out>"), (None, "not on the server")]
)
def test_an_unreadable_result_is_set_aside(project, sent, output, reason):
    fleet, _, unit = sent()
    project.succeed(unit, output)
    outcomes = fleet.collect()
    assert (outcomes.states[0], reason in outcomes.reasons[0]) == (State.SET_ASIDE, True)


@both_modes
@pytest.mark.parametrize("poison", [PermissionError(13, "Permission denied"), RecursionError()])
def test_a_poisonous_result_blocks_no_other_and_is_read_once_it_can_be(
    project, connect, monkeypatch, watch, poison
):
    spec, fleet = connect(watch=watch)
    fleet.submit(Study(spec).ask(3))
    for unit in project.units():
        project.succeed(unit, "error=1")

    def read(path):
        if path.name.startswith("sweep_t0_1_"):
            raise poison
        return path.read_text()

    with monkeypatch.context() as patch:
        patch.setattr("boinc_bridge.uploads.read_output", read)
        outcomes = fleet.collect()
    assert outcomes.states.tolist() == [State.SUCCEEDED, State.SET_ASIDE, State.SUCCEEDED]
    assert outcomes.reasons[1].startswith("cannot read its output")
    fleet.acknowledge(outcomes.ids)
    assert (len(fleet.collect()), project.units()[1]["assimilate_state"]) == (0, 1)
    later = time.monotonic() + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert fleet.collect().metrics.tolist() == [[1]]


def test_the_fleet_knows_its_users_and_its_version(project, connect):
    project.sql("UPDATE host SET userid = id, rpc_time = UNIX_TIMESTAMP() * (id = 1)")
    assert connect()[1].conditions() == (False, "1.00", None)
    project.sql("UPDATE host SET rpc_time = UNIX_TIMESTAMP()")
    project.insert(
        "app_version", [{"appid": 1, "version_num": 101}, {"appid": 2, "version_num": 1}]
    )
    assert connect()[1].conditions() == (True, "1.01", None)


def test_an_unmounted_upload_directory_loses_nothing(project, sent):
    fleet, _, unit = sent()
    project.succeed(unit, "error=1")
    shutil.rmtree(project.directory / "upload")
    with pytest.raises(FleetError, match="upload directory"):
        fleet.collect()


@pytest.mark.parametrize(
    ("outcome", "exit_status", "error_mask", "state"),
    [
        (4, 0, 8, State.ABANDONED),
        (3, 200, 2, State.ABANDONED),
        (3, 202, 2, State.ABANDONED),
        (3, 203, 8, State.ABANDONED),
        (5, 0, 16, State.ABANDONED),
        (3, 197, 8, State.FAILED),
        (3, 7, 2, State.FAILED),
        (3, 0, 2, State.FAILED),
        (6, 0, 2, State.FAILED),
        (1, 0, 4, State.FAILED),
    ],
)
def test_lost_jobs_are_told_from_failed_ones(
    project, sent, outcome, exit_status, error_mask, state
):
    fleet, jobs, unit = sent()
    project.fail(unit, outcome, exit_status, error_mask)
    outcomes = fleet.collect()
    assert outcomes.states.tolist() == [state]
    assert (outcomes.at_least_flops[0] == jobs.bound_flops[0]) == (exit_status == 197)


@both_modes
@pytest.mark.parametrize("before_acknowledging", [False, True])
def test_a_late_result_after_a_time_out_is_delivered_once(
    project, sent, watch, before_acknowledging
):
    fleet, jobs, unit = sent(watch=watch)
    project.fail(unit, outcome=4, error_mask=8)
    assert fleet.collect().states.tolist() == [State.ABANDONED]
    if before_acknowledging:
        project.succeed(unit, "error=1")
    fleet.acknowledge(jobs.ids)
    if not before_acknowledging:
        assert not len(fleet.collect())
        project.succeed(unit, "error=1")
    assert fleet.collect().states.tolist() == [State.SUCCEEDED]
    fleet.acknowledge(jobs.ids)
    assert not len(fleet.collect())


def test_other_peoples_units_are_left_alone(project, sent):
    project.insert(
        "workunit",
        [{"name": n, "appid": 1, "assimilate_state": 1} for n in ("own_0", "sweep_t9_0")],
    )
    fleet, jobs, _ = sent()
    assert not len(fleet.collect())
    fleet.acknowledge(jobs.ids)
    assert len(project.units("assimilate_state = 1")) == 2


def test_watching_reads_what_another_assimilator_took_and_writes_nothing(project, sent):
    fleet, jobs, unit = sent(watch=True)
    project.succeed(unit, "error=1")
    project.update("workunit", unit["id"], assimilate_state=2)
    before = project.sql("CHECKSUM TABLE workunit, result, host")
    assert fleet.collect().metrics.tolist() == [[1]]
    fleet.acknowledge(jobs.ids)
    fleet.withdraw(jobs.ids)
    assert project.sql("CHECKSUM TABLE workunit, result, host") == before


def test_watching_finds_what_the_sample_assimilator_moved(project, sent):
    fleet, _, unit = sent(watch=True, batch=7)
    project.succeed(unit, None)
    (project.directory / "results/7").mkdir(parents=True)
    (project.directory / "results/7/sweep_t0_0__file_out").write_text("error=1")
    assert fleet.collect().metrics.tolist() == [[1]]


@both_modes
def test_a_purged_unit_is_abandoned_and_not_created_again(project, sent, connect, watch):
    _, jobs, _ = sent(watch=watch)
    project.sql("DELETE FROM workunit")
    _, fleet = connect(watch=watch)
    fleet.resume(jobs)
    assert (fleet.collect().states.tolist(), project.units()) == ([State.ABANDONED], [])


def test_the_fleet_reconnects_after_the_database_restarts(project, sent):
    fleet, _, unit = sent()
    project.succeed(unit, "error=1")
    project.server.stop()
    try:
        with pytest.raises(FleetError, match="project's database"):
            fleet.collect()
    finally:
        project.server.start()
    assert len(fleet.collect()) == 1


@both_modes
def test_every_query_uses_an_index(project, connect, monkeypatch, watch):
    project.add_history(5000)
    statements, execute = [], BoincDatabase.execute

    def spy(database, query, *values):
        statements.append((query, values))
        return execute(database, query, *values)

    spec, fleet = connect(watch=watch)
    fleet.records(0)  # a start looks back over a fixed number of results
    monkeypatch.setattr(BoincDatabase, "execute", spy)
    jobs = Study(spec).ask(20)
    fleet.submit(jobs)
    project.transition()
    fleet.records(0)
    fleet.withdraw(jobs.ids[:2])
    run_on_hosts(project)
    fleet.acknowledge(fleet.collect().ids)
    fleet.first_unused_job()
    fleet.clean_up(for_good=True)
    plans = [
        (query, step)
        for query, values in statements
        if query.startswith(("SELECT", "UPDATE"))
        for step in project.sql(f"EXPLAIN {query}", *values)
        if step["Extra"] != "Select tables optimized away"  # read off the end of an index
    ]
    assert len(plans) >= 7
    assert [plan for plan in plans if not plan[1]["key"] or int(plan[1]["rows"]) > 100] == []


def add_copy(project, unit, **values):
    number = len(project.sql("SELECT id FROM result"))
    project.insert("result", [project.new_result(unit, number) | {"server_state": 5} | values])


@pytest.mark.parametrize("status", [-186, -185, -187, 201, 209])
def test_a_fault_of_the_host_or_the_server_is_no_evidence_against_parameters(project, sent, status):
    fleet, _, unit = sent()
    project.fail(unit, exit_status=200)
    add_copy(project, unit, outcome=3, exit_status=status, hostid=2)
    outcomes = fleet.collect()
    assert (outcomes.states[0], outcomes.hosts[0]) == (State.ABANDONED, -1 if status == 209 else 2)


@pytest.mark.parametrize(
    ("status", "stderr", "state", "reason"),
    [
        (0, "<error_code>-131 (file size too big)</error_code>", State.SET_ASIDE, "<max_nbytes>"),
        (0, "<error_code>-161 (not found)</error_code>", State.FAILED, "is missing"),
        (0, "<error_code>-224 (permanent HTTP error)</error_code>", State.ABANDONED, "upload"),
        (
            195,
            "<stderr_txt>\n05:01:02 (7): wrapper: running zstd (--nthreads 2)\nIncorrect parameters"
            "\n05:01:03 (7): zstd exited; CPU time 0.0\n05:01:03 (7): app exit status: 0x1\n"
            "05:01:03 (7): called boinc_finish(195)\n</stderr_txt>",
            State.FAILED,
            "exit status 195: 'Incorrect parameters'",
        ),
    ],
)
def test_a_failure_is_given_its_real_cause(project, sent, status, stderr, state, reason):
    fleet, _, unit = sent()
    project.fail(unit, exit_status=status)
    project.sql("UPDATE result SET stderr_out = %s", stderr)
    outcomes = fleet.collect()
    assert (outcomes.states[0], reason in outcomes.reasons[0]) == (state, True)


def test_copies_that_were_stopped_count_though_another_succeeded(project, sent):
    fleet, _, unit = sent()
    project.succeed(unit, "error=1", app_version_num=102, app_version_id=7, flops_estimate=5e11)
    for _ in range(2):
        add_copy(project, unit, outcome=3, exit_status=197)
    found = fleet.collect()
    run = found.stops[0], found.versions[0], found.builds[0], found.peak_speeds[0]
    assert (found.states[0], run) == (State.SUCCEEDED, (2, 102, 7, 5e11))


def test_every_copy_that_returned_is_read(project, sent):
    fleet, _, unit = sent()
    project.succeed(unit, "", stderr="error=1")
    add_copy(project, unit, outcome=1, hostid=2, stderr_out="error=-9", validate_state=2)
    add_copy(project, unit, outcome=1, hostid=3, stderr_out="nonsense")
    assert fleet.collect().metrics.tolist() == [[1]]
    replicas = fleet.replicas()
    assert (replicas.hosts.tolist(), replicas.rejected.tolist()) == ([1, 2, 3], [0, 1, 0])
    assert (replicas.metrics[1, 0], replicas.states[2]) == (-9, State.SET_ASIDE)


def test_a_size_is_that_of_the_file_before_the_client_packed_it(project, sent):
    template = project.directory / "templates/sweep_out"
    template.write_text(template.read_text().replace("<max_", "<gzip_when_done/><max_"))
    fleet, _, unit = sent("@metric bytes from out size")
    project.succeed(unit, gzip.compress(b"error=1" + b" " * 993))
    assert fleet.collect().metrics.tolist() == [[1, 1000]]


def test_the_archive_keeps_the_newest_outputs_within_its_size(project, connect):
    spec, fleet = connect(archive_bytes=1000)
    jobs = Study(spec).ask(2001)
    for job in (0, 1, 1000, 2000):
        fleet.submit(jobs[job : job + 1])
        project.succeed(project.units()[-1], "error=1".ljust(400))
        fleet.acknowledge(fleet.collect().ids)
        fleet.clean_up(for_good=False)
    kept = project.directory.glob("kotree_archive/*/*/*")
    assert {path.name for path in kept} == {"sweep_t0_1000.out", "sweep_t0_2000.out"}


def test_bounds_follow_what_two_hosts_have_used_and_outlast_a_restart(project, connect):
    spec, fleet = connect()
    jobs = Study(spec).ask(4)
    fleet.submit(jobs[:3])
    for unit, host, peak in zip(project.units(), (1, 2, 3), (1e9, 9e8, 1e15), strict=True):
        project.succeed(unit, "error=1", hostid=host, peak_working_set_size=peak)
    fleet.collect()
    connect()[1].submit(jobs[3:])
    assert [unit["rsc_memory_bound"] for unit in project.units()] == [5e8] * 3 + [2e9]


def test_a_job_over_a_disk_bound_of_ours_is_blamed_only_once_that_can_rise_no_more(
    project, connect
):
    spec, fleet = connect()
    jobs, states = Study(spec).ask(5), []
    for job in range(5):
        fleet.submit(jobs[job : job + 1])
        project.fail(project.units()[-1], exit_status=196)
        outcomes = fleet.collect()
        states += outcomes.states.tolist()
        fleet.acknowledge(outcomes.ids)
    assert [unit["rsc_disk_bound"] for unit in project.units()] == [1e9, 2e9, 4e9, 8e9, 16e9]
    assert states == [State.ABANDONED] * 4 + [State.FAILED]
