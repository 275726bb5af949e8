"""Adds today's format to tests/stored. Run it once for each release that has a new migration."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

from generator.batches import Settings
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import controls, requests
from generator.store.database import REVISION
from generator.store.trust import distrust
from generator.store.writer import StudyWriter
from generator.views.hosts import read_hosts
from generator.views.status import read_status
from specs import parse_spec
from tests.support.crowd import Crowd, run
from tests.support.studies import BOWL, exported

STORED = Path(__file__).parents[1] / "stored"
COUNTS = ("jobs", "open", "succeeded", "failed", "checked", "held", "withdrawn", "paused")


def contents(stored):
    """All that a user can get out of a study, as it reads after a trip through JSON."""
    status, study = asdict(read_status(stored)), stored.load()
    found = {
        "spec": stored.spec.text,
        "status": {name: status[name] for name in COUNTS},
        "hosts": [asdict(report) for report in read_hosts(stored)],
        "jobs": exported(stored),
        "results": study.model.evidence.count,
        "record": study.best().observed_goal,
    }
    return json.loads(json.dumps(found))


def main():
    crowd = Crowd(hosts=6, lies={3: lambda t: t / 2, 4: lambda t: np.where(t > 30, np.nan, t)})
    edited = BOWL.replace("@metric", "@parameter mode choice [a b] was b\n@metric")
    with tempfile.TemporaryDirectory() as directory:
        for text, ticks in ((BOWL, 12), (edited, 3)):
            with StudyWriter.claim(f"{directory}/k.db", parse_spec(text)) as store:
                study = store.load()
                run(Loop(study, crowd, Plan(unsent=20, confirm=True), store), crowd, ticks)
        with StudyWriter.claim(f"{directory}/k.db", parse_spec(edited)) as store:
            distrust(store, 5)
            requests.add(store, Settings.of(np.array([[1.0, -2.0, 0.0]]), np.array([-1])))
            store.set_units({"error": "mm"})
            controls.pause(store)
            store.snapshot(store.load())
            expected = json.dumps(contents(store)).encode()
        with closing(sqlite3.connect(f"{directory}/k.db")) as database:
            database.execute(f"VACUUM INTO '{directory}/copy.db'")
        files = {"db": Path(directory, "copy.db").read_bytes(), "json": expected}
    for suffix, content in files.items():
        with (STORED / f"{REVISION}.{suffix}.gz").open("xb") as file:
            file.write(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
