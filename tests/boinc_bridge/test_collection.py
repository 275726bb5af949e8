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
