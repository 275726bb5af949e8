"""What each release promised its users, which every later version must keep.

Each folder here was written by record.py from the release that it is named for. The pinned files
never change: if a test fails, mend the source. Additions pass. Removals, renames, reorderings and
changed defaults fail. Only the public surface is used, so the code behind it is free to move.
"""

import csv
import gzip
import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

import kotree_cli
from generator import Outcomes, State
from tests.released import surface
from tests.support.command import kotree, kotree_json, started
from tests.support.servers import wait_until

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/signatures.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def read(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def each_pin(file):
    pins = [
        pytest.param(release, name, pin, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, pin in read(release / file).items()
    ]
    return pytest.mark.parametrize(("release", "name", "pin"), pins)


def differences(found, pinned, tolerance=1e-9, path=""):
    """Where `found` lacks or contradicts something of `pinned`. It may have more keys."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        pairs = [(key, found.get(key, "<missing>"), value) for key, value in pinned.items()]
    elif isinstance(pinned, list) and isinstance(found, list) and len(found) == len(pinned):
        pairs = zip(range(len(found)), found, pinned, strict=True)
    else:
        close = isinstance(pinned, float) and pytest.approx(pinned, rel=tolerance, nan_ok=True)
        same = found == (close if isinstance(pinned, float) else pinned)
        return [] if same else [f"{path} was {pinned!r}, and is {found!r}"]
    return [d for key, new, old in pairs for d in differences(new, old, tolerance, f"{path}/{key}")]


def narrowings(new, old):
    """How an argument or a flag has come to refuse, or to mean, something else."""
    kept = {key: old[key] for key in ("gives", "default") if key in old}
    if old["required"]:
        kept.pop("default", None)
    kept |= {key: old[key] for key in ("variable", "repeats") if old[key]}
    kept |= {} if old["required"] else {"required": False}
    yield from differences(new, kept)
    if None not in (new["least"], old["least"]) and new["least"] > old["least"]:
        yield f"it must be at least {new['least']}"
    if None not in (new["most"], old["most"]) and new["most"] < old["most"]:
        yield f"it must be at most {new['most']}"
    if new.get("choices") and (lost := set(old["choices"] or ()) - set(new["choices"])):
        yield f"it no longer takes {lost}"


@each_pin("commands.json.gz")
def test_a_command_takes_what_it_took(release, name, pin):
    found = surface.describe_command(name)
    new, old = (dict(enumerate(each["arguments"])) | each["options"] for each in (found, pin))
    assert old.keys() - new.keys() == set()
    assert [key for key in new.keys() - old.keys() if new[key]["required"]] == []
    if "lines" in pin:
        # The parser knows every kind's flags, and each kind then says which it needs and refuses.
        assert [line for line in pin["lines"] if not surface.reaches_its_files(line)] == []
    assert [(key, how) for key in old for how in narrowings(new[key], old[key])] == []


def test_the_command_runs_as_a_module():
    """Projects' config.xml files start the daemon that way."""
    command = [sys.executable, "-m", "kotree_cli", "--version"]
    assert re.match(r"kotree \d", subprocess.check_output(command, text=True))


@each_pin("json_keys.json")
def test_json_has_the_keys_that_it_had(release, name, pin, request):
    surface.copy_inputs(release)
    surface.unpack_database(release, "stored")
    project = request.getfixturevalue("project").directory if "{project}" in name else None
    document = surface.document_of(name, project)
    assert set(pin["keys"]) - surface.keys_of(document) == set()
    assert [d for key, old in pin["values"].items() for d in differences(document[key], old)] == []


def broken_calls(new, old):
    """How a call that suited the `old` parameters could fail, or mean something else."""
    places = {parameter["name"]: place for place, parameter in enumerate(new)}
    for place, was in enumerate(old):
        name = was["name"]
        if name not in places:
            yield f"{name} is gone"
            continue
        now = new[places.pop(name)]
        if now["kind"] not in (was["kind"], "positional_or_keyword"):
            yield f"{name} has become {now['kind']}"
        if was["kind"] != "keyword_only" and new.index(now) != place:
            yield f"{name} has moved"
        if "default" in was and now.get("default", "<none>") != was["default"]:
            yield f"{name} has lost its default of {was['default']!r}"
    yield from (f"{name} is needed" for name, at in places.items() if "default" not in new[at])


@each_release
def test_python_names_keep_their_signatures(release):
    surface.copy_inputs(release)
    objects, broken = surface.instances(), []
    for name, old in read(release / "signatures.json").items():
        new = surface.describe_object(surface.look_up(name, objects))
        kept = {key: old[key] for key in ("kind", "values", "fields") if key in old}
        new["fields"] = new.get("fields", [])[: len(old.get("fields", []))]
        found = differences(new, kept)
        found += [f"it is no {b}" for b in old.get("bases", []) if b not in new.get("bases", [])]
        if "parameters" in old:
            found += broken_calls(new.get("parameters", []), old["parameters"])
        broken += [f"{name}: {how}" for how in found]
    assert broken == []


def test_outcomes_take_the_keywords_and_the_indexes_that_no_signature_shows():
    numbers = ("cpu_time", "elapsed", "hosts", "users", "host_speeds", "at_least_flops")
    given = {name: [place, place + 10] for place, name in enumerate(numbers)}
    given |= {"metrics": [[0.5], [1.5]], "reasons": ["a", "b"]}
    outcomes = Outcomes.of([7, 8], State.FAILED, 1, **given)
    joined = Outcomes.join([outcomes[:1], outcomes[np.array([False, True])]])
    assert (len(joined), {name: getattr(joined, name).tolist() for name in given}) == (2, given)


@each_pin("examples.json")
def test_an_example_of_the_manual_still_runs(release, name, pin):
    assert surface.output_of(pin["program"]) == pin["prints"]


@each_pin("models.json")
def test_a_model_file_gives_what_it_gave(release, name, pin):
    surface.copy_inputs(release)
    found = surface.answers_of(name, pin["line"], pin["rows"])
    # Networks compute in single precision, whose rounding depends on the processor. In a series
    # they only add a small correction, which a looser tolerance would hide.
    tolerance = 1e-4 if name.startswith("wait") else 1e-6
    assert differences(found, pin["answers"], tolerance) == []


def restore_database(release, name, db):
    """On PostgreSQL, the SQLite file's rows go into the tables that the release made there."""
    surface.unpack_database(release, name)
    if db.startswith("sqlite"):
        return
    urls = "sqlite:///kotree.db", db.replace("postgresql", "postgresql+psycopg", 1)
    source, target = (sa.create_engine(url, poolclass=sa.NullPool) for url in urls)
    with source.connect() as old, target.begin() as new:
        new.exec_driver_sql((release / "postgres.sql").read_text())
        (tables := sa.MetaData()).reflect(old)
        for table in tables.sorted_tables:
            for column in table.columns:
                if isinstance(column.type, sa.JSON):
                    column.type = sa.JSON(none_as_null=True)
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)
        new.exec_driver_sql("SELECT setval('studies_id_seq', max(id)) FROM studies")


@each_pin("stored.json.gz")
def test_a_stored_study_gives_what_it_gave(release, name, pin, db):
    """With no other file at hand, since the database holds the cases and the models."""
    restore_database(release, "stored", db)
    study = ("--db", db, "--study", name)
    found = {command: kotree_json(command, *study) for command in pin["exact"]}
    assert differences(found, pin["exact"]) == []
    header = kotree("export", *study).out.partition("\n")[0].split(",")
    columns = pin["csv_header"].split(",")
    assert [column for column in header if column in columns] == columns

    # Estimates may improve, so they need only be near.
    best = kotree_json("best", *study)
    record = {key: pin["best"][key] for key in ("observed_params", "observed_goal")}
    if "case" in columns:
        # That release gave a figure for the average case, which no job had.
        rows = csv.DictReader(kotree("export", *study).out.splitlines())
        x = record["observed_params"]["x"]
        error = min(float(row["error"]) for row in rows if float(row["x"]) == x)
        setting = (f"{name}={value}" for name, value in record["observed_params"].items())
        joules = kotree_json("predict", *setting, *study)["forecasts"]["joules"]
        record["observed_goal"] = error + 0.001 * joules
    assert differences(best, record) == []
    assert best["goal"] == pytest.approx(pin["best"]["goal"], rel=0.1)
    predicted = kotree_json("predict", *pin["point"].split(), *study)
    assert predicted["mean"] == pytest.approx(pin["predict"]["mean"], rel=0.1)
    assert predicted["expected_flops"] == pytest.approx(pin["predict"]["expected_flops"], rel=0.25)

    # No replay of the outcomes could bring back past estimates, or the readings.
    page = surface.report_of(*study)
    for figure, series in pin["figures"].items():
        drawn = np.array(re.findall(surface.NUMBER, surface.chart_of(page, figure)), dtype=float)
        for label, pinned in series.items():
            heights = pinned
            if label == "best single result" and "case" in columns:
                heights = [best["observed_goal"]]  # the pinned ones are the average case's too
            assert [y for y in heights if not np.isclose(drawn, y, rtol=1e-4).any()] == [], label


@each_release
def test_the_dashboard_keeps_its_addresses(release):
    surface.unpack_database(release, "stored")
    # By address, the status, and whether the answer is a whole page.
    routes = {
        "/": (200, True),
        "/?content=": (200, False),
        "/study?name=capped": (200, True),
        "/study?name=capped&content=": (200, False),
        "/study?name=capped-not": (404, False),
    }
    with started("serve", "--port", 0):
        port = wait_until(lambda: re.search(r"127\.0\.0\.1:(\d+)/", Path("log").read_text()))[1]
        for address, expected in routes.items():
            with closing(HTTPConnection("127.0.0.1", int(port))) as connection:
                connection.request("GET", address)
                response = connection.getresponse()
                text = response.read().decode()
            assert (response.status, "</html>" in text) == expected, address
            assert "capped" in text


def finished_jobs(pin, db):
    """All the study's jobs, after checking that it ended with none lost, changed or mixed up."""
    jobs, before = kotree_json("export", "--db", db), pin["export"]
    assert [job["job"] for job in jobs] == list(range(len(jobs)))
    assert sum(job["purpose"] == "search" for job in jobs) <= pin["jobs"] <= len(jobs)
    settings = ("job", "x", "y", "name", "seed")
    kept = [{key: j[key] for key in settings} if j["state"] == "open" else j for j in before]
    assert differences(jobs[: len(before)], kept) == []
    assert {job["state"] for job in jobs if job["purpose"] == "search"} == {"succeeded"}
    for job in jobs[: len(before)]:
        expected = surface.error_at(job["x"], job["y"], float(job["offset"]))
        assert job["error"] == pytest.approx(expected)
    return jobs


@each_release
def test_an_interrupted_run_goes_on_to_its_end(release, db):
    pin = read(release / "run.json.gz")
    surface.copy_inputs(release)
    restore_database(release, "run", db)
    assert kotree_json(*pin["line"].split(), "--db", db)["open"] == 0
    done = {job["job"] for job in pin["export"] if job["state"] != "open"}
    owed = [str(job["seed"]) for job in finished_jobs(pin, db) if job["job"] not in done]
    assert Counter(Path("seeds").read_text().split()) == Counter(owed)


@each_release
def test_a_daemon_collects_the_work_units_that_the_release_made(release, project):
    pin = read(release / "daemon.json.gz")
    surface.copy_inputs(release)
    surface.unpack_database(release, "daemon")
    for table, rows in pin["tables"].items():
        project.insert(table, rows)
    for name, text in pin["files"].items():
        (project.directory / name).parent.mkdir(exist_ok=True)
        (project.directory / name).write_text(text)

    def has_ended():
        # The hosts wait until the daemon has taken up the jobs that are out.
        if len(project.units()) >= len(pin["export"]):
            project.transition()
            surface.run_on_hosts(project, project.units("assimilate_state = 0"))
        return process.poll() is not None

    with started(
        *pin["line"].split(), "--project", project.directory, "--interval", 0.1
    ) as process:
        wait_until(has_ended)
    assert process.returncode == 0, Path("log").read_text()
    jobs, units = finished_jobs(pin, "kotree.db"), project.units()
    made = [unit["name"] for unit in pin["tables"]["workunit"]]
    assert [unit["name"] for unit in units[: len(made)]] == made
    sent = Counter(tuple(map(float, project.arguments(unit)[-2:])) for unit in units)
    assert sent == Counter((job["x"], job["y"]) for job in jobs)
    assert {unit["assimilate_state"] for unit in units} == {2}


@each_pin("verdicts.json")
def test_an_installed_validator_gives_its_verdict(release, name, pin, tmp_path):
    text = (release / pin["script"]).read_text()
    paths = {"@PYTHON@": sys.executable, "@INSTALL@": Path(kotree_cli.__file__).parents[1]}
    for mark, path in paths.items():
        text = text.replace(mark, shlex.quote(str(path)))
    Path("script").write_text(text.replace("@PROJECT@", str(tmp_path)))
    Path("upload").mkdir()
    files = [tmp_path / "upload" / f"result_{n}" for n in range(len(pin["files"]))]
    for file, content in zip(files, pin["files"], strict=True):
        if content is not None:
            file.write_text(content, encoding=pin["encoding"])
    finished = subprocess.run(["sh", "script", *files], capture_output=True, text=True)
    assert finished.returncode == pin["status"], finished.stderr
    assert "Traceback" not in finished.stderr
