import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from emulator.emulation import emulate
from generator import State
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.policies import POLICIES
from generator.policies.auto.moves import MOVES
from generator.store import schema
from generator.store.database import REVISION, Database, StoreError, upgrade
from generator.store.reader import StudyReader
from generator.store.writer import StudyBusyError, StudyWriter
from generator.views.status import read_status
from specs import InputError, parse_spec
from tests.support.emulated import ALWAYS, DAY, fleet_of, volunteers
from tests.support.fleets import ScriptedFleet
from tests.support.studies import assert_same_model, bowl_spec


def fill(store, ticks=6):
    study, fleet = store.load(), ScriptedFleet()
    loop = Loop(study, fleet, Plan(unsent=50), store)
    for tick in range(ticks):
        fleet.work(State.FAILED, most=2)
        fleet.work(State.ABANDONED, most=2)
        fleet.work(most=40)
        loop.tick()
        if tick == 3:
            store.snapshot(study)
    return study


def execute(store, statement):
    with store.database.transaction(write=True) as connection:
        connection.execute(statement)


def test_the_migrations_build_what_a_new_database_has(db):
    with closing(Database(db, create=True)) as database, database.transaction(write=True) as made:
        assert made.scalar(sa.text("SELECT version_num FROM kotree_version")) == REVISION
        schema.metadata.drop_all(made)
        made.execute(sa.text("DELETE FROM kotree_version"))
        upgrade(made)
        context = MigrationContext.configure(made, opts={"version_table": "kotree_version"})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == REVISION


@pytest.mark.parametrize("snapshot", ["kept", "deleted", "corrupt"])
def test_the_model_is_rebuilt_with_or_without_its_snapshot(db, snapshot, caplog):
    with StudyWriter.claim(db, bowl_spec()) as store:
        live = fill(store)
        if snapshot == "kept":
            # With these gone, only the snapshot can supply them.
            execute(store, schema.outcomes.delete().where(schema.outcomes.c.number < 100))
        else:
            damage = schema.snapshots.update().values(data=b"PK\x03\x04 and no more")
            execute(store, schema.snapshots.delete() if snapshot == "deleted" else damage)
        with StudyReader.open(db) as reader:
            assert_same_model(reader.load(), live)
    assert ("snapshot cannot be used" in caplog.text) == (snapshot == "corrupt")


def test_a_snapshot_from_before_a_move_was_added_is_passed_over(monkeypatch, caplog):
    with StudyWriter.claim("k.db", bowl_spec()) as store:
        live = fill(store)
        monkeypatch.setattr("generator.policies.auto.shares.MOVES", (*MOVES, MOVES[0]))
        loaded = store.load()
    assert "_gains has the shape (6,), and should have (7,)" in caplog.text
    assert loaded.model.evidence.count == live.model.evidence.count


@pytest.mark.parametrize("policy", POLICIES)
def test_no_array_of_another_shape_is_restored(policy):
    engine = StudyEngine(bowl_spec(), policy)
    state = engine.state()
    for name, array in state.items():
        if "tree." not in name:  # the tree has its own checks
            with pytest.raises(ValueError, match="has the shape"):
                StudyEngine(bowl_spec(), policy).restore(state | {name: array[..., None]})
    with pytest.raises(ValueError, match=r"params has the shape \(1, 3\)"):
        engine.restore(state | {"model.jobs.params": np.zeros((1, 3))})


def test_no_flipped_bit_in_a_snapshot_changes_the_model():
    with StudyWriter.claim("k.db", bowl_spec(), policy="koe") as store:
        live = fill(store)
        with store.database.transaction() as connection:
            sound = connection.scalar(sa.select(schema.snapshots.c.data))
        headers = [match.start() for match in re.finditer(b"PK\1\2|'shape'|NUMPY", sound)]
        rng = np.random.default_rng(0)
        for place in [*rng.choice(headers, 25) + rng.integers(12, size=25), len(sound) // 2]:
            damaged = bytearray(sound)
            damaged[place] ^= 1 << rng.integers(8)
            execute(store, schema.snapshots.update().values(data=bytes(damaged)))
            assert_same_model(store.load(), live)


def test_what_no_database_takes_is_stored_as_text(db):
    with StudyWriter.claim(db, bowl_spec()) as store:
        loop = Loop(store.load(), fleet := ScriptedFleet(cpu_time=1e300), Plan(unsent=2), store)
        loop.tick()
        fleet.work(State.SET_ASIDE, most=1, reasons="a\0b\ud800\x1b[2J\n" + "x" * 10**6)
        fleet.work()
        loop.tick()
        status = read_status(store)
    assert (status.succeeded, status.cpu_hours) == (1, 0)
    (reason,) = status.reasons
    assert (reason.startswith(r"a\x00b\ud800\x1b[2J\nxx"), len(reason) < 600) == (True, True)


def test_status_compares_the_estimates_with_a_constant():
    spec = parse_spec(
        "@parameter x real [0 1]\n@metric m\n@goal m\n@model\n$m=$x;"
        "$time=600*100**$x*lognormal(0, 0.1);"
    )
    with StudyWriter.claim("k.db", spec, policy="rnd") as store:
        fleet = fleet_of(spec, volunteers([ALWAYS] * 100), min_buffer=0, extra_buffer=0)
        emulate(store.load(), fleet, 3 * DAY, Plan(unsent=50), store=store, tick=3600)
        lengths = read_status(store).lengths
    assert 1.05 < lengths.error < 1.2 < 2.5 < lengths.error_of_a_constant < 3.5
    assert 0.01 < lengths.over_upper_length < 0.08


def test_studies_share_a_database_but_not_a_writer(db):
    with (
        StudyWriter.claim(db, bowl_spec(), "one") as one,
        StudyWriter.claim(db, bowl_spec(), "two") as two,
    ):
        fill(one, ticks=1)
        fill(two, ticks=2)
        assert (read_status(one).jobs, read_status(two).jobs, one.token != two.token) == (
            50,
            94,
            True,
        )
        with pytest.raises(StudyBusyError):
            StudyWriter.claim(db, bowl_spec(), "one")
    with pytest.raises(InputError, match="--study: one, two"):
        StudyReader.open(db)
    with pytest.raises(InputError, match="did you mean 'two'"):
        StudyReader.open(db, "twoo")


def test_a_study_remembers_its_options(db):
    with StudyWriter.claim(db, bowl_spec(), policy="kom", seed=7):
        pass
    with StudyWriter.claim(db, bowl_spec()) as store:
        assert (store.policy, store.seed) == ("kom", 7)


def test_a_database_from_a_newer_version_is_left_alone():
    with StudyWriter.claim("k.db", bowl_spec()) as store:
        execute(store, sa.text("UPDATE kotree_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer kotree"):
        StudyReader.open("k.db")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sqlite:///missing.db", "there is no database"),
        ("notes.txt", "not a database"),
        ("mysql://localhost/x", "SQLite or PostgreSQL"),
        ("sqlite://kotree.db", "sqlite:///relative.db"),
    ],
)
def test_a_wrong_address_is_explained(address, message):
    Path("notes.txt").write_text("not SQLite " * 100)
    with pytest.raises(InputError, match=message):
        StudyReader.open(address)
    assert not Path("missing.db").exists()


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:x@hunter2@localhost/k",
        "postgresql://me:x@y/hunter2@localhost/k",
        "postgresql:/me:hunter2@localhost/k",
        "host=localhost password=hunter2",
        "postgresql://me:hunter2@localhost:port/k",
        "mysql://me:hunter2@localhost/k",
    ],
)
def test_a_mistyped_address_does_not_give_its_password_away(address):
    with pytest.raises(InputError, match=r"not a URL|not in mysql") as caught:
        StudyReader.open(address)
    assert "hunter2" not in str(caught.value)


def test_a_server_that_goes_down_is_named_without_the_password(postgres):
    address = postgres.url(postgres.new_database()).replace("@", ":hunter2@")
    with StudyWriter.claim(address, bowl_spec()) as store:
        postgres.stop()
        try:
            with pytest.raises(StoreError, match=r"127\.0\.0\.1") as caught:
                StudyReader.open(address)
        finally:
            postgres.start()
        assert "hunter2" not in str(caught.value)
        # Its lock went with the connection, so it must not quietly reconnect.
        for _ in range(2):
            with pytest.raises(StoreError):
                read_status(store)
