"""Pins the checkout as a release: `python -m tests.released.record NAME`.

It writes the new folder tests/released/NAME, in a few minutes. It needs MariaDB, PostgreSQL and
the `forecast` extra. All the data is made up. Add new features to the lists here before running it.
"""

import gzip
import inspect
import itertools
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from assessment.forecast import load_model
from tests.released import surface
from tests.support.boinc import FakeProject
from tests.support.command import kotree, kotree_json, started
from tests.support.servers import MariaDb, Postgres, find_program, wait_until

CHECKOUT = Path(__file__).parents[2]

TEXTS = {
    "stored.kotree": """@application sweep
@cases cases.csv
@parameter x real [-5 5]
    $time = 2000 + 100*$x; $error = 20 + ($x - 1)**2 + $offset; $fail = greatest(0, $x - 4);
@parameter cores integer [1 8] log
@parameter app choice [fft sort]
@let size = 2
@forecast joules energy.model
@command sweep {x} {cores} {app} {name}
@metric error from out after "Error:" within 1%
@goal exp(error) + 0.001*joules
@model
    $error = normal(0, 0.5);
""",
    "plain.kotree": """@application sweep
@parameter x real [0 1]
    $time = 3600*(1 + $x); $error = 1 + ($x - 0.3)**2;
@command sh -c "echo error={x}"
@metric error
@goal error
""",
    "run.kotree": """@application sweep
@cases cases.csv
@parameter x real [-5 5]
@parameter y real [-5 5]
@command sh program.sh {seed} {x} {y} {offset}
@metric error from stdout after "Error:"
@goal error
""",
    "program.sh": """here=$(dirname "$0")
echo "$1" >> "$here/seeds"
while [ -e "$here/hold" ] && [ "$(wc -l < "$here/seeds")" -gt 12 ]; do sleep 0.1; done
awk -v x="$2" -v y="$3" -v c="$4" 'BEGIN { printf "Error: %.12g", (x - 1)^2 + (y + 2)^2 + c }'
""",
    "daemon.kotree": """@application sweep
@cases cases.csv
@parameter x real [-5 5]
@parameter y real [-5 5]
@input offset template offset.txt
@input table file cases.csv
@command sweep {x} {y}
@metric error from out after "Error:"
@goal error
""",
    "validated.kotree": """@application sweep
@parameter x real [0 1]
@metric energy from out first after "Energy:" within 0.01
@metric sweeps within 5%
@metric memory within any
@metric exact
@goal energy
""",
    "campaign.toml": """hours = 24
host_count = 20
seeds = [1]
references = ["rnd"]

[methods]
rnd = {}
koe = {}

[scenarios]
plain = "plain.kotree"
""",
    "offset.txt": "{offset}\n",
    "cases.csv": "name,offset\nsmall,0\nmiddle,1.5\nlarge,4\n",
    "output.txt": "error=1.5\n",
    "results.csv": "x,error\n0.1,1.04\n0.5,\n",
    "requests.csv": "0,2e13,2e13\n3000,1e13,0\n",
    "jobs.csv": "1,1e13,3500,0,3600\n",
    "timeouts.csv": "2,1e13,0,7200\n",
}

SERIES = "telemetry.csv --features load --window 4 --steps 2 --epochs 2 --method"
# By file, the command that trains it.
MODELS = {
    "power-persistence": f"power {SERIES} persistence",
    "power-linear": f"power {SERIES} linear",
    "power-ridge": f"power {SERIES} ridge --daily",
    "power-lstm": f"power {SERIES} lstm",
    "power-transformer": f"power {SERIES} transformer",
    "power-ensemble": f"power {SERIES} ensemble",
    "power-estimate": "power telemetry.csv --features load --estimate --epochs 2 --method lstm",
    "cpu": "cpu telemetry.csv --target load --unit % --where rack=a --method ridge",
    "energy": "energy energy.csv --target energy_j --before app,size,cores",
    "energy-ratio": "energy energy.csv --target energy_j --features size,cores",
    "energy-log": "energy rough.csv --target steep_j --features size,cores",
    "energy-signed": "energy rough.csv --target signed_j --features app,size,gaps",
    "cores": "cores scaling.csv",
    "cores-answers": "cores answers.csv --target best --all-inputs",
    **{
        f"wait-{method}": f"wait history.swf --epochs 1 --method {method}"
        for method in ("mlp", "bdt", "summaries", "trees", "gat", "ensemble")
    },
}
# With all their trained weights, these would take another 1.6 MB.
THINNED = (
    *("power-lstm", "power-transformer", "power-estimate"),
    *("wait-mlp", "wait-gat", "wait-ensemble"),
)

RIDGE, TREES = "telemetry.csv --method ridge", "history.swf --method summaries --epochs 1"
EMULATE = "emulate plain.kotree --host-count 20 --hours 24"
# Each command line, with the keys whose values show a default and so are pinned too.
JSON_RUNS = {
    "check plain.kotree --output output.txt": "application parameters metrics output",
    "run plain.kotree --jobs 30 --workers 1 --db new.db": "policy",
    "doctor plain.kotree --project {project} --assimilate watch": "",
    "validator validated.kotree --project {project}": "",
    "assess --requests requests.csv --jobs jobs.csv --timeouts timeouts.csv": "requests",
    "characterize weeks.csv --by node": "",
    EMULATE: "hosts hours",
    "campaign campaign.toml --out results --workers 1": "runs",
    "status --study stored": "",
    "status --check": "",
    "hosts --study stored": "",
    "best --study stored": "",
    "predict x=1 cores=4 app=fft --study stored": "",
    "export --study stored": "",
    "import results.csv --spec plain.kotree --db new.db": "succeeded failed skipped",
    "report stored": "",
    f"forecast train power {RIDGE}": "model steps window rows",
    f"forecast evaluate power {RIDGE}": "steps window rows",
    f"forecast evaluate power {RIDGE} --estimate --features load": "steps",
    f"forecast predict power {RIDGE}": "steps window",
    f"forecast train cpu {RIDGE}": "model target",
    f"forecast evaluate cpu {RIDGE}": "target",
    f"forecast predict cpu {RIDGE}": "target",
    "forecast train energy energy.csv --features size --out new.model": "target",
    "forecast evaluate energy energy.csv --features size --studies": "target size",
    "forecast evaluate energy energy.csv --model energy.model": "target",
    "forecast predict energy energy.csv --model energy.model": "target",
    f"forecast train wait {TREES}": "model classes",
    f"forecast evaluate wait {TREES}": "rows",
    "forecast evaluate wait history.swf --model wait-trees.model": "rows",
    "forecast predict wait history.swf --model wait-gat.model": "",
    "forecast train cores few.csv --features size --all-inputs --out new.model": "tolerance",
    "forecast evaluate cores few.csv --features size --all-inputs": "tolerance",
    "forecast evaluate cores scaling.csv --model cores.model": "probes",
    "forecast predict cores scaling.csv --model cores.model": "target",
}

KINDS = ("power", "cpu", "energy", "wait", "cores")
EXCLUDE_OTHERS = {"--model", "--estimate", "--job", "--after", "--speedup"}
FLAG_VALUES = {
    "--model": "absent.model",
    "--out": "out",
    "--predictions": "rows.csv",
    "--report": "page.html",
    "--figures": "figures",
    "--format": "svg --figures figures",
    "--where": "a=b",
    "--request": "cores=1",
    "--test-share": "0.2",
    "--tolerance": "5%",
    "--time-unit": "s",
}

# Users do not make these, and only the members that the manual names are public.
NAMED_MEMBERS = {
    "Spec": "spec:application spec:metric_names spec:space.names spec:space.describe "
    "spec:space.row",
    "Table": "table:columns table:text table:numbers table:times",
    "SpecError": "spec_error:line spec_error:column",
    "JobModel": "job_model:card job_model:levels job_model:predict",
    "SeriesModel": "series_model:card series_model:outlook",
}
INTERNAL = {"generator:Jobs.candidates", "generator:Outcomes.mark", "assessment:Records.times"}

OUTPUT = "Energy: -7.5\nsweeps=100\nmemory=5\nexact=2\nEnergy: 0\n"
# The script, its files' text or else None for a missing file, and the exit status.
VERDICTS = {
    "equal": ("compare", [OUTPUT, OUTPUT], 0),
    "within the absolute tolerance": ("compare", [OUTPUT, OUTPUT.replace("7.5", "7.505")], 0),
    "beyond the absolute tolerance": ("compare", [OUTPUT, OUTPUT.replace("7.5", "7.52")], 1),
    "within the relative tolerance": ("compare", [OUTPUT, OUTPUT.replace("100", "104")], 0),
    "beyond the relative tolerance": ("compare", [OUTPUT, OUTPUT.replace("100", "110")], 1),
    "within any": ("compare", [OUTPUT, OUTPUT.replace("=5", "=900")], 0),
    "with no tolerance": ("compare", [OUTPUT, OUTPUT.replace("=2", "=2.001")], 1),
    "only the first marker counts": ("compare", [OUTPUT, OUTPUT.replace(": 0", ": 9")], 0),
    "not a number": ("compare", [OUTPUT, OUTPUT.replace("100", "nan")], 1),
    "JSON that agrees": ("compare", [OUTPUT, '{"sweeps": 101, "memory": 1, "exact": 2}'], 0),
    "XML that agrees": ("compare", [OUTPUT, "<out> 101, 1, 2 </out>"], 0),
    "XML that differs": ("compare", [OUTPUT, "<out> 101, 1, 3 </out>"], 1),
    "only one readable": ("compare", [OUTPUT, "crashed"], 1),
    "neither readable": ("compare", ["crashed", "crashed"], 0),
    "one missing": ("compare", [OUTPUT, None], 1),
    "an empty upload directory": ("compare", [None, None], 3),
    "readable": ("check", [OUTPUT], 0),
    "readable in latin-1": ("check", ["Müller\n" + OUTPUT], 0),
    "readable in utf-16": ("check", [OUTPUT], 0),
    "readable in utf-16-le": ("check", [OUTPUT], 0),
    "unreadable": ("check", ["crashed"], 1),
}


def save(path, document):
    """With a line for each entry of the two outer levels."""
    text = json.dumps(document, indent=1)
    text = re.sub(r"\n {3,}|\n  (?=[]}])", " ", text) + "\n"
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if ".gz" in path.name else text.encode())


def save_database(release, name):
    with closing(sqlite3.connect("kotree.db")) as database:
        database.execute("VACUUM INTO 'copy.db'")
    (release / f"{name}.db.gz").write_bytes(gzip.compress(Path("copy.db").read_bytes(), mtime=0))


def succeed(line):
    finished = kotree(*line.split())
    assert finished.code == 0, finished.err


def grid(**columns):
    return pd.DataFrame(itertools.product(*columns.values()), columns=list(columns))


def made_up_tables():
    random = np.random.default_rng(1)
    load = 50 + 30 * np.sin(np.arange(200) * np.pi / 10) + random.normal(0, 3, 200)
    telemetry = pd.DataFrame({"time": 1_700_000_000 + 30 * np.arange(200), "rack": "a"})
    telemetry = telemetry.assign(load=load, power_w=random.normal(100 + 2 * np.roll(load, 1)))

    weeks = grid(time=1_700_000_000 + 7200 * np.arange(264), node=["a", "b"])
    day, week = (np.sin(2 * np.pi * weeks["time"] / 86400 / days) for days in (1, 7))
    weeks["load"] = random.normal(50 + 20 * day + 10 * week, 3).round()
    weeks["power_w"] = random.normal(100 + 2 * weeks["load"] + 150 * (weeks.index == 99)).round()

    energy = grid(app=["fft", "sort"], size=[1, 2, 4, 6, 8], cores=[1, 2, 4, 8])
    law = np.where(energy["app"] == "fft", 100, 300) * energy["size"] ** 2 / energy["cores"] ** 0.5
    rough = energy.assign(
        steep_j=np.exp(energy["size"]) * random.lognormal(0, 0.3, 40),
        signed_j=law - 2000,
        gaps=energy["cores"].where(energy.index % 7 > 0),
    )
    energy["energy_j"] = law * random.lognormal(0, 0.03, 40)

    scaling = grid(app=["fft", "sort", "mesh", "scan"], size=[1, 2, 3, 4], cores=2 ** np.arange(6))
    best = scaling["app"].map({"fft": 4, "sort": 8, "mesh": 16, "scan": 8})
    best *= np.where(scaling["size"] > 2, 2, 1)
    scaling["time_s"] = 100 * scaling["size"] * (1 / scaling["cores"] + scaling["cores"] / best**2)
    few = grid(size=range(1, 13), cores=[1, 2])
    few["time_s"] = np.where(few["size"] > 6, few["size"] / few["cores"], few["size"])

    answers = pd.DataFrame(random.uniform(1, 2, (60, 2)), columns=["size", "serial"])
    answers["app"] = random.choice(["fft", "sort"], 60)
    wide = answers["size"] - answers["serial"] + random.normal(0, 0.15, 60) > 0
    answers["best"] = np.where(wide, 16, 2) * np.where(answers["size"] > 1.7, 2, 1)
    return {
        "telemetry": telemetry,
        "weeks": weeks,
        "energy": energy,
        "rough": rough,
        "scaling": scaling,
        "few": few,
        "answers": answers,
    }


def made_up_log(count=300):
    """In the Standard Workload Format. Jobs with more cores wait longer."""
    random, rows = np.random.default_rng(1), np.full((count, 18), -1)
    rows[:, 0], rows[:, 1] = 1 + np.arange(count), np.cumsum(random.integers(0, 800, count))
    rows[:, 4] = rows[:, 7] = 2 ** random.integers(0, 6, count)
    rows[:, 2] = 10 * rows[:, 4] ** 2.5 * random.lognormal(0, 0.5, count)
    rows[:, 3], rows[:, 10] = 10 ** random.uniform(1, 4, count), 1
    rows[:, 8], rows[:, 9] = random.choice([600, 86400], count), random.choice([-1, 1024], count)
    rows[:, 11:16] = random.integers(1, [6, 3, 4, 3, 3], (count, 5))
    return "; UnixStartTime: 1700000000\n" + "".join(" ".join(map(str, r)) + "\n" for r in rows)


def record_inputs(release):
    tables = {f"{name}.csv": t.round(3).to_csv(index=False) for name, t in made_up_tables().items()}
    for folder in ("inputs", "models"):
        (release / folder).mkdir(parents=True)
    for name, text in (TEXTS | tables | {"history.swf": made_up_log()}).items():
        (release / "inputs" / name).write_text(text)


def thin(file):
    """Has each matrix of a network repeat its first 101 weights, so that it compresses."""
    with np.load(file) as stored:
        arrays = dict(stored)
    for name, array in arrays.items():
        if array.ndim == 2 and array.size > 1000:
            arrays[name] = np.resize(array.ravel()[:101], array.shape)
    with open(file, "wb") as out:
        np.savez_compressed(out, **arrays)


def record_models(release):
    pins = {}
    for name, training in MODELS.items():
        file, (kind, data, *_) = f"{name}.model", training.split()
        succeed(f"forecast train {training} --out {file}")
        if name in THINNED:
            thin(file)
        shutil.copy(file, release / "models")
        line, rows = f"forecast predict {kind} {data}" + " --job 290" * (kind == "wait"), None
        if kind in ("energy", "cores"):
            model, random = load_model(file), np.random.default_rng(1)
            columns = (
                random.integers(0, len(model.levels[n]), 20)
                if n in model.levels
                else random.uniform(1, 2 if name == "cores-answers" else 9, 20).round(2)
                for n in model.card.inputs
            )
            rows = np.column_stack(list(columns)).tolist()
        answers = surface.answers_of(file, line, rows)
        del answers["card"]["settings"]  # internal
        pins[file] = {"line": line, "rows": rows, "answers": answers}
    save(release / "models.json", pins)


def forecast_lines(words, options):
    """The flags that go with this kind, and a few command lines that hold them all."""
    bare, accepted = f"{words} absent.csv", {}
    if not surface.reaches_its_files(bare):
        accepted["--model"] = options.pop("--model") | {"required": True}
        bare += " --model absent.model"
    values, lines = FLAG_VALUES | {"--method": "trees" if "wait" in words else "ridge"}, [bare]
    for flag, option in options.items():
        typed = f" {flag}" + f" {values.get(flag, 2)}" * (option["gives"] == "value")
        if not surface.reaches_its_files(bare + typed):
            continue
        # None leaves the default to the kind, so a later version is free to state it.
        accepted[flag] = {k: v for k, v in option.items() if (k, v) != ("default", None)}
        if flag in EXCLUDE_OTHERS:
            lines.append(bare + typed)
        else:
            lines[0] += typed
    return {"options": accepted, "lines": lines}


def record_commands(release):
    commands = surface.root_command().commands
    names = ["", *(name for name in commands if name != "forecast")]
    pins = {name: surface.describe_command(name) for name in names}
    for action, kind in itertools.product(commands["forecast"].commands, KINDS):
        words = f"forecast {action} {kind}"
        described = surface.describe_command(words)
        pins[words] = described | forecast_lines(words, described["options"])
    for name, pin in pins.items():
        has_run = any(line.startswith(f"{name} ") for line in JSON_RUNS)
        assert has_run or "--json" not in pin["options"], f"add {name} to JSON_RUNS"
    save(release / "commands.json.gz", pins)


def record_signatures(release):
    objects, pins = surface.instances(), {}
    for name in surface.exported_names():
        found, members = surface.look_up(name, objects), []
        pins[name] = surface.describe_object(found)
        if named := NAMED_MEMBERS.get(found.__name__):
            pins[name], members = {k: pins[name][k] for k in ("kind", "bases")}, named.split()
        elif inspect.isclass(found) and "fields" in pins[name]:
            others = {*dir(tuple), *pins[name]["fields"]}
            members = [f"{name}.{m}" for m in dir(found) if m[0] != "_" and m not in others]
        for member in sorted(set(members) - INTERNAL):
            pins[member] = surface.describe_object(surface.look_up(member, objects))
    save(release / "signatures.json", pins)


def record_examples(release):
    pins = {}
    for section in (CHECKOUT / "docs/api.md").read_text().split("\n## "):
        for number, program in enumerate(re.findall(r"```python\n(.*?)```", section, re.S), 1):
            name = f"{section.splitlines()[0]} {number}"
            pins[name] = {"program": program, "prints": surface.output_of(program)}
    save(release / "examples.json", pins)


def drawn(page, figure, *labels):
    """The heights of these series of a figure, but for the newest, which is revised."""
    chart = json.loads(surface.chart_of(page, figure))["chart"]
    names = next(param["value"] for param in chart["params"] if param["name"] == "names")
    heights = {}
    for label in labels:
        layers = (
            x for x in chart["layer"] if x["encoding"]["color"]["datum"] == names.index(label)
        )
        rows = next(layers)["data"]["values"][:-1]
        heights[label] = [row["y"] for row in rows if row["y"] is not None]
        assert len(set(heights[label])) > 3, label
    return heights


def record_database(release, project):
    """Two emulated studies. The daemon adds a snapshot to one, and the other follows a series."""
    emulate = "--host-count 20 --max-unsent 10 --tick 3600 --db kotree.db"
    succeed(f"emulate stored.kotree {emulate} --study stored --jobs 250 --liars 0.15 --seed 2")
    succeed(f"daemon stored.kotree --project {project.directory} --study stored --jobs 0")
    succeed("emulate plain.kotree --host-count 20 --telemetry load.csv")
    succeed("forecast train power load.csv --target watts --method ridge --out load.model")
    cap = "@forecast watts load.model\n@constraint watts <= 400\n"
    Path("capped.kotree").write_text(TEXTS["plain.kotree"] + cap)
    succeed(f"emulate capped.kotree {emulate} --study capped --hours 24")
    save_database(release, "stored")
    figures = {
        "stored": {"progress-per-job": ["best single result", "estimate at best setting"]},
        "capped": {
            "cpu-t": ["CPU_t", "queued"],
            "requests": ["all"],
            "forecast-watts": ["forecast, 90% band"],
        },
    }
    pins = {}
    for name, point in (("stored", "x=1 cores=8 app=fft"), ("capped", "x=0.3")):
        study, page = ("--study", name), surface.report_of(name)
        pins[name] = {
            "exact": {c: kotree_json(c, *study) for c in ("status", "hosts", "export")},
            "csv_header": kotree("export", *study).out.partition("\n")[0],
            "best": kotree_json("best", *study),
            "point": point,
            "predict": kotree_json("predict", *point.split(), *study),
            "figures": {f: drawn(page, f, *labels) for f, labels in figures[name].items()},
        }
    save(release / "stored.json.gz", pins)


def record_postgres_tables(release):
    server = Postgres()
    try:
        url = server.url(server.new_database())
        succeed(f"import results.csv --spec plain.kotree --db {url}")
        dump = [find_program("pg_dump"), "--schema-only", "--no-owner", url]
        text = subprocess.run(dump, check=True, capture_output=True, text=True).stdout
    finally:
        server.remove()
    statements = re.findall(r"^(?:CREATE|ALTER) .*?;\n", text, re.M | re.S)
    (release / "postgres.sql").write_text("\n".join(statements))


def record_interrupted_run(release):
    line = "run run.kotree --jobs 30 --workers 3"
    Path("hold").touch()
    Path("seeds").touch()
    with started(*line.split()) as process:
        wait_until(lambda: len(Path("seeds").read_text().split()) >= 15)
        process.send_signal(signal.SIGINT)
        process.wait()
    assert kotree_json("status")["open"] >= 3
    save_database(release, "run")
    save(release / "run.json.gz", {"line": line, "jobs": 30, "export": kotree_json("export")})


def record_interrupted_daemon(release, project):
    """Leaves jobs collected, returned, on hosts, unsent, made but not noted, and not yet made."""
    line = "daemon daemon.kotree --jobs 60 --unsent 24 --name-prefix old"
    once = [*line.split(), "--project", project.directory, "--once"]
    assert kotree(*once).code == 0
    units = project.units()
    surface.run_on_hosts(project, units[:10])
    for unit in units[10:18]:
        project.send(unit)
    project.misbehave(die_after=1)
    kotree(*once)
    surface.run_on_hosts(project, units[10:14])
    jobs = kotree_json("export")
    assert len(units) < len(project.units()) < len(jobs)
    tables = {table: project.sql(f"SELECT * FROM {table}") for table in ("workunit", "result")}
    for row in itertools.chain(*tables.values()):
        row.pop("mod_time")
        row |= {key: value.decode() for key, value in row.items() if isinstance(value, bytes)}
    files = {
        str(path.relative_to(project.directory)): path.read_text()
        for folder in ("templates", "download", "upload")
        for path in sorted((project.directory / folder).rglob("*"))
        if path.is_file()
    }
    save_database(release, "daemon")
    pin = {"line": line, "jobs": 60, "export": jobs, "tables": tables, "files": files}
    save(release / "daemon.json.gz", pin)


def record_validator(release, project):
    succeed(f"validator validated.kotree --project {project.directory} --reject-unreadable")
    paths = {"@PYTHON@": sys.executable, "@PROJECT@": project.directory, "@INSTALL@": CHECKOUT}
    for script in (project.directory / "bin").glob("kotree_*"):
        text = script.read_text()
        for mark, path in paths.items():
            text = text.replace(str(path), mark)
        (release / script.name).write_text(text)
    pins = {
        name: {
            "script": f"kotree_{action}_sweep",
            "files": files,
            "encoding": name.partition("readable in ")[2] or "utf-8",
            "status": status,
        }
        for name, (action, files, status) in VERDICTS.items()
    }
    save(release / "verdicts.json", pins)


def record_json_keys(release, project):
    pins = {}
    for line, defaults in JSON_RUNS.items():
        with TemporaryDirectory() as folder, chdir(folder):
            surface.copy_inputs(release)
            surface.unpack_database(release, "stored")
            document = surface.document_of(line, project.directory)
        values = {key: document[key] for key in defaults.split()}
        pins[line] = {"keys": sorted(surface.keys_of(document)), "values": values}
    save(release / "json_keys.json", pins)


def main(name):
    release = Path(__file__).parent.absolute() / name
    release.mkdir()
    record_inputs(release)
    server = MariaDb()
    try:
        for step in (
            record_models,
            record_commands,
            record_signatures,
            record_examples,
            record_database,
            record_postgres_tables,
            record_interrupted_run,
            record_interrupted_daemon,
            record_validator,
            record_json_keys,
        ):
            print(step.__name__, file=sys.stderr)
            with TemporaryDirectory() as folder, chdir(folder):
                surface.copy_inputs(release)
                if "project" not in inspect.signature(step).parameters:
                    step(release)
                    continue
                project = FakeProject(Path(folder, "project"), server)
                with project.connection:
                    step(release, project)
    finally:
        server.remove()


if __name__ == "__main__":
    main(*sys.argv[1:])
