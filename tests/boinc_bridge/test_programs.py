"""`@stdin`, `@score` and sizes."""

from pathlib import Path

import numpy as np
import pytest

from generator import State
from generator.engine import StudyEngine
from tests.support.boinc import OUTPUT_TEMPLATE
from tests.support.command import kotree
from tests.support.studies import BOWL

SCORED = "@command sweep {x} {y}\n@score sh s.sh out {x}"


@pytest.fixture
def send(project, connect):
    def send(extra, count=1):
        spec, fleet = connect(extra, lambda ids: jobs[np.isin(jobs.ids, ids)])
        jobs = StudyEngine(spec).assign([[1.5, y] for y in range(count)])
        fleet.submit(jobs)
        return fleet, project.units()

    return send


@pytest.fixture
def eager(monkeypatch):
    """Units that could not be read are tried again at every tick."""
    monkeypatch.setattr("boinc_bridge.fleet._REREAD_SECONDS", 0)


def tick(fleet):
    outcomes = fleet.collect()
    fleet.acknowledge(outcomes.ids)
    return dict(zip(outcomes.ids.tolist(), map(State, outcomes.states), strict=True))


def test_standard_input_is_sent_as_a_file(project, send):
    Path("given").write_text("x = {x}\n")
    _, (unit,) = send("@command sweep\n@stdin given")
    assert {name: p.read_text() for name, p in project.inputs(unit).items()} == {
        "stdin": "x = 1.5\n"
    }
    assert project.document(unit).find(".//copy_file") is not None


def test_a_size_is_that_of_the_uploaded_file(project, send):
    fleet, (unit,) = send("@metric bytes from out size")
    project.succeed(unit, b"\xff" * 1234, stderr="error=1")
    assert fleet.collect().metrics.tolist() == [[1, 1234]]


def test_a_score_sees_the_outputs_the_inputs_and_the_jobs_values(project, send):
    Path("s.sh").write_text("echo error=$(cut -c7- $1)$(tr -dc 0-9 < stderr)$(cat data)$2")
    Path("given").write_text("6")
    fleet, (unit,) = send(f"{SCORED}\n@input data file given")
    project.succeed(unit, "error=4", stderr="5")
    outcomes = fleet.collect()
    assert (outcomes.metrics.tolist(), outcomes.cpu_time[0]) == ([[4561.5]], 10)


def test_a_program_gets_the_job_file_if_only_the_score_names_parameters(project, send):
    _, (unit,) = send("@command sweep\n@score echo {x}")
    assert list(project.inputs(unit)) == ["in"]


def test_a_result_stays_with_boinc_until_a_broken_score_is_mended(project, send, eager):
    Path("s.sh").write_text("cta $1")
    fleet, (unit,) = send(SCORED)
    project.succeed(unit, "error=4")
    assert [tick(fleet) for _ in range(3)] == [{0: State.SET_ASIDE}] * 3
    Path("s.sh").write_text("cat $1")
    assert [tick(fleet), tick(fleet)] == [{0: State.SUCCEEDED}, {}]


def test_a_result_that_a_working_score_cannot_read_is_archived_and_let_go(project, send, eager):
    Path("s.sh").write_text("grep error $1")
    fleet, (bad, good) = send(SCORED, 2)
    project.succeed(bad, "$(touch gone)")
    project.succeed(good, "error=4")
    assert [tick(fleet) for _ in range(3)] == [
        {0: State.SET_ASIDE, 1: State.SUCCEEDED},
        {0: State.SET_ASIDE},
        {},
    ]
    assert len(list(project.directory.glob("kotree_archive/*/0/*.out"))) == 2


def test_slow_scores_are_spread_over_ticks_and_a_failed_one_goes_last(
    project, send, eager, monkeypatch
):
    monkeypatch.setattr("boinc_bridge.collection._SCORING_SECONDS", 0)
    Path("s.sh").write_text("grep error $1")
    fleet, (bad, good) = send(SCORED, 2)
    project.succeed(bad, "nothing")
    project.succeed(good, "error=4")
    assert [tick(fleet), tick(fleet)] == [{0: State.SET_ASIDE}, {1: State.SUCCEEDED}]


@pytest.mark.parametrize(
    ("name", "state"), [("s.sh", State.SUCCEEDED), ("../elsewhere", State.SET_ASIDE)]
)
def test_an_output_neither_replaces_the_script_nor_leaves_the_folder(project, send, name, state):
    template = OUTPUT_TEMPLATE.replace(">out<", f">{name}<")
    (project.directory / "templates/sweep_out").write_text(template)
    Path("s.sh").write_text("echo error=1")
    fleet, (unit,) = send(SCORED)
    project.succeed(unit, "exit 1")
    assert tick(fleet) == {0: state}


def test_the_daemon_scores_jobs_of_an_earlier_start(project):
    Path("s.sh").write_text("echo error=$2")
    Path("s.kotree").write_text(BOWL + SCORED)
    daemon = ["daemon", "s.kotree", "--project", project.directory, "--once", "--jobs", 1]
    assert kotree(*daemon).code == 0
    project.succeed(project.units()[0], "")
    assert kotree(*daemon, "--no-confirm").code == 0
    header, row = (line.split(",") for line in kotree("export").out.splitlines())
    assert row[header.index("error")] == row[header.index("x")]
