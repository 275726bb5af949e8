import gc
import os

import pytest
from hypothesis import settings

from tests.support.boinc import FakeProject
from tests.support.clusters import Dask, Slurm
from tests.support.servers import MariaDb, Postgres, find_program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# With PyTorch and the rest loaded, each full collection is slow.
gc.set_threshold(50_000)
# PyMySQL would read all the system's certificates at each connection. No test uses TLS.
os.environ["SSL_CERT_FILE"] = os.devnull


def require(program, purpose):
    if not find_program(program):
        message = f"{program} is not installed, so the tests on {purpose} cannot run"
        if os.environ.get("KOTREE_TEST_REQUIRE_SERVERS"):
            pytest.fail(message)
        pytest.skip(message)


def serve(kind):
    require(kind.program, kind.__name__)
    server = kind()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def mariadb():
    yield from serve(MariaDb)


@pytest.fixture(scope="session")
def postgres():
    yield from serve(Postgres)


@pytest.fixture(scope="session")
def _slurm():
    require(Slurm.program, "Slurm")
    if os.geteuid():
        pytest.skip("Slurm's daemons need root")
    cluster = Slurm()
    yield cluster
    cluster.close()


@pytest.fixture
def slurm(_slurm, monkeypatch):
    """With its commands on PATH, an empty queue, and a fleet that looks at it often."""
    monkeypatch.setenv("PATH", str(_slurm.path), prepend=os.pathsep)
    monkeypatch.setattr("generator.fleets.slurm.fleet.LOOK_SECONDS", 0.5)
    monkeypatch.setattr("generator.fleets.slurm.fleet.SEND_SECONDS", 0)
    yield _slurm
    _slurm.run("scancel", "--user=root")


@pytest.fixture(scope="module")
def dask():
    """With one worker of one thread. Not for the session, since it uses CPU even while idle."""
    cluster = Dask()
    cluster.start_worker(1)
    yield cluster
    cluster.close()


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright's event loop would be in other tests' way."""
    require("chromium", "pages in a browser")
    from tests.support.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """The address of an empty database of ours."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/kotree.db"
    server = request.getfixturevalue("postgres")
    return server.url(server.new_database())


@pytest.fixture
def project(mariadb, tmp_path):
    project = FakeProject(tmp_path / "project", mariadb)
    yield project
    project.connection.close()


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KOTREE_DB", raising=False)
