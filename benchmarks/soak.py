"""Kills a real daemon and its databases at random, and then audits every work unit.

The tables are BOINC's, and this script plays its hosts. Give it BOINC's own create_work: the tests'
stand-in is much slower.

The daemon runs three studies on two apps, and two of them send bundles.
One of the 20 hosts lies, and each work unit is purged as soon as it is assimilated. With SQLite the
crashes are MariaDB's; with PostgreSQL each server has half of them. The audit compares every stored
job with its work unit and its host's result. It also compares the daemon's own model with a replay:
its count of results, its record, and 10,000 predictions.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from generator.store.reader import StudyReader, study_names
from generator.views.hosts import read_hosts
from generator.views.status import read_status
from tests.support.boinc import FakeProject
from tests.support.servers import MariaDb, Postgres, Server
from tests.support.soak import audit, soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("create_work", type=Path, help="a project's bin/create_work")
    parser.add_argument("store", choices=["sqlite", "postgres"])
    for name, default in {"jobs": 100_000, "kills": 200, "restarts": 20, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((mariadb := MariaDb()).remove)
        servers: list[Server] = [mariadb]
        db = f"sqlite:///{directory}/kotree.db"
        if options.pop("store") == "postgres":
            stack.callback((postgres := Postgres()).remove)
            servers.append(postgres)
            db = postgres.url(postgres.new_database())
        project = FakeProject(directory / "project", mariadb)
        project.use_real_create_work(options.pop("create_work"))
        busy, done = soak(project, db, servers, **options)
        faults = audit(busy, db)
        checks, doubted = 0, {}
        for name in study_names(db):
            with StudyReader.open(db, name) as stored:
                checks += read_status(stored).checked
                doubted[name] = [h.host for h in read_hosts(stored) if h.standing == "doubted"]
    units = len(set().union(*busy.units.values()))
    print(f"{len(busy.units):,} jobs in {units:,} work units, {dict(done)}; {checks:,} checks")
    print(f"doubted hosts: {doubted}; faults: {dict(faults) or 'none'}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
