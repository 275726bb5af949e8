"""Kills the daemon at random beside a real BOINC server, and then audits every work unit.

Give it a test project with clients attached and no db_purge, and a spec for its app.

The reported run had four clients of four users, one of them a liar. The audit is that of
benchmarks.soak.
"""

import argparse
import random
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from boinc_bridge.archive import Archive
from boinc_bridge.database import BoincDatabase
from boinc_bridge.options import Names
from boinc_bridge.project import Project
from boinc_bridge.uploads import output_names
from generator.programs.outputs import read_output
from generator.programs.results import parse_result
from generator.store.reader import StudyReader
from generator.views.hosts import read_hosts
from tests.support.servers import wait_until
from tests.support.soak import DaemonProcess, audit_model
from tests.support.studies import exported


def audit(project: Project, db: str) -> Counter[str]:
    """Holds each stored job against its work unit, and against the file that its host sent."""
    with StudyReader.open(db) as stored, closing(BoincDatabase(project)) as database:
        rows, spec = exported(stored), stored.spec
        names = Names(stored.name_prefix or "", stored.token)
        units = {u.name: u for u in database.work_units_named([names.of(r["job"]) for r in rows])}
        results = database.results([unit.id for unit in units.values()])
        highest = database.highest_number_after(names.prefix + names.mark)
        standings = {report.host: report.standing for report in read_hosts(stored)}
    print(f"{len(units):,} work units: {dict(Counter(r['state'] for r in rows))}; {standings}")
    archive = Archive(project.directory / "kotree_archive" / f"{names.prefix}_{names.token}")
    faults = Counter(never_created=len(rows) - len(units), unknown=highest != rows[-1]["job"])
    for row in rows:
        unit = units[names.of(row["job"])]
        faults["left_with_boinc"] += unit.assimilate_state != 2
        if not unit.canonical_resultid:
            continue
        canonical = next(r for r in results[unit.id] if r.id == unit.canonical_resultid)
        texts = {
            name: read_output(archive.path(row["job"], unit.name, name))
            for name in output_names(canonical)
        }
        sent = parse_result(spec, texts.get, list(texts)).metrics
        # Another host's result stands for one that was outvoted.
        kept = row["host"] != canonical.hostid or sent == [row[n] for n in spec.metric_names]
        faults["lost"] += not kept or row["state"] not in ("succeeded", "checked", "withdrawn")
    return faults + audit_model(db, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("spec", "project", "db"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    arguments = [options.spec, "--project", options.project, "--db", options.db]
    arguments += ["--jobs", options.jobs, "--unsent", 40, "--interval", 0.2]
    rng, log, kills = random.Random(1), options.db.with_suffix(".log"), 0
    for _ in range(options.kills):
        daemon = DaemonProcess(arguments, log)
        wait_until(lambda d=daemon: d.has_ended() or "submitted" in d.said, 600)
        time.sleep(rng.uniform(0, 5))
        kills += daemon.kill(with_children=rng.random() < 0.5)
    wait_until(DaemonProcess(arguments, log).has_ended, 7200)
    faults = audit(Project(options.project), str(options.db))
    print(f"{kills} kills; faults: {dict(faults) or 'none'}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
