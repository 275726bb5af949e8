"""Each of create_work's traps, and the templates."""

import gzip
import os
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project, hashed_name
from generator import FleetError, State, Study, parse_job_file
from specs import InputError
from tests.support.boinc import OUTPUT_TEMPLATE
from tests.support.create_work import hashed

OWN_TEMPLATE = """<?xml version="1.0"?>
<file_info><physical_name>tables_v2</physical_name><sticky/></file_info>
<file_info><number>1</number><gzip/></file_info>
<file_info></file_info>
<workunit>
  <!-- by the project -->
  <file_ref><open_name>tables</open_name></file_ref>
  <file_ref><open_name>data</open_name><copy_file/></file_ref>
  <file_ref><open_name>job.xml</open_name></file_ref>
  <command_line>--own</command_line>
  <rsc_fpops_est>1</rsc_fpops_est><delay_bound>5</delay_bound><batch>3</batch>
  <rsc_disk_bound>7e6</rsc_disk_bound><max_error_results>9</max_error_results>
  <plan_class>avx</plan_class>
</workunit>
"""


def send(spec, fleet, count):
    jobs = Study(spec).ask(count)
    fleet.submit(jobs)
    return jobs


@pytest.mark.parametrize(
    ("name", "fanout", "path"),
    [("hello", 1024, "2a/hello"), ("sweep_000001.in", 1024, "163/sweep_000001.in"), ("a", 0, "a")],
)
def test_hashed_directories_as_a_real_server_made_them(name, fanout, path):
    assert hashed_name(name, fanout) == path


def test_each_job_has_its_own_sizes(project, connect):
    extra = "@command s {x}\n@predict 1e14*(x + 6)\n@quorum 2\n@memory 1e8*(y + 6)"
    jobs = send(*connect(extra, batch=7, priority=2), 25)
    units = project.units()
    assert [unit["name"] for unit in units] == [f"sweep_t0_{job}" for job in range(25)]
    assert [unit["rsc_fpops_est"] for unit in units] == pytest.approx(jobs.expected_flops)
    assert [unit["rsc_fpops_bound"] for unit in units] == pytest.approx(jobs.bound_flops)
    assert [unit["delay_bound"] for unit in units] == jobs.deadlines.tolist()
    assert [unit["rsc_memory_bound"] for unit in units] == pytest.approx(
        1e8 * (jobs.params[:, 1] + 6)
    )
    fields = (
        "min_quorum",
        "target_nresults",
        "max_error_results",
        "max_total_results",
        "batch",
        "priority",
    )
    assert {tuple(unit[field] for field in fields) for unit in units} == {(2, 2, 2, 8, 7, 2)}


def test_the_projects_template_is_the_base(project, connect):
    (project.directory / "templates/sweep_in").write_text(OWN_TEMPLATE)
    tables = hashed(project.directory / "download", "tables_v2")
    tables.parent.mkdir()
    tables.write_text("constant")
    Path("big").write_text("shared")
    Path("t").write_text("y is {y}")
    umask = os.umask(0o077)
    try:
        jobs = send(
            *connect("@command s {x}\n@input data file big\n@input conf template t", batch=4), 2
        )
    finally:
        os.umask(umask)
    first, second = project.units()
    files, (x, y) = project.inputs(first), jobs.params[0].tolist()
    assert [files[name].read_text() for name in ("tables", "data", "conf")] == [
        "constant",
        "shared",
        f"y is {y}",
    ]
    assert parse_job_file(files["job.xml"].read_text()).params == [str(x), str(y)]
    assert gzip.decompress(Path(f"{files['data']}.gz").read_bytes()) == b"shared"
    assert all(
        files[n].stat().st_mode & files[n].parent.stat().st_mode & 0o004 for n in ("data", "conf")
    )
    assert project.inputs(second)["data"] == files["data"]
    document = project.document(first)
    assert [info.find("no_delete") is not None for info in document.iter("file_info")] == [
        False,
        True,
        False,
        False,
    ]
    assert (document.findtext(".//plan_class"), project.arguments(first)) == (
        "avx",
        ["--own", str(x)],
    )
    assert (first["rsc_disk_bound"], first["max_error_results"], first["batch"]) == (7e6, 9, 4)
    assert first["rsc_fpops_est"] == jobs.expected_flops[0]


def test_with_no_command_the_job_file_carries_the_parameters(project, connect):
    jobs = send(*connect(""), 1)
    assert str(jobs.params[0, 0]) in project.inputs(project.units()[0])["in"].read_text()


@pytest.mark.parametrize("prefix", ["x" * 101, "it's", "a b", "a/b", "$(x)", "-x", "", "nodelete"])
def test_names_that_would_do_harm_are_refused(prefix):
    with pytest.raises(InputError, match="--name-prefix"):
        Names(prefix, "t0")


def test_the_longest_name_leaves_room_for_results_and_files():
    assert len(Names("x" * 100, "0" * 8).of(2**63) + "_99_r2147483647_99") < 190


def test_any_argument_reaches_the_program_as_it_is(project, connect):
    send(*connect("""@command s {x} "a<b c&d" "it's" '"q"' C:\\new é '</command_line>' &lt;"""), 1)
    expected = ["a<b c&d", "it's", '"q"', "C:\\new", "é", "</command_line>", "&lt;"]
    assert project.arguments(project.units()[0])[1:] == expected


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("@command s {x} " + "a" * 4100, "bytes"),
        ("@command s {x} ''", "empty argument"),
        ("@command s" + " {x:.0f}" * 100, "90 arguments"),
        ("@command s {x}\n@memory x - 9", "@memory comes to"),
    ],
)
def test_a_job_that_boinc_cannot_carry_is_set_aside(project, connect, lines, reason):
    spec, fleet = connect(lines)
    jobs = send(spec, fleet, 1)
    outcomes = fleet.collect()
    assert (project.units(), outcomes.states.tolist()) == ([], [State.SET_ASIDE])
    assert reason in outcomes.reasons[0]
    fleet.acknowledge(jobs.ids)
    assert not len(fleet.collect())


def test_deleting_templates_does_not_stop_the_transitioner(project, connect):
    spec, fleet = connect()
    send(spec, fleet, 2)
    (project.directory / "templates/sweep_out").unlink()
    project.transition()
    (copy,) = (project.directory / "templates").glob("*_out")
    copy.unlink()
    fleet.collect()
    assert (project.directory / project.units()[0]["result_template_file"]).exists()


def test_a_partial_bulk_insert_is_completed_without_duplicates(project, connect):
    spec, fleet = connect()
    project.misbehave(die_after=2)
    jobs = Study(spec).ask(35)
    with pytest.raises(FleetError, match=r"made 20 of 35.*insert_batch"):
        fleet.submit(jobs)
    fleet.submit(jobs)
    assert [unit["name"] for unit in project.units()] == [f"sweep_t0_{job}" for job in range(35)]


def test_exit_0_with_no_work_unit_is_an_error(project, connect):
    project.misbehave(make_nothing=True)
    with pytest.raises(FleetError, match="made 0 of 3 work units; exit status 0"):
        send(*connect(), 3)


@pytest.mark.parametrize(
    "setting", ["rsc_fpops_est", "rsc_fpops_bound", "delay_bound", "min_quorum"]
)
def test_values_that_did_not_arrive_stop_the_sending(project, connect, setting):
    project.misbehave(ignore=setting)
    with pytest.raises(InputError, match=f"has {setting} = "):
        send(*connect("@command s {x}\n@quorum 2"), 1)


def test_a_stalled_transitioner_causes_no_flood(project, connect):
    spec, fleet = connect("@command s {x}\n@quorum 2")
    jobs = send(spec, fleet, 5)
    _, restarted = connect()
    restarted.resume(jobs)
    assert fleet.records(0).queue.jobs == restarted.records(0).queue.jobs == 5
    project.transition()
    assert fleet.records(0).queue.jobs == 5


def test_checks_get_a_higher_priority(project, connect):
    spec, fleet = connect(priority=5)
    fleet.submit(replace(Study(spec).ask(3), urgent=np.array([False, True, False])))
    assert [unit["priority"] for unit in project.units()] == [5, 6, 5]


def test_our_files_go_once_no_open_job_needs_them(project, connect):
    def ours():
        found = [
            *project.directory.glob("download/*/kotree*"),
            *project.directory.glob("*/kotree_t*"),
        ]
        return {path.read_text()[-4:] for path in found if path.is_file()} | {len(found)}

    output_template = project.directory / "templates/sweep_out"
    for job, text in enumerate(["old\n", "new\n"]):
        Path("data").write_text(text)
        output_template.write_text(OUTPUT_TEMPLATE + text.upper())
        spec, fleet = connect("@input data file data\n@command sweep {x} {y}")
        fleet.submit(Study(spec).ask(2)[job : job + 1])
    fleet.clean_up(for_good=True)
    assert ours() == {"old\n", "OLD\n", "new\n", "NEW\n", 5}
    project.succeed(project.units()[0], "error=1")
    fleet.clean_up(for_good=False)
    assert ours() == {"new\n", "NEW\n", 3}
    project.succeed(project.units()[1], "error=1")
    fleet.clean_up(for_good=True)
    assert (ours(), output_template.exists()) == ({0}, True)


def test_a_shared_input_is_sticky_and_staged_once_for_all_studies(project, connect):
    Path("data").write_text("shared")
    spec, one = connect("@input data file data\n@command sweep {x} {y}")
    with closing(
        BoincFleet(spec, Project(project.directory), Options(), Names("b", "t1"))
    ) as other:
        for fleet in (one, other):
            send(spec, fleet, 1)
        (staged,) = {project.inputs(unit)["data"] for unit in project.units()}
        assert project.document(project.units()[0]).find("file_info/sticky") is not None
        for fleet, unit, stays in zip((one, other), project.units(), (True, False), strict=True):
            project.succeed(unit, "error=1")
            fleet.clean_up(for_good=True)
            assert staged.exists() == stays


def test_hosts_are_asked_to_report_at_once(project, connect):
    send(*connect(), 1)
    assert (
        b"<report_immediately/>\n</result>"
        in project.first_result(project.units()[0])["xml_doc_in"]
    )


def test_estimates_reach_the_server_at_its_own_scale(project, connect):
    spec, fleet = connect()
    fleet.scale = 30
    jobs = send(spec, fleet, 1)
    assert project.units()[0]["rsc_fpops_bound"] == pytest.approx(30 * jobs.bound_flops[0])
    assert fleet.records(0).queue.flops == pytest.approx(jobs.expected_flops[0])


def test_a_quorum_that_the_scheduler_raised_stops_nothing(project, connect):
    spec, fleet = connect()
    jobs = send(spec, fleet, 1)
    project.sql("UPDATE workunit SET min_quorum = 2")
    connect()[1].submit(jobs)
    assert len(project.units()) == 1


def test_a_check_is_kept_from_its_users_for_a_while_if_anyone_else_is_there(
    project, connect, monkeypatch
):
    project.configure(one_result_per_user_per_wu=1)
    project.sql("UPDATE host SET userid = 1 + id % 3, rpc_time = UNIX_TIMESTAMP()")
    spec, fleet = connect()
    fleet.conditions()
    fleet.avoid({0: {1, 2}, 1: {1, 2, 3}})
    send(spec, fleet, 3)
    barred = "SELECT workunitid, userid FROM result ORDER BY userid"
    assert [tuple(row.values()) for row in project.sql(barred)] == [(1, 1), (1, 2)]
    assert fleet.records(0).queue.jobs == 3
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    fleet.clean_up(for_good=False)
    assert not project.sql(barred)


def test_the_server_learns_no_speeds_from_units_that_a_guess_sized_and_waits_for_them(
    project, connect
):
    spec, fleet = connect()
    jobs = Study(spec).ask(2)
    for job in (0, 1):
        fleet.is_guessing = not job
        fleet.submit(jobs[job : job + 1])
    project.transition()
    project.sql("UPDATE result SET server_state = 4, sent_time = 10, report_deadline = 70")
    fleet.patience = 1000
    fleet.records(0)
    found = project.sql("SELECT runtime_outlier, report_deadline FROM result")
    assert [tuple(row.values()) for row in found] == [(1, 1010), (0, 70)]


def test_units_that_wait_only_for_a_second_user_are_told_apart(project, connect):
    spec, fleet = connect("@command s {x}\n@quorum 2")
    send(spec, fleet, 3)
    project.transition()
    project.update("result", 1, server_state=4, sent_time=1)
    assert (fleet.records(0).queue.jobs, fleet.partly_sent()) == (3, 1)
