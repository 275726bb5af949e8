"""Bundles from jobs to outcomes, through the real runner."""

import io
import shutil
import subprocess
import tarfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boinc_bridge import runner
from boinc_bridge.options import Names, jobs_in
from generator import FleetError, State, Study
from generator.bundles import Bundling, work_units
from generator.programs.outputs import UnreadableError
from specs import InputError
from tests.support.runner import fill_slot, run_unit, script, use_runner
from tests.support.studies import bowl_spec

SHELLS = [
    shell for shell in (["dash"], ["bash", "--posix"], ["busybox", "sh"]) if shutil.which(shell[0])
]


@pytest.fixture
def sent(project, connect):
    """Sends jobs whose x counts up from 0, in bundles of `size`."""
    use_runner(project)

    def send(extra="@command p {x}", count=4, size=4, **options):
        made = []
        spec, fleet = connect(extra, find_jobs=lambda ids: made[0][ids], **options)
        jobs = Study(spec).ask(count)
        jobs.params[:, 0] = np.arange(count)
        made.append(jobs)
        fleet.bundling = Bundling(size)
        fleet.submit(jobs)
        return fleet, jobs

    return send


@pytest.mark.parametrize("shell", SHELLS, ids=lambda shell: shell[0])
def test_one_crash_neither_loses_nor_blames_the_others(project, sent, shell):
    fleet, jobs = sent("@command p {x:.0f}\n@success exit 0 10")
    program = script(
        'case $1 in 1) echo "fatal: no luck" >&2; kill -SEGV $$ ;; 2) exit 3 ;; esac\n'
        'echo "error=$1.5"; exit 10'
    )
    (unit,) = project.units()
    run_unit(project, unit, program, shell=shell)
    outcomes = fleet.collect()
    assert outcomes.states.tolist() == [
        State.SUCCEEDED,
        State.FAILED,
        State.FAILED,
        State.SUCCEEDED,
    ]
    assert outcomes.metrics[[0, 3], 0].tolist() == [0.5, 3.5]
    assert outcomes.reasons[1] == "exit status 139 (killed: Segmentation fault): 'fatal: no luck'"
    assert (outcomes.reasons[2], (outcomes.elapsed > 0).all()) == ("exit status 3", True)
    fleet.acknowledge(jobs.ids[:3])
    assert project.units()[0]["assimilate_state"] == 1
    fleet.acknowledge(jobs.ids)
    assert project.units()[0]["assimilate_state"] == 2


@pytest.mark.parametrize("shell", SHELLS, ids=lambda shell: shell[0])
def test_a_job_gets_its_words_and_files_as_it_would_locally(project, sent, shell):
    Path("shared").write_text("big\n")
    Path("conf").write_text("x is {x:.0f}\n")
    fleet, _ = sent(
        """@command p "a b" '' '$(touch hacked)' * C:\\new é@ "it's" --gpu={slot}
        @input deep/data file shared\n@input conf template conf\n@stdin conf
        @metric bytes from "made file" size""",
        count=2,
    )
    seen = Path("seen").absolute()
    program = script(
        f'{{ printf "[%s]" "$@"; cat deep/data conf -; echo $OMP_NUM_THREADS; }} >>{seen}\n'
        'echo changed >deep/data; echo error=1 >out; printf 12345 >"made file"'
    )
    run_unit(project, project.units()[0], program, "4", "1", shell=shell)
    words = "[a b][][$(touch hacked)][*][C:\\new][é@][it's][--gpu=1]"
    assert seen.read_text() == "".join(f"{words}big\nx is {x}\nx is {x}\n4\n" for x in (0, 1))
    assert fleet.collect().metrics.tolist() == [[1, 5], [1, 5]]


def test_a_job_that_hangs_is_stopped_with_its_children_and_the_rest_go_on(project, sent):
    fleet, _ = sent("@command p {x:.0f}\n@time_limit 0.5", count=2)
    pid = Path("pid").absolute()
    program = script(f"[ $1 = 1 ] || {{ sleep 100 & echo $! >{pid}; wait; }}; echo error=2")
    run_unit(project, project.units()[0], program, flops_estimate=4e9)
    outcomes = fleet.collect()
    assert outcomes.reasons.tolist() == ["stopped at its time limit", ""]
    assert (outcomes.at_least_flops[0], outcomes.stops.tolist()) == (0.5 * 4e9, [1, 0])
    child = subprocess.run(
        ["ps", "-o", "stat=", "-p", pid.read_text().strip()], capture_output=True
    )
    assert child.stdout.strip()[:1] in (b"", b"Z")


@pytest.mark.parametrize(
    ("text", "state", "reason"),
    [
        ("echo bad option >&2; exit 2", State.FAILED, "exit status 2: 'bad option'"),
        ("echo cannot load libz >&2; exit 127", State.ABANDONED, "exit status 127: 'cannot load"),
    ],
)
def test_a_host_on_which_nothing_works_fails_the_unit(project, sent, text, state, reason):
    fleet, _ = sent()
    run_unit(project, project.units()[0], script(text))
    outcomes = fleet.collect()
    assert (set(outcomes.states), outcomes.reasons[3].startswith(reason)) == ({state}, True)


@pytest.mark.parametrize("status", [196, 197, 198, 195])
def test_a_bundle_that_fails_as_a_whole_blames_none_of_its_jobs(project, sent, status):
    fleet, _ = sent()
    project.fail(project.units()[0], exit_status=status)
    assert fleet.collect().states.tolist() == [State.ABANDONED] * 4


def test_an_output_that_is_too_large_costs_only_its_own_job(project, sent):
    fleet, _ = sent("@command p {x:.0f}", count=2)
    run_unit(
        project, project.units()[0], script("[ $1 = 1 ] || yes | head -c 11000000; echo error=1")
    )
    outcomes = fleet.collect()
    assert outcomes.states.tolist() == [State.SET_ASIDE, State.SUCCEEDED]
    assert "<max_nbytes>" in outcomes.reasons[0]


def test_score_sees_each_jobs_own_folder(project, sent):
    Path("shared").write_text("5\n")
    script('echo "error=$(cat sub/made data stdout | tr -d "\\n")"', "judge")
    fleet, _ = sent("@command p {x:.0f}\n@input data file shared\n@score ./judge", count=2)
    run_unit(project, project.units()[0], script("mkdir sub; echo 1$1 >sub/made; echo 7"))
    assert fleet.collect().metrics.tolist() == [[1057], [1157]]


def test_a_task_that_starts_again_keeps_the_jobs_that_it_had_done(project, sent, tmp_path):
    sent("@command p {x:.0f}", count=3)
    (slot := tmp_path / "slot").mkdir()
    fill_slot(project, project.units()[0], slot)
    ran = tmp_path / "ran"
    program = script(
        f"echo $1 >>{ran}; [ ! -e half ] || exit 9; : >half; [ $1 != 0 ] || sleep 1.3\n"
        f'[ "$(cat {ran} | tr -d "\\n")" != 01 ] || kill -KILL $PPID; echo error=$1'
    )
    for _ in range(2):
        subprocess.run(["sh", runner.SCRIPT, program], cwd=slot, check=False)
    runs = runner.unpack(slot / runner.OUTPUT, 100)
    assert ran.read_text().split() == ["0", "1", "1", "2"]
    assert [run.files["stdout"] for run in runs.values()] == [b"error=%d\n" % x for x in range(3)]


@pytest.mark.parametrize(
    "line", ["job 1;touch x", "limit $(touch x)", "copy ../x y", "copy a ../../x", "eval touch x"]
)
def test_the_runner_takes_nothing_in_its_input_for_code(tmp_path, line):
    listing = f"jobs 1\nspeed 1\njob 1\n{line}\n".encode()
    with tarfile.open(tmp_path / runner.INPUT, "w:gz") as archive:
        entry = tarfile.TarInfo("list")
        entry.size, entry.mtime = len(listing), time.time() - 10
        archive.addfile(entry, io.BytesIO(listing))
    ended = subprocess.run(["sh", runner.SCRIPT, "p"], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, "kotree: " in ended.stderr, list(tmp_path.rglob("x"))) == (
        1,
        True,
        [],
    )


def test_a_damaged_upload_is_set_aside(project, sent):
    fleet, _ = sent()
    project.succeed(project.units()[0], b"\x1f\x8b nonsense")
    outcomes = fleet.collect()
    assert set(outcomes.reasons) == {"kotree_results is damaged or cut off"}
    with pytest.raises(UnreadableError):
        runner.unpack(next(project.directory.glob("upload/*/*")), 1)


def test_bundles_are_found_again_after_a_crash_and_never_made_twice(project, sent, connect):
    project.misbehave(die_after=1)
    with pytest.raises(FleetError, match="made 10 of 12"):
        sent(count=24, size=2)
    project.misbehave()
    spec, fleet = connect("@command p {x}")
    fleet.bundling, jobs = Bundling(3), Study(spec).ask(24)
    fleet.submit(jobs)
    assert [job for unit in project.units() for job in jobs_in(unit["name"])] == list(range(24))
    _, restarted = connect("@command p {x}")
    restarted.resume(jobs[5:])
    assert (len(restarted.collect()), restarted.first_unused_job()) == (0, 24)
    restarted.withdraw(jobs.ids[19:])
    assert [list(jobs_in(u["name"])) for u in project.units("error_mask")] == [[20, 21, 22], [23]]


def test_credit_is_for_each_job_and_keywords_are_passed_on(project, sent):
    sent(count=5, credit=2.5, keywords=(1, 23))
    assert [(u["canonical_credit"], u["keywords"]) for u in project.units()] == [
        (10, "1 23"),
        (2.5, "1 23"),
    ]


def test_jobs_on_many_cases_bring_no_more_files_than_create_work_takes(project, connect):
    use_runner(project)
    for case in range(200):
        Path(f"{case}.cnf").write_text(str(case))
    Path("cases.csv").write_text("file\n" + "".join(f"{case}.cnf\n" for case in range(200)))
    spec, fleet = connect("@cases cases.csv\n@input cnf file {file}\n@command p {x}")
    fleet.bundling = Bundling(fleet.largest_bundle)
    fleet.submit(Study(spec).ask(fleet.largest_bundle))
    (unit,) = project.units()
    assert (len(project.inputs(unit)), b"sticky" in unit["xml_doc"]) == (81, False)


def test_a_repeat_or_a_check_never_shares_a_unit_with_its_job():
    jobs = Study(bowl_spec()).ask(8)
    jobs.params[2] = jobs.params[0]
    assert work_units(jobs, Bundling(100), alone={5}).counts.tolist() == [2, 3, 1, 2]


def test_units_are_filled_by_their_jobs_lengths():
    jobs = replace(Study(bowl_spec()).ask(6), expected_flops=np.array([1.0, 1, 8, 30, 4, 5]))
    units = work_units(jobs, Bundling(100, flops=10, overhead_flops=2))
    assert (units.counts.tolist(), units.expected_flops.tolist()) == ([3, 1, 2], [12, 32, 11])


def test_names_give_their_jobs():
    names = Names("a-1_b2", "t0")
    for jobs in (range(7, 8), range(1000), range(10**12, 10**12 + 2)):
        assert jobs_in(names.of_jobs(jobs)) == jobs


def test_bundles_need_the_runner(connect):
    with pytest.raises(InputError, match="@bundle needs an app that `kotree setup` made"):
        connect("@command p {x}\n@bundle 10")
