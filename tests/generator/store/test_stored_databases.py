"""Every database in tests/stored must open, whole, for ever. Never change those files."""

import gzip
import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import controls
from generator.store.database import REVISION, database_url
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.views.status import read_status
from tests.support.crowd import Crowd, run
from tests.support.keep_database import STORED, contents
from tests.support.studies import exported

FORMATS = sorted(path.name.partition(".")[0] for path in STORED.glob("*.db.gz"))


def copy_to_postgres(address, revision):
    source, target = (sa.create_engine(database_url(url)) for url in ("kotree.db", address))
    with source.connect() as old, target.begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "generator.store:migrations")
        command.upgrade(config, revision)
        (tables := sa.MetaData()).reflect(old, only=lambda name, _: name != "kotree_version")
        for table in tables.sorted_tables:
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


def test_todays_format_is_among_them():
    assert REVISION in FORMATS


@pytest.mark.parametrize("revision", FORMATS)
def test_it_opens_whole_and_goes_on(db, revision):
    stored_file, expected = (
        gzip.decompress((STORED / f"{revision}.{suffix}.gz").read_bytes())
        for suffix in ("db", "json")
    )
    Path("kotree.db").write_bytes(stored_file)
    if db.startswith("postgres"):
        copy_to_postgres(db, revision)
    expected = json.loads(expected)
    with StudyReader.open(db) as stored:
        found, spec = contents(stored), stored.spec
    for name in ("jobs", "hosts"):  # a later version may add columns
        found[name] = [{key: row[key] for key in expected[name][0]} for row in found[name]]
    assert found == expected
    with StudyWriter.claim(db, spec) as store:
        controls.resume(store)
        requested = read_status(store).requested
        crowd = Crowd(hosts=6)
        crowd.submit(store.open_jobs(crowd.name, submitted=True))
        run(Loop(store.load(), crowd, Plan(unsent=20, jobs=400, confirm=True), store), crowd)
        status = read_status(store)
        # A request runs again if it went to a host that does not count.
        requested += sum(
            (j["purpose"], j["state"]) == ("try", "withdrawn") for j in exported(store)
        )
    assert (status.open, status.held, status.succeeded + status.failed) == (0, 0, 400 + requested)
