"""The notebook's API, and the manual's notebook in a real kernel."""

import math
import os
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from generator import Study
from kotree_notebook import open_study, optimize
from specs import InputError, KotreeError, parse_spec
from tests.support.command import kotree_json

ROOT = Path(__file__).parents[2]


def quietly(*arguments, **options):
    return optimize(*arguments, progress=False, **options)


def test_choices_are_the_objects_that_were_listed():
    listed = {
        "wave": [math.sin, math.cos],
        "size": [None, 2, "3", (8, 8)],
        "say": ['it\'s "x"', ""],
    }

    def height(x, wave, size, say):
        return wave(x) + (size is None) + (say != "")

    study = quietly(height, {"x": (0.5, 3.0), **listed}, jobs=50, maximize=True)
    expected = {"x": pytest.approx(math.pi / 2, abs=0.1), "wave": math.sin, "size": None}
    assert study.best().params == expected | {"say": listed["say"][0]}
    results = study.results()
    assert set(results["size"]) == set(listed["size"])
    settings = results[["x", *listed]].to_dict("records")
    assert results["value"].tolist() == [height(**setting) for setting in settings]


def test_a_spec_brings_conditions_cases_and_a_front():
    Path("cases.csv").write_text("name,weight\na,1\nb,2.5\n")
    calls = []

    def measure(n, fast, weight, seed, **others):
        calls.append((n, fast, weight, seed, others))
        return {"cost": n * weight, "error": weight / n, "unused": "text"}

    study = quietly(
        measure,
        """@cases cases.csv
        @parameter n choice [1 2 4]
        @parameter fast flag "--fast"
        @parameter depth integer [1 3] if fast
        @metric cost
        @metric error
        @goal cost
        @goal error""",
        jobs=30,
    )
    assert {(type(n), type(fast), weight) for n, fast, weight, *_ in calls} == {
        *((int, bool, 1), (int, bool, 2.5))
    }
    assert all(("depth" in others) == fast for _, fast, _, _, others in calls)
    assert [call[3] for call in calls] == study.results()["seed"].tolist()
    assert {point.params["n"] for point in study.front()} == {1, 2, 4}


def test_an_interrupted_search_is_resumed_and_the_commands_see_it(db, capsys):
    calls = []

    def loss(x):
        calls.append(x)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return (x - 3) ** 2

    assert repr(quietly(loss, {"x": (0.0, 10.0)}, jobs=30, db=db)).endswith("with 11 results>")
    optimize(loss, {"x": (0.0, 10.0)}, jobs=30, db=db)
    assert "30/30" in capsys.readouterr().err
    assert (len(calls), calls[11]) == (31, calls[12])
    assert kotree_json("best", "--db", db)["params"] == open_study(db).best().params
    assert open_study(db).model().predict({"x": 5}).mean[0, 0] == pytest.approx(4, abs=0.5)


def test_workers_are_processes_and_a_crash_is_one_jobs_failure():
    def fragile(n):
        return os._exit(1) if n == 2 else 1 / 0 if n == 3 else os.getpid()

    results = quietly(fragile, {"n": (1, 5)}, jobs=5, workers=2).results().set_index("n")
    assert results["reason"][[2, 3]].tolist() == [
        *("its process died, perhaps for lack of memory", "ZeroDivisionError: division by zero")
    ]
    assert results["value"].count() == 3
    assert os.getpid() not in set(results["value"])


@pytest.mark.parametrize(
    ("function", "spec", "error", "message"),
    [
        (lambda y: y, {"x": (0, 1)}, InputError, "must take x by name"),
        (lambda x: None, {"x": (0, 1)}, InputError, "must return a number for value, not None"),
        (lambda x: [1, 2], {"x": (0, 1)}, InputError, "must return a number"),
        (lambda x: x.size, {"x": (0.0, 1.0)}, KotreeError, "(?s)every call failed.*AttributeError"),
        (lambda x: x, {"x": (0, 1, 2)}, InputError, "x needs .low, high."),
        (lambda x: x, {"x y": (0, 1)}, InputError, "cannot be the name"),
        (lambda x: x, "absent.kotree", InputError, "absent.kotree"),
    ],
)
def test_a_mistake_is_explained(function, spec, error, message):
    with pytest.raises(error, match=message):
        quietly(function, spec, jobs=3)


def test_a_stored_study_is_asked_and_told_by_name():
    study = open_study("kotree.db", {"x": (0.0, 1.0), "kind": [None, 2]})
    jobs = study.ask(4)
    assert {job["kind"] for job in jobs} == {None, 2}
    with pytest.raises(InputError, match="no value for value"):
        study.tell([{"job": 0, "value": 1}, {"job": 1, "loss": 1}])
    study.tell(pd.DataFrame(jobs[:3]).assign(value=[1.25, np.nan, 1250]))
    results = study.results()
    assert results["state"].tolist() == ["succeeded", "failed", "succeeded", "open"]
    assert results["value"].dropna().tolist() == [1.25, 1250]


def test_a_study_in_memory_takes_and_gives_values_by_name():
    study = Study(parse_spec("@parameter n choice [4 8]\n@metric a\n@metric b\n@goal a + 2*b"))
    study.observe([{"n": 8}], [{"b": 1, "a": 10}])
    assert (study.best().params, study.best().goal) == ({"n": "8"}, 12)
    jobs = study.ask(1)
    assert study.settings(jobs) == [{"n": 4}]
    with pytest.raises(InputError, match="no value for b"):
        study.tell(jobs.ids, {"a": 1})


def test_the_manuals_notebook_runs_and_its_report_draws_inline(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("HOME", os.getcwd())
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    NotebookClient(notebook, kernel_name="python3").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "40/40" in "".join(output.get("text", "") for output in outputs)
    assert open_study("digits.db").best().goal > 0.96
    table, report = (o.data["text/html"] for o in outputs if "text/html" in o.get("data", ()))
    assert "<th>gamma</th>" in table
    page = request.getfixturevalue("browser").new_page()
    page.set_content(report)
    page.frame_locator("iframe").locator("figure svg, figure canvas").first.wait_for()
    page.close()
